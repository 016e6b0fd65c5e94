"""The LangSmith tracing toggle, and the notice that every page shows while tracing is enabled."""

from urllib.parse import urlsplit

import streamlit as st

from components import current_workspace, presenter_mode
from components.markdown.escaping import escape_markdown
from turnscope.workspaces import langsmith_tracing
from turnscope.workspaces.workspace import Workspace


def show_tracing_notice() -> None:
    if not (tracing_config := current_workspace.get_current_workspace().get_tracing_config()):
        return
    failure_badge = (
        " :red-badge[:material/error: Traces could not be sent]" if langsmith_tracing.is_failing(tracing_config) else ""
    )
    st.markdown(
        f":orange-badge[:material/cloud_upload: LangSmith tracing is on]{failure_badge} "
        f":small[Messages and replies are also sent to the project {escape_markdown(tracing_config.project)}. "
        "The switch is on the History page.]"
    )


def show_tracing_toggle(workspace: Workspace) -> None:
    if not workspace.is_owner:
        return
    tracing_config = langsmith_tracing.get_environment_config()
    st.session_state["tracing"] = workspace.get_tracing_config() is not None
    with st.popover("LangSmith", icon=":material/cloud_upload:"):
        st.toggle(
            "Send traces to LangSmith",
            key="tracing",
            disabled=not tracing_config,
            on_change=lambda: workspace.set_tracing_enabled(st.session_state["tracing"]),
        )
        if not tracing_config:
            st.caption("Set `LANGSMITH_API_KEY` in the environment or in `.env`, and start Turnscope again.")
            return
        st.caption(
            "Every run that starts while this is on, on a page or in a command, sends its messages, replies and tool "
            "results. Keys are never sent. The switch overrides `LANGSMITH_TRACING`."
        )
        if not presenter_mode.hide_if_presenting():
            st.caption(
                escape_markdown(
                    f"To the project {tracing_config.project} at {urlsplit(tracing_config.endpoint).hostname}."
                )
            )
