"""The running llama.cpp servers, one for each loaded model."""

import asyncio
import json
import secrets
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any
lazy from urllib.request import ProxyHandler, Request, build_opener

from turnscope.errors import UserError
from turnscope.models.builtin import downloads
from turnscope.models.builtin.catalog import BuiltinModel, get_model, is_downloaded
from turnscope.models.builtin.subprocess_ipc import ChildProcess

MAX_LOADED_MODELS = 4
RESERVATION_SECONDS = 5.0
"""How long after `ensure_server` a server counts as busy, so that its caller has time to send the request."""

# OpenMP threads busy-wait for each other, which nearly stops generation once a browser occupies one core.
# A count of 1000 makes generation a sixth slower on idle cores.
THREAD_ENVIRONMENT = {"GOMP_SPINCOUNT": "20000"}


@dataclass(frozen=True)
class ServerEndpoint:
    base_url: str
    api_key: str = field(repr=False)
    context_size: int


class ServerProcess:
    """The server process of one model."""

    def __init__(self, model: BuiltinModel) -> None:
        self.last_used_time = time.monotonic()
        self.startup_future: Future[ServerEndpoint] = Future()
        # Cancelling one caller must not cancel startup for the others.
        self.startup_future.set_running_or_notify_cancel()
        api_key = secrets.token_urlsafe(32)
        arguments = {"name": model.name, "api_key": api_key, "template": model.template and str(model.template)}
        self.child = ChildProcess("server_process", arguments, THREAD_ENVIRONMENT)
        threading.Thread(target=self._wait_for_startup, args=(model, api_key), daemon=True).start()

    def is_alive(self) -> bool:
        return self.child.process.poll() is None

    def stop(self) -> None:
        self.child.process.kill()
        self.child.process.wait()

    async def is_idle(self) -> bool:
        last_used_time = self.last_used_time
        if (
            time.monotonic() - last_used_time < RESERVATION_SECONDS
            or not self.startup_future.done()
            or self.startup_future.exception()
        ):
            return False
        endpoint = self.startup_future.result()
        try:
            slots = await asyncio.to_thread(
                _fetch_json, endpoint.base_url.removesuffix("/v1") + "/slots", endpoint.api_key
            )
        except OSError:
            return False
        return last_used_time == self.last_used_time and not any(slot["is_processing"] for slot in slots)

    def _wait_for_startup(self, model: BuiltinModel, api_key: str) -> None:
        for message in self.child.read_messages():
            try:
                properties = _fetch_json(f"{message['url']}/props", api_key)
            except OSError as error:
                self.stop()
                self.startup_future.set_exception(
                    UserError(f"{model.name} started but did not respond ({error}). Try again.")
                )
            else:
                self.last_used_time = time.monotonic()
                context_size = properties["default_generation_settings"]["n_ctx"]
                self.startup_future.set_result(ServerEndpoint(f"{message['url']}/v1", api_key, context_size))
        if not self.startup_future.done():
            self.startup_future.set_exception(UserError(_format_startup_error(model, self.child)))


_servers: dict[str, ServerProcess] = {}


async def ensure_server(name: str) -> ServerEndpoint:
    """Return the model's endpoint, downloading and starting it if needed. Call before each request: it can change."""
    model = get_model(name)
    if not is_downloaded(name):
        await downloads.start_download(name).wait()
    while (server := _get_or_start_server(model)) is None:
        await _evict_idle_server()
    server.last_used_time = time.monotonic()
    return await asyncio.wrap_future(server.startup_future)


def _get_or_start_server(model: BuiltinModel) -> ServerProcess | None:
    """Return the server, or None if the pool is full. This never awaits, so a model cannot start twice."""
    for name in [name for name, server in _servers.items() if not server.is_alive()]:
        del _servers[name]
    if model.name not in _servers and len(_servers) < MAX_LOADED_MODELS:
        _servers[model.name] = ServerProcess(model)
    return _servers.get(model.name)


async def _evict_idle_server() -> None:
    """Stop the least recently used idle server. If all are busy, sleep briefly."""
    for name, server in sorted(_servers.items(), key=lambda item: item[1].last_used_time):
        if await server.is_idle():
            # Another caller may have evicted a server during the await.
            if _servers.get(name) is server and len(_servers) >= MAX_LOADED_MODELS:
                _servers.pop(name).child.process.kill()
            return
    await asyncio.sleep(0.25)


def _fetch_json(url: str, api_key: str) -> Any:
    direct_opener = build_opener(ProxyHandler({}))
    request = Request(url, headers={"Authorization": f"Bearer {api_key}"})
    with direct_opener.open(request, timeout=10) as response:
        return json.load(response)


def _format_startup_error(model: BuiltinModel, child: ChildProcess) -> str:
    # llama.cpp logs the cause first, followed by several generic error lines.
    cause = next((line.split(": ", 1)[-1] for line in child.stderr_lines if " E " in line), child.get_exit_reason())
    advice = "remove the model and download it again" if model.repo else "check that it is a complete GGUF model file"
    return f"{model.name} could not start: {cause}. If there is enough free memory, {advice}."
