"""The Messages tab: a call's input messages and reply, in each of LangChain's representations."""

from collections.abc import Sequence

import streamlit as st
from langchain_core.messages import BaseMessage, convert_to_openai_messages

from components.inspector.widgets import paginate_items, show_download_button, show_text
from components.messages import format_json, show_messages
from turnscope.inspection.snippets.source_formatter import format_value
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression

MESSAGES_PER_PAGE = 12
MESSAGE_FORMAT_DESCRIPTIONS = {
    "Conversation": "What the model was given, and its reply.",
    "Objects": "LangChain's messages, with every field.",
    "Dicts": "LangChain takes this form too.",
    "Content blocks": "Each message's parts, in one standard form.",
}


def show_messages_tab(step: ModelStep) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        message_format = st.segmented_control(
            "Form",
            list(MESSAGE_FORMAT_DESCRIPTIONS),
            default="Conversation",
            required=True,
            key="inspect-form",
            label_visibility="collapsed",
        )
        st.caption(MESSAGE_FORMAT_DESCRIPTIONS[message_format or "Conversation"], width="stretch")
        show_download_button(
            "Download all",
            "messages.json",
            lambda: format_json([message.model_dump() for message in _slice_messages(step, 0, None)]),
        )
    input_count = len(step.messages)
    page_slice = paginate_items(input_count + bool(step.chunks), MESSAGES_PER_PAGE, "messages", from_end=True)
    messages = _slice_messages(step, page_slice.start, page_slice.stop)
    if message_format == "Objects":
        show_text(format_value([build_constructor_call(message) for message in messages]), "python")
    elif message_format == "Dicts":
        show_text(format_value([_convert_to_dict(message) for message in messages]), "python")
    elif message_format == "Content blocks":
        show_text(format_value([message.content_blocks for message in messages]), "python")
    else:
        show_messages(messages, first_new_index=input_count - page_slice.start)


def get_reply_message(step: ModelStep) -> BaseMessage:
    """Return the reply without its id, which LangChain generates anew each time the message is built."""
    return step.reply.model_copy(update={"id": None})


def build_constructor_call(message: BaseMessage) -> CallExpression:
    return CallExpression(type(message).__name__, keywords=message.model_dump())


def _convert_to_dict(message: BaseMessage) -> object:
    try:
        return convert_to_openai_messages(message)
    except ValueError:  # a content block that has no OpenAI representation
        return message.model_dump()


def _slice_messages(step: ModelStep, start: int, stop: int | None) -> Sequence[BaseMessage]:
    reply_messages = [get_reply_message(step)] if step.chunks and (stop is None or stop > len(step.messages)) else []
    return [*step.messages[start:stop], *reply_messages]
