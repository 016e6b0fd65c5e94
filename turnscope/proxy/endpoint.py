"""Serves a program's requests, pausing each at the enabled breakpoints. It runs on the shared event loop."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable

from pydantic_core import to_json

from turnscope.errors import UserError
from turnscope.proxy.breakpoints import Breakpoints, CallHandle
from turnscope.proxy.call_data import MANUAL_MODEL_NAME
from turnscope.proxy.control_directory import ControlDirectory, Decision, PausedCall, ProgramInfo, Stage
from turnscope.proxy.encoders import ENCODERS
from turnscope.proxy.encoders.base import Reply
from turnscope.proxy.http_messages import Connection, HttpRequest
from turnscope.proxy.operations import find_operation, get_error_api
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.proxy.recorder import Recorder
from turnscope.proxy.reply_writer import ReplyWriter, send_error
from turnscope.proxy.responder import Responder, Routing
from turnscope.workspaces.workspace import Workspace

logger = logging.getLogger(__name__)


class Endpoint:
    """Serves one program, whose calls are the runs of `recorder.job`."""

    def __init__(
        self,
        workspace: Workspace,
        info: ProgramInfo,
        routing: Routing,
        on_pause: Callable[[PausedCall], object] = lambda paused_call: None,
    ) -> None:
        self.recorder = Recorder(workspace.store, info.title)
        self.directory = ControlDirectory.create(workspace.data_directory, self.recorder.job.id, info)
        self.unrecorded_paths: Counter[str] = Counter()
        self._responder = Responder(workspace, self.recorder, routing)
        self._breakpoints = Breakpoints(self.directory, on_pause)
        self._tasks: set[asyncio.Task[None]] = set()

    def accept_request(self, request: HttpRequest, connection: Connection) -> None:
        if self._breakpoints.attach_retry(request, connection):
            return
        handle = CallHandle(request)
        handle.connect(connection)
        if operation := find_operation(request.method, request.path):
            handle.task = asyncio.create_task(self._serve_call(handle, ProgramCall(request, operation)))
        else:
            self.unrecorded_paths[request.path] += 1
            exchange = Exchange("rejected")
            connection.attach_response(exchange.response)
            response_coroutine = self._responder.answer_other_request(request, exchange)
            handle.task = asyncio.create_task(_complete_exchange(request, exchange, response_coroutine))
        self._tasks.add(handle.task)
        handle.task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        """Cancel the open calls, and store everything."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.recorder.flush()
        self.directory.remove()

    async def _serve_call(self, handle: CallHandle, call: ProgramCall) -> None:
        is_recorded = False
        try:
            decision = await self._pause_call(handle, call, "request")
            call.edited_body, call.edited_model = to_json(decision.body) if decision.body else None, decision.model
            self.recorder.add_call(call)
            is_recorded = True
            if not (decision.reply or decision.error):
                exchange = call.add_exchange(Exchange("rejected"))
                has_reply_breakpoint = self._has_breakpoint(call, "reply")
                if handle.connection and not has_reply_breakpoint:
                    handle.connection.attach_response(exchange.response)
                await _complete_exchange(call.request, exchange, self._responder.answer_call(call, exchange))
                if not has_reply_breakpoint:
                    return
                decision = await self._pause_call(handle, call, "reply")
            if decision.reply or decision.error:
                _write_manual_response(call, decision)
            if handle.connection:
                handle.connection.attach_response(call.exchanges[-1].response)
        finally:
            if not call.exchanges:
                call.add_exchange(Exchange("rejected")).response.close("aborted")
            if handle.connection and not handle.connection.response:
                handle.connection.attach_response(call.exchanges[-1].response)
            call.is_finished = True
            if not is_recorded:
                self.recorder.add_call(call)

    def _has_breakpoint(self, call: ProgramCall, stage: Stage) -> bool:
        return not call.operation.is_embeddings and self.directory.has_breakpoint(stage)

    async def _pause_call(self, handle: CallHandle, call: ProgramCall, stage: Stage) -> Decision:
        if not self._has_breakpoint(call, stage):
            return Decision()
        try:
            body = call.body if stage == "reply" else call.original_body
            model_name = self._responder.get_model_name(call)
            self.recorder.ensure_job()
        except UserError:  # a body that cannot be decoded cannot be edited
            return Decision()
        paused_call = PausedCall(
            stage=stage,
            api=call.operation.api,
            body=body,
            model=model_name or str(body.get("model", "")),
            is_forwarded=model_name is None,
        )
        self.recorder.flush()
        if call.exchanges and (step := call.exchanges[-1].step):
            paused_call.reply, paused_call.error = Reply.from_step(step), step.error
        return await self._breakpoints.pause_call(handle, paused_call)


async def _complete_exchange(request: HttpRequest, exchange: Exchange, response_coroutine: Awaitable[None]) -> None:
    """Await `response_coroutine`, and close the response even if that raises or is cancelled."""
    try:
        await response_coroutine
    except UserError as error:
        exchange.error = str(error)
        send_error(exchange.response, get_error_api(request.path), 400, str(error))
    except Exception as error:
        logger.exception("A program's request raised an unexpected error")
        exchange.error = f"Internal error in Turnscope ({type(error).__name__}). See its log for the traceback."
        if not exchange.response.status:
            send_error(exchange.response, get_error_api(request.path), 500, exchange.error)
    finally:
        exchange.response.close("aborted")


def _write_manual_response(call: ProgramCall, decision: Decision) -> None:
    exchange, api = call.add_exchange(Exchange("manual", model=MANUAL_MODEL_NAME)), call.operation.api
    if decision.error:
        exchange.error = f"HTTP {decision.error[0]}, typed by hand: {decision.error[1]}"
        send_error(exchange.response, api, *decision.error)
    elif decision.reply:
        encoder = ENCODERS[api](str(call.body.get("model", "")), call.body)
        writer = ReplyWriter(exchange.response, encoder, bool(call.body.get("stream", api == "ollama")))
        writer.write_deltas(decision.reply.list_texts())
        writer.finish(decision.reply)
