"""Completion model mixin that sends requests through the recording HTTP client."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from langchain_core.language_models import BaseLLM
from langchain_core.messages import HumanMessage
from langchain_core.outputs import Generation, GenerationChunk, LLMResult
from pydantic import PrivateAttr

from turnscope import event_loop
from turnscope.models.recording_chat_model import StepRecorder, StopSequences, iterate_blocking
from turnscope.models.spec import ModelSpec


class RecordingLLM(StepRecorder, BaseLLM):
    """Records each prompt as a step with one human message."""

    _spec: ModelSpec = PrivateAttr()

    async def _agenerate(
        self, prompts: list[str], stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> LLMResult:
        generations = []
        for prompt in prompts:
            step = self._create_step([HumanMessage(prompt)], stop, options)
            await self._execute_step(step, lambda: None)
            generations.append([Generation(text=step.text, generation_info={"finish_reason": step.finish_reason})])
        return LLMResult(generations=generations)

    async def _astream(
        self, prompt: str, stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[GenerationChunk]:
        async with aclosing(self._stream_step(self._create_step([HumanMessage(prompt)], stop, options))) as chunks:
            async for chunk in chunks:
                if chunk.text:
                    yield GenerationChunk(text=chunk.text)

    def _generate(
        self, prompts: list[str], stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> LLMResult:
        return event_loop.run_blocking(self._agenerate(prompts, stop, **options))

    def _stream(
        self, prompt: str, stop: StopSequences = None, run_manager: Any = None, **options: Any
    ) -> Iterator[GenerationChunk]:
        return iterate_blocking(self._astream(prompt, stop, **options))
