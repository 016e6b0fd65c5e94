"""The tool loop as a LangChain agent: `create_agent` with a checkpointer, and the Stepper as middleware."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest, wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputError, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from turnscope.json_values import JsonSchema
from turnscope.models import factory, structured_output
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.storage.records import ChainStep
from turnscope.tool_loop import agent_stream_log, manual_engine, message_state
from turnscope.tool_loop.stepper import Stepper

MAX_CACHED_THREADS = 16


@dataclass(frozen=True)
class _AgentThread:
    checkpointer: InMemorySaver
    message_count: int  # number of the run's messages in the checkpoint
    is_paused: bool


# Keyed by run id. The checkpointer is in memory, so a missing thread is rebuilt from the stored run.
_thread_cache: LRUCache[str, _AgentThread] = LRUCache(MAX_CACHED_THREADS)


class _RepeatedRequestError(Exception):
    """Stops an agent with ToolStrategy, which would call the model without limit while it answers in plain text."""


class _DelegatingTool(BaseTool):
    """A tool that passes on only the call id. The Stepper validates the arguments, so LangChain must not."""

    get_tool_result: Callable[[str], Awaitable[ToolMessage]]

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[str, ...], dict[str, Any]]:
        return (tool_call_id or "",), {}

    def _run(self, call_id: str) -> ToolMessage:
        raise NotImplementedError("Tools are async only; use ainvoke.")

    async def _arun(self, call_id: str) -> ToolMessage:
        return await self.get_tool_result(call_id)


class _StepperMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._tool_call_lock = asyncio.Lock()

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        # `return_direct` is read from the results, so a rejection or a manual result is still sent to the model.
        if message_state.has_final_answer(self._stepper.run.messages):
            interrupt("ended by a tool with return_direct=True")
        if not self._stepper.try_start_model_call():
            interrupt("paused before the model")
        tool_options = self._stepper.build_tool_options()
        tool_definitions, tool_choice = tool_options.pop("tools", []), tool_options.pop("tool_choice", None)
        history: list[Any] = [_from_thread_message(message) for message in request.messages]
        request = request.override(
            messages=history, tools=tool_definitions, tool_choice=tool_choice, model_settings=tool_options
        )
        reply = (await handler(request)).result[0]
        self._stepper.record_reply(reply)
        return ModelResponse([_to_thread_message(reply).model_copy(update={"id": reply.id})])

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        if request.tool is None:
            return await self.get_tool_result(request.tool_call["id"] or "")
        return await handler(request)

    async def get_tool_result(self, call_id: str) -> ToolMessage:
        """Return a call's result. The agent starts a turn's calls concurrently; they are resolved in order."""
        run = self._stepper.run
        async with self._tool_call_lock:
            while not (result := message_state.get_tool_results(run.messages).get(call_id)):
                if not await self._stepper.resolve_tool_call(message_state.get_pending_calls(run.messages)[0]):
                    required_input = self._stepper.required_input
                    interrupt(f"waiting for {required_input}" if required_input else "paused before a tool")
        return result.model_copy()


def _to_thread_message(message: BaseMessage) -> BaseMessage:
    """Copy `message` without its id. Invalid calls are added to `tool_calls`, or the agent would silently stop."""
    update: dict[str, Any] = {"id": None}
    if isinstance(message, AIMessage) and message.invalid_tool_calls:
        invalid_calls = [
            tool_call(name=call["name"] or "", args={}, id=call["id"]) for call in message.invalid_tool_calls
        ]
        update["tool_calls"] = message.tool_calls + invalid_calls
    return message.model_copy(update=update)


def _from_thread_message(message: BaseMessage) -> BaseMessage:
    update: dict[str, Any] = {"id": None}
    if isinstance(message, AIMessage):
        invalid_call_ids = {call["id"] for call in message.invalid_tool_calls}
        update["tool_calls"] = [call for call in message.tool_calls if call["id"] not in invalid_call_ids]
    return message.model_copy(update=update)


def _build_agent(stepper: Stepper, model: BaseChatModel, checkpointer: InMemorySaver) -> Any:
    middleware = _StepperMiddleware(stepper)
    tool_fields = [(tool.name, tool.description, tool.parameters) for tool in stepper.tools]
    # Without tools the agent has no tool node, so a call to a nonexistent tool would get no result.
    tools = [
        _DelegatingTool(
            name=name, description=description, args_schema=parameters, get_tool_result=middleware.get_tool_result
        )
        for name, description, parameters in tool_fields or [("none", "Never offered.", {"type": "object"})]
    ]
    return create_agent(model, tools, middleware=[middleware], checkpointer=checkpointer)


def _get_resumable_thread(thread: _AgentThread | None, history: Sequence[BaseMessage]) -> _AgentThread | None:
    """Return `thread` if it can continue: a paused one accepts only tool results, a finished one only a question."""
    if not thread:
        return None
    new_messages = history[thread.message_count :]
    if thread.is_paused:
        return thread if all(message.type == "tool" for message in new_messages) else None
    return None if message_state.get_pending_calls(history) else thread


def _build_thread_config(stepper: Stepper) -> dict[str, Any]:
    return {"configurable": {"thread_id": stepper.run.id}}


async def _stream_agent(
    stepper: Stepper, agent: Any, agent_input: dict[str, Any] | None, input_description: str
) -> None:
    """Run the agent until it finishes or is interrupted, and record its stream events."""
    stream_log = agent_stream_log.StreamLog()
    # The step has zero duration, because the model and tool steps that follow account for the time.
    start_time = time.time()
    stream_step = ChainStep(
        name="agent.astream", role="agent_stream", input=input_description, output=stream_log.events, started=start_time
    )
    stepper.run.steps.append(stream_step)
    stream = agent.astream(
        agent_input, _build_thread_config(stepper), stream_mode=list(agent_stream_log.STREAM_MODES), version="v2"
    )
    try:
        async with aclosing(stream) as parts:
            async for part in parts:
                stream_log.add_part(part["type"], part["data"])
                stepper.workspace.worker.notify_change()
    finally:
        stream_step.status, stream_step.finished = "ok", start_time


async def run_loop(stepper: Stepper) -> bool:
    """Run until the model gives a final answer. Return False if the agent paused first."""
    run = stepper.run
    thread = _get_resumable_thread(_thread_cache.pop(run.id, None), run.messages)
    checkpointer = thread.checkpointer if thread else InMemorySaver()
    agent = _build_agent(stepper, await factory.load_chat_model(stepper.spec), checkpointer)
    new_messages = [_to_thread_message(message) for message in run.messages[thread.message_count if thread else 0 :]]

    agent_input: dict[str, Any] | None = None
    if thread and thread.is_paused:
        input_description = "Resumed from the checkpoint, with no input."
    elif message_state.get_pending_calls(run.messages):
        await agent.aupdate_state(_build_thread_config(stepper), {"messages": new_messages}, as_node="model")
        input_description = (
            f"The thread was rebuilt from {len(new_messages)} recorded messages, and goes on at the tools."
        )
    else:
        agent_input = {"messages": new_messages}
        input_description = (
            f"Messages given: {len(new_messages)}. Already in the checkpoint: {thread.message_count if thread else 0}."
        )

    await _stream_agent(stepper, agent, agent_input, input_description)

    is_finished = message_state.has_final_answer(run.messages)
    if not is_finished or run.messages[-1].type == "ai":  # after return_direct, the next question rebuilds the thread
        _thread_cache[run.id] = _AgentThread(checkpointer, len(run.messages), is_paused=not is_finished)
    return is_finished


async def request_structured_answer(stepper: Stepper, method: StructuredOutputMethod, schema: JsonSchema) -> AIMessage:
    """Request the answer from an agent with `response_format` and no tools; many servers reject both at once."""
    if method != "json_schema" and not stepper.loop_config.answer_as_tool:  # the agent has no JSON mode
        return await manual_engine.request_structured_answer(stepper, method, schema)
    history: list[Any] = list(stepper.run.messages)

    @wrap_model_call
    async def restore_recorded_messages(
        request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if len(request.messages) > len(history):
            raise _RepeatedRequestError
        return await handler(request.override(messages=history))  # without the ids that the agent adds

    strategy: ProviderStrategy[Any] | ToolStrategy[Any]
    if stepper.loop_config.answer_as_tool:
        strategy = ToolStrategy({"title": structured_output.SCHEMA_NAME} | schema, handle_errors=False)
    else:
        strategy = ProviderStrategy(schema)
        strategy.schema_spec.name = structured_output.SCHEMA_NAME
    agent = create_agent(
        await factory.load_chat_model(stepper.answer_spec),
        response_format=strategy,
        middleware=[restore_recorded_messages],
    )
    input_description = (
        f"Messages given: {len(history)}, to an agent with "
        f"response_format={type(strategy).__name__}(schema) and no tools."
    )
    with suppress(StructuredOutputError, _RepeatedRequestError):  # the reply is validated as in the manual engine
        await _stream_agent(
            stepper, agent, {"messages": [message.model_copy() for message in history]}, input_description
        )
    return stepper.run.model_steps[-1].reply
