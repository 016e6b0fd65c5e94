import pytest

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models.builtin import downloads, server_pool


def stop_servers():
    for server in list(server_pool._servers.values()):
        server.stop()


@pytest.fixture(scope="session")
def builtin_model():
    """A function that downloads a model and returns "builtin:name", or skips the test if the hub is unreachable."""

    def download_model(name):
        try:
            event_loop.run_blocking(downloads.start_download(name).wait())
        except UserError as error:
            if "model hub" not in str(error):
                raise
            pytest.skip(str(error))
        return f"builtin:{name}"

    yield download_model
    stop_servers()
