"""One child process that runs user code, and the requests sent to it."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from turnscope.errors import UserError

MAX_OUTPUT_BYTES = 8_000
MAX_RESPONSE_BYTES = 64 * 2**20

# Imports the child package under a private name, without adding Turnscope's directories to sys.path.
_BOOTSTRAP_CODE = f"""
import sys
if sys.version_info < (3, 10):
    sys.exit("Python 3.10 or later is required.")
sys.path[:] = filter(None, sys.path)
import types
sys.modules["_turnscope"] = types.ModuleType("_turnscope")
sys.modules["_turnscope"].__path__ = [{str(Path(__file__).with_name("child"))!r}]
from _turnscope.server import serve_requests
serve_requests()
"""


class UserCodeError(UserError):
    """User code raised an exception, or its process ended. `detail` adds the traceback and what it printed."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = "\n".join(filter(None, [message, detail]))


class UserCodeTimeoutError(UserCodeError):
    pass


class PythonProcess(asyncio.SubprocessProtocol):
    """Handles one request at a time. A request that times out or is cancelled kills the process."""

    def __init__(self) -> None:
        self.is_alive = True
        self._transport: Any = None
        self._response_buffer, self._output_tail = bytearray(), b""
        self._response_future: asyncio.Future[bytes] | None = None

    @classmethod
    async def start_process(
        cls, interpreter: str, environment: dict[str, str], source_description: dict[str, Any]
    ) -> Self:
        try:
            _, process = await asyncio.get_running_loop().subprocess_exec(
                cls, interpreter, "-u", "-c", _BOOTSTRAP_CODE, env=environment, start_new_session=True
            )
        except OSError as error:
            raise UserCodeError(f"The interpreter {interpreter} could not be started: {error.strerror}.") from None
        process._write_line(source_description)
        return process

    async def send_request(self, method: str, timeout_seconds: float, **parameters: Any) -> Any:
        self._response_future = asyncio.get_running_loop().create_future()
        response_line = b""
        try:
            if self.is_alive:
                self._write_line({"method": method, **parameters})
                response_line = await asyncio.wait_for(self._response_future, timeout_seconds)
        except TimeoutError:
            message = f"The code timed out after {timeout_seconds:g} seconds, and its process was killed."
            raise UserCodeTimeoutError(message, self._format_output()) from None
        finally:
            if not response_line:
                self.kill_process()
        await asyncio.sleep(0)  # delivers the output that was written before the response
        if len(self._response_buffer) > MAX_RESPONSE_BYTES:
            raise UserCodeError(f"The result is larger than {MAX_RESPONSE_BYTES // 2**20} MiB.")
        if not response_line:
            message = f"The Python process exited with status {self._transport.get_returncode()}."
            raise UserCodeError(message, self._format_output())
        response = json.loads(response_line)
        if "error" in response:
            line_prefix = f"Line {response['line']}: " if response["line"] else ""
            raise UserCodeError(line_prefix + response["error"], response["traceback"] + self._format_output())
        return response["result"]

    def pop_output(self) -> str:
        """Return and clear the end of what the process has printed."""
        output, self._output_tail = self._output_tail, b""
        return output.decode(errors="replace")

    def kill_process(self) -> None:
        if self.is_alive and sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)
        self.is_alive = False
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._output_tail = (self._output_tail + data)[-MAX_OUTPUT_BYTES:]
            return
        self._response_buffer += data
        if len(self._response_buffer) > MAX_RESPONSE_BYTES:
            self.kill_process()
        elif data.endswith(b"\n"):
            # Earlier lines can come only from a startup hook, before the child redirects stdout.
            line, self._response_buffer = bytes(self._response_buffer).splitlines()[-1], bytearray()
            if line.startswith(b'{"'):
                self._resolve_response(line)

    def process_exited(self) -> None:
        self.kill_process()
        self._resolve_response(b"")

    def _resolve_response(self, line: bytes) -> None:
        if self._response_future and not self._response_future.done():
            self._response_future.set_result(line)

    def _write_line(self, message: dict[str, Any]) -> None:
        self._transport.get_pipe_transport(0).write(json.dumps(message, default=str).encode() + b"\n")

    def _format_output(self) -> str:
        return f"Printed:\n{output}" if (output := self.pop_output()) else ""
