"""Stores a program's calls as the runs of one Tools job. It works in batches, after the responses have been sent."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage, ToolMessage

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models.call_executor import REDACTED_RESPONSE_NOTICE
from turnscope.models.model_step import ModelStep
from turnscope.proxy import request_identity
from turnscope.proxy.call_data import REQUEST_STEP_NAME, RequestData, ResponseData
from turnscope.proxy.conversations import Conversation, ConversationIndex
from turnscope.proxy.http_messages import JSON_CONTENT_TYPE
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.proxy.request_reader import RequestReader
from turnscope.proxy.step_builder import StepBuilder
from turnscope.request_parsing.parsed_request import ParsedRequest
from turnscope.storage.errors import StoreError
from turnscope.storage.records import ChainStep, ToolStep
from turnscope.storage.store import RunUpdate, Store
from turnscope.tool_loop import message_state
from turnscope.tool_loop.job_data import TOOLS_JOB, SessionData

FLUSH_INTERVAL_SECONDS = 0.1
CHECKPOINT_INTERVAL_SECONDS = 0.4
MAX_CHECKPOINT_TIME_SHARE = 0.05
PROGRAM_TOOL_LABEL = "run by the program"

logger = logging.getLogger(__name__)


@dataclass
class _CallRecord:
    conversation: Conversation
    request: ParsedRequest  # after any edit
    original_messages: list[BaseMessage]
    request_step: ChainStep
    step_builders: list[StepBuilder] = field(default_factory=list)
    recorded_exchange_count: int = 0
    saved_progress: object = None
    next_checkpoint_time: float = 0


class Recorder:
    """All methods run on the shared event loop. `error` is the latest failure to store a call."""

    def __init__(self, store: Store, title: str) -> None:
        self.job = TOOLS_JOB.create_job(SessionData(program=title), title=title)
        self.reader = RequestReader()
        self.call_count = 0
        self.error: str | None = None
        self._store = store
        self._conversation_index = ConversationIndex(self.job.id)
        self._records_by_call: dict[ProgramCall, _CallRecord | None] = {}
        self._flush_timer: asyncio.TimerHandle | None = None
        self._last_save_seconds = 0.0

    def add_call(self, call: ProgramCall) -> None:
        """Record `call`, whose request no longer changes, until it is finished."""
        self.call_count += 1
        self._records_by_call[call] = None
        self._schedule_flush()

    def ensure_job(self) -> None:
        """Store the job before its first call, and again if the user has deleted it."""
        if not self._store.get_job(self.job.id, with_data=False):
            self._conversation_index = ConversationIndex(self.job.id)
            self._store.save_job(self.job)

    def flush(self) -> None:
        """Bring the store up to date. A failure is logged, and never reaches the program."""
        if not self._records_by_call:
            return
        try:
            self.ensure_job()
        except UserError as error:
            self._report_error(error)
        changed_conversations: dict[Conversation, None] = {}
        for call, record in list(self._records_by_call.items()):
            try:
                self._records_by_call[call] = record = record or self._start_record(call)
                if self._update_record(call, record):
                    changed_conversations[record.conversation] = None
            except Exception as error:
                self._report_error(error)
            if call.is_finished:
                del self._records_by_call[call]
        if changed_conversations:
            start_time = time.monotonic()
            self._save_conversations(list(changed_conversations))
            self._last_save_seconds = time.monotonic() - start_time

    def _save_conversations(self, conversations: list[Conversation]) -> None:
        """Store the unsaved steps in one transaction, since a commit costs more than a call's rows."""
        updates = [
            RunUpdate.from_run(conversation.run, range(conversation.saved_step_count, len(conversation.run.steps)))
            for conversation in conversations
        ]
        try:
            self._store.save_runs(updates)
        except Exception as error:
            if len(conversations) == 1 or isinstance(error, StoreError):
                self._report_error(error)
                return
            for conversation in conversations:  # one invalid run must not fail the others
                self._save_conversations([conversation])
        else:
            for conversation in conversations:
                conversation.release_saved_payloads()

    def _report_error(self, error: Exception) -> None:
        previous_error, self.error = self.error, f"A call was not stored. {error}"
        if previous_error != self.error:
            logger.error(self.error, exc_info=None if isinstance(error, UserError) else error)

    def _schedule_flush(self) -> None:
        def flush_and_repeat() -> None:
            self._flush_timer = None
            self.flush()
            self._schedule_flush()

        if self._records_by_call and not self._flush_timer:
            self._flush_timer = event_loop.LOOP.call_later(FLUSH_INTERVAL_SECONDS, flush_and_repeat)

    def _start_record(self, call: ProgramCall) -> _CallRecord:
        original_request = request = self.reader.parse_call_or_wrap_body(call, is_original=True)
        digests = request_identity.compute_message_digests(original_request.messages)
        request_data = RequestData(
            path=call.operation.path,
            fingerprint=request_identity.compute_fingerprint(call.operation.path, original_request, digests),
            parameters=request_identity.normalize_parameters(original_request),
        )
        if call.edited_body:
            request = self.reader.parse_call_or_wrap_body(call)
            digests = request_identity.compute_message_digests(request.messages)
            request_data.original_request = request_identity.normalize_request(
                request_data.parameters, original_request.options, original_request.messages
            )
        conversation = self._conversation_index.join_conversation(request.messages, digests)
        run = conversation.run
        run.steps += _build_tool_steps(request.messages[: len(run.messages)], request.messages, conversation, call)
        run.messages, conversation.digests = request.messages, digests
        run.created, run.status, run.error = min(run.created, call.started), "running", None
        conversation.set_tools(request.tools)
        request_input = request_data.model_dump(exclude_none=True)
        run.steps.append(
            step := ChainStep(name=REQUEST_STEP_NAME, role="program_call", started=call.started, input=request_input)
        )
        return _CallRecord(conversation, request, original_request.messages, step)

    def _update_record(self, call: ProgramCall, record: _CallRecord) -> bool:
        """Bring the call's steps up to date, and return whether its conversation must be saved."""
        run = record.conversation.run
        for exchange in call.exchanges[record.recorded_exchange_count :]:
            if not exchange.step and (exchange.source == "forwarded" or exchange.response.end_state):
                record.step_builders.append(StepBuilder(call, exchange, record.request))
            if not exchange.step:
                break
            run.steps.append(exchange.step)
            run.model, run.recorded = run.model or exchange.step.model, exchange.source == "replayed"
            record.recorded_exchange_count += 1
        for step_builder in record.step_builders:
            step_builder.update()
        steps = [exchange.step for exchange in call.exchanges if exchange.step]
        if call.is_finished:
            self._finish_record(call, record, steps[-1])
            return True
        progress = [(step.status, len(step.chunks)) for step in steps]
        # A complete reply that is paused at a breakpoint is already billed, so it is saved immediately.
        is_save_due = time.monotonic() >= record.next_checkpoint_time or any(step.finished for step in steps)
        if progress == record.saved_progress or not is_save_due:
            return False
        # Longer replies are saved less often, which keeps the total time linear in their size.
        interval_seconds = max(CHECKPOINT_INTERVAL_SECONDS, self._last_save_seconds / MAX_CHECKPOINT_TIME_SHARE)
        record.saved_progress, record.next_checkpoint_time = progress, time.monotonic() + interval_seconds
        return True

    def _finish_record(self, call: ProgramCall, record: _CallRecord, step: ModelStep) -> None:
        conversation, run, request_step = record.conversation, record.conversation.run, record.request_step
        has_reply = step.status == "ok" or (step.status == "cut_off" and step.finish_reason is not None)
        if has_reply:
            run.messages = [*run.messages, reply := step.reply]
            conversation.digests = conversation.digests + request_identity.compute_message_digests([reply])
            with suppress(UserError):
                self.reader.store_history(call, [*record.original_messages, reply])
        self._conversation_index.index_finished_call(conversation, has_reply)
        run.status, run.error, run.finished = step.status, step.error, step.finished
        request_step.status, request_step.finished = "ok", call.exchanges[0].response.started
        request_step.output = _build_response_data(call, call.exchanges[-1], step)
        conversation.finished_step_count = len(run.steps)


def _build_tool_steps(
    previous_messages: list[BaseMessage], messages: list[BaseMessage], conversation: Conversation, call: ProgramCall
) -> list[ToolStep]:
    """Return a step for each result of the previous reply's tool calls. The program ran them between the two calls."""
    pending_calls_by_id = {
        pending_call.id: pending_call for pending_call in message_state.get_pending_calls(previous_messages)
    }
    return [
        ToolStep(
            status="error" if message.status == "error" else "ok",
            started=conversation.run.finished or call.started,
            finished=call.started,
            call_id=pending_call.id,
            name=pending_call.name,
            args=pending_call.args,
            content=message.text,
            label=PROGRAM_TOOL_LABEL,
        )
        for message in messages[len(previous_messages) :]
        if isinstance(message, ToolMessage) and (pending_call := pending_calls_by_id.pop(message.tool_call_id, None))
    ]


def _build_response_data(call: ProgramCall, exchange: Exchange, step: ModelStep) -> object:
    """Return what the program received, or None if it cannot be replayed."""
    response, raw_response = exchange.response, step.attempts[-1].raw_response if step.attempts else ""
    is_complete = response.end_state == "complete" or step.finish_reason is not None
    if not response.status or not is_complete or raw_response == REDACTED_RESPONSE_NOTICE:
        return None
    content_type = dict(response.headers).get("content-type", JSON_CONTENT_TYPE)
    body = call.request.mask_keys(response.body.decode(errors="replace"))
    response_data = ResponseData(
        status=response.status, content_type=content_type, body=None if body == raw_response else body
    )
    return response_data.model_dump(exclude_none=True)
