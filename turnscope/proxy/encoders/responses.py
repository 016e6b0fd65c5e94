"""Encodes a reply as a response of OpenAI's Responses API."""

import itertools
from collections.abc import Iterator
from typing import override

from turnscope.json_values import JsonObject
from turnscope.proxy.encoders.base import Reply, ReplyEncoder, ReplyToolCall, TextChannel

INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
# For each channel: the event names of its part and of its text, and the field that indexes the part.
EVENT_NAMES = {
    "text": ("content_part", "output_text", "content_index"),
    "reasoning": ("reasoning_summary_part", "reasoning_summary_text", "summary_index"),
}
ECHOED_FIELD_DEFAULTS: JsonObject = {
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "instructions": None,
}


class ResponsesEncoder(ReplyEncoder):
    def __init__(self, model: str, request_body: JsonObject) -> None:
        super().__init__(model, request_body)
        self._sequence_numbers = itertools.count()
        self._items: list[JsonObject] = []
        self._open_channel: TextChannel | None = None
        self._fragments: list[str] = []

    @override
    def build_body(self, reply: Reply) -> JsonObject:
        for channel, text in reply.list_texts():
            self._items.append(self._build_text_item(channel, [_build_part(channel, text)]))
        for call in reply.calls:
            self._items.append(self._build_call_item(call))
        return self._build_final_response(reply)

    @override
    def build_start_events(self) -> Iterator[JsonObject]:
        for name in ("created", "in_progress"):
            yield self._build_event(name, response=self._build_response("in_progress"))

    @override
    def build_delta_events(self, channel: TextChannel, text: str) -> Iterator[JsonObject]:
        part_name, text_name, _ = EVENT_NAMES[channel]
        if channel != self._open_channel:
            yield from self._close_text_item()
            self._open_channel = channel
            yield self._build_item_event("added", self._build_text_item(channel, []) | {"status": "in_progress"})
            yield self._build_part_event(channel, f"{part_name}.added", part=_build_part(channel, ""))
        self._fragments.append(text)
        yield self._build_part_event(channel, f"{text_name}.delta", delta=text, logprobs=[])

    @override
    def build_end_events(self, reply: Reply) -> Iterator[JsonObject]:
        yield from self._close_text_item()
        for call in reply.calls:
            item = self._build_call_item(call)
            index_fields = {"item_id": item["id"], "output_index": len(self._items)}
            yield self._build_item_event("added", item | {"arguments": "", "status": "in_progress"})
            yield self._build_event("function_call_arguments.delta", delta=call.arguments, **index_fields)
            yield self._build_event(
                "function_call_arguments.done", name=call.name, arguments=call.arguments, **index_fields
            )
            yield self._build_item_event("done", item)
            self._items.append(item)
        response = self._build_final_response(reply)
        yield self._build_event(response["status"], response=response)

    @override
    def build_error_event(self, http_status: int, message: str) -> JsonObject:
        # The SDK raises only for an event with an `error` field.
        return {"type": "error", "code": "server_error", "message": message} | self.build_error(http_status, message)

    def _close_text_item(self) -> Iterator[JsonObject]:
        if not (channel := self._open_channel):
            return
        part_name, text_name, _ = EVENT_NAMES[channel]
        part = _build_part(channel, "".join(self._fragments))
        yield self._build_part_event(channel, f"{text_name}.done", text=part["text"], logprobs=[])
        yield self._build_part_event(channel, f"{part_name}.done", part=part)
        yield self._build_item_event("done", item := self._build_text_item(channel, [part]))
        self._items.append(item)
        self._open_channel, self._fragments = None, []

    def _get_item_id(self, prefix: str) -> str:
        return f"{prefix}_{self.id}{len(self._items):02}"

    def _build_text_item(self, channel: TextChannel, parts: list[JsonObject]) -> JsonObject:
        if channel == "reasoning":
            return {"type": "reasoning", "id": self._get_item_id("rs"), "summary": parts}
        item = {"type": "message", "id": self._get_item_id("msg"), "status": "completed"}
        return item | {"role": "assistant", "content": parts}

    def _build_call_item(self, call: ReplyToolCall) -> JsonObject:
        item = {"type": "function_call", "id": self._get_item_id("fc"), "status": "completed"}
        return item | {"call_id": call.id, "name": call.name, "arguments": call.arguments}

    def _build_event(self, event_name: str, /, **fields: object) -> JsonObject:
        return {"type": f"response.{event_name}", "sequence_number": next(self._sequence_numbers)} | fields

    def _build_item_event(self, phase: str, item: JsonObject) -> JsonObject:
        return self._build_event(f"output_item.{phase}", output_index=len(self._items), item=item)

    def _build_part_event(self, channel: TextChannel, event_name: str, **fields: object) -> JsonObject:
        item_id = self._get_item_id("rs" if channel == "reasoning" else "msg")
        index_fields = {"item_id": item_id, "output_index": len(self._items), EVENT_NAMES[channel][2]: 0}
        return self._build_event(event_name, **index_fields, **fields)

    def _build_response(self, status: str) -> JsonObject:
        echoed_fields = {name: self.request_body.get(name, default) for name, default in ECHOED_FIELD_DEFAULTS.items()}
        metadata = {"id": f"resp_{self.id}", "object": "response", "created_at": self.created, "model": self.model}
        return metadata | {"status": status, "error": None, "output": list(self._items)} | echoed_fields

    def _build_final_response(self, reply: Reply) -> JsonObject:
        usage, incomplete_reason = reply.usage, INCOMPLETE_REASONS.get(reply.finish_reason)
        return self._build_response("incomplete" if incomplete_reason else "completed") | {
            "incomplete_details": {"reason": incomplete_reason} if incomplete_reason else None,
            "usage": {
                "input_tokens": usage.input_tokens or 0,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens or 0},
                "output_tokens": usage.output_tokens or 0,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
                "total_tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0),
            },
        }


def _build_part(channel: TextChannel, text: str) -> JsonObject:
    if channel == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}
