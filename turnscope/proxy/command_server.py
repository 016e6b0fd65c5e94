"""The loopback server of `turnscope run`. Its key is in the base URL, so the program can send its own API key."""

import secrets
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import uvicorn
from starlette.types import Receive, Scope, Send

from turnscope import event_loop
from turnscope.proxy import asgi_bridge
from turnscope.proxy.endpoint import Endpoint
from turnscope.proxy.upstreams import Upstream

LOOPBACK_HOST = "127.0.0.1"
# Differs from the key in the URL, because a program with a fixed base URL would send this value to the vendor.
PLACEHOLDER_API_KEY = "turnscope"
# Exceeds every client's idle timeout, so that no request is sent on a connection that the server is closing.
KEEP_ALIVE_SECONDS = 3600


class CommandServer:
    def __init__(self, endpoint: Endpoint, upstreams: list[Upstream]) -> None:
        self._endpoint = endpoint
        self._upstreams_by_route = {upstream.variable.name.lower(): upstream for upstream in upstreams}
        self._url_key = secrets.token_hex(16)
        self._socket = socket.create_server((LOOPBACK_HOST, 0), backlog=2048)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # accepted sockets inherit it

    def build_environment(self, environment: Mapping[str, str], use_placeholder_keys: bool) -> dict[str, str]:
        """Return the program's environment. `use_placeholder_keys` fills in each missing API key."""
        program_environment = dict(environment)
        for route, (variable, *_) in self._upstreams_by_route.items():
            port = self._socket.getsockname()[1]
            program_environment[variable.name] = (
                f"http://{LOOPBACK_HOST}:{port}/{self._url_key}/{route}{variable.path_suffix}"
            )
            if use_placeholder_keys and not program_environment.get(variable.key_name):
                program_environment[variable.key_name] = PLACEHOLDER_API_KEY
        # An HTTP proxy would receive the keys, and could not reach this server.
        bypassed_hosts = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
        if bypassed_hosts != "*":
            program_environment["no_proxy"] = program_environment["NO_PROXY"] = ",".join(
                filter(None, [bypassed_hosts, LOOPBACK_HOST])
            )
        return program_environment

    @contextmanager
    def serve(self) -> Iterator[None]:
        config = uvicorn.Config(
            self._serve_request,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        server = uvicorn.Server(config)
        server_future = event_loop.schedule_coroutine(server.serve([self._socket]))
        try:
            yield
        finally:
            event_loop.run_blocking(self._endpoint.close())
            server.should_exit = server.force_exit = True
            server_future.cancel()

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = asgi_bridge.parse_scope(scope)
        _, url_key, route, path, *_ = *request.path.split("/", 3), "", "", ""
        if (
            not secrets.compare_digest(url_key.encode(), self._url_key.encode())
            or route not in self._upstreams_by_route
        ):
            message = "The URL lacks this run's key. Use the base URL variable that `turnscope run` sets."
            return await asgi_bridge.build_rejection(request, 401, message)(scope, receive, send)
        upstream = self._upstreams_by_route[route]
        request.upstream, request.upstream_error = upstream.provider, upstream.get_error(request.api_keys)
        request.path = "/" + f"/{path}".removeprefix(f"{upstream.variable.path_suffix}/").lstrip("/")
        return await asgi_bridge.serve_request(self._endpoint, request, scope, receive, send)
