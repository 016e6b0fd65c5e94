"""Chat model mixin that sends requests through the recording HTTP client.

LangChain's class still serializes the request. Sending it and parsing the response are done here for all providers,
because the stock clients drop reasoning, repair truncated tool calls and accept an incomplete stream as an answer.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from turnscope import event_loop
from turnscope.models import structured_output
from turnscope.models.call_executor import create_step, execute_model_call
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import CALL_OBSERVER, Chunk, ModelStep
from turnscope.models.providers import get_adapter
from turnscope.models.spec import SCHEMA_METHOD, ModelSpec

type StopSequences = list[str] | None

TOOL_CHOICE_MODES = ("auto", "none", "required")


class StepRecorder:
    """Executes calls as recorded steps, for chat models and completion models."""

    _spec: ModelSpec

    def _create_step(self, messages: list[BaseMessage], stop: StopSequences, options: dict[str, Any]) -> ModelStep:
        return create_step(self._spec, messages, options | {"stop": stop})

    async def _execute_step(self, step: ModelStep, on_update: Callable[[], object]) -> None:
        """Execute the call on the shared event loop, which owns the connection pool, and notify the observer."""
        if asyncio.get_running_loop() is not event_loop.LOOP:
            await asyncio.wrap_future(event_loop.schedule_coroutine(self._execute_step(step, on_update)))
            return
        if not (observer := CALL_OBSERVER.get()):
            await execute_model_call(self, self._spec, step, on_update)
            return

        def notify_listeners() -> None:
            observer.on_call_update()
            on_update()

        observer.on_call_start(step)
        try:
            await execute_model_call(self, self._spec, step, notify_listeners)
        finally:
            observer.on_call_end(self._spec, step)

    async def _stream_step(self, step: ModelStep) -> AsyncGenerator[ChatGenerationChunk]:
        """Yield text and reasoning as they arrive. Tool calls come last, and only if the response is complete."""
        loop, update_event, next_chunk_index = asyncio.get_running_loop(), asyncio.Event(), 0
        on_update = update_event.set if loop is event_loop.LOOP else lambda: loop.call_soon_threadsafe(update_event.set)
        call_task = asyncio.ensure_future(self._execute_step(step, on_update))
        call_task.add_done_callback(lambda _: update_event.set())
        try:
            while not call_task.done() or next_chunk_index < len(step.chunks):
                if next_chunk_index >= len(step.chunks):
                    await update_event.wait()
                    update_event.clear()
                new_chunks = step.chunks[next_chunk_index:]
                next_chunk_index += len(new_chunks)
                for chunk in new_chunks:
                    if chunk.channel != "call":
                        yield ChatGenerationChunk(message=build_message_chunk(chunk))
            await call_task
        finally:
            call_task.cancel()
            await asyncio.gather(call_task, return_exceptions=True)
        yield ChatGenerationChunk(message=_build_final_chunk(step))


class RecordingChatModel(StepRecorder, BaseChatModel):
    _spec: ModelSpec = PrivateAttr()

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **options: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Bind tools in one form for all providers. The protocol converts them, and the step lists ignored options."""
        definitions = [convert_to_openai_tool(tool) for tool in tools]
        tool_names = [definition["function"]["name"] for definition in definitions]
        if tool_choice in ("any", True):
            tool_choice = "required"
        elif isinstance(tool_choice, str) and tool_choice not in TOOL_CHOICE_MODES:
            if tool_choice not in tool_names:
                raise ModelCallError("error", f"tool_choice is {tool_choice}, but no tool of that name is bound.")
            tool_choice = {"type": "function", "function": {"name": tool_choice}}
        return self.bind(tools=definitions, tool_choice=tool_choice or None, **options)

    def with_structured_output(
        self, schema: Any, *, method: Any = None, include_raw: bool = False, **_: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Return a chain that parses the reply strictly and validates it, for a JSON Schema as for a class."""
        model = self
        if not method:
            method, model = get_adapter(self._spec.provider).structured_output_methods[0], self.model_copy()
            model._spec = self._spec.with_automatic_options(SCHEMA_METHOD)
        return structured_output.build_chain(model, schema, method, include_raw)

    def _should_stream(self, *, async_api: bool, run_manager: Any = None, **kwargs: Any) -> bool:
        # An agent receives chunks by callback instead, since merging them into a reply would repair invalid arguments.
        return run_manager is None and bool(kwargs.get("stream"))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: StopSequences = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **options: Any,
    ) -> ChatResult:
        step = self._create_step(messages, stop, options)
        message_id = None  # an agent's stream uses it to identify the chunks and the reply as one message
        if run_manager and any(isinstance(handler, _StreamingCallbackHandler) for handler in run_manager.handlers):
            message_id = str(run_manager.run_id)
            async with aclosing(self._stream_step(step)) as chunks:
                async for chunk in chunks:
                    chunk.message.id = message_id
                    await run_manager.on_llm_new_token(chunk.text, chunk=chunk)
        else:
            await self._execute_step(step, lambda: None)
        return ChatResult(generations=[ChatGeneration(message=step.reply.model_copy(update={"id": message_id}))])

    def _astream(
        self, messages: list[BaseMessage], stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._stream_step(self._create_step(messages, stop, options))

    def _generate(
        self, messages: list[BaseMessage], stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return event_loop.run_blocking(self._agenerate(messages, stop, **options))

    def _stream(
        self, messages: list[BaseMessage], stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        return iterate_blocking(self._astream(messages, stop, **options))


def iterate_blocking(chunks: Any) -> Iterator[Any]:
    """Iterate the async generator `chunks` on the shared event loop, and close it when the caller stops."""
    try:
        with suppress(StopAsyncIteration):
            while True:
                yield event_loop.run_blocking(chunks.asend(None))
    finally:
        event_loop.run_blocking(chunks.aclose())


def build_message_chunk(chunk: Chunk) -> AIMessageChunk:
    if chunk.channel == "reasoning":
        return AIMessageChunk(content="", additional_kwargs={"reasoning_content": chunk.text})
    return AIMessageChunk(content=chunk.text)


def _build_final_chunk(step: ModelStep) -> AIMessageChunk:
    reply = step.reply
    # Merging chunks repairs any text that starts like JSON, so invalid arguments get a prefix.
    argument_texts = [
        f"invalid: {call.raw_arguments}" if call.args is None else json.dumps(call.args) for call in step.calls
    ]
    return AIMessageChunk(
        content="",
        tool_call_chunks=[
            tool_call_chunk(name=call.name, args=argument_texts[index], id=call.id, index=index)
            for index, call in enumerate(step.calls)
        ],
        response_metadata=reply.response_metadata,
        usage_metadata=reply.usage_metadata,
        chunk_position="last",
    )
