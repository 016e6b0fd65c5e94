"""Executes runs and jobs on the background event loop, and saves their progress. Pages only observe them."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.jobs.group_commit import GroupCommitter
from turnscope.jobs.idempotency import IdempotencyCache
from turnscope.jobs.pending_saves import PendingSaves
from turnscope.jobs.run_recorder import ExecutionPolicy, RunRecorder
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import CALL_OBSERVER
from turnscope.models.rejection_cache import REJECTION_CACHE, RejectionCache
from turnscope.status import ACTIVE_STATUSES, Status
from turnscope.storage.errors import StoreError
from turnscope.storage.records import Job, Run
from turnscope.storage.store import RunUpdate, Store

# The final status is `ok`, unless the function returns another status, such as `paused`, or raises.
type Work[Record: (Run, Job)] = Callable[[Record], Coroutine[Any, Any, Status | None]]

STOP_TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


class _Outcome(NamedTuple):
    """The final values of these fields of a run or job."""

    status: Status
    error: str | None = None


_STOPPED_OUTCOME = _Outcome("stopped")
_RUNNING_FIELDS: dict[str, Any] = {"status": "running", "error": None, "finished": None}


@dataclass(frozen=True)
class _SaveFailure:
    """Why a record's final status could not be stored."""

    reason: str


class Worker:
    def __init__(self, store: Store, policy: ExecutionPolicy) -> None:
        self.store, self.policy = store, policy
        self.rejection_cache = RejectionCache(store)
        self._active_runs: dict[str, Run] = {}
        self._active_jobs: dict[str, Job] = {}
        self._tasks: dict[str, asyncio.Task[Status | None]] = {}
        self._recorders: dict[str, RunRecorder] = {}
        self._idempotency_cache = IdempotencyCache()
        self._group_committer = GroupCommitter(store)
        self._records_lock = threading.Lock()
        self._pending_saves = PendingSaves(store, self._records_lock)
        self._change_count = 0
        self._change_condition = threading.Condition()

    # Methods for any thread

    def start_once[Result](
        self, idempotency_key: Hashable | None, start: Callable[[], Result], *, ttl_seconds: float = math.inf
    ) -> Result:
        """Return `start()`. For a repeated `idempotency_key`, return the first result without calling `start`.

        `start` must contain every write of the submission. Its result stays in memory, so prefer an ID to a record.
        A key is reusable after `ttl_seconds`, or if `start` raised. A key of None disables the deduplication.
        """
        if idempotency_key is None:
            return start()
        return self._idempotency_cache.call_once(idempotency_key, start, ttl_seconds)

    def start_run(self, run: Run, work: Work[Run]) -> Future[Run]:
        """Store `run` and start `work` on it. Raise UserError if the run is already active."""
        self._pending_saves.retry_all()
        self.policy.check_quota()
        with self._records_lock:
            self._raise_if_active(run.id)
            self.store.save_run(run.model_copy(update=_RUNNING_FIELDS))
            self._register_run(run)
        return event_loop.schedule_coroutine(self._execute_started_run(run, work))

    def start_job(self, job: Job, work: Work[Job]) -> Future[Job]:
        """Store `job` and start `work`, which executes the job's runs with `execute_run`."""
        self._pending_saves.retry_all()
        self.policy.check_quota()
        with self._records_lock:
            if job.id in self._active_jobs and self._active_jobs[job.id].status in ACTIVE_STATUSES:
                raise UserError("This job is already running. Wait for it, or stop it.")
            self.store.save_job(job.model_copy(update={"status": "running", "error": None}))
            job.status, job.error = "running", None
            self._active_jobs[job.id] = job
            self._pending_saves.discard(job.id)
        return event_loop.schedule_coroutine(self._execute_job(job, work))

    def stop(self, record_id: str) -> None:
        """Stop a run or a job, and return when its partial results are stored."""
        event_loop.run_blocking(self._cancel_tasks(record_id))

    def get_run(self, run_id: str) -> Run | None:
        """Return the in-memory run while it is active, and the stored run otherwise."""
        return self._active_runs.get(run_id) or self.store.get_run(run_id)

    def get_job(self, job_id: str, with_data: bool = True) -> Job | None:
        """Return the in-memory job while it is active, and the stored job otherwise."""
        return self._active_jobs.get(job_id) or self.store.get_job(job_id, with_data)

    def list_active_runs(self, job_id: str | None = None) -> list[Run]:
        """Return this process's active runs of `job_id`, or of all jobs if that is None."""
        return [
            run
            for run in list(self._active_runs.values())
            if run.status in ACTIVE_STATUSES and job_id in (None, run.job)
        ]

    @property
    def active_job_count(self) -> int:
        """The number of active jobs. A run started with `start_run` counts as one job."""
        return len(
            {run.job if run.job in self._active_jobs else run.id for run in self.list_active_runs()}
            | set(self._active_jobs)
        )

    def create_change_waiter(self) -> Callable[[float], bool]:
        """Return a function that waits up to `timeout` seconds for a change since its last call."""
        last_change_count = self._change_count

        def wait_for_change(timeout: float) -> bool:
            nonlocal last_change_count
            with self._change_condition:
                has_changed = self._change_condition.wait_for(lambda: self._change_count != last_change_count, timeout)
                last_change_count = self._change_count
            return has_changed

        return wait_for_change

    def notify_change(self) -> None:
        with self._change_condition:
            self._change_count += 1
            self._change_condition.notify_all()

    # Methods for the event loop

    async def execute_run(self, run: Run, work: Work[Run]) -> Run:
        """Execute one run of a job, and return it with its final status. Raise only if the job cannot continue."""
        self._raise_if_active(run.id)
        recorder = self._create_recorder(run)  # first, since a step that finishes during the commit is not yet saved
        try:
            await self._group_committer.save_run(RunUpdate.from_run(run, **_RUNNING_FIELDS))
        except asyncio.CancelledError:  # the commit may have happened
            with suppress(UserError):
                self.store.save_run(run.model_copy(update=_STOPPED_OUTCOME._asdict()))
            raise
        with self._records_lock:
            self._register_run(run)
        if save_failure := await self._record_run(run, work, recorder):
            raise StoreError(save_failure.reason)  # not `run.error`: a later retry may still save the run
        return run

    def save_checkpoint(self, run: Run) -> None:
        """Store an active run's progress now, without waiting for the next periodic checkpoint."""
        self._recorders[run.id].save()
        self.notify_change()

    def _raise_if_active(self, run_id: str) -> None:
        if run_id in self._active_runs and self._active_runs[run_id].status in ACTIVE_STATUSES:
            raise UserError("This run is already running. Wait for it, or stop it.")

    def _register_run(self, run: Run) -> None:
        run.status, run.error, run.finished = "running", None, None
        self._active_runs[run.id] = run
        self._pending_saves.discard(run.id)
        self.notify_change()

    async def _execute_started_run(self, run: Run, work: Work[Run]) -> Run:
        await self._record_run(run, work, self._create_recorder(run))
        return run

    def _create_recorder(self, run: Run) -> RunRecorder:
        return RunRecorder(run, self.store, self.policy, self.notify_change)

    async def _record_run(self, run: Run, work: Work[Run], recorder: RunRecorder) -> _SaveFailure | None:
        async def execute_with_recorder() -> Status | None:
            CALL_OBSERVER.set(recorder)
            REJECTION_CACHE.set(self.rejection_cache)
            with self.policy.trace_run(run):
                self._recorders[run.id] = recorder
                try:
                    return await work(run)
                finally:
                    del self._recorders[run.id]
                    await recorder.cancel_active_calls()

        def build_final_update() -> RunUpdate:
            run.finished = run.finished or (_get_last_timestamp(run) if run.recorded else time.time())
            for step in run.steps:
                if step.status in ACTIVE_STATUSES:
                    step.status, step.finished = "stopped", run.finished
            return recorder.build_update(**outcome._asdict())

        def finalize_run() -> None:
            if not is_saved:
                self.store.save_runs([build_final_update()])
            del self._active_runs[run.id]

        outcome, is_saved = _STOPPED_OUTCOME, False
        try:
            outcome = await self._await_outcome(run.id, execute_with_recorder())
            if outcome != _STOPPED_OUTCOME:  # a stopped run is stored below, without the delay of a group commit
                with suppress(Exception):  # `finalize_run` then tries again, and its error is reported
                    await self._group_committer.save_run(build_final_update())
                    is_saved = True
        finally:
            save_failure = self._save_final_status(run, outcome, finalize_run)
        return save_failure

    async def _execute_job(self, job: Job, work: Work[Job]) -> Job:
        def finalize_job() -> None:
            # Reload the job, since the user may have renamed it while it was running.
            stored_job = self.store.get_job(job.id, with_data=False) or job
            self.store.save_job(stored_job.model_copy(update=outcome._asdict()), with_data=False)
            del self._active_jobs[job.id]

        outcome = _STOPPED_OUTCOME
        try:
            outcome = await self._await_outcome(job.id, work(job))
        finally:
            self._save_final_status(job, outcome, finalize_job)
        return job

    async def _await_outcome(self, record_id: str, coroutine: Coroutine[Any, Any, Status | None]) -> _Outcome:
        """Run `coroutine` as a task that `stop` can cancel. Raise only if the calling task is cancelled."""
        task = self._tasks[record_id] = asyncio.create_task(coroutine)
        try:
            return _Outcome(await task or "ok")
        except asyncio.CancelledError:
            if (current_task := asyncio.current_task()) and current_task.cancelling():
                raise
            return _STOPPED_OUTCOME
        except Exception as error:
            return _Outcome(error.status if isinstance(error, ModelCallError) else "error", _describe_error(error))
        finally:
            del self._tasks[record_id]

    def _save_final_status(
        self, record: Run | Job, outcome: _Outcome, finalize: Callable[[], None]
    ) -> _SaveFailure | None:
        def save_record() -> None:
            finalize()
            # Set last, so that a thread that observes the final status also finds it in the store.
            record.error, record.status = outcome.error, outcome.status
            self.notify_change()

        try:
            save_record()
        except Exception as error:  # the record stays in memory, so that the user can still read it
            save_failure = _SaveFailure(_describe_error(error))
            error_message = f"The result could not be saved. {save_failure.reason}"
            with self._records_lock:
                if isinstance(error, StoreError):  # first, so that the store reports the error once the status does
                    self._pending_saves.add(record.id, save_record, error_message)
                record.error, record.status = error_message, "error"
            self.notify_change()
            return save_failure
        return None

    async def _cancel_tasks(self, record_id: str) -> None:
        await self._group_committer.flush()  # a run becomes active after its first commit
        task_ids = [record_id, *(run.id for run in self.list_active_runs(record_id))]
        if tasks := [self._tasks[task_id] for task_id in task_ids if task_id in self._tasks]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=STOP_TIMEOUT_SECONDS)
        await self._group_committer.flush()


def _describe_error(error: Exception) -> str:
    """Return a message for the user. An unexpected error is logged, and only its type is shown."""
    if isinstance(error, UserError):
        return str(error)
    logger.error("A run or job raised an unexpected error", exc_info=error)
    return f"Internal error in Turnscope ({type(error).__name__}). See its log for the traceback."


def _get_last_timestamp(run: Run) -> float:
    return max([run.created, *(step.finished or step.started for step in run.steps)])
