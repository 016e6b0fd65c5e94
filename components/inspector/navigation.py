"""Opens and closes the inspector by changing the URL."""

import streamlit as st

from components.inspector.page_state import InspectorQuery
from components.step_links import format_step_link


def show_inspect_button(run_id: str, step_index: int | None = None, key: str = "", label: str = "Inspect") -> None:
    """Show a button that opens the inspector at the given run and step."""
    st.button(
        label,
        key=f"inspect:{run_id}:{step_index}:{key}",
        icon=":material/search_insights:",
        type="tertiary",
        on_click=_open_and_rerun,
        args=[run_id, step_index],
    )


def open_inspector(run_id: str, step_index: int | None = None) -> None:
    """Open the inspector from a callback. Inside a fragment, call `st.rerun()` afterwards."""
    InspectorQuery(step_link=format_step_link(run_id, step_index)).update_url()


def close_inspector() -> None:
    InspectorQuery(step_link=None).update_url()


def _open_and_rerun(run_id: str, step_index: int | None) -> None:
    open_inspector(run_id, step_index)
    st.rerun()
