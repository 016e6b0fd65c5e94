"""The form that edits a tool's description and repeats the last question in a new branch."""

from functools import partial

import streamlit as st

from components.tools.branch_view import BranchView, submit_action
from turnscope.models.spec import ModelSpec
from turnscope.tool_loop import branches, session_actions
from turnscope.tools.registry import Toolset


def show_description_editor(view: BranchView, spec: ModelSpec | None, toolset: Toolset, tool_name: str) -> None:
    widget_key = f"description:{view.run.id}:{tool_name}"

    def submit_description() -> None:
        if spec:
            description = st.session_state[widget_key]
            create_branch = partial(
                branches.fork_with_description, toolset=toolset, tool_name=tool_name, description=description
            )
            submit_action(
                view, spec, True, session_actions.start_branch, create_branch, user_input=f"{tool_name}:{description}"
            )

    with st.form(f"{widget_key}:form", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_area("Description", toolset.get_description(tool_name), key=widget_key, height="content")
        st.form_submit_button(
            "Reword and ask again",
            icon=":material/fork_right:",
            help="Asks the last question again in a new branch. The tool's code does not change.",
            disabled=view.is_job_active or not spec,
            on_click=submit_description,
        )
