import pytest

from tests.tools.session_driver import SessionDriver


@pytest.fixture(autouse=True)
def long_mcp_start_timeout(monkeypatch):
    """A server's start includes its imports, which are slow on a loaded machine without cached bytecode."""
    monkeypatch.setattr("turnscope.tools.mcp_client.START_TIMEOUT_SECONDS", 120)


@pytest.fixture(params=["hand", "agent"])
def driver(workspace, request):
    """A session driver for each engine, since both must behave identically."""
    return SessionDriver(workspace, request.param)
