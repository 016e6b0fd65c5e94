"""Messages that the user writes or edits manually, including tool calls and tool results."""

import json
import secrets
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from turnscope.errors import UserError


def create_message(role: str, text: str, tool_calls: Sequence[ToolCall] = ()) -> BaseMessage:
    """Create a system, human or AI message. `tool_calls` applies only if `role` is "ai"."""
    if not text.strip() and not tool_calls:
        raise UserError("The message is empty. Enter its text.")
    if role == "ai":
        return AIMessage(text, tool_calls=list(tool_calls))
    return SystemMessage(text) if role == "system" else HumanMessage(text)


def create_tool_call(name: str, arguments: str, call_id: str | None = None) -> ToolCall:
    if not name.strip():
        raise UserError("The tool name is empty. Enter one, such as get_weather.")
    format_hint = 'Write the arguments as a JSON object, such as {"city": "Oslo"}.'
    try:
        args = json.loads(arguments.strip() or "{}")
        json.dumps(args, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{format_hint} {error}.") from None
    if not isinstance(args, dict):
        raise UserError(format_hint)
    return ToolCall(name=name.strip(), args=args, id=call_id or f"call_{secrets.token_hex(4)}")


def create_tool_result(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"])


def edit_message(
    original_message: BaseMessage,
    text: str,
    tool_calls: Sequence[ToolCall] = (),
    removed_attachments: Collection[int] = (),
) -> BaseMessage:
    """Return a copy of `original_message` with new text, and without the attachments at `removed_attachments`.

    An AI message loses its reasoning and usage, which no longer match the text.
    """
    if isinstance(original_message, AIMessage):
        return create_message("ai", text, tool_calls)
    attachments = [
        block for index, block in enumerate(get_attachments(original_message)) if index not in removed_attachments
    ]
    if not text.strip() and not attachments and not isinstance(original_message, ToolMessage):
        raise UserError("The message is empty. Enter its text.")
    text_blocks = [{"type": "text", "text": text}] if text else []
    return original_message.model_copy(update={"content": [*text_blocks, *attachments] if attachments else text})


def get_attachments(message: BaseMessage) -> list[Any]:
    """Return the content blocks of `message` that are not text."""
    return [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]


def get_pending_tool_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """Return the tool calls in `messages` that have no result."""
    pending_calls: list[ToolCall] = []
    for message in messages:
        if isinstance(message, AIMessage):
            pending_calls += message.tool_calls
        elif isinstance(message, ToolMessage):
            pending_calls = [call for call in pending_calls if call["id"] != message.tool_call_id]
    return pending_calls


def validate_tool_results(messages: Sequence[BaseMessage]) -> None:
    """Raise UserError if a tool call has no result. Providers reject such a history, often with an unclear error."""
    if pending_calls := get_pending_tool_calls(messages):
        raise UserError(f"Tool call {pending_calls[0]['name']} has no result. Add one under Write, then retry.")
