"""Pauses calls until the user decides, and keeps a paused call for the retry of a client that has timed out."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from turnscope.proxy.control_directory import ControlDirectory, Decision, PausedCall
from turnscope.proxy.http_messages import Connection, HttpRequest

POLL_INTERVAL_SECONDS = 0.05
RETRY_TIMEOUT_SECONDS = 600


@dataclass(eq=False)
class CallHandle:
    """A call's task and its current connection. A disconnect cancels the task, unless the call is paused."""

    request: HttpRequest
    connection: Connection | None = None
    task: asyncio.Task[None] = field(init=False)
    is_paused: bool = False

    def connect(self, connection: Connection) -> None:
        self.connection, connection.on_disconnect = connection, self._disconnect

    def _disconnect(self) -> None:
        self.connection = None
        if not self.is_paused:
            self.task.cancel()


class Breakpoints:
    def __init__(self, directory: ControlDirectory, on_pause: Callable[[PausedCall], object]) -> None:
        self.directory, self._on_pause = directory, on_pause
        self._paused_handles: list[CallHandle] = []

    def attach_retry(self, request: HttpRequest, connection: Connection) -> bool:
        """If `request` repeats a paused call whose client has disconnected, give that call the new `connection`."""
        for handle in self._paused_handles:
            original_request = handle.request
            if not handle.connection and (original_request.path, original_request.body) == (request.path, request.body):
                handle.connect(connection)
                return True
        return False

    async def pause_call(self, handle: CallHandle, paused_call: PausedCall) -> Decision:
        """Wait for the user's decision, and then for a client to receive the result."""
        handle.is_paused = True
        self._paused_handles.append(handle)
        try:
            decision = await self._wait_for_decision(handle, paused_call)
            retry_timer = asyncio.get_running_loop().call_later(RETRY_TIMEOUT_SECONDS, handle.task.cancel)
            while not handle.connection:
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
            retry_timer.cancel()
            return decision
        finally:
            handle.is_paused = False
            self._paused_handles.remove(handle)

    async def _wait_for_decision(self, handle: CallHandle, paused_call: PausedCall) -> Decision:
        self.directory.write_paused_call(paused_call)
        self._on_pause(paused_call)
        try:
            while True:
                # Read in this order, since the page writes a decision before it disables the breakpoint.
                is_enabled = self.directory.has_breakpoint(paused_call.stage)
                if (decision := self.directory.read_decision(paused_call.id)) or not is_enabled:
                    return decision or Decision()
                if paused_call.is_connected != bool(handle.connection):
                    paused_call.is_connected = bool(handle.connection)
                    self.directory.write_paused_call(paused_call)
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
        finally:
            self.directory.remove_paused_call(paused_call.id)
