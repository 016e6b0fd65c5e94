"""Synchronizes widgets with values that are stored elsewhere."""

from typing import Any

import streamlit as st


def bind_widget_value(key: str, value: object) -> dict[str, Any]:
    """Set the widget with `key` to `value`, and return the arguments to create it with.

    The value is written only if it differs, because a redundant write would discard text being typed.
    `persist_state` makes Streamlit resend it until the browser has mounted the widget. Otherwise a widget that mounts
    after a rerun starts from its default, and reports that as the user's change.
    """
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "persist_state": "session"}
