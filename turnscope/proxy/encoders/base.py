"""The API-independent reply, and the interface that encodes it."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, Field

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, parse_strict_json
from turnscope.models.model_step import ModelStep, Usage

type TextChannel = Literal["text", "reasoning"]
type FinishReason = Literal["stop", "tool_calls", "length", "content_filter"]

FINISH_REASONS_BY_STATUS: dict[str, FinishReason] = {"cut_off": "length", "refused": "content_filter"}


class ReplyToolCall(BaseModel):
    id: str = Field(default_factory=lambda: f"call_{secrets.token_hex(12)}")
    name: str
    arguments: str  # JSON text, which may be malformed

    def parse_arguments(self) -> JsonObject:
        """Return the arguments for an API that sends them as an object."""
        try:
            if isinstance(arguments := parse_strict_json(self.arguments), dict):
                return arguments
        except ValueError:
            pass
        raise UserError(f"The arguments of the call to {self.name} are not a JSON object, which this API requires.")


class Reply(BaseModel):
    text: str = ""
    reasoning: str = ""
    calls: list[ReplyToolCall] = []
    finish_reason: FinishReason = "stop"
    usage: Usage = Usage()

    @classmethod
    def from_step(cls, step: ModelStep) -> Self:
        """Convert a finished step. Like `step.reply`, the result has tool calls only if the status is ok."""
        calls = [
            ReplyToolCall(
                id=call.id,
                name=call.name,
                arguments=call.raw_arguments if call.args is None else json.dumps(call.args, ensure_ascii=False),
            )
            for call in step.calls
            if step.status == "ok"
        ]
        finish_reason = FINISH_REASONS_BY_STATUS.get(step.status, "tool_calls" if calls else "stop")
        return cls(text=step.text, reasoning=step.reasoning, calls=calls, finish_reason=finish_reason, usage=step.usage)

    def list_texts(self) -> list[tuple[TextChannel, str]]:
        texts: list[tuple[TextChannel, str]] = [("reasoning", self.reasoning), ("text", self.text)]
        return [(channel, text) for channel, text in texts if text]


class ReplyEncoder(ABC):
    """Encodes one response. A stream is `build_start_events`, any `build_delta_events`, then `build_end_events`."""

    stream_content_type: ClassVar[str] = "text/event-stream"
    stream_terminator: ClassVar[bytes] = b""

    def __init__(self, model: str, request_body: JsonObject) -> None:
        self.model, self.request_body = model, request_body
        self.id, self.created = secrets.token_hex(12), int(time.time())

    @abstractmethod
    def build_body(self, reply: Reply) -> JsonObject:
        """Return the response to a request without streaming."""

    def build_start_events(self) -> Iterable[JsonObject]:
        return ()

    @abstractmethod
    def build_delta_events(self, channel: TextChannel, text: str) -> Iterator[JsonObject]: ...

    @abstractmethod
    def build_end_events(self, reply: Reply) -> Iterator[JsonObject]:
        """Yield the tool calls, the finish reason and the usage. The text has been sent as deltas."""

    @classmethod
    def build_error(cls, http_status: int, message: str) -> JsonObject:
        error_type = "server_error" if http_status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": error_type, "param": None, "code": None}}

    def build_error_event(self, http_status: int, message: str) -> JsonObject:
        return self.build_error(http_status, message)

    def frame_event(self, event: JsonObject) -> bytes:
        name_line = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name_line}data: {json.dumps(event)}\n\n".encode()
