"""The running app's endpoint, for a program with a fixed base URL. Its models are named `provider:model`."""

import atexit
import functools
import os
import secrets
import socket
import threading
from contextlib import suppress
from pathlib import Path

from cachetools import cached
from cachetools.func import ttl_cache
from starlette.types import Receive, Scope, Send

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.network_addresses import is_loopback
from turnscope.paths import write_private_file
from turnscope.proxy import asgi_bridge
from turnscope.proxy.control_directory import ProgramInfo
from turnscope.proxy.endpoint import Endpoint
from turnscope.proxy.http_messages import HttpRequest
from turnscope.proxy.responder import CONFIG_TTL_SECONDS, Routing
from turnscope.workspaces.workspace import Workspace, get_owner_workspace

KEY_VARIABLE = "TURNSCOPE_API_KEY"
APP_ENDPOINT_TITLE = "Calls to the app's endpoint"
SHARED_MODE_MESSAGE = "Turnscope's endpoint is off in shared mode. Use it from a private instance."


def get_api_key(data_directory: Path) -> str:
    """Return the key in KEY_VARIABLE, or else a generated one, which is saved so that it outlasts a restart."""
    return os.environ.get(KEY_VARIABLE, "").strip() or _load_generated_key(data_directory / "endpoint.key")


@functools.cache
def _load_generated_key(path: Path) -> str:
    if not path.exists() or not path.read_text().strip():
        write_private_file(path, f"ts-{secrets.token_hex(24)}")
    return path.read_text().strip()


@cached({}, condition=threading.Condition())
def get_app_endpoint(workspace: Workspace) -> Endpoint:
    endpoint = Endpoint(workspace, ProgramInfo(title=APP_ENDPOINT_TITLE, is_app_endpoint=True), Routing())
    atexit.register(lambda: event_loop.run_blocking(endpoint.close()))
    return endpoint


@ttl_cache(ttl=CONFIG_TTL_SECONDS)
def _get_private_workspace() -> Workspace | None:
    return None if (workspace := get_owner_workspace()).config.shared else workspace


async def serve_app_request(is_public: bool, scope: Scope, receive: Receive, send: Send) -> None:
    request = asgi_bridge.parse_scope(scope)
    try:
        workspace = None if is_public else _get_private_workspace()
    except UserError:
        message = "Turnscope's config.toml is invalid. Open the app to see the reason."
        return await asgi_bridge.build_rejection(request, 500, message)(scope, receive, send)
    if not workspace:
        return await asgi_bridge.build_rejection(request, 403, SHARED_MODE_MESSAGE)(scope, receive, send)
    if not is_loopback((scope.get("client") or ("",))[0]):
        message = "Turnscope's endpoint answers only programs on its own machine."
        return await asgi_bridge.build_rejection(request, 403, message)(scope, receive, send)
    if not _has_api_key(request, get_api_key(workspace.data_directory)):
        message = f"The API key is missing or wrong. Use {KEY_VARIABLE}, or the key on Turnscope's Tools page."
        return await asgi_bridge.build_rejection(request, 401, message)(scope, receive, send)
    _disable_nagle_algorithm(receive)
    return await asgi_bridge.serve_request(get_app_endpoint(workspace), request, scope, receive, send)


def _has_api_key(request: HttpRequest, expected_key: str) -> bool:
    return any(secrets.compare_digest(key.encode(), expected_key.encode()) for key in request.api_keys)


def _disable_nagle_algorithm(receive: Receive) -> None:
    """Set TCP_NODELAY, which Streamlit's listening socket lacks. Without it, each response waits about 40 ms."""
    with suppress(AttributeError, OSError):  # ASGI has no socket API, and only uvicorn's `receive` leads to one
        transport = receive.__self__.transport  # type: ignore[attr-defined]
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
