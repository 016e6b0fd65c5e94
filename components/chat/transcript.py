"""The visible turns of the current branch, and their controls."""

import streamlit as st
from langchain_core.messages import BaseMessage, SystemMessage
from streamlit.delta_generator import DeltaGenerator

from components import current_workspace, inspector, recordings
from components.badges import create_message_container
from components.case_capture import show_add_to_suite_button
from components.chat import actions, message_editor, page_state
from components.chat.page_state import ChatQuery, ChatState, ConversationView
from components.chat.reply import StreamingReply, show_chain_output, show_reply
from components.messages import get_role, show_code_block, show_message_content
from turnscope.chat import turn_actions
from turnscope.chat.turn import Turn
from turnscope.chat.turn_editing import REPLY_INDEX, SYSTEM_MESSAGE_INDEX

# One to two steps of turns are visible. The window moves a whole step at a time, so most sends only append to it.
WINDOW_STEP = 5
EARLIER_TURNS_PER_CLICK = 10


def get_visible_range(view: ConversationView) -> range:
    """Return the indexes of the visible turns: the end of the branch, or the turns near the `run` query parameter."""
    turn_count, extra_turn_count = len(view.branch), ChatState.load().extra_turn_count
    start_index = max(turn_count // WINDOW_STEP - 1, 0) * WINDOW_STEP
    linked_turn_id = ChatQuery.from_url().turn_id
    if (
        linked_turn_id is not None
        and linked_turn_id in view.branch
        and (linked_index := view.branch.index(linked_turn_id)) < start_index - extra_turn_count
    ):
        return range(max(linked_index - extra_turn_count, 0), min(linked_index + 2 * WINDOW_STEP, turn_count))
    return range(max(start_index - extra_turn_count, 0), turn_count)


def load_visible_turns(view: ConversationView) -> list[Turn]:
    workspace = current_workspace.get_current_workspace()
    return [turn for index in get_visible_range(view) if (turn := turn_actions.get_turn(workspace, view.branch[index]))]


def create_turn_containers(view: ConversationView, turns: list[Turn]) -> list[DeltaGenerator]:
    """Draw the paging and "Get a reply" buttons, and return a container for each turn."""
    visible_range = get_visible_range(view)
    if visible_range.start or any(map(_count_hidden_messages, turns)):
        st.button("Show earlier messages", icon=":material/expand_less:", type="tertiary", on_click=_expand_window)
    containers = [st.container(gap=8) for _ in turns]
    if later_turn_count := len(view.branch) - visible_range.stop:
        with st.container(horizontal=True):
            next_turn_id = view.branch[visible_range.stop]
            for label, turn_id in (
                ("Show later messages", next_turn_id),
                (f"Skip {later_turn_count:,} turns to the end", view.leaf_turn_id),
            ):
                st.button(
                    label, icon=":material/expand_more:", type="tertiary", on_click=_skip_to_turn, args=[view, turn_id]
                )
    elif can_request_reply(turns):
        st.button(
            "Get a reply",
            icon=":material/send:",
            type="primary",
            on_click=actions.request_reply,
            args=[actions.create_submission_token(), view.leaf_turn_id],
        )
    return containers


def _count_hidden_messages(turn: Turn) -> int:
    """Return how many of the turn's input messages are hidden. A transferred run can hold a whole conversation."""
    return max(turn.input_count - 2 * (WINDOW_STEP + ChatState.load().extra_turn_count), 0)


def can_request_reply(turns: list[Turn]) -> bool:
    last_turn = turns[-1] if turns else None
    return bool(
        last_turn
        and not last_turn.data.requests_reply
        and any(get_role(message) != "ai" for message in last_turn.run.messages[-1:])
    )


def _expand_window() -> None:
    ChatState.load().extra_turn_count += EARLIER_TURNS_PER_CLICK


def _skip_to_turn(view: ConversationView, turn_id: str) -> None:
    ChatState.load().extra_turn_count = 0
    page_state.navigate_to(view.job.id, turn_id)


def show_turn(view: ConversationView, turn: Turn) -> StreamingReply | None:
    """Draw a turn, and return its reply if that is still streaming."""
    start_index = _count_hidden_messages(turn)
    if turn.data.new_system_message:
        _show_message(turn, SYSTEM_MESSAGE_INDEX, SystemMessage(turn.data.new_system_message))
    elif turn.data.new_system_message is not None:
        st.caption(":material/assignment: From here on there is no system message.")
    for message_index, message in enumerate(turn.get_input_messages(start_index), start_index):
        _show_message(turn, message_index, message)
    if not turn.data.requests_reply:
        with _create_toolbar(turn):
            _show_version_switcher(view, turn)
            if turn.has_manual_reply:
                _show_regenerate_button(turn)
            st.caption("Not from a model call in this conversation" if turn.input_count > 2 else "Written by hand")
        return None
    with create_message_container("ai"):
        if turn.is_active:
            return StreamingReply(turn, lambda: _show_footer(view, turn))
        if turn.model_step and message_editor.is_being_edited(turn, REPLY_INDEX):
            message_editor.show_editor(turn, REPLY_INDEX, turn.model_step.reply)
        else:
            show_reply(turn, lambda: _show_footer(view, turn))
    return None


def _show_message(turn: Turn, message_index: int, message: BaseMessage) -> None:
    with create_message_container(get_role(message)):
        if message_editor.is_being_edited(turn, message_index):
            message_editor.show_editor(turn, message_index, message)
            return
        with st.container(horizontal=True, wrap=False):
            with st.container():
                show_message_content(message)
            message_editor.show_edit_button(turn, message_index)


def _create_toolbar(turn: Turn) -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="center", gap="small", key=f"toolbar-{turn.run.id}")


def _show_footer(view: ConversationView, turn: Turn) -> None:
    turn_id = turn.run.id
    if view.example_name or turn.data.parser != "message" or not turn.data.streamed or turn.data.is_completion:
        show_chain_output(turn)
    with _create_toolbar(turn):
        _show_version_switcher(view, turn)
        _show_regenerate_button(turn)
        if turn.model_step and turn.model_step.text:
            message_editor.show_edit_button(turn, REPLY_INDEX)
            _show_copy_button(turn_id, turn.model_step.text)
        inspector.show_inspect_button(turn_id)
        if turn.model_step and not turn.data.is_completion:  # a suite calls only chat models
            show_add_to_suite_button(turn_id)
        if turn.run.recorded:
            st.markdown(recordings.RECORDING_BADGE, width="content")


def _show_regenerate_button(turn: Turn) -> None:
    st.button(
        "Regenerate" if turn.is_in_history else "Retry",
        key=f"chat-again:{turn.run.id}",
        icon=":material/refresh:",
        type="tertiary" if turn.is_in_history else "secondary",
        size="small",
        on_click=actions.regenerate_turn,
        args=[actions.create_submission_token(), turn.run.id],
    )


def _show_copy_button(turn_id: str, text: str) -> None:
    popover = st.popover(
        "Copy",
        icon=":material/content_copy:",
        type="tertiary",
        size="small",
        key=f"chat-copy:{turn_id}",
        on_change="rerun",
    )
    if popover.open:
        with popover:
            show_code_block(text)


def _show_version_switcher(view: ConversationView, turn: Turn) -> None:
    versions = view.tree.get_versions(turn.run.id)
    if len(versions) < 2:
        return
    version_index = versions.index(turn.run.id)

    def show_arrow(label: str, icon: str, target_index: int) -> None:
        st.button(
            label,
            key=f"chat-version:{turn.run.id}:{icon}",
            icon=f":material/{icon}:",
            type="tertiary",
            size="small",
            disabled=not 0 <= target_index < len(versions),
            on_click=page_state.navigate_to,
            args=[view.job.id, versions[target_index % len(versions)]],
        )

    with st.container(horizontal=True, vertical_alignment="center", gap="xxsmall", width="content"):
        show_arrow("Previous version", "chevron_left", version_index - 1)
        st.caption(f"{version_index + 1} / {len(versions)}", width="content")
        show_arrow("Next version", "chevron_right", version_index + 1)
