"""The shared background event loop. Connections are bound to a loop, so every model call runs on this one."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, name="turnscope-loop", daemon=True).start()


def schedule_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Schedule `coroutine` from any thread. Cancelling the returned future cancels it."""
    return asyncio.run_coroutine_threadsafe(coroutine, LOOP)


def run_blocking[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the background loop and return its result. Calling this from the loop deadlocks."""
    future = schedule_coroutine(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()
