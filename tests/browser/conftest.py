import contextlib

import pytest

from tests.browser.fixtures import run_app
from tests.support.mock_model_server import MockModelServer


@pytest.fixture(scope="module")
def mock_provider():
    """A mock model server shared by a module's tests."""
    with contextlib.closing(MockModelServer()) as server:
        yield server


@pytest.fixture(scope="module")
def app(chromium, mock_provider, tmp_path_factory):
    """The app with the mock server as its provider. A traceback in its log fails the module."""
    data_directory = tmp_path_factory.mktemp("home")
    (data_directory / "config.toml").write_text(mock_provider.format_config())
    with run_app(data_directory) as app:
        yield app
        assert "Traceback" not in (log := app.log_path.read_text()), log
