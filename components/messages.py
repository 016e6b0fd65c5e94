"""Rendering of LangChain messages. There are no widgets, so a page can draw the same message more than once."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import streamlit as st
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from components.badges import STATUS_STYLES, create_message_container
from components.markdown.escaping import escape_markdown
from components.markdown.rendering import show_markdown
from turnscope.json_values import replace_surrogates

MAX_PREVIEW_CHARACTERS = 6_000
MAX_EXPANDED_CHARACTERS = 200_000
MAX_UNSCROLLED_LINES = 14
NEW_BADGE = ":green-badge[:material/add: New]"
# Not red or green, which mean failure and success.
CALL_BADGE_COLORS = ("orange", "blue", "violet", "yellow", "gray")
IMAGE_DATA_URL_PATTERN = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")


def show_messages(messages: Sequence[BaseMessage], first_new_index: int | None = None) -> None:
    """Draw `messages`, marking those from `first_new_index` on as new."""
    for index, message in enumerate(messages):
        show_message(message, is_new=first_new_index is not None and index >= first_new_index)


def show_message(message: BaseMessage, *, is_new: bool = False) -> None:
    with create_message_container(get_role(message)):
        if is_new:
            st.markdown(NEW_BADGE)
        show_message_content(message)


def get_role(message: BaseMessage) -> str:
    """Return the message's key in ROLE_STYLES."""
    if isinstance(message, AIMessage):
        return "ai"
    return message.type if message.type in ("system", "tool") else "human"


def show_message_content(message: BaseMessage) -> None:
    """Draw a message's content without its container."""
    if isinstance(message, ToolMessage):
        error_badge = f" {STATUS_STYLES['error'].badge}" if message.status == "error" else ""
        st.markdown(f"{format_call_badge(message.tool_call_id)} Result{_format_tool_suffix(message.name)}{error_badge}")
        show_code_block(message.text)
    elif isinstance(message, AIMessage):
        _show_ai_message(message)
    elif text := message.text:
        _show_text_preview(text, markdown=False)
    elif not message.content:
        st.caption("No text")
    for block in _iter_attachment_blocks(message):
        _show_attachment_block(block)


def format_call_badge(call_id: str | None) -> str:
    """Return a Markdown badge for `call_id`. A tool call and its result get the same text and colour."""
    call_id = " ".join((call_id or "no id").split())
    color = CALL_BADGE_COLORS[sum(map(ord, call_id)) % len(CALL_BADGE_COLORS)]
    short_id = call_id if len(call_id) <= 14 else "…" + call_id[-8:]
    return f":{color}-badge[:material/link: {escape_markdown(short_id)}]"


def show_tool_call(call_id: str | None, name: str | None, args: object, error_message: str | None = None) -> None:
    """Draw a tool call. `args` is the parsed object, or the raw text of an invalid call with an `error_message`."""
    invalid_badge = " :red-badge[:material/error: Invalid]" if error_message else ""
    st.markdown(f"{format_call_badge(call_id)} Call{_format_tool_suffix(name)}{invalid_badge}")
    show_code_block(args if isinstance(args, str) else format_json(args, compact=True), "json")
    if error_message:
        st.caption(escape_markdown(error_message[:MAX_PREVIEW_CHARACTERS]))


def show_code_block(text: str, language: str | None = None) -> None:
    """Draw `text` in a code block that scrolls if it is long, with a caption if it is truncated."""
    displayed_text = replace_surrogates(text[:MAX_EXPANDED_CHARACTERS])
    needs_scrolling = displayed_text.count("\n") + len(displayed_text) // 100 > MAX_UNSCROLLED_LINES
    language = language if len(displayed_text) <= 5 * MAX_PREVIEW_CHARACTERS else None
    st.code(displayed_text, language=language, wrap_lines=True, height=320 if needs_scrolling else "content")
    if len(text) > MAX_EXPANDED_CHARACTERS:
        st.caption(
            f"The first {MAX_EXPANDED_CHARACTERS:,} of {len(text):,} characters. The inspector's download has all."
        )


def format_json(value: object, compact: bool = False) -> str:
    """Format `value` as indented JSON. If `compact`, a short value stays on one line."""
    if compact and len(line := json.dumps(value, ensure_ascii=False, default=str)) <= 100:
        return line
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _format_tool_suffix(name: str | None) -> str:
    return f" of **{escape_markdown(' '.join(name.split())[:100])}**" if name and name.strip() else ""


def _show_ai_message(message: AIMessage) -> None:
    if reasoning := _get_reasoning(message):
        with st.expander("Reasoning", icon=":material/psychology:", type="compact"):
            _show_text_preview(reasoning, markdown=True)
    if text := message.text:
        _show_text_preview(text, markdown=True)
    elif not (message.tool_calls or message.invalid_tool_calls):
        st.caption("No text")
    for call in message.tool_calls:
        show_tool_call(call["id"], call["name"], call["args"])
    for invalid_call in message.invalid_tool_calls:
        error_message = invalid_call.get("error") or "The arguments are not a JSON object."
        show_tool_call(invalid_call.get("id"), invalid_call.get("name"), invalid_call.get("args") or "", error_message)


def _get_reasoning(message: AIMessage) -> str:
    blocks = (
        [block for block in message.content if isinstance(block, dict)] if isinstance(message.content, list) else []
    )
    block_reasoning = "".join(str(block.get("reasoning") or "") for block in blocks)
    return str(message.additional_kwargs.get("reasoning_content") or block_reasoning)


def _show_text_preview(text: str, markdown: bool) -> None:
    preview = text[:MAX_PREVIEW_CHARACTERS]
    if markdown:
        show_markdown(preview)
    else:
        st.text(replace_surrogates(preview))
    if len(text) > MAX_PREVIEW_CHARACTERS:
        with st.expander(f"Show all {len(text):,} characters", type="compact"):
            show_code_block(text)


def _iter_attachment_blocks(message: BaseMessage) -> Iterator[dict[str, Any]]:
    for block in message.content if isinstance(message.content, list) else ():
        if isinstance(block, dict) and block.get("type") not in ("text", "reasoning", "tool_call"):
            yield block


def _show_attachment_block(block: dict[str, Any]) -> None:
    if block.get("type") == "file":
        st.caption(":material/description: An attached file")
        return
    if block.get("type") not in ("image", "image_url"):
        st.caption(escape_markdown(f"A content block of type {str(block.get('type'))[:100]}"))
        return
    image_source = block.get("image_url") or block
    url = str(image_source.get("url") or "") if isinstance(image_source, dict) else str(image_source)
    url = url or f"data:{block.get('mime_type')};base64,{block.get('base64') or block.get('data')}"
    if IMAGE_DATA_URL_PATTERN.match(url):
        st.image(url, width=280)
    else:
        st.caption(":material/image: " + escape_markdown(f"An image that is not fetched or shown: {url[:200]}"))
