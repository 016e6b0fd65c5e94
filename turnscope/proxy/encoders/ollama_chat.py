"""Encodes a reply as a response of Ollama's /api/chat."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import override

from turnscope.json_values import JsonObject
from turnscope.proxy.encoders.base import Reply, ReplyEncoder, TextChannel

TEXT_FIELDS = {"text": "content", "reasoning": "thinking"}


class OllamaEncoder(ReplyEncoder):
    stream_content_type = "application/x-ndjson"

    @override
    def build_body(self, reply: Reply) -> JsonObject:
        text_fields = {TEXT_FIELDS[channel]: text for channel, text in reply.list_texts()}
        return self._build_event(text_fields | _build_call_fields(reply)) | _build_final_fields(reply)

    @override
    def build_delta_events(self, channel: TextChannel, text: str) -> Iterator[JsonObject]:
        yield self._build_event({TEXT_FIELDS[channel]: text})

    @override
    def build_end_events(self, reply: Reply) -> Iterator[JsonObject]:
        if reply.calls:
            yield self._build_event(_build_call_fields(reply))
        yield self._build_event({}) | _build_final_fields(reply)

    @override
    @classmethod
    def build_error(cls, http_status: int, message: str) -> JsonObject:
        return {"error": message}

    @override
    def frame_event(self, event: JsonObject) -> bytes:
        return json.dumps(event).encode() + b"\n"

    def _build_event(self, message_fields: JsonObject) -> JsonObject:
        message = {"role": "assistant", "content": ""} | message_fields
        return {"model": self.model, "created_at": datetime.now(UTC).isoformat(), "message": message, "done": False}


def _build_call_fields(reply: Reply) -> JsonObject:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.parse_arguments()}} for call in reply.calls
    ]
    return {"tool_calls": calls} if calls else {}


def _build_final_fields(reply: Reply) -> JsonObject:
    return {
        "done": True,
        "done_reason": "stop" if reply.finish_reason == "tool_calls" else reply.finish_reason,
        "prompt_eval_count": reply.usage.input_tokens or 0,
        "eval_count": reply.usage.output_tokens or 0,
    }
