"""Forms for writing a message manually and for editing one."""

import json
from functools import partial

import streamlit as st
from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from components import error_display
from components.badges import ROLE_STYLES
from components.chat import actions, page_state
from components.chat.chain_config_panels import POPOVER_WIDTH
from components.chat.page_state import ChatState, MessageReference
from components.current_workspace import get_current_workspace
from turnscope.chat import manual_messages, turn_actions, turn_editing
from turnscope.chat.turn import Turn

ROLE_LABELS = {role: ROLE_STYLES[role].name for role in ("human", "ai", "system")}
MESSAGE_KIND_LABELS = ROLE_LABELS | {"call": "Tool call", "tool": "Tool result"}


def show_write_popover(leaf_turn_id: str | None) -> None:
    popover = st.popover("Write", icon=":material/edit_note:", key="chat-write-open", on_change="rerun")
    if not popover.open:
        return
    with popover.container(width=POPOVER_WIDTH):
        kind = st.segmented_control(
            "Add a message by hand. No model is asked.",
            list(MESSAGE_KIND_LABELS),
            format_func=MESSAGE_KIND_LABELS.__getitem__,
            default="human",
            required=True,
            key="chat-write-kind",
        )
        pending_calls = _load_pending_tool_calls(leaf_turn_id) if kind == "tool" else []
        if kind == "tool" and not pending_calls:
            st.caption("No tool call is waiting for a result. Write the call first.")
            return
        with st.form("chat-write", border=False):
            if kind == "call":
                st.text_input("Tool", placeholder="get_weather", key="chat-write-tool")
            if pending_calls:
                call_labels = [f"{call['name']} ({call['id']})" for call in pending_calls]
                st.selectbox(
                    "For the call", range(len(call_labels)), format_func=call_labels.__getitem__, key="chat-write-call"
                )
            label, placeholder_text = ("Arguments", '{"city": "Oslo"}') if kind == "call" else ("Text", None)
            st.text_area(label, placeholder=placeholder_text, key="chat-write-text")
            callback_args = [actions.create_submission_token(), leaf_turn_id, kind, pending_calls]
            st.form_submit_button("Add", type="primary", on_click=_add_message, args=callback_args)


def _load_pending_tool_calls(leaf_turn_id: str | None) -> list[ToolCall]:
    workspace = get_current_workspace()
    history = turn_actions.get_history(workspace, turn_actions.get_turn(workspace, leaf_turn_id))
    return manual_messages.get_pending_tool_calls(history)


@error_display.capture_callback_errors
def _add_message(submission_token: str, leaf_turn_id: str | None, kind: str, pending_calls: list[ToolCall]) -> None:
    widget_values = st.session_state
    text = widget_values["chat-write-text"]
    if kind == "call":
        tool_call = manual_messages.create_tool_call(widget_values["chat-write-tool"], text)
        message = manual_messages.create_message("ai", "", [tool_call])
    elif kind == "tool":
        message = manual_messages.create_tool_result(pending_calls[widget_values["chat-write-call"]], text)
    else:
        message = manual_messages.create_message(kind, text)
    workspace, job = get_current_workspace(), page_state.get_current_job()
    actions.submit_turn(submission_token, lambda: turn_actions.append_messages(workspace, job, leaf_turn_id, [message]))
    widget_values["chat-write-text"], widget_values["chat-write-open"] = "", False


def show_edit_button(turn: Turn, message_index: int) -> None:
    st.button(
        "Edit",
        key=f"chat-edit:{turn.run.id}:{message_index}",
        icon=":material/edit:",
        type="tertiary",
        size="small",
        on_click=_set_message_in_editor,
        args=[MessageReference(turn.run.id, message_index)],
    )


def _set_message_in_editor(reference: MessageReference | None) -> None:
    ChatState.load().message_in_editor = reference


def is_being_edited(turn: Turn, message_index: int) -> bool:
    return ChatState.load().message_in_editor == MessageReference(turn.run.id, message_index)


def show_editor(turn: Turn, message_index: int, message: BaseMessage) -> None:
    reference = MessageReference(turn.run.id, message_index)
    form_key = _get_form_key(reference)
    can_send = turn_editing.can_send_edit(turn, message_index, message)
    with st.form(form_key, border=False):
        text = turn_editing.get_editable_text(turn, message_index, message)
        st.text_area("Edit the message", text, height="content", key=f"{form_key}:text", label_visibility="collapsed")
        for index in _get_attachment_indexes(message):
            st.checkbox(f"Remove attachment {index + 1}", key=f"{form_key}:remove:{index}")
        for call_index, call in enumerate(_get_tool_calls(message)):
            arguments = json.dumps(call["args"], ensure_ascii=False)
            st.text_input("Tool", call["name"], key=f"{form_key}:tool:{call_index}")
            st.text_area("Arguments", arguments, height="content", key=f"{form_key}:arguments:{call_index}")
        with st.container(horizontal=True, vertical_alignment="center"):
            on_save = partial(_save_edit, actions.create_submission_token(), reference, message)
            if can_send:
                st.form_submit_button("Save and send", type="primary", on_click=on_save, kwargs={"send": True})
            st.form_submit_button(
                "Save", type="secondary" if can_send else "primary", on_click=on_save, kwargs={"send": False}
            )
            st.form_submit_button("Cancel", on_click=_set_message_in_editor, args=[None])
            st.caption("This makes a branch. The old one stays.")


@error_display.capture_callback_errors
def _save_edit(submission_token: str, reference: MessageReference, original_message: BaseMessage, send: bool) -> None:
    turn = actions.require_turn(reference.turn_id)
    form_key, widget_values = _get_form_key(reference), st.session_state
    tool_calls = [
        manual_messages.create_tool_call(
            widget_values[f"{form_key}:tool:{index}"], widget_values[f"{form_key}:arguments:{index}"], call["id"]
        )
        for index, call in enumerate(_get_tool_calls(original_message))
    ]
    removed_attachments = [
        index for index in _get_attachment_indexes(original_message) if widget_values[f"{form_key}:remove:{index}"]
    ]
    edit = turn_editing.MessageEdit(
        reference.message_index, original_message, widget_values[f"{form_key}:text"], tool_calls, removed_attachments
    )
    workspace, job = get_current_workspace(), page_state.get_current_job()
    spec = actions.get_selected_model() if send else None
    actions.submit_turn(
        (submission_token, send), lambda: turn_editing.branch_with_edit(workspace, job, turn, edit, spec)
    )


def _get_form_key(reference: MessageReference) -> str:
    return f"chat-editor:{reference.turn_id}:{reference.message_index}"


def _get_attachment_indexes(message: BaseMessage) -> range:
    return range(0 if isinstance(message, AIMessage) else len(manual_messages.get_attachments(message)))


def _get_tool_calls(message: BaseMessage) -> list[ToolCall]:
    return message.tool_calls if isinstance(message, AIMessage) else []
