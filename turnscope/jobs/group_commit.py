"""Stores the runs that start or finish together in one transaction, since a commit costs more than a run's rows."""

import asyncio

from turnscope.storage.store import RunUpdate, Store

COMMIT_DELAY_SECONDS = 0.003


class GroupCommitter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue: list[tuple[RunUpdate, asyncio.Future[None]]] = []

    async def save_run(self, update: RunUpdate) -> None:
        """Return when `update` is committed, with the others that arrive within COMMIT_DELAY_SECONDS."""
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_later(COMMIT_DELAY_SECONDS, self._commit_queue)
        self._queue.append((update, future := loop.create_future()))
        await future

    async def flush(self) -> None:
        """Commit the queued updates now, and let their callers resume."""
        self._commit_queue()
        await asyncio.sleep(0)

    def _commit_queue(self) -> None:
        entries, self._queue = self._queue, []
        if entries := [(update, future) for update, future in entries if not future.cancelled()]:
            self._commit_entries(entries)

    def _commit_entries(self, entries: list[tuple[RunUpdate, asyncio.Future[None]]]) -> None:
        try:
            self._store.save_runs([update for update, _ in entries])
        except Exception as error:
            if len(entries) == 1:
                entries[0][1].set_exception(error)
                return
            for entry in entries:  # one invalid run must not fail the others
                self._commit_entries([entry])
        else:
            for _, future in entries:
                future.set_result(None)
