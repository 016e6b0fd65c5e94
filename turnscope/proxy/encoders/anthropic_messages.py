"""Encodes a reply as a response of Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import override

from turnscope.json_values import JsonObject
from turnscope.proxy.encoders.base import Reply, ReplyEncoder, ReplyToolCall, TextChannel

STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
BLOCK_TYPES = {"text": "text", "reasoning": "thinking"}


class MessagesEncoder(ReplyEncoder):
    def __init__(self, model: str, request_body: JsonObject) -> None:
        super().__init__(model, request_body)
        self._block_index = -1
        self._open_block_type: str | None = None
        # A program that did not request thinking reads `content[0].text`.
        has_thinking = request_body.get("thinking") not in (None, {"type": "disabled"})
        self._channels = {"text", "reasoning"} if has_thinking else {"text"}

    @override
    def build_body(self, reply: Reply) -> JsonObject:
        blocks = [_build_text_block(channel, text) for channel, text in reply.list_texts() if channel in self._channels]
        return {
            "id": f"msg_{self.id}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [*blocks, *map(_build_call_block, reply.calls)],
            "stop_reason": STOP_REASONS[reply.finish_reason],
            "stop_sequence": None,
            "usage": _build_usage(reply),
        }

    @override
    def build_start_events(self) -> Iterator[JsonObject]:
        yield {"type": "message_start", "message": self.build_body(Reply()) | {"stop_reason": None}}

    @override
    def build_delta_events(self, channel: TextChannel, text: str) -> Iterator[JsonObject]:
        if channel not in self._channels:
            return
        if (block_type := BLOCK_TYPES[channel]) != self._open_block_type:
            yield from self._open_block(_build_text_block(channel, ""))
        yield self._build_delta({"type": f"{block_type}_delta", block_type: text})

    @override
    def build_end_events(self, reply: Reply) -> Iterator[JsonObject]:
        for block in map(_build_call_block, reply.calls):
            yield from self._open_block(block | {"input": {}})
            yield self._build_delta({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        yield from self._close_block()
        delta = {"stop_reason": STOP_REASONS[reply.finish_reason], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": _build_usage(reply)}
        yield {"type": "message_stop"}

    @override
    @classmethod
    def build_error(cls, http_status: int, message: str) -> JsonObject:
        error_type = ERROR_TYPES.get(http_status, "api_error" if http_status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": error_type, "message": message}}

    def _open_block(self, block: JsonObject) -> Iterator[JsonObject]:
        yield from self._close_block()
        self._block_index, self._open_block_type = self._block_index + 1, block["type"]
        yield {"type": "content_block_start", "index": self._block_index, "content_block": block}

    def _close_block(self) -> Iterator[JsonObject]:
        if self._open_block_type:
            yield {"type": "content_block_stop", "index": self._block_index}

    def _build_delta(self, delta: JsonObject) -> JsonObject:
        return {"type": "content_block_delta", "index": self._block_index, "delta": delta}


def _build_text_block(channel: TextChannel, text: str) -> JsonObject:
    return (
        {"type": "text", "text": text} if channel == "text" else {"type": "thinking", "thinking": text, "signature": ""}
    )


def _build_call_block(call: ReplyToolCall) -> JsonObject:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parse_arguments()}


def _build_usage(reply: Reply) -> JsonObject:
    return {"input_tokens": reply.usage.input_tokens or 0, "output_tokens": reply.usage.output_tokens or 0}
