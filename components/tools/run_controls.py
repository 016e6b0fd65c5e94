"""The Step, Run and Stop buttons, the branch selector, and the card for a call that awaits user input."""

from functools import partial
from typing import Any

import streamlit as st

from components import current_workspace
from components.badges import STATUS_STYLES
from components.markdown.escaping import escape_markdown
from components.messages import show_tool_call
from components.step_metrics import show_terminal_status
from components.tools import loop_settings
from components.tools.branch_view import BranchView, submit_action
from components.tools.page_state import ToolsQuery, select_branch_model
from components.tools.real_python_confirmation import show_real_python_offer
from turnscope.models.spec import ModelSpec
from turnscope.recordings import playback
from turnscope.tool_loop import branches, message_state, session_actions, structured_answer, timeline
from turnscope.tool_loop.branch_runner import RunRequest
from turnscope.tool_loop.job_data import get_branch_toolset
from turnscope.tools import registry


def show_run_controls(view: BranchView, spec: ModelSpec | None) -> None:
    if playback.get_player(view.job.id):  # playback has its own controls
        st.empty()
        return
    next_step_text = _describe_next_step(view)
    is_disabled = view.is_job_active or not spec or not next_step_text or view.is_awaiting_input
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="run-controls"):
        for label, icon, shortcut, single_step in (("Step", "step_over", "S", True), ("Run", "play_arrow", "G", False)):
            st.button(
                label,
                key=f"{label}:{view.run.id}",
                icon=f":material/{icon}:",
                type="primary" if single_step else "secondary",
                shortcut=shortcut,
                disabled=is_disabled,
                on_click=submit_action,
                args=(view, spec, single_step, session_actions.continue_session),
            )
        stop_job = current_workspace.get_current_workspace().worker.stop
        st.button(
            "Stop", icon=":material/stop:", disabled=not view.is_job_active, on_click=stop_job, args=[view.job.id]
        )
        badges = loop_settings.format_config_badges(view.selected_loop_config)
        st.markdown(f"{_format_status(view, spec, next_step_text)} {badges}", width="stretch", wrap=False)
        show_branch_selector(view)


def show_pause_reason(view: BranchView, spec: ModelSpec | None) -> None:
    """Show the call that awaits input or the run's failure, if there is one."""
    if view.is_awaiting_input:
        _show_pending_call(view, spec)
    elif not view.is_job_active and view.run.status != "stopped":
        show_terminal_status(view.run)


def _describe_next_step(view: BranchView) -> str | None:
    history = view.run.messages
    if pending_calls := message_state.get_pending_calls(history):
        return f"run {pending_calls[0].name[:60]}"
    if structured_answer.needs_structured_answer(history, bool(view.selected_loop_config.answer_schema)):
        return "ask for the structured answer"
    return None if message_state.has_final_answer(history) else "call the model"


def _format_status(view: BranchView, spec: ModelSpec | None, next_step_text: str | None) -> str:
    if view.is_job_active:
        return STATUS_STYLES["running"].badge
    if view.is_awaiting_input:
        hint = "Waiting for you"
    elif not spec:
        hint = "Pick any step to see it. To change one or go on, you need a model."
    elif not next_step_text:
        is_comparing = ToolsQuery.from_url().compared_run_id is not None
        hint = "Leave side by side to change a step" if is_comparing else "Pick any step to change it"
    else:
        run_request = RunRequest(spec, view.selected_loop_config, single_step=True)
        config_changes = session_actions.describe_config_changes(view.run, run_request)
        hint = f"Next: {next_step_text}" + (
            f", in a new branch ({', '.join(config_changes)})" if config_changes else ""
        )
    return f"{STATUS_STYLES[view.run.status].badge} :gray[{escape_markdown(hint)}]"


def show_branch_selector(view: BranchView) -> None:
    if len(view.branches) < 2:
        return
    branches_by_id = {branch.id: branch for branch in view.branches}
    compared_run_id = ToolsQuery.from_url().compared_run_id

    def format_branch_label(run_id: str) -> str:
        branch = branches_by_id[run_id]
        return view.format_branch_label(branch) + (" · Recording" if branch.recorded else "")

    def open_branches(run_id: str, other_run_id: str | None) -> None:
        ToolsQuery(job_id=view.job.id, run_id=run_id, compared_run_id=other_run_id).update_navigation_parameters()

    def select_branch() -> None:
        selected_run_id = st.session_state["branch-box"]
        open_branches(selected_run_id, view.run.id if compared_run_id == selected_run_id else compared_run_id)
        select_branch_model(current_workspace.get_current_workspace(), branches_by_id[selected_run_id])

    def select_compared_branch() -> None:
        open_branches(view.run.id, st.session_state["beside-box"])

    def toggle_comparison() -> None:
        other_run_id = (
            view.run.parent
            if view.run.parent in branches_by_id
            else next(run_id for run_id in branches_by_id if run_id != view.run.id)
        )
        open_branches(view.run.id, other_run_id if st.session_state["side-by-side"] else None)

    st.session_state["branch-box"], st.session_state["side-by-side"] = view.run.id, compared_run_id in branches_by_id
    selectbox_options: dict[str, Any] = {
        "format_func": format_branch_label,
        "label_visibility": "collapsed",
        "width": 290,
        "icon": ":material/fork_right:",
    }
    st.selectbox("Branch", list(branches_by_id), key="branch-box", on_change=select_branch, **selectbox_options)
    st.toggle("Side by side", key="side-by-side", on_change=toggle_comparison)
    if compared_run_id in branches_by_id and len(branches_by_id) > 2:
        st.session_state["beside-box"] = compared_run_id
        st.selectbox(
            "Beside", list(branches_by_id), key="beside-box", on_change=select_compared_branch, **selectbox_options
        )


def _show_pending_call(view: BranchView, spec: ModelSpec | None) -> None:
    tool_call, pending_input = message_state.get_pending_calls(view.run.messages)[0], view.branch_data.pending_input
    needs_approval = pending_input is not None and pending_input.input_kind == "approval"
    # Widget keys are unique to each pending call, so that a second click cannot apply to the next one.
    key_suffix = f"{view.run.id}:{view.version.message_count}"
    action_args = (view, spec, view.branch_data.single_step, session_actions.resolve_pending_call)

    def submit_result() -> None:
        if spec:
            submit_action(
                view,
                spec,
                view.branch_data.single_step,
                session_actions.resolve_pending_call,
                branches.build_manual_result(st.session_state[f"typed:{key_suffix}"]),
            )

    title, icon = ("Approve this call?", "front_hand") if needs_approval else ("Type this call's result", "keyboard")
    tool_note = pending_input.tool_note if pending_input else ""
    is_blocked_by_sandbox = pending_input is not None and pending_input.is_blocked_by_sandbox
    with st.card(
        "The sandbox cannot run this call" if is_blocked_by_sandbox else title,
        icon=f":material/{icon}:",
        caption=escape_markdown(tool_note) or None,
        key="pending-call",
        height="content",
    ):
        show_tool_call(tool_call.id, tool_call.name, tool_call.args)
        runs = filter(
            None, (current_workspace.get_current_workspace().worker.get_run(branch.id) for branch in view.branches)
        )
        if needs_approval and timeline.was_call_executed(runs, tool_call):
            st.warning("This very call has run before. Approving it runs it again.", icon=":material/repeat:")
        if is_blocked_by_sandbox:
            _show_real_python_option(view, spec, tool_call.name)
        if not needs_approval:
            st.text_area(
                "Result",
                key=f"typed:{key_suffix}",
                height=68,
                placeholder="What the model reads",
                label_visibility="collapsed",
            )
        with st.container(horizontal=True):
            if needs_approval:
                st.button(
                    "Approve",
                    key=f"approve:{key_suffix}",
                    type="primary",
                    icon=":material/check:",
                    disabled=not spec,
                    on_click=submit_action,
                    args=(*action_args, None),
                )
            else:
                st.button(
                    "Send the result",
                    key=f"send:{key_suffix}",
                    type="primary",
                    disabled=not spec,
                    on_click=submit_result,
                )
            st.button(
                "Reject",
                key=f"reject:{key_suffix}",
                icon=":material/block:",
                disabled=not spec,
                on_click=submit_action,
                args=(*action_args, branches.build_rejection_result()),
            )


def _show_real_python_option(view: BranchView, spec: ModelSpec | None, tool_name: str) -> None:
    workspace = current_workspace.get_current_workspace()
    source = registry.find_saved_source(workspace, get_branch_toolset(view.job, view.run), tool_name)
    if not source or not spec:
        return
    continue_run = partial(submit_action, view, spec, view.branch_data.single_step, session_actions.continue_session)
    if registry.get_python_source(workspace, source):
        st.button("Run it in real Python", icon=":material/terminal:", on_click=continue_run)
    else:
        show_real_python_offer(workspace, source.text, "pending", continue_run)


def show_follow_up_input(view: BranchView, spec: ModelSpec | None) -> None:
    def submit_follow_up() -> None:
        if spec and (user_input := st.session_state["follow-up"]):
            submit_action(
                view,
                spec,
                view.branch_data.single_step,
                session_actions.send_follow_up,
                user_input,
                user_input=user_input,
                chat_input_key="follow-up",
            )

    st.chat_input(
        "Ask a follow-up", key="follow-up", disabled=view.is_job_active or not spec, on_submit=submit_follow_up
    )
