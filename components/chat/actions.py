"""Callbacks of the Chat page's controls. A callback runs before the script, so a reply starts before any drawing."""

import secrets
from collections.abc import Callable, Hashable

import streamlit as st
from langchain_core.messages import BaseMessage

from components import error_display, model_settings, run_transfer
from components.chat import page_state
from components.chat.page_state import ChatQuery
from components.current_workspace import get_current_workspace
from turnscope.chat import attachments, conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question, Turn
from turnscope.errors import UserError
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Run
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.request_parsing.parsed_request import ParsedRequest
lazy from turnscope.request_parsing.pasted_request import get_response_schema


def create_submission_token() -> str:
    """Return a token to pass to a control's callback each time the control is drawn.

    Both clicks of a double click invoke the callback with the same token. A deliberate repeat comes from a control
    that was drawn again, and so has a new token.
    """
    return secrets.token_hex(8)


def submit_turn(idempotency_key: Hashable, create_turn: Callable[[], Run]) -> None:
    """Create a turn once per `idempotency_key`, and navigate to it. `create_turn` must not call Streamlit."""
    page_state.show_new_turn(*turn_actions.submit_once(get_current_workspace(), idempotency_key, create_turn))


def get_selected_model() -> ModelSpec:
    if not (model_name := ChatQuery.from_url().model):
        raise UserError("No model is selected. Download the built-in model, or add a provider on the Models page.")
    spec = get_current_workspace().resolve_model(model_name, model_settings.get_settings(page_state.SETTINGS_KEY))
    if spec.needs_download:
        raise UserError(f"Model {model_name} is not downloaded. Download it first.")
    return spec


def require_turn(turn_id: str) -> Turn:
    if not (turn := turn_actions.get_turn(get_current_workspace(), turn_id)):
        raise UserError("That message has been deleted.")
    return turn


@error_display.capture_callback_errors
def send_message(submission_token: str, parent_id: str | None) -> None:
    chat_input = st.session_state[page_state.INPUT_KEY]
    try:
        attachment_urls = attachments.encode_data_urls([(file.name, file.getvalue()) for file in chat_input.files])
        if chat_input.text.strip() or attachment_urls:
            question = Question(chat_input.text, attachment_urls)
            # A different message sent before the input is drawn again has the same token, and is not a duplicate.
            _start_turn((submission_token, hash(question)), parent_id, question)
    except UserError:
        st.session_state[page_state.INPUT_KEY] = chat_input.text
        raise


@error_display.capture_callback_errors
def request_reply(submission_token: str, parent_id: str) -> None:
    _start_turn(submission_token, require_turn(parent_id).run.id, None)


def _start_turn(idempotency_key: Hashable, parent_id: str | None, question: Question | None) -> None:
    workspace, job, spec = get_current_workspace(), page_state.get_current_job(), get_selected_model()
    submit_turn(idempotency_key, lambda: turn_actions.start_turn(workspace, job, parent_id, spec, question))


@error_display.capture_callback_errors
def regenerate_turn(submission_token: str, turn_id: str) -> None:
    """Start a new version of a turn, with the currently selected model, settings and chain configuration."""
    turn = require_turn(turn_id)
    workspace, job, spec = get_current_workspace(), page_state.get_current_job(), get_selected_model()
    submit_turn(submission_token, lambda: turn_actions.regenerate_turn(workspace, job, turn, spec))


@error_display.capture_callback_errors
def import_transferred_run() -> None:
    """Create a conversation from the run in the `from` query parameter, without requesting a reply."""
    if not (transferred_run := run_transfer.load_transferred_run()):
        return
    run = _import_messages(get_current_workspace(), transferred_run.messages)
    model_settings.set_settings(page_state.SETTINGS_KEY, transferred_run.settings.model_copy(update={"stream": True}))
    page_state.show_new_turn(run.job, run.id)
    if transferred_run.tools:
        st.toast("Chat offers the model no tools. Open the run in Tools to keep them.", icon=":material/build:")


def open_pasted_request(request: ParsedRequest, idempotency_key: str) -> list[str]:
    """Create a conversation from `request`, without a reply. Return the names of the options that do not apply."""
    workspace, output_schema = get_current_workspace(), get_response_schema(request)
    submit_turn(idempotency_key, lambda: _import_messages(workspace, list(request.messages), output_schema))
    model_settings.set_settings(page_state.SETTINGS_KEY, request.settings.model_copy(update={"stream": True}))
    return [name for name in request.options if name != "response_format" or not output_schema]


def _import_messages(workspace: Workspace, messages: list[BaseMessage], output_schema: str = "") -> Run:
    system_message = messages.pop(0).text if len(messages) > 1 and messages[0].type == "system" else ""
    job = conversations.create_conversation(ChainConfig(system=system_message))
    run = turn_actions.append_messages(workspace, job, None, messages)
    if output_schema:
        chain_config = ChainConfig(system=system_message, parser="structured", output_schema=output_schema)
        conversations.save_chain_config(workspace.store, job, chain_config)
    return run
