"""Model invocation. Inside a run, each call becomes one of its steps, also when a chain or an agent makes it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from turnscope.models import concurrency, factory
from turnscope.models.model_step import STREAM_CALLBACK, StreamCallback
from turnscope.models.spec import ModelSpec

# About the CPU time of one item. Items that start together also finish together, and then contend for the event loop.
START_INTERVAL_SECONDS = 0.002


async def invoke_model(
    spec: ModelSpec, messages: Sequence[BaseMessage], stream_callback: StreamCallback | None = None, **options: Any
) -> AIMessage:
    """Return the complete response, or raise ModelCallError.

    `options` are the arguments of `bind_tools`, and `response_format`.
    """
    model = await factory.load_chat_model(spec)
    tools = options.pop("tools", None)
    bound_model = model.bind_tools(tools, **options) if tools else model.bind(**options) if options else model
    with STREAM_CALLBACK.set(stream_callback):
        return await bound_model.ainvoke(list(messages))


async def run_concurrently_by_provider[T](
    items: Iterable[tuple[ModelSpec, T]], process_item: Callable[[T], Awaitable[object]]
) -> None:
    """Process `items` in order for each provider, up to its concurrency limit. Providers do not block each other."""
    items_by_limit: dict[concurrency.ConcurrencyLimit, list[T]] = {}
    for spec, item in items:
        items_by_limit.setdefault(concurrency.get_concurrency_limit(spec.provider), []).append(item)

    async def process_queue(queue: Iterable[T], delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        for item in queue:
            await process_item(item)
            await asyncio.sleep(0)  # lets cancellation through when `process_item` never suspends

    try:
        async with asyncio.TaskGroup() as task_group:
            for limit, provider_items in items_by_limit.items():
                queue = iter(provider_items)
                for slot_index in range(min(limit.max_concurrent, len(provider_items))):
                    task_group.create_task(process_queue(queue, slot_index * START_INTERVAL_SECONDS))
    except ExceptionGroup as error_group:
        raise error_group.exceptions[0] from None
