"""Adds turns to a conversation. Existing turns never change: a new version of a turn is stored as its sibling."""

import asyncio
import json
import time
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
lazy from langchain_core.language_models import BaseChatModel, BaseLLM

from turnscope import model_check
from turnscope.chat import conversations, manual_messages
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.job_data import CHAT_JOB, CONFIG_SYSTEM_MESSAGE_ID, TurnData
from turnscope.chat.turn import Question, Turn
from turnscope.chat.turn_tree import TurnTree
from turnscope.errors import UserError
from turnscope.models import factory
from turnscope.models.spec import SCHEMA_METHOD, ModelSpec
from turnscope.storage.records import Job, Run
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.chat.chain import run_chain

MAX_MESSAGE_LENGTH = 2_000_000
QUEUE_POLL_INTERVAL_SECONDS = 0.02


class TurnReference(NamedTuple):
    job_id: str | None
    turn_id: str


def submit_once(workspace: Workspace, idempotency_key: Hashable, create_turn: Callable[[], Run]) -> TurnReference:
    """Call `create_turn` once per `idempotency_key`. A repeated key returns the turn that the first call created."""

    def create_reference() -> TurnReference:
        run = create_turn()
        return TurnReference(run.job, run.id)

    return workspace.worker.start_once(("chat", idempotency_key), create_reference)


def start_turn(
    workspace: Workspace,
    job: Job,
    parent_id: str | None,
    spec: ModelSpec,
    question: Question | None,
    verbatim_messages: Sequence[BaseMessage] = (),
) -> Run:
    """Store `verbatim_messages` and `question` as a child of `parent_id`, and start the reply.

    If the parent turn is still active, the request is queued until it finishes.
    """
    chain_config = conversations.get_chain_config(job)
    output_schema = chain_config.output_schema if chain_config.parse_output_schema() else ""
    output_method = model_check.select_structured_output_method(workspace, spec) if output_schema else "json_schema"
    if output_schema:
        spec = spec.with_automatic_options(SCHEMA_METHOD)
    input_messages = list(verbatim_messages)
    raw_question_text = None
    if question:
        formatted_text = chain_config.format_template(question.text)
        input_messages.append(HumanMessage(Question(formatted_text, question.attachments).build_content()))
        raw_question_text = None if formatted_text == question.text else question.text
    parent_turn = get_turn(workspace, parent_id)
    turn_data = TurnData(
        requests_reply=True,
        is_queued=bool(parent_turn and parent_turn.is_active),
        has_question=bool(question),
        raw_question_text=raw_question_text,
        parser=chain_config.parser,
        output_schema=output_schema,
        streamed=chain_config.streamed,
        is_completion=chain_config.is_completion,
    )
    run = _create_run(workspace, job, parent_turn, input_messages, turn_data, question.text if question else "")
    run.model = spec.name

    async def generate_reply(run: Run) -> None:
        if parent_turn and turn_data.is_queued:
            history = get_history(workspace, await _wait_for_turn(workspace, parent_turn.run.id))
            dequeued_data = turn_data.model_copy(update={"is_queued": False})
            _set_run_messages(run, history, chain_config.system, input_messages, dequeued_data)
        messages = [message for message in run.messages if message.id != CONFIG_SYSTEM_MESSAGE_ID]
        manual_messages.validate_tool_results(messages)
        model = await load_model_and_chain(spec.with_settings(stream=chain_config.streamed), chain_config.is_completion)
        try:
            await run_chain(run, chain_config, model, messages[:-1] if question else messages, question, output_method)
        finally:
            _append_reply(run)

    try:
        workspace.worker.start_run(run, generate_reply)
    except UserError:  # for example, a visitor's quota is exceeded
        if not TurnTree(workspace.store, job.id):
            workspace.store.delete_records([job.id])
        raise
    conversations.mark_config_sent(workspace.store, job, ChainConfig.model_fields.keys())
    return run


def regenerate_turn(workspace: Workspace, job: Job, turn: Turn, spec: ModelSpec) -> Run:
    """Start a new version of `turn`, with `spec` and the conversation's current chain configuration."""
    verbatim_messages, question = turn.get_submission()
    if turn.has_manual_reply:
        verbatim_messages.pop()
    return start_turn(workspace, job, turn.run.parent, spec, question, verbatim_messages)


def append_messages(workspace: Workspace, job: Job, parent_id: str | None, messages: Sequence[BaseMessage]) -> Run:
    """Store `messages` as a child of `parent_id`, without requesting a reply."""
    parent_turn = get_turn(workspace, parent_id)
    if parent_turn and parent_turn.is_active:
        raise UserError("The previous reply is still streaming. Wait for it or stop it, then add the message.")
    run = _create_run(workspace, job, parent_turn, list(messages), TurnData(), "")
    run.status, run.finished = "ok", time.time()
    workspace.store.save_run(run)
    conversations.mark_config_sent(workspace.store, job, {"system"})
    return run


async def load_model_and_chain(spec: ModelSpec, is_completion: bool = False) -> BaseChatModel | BaseLLM:
    """Return the model, and import the chain module. Both are slow on first use, so the page calls this in advance."""
    await asyncio.to_thread(lambda: run_chain)  # resolves the lazy import without blocking the event loop
    if is_completion:
        return await asyncio.to_thread(factory.get_completion_model, spec)
    return await factory.load_chat_model(spec)


def get_turn(workspace: Workspace, turn_id: str | None) -> Turn | None:
    run = workspace.worker.get_run(turn_id) if turn_id else None
    return Turn(run) if run else None


def find_last_model(workspace: Workspace, turn: Turn | None) -> str | None:
    """Return the model that was last called on the branch that ends with `turn`, ignoring recordings."""
    while turn and not turn.run.model:
        turn = get_turn(workspace, turn.run.parent)
    return turn.run.model if turn and not turn.run.recorded else None


def get_history(workspace: Workspace, turn: Turn | None) -> list[BaseMessage]:
    """Return the messages that precede a child of `turn`, skipping turns that are excluded from the history."""
    while turn and not turn.is_in_history:
        turn = get_turn(workspace, turn.run.parent)
    return list(turn.run.messages) if turn else []


async def _wait_for_turn(workspace: Workspace, turn_id: str) -> Turn | None:
    # Reload the turn on each poll, because another process may be running it.
    while (turn := get_turn(workspace, turn_id)) and turn.is_active:
        await asyncio.sleep(QUEUE_POLL_INTERVAL_SECONDS)
    # An unsaved turn has status "error" until the save is retried, so the request would omit it.
    if save_error := workspace.store.pending_save_errors.get(turn_id):
        raise UserError(f"The previous reply is not saved yet, so this message was not sent. {save_error}")
    return turn


def _append_reply(run: Run) -> None:
    step = Turn(run).model_step
    # A call that is stopped between two chunks has status "running" until the worker finalizes it.
    if step and step.status in ("ok", "cut_off", "stopped", "running"):
        reply = step.reply.model_copy(update={"invalid_tool_calls": []})
        if reply.tool_calls and Turn(run).data.output_schema:  # as a call, it would await a result in later turns
            reply = AIMessage(json.dumps(reply.tool_calls[0]["args"], ensure_ascii=False))
        if reply.text.strip() or reply.tool_calls:
            run.messages = [*run.messages, reply]


def _create_run(
    workspace: Workspace,
    job: Job,
    parent_turn: Turn | None,
    input_messages: list[BaseMessage],
    turn_data: TurnData,
    question_text: str,
) -> Run:
    for message in input_messages:
        if (length := len(message.text)) > MAX_MESSAGE_LENGTH:
            raise UserError(
                f"A message can have at most {MAX_MESSAGE_LENGTH:,} characters, but this one has {length:,}. "
                "Split it into several messages."
            )
    run = Run(kind="chat", job=job.id, parent=parent_turn.run.id if parent_turn else None)
    system_message = conversations.get_chain_config(job).system
    _set_run_messages(run, get_history(workspace, parent_turn), system_message, input_messages, turn_data)
    last_messages = run.messages[-max(len(input_messages), 1) :]
    title_candidates = [question_text, *(message.text for message in reversed(last_messages))]
    run.title = next(filter(None, map(conversations.format_title, title_candidates)), "Untitled")
    if not job.title:
        job.title = run.title
        workspace.store.save_job(job)
    return run


def _set_run_messages(
    run: Run, history: list[BaseMessage], system_message: str, input_messages: list[BaseMessage], turn_data: TurnData
) -> None:
    previous_system_message = history.pop(0).text if history and history[0].id == CONFIG_SYSTEM_MESSAGE_ID else ""
    system_messages = [SystemMessage(system_message, id=CONFIG_SYSTEM_MESSAGE_ID)] if system_message else []
    run.messages = [*system_messages, *history, *input_messages]
    updates = {
        "input_start": len(run.messages) - len(input_messages),
        "input_end": len(run.messages),
        "new_system_message": None if system_message == previous_system_message else system_message,
    }
    CHAT_JOB.write_run_data(run, turn_data.model_copy(update=updates))
