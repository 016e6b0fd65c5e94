"""The form in which a visitor enters the host's password."""

import streamlit as st

from components.markdown.escaping import escape_markdown
from components.shared_state import SharedState
from turnscope.errors import UserError
from turnscope.workspaces import visitor_workspace
from turnscope.workspaces.visitor_workspace import VisitorWorkspace


def show_password_form(visitor: VisitorWorkspace) -> None:
    """Draw the form, unless `visitor` is already unlocked or the host has set no password."""
    if visitor.is_unlocked or not visitor_workspace.get_host_password():
        return
    with st.form("password", border=False, clear_on_submit=True):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            entered_password = st.text_input(
                "Password for the host's models", type="password", autocomplete="off", width=300
            )
            is_submitted = st.form_submit_button("Unlock", icon=":material/lock_open:", type="primary")
        if not is_submitted:
            return
        try:
            visitor.unlock(entered_password)
        except UserError as error:
            st.error(escape_markdown(str(error)), icon=":material/lock:")
        else:
            SharedState.load().has_waited_for_model_lists = False
            st.rerun()
