"""A loopback model server with scripted replies in the API of each kind of provider."""

import asyncio
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import mock_native_apis, mock_ollama_api, mock_openai_apis

KINDS_WITH_ORIGIN_URL = ("ollama", "azure", "anthropic", "gemini")


@dataclass
class MockReply:
    """A well-formed reply. `text` may be a list of chunks; a call is (name, args as a dict or as raw text)."""

    text: str | list = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish_reason: str | None = "stop"  # "length", or None for a stream without a final event
    usage: tuple | None = (10, 5)
    delay: float = 0  # before the first chunk
    chunk_interval: float = 0  # between chunks
    hang: bool = False  # keep the stream open after the last chunk, until the client disconnects
    release_condition: Callable = lambda: True  # the reply is withheld until this returns a truthy value


@dataclass
class RawResponse:
    """A response with exact bytes. A list `body` is sent one chunk at a time."""

    body: str | bytes | list
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    chunk_interval: float = 0
    drop_connection: bool = False  # break the connection instead of ending the body


@dataclass
class RecordedRequest:
    path: str
    headers: dict
    raw_body: bytes
    body: dict
    received_at: float = field(default_factory=time.time)
    first_chunk_at: float | None = None  # when the first chunk was sent
    ended_at: float | None = None
    client_disconnected: threading.Event = field(default_factory=threading.Event)

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or self.body.get("contents")

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]


def build_json_response(body):
    return RawResponse(json.dumps(body), content_type="application/json")


def build_error_response(status, message, headers=None, **fields):
    return RawResponse(json.dumps({"error": {"message": message, **fields}}), status, "application/json", headers or {})


class MockModelServer:
    """Serves `queued_replies` in order, then `respond(request)`. `requests` records the chat requests."""

    def __init__(self, port=0):
        self.queued_replies, self.requests, self.other_requests = [], [], []
        self.respond = lambda request: MockReply("Hello there.")
        self.embed = lambda text: [float(text.lower().count(letter)) for letter in "abcdefghijklmnopqrstuvwxyz"]
        self.models = ["m"]
        self.model_details = {"capabilities": ["completion", "tools"], "model_info": {"llama.context_length": 32768}}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start_server(port), self._loop).result()

    def enqueue_replies(self, *replies):
        self.queued_replies += [MockReply(reply) if isinstance(reply, str) else reply for reply in replies]

    def format_config(self, name="lab", kind="compatible", **overrides):
        """Return this server's provider table for config.toml."""
        config_fields = {
            "kind": kind,
            "base_url": self.url + ("" if kind in KINDS_WITH_ORIGIN_URL else "/v1"),
        } | overrides
        return f"[providers.{name}]\n" + "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in config_fields.items()
        )

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start_server(self, port):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle_request)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle_request(self, request):
        raw_body, path = await request.read(), request.path
        headers = {name.lower(): value for name, value in request.headers.items()}
        recorded_request = RecordedRequest(request.path_qs, headers, raw_body, json.loads(raw_body) if raw_body else {})
        serialize_reply = {
            "completions": mock_openai_apis.serialize_chat_completion
            if "/chat/" in path
            else mock_openai_apis.serialize_text_completion,
            "generate": mock_ollama_api.serialize_generate,
            "responses": mock_openai_apis.serialize_response,
            "chat": mock_ollama_api.serialize_chat,
            "messages": mock_native_apis.serialize_anthropic_message,
            "generateContent": mock_native_apis.serialize_gemini_content,
            "streamGenerateContent": mock_native_apis.serialize_gemini_content,
        }.get(path.rpartition("/")[2].rpartition(":")[2])
        if not serialize_reply:
            self.other_requests.append(recorded_request)
            return web.json_response(self._build_metadata(request, recorded_request.body))
        self.requests.append(recorded_request)
        reply = self.queued_replies.pop(0) if self.queued_replies else self.respond(recorded_request)
        if reply is None:  # close the connection without a response
            request.transport.close()
            return web.Response()
        try:
            return await (
                self._send_raw_response(request, reply)
                if isinstance(reply, RawResponse)
                else self._send_reply(request, reply, recorded_request, serialize_reply)
            )
        except asyncio.CancelledError, ConnectionError:
            recorded_request.client_disconnected.set()
            return web.Response()
        finally:
            recorded_request.ended_at = time.time()

    def _build_metadata(self, request, body):
        path = request.path
        if path.endswith(":batchEmbedContents"):
            texts = [item["content"]["parts"][0]["text"] for item in body["requests"]]
            return {"embeddings": [{"values": self.embed(text)} for text in texts]}
        if path == "/v1beta/models":
            return mock_native_apis.build_gemini_model_page(self.models, request.query)
        if "anthropic-version" in request.headers:
            return mock_native_apis.build_anthropic_model_page(self.models, request.query)
        if "embed" in path:
            vectors = [self.embed(text) for text in body["input"]]
            return (
                {"embeddings": vectors} if "/api/" in path else {"data": [{"embedding": vector} for vector in vectors]}
            )
        if path.endswith("/tags"):
            return {"models": [{"name": name} for name in self.models]}
        return self.model_details if path.endswith("/show") else {"data": [{"id": name} for name in self.models]}

    async def _send_reply(self, request, reply, recorded_request, serialize_reply):
        chunks, final_events = serialize_reply(reply, recorded_request)
        while not reply.release_condition():
            await asyncio.sleep(0.005)
        await asyncio.sleep(reply.delay)
        recorded_request.first_chunk_at = time.time()
        stream_content_type = (
            "application/x-ndjson" if serialize_reply is mock_ollama_api.serialize_chat else "text/event-stream"
        )
        response = await self._send_chunks(
            request, chunks, reply.chunk_interval, 200, stream_content_type if final_events else "application/json", {}
        )
        if reply.hang:
            await asyncio.sleep(3600)
        await response.write_eof("".join(final_events).encode() if reply.finish_reason else b"")
        return response

    async def _send_raw_response(self, request, raw_response):
        chunks = raw_response.body if isinstance(raw_response.body, list) else [raw_response.body]
        response = await self._send_chunks(
            request,
            chunks,
            raw_response.chunk_interval,
            raw_response.status,
            raw_response.content_type,
            raw_response.headers,
        )
        if raw_response.drop_connection:
            request.transport.abort()
        return response

    async def _send_chunks(self, request, chunks, chunk_interval, status, content_type, headers):
        response = web.StreamResponse(status=status, headers={"Content-Type": content_type} | headers)
        await response.prepare(request)
        start_time = time.monotonic()
        for index, chunk in enumerate(chunks):
            if (remaining_seconds := start_time + index * chunk_interval - time.monotonic()) > 0:
                await asyncio.sleep(remaining_seconds)
            await response.write(chunk if isinstance(chunk, bytes) else chunk.encode())
        return response
