"""The settings and prompt that produced an answer."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from components.markdown.escaping import escape_markdown
from components.messages import show_messages
from turnscope.formatting import truncate_line
from turnscope.storage.records import Run

MAX_PREVIEW_CHARACTERS = 80
MAX_DISPLAYED_MESSAGES = 6


def format_settings(settings: Mapping[str, Any]) -> list[str]:
    """Return "name value" for each setting. `extra_body` has no value, because it can contain an API key."""
    return [
        name if name == "extra_body" else f"{name} {str(value).lower() if isinstance(value, bool) else value}"[:40]
        for name, value in settings.items()
        if value is not None
    ]


def format_preview(text: str) -> str:
    return truncate_line(text, MAX_PREVIEW_CHARACTERS)


def show_answer_setup(run: Run, with_prompt: bool) -> None:
    """Show the settings of the run's first request and, if `with_prompt` or it has a system message, its messages.

    Both are read from the run, because a conversation's columns can change between turns.
    """
    if not (first_step := next(iter(run.model_steps), None)):
        return
    setting_texts = format_settings(first_step.settings.model_dump(mode="json", exclude_defaults=True))
    st.caption(f":material/tune: {escape_markdown(' · '.join(setting_texts) or 'default settings')}")
    messages = list(first_step.messages)
    system_messages = [message for message in messages[:1] if message.type == "system"]
    if messages and (system_messages or with_prompt):
        previews = [format_preview(message.text) for message in [*system_messages, *messages[-1:] * with_prompt]]
        label = escape_markdown(" / ".join(previews)) or "Prompt"
        with st.expander(label, icon=":material/edit_note:", type="compact"):
            show_messages([*system_messages, *messages[len(system_messages) :][-MAX_DISPLAYED_MESSAGES:]])
