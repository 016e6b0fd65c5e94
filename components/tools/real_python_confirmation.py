"""The confirmation that moves pasted code from the sandbox to real Python."""

from collections.abc import Callable

import streamlit as st

from components import current_workspace
from components.markdown.escaping import escape_markdown
from turnscope.json_values import replace_surrogates
from turnscope.tools.real_python import sources
from turnscope.workspaces.workspace import Workspace


def show_real_python_offer(
    workspace: Workspace, source_code: str, key_suffix: str, on_confirm: Callable[[], None]
) -> None:
    """Ask the owner to confirm running `source_code` in real Python. The button's callback calls `on_confirm`."""
    if not current_workspace.is_owner():
        if workspace.is_owner:
            st.caption(escape_markdown(f"The owner can run it in real Python. {current_workspace.OWNER_LINK_HINT}"))
        return
    # The keys depend on `source_code`, so that a click confirms only the code that was displayed.
    key_suffix = f"{key_suffix}:{hash(source_code)}"

    def confirm_code() -> None:
        sources.confirm_pasted_code(workspace, source_code, st.session_state[f"python-approval:{key_suffix}"])
        on_confirm()

    with st.expander("Run it in real Python…", icon=":material/terminal:"):
        st.code(replace_surrogates(source_code), language="python", line_numbers=True, wrap_lines=True)
        st.caption(
            "All of this code will run on this computer, with your files and network, whenever its tools are loaded. "
            "It gets no API key."
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Run this code", key=f"python-confirm:{key_suffix}", type="primary", on_click=confirm_code)
            st.checkbox("Ask before each call", value=True, key=f"python-approval:{key_suffix}")
