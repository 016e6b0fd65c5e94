"""Host and origin validation, security headers, and validation of the listen address."""

import os
import socket
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnscope.errors import UserError
from turnscope.network_addresses import WILDCARD_ADDRESSES, is_loopback

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})

# Set by a connection to a non-loopback address, since Streamlit cannot know which address another ASGI server bound.
REMOTE_CONNECTION_EVENT = threading.Event()

SECURITY_HEADERS = {
    # The policy allows no other host, so a model's text cannot make the browser contact one.
    "Content-Security-Policy": (
        "default-src 'self' data: blob:; script-src 'self' blob: 'unsafe-inline' 'unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'self'; form-action 'self'; "
        "frame-ancestors 'self'"
    ),
    "Referrer-Policy": "same-origin",
    "X-DNS-Prefetch-Control": "off",
}
HOST_REJECTED_MESSAGE = (
    "Turnscope does not answer under this name. To allow it, add the name to TURNSCOPE_ALLOWED_HOSTS."
)


def format_url_host(address: str) -> str:
    """Return the host part of a URL that reaches `address` from this machine."""
    if address in WILDCARD_ADDRESSES:
        return "localhost"
    return f"[{address}]" if ":" in address else address


def validate_listen_address(host: str, port: int) -> None:
    """Raise UserError if a server cannot listen on `host` and `port`."""
    try:
        # The socket never listens, so a program that waits for the app's port cannot connect to it.
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe_socket:
            probe_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            probe_socket.bind((host, port))
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {(error.strerror or str(error)).partition(' (')[0]}. "
            "Stop the program that has the port, or choose another --port or --host."
        ) from error


class HostValidationMiddleware:
    """ASGI middleware that rejects unknown hosts and origins, and adds SECURITY_HEADERS to every response.

    Without it, DNS rebinding or a cross-origin WebSocket would give a web page the user's API keys and history.
    """

    def __init__(self, app: ASGIApp, get_bound_address: Callable[[], str]) -> None:
        self._app = app
        self._get_bound_address = get_bound_address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or self._is_allowed(scope):
            await self._app(scope, receive, send_with_security_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(HOST_REJECTED_MESSAGE, status_code=403)(scope, receive, send_with_security_headers)

    def _is_allowed(self, scope: Scope) -> bool:
        local_address = (scope.get("server") or ("localhost",))[0].removeprefix("::ffff:")
        if not is_loopback(local_address):
            REMOTE_CONNECTION_EVENT.set()
        headers = MutableHeaders(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        allowed_hosts = {
            _parse_hostname(entry) for entry in os.environ.get("TURNSCOPE_ALLOWED_HOSTS", "").replace(",", " ").split()
        }
        allowed_hosts.discard("")
        if _parse_hostname(host) not in {
            *LOOPBACK_NAMES,
            *allowed_hosts,
            local_address,
            self._get_bound_address().lower(),
        }:
            return False
        if origin is None:
            return True
        origin_host = origin.partition("://")[2]
        # A proxy may have rewritten Host. On a mismatch Streamlit would look up our public address, then refuse.
        headers["host"] = origin_host
        return origin_host.lower() == host.lower() or _parse_hostname(origin) in allowed_hosts


def _parse_hostname(address: str) -> str:
    """Return the lower-case host name in `name`, `name:port` or a URL, or "" if there is none."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
