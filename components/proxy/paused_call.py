"""The card of a call that is paused at a breakpoint."""

from collections.abc import Callable

import streamlit as st

from components import current_workspace
from components.error_display import capture_callback_errors
from components.markdown.escaping import escape_markdown
from components.messages import format_json, show_messages
from turnscope import formatting
from turnscope.errors import UserError
from turnscope.proxy import decisions
from turnscope.proxy.control_directory import STAGES, ControlDirectory, Decision, PausedCall, Stage
from turnscope.request_parsing import API_TITLES, parse_request
from turnscope.workspaces.workspace import Workspace

MAX_VISIBLE_MESSAGES = 3
STAGE_TITLES: dict[Stage, str] = {
    "request": "Paused before the request is sent",
    "reply": "Paused before the reply returns",
}
EDITOR_LABELS: dict[Stage, dict[str, str]] = {
    "request": {"request": "Request", "reply": "Write the reply", "error": "HTTP error"},
    "reply": {"reply": "Reply", "error": "HTTP error"},
}

# Reads the editor's widgets. It runs in a callback, before they are drawn again.
type DecisionBuilder = Callable[[], Decision]


def show_paused_call(workspace: Workspace, directory: ControlDirectory, call: PausedCall, paused_count: int) -> None:
    notes = [API_TITLES[call.api], call.model]
    if paused_count > 1:
        notes.append(f"{formatting.format_count_with_noun(paused_count - 1, 'more call')} paused")
    if not call.is_connected:
        notes.append("The program's client timed out. Its retry gets this call's result.")
    with st.card(
        STAGE_TITLES[call.stage],
        caption=escape_markdown(" · ".join(notes)),
        icon=":material/pause:",
        key="pending-call",
        height="content",
    ):
        messages_column, editor_column = st.columns([2, 3], gap="medium")
        with messages_column:
            _show_request_messages(call)
        with editor_column:
            if current_workspace.is_owner():
                _show_editor(workspace, directory, call)
            else:
                st.info(f"Only the owner can continue a program. {current_workspace.OWNER_LINK_HINT}")


def _show_request_messages(call: PausedCall) -> None:
    try:
        messages = parse_request(call.api, call.body).messages
    except UserError as error:
        st.warning(escape_markdown(str(error)), icon=":material/warning:")
        return
    if len(messages) > MAX_VISIBLE_MESSAGES:
        st.caption(f"The last {MAX_VISIBLE_MESSAGES} of {len(messages):,} messages")
    show_messages(messages[-MAX_VISIBLE_MESSAGES:])


def _show_editor(workspace: Workspace, directory: ControlDirectory, call: PausedCall) -> None:
    editor_labels = EDITOR_LABELS[call.stage]
    editor_name = st.segmented_control(
        "Edit",
        list(editor_labels),
        default=call.stage,
        format_func=editor_labels.__getitem__,
        key=f"editor:{call.id}",
        required=True,
        size="small",
        label_visibility="collapsed",
    )

    @capture_callback_errors
    def resume_call(is_stepping: bool) -> None:
        directory.write_decision(call.id, build_decision())
        if not is_stepping:
            for stage in STAGES:
                directory.set_breakpoint(stage, False)

    with st.form(f"paused:{call.id}:{editor_name}", border=False, enter_to_submit=False):
        if editor_name == "request":
            build_decision = _show_request_editor(workspace, call)
        else:
            build_decision = _show_reply_editor(call) if editor_name == "reply" else _show_error_editor(call)
        with st.container(horizontal=True, vertical_alignment="center", key="paused-actions"):
            st.form_submit_button(
                "Step", type="primary", icon=":material/step_over:", on_click=resume_call, args=(True,)
            )
            st.form_submit_button("Continue", icon=":material/play_arrow:", on_click=resume_call, args=(False,))
            st.caption("Both send your edits. Continue also turns pausing off.", width="stretch")


def _show_request_editor(workspace: Workspace, call: PausedCall) -> DecisionBuilder:
    widget_keys = [f"paused-{name}-{call.id}" for name in ("model", "json-messages", "json-tools")]
    st.text_input("Model", call.model, key=widget_keys[0], label_visibility="collapsed", icon=":material/memory:")
    messages_column, tools_column = st.columns(2)
    messages = call.body.get(decisions.get_history_field(call), [])
    messages_column.text_area("Messages", format_json(messages), key=widget_keys[1], height=230)
    tools_column.text_area("Tools", format_json(call.body.get("tools") or []), key=widget_keys[2], height=230)
    return lambda: decisions.build_request_decision(workspace, call, *(st.session_state[key] for key in widget_keys))


def _show_reply_editor(call: PausedCall) -> DecisionBuilder:
    widget_keys = [f"paused-{name}-{call.id}" for name in ("text", "json-calls")]
    if call.error:
        st.warning(escape_markdown(call.error), icon=":material/warning:")
    text_column, calls_column = st.columns(2)
    text_column.text_area("Reply text", call.reply.text if call.reply else "", key=widget_keys[0], height=230)
    calls_text = decisions.format_tool_calls(call.reply)
    calls_column.text_area(
        "Tool calls", calls_text, key=widget_keys[1], height=230, placeholder=decisions.TOOL_CALLS_EXAMPLE
    )
    return lambda: decisions.build_reply_decision(call, *(st.session_state[key] for key in widget_keys))


def _show_error_editor(call: PausedCall) -> DecisionBuilder:
    status_key, message_key = f"paused-status-{call.id}", f"paused-message-{call.id}"
    with st.container(horizontal=True):
        st.number_input("HTTP status", 400, 599, 429, key=status_key, width=160)
        st.text_input("Error message", "Rate limit reached.", key=message_key)
    return lambda: Decision(error=(st.session_state[status_key], st.session_state[message_key]))
