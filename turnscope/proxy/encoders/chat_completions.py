"""Encodes a reply as a Chat Completions response."""

from collections.abc import Iterable, Iterator
from typing import override

from turnscope.json_values import JsonObject
from turnscope.proxy.encoders.base import Reply, ReplyEncoder, ReplyToolCall, TextChannel

TEXT_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


class ChatCompletionsEncoder(ReplyEncoder):
    stream_terminator = b"data: [DONE]\n\n"

    @override
    def build_body(self, reply: Reply) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": None if reply.calls else ""}
        message |= {TEXT_FIELDS[channel]: text for channel, text in reply.list_texts()}
        if reply.calls:
            message["tool_calls"] = [*map(_build_tool_call, reply.calls)]
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        return self._build_envelope("chat.completion", [choice]) | {"usage": _build_usage(reply)}

    @override
    def build_start_events(self) -> Iterable[JsonObject]:
        return [self._build_chunk({"role": "assistant", "content": ""})]

    @override
    def build_delta_events(self, channel: TextChannel, text: str) -> Iterator[JsonObject]:
        yield self._build_chunk({TEXT_FIELDS[channel]: text})

    @override
    def build_end_events(self, reply: Reply) -> Iterator[JsonObject]:
        for index, call in enumerate(reply.calls):
            yield self._build_chunk({"tool_calls": [{"index": index} | _build_tool_call(call)]})
        yield self._build_chunk({}, reply.finish_reason)
        match self.request_body:
            case {"stream_options": {"include_usage": True}}:
                yield self._build_envelope("chat.completion.chunk", []) | {"usage": _build_usage(reply)}

    def _build_chunk(self, delta: JsonObject, finish_reason: str | None = None) -> JsonObject:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._build_envelope("chat.completion.chunk", [choice])

    def _build_envelope(self, object_type: str, choices: list[JsonObject]) -> JsonObject:
        metadata = {"id": f"chatcmpl-{self.id}", "object": object_type, "created": self.created}
        return metadata | {"model": self.model, "choices": choices}


def _build_tool_call(call: ReplyToolCall) -> JsonObject:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _build_usage(reply: Reply) -> JsonObject:
    input_tokens, output_tokens = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }
