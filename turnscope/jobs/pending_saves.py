"""Retries the saves of final statuses that failed with a StoreError, for example because the disk was full."""

import asyncio
import threading
from collections.abc import Callable

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.storage.errors import StoreError
from turnscope.storage.store import Store

RETRY_INTERVAL_SECONDS = 1.0


class PendingSaves:
    """The failed save of each run or job. Callers of `add` and `discard` must hold `lock`."""

    def __init__(self, store: Store, lock: threading.Lock) -> None:
        self._store, self._lock = store, lock
        self._saves_by_record_id: dict[str, Callable[[], None]] = {}

    def add(self, record_id: str, save_record: Callable[[], None], error_message: str) -> None:
        if not self._saves_by_record_id:
            event_loop.schedule_coroutine(self._retry_until_empty())
        self._saves_by_record_id[record_id] = save_record
        self._store.pending_save_errors[record_id] = error_message

    def discard(self, record_id: str) -> None:
        self._saves_by_record_id.pop(record_id, None)
        self._store.pending_save_errors.pop(record_id, None)

    def retry_all(self) -> None:
        with self._lock:
            for record_id, save_record in list(self._saves_by_record_id.items()):
                try:
                    save_record()
                except StoreError:
                    continue
                except UserError:
                    pass  # the run's job has been deleted since the failure
                self.discard(record_id)

    async def _retry_until_empty(self) -> None:
        while self._saves_by_record_id:
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)
            self.retry_all()
