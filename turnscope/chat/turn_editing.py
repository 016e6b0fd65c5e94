"""Editing a message. The edit is stored as a new version of the message's turn, which starts a branch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage, ToolCall

from turnscope.chat import conversations, manual_messages, turn_actions
from turnscope.chat.turn import Question, Turn
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Job, Run
from turnscope.workspaces.workspace import Workspace

# Message indexes for the editable messages that are not input messages. Input messages are indexed from 0.
SYSTEM_MESSAGE_INDEX = -1
REPLY_INDEX = -2


@dataclass(frozen=True)
class MessageEdit:
    message_index: int
    original_message: BaseMessage
    text: str
    tool_calls: Sequence[ToolCall] = ()
    removed_attachments: Collection[int] = ()


def get_editable_text(turn: Turn, message_index: int, message: BaseMessage) -> str:
    """Return the initial text of the editor. For a question, this is the text before the template was applied."""
    raw_text = turn.data.raw_question_text if turn.is_question(message_index) else None
    return message.text if raw_text is None else raw_text


def can_send_edit(turn: Turn, message_index: int, message: BaseMessage) -> bool:
    """Return whether a reply can be requested after editing `message`."""
    if message_index == REPLY_INDEX:
        return False
    return turn.data.requests_reply or (message_index == turn.input_count - 1 and message.type in ("human", "tool"))


def branch_with_edit(workspace: Workspace, job: Job, turn: Turn, edit: MessageEdit, spec: ModelSpec | None) -> Run:
    """Store a sibling of `turn` with `edit` applied. Request a reply from `spec`, unless it is None."""
    verbatim_messages, question = turn.get_submission()
    input_messages = turn.get_input_messages()
    if edit.message_index == SYSTEM_MESSAGE_INDEX:
        conversations.save_system_message(workspace.store, job, edit.text)
    else:
        edited_message = manual_messages.edit_message(
            edit.original_message, edit.text, edit.tool_calls, edit.removed_attachments
        )
        if edit.message_index == REPLY_INDEX:
            input_messages.append(edited_message)
        elif question and turn.is_question(edit.message_index):
            formatted_text = conversations.get_chain_config(job).format_template(edit.text)
            input_messages[edit.message_index] = manual_messages.edit_message(edited_message, formatted_text)
            attachment_urls = tuple(
                url for index, url in enumerate(question.attachments) if index not in edit.removed_attachments
            )
            question = Question(edit.text, attachment_urls)
        else:
            input_messages[edit.message_index] = verbatim_messages[edit.message_index] = edited_message
    if spec:
        return turn_actions.start_turn(workspace, job, turn.run.parent, spec, question, verbatim_messages)
    return turn_actions.append_messages(workspace, job, turn.run.parent, input_messages)
