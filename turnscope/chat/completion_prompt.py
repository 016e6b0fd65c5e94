"""Converts a conversation to the one string that a completion model continues."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage

from turnscope.errors import UserError


def join_messages(messages: Sequence[BaseMessage]) -> str:
    """Join the texts without role names. A reply continues the text before it, and any other message starts a line."""
    parts: list[str] = []
    for message in messages:
        has_tool_calls = isinstance(message, AIMessage) and message.tool_calls
        has_attachments = any(block["type"] not in ("text", "reasoning") for block in message.content_blocks)
        if has_tool_calls or has_attachments:
            raise UserError(
                "Text completion takes only text, and this conversation has an attachment or a tool call. "
                "Remove it, or set Model to Chat under Chain."
            )
        parts += ["\n" if parts and not isinstance(message, AIMessage) else "", message.text]
    return "".join(parts)
