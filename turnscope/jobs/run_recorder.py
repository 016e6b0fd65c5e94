"""Incremental persistence of a run in progress."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, suppress
from typing import Any, Protocol

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Run
from turnscope.storage.store import RunUpdate, Store

CHECKPOINT_INTERVAL_SECONDS = 1.0


class ExecutionPolicy(Protocol):
    """The quotas and tracing that a workspace applies to its runs. See Workspace."""

    def check_quota(self) -> None: ...
    def trace_run(self, run: Run) -> AbstractContextManager[object]: ...
    def acquire_call_slot(
        self, run: Run, spec: ModelSpec, step: ModelStep | None
    ) -> AbstractAsyncContextManager[object]: ...
    def record_call_cost(self, spec: ModelSpec, step: ModelStep) -> None: ...


class RunRecorder:
    """Appends each model call to the run, and saves the changes about once a second."""

    def __init__(self, run: Run, store: Store, policy: ExecutionPolicy, notify_change: Callable[[], None]) -> None:
        self._run, self._store, self._policy, self._notify_change = run, store, policy, notify_change
        self._saved_step_indices = {index for index, step in enumerate(run.steps) if step.finished}
        self._checkpoint_timer: asyncio.TimerHandle | None = None
        self._checkpoint_interval_seconds = CHECKPOINT_INTERVAL_SECONDS
        self._active_calls: dict[Any, ModelStep] = {}  # keyed by the calling task

    def on_call_start(self, step: ModelStep) -> None:
        self._active_calls[asyncio.current_task()] = step
        self._run.steps.append(step)
        self._run.model = self._run.model or step.model
        self.on_call_update()

    def on_call_update(self) -> None:
        if self._checkpoint_timer is None:
            self._checkpoint_timer = event_loop.LOOP.call_later(
                self._checkpoint_interval_seconds, self._save_checkpoint
            )
        self._notify_change()

    def acquire_call_slot(self, spec: ModelSpec) -> AbstractAsyncContextManager[object]:
        return self._policy.acquire_call_slot(self._run, spec, self._active_calls.get(asyncio.current_task()))

    def on_call_end(self, spec: ModelSpec, step: ModelStep) -> None:
        self._active_calls.pop(asyncio.current_task(), None)
        self._policy.record_call_cost(spec, step)
        self._run.update_totals()
        self.on_call_update()

    async def cancel_active_calls(self) -> None:
        """Cancel the open calls. LangChain leaves a call and its connection open if stopped between two chunks."""
        for task in self._active_calls:
            task.cancel()
        await asyncio.gather(*self._active_calls, return_exceptions=True)

    def build_update(self, **overrides: Any) -> RunUpdate:
        """Cancel the pending checkpoint, and return the run with the indices of its unsaved steps."""
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
            self._checkpoint_timer = None
        unsaved_indices = [index for index in range(len(self._run.steps)) if index not in self._saved_step_indices]
        return RunUpdate.from_run(self._run, unsaved_indices, **overrides)

    def save(self) -> None:
        self._store.save_runs([self.build_update()])
        self._saved_step_indices = {index for index, step in enumerate(self._run.steps) if step.finished}

    def _save_checkpoint(self) -> None:
        start_time = time.thread_time()
        with suppress(UserError):  # the final save reports it
            self.save()
        # Limit saving to about 1% of the CPU time, which keeps the total time linear in the response size.
        self._checkpoint_interval_seconds = max(CHECKPOINT_INTERVAL_SECONDS, 100 * (time.thread_time() - start_time))
