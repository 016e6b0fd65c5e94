"""A program's HTTP request, the response that is streamed back, and the connection that receives it."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from turnscope.models.spec import Provider
from turnscope.models.streaming.key_redactor import StreamingKeyRedactor

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
JSON_CONTENT_TYPE = "application/json"


@dataclass
class HttpRequest:
    """`path` is percent-encoded and relative to the client's base URL. Header names are in lower case."""

    method: str
    path: str
    query: str
    headers: dict[str, str]
    body: bytes = b""
    # The upstream provider. None if the request names its model as `provider:model`.
    upstream: Provider | None = None
    upstream_error: str = ""  # why the request must not be forwarded

    @cached_property
    def api_keys(self) -> list[str]:
        return [self.headers[name].strip().rpartition(" ")[2] for name in KEY_HEADERS if name in self.headers]

    def mask_keys(self, text: str) -> str:
        for key in self.api_keys:
            text = StreamingKeyRedactor(key).feed(text, is_final=True) if key in text else text
        return text


@dataclass
class HttpResponse:
    """Written on the shared event loop. The server's thread only reads it, and `chunks` only grows."""

    status: int | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    chunks: list[tuple[float, bytes]] = field(default_factory=list)  # each with its time of arrival
    end_state: Literal["complete", "aborted"] | None = None
    started: float = field(default_factory=time.time)
    finished: float | None = None
    on_change: Callable[[], object] = lambda: None

    @property
    def body(self) -> bytes:
        return b"".join([data for _, data in self.chunks])

    def start(self, status: int, content_type: str) -> None:
        self.headers.append(("content-type", content_type))
        self.status = status

    def write(self, data: bytes) -> None:
        self.chunks.append((time.time(), data))
        self.on_change()

    def close(self, end_state: Literal["complete", "aborted"] = "complete") -> None:
        if not self.end_state:
            self.finished, self.end_state = time.time(), end_state
            self.on_change()

    def send_json(self, status: int, value: object) -> None:
        self.start(status, JSON_CONTENT_TYPE)
        self.write(json.dumps(value).encode())
        self.close()


@dataclass(eq=False)
class Connection:
    """The program's side of one request. `notify` wakes the server task that writes `response` to the socket."""

    notify: Callable[[], object]
    response: HttpResponse | None = None
    on_disconnect: Callable[[], object] = lambda: None

    def attach_response(self, response: HttpResponse) -> None:
        self.response, response.on_change = response, self.notify
        if response.status or response.end_state:
            self.notify()
