"""Execution of many items as one job, with resume, retry, a circuit breaker and an optional budget."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import suppress

from turnscope.errors import UserError
from turnscope.jobs import model_calls
from turnscope.jobs.budget import Budget
from turnscope.jobs.idempotency import DOUBLE_CLICK_SECONDS
from turnscope.jobs.spending_cap import BudgetExceededError, RetryableBudgetError
from turnscope.jobs.worker import Work, Worker
from turnscope.models.spec import ModelSpec
from turnscope.status import ACTIVE_STATUSES, Status
from turnscope.storage.records import Job, Run
from turnscope.storage.store import Store

# An item whose latest run has one of these statuses has no result, and runs again when its job is resumed.
UNFINISHED_STATUSES: tuple[Status, ...] = (*ACTIVE_STATUSES, "paused", "interrupted", "stopped")
# This many consecutive runs without a response mean that the server is down or the API key is invalid.
MAX_CONSECUTIVE_FAILURES = 25


class CircuitOpenError(UserError):
    """Raised in place of a request to a model whose provider keeps failing."""


class CircuitBreaker:
    """Counts consecutive failures per provider, and blocks the models that failed once the count reaches the limit.

    Other models of that provider are still tried, because the cause can be a single invalid model name.
    """

    def __init__(self) -> None:
        self._failed_models_by_provider: defaultdict[str, list[str]] = defaultdict(list)
        self._messages_by_model: dict[str, str] = {}

    def is_open(self, spec: ModelSpec) -> bool:
        return spec.name in self._messages_by_model

    def raise_if_open(self, spec: ModelSpec) -> None:
        if self.is_open(spec):
            raise CircuitOpenError(self._messages_by_model[spec.name])

    def record_run(self, spec: ModelSpec, run: Run) -> None:
        if self.is_open(spec):  # the run was already in flight
            return
        failed_models = self._failed_models_by_provider[spec.provider.name]
        if run.status != "error" or run.totals.total_seconds is not None:
            failed_models.clear()
            return
        failed_models.append(spec.name)
        if len(failed_models) >= MAX_CONSECUTIVE_FAILURES:
            model_names = ", ".join(dict.fromkeys(failed_models))
            message = (
                f"Job stopped: {len(failed_models)} consecutive requests to {model_names} failed. "
                f"Last error: {run.error}"
            )
            self._messages_by_model |= dict.fromkeys(failed_models, message)
            failed_models.clear()


class BatchRunner[Item](ABC):
    """Processes the items of one job, concurrently up to each provider's limit.

    An item that the budget or the circuit breaker rejects stays unfinished. The other items continue, and the job
    then ends with that error. `specs` lists every model that is passed to `execute_run`.
    """

    def __init__(self, worker: Worker, job: Job, specs: Sequence[ModelSpec], budget: Budget | None = None) -> None:
        self.worker, self.job = worker, job
        self._specs, self._budget = specs, budget
        self._circuit_breaker = CircuitBreaker()
        self._rejection_error: BudgetExceededError | CircuitOpenError | None = None
        self._task_group = asyncio.TaskGroup()

    @abstractmethod
    def get_unfinished_items(self) -> list[Item]:
        """Return the items that have no result yet."""

    @abstractmethod
    def get_retryable_items(self) -> list[Item]:
        """Return the finished items that failed in a way that a retry can fix."""

    @abstractmethod
    def get_spec(self, item: Item) -> ModelSpec:
        """Return the model that processes `item`."""

    @abstractmethod
    async def process_item(self, item: Item) -> None:
        """Create the run for `item` and pass it to `execute_run`."""

    @abstractmethod
    async def get_final_status(self) -> Status | None:
        """Return the job's status after the selected items are processed, or None for `ok`."""

    @property
    def is_partially_complete(self) -> bool:
        """Whether the job has ended with every item processed, except those of some models whose circuit is open."""
        has_working_model = not all(map(self._circuit_breaker.is_open, self._specs))
        return self.job.status == "error" and isinstance(self._rejection_error, CircuitOpenError) and has_working_model

    def select_items_to_resume(self, retry: bool) -> list[Item]:
        """Return the unfinished items, and also the failed ones if `retry` is set or the job ended with an error.

        A job ends with an error when its server is down, so its failed items can succeed on another attempt.
        """
        include_failures = retry or self.job.status == "error"
        return [*self.get_unfinished_items(), *(self.get_retryable_items() if include_failures else ())]

    def build_work(self, items: Sequence[Item]) -> Work[Job]:
        """Return the work that processes `items`, for `Worker.start_job`."""

        async def run_batch(job: Job) -> Status | None:
            try:
                async with self._task_group:
                    await self.process_items(items)
            except ExceptionGroup as error_group:
                raise error_group.exceptions[0] from None
            if self._rejection_error:
                raise self._rejection_error
            return await self.get_final_status()

        return run_batch

    def start(self, items: Sequence[Item], idempotency_key: Hashable | None = None) -> Job:
        """Start the job in the background. A repeated `idempotency_key` returns the job that it first started."""
        job_id = self.worker.start_once(
            idempotency_key, lambda: self._submit_job(items), ttl_seconds=DOUBLE_CLICK_SECONDS
        )
        return self.worker.get_job(job_id) or self.job

    async def process_items(self, items: Iterable[Item]) -> None:
        await model_calls.run_concurrently_by_provider(((self.get_spec(item), item) for item in items), self._try_item)

    async def execute_run(self, spec: ModelSpec, run: Run, work: Work[Run]) -> Run:
        """Execute one run. Raises BudgetExceededError or CircuitOpenError if it is left unfinished."""
        self._circuit_breaker.raise_if_open(spec)
        await (self._budget.execute_run(self.worker, run, work) if self._budget else self.worker.execute_run(run, work))
        self._circuit_breaker.record_run(spec, run)
        return run

    def start_follow_up(self, follow_up: Callable[[], Awaitable[None]]) -> None:
        """Run `follow_up` as part of the job, without occupying the concurrency slot of the current item."""
        self._task_group.create_task(self._run_with_budget_retry(follow_up))

    async def _run_with_budget_retry(self, operation: Callable[[], Awaitable[None]]) -> None:
        """Await `operation`, retrying on RetryableBudgetError. Record a rejection by the budget or circuit breaker."""
        try:
            while True:
                with suppress(RetryableBudgetError):
                    return await operation()
        except (BudgetExceededError, CircuitOpenError) as error:
            if not isinstance(self._rejection_error, BudgetExceededError) or isinstance(error, BudgetExceededError):
                self._rejection_error = error

    def _submit_job(self, items: Sequence[Item]) -> str:
        self.worker.start_job(self.job, self.build_work(items))
        return self.job.id

    async def _try_item(self, item: Item) -> None:
        spec = self.get_spec(item)

        async def process_unless_circuit_open() -> None:
            self._circuit_breaker.raise_if_open(spec)
            await self.process_item(item)

        await self._run_with_budget_retry(process_unless_circuit_open)
        if all(map(self._circuit_breaker.is_open, self._specs)):
            self._circuit_breaker.raise_if_open(spec)  # no model is left, so the runs in flight are cancelled


def find_previous_job(store: Store, job: Job, retry: bool) -> Job | None:
    """Return the unfinished job with the same `job.key` or, if `retry` is set, the latest one with any status."""
    if not retry:
        return store.find_unfinished_job(job.kind, job.key)
    if not (previous_job := store.find_latest_job(job.kind, job.key)):
        raise UserError("No earlier job has the same inputs and models. Remove --retry.")
    return store.get_job(previous_job.id)


def mark_job_resumable(store: Store, job: Job) -> None:
    """Store a completed job as stopped, so that `find_previous_job` returns it."""
    if job.status == "ok":
        store.save_job(job.model_copy(update={"status": "stopped"}), with_data=False)
