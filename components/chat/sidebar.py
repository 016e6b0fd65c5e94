"""The sidebar: conversation list, search, and the rename, export and delete actions."""

import streamlit as st

from components import current_workspace, error_display, recordings
from components.chat import page_state
from components.chat.page_state import ChatQuery, ChatState, ConversationView
from components.markdown.escaping import escape_markdown
from components.markdown.placeholders import reset_placeholder
from components.widget_state import bind_widget_value
from turnscope.chat import conversations
from turnscope.chat.chain_config import ChainConfig
from turnscope.storage.records import Job


def show_sidebar(view: ConversationView | None) -> None:
    open_job = view.job if view else None
    with st.sidebar:
        st.button("New chat", icon=":material/add:", width="stretch", on_click=_start_new_chat)
        query = st.text_input(
            "Search conversations",
            placeholder="Search",
            icon=":material/search:",
            label_visibility="collapsed",
            key="chat-search",
            live=True,
        )
        limit = ChatState.load().sidebar_limit
        matches = conversations.search_conversations(current_workspace.get_current_workspace().store, query, limit + 1)
        jobs = matches[:limit]
        if open_job and not query and all(job.id != open_job.id for job in jobs):
            jobs.insert(0, open_job)
        # A shorter list would keep its stale entries until the script ends, which streaming delays.
        state = ChatState.load()
        has_shrunk, state.sidebar_entry_count = len(jobs) < state.sidebar_entry_count, len(jobs)
        with (reset_placeholder(st.empty()) if has_shrunk else st).container(key="chat-list", gap="xxsmall"):
            for job in jobs:
                _show_entry(job, is_open=bool(open_job and job.id == open_job.id))
        footer_placeholder = st.empty()
        if len(matches) > limit:
            footer_placeholder.button("Show more", type="tertiary", on_click=_set_list_limit, args=[3 * limit])
        elif not jobs:
            footer_placeholder.caption(
                "No conversation has those words." if query else "Conversations are saved here as you go."
            )


def _set_list_limit(limit: int) -> None:
    ChatState.load().sidebar_limit = limit


def _show_entry(job: Job, is_open: bool) -> None:
    title = escape_markdown(conversations.format_title(job.title) or "Untitled")
    container = st.container(horizontal=True, wrap=False, gap=None, key="chat-open") if is_open else st
    container.button(
        title,
        key=f"chat-entry:{job.id}",
        icon=":material/movie:" if job.recorded else None,
        type="tertiary",
        width="stretch",
        wrap=False,
        on_click=_open_conversation,
        args=[job.id],
    )
    if is_open:
        menu = container.popover(
            "Manage", icon=":material/more_horiz:", type="tertiary", key="chat-menu", on_change="rerun"
        )
        if menu.open:
            with menu:
                _show_manage_menu(job)


def _show_manage_menu(job: Job) -> None:
    st.text_input(
        "Name",
        max_chars=conversations.MAX_TITLE_LENGTH,
        on_change=_rename_conversation,
        args=[job.id],
        **bind_widget_value("chat-title", job.title),
    )
    with st.container(horizontal=True):
        recordings.show_export_button(job)
        delete_clicked = st.button("Delete", icon=":material/delete:")
    if delete_clicked:
        st.caption("Every branch of it goes, from History too. This cannot be undone.")
        st.button("Delete for good", type="primary", on_click=_delete_conversation, args=[job.id])


def _start_new_chat() -> None:
    ChatState.load().draft_chain_config = ChainConfig()
    page_state.navigate_to(None)


def _open_conversation(job_id: str) -> None:
    """Open a conversation. With no model in the URL, the page selects the one that it last used."""
    page_state.navigate_to(job_id)
    ChatQuery(models=[], settings_token=None).update_url()


@error_display.capture_callback_errors
def _rename_conversation(job_id: str) -> None:
    conversations.rename_conversation(
        current_workspace.get_current_workspace().store, job_id, st.session_state["chat-title"]
    )


@error_display.capture_callback_errors
def _delete_conversation(job_id: str) -> None:
    st.session_state["chat-menu"] = False
    conversations.delete_conversation(current_workspace.get_current_workspace(), job_id)
    _start_new_chat()
