"""Draws the open conversation and streams its active replies."""

import time

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components.chat import transcript
from components.chat.examples import EXAMPLES
from components.chat.page_state import ChatQuery, ChatState, ConversationView
from components.chat.reply import StreamingReply
from components.current_workspace import get_current_workspace
from components.examples import show_example_notice
from components.markdown.placeholders import reset_placeholder
from components.markdown.streaming import render_until_done, wait_for_first_chunk
from turnscope.status import ACTIVE_STATUSES

SCROLL_TO_END_SCRIPT = "document.querySelector('.stMain').scrollTo(0, 1e9)"
# The key of each of a turn's buttons contains the turn id. The delay lets Streamlit's own auto-scroll finish first.
SCROLL_TO_TURN_SCRIPT = (
    """setTimeout(() => document.querySelector('[class*="{turn_id}"]')?.scrollIntoView({{block: 'center'}}), 600)"""
)


def create_body_container(placeholder: DeltaGenerator, layout: list[object], is_streaming: bool) -> DeltaGenerator:
    """Create the container for the page body. `layout` identifies its content, in order.

    Streamlit removes stale elements only when the script ends, so the container is reset if `is_streaming`. The reset
    is skipped if `layout` only appends to what is rendered, which minimizes the browser's work before the first token.
    """
    is_append_only = _extends_rendered_layout(layout)
    state = ChatState.load()
    state.rendered_layout, state.pending_layout = layout if is_append_only else [], layout
    if is_streaming and not is_append_only:
        reset_placeholder(placeholder)
    return placeholder.container(key="chat-body")


def commit_layout() -> None:
    """Mark the layout as rendered. Call it last: the output of an interrupted script may not reach the browser."""
    state = ChatState.load()
    state.rendered_layout = state.pending_layout


def _extends_rendered_layout(layout: list[object]) -> bool:
    rendered_layout = ChatState.load().rendered_layout
    return bool(rendered_layout) and layout[: len(rendered_layout)] == rendered_layout


def scroll_if_requested(view: ConversationView) -> None:
    """After a conversation is opened or extended, scroll to its end or to the turn in the `run` query parameter."""
    placeholder = st.empty()
    state = ChatState.load()
    if not state.is_scroll_requested:
        return
    state.is_scroll_requested = False
    turn_id = ChatQuery.from_url().turn_id
    script = SCROLL_TO_TURN_SCRIPT.format(turn_id=turn_id) if turn_id in view.branch[:-1] else SCROLL_TO_END_SCRIPT
    # The browser reruns a script only if its text has changed.
    placeholder.html(f"<script>/* {time.time()} */ {script}</script>", unsafe_allow_javascript=True)


def show_conversation(view: ConversationView, placeholder: DeltaGenerator) -> list[StreamingReply]:
    """Draw the visible turns, and return the replies that are still streaming."""
    turns = transcript.load_visible_turns(view)
    is_streaming = view.is_playing or any(turn.is_active for turn in turns)
    layout: list[object] = [view.job.id, ChatState.load().message_in_editor, *(turn.run.id for turn in turns)]
    if transcript.can_request_reply(turns):
        layout.append("reply-button")
    is_append_only = _extends_rendered_layout(layout)
    with create_body_container(placeholder, layout, is_streaming):
        show_example_notice(EXAMPLES, view.example_name)
        turns_with_containers = list(zip(turns, transcript.create_turn_containers(view, turns), strict=True))
    if is_append_only:  # the earlier turns are still on screen, so draw the new one first
        turns_with_containers = turns_with_containers[-1:] + turns_with_containers[:-1]
    replies = []
    for turn, container in turns_with_containers:
        with container:
            reply = transcript.show_turn(view, turn)
        if reply:
            replies.append(reply)
            if turn is turns[-1] and ChatState.load().is_scroll_requested:
                wait_for_change = get_current_workspace().worker.create_change_waiter()
                wait_for_first_chunk(reply.render, reply.has_started, wait_for_change)
            reply.render()
    return replies


def stream_replies(view: ConversationView, replies: list[StreamingReply], stop_placeholder: DeltaGenerator) -> None:
    """Render `replies` until they finish. During playback, rerun the script for each new turn and at the end."""
    worker = get_current_workspace().worker
    job = worker.get_job(view.job.id, with_data=False) or view.job  # unlike `view.job`, its status is live

    def render_replies() -> None:
        for reply in replies:
            reply.render()

    def is_done() -> bool:
        if view.is_playing and job.status in ACTIVE_STATUSES:
            return any(run.id not in view.tree for run in worker.list_active_runs(job.id))
        # A reply on another branch keeps Stop on screen too.
        return not any(reply.turn.is_active for reply in replies) and not worker.list_active_runs(job.id)

    def has_final_chunks() -> bool:
        return all(reply.has_final_chunk() for reply in replies)

    render_until_done(render_replies, is_done, worker.create_change_waiter(), has_final_chunks)
    stop_placeholder.empty()
    if view.is_playing:
        st.rerun()
