"""The full-size editor for a system message and a user template."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from components.compare.page_state import CompareState
from components.inspector.page_state import InspectorQuery

TEXT_AREA_HEIGHT_PIXELS = 400


def show_editor_button(
    label: str, editor_key: str, title: str, show_fields: Callable[[], None], **button_options: Any
) -> None:
    """Show a button that opens a dialog with `show_fields()`. The dialog stays open across reruns."""
    st.button(label, key=f"{editor_key}:open", on_click=_set_open_editor, args=[editor_key], **button_options)
    # Streamlit allows one dialog at a time.
    if CompareState.load().prompt_editor_key != editor_key or InspectorQuery.from_url().step_link:
        return

    # Not dismissible: Escape would remove a text area before it has sent its text.
    @st.dialog(title, width=1200, dismissible=False)
    def show_dialog() -> None:
        with st.container(key="prompt-editor", gap="xsmall"):
            show_fields()
            if st.button("Done", type="primary", key="prompt-editor-done"):
                _set_open_editor(None)
                st.rerun()

    show_dialog()


def _set_open_editor(editor_key: str | None) -> None:
    CompareState.load().prompt_editor_key = editor_key
