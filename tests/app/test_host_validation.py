import threading

import pytest
from starlette.responses import PlainTextResponse

from components import app_lifecycle
from turnscope.event_loop import run_blocking
from turnscope.server import middleware


@pytest.fixture(autouse=True)
def reset_middleware_state(monkeypatch):
    monkeypatch.setattr(middleware, "REMOTE_CONNECTION_EVENT", threading.Event())
    monkeypatch.setenv("TURNSCOPE_ALLOWED_HOSTS", "Lab.test, https://proxy.test:8443/")


def is_request_allowed(scope_type, host, origin=None, bound_address="127.0.0.1", local_address="127.0.0.1"):
    sent_messages = []

    async def send(message):
        sent_messages.append(message)

    headers = [(name, value.encode()) for name, value in [(b"host", host), (b"origin", origin)] if value]
    application = middleware.HostValidationMiddleware(PlainTextResponse("inside"), lambda: bound_address)
    run_blocking(application({"type": scope_type, "headers": headers, "server": (local_address, 8501)}, None, send))
    return sent_messages[-1].get("body") == b"inside"


@pytest.mark.parametrize("scope_type", ["http", "websocket"])
@pytest.mark.parametrize(
    ("host", "origin", "expected"),
    [
        ("localhost:8501", None, True),
        ("[::1]:8501", "http://[::1]:8501", True),
        ("LAB.test", "https://lab.test", True),
        ("127.0.0.1:8501", "https://proxy.test:8443", True),
        ("other.test:8501", "http://other.test:8501", False),
        ("localhost.other.test", None, False),
        ("localhost:8501", "http://other.test", False),
        ("localhost:8501", "http://localhost:3000", False),
        ("localhost:8501", "null", False),
        ("[", None, False),
        (None, None, False),
    ],
)
def test_only_allowed_hosts_and_origins_are_accepted(scope_type, host, origin, expected):
    assert is_request_allowed(scope_type, host, origin) is expected


def test_wildcard_bind_accepts_the_connections_local_address():
    assert is_request_allowed("http", "192.0.2.7:8501", bound_address="0.0.0.0", local_address="192.0.2.7")
    assert not is_request_allowed("http", "other.test:8501", bound_address="0.0.0.0", local_address="192.0.2.7")


@pytest.mark.parametrize(
    ("bound_address", "local_address", "expected"),
    [
        ("127.0.0.1", "127.0.0.1", False),
        ("localhost", "::1", False),
        ("0.0.0.0", "127.0.0.1", True),
        ("::", "::1", True),
        ("127.0.0.1", "192.0.2.7", True),
    ],
)
def test_app_is_public_unless_it_listens_only_on_loopback(monkeypatch, bound_address, local_address, expected):
    monkeypatch.delenv("TURNSCOPE_ALLOWED_HOSTS")
    monkeypatch.setattr(app_lifecycle, "get_bind_address", lambda: bound_address)
    is_request_allowed("http", "localhost", bound_address=bound_address, local_address=local_address)
    assert app_lifecycle.is_public() is expected
