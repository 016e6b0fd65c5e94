"""The input bar at the bottom of the page: model picker, chain configuration, Stop button and chat input."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import app_lifecycle, current_workspace, error_display, recordings
from components.chat import actions, chain_config_panels, message_editor, page_state
from components.chat.page_state import ChatState, ConversationView
from components.model_picker import show_model_picker
from turnscope import event_loop
from turnscope.chat import attachments, conversations, turn_actions


def show_input_bar(view: ConversationView | None, notice_container: DeltaGenerator) -> DeltaGenerator:
    """Draw the input bar, with model warnings in `notice_container`. Return the Stop button's placeholder."""
    leaf_turn_id = view.leaf_turn_id if view else None
    chain_config = conversations.get_chain_config(view.job if view else page_state.get_current_job())
    with st.bottom:
        error_display.show_captured_error()
        status_row = st.container(horizontal=True, vertical_alignment="center", key="chat-status")
        summary_placeholder = status_row.empty()
        with status_row.empty():  # in the input bar, because the top of a conversation scrolls out of view
            if view:
                recordings.show_recording_bar(view.job, _format_branch_label(view))
        if config_summary := chain_config_panels.format_config_summary(chain_config):
            summary_placeholder.caption(config_summary, wrap=False)
        toolbar = st.container(
            horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall", key="toolbar-chat"
        )
        config_row = toolbar.container(
            horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall", key="chat-setup"
        )
        stop_placeholder = _show_stop_button(toolbar, view)
    # Streamlit auto-scrolls with a streaming reply only if the chat input is outside st.bottom.
    st.chat_input(
        "Send a message",
        key=page_state.INPUT_KEY,
        accept_file="multiple",
        file_type=["png", "jpg", "jpeg", "webp", "gif", "pdf"],
        max_upload_size=attachments.MAX_ATTACHMENT_MB,
        on_submit=actions.send_message,
        args=[actions.create_submission_token(), leaf_turn_id],
    )
    picker_container = config_row.container(
        horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall", width="content"
    )
    with notice_container:
        spec = show_model_picker(picker_container, page_state.SETTINGS_KEY)
    if spec and ChatState.load().preloaded_model != spec.name:
        ChatState.load().preloaded_model = spec.name
        app_lifecycle.run_after_page_load(
            lambda: event_loop.schedule_coroutine(turn_actions.load_model_and_chain(spec))
        )
    with config_row:
        chain_config_panels.show_system_popover(chain_config)
        chain_config_panels.show_chain_popover(chain_config, spec)
        message_editor.show_write_popover(leaf_turn_id)
    return stop_placeholder


def _format_branch_label(view: ConversationView) -> str:
    """Name the last turn of the open branch that has several versions, or else its last turn."""
    if not view.is_playing or not view.branch:
        return ""
    for turn_number, turn_id in reversed(list(enumerate(view.branch, 1))):
        if len(versions := view.tree.get_versions(turn_id)) > 1:
            return f"Turn {turn_number}, version {versions.index(turn_id) + 1}"
    return f"Turn {len(view.branch)}, version 1"


def _show_stop_button(toolbar: DeltaGenerator, view: ConversationView | None) -> DeltaGenerator:
    """Draw Stop immediately: if the browser rendered the placeholder empty first, a click could be lost."""
    worker = current_workspace.get_current_workspace().worker
    is_streaming = view and any(not run.recorded for run in worker.list_active_runs(view.job.id))
    placeholder = toolbar.empty()
    if view and is_streaming:
        placeholder.button("Stop", icon=":material/stop:", type="primary", on_click=worker.stop, args=[view.job.id])
    return placeholder
