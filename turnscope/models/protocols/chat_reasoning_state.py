"""The opaque reasoning state that some Chat Completions servers require back on later turns."""

import json
import secrets
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage

from turnscope.json_values import JsonObject
from turnscope.models.model_step import ToolCallRecord
from turnscope.models.streaming.response_builder import ResponseBuilder

REASONING_STATE_KEY = "reasoning_state"
DETAIL_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass
class _ReasoningBlock:
    fields: JsonObject
    fragments: list[str]


@dataclass
class ReasoningState:
    """Collects OpenRouter's `reasoning_details`, Gemini's `extra_content` and Mistral's thinking blocks."""

    details: list[_ReasoningBlock] = field(default_factory=list)
    thinking_blocks: list[_ReasoningBlock] = field(default_factory=list)
    message_extra: object = None
    call_extras: dict[str, object] = field(default_factory=dict)  # by tool call id

    def add_detail(self, detail: JsonObject) -> str:
        """Add one streamed item of `reasoning_details`, and return its readable text."""
        text = detail.get(DETAIL_TEXT_FIELDS.get(detail.get("type", ""), "")) or ""
        previous_fields = self.details[-1].fields if self.details else {}
        is_continuation = (
            detail.get("type") in DETAIL_TEXT_FIELDS
            and all(previous_fields.get(name) == detail.get(name) for name in ("type", "index"))
            and not (
                text and previous_fields.get("signature") and detail.get("signature") != previous_fields["signature"]
            )
        )
        _extend_blocks(self.details, detail, text, is_continuation)
        return text

    def add_thinking_block(self, block: JsonObject) -> str:
        """Add one streamed content block of type `thinking`, and return its readable text."""
        text = "".join(part.get("text", "") for part in block.get("thinking") or ())
        is_continuation = bool(self.thinking_blocks) and not self.thinking_blocks[-1].fields.get("signature")
        _extend_blocks(self.thinking_blocks, block, text, is_continuation)
        return text

    def add_call_extra(self, call: ToolCallRecord, extra_content: object) -> None:
        call.id = call.id or f"call_{secrets.token_hex(6)}"
        self.call_extras[str(call.id)] = extra_content

    def save(self, builder: ResponseBuilder) -> None:
        """Store the state in the step's `provider_metadata`, unless it quotes a secret."""
        values = {
            "reasoning_details": [_join_detail(block) for block in self.details],
            "thinking_blocks": [
                block.fields | {"thinking": [{"type": "text", "text": "".join(block.fragments)}]}
                for block in self.thinking_blocks
            ],
            "extra_content": self.message_extra,
            "call_extras": self.call_extras,
        }
        state = {name: value for name, value in values.items() if value}
        if state and builder.redact_text(text := json.dumps(state, ensure_ascii=False)) == text:
            builder.step.provider_metadata[REASONING_STATE_KEY] = state


def _extend_blocks(blocks: list[_ReasoningBlock], fields: JsonObject, text: str, is_continuation: bool) -> None:
    if is_continuation:
        blocks[-1].fields |= {name: value for name, value in fields.items() if value}
        blocks[-1].fragments.append(text)
    else:
        blocks.append(_ReasoningBlock(dict(fields), [text]))


def _join_detail(block: _ReasoningBlock) -> JsonObject:
    text = "".join(block.fragments)
    return block.fields | {DETAIL_TEXT_FIELDS[block.fields["type"]]: text} if text else block.fields


def restore_reasoning_state(message: BaseMessage, serialized_message: JsonObject) -> None:
    """Add the state of `message` to its serialized form. Call it only for the model that generated `message`."""
    state = message.response_metadata.get(REASONING_STATE_KEY, {})
    serialized_message |= {name: state[name] for name in ("reasoning_details", "extra_content") if name in state}
    if thinking_blocks := state.get("thinking_blocks"):
        text_blocks = [{"type": "text", "text": str(message.text)}] if message.text else []
        serialized_message["content"] = [*thinking_blocks, *text_blocks]
    for call in serialized_message.get("tool_calls", ()):
        if extra_content := state.get("call_extras", {}).get(call["id"]):
            call["extra_content"] = extra_content
