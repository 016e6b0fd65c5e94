"""Answers the parent's requests, one JSON line each, until the parent exits."""

import asyncio
import json
import os
import queue
import select
import signal
import sys
import threading
import traceback
from typing import Any, BinaryIO

from . import functions, tool_calls, tool_discovery
from .user_module import UserModule, find_local_modules


def serve_requests() -> None:
    _start_watchdog()
    # User code must neither read the requests nor print among the responses.
    request_file, response_file = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request_queue: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_file, request_queue), daemon=True).start()
    handler = _RequestHandler(request_queue.get())
    while True:
        response = handler.handle_request(request_queue.get())
        response_file.write(json.dumps(response, default=str, skipkeys=True).encode() + b"\n")
        response_file.flush()


def _start_watchdog() -> None:
    """Kill the process group when the parent exits, even if user code holds the GIL or has started subprocesses."""
    if sys.platform == "win32" or os.fork():
        return
    os.closerange(1, 3)
    poller = select.poll()
    poller.register(0, select.POLLHUP)
    poller.poll()
    os.killpg(0, signal.SIGKILL)


def _read_requests(request_file: BinaryIO, request_queue: "queue.SimpleQueue[dict[str, Any]]") -> None:
    for line in request_file:
        request_queue.put(json.loads(line))
    os._exit(0)


class _RequestHandler:
    def __init__(self, source_description: dict[str, Any]) -> None:
        self._source_description = source_description
        self._loop = asyncio.new_event_loop()  # one for all calls, since async clients are bound to their loop
        self._module: UserModule

    def handle_request(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return {"result": ...}, or a description of the exception that user code raised."""
        try:
            return {"result": self._dispatch_request(request.pop("method"), request)}
        except BaseException as error:  # includes SystemExit
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == self._source_description["path"]
            ]
            syntax_error_line = (
                error.lineno
                if isinstance(error, SyntaxError) and error.filename == self._source_description["path"]
                else 0
            )
            return {
                "error": f"{type(error).__name__}: {error}",
                "line": syntax_error_line or (frames[-1].lineno if frames else None),
                "traceback": "".join(traceback.format_list(frames[-5:])),
            }

    def _dispatch_request(self, method: str, parameters: dict[str, Any]) -> Any:
        if method == "import_module":
            self._module = UserModule(
                self._source_description["path"], self._source_description["text"], self._source_description["is_file"]
            )
            self._module.restore_snapshot(parameters["snapshot"])
            return [module.__file__ for module in find_local_modules(self._module.directory).values()]
        if method == "describe_module":
            description = tool_discovery.describe_tools(self._module, self._source_description)
            return description | {"functions": functions.list_function_names(self._module)}
        if method == "call_tool":
            tool = tool_discovery.get_tools(self._module, self._source_description)[parameters.pop("name")]
            return tool_calls.call_tool(self._loop, self._module, tool, **parameters)
        if method == "create_snapshot":
            return self._module.create_snapshot()
        if method == "call_check":
            return functions.call_check(self._loop, self._module, **parameters)
        if method == "get_schema":
            return functions.get_type_adapter(self._module, **parameters).json_schema()
        return functions.validate_values(self._module, **parameters)
