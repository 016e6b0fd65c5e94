"""The form that edits a timeline entry and continues from it in a new branch."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from components.tools.branch_view import BranchView, submit_action
from turnscope.json_values import replace_surrogates
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Run
from turnscope.tool_loop import branches, session_actions
from turnscope.tool_loop.timeline import TimelineEntry
from turnscope.tools.execution import ToolCallResult


@dataclass(frozen=True)
class EditAction:
    create_branch: Callable[[Run, str], Run]
    input_label: str = ""  # empty if the action has no text input
    initial_text: str = ""


def _get_edit_actions(entry: TimelineEntry) -> dict[str, EditAction]:
    message_index, text = entry.message_index, entry.message.text if entry.message else ""
    if tool_call := entry.request:

        def bind_result_builder(build_result: Callable[[str], ToolCallResult]) -> Callable[[Run, str], Run]:
            return lambda run, text: branches.fork_with_result(run, message_index, tool_call.id, build_result(text))

        arguments_text = branches.format_arguments(tool_call)
        return {
            "Edit arguments": EditAction(
                lambda run, text: branches.fork_with_arguments(run, message_index, tool_call.id, text),
                "Arguments",
                arguments_text,
            ),
            "Type the result": EditAction(
                bind_result_builder(branches.build_manual_result), "The result that the model reads", text
            ),
            "Make it fail": EditAction(
                bind_result_builder(branches.build_failure_result), "The error that the model reads", "The tool failed."
            ),
            "Reject the call": EditAction(
                bind_result_builder(branches.build_rejection_result), "A reason, if you like"
            ),
        }
    actions = {}
    if entry.message and entry.role != "tool":
        actions["Edit message"] = EditAction(
            lambda run, text: branches.fork_with_text(run, message_index, text), "Message", text
        )
    if entry.role == "ai" and message_index:
        actions["Ask again"] = EditAction(lambda run, _: branches.fork_branch(run, run.messages[:message_index], ""))
    return actions


def show_entry_editor(view: BranchView, entry: TimelineEntry, spec: ModelSpec | None) -> None:
    actions, key_suffix = (
        _get_edit_actions(entry),
        f"{view.run.id}:{view.selected_entry_index}:{view.version.message_count}",
    )
    if not actions or not spec:
        return
    selected_label = st.pills(
        "Change this step", list(actions), key=f"change:{key_suffix}", label_visibility="collapsed", wrap=True
    )
    if not selected_label:
        return
    action, text_key = actions[selected_label], f"text:{key_suffix}:{selected_label}"

    def submit_edit(single_step: bool) -> None:
        user_input = st.session_state.get(text_key, "")
        submit_action(
            view,
            spec,
            single_step,
            session_actions.start_branch,
            lambda run: action.create_branch(run, user_input),
            user_input=user_input,
        )

    with st.form(f"form:{key_suffix}:{selected_label}", border=False):
        if action.input_label:
            st.text_area(action.input_label, replace_surrogates(action.initial_text), key=text_key, height="content")
        with st.container(horizontal=True, vertical_alignment="center"):
            icon = ":material/fork_right:"
            st.form_submit_button("Branch and run", type="primary", icon=icon, on_click=submit_edit, args=(False,))
            st.form_submit_button("Branch and step", on_click=submit_edit, args=(True,))
            st.caption("With the model and loop that are picked above. This branch is kept.", width="stretch")
