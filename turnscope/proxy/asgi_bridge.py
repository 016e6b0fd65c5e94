"""Connects an ASGI request to an Endpoint. The server may run on any event loop."""

import asyncio
from contextlib import suppress

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from turnscope import event_loop
from turnscope.proxy.encoders import ENCODERS
from turnscope.proxy.endpoint import Endpoint
from turnscope.proxy.http_messages import Connection, HttpRequest
from turnscope.proxy.operations import get_error_api

MAX_REQUEST_BYTES = 128 * 2**20


class _CrossThreadNotifier:
    """Sets an event of the server's loop from the shared loop, at most once in each iteration of the shared loop.

    Each notification is a system call and a thread switch, and a short response is written and closed in one iteration.
    """

    def __init__(self, event: asyncio.Event) -> None:
        self._server_loop, self._event, self._is_scheduled = asyncio.get_running_loop(), event, False

    def schedule_notification(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            event_loop.LOOP.call_soon(self._send_notification)

    def _send_notification(self) -> None:
        self._is_scheduled = False
        with suppress(RuntimeError):  # the server's loop has closed
            self._server_loop.call_soon_threadsafe(self._event.set)


def parse_scope(scope: Scope) -> HttpRequest:
    """Return the request without its body."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    return HttpRequest(
        scope["method"], scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1"), headers
    )


def build_rejection(request: HttpRequest, http_status: int, message: str) -> JSONResponse:
    return JSONResponse(ENCODERS[get_error_api(request.path)].build_error(http_status, message), http_status)


async def serve_request(endpoint: Endpoint, request: HttpRequest, scope: Scope, receive: Receive, send: Send) -> None:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_REQUEST_BYTES:
            error_message = f"The request exceeds {MAX_REQUEST_BYTES >> 20} MB. Send less."
            return await build_rejection(request, 413, error_message)(scope, receive, send)
        if not message.get("more_body"):
            request.body = bytes(body)
            return await _relay_response(endpoint, request, receive, send)
    return None


async def _relay_response(endpoint: Endpoint, request: HttpRequest, receive: Receive, send: Send) -> None:
    change_event = asyncio.Event()
    if asyncio.get_running_loop() is event_loop.LOOP:
        endpoint.accept_request(request, connection := Connection(change_event.set))
    else:
        connection = Connection(_CrossThreadNotifier(change_event).schedule_notification)
        event_loop.LOOP.call_soon_threadsafe(endpoint.accept_request, request, connection)
    disconnect_task = asyncio.ensure_future(receive())
    disconnect_task.add_done_callback(lambda _: change_event.set())
    has_sent_headers, next_chunk_index, end_state = False, 0, None
    try:
        while not end_state:
            await change_event.wait()
            change_event.clear()
            if disconnect_task.done():
                return
            if not (response := connection.response):
                continue
            end_state = response.end_state  # read first: no chunk follows it
            chunks = response.chunks[next_chunk_index:]
            next_chunk_index += len(chunks)
            if not response.status:
                continue
            if not has_sent_headers:
                headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in response.headers]
                await send({"type": "http.response.start", "status": response.status, "headers": headers})
                has_sent_headers = True
            # Returning from an unfinished response makes the server drop the connection, as the provider did.
            data = b"".join([data for _, data in chunks])
            await send({"type": "http.response.body", "body": data, "more_body": end_state != "complete"})
    finally:
        disconnect_task.cancel()
        if not end_state:
            event_loop.LOOP.call_soon_threadsafe(lambda: connection.on_disconnect())
