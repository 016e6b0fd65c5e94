"""Parses the stream events and the unstreamed responses of Anthropic's Messages API."""

import hashlib
import json
from collections.abc import Iterable

from turnscope.json_values import JsonObject
from turnscope.models.protocols.base import parse_optional_string
from turnscope.models.protocols.reply_layout import append_layout_entry
from turnscope.models.streaming.response_builder import ResponseBuilder

THINKING_BLOCK_TYPES = ("thinking", "redacted_thinking")
PREFIX_HASH_KEY = "prefix_hash"
INPUT_TOKEN_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class PrefixHash:
    """A running hash of the system prompt, tools and messages, to which Anthropic binds a thinking block."""

    def __init__(self, body: JsonObject, messages: Iterable[JsonObject] = ()) -> None:
        self._digest = hashlib.sha256()
        for value in (body.get("system"), body.get("tools"), *messages):
            self.update(value)

    def update(self, value: object) -> None:
        self._digest.update(json.dumps(value, sort_keys=True).encode())

    def hexdigest(self) -> str:
        return self._digest.hexdigest()[:32]


def parse_event(event: JsonObject, builder: ResponseBuilder) -> None:
    match event.get("type"):
        case "message_start":
            _parse_message(event["message"], builder)
        case "content_block_start":
            _start_block(event["index"], event["content_block"], builder)
        case "content_block_delta":
            _parse_delta(event["index"], event["delta"], builder)
        case "content_block_stop":
            _stop_block(event["index"], builder)
        case "message_delta":
            _parse_stop_reason(event["delta"], builder)
            _parse_usage(event.get("usage") or {}, builder)
        case "message_stop":
            builder.has_final_event = True
        case "message":
            _parse_message(event, builder)
            builder.has_final_event = True


def _parse_message(message: JsonObject, builder: ResponseBuilder) -> None:
    builder.step.served_model = parse_optional_string(message.get("model")) or builder.step.served_model
    for index, block in enumerate(message.get("content") or ()):
        _start_block(index, block, builder)
        _stop_block(index, builder)
    _parse_stop_reason(message, builder)
    _parse_usage(message.get("usage") or {}, builder)


def _start_block(index: int, block: JsonObject, builder: ResponseBuilder) -> None:
    chunks = builder.step.chunks
    builder.parser_state["block", index] = block, []
    if block["type"] == "text":
        _add_text(block.get("text"), builder)
    elif block["type"] == "thinking":
        if chunks and chunks[-1].channel == "reasoning":
            builder.add_reasoning("\n\n")
        _parse_delta(index, {"type": "thinking_delta", "thinking": block.get("thinking")}, builder)
    elif block["type"] == "tool_use":
        call_id, name = parse_optional_string(block["id"]), parse_optional_string(block["name"])
        # A stream sends {} here as a placeholder. No arguments at all are parsed as {} if the reply is complete.
        builder.add_tool_call_delta(index, call_id, name, block.get("input") or None, is_new_call=True)
        append_layout_entry(builder.step, {"type": "call", "id": builder.redact_text(call_id)})


def _parse_delta(index: int, delta: JsonObject, builder: ResponseBuilder) -> None:
    block, thinking_fragments = builder.parser_state["block", index]
    match delta["type"]:
        case "text_delta":
            _add_text(delta["text"], builder)
        case "thinking_delta":
            thinking_fragments.append(parse_optional_string(delta["thinking"]))
            builder.add_reasoning(thinking_fragments[-1])
        case "signature_delta":
            block["signature"] = (block.get("signature") or "") + delta["signature"]
        case "input_json_delta" if block["type"] == "tool_use":  # a server-side tool's input is not a call to run
            builder.add_tool_call_delta(index, None, None, parse_optional_string(delta["partial_json"]))


def _add_text(value: object, builder: ResponseBuilder) -> None:
    if text := parse_optional_string(value):
        builder.add_text(text)
        append_layout_entry(builder.step, {"type": "text", "length": len(text)})


def _stop_block(index: int, builder: ResponseBuilder) -> None:
    """Keep a complete thinking block for later turns. Anthropic rejects one that is unsigned or modified."""
    block, thinking_fragments = builder.parser_state["block", index]
    if block["type"] == "redacted_thinking":
        fields = {"data": parse_optional_string(block["data"])}
    elif block["type"] == "thinking" and block.get("signature"):
        fields = {"thinking": "".join(thinking_fragments), "signature": parse_optional_string(block["signature"])}
    else:
        return
    step = builder.step
    if all(builder.redact_text(value) == value for value in fields.values()):
        append_layout_entry(step, {"type": "reasoning", "fields": {"type": block["type"], **fields}})
        if PREFIX_HASH_KEY not in step.provider_metadata:
            step.provider_metadata[PREFIX_HASH_KEY] = PrefixHash(step.body, step.body.get("messages", ())).hexdigest()


def _parse_stop_reason(fields: JsonObject, builder: ResponseBuilder) -> None:
    builder.step.finish_reason = parse_optional_string(fields.get("stop_reason")) or builder.step.finish_reason
    if builder.step.finish_reason == "refusal":
        explanation = (fields.get("stop_details") or {}).get("explanation")
        builder.refusal = builder.refusal or builder.redact_text(parse_optional_string(explanation))


def _parse_usage(reported_usage: JsonObject, builder: ResponseBuilder) -> None:
    """Merge the counts, since `message_delta` may repeat only some. `input_tokens` excludes the cached tokens."""
    usage = builder.parser_state.setdefault("usage", {})
    usage |= {name: value for name, value in reported_usage.items() if value is not None}
    input_counts = [usage[name] for name in INPUT_TOKEN_FIELDS if name in usage]
    builder.update_usage(
        {
            "input_tokens": sum(input_counts) if input_counts else None,
            # The count in `message_start` is a placeholder, which would understate a stream that is cut off.
            "output_tokens": usage.get("output_tokens") if builder.step.finish_reason else None,
            "cached_tokens": usage.get("cache_read_input_tokens"),
            "cache_write_tokens": usage.get("cache_creation_input_tokens"),
            "reasoning_tokens": usage.get("output_tokens_details", {}).get("thinking_tokens"),
        }
    )
