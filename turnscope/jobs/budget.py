"""The spending cap of a batch job. An unknown cost is never counted as zero."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

from turnscope.errors import UserError
from turnscope.jobs.cost_bounds import calculate_token_cost, count_max_input_tokens, estimate_billed_cost
from turnscope.jobs.spending_cap import BudgetExceededError, RetryableBudgetError, SpendingCap
from turnscope.jobs.worker import Work, Worker
from turnscope.models import pricing
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import CALL_OBSERVER, CallObserver, ModelStep
from turnscope.models.spec import ModelSpec
from turnscope.status import Status
from turnscope.storage.records import Run, RunSummary
from turnscope.storage.store import Store


def was_billed(run: Run) -> bool:
    """Return whether the server accepted any request of `run`."""
    return any(attempt.http_status == 200 for step in run.model_steps for attempt in step.attempts)


def is_metered(spec: ModelSpec) -> bool:
    """Return whether `spec` has a price. Raises UserError if it has none and is not a local model."""
    if pricing.is_free(spec):
        return False
    if calculate_token_cost(spec, 1, 1) is not None:
        return True
    raise UserError(
        f"{spec.name} has no known price, so the spending cap cannot be enforced. "
        "Set its price on the Models page, or remove the cap."
    )


class Budget:
    """Executes a job's runs so that their calls cost at most `max_cost` in total."""

    def __init__(self, max_cost: float, specs: Iterable[ModelSpec]) -> None:
        self._max_cost, self._total_cost = max_cost, 0.0
        self._metered_specs = {spec.name: spec for spec in specs if is_metered(spec)}
        self._spending_cap = SpendingCap(lambda: self._total_cost, self._create_error)
        self._first_run_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reports_usage_by_model: dict[str, bool] = {}  # set once a model has completed a response
        self._default_limit_factors: dict[str, int] = {}  # by run key
        self._min_rejected_input_tokens: dict[str, int] = {}  # by model: a run this large is no longer started

    def add_previous_runs(self, store: Store, runs: Iterable[RunSummary]) -> None:
        for run_summary in runs:
            if not (spec := self._metered_specs.get(run_summary.model)):
                continue
            if run_summary.totals.cost is not None and (run_summary.status == "ok" or run_summary.is_reused):
                self._total_cost += run_summary.totals.cost
            elif run := store.get_run(run_summary.id):
                self._total_cost += sum(estimate_billed_cost(spec, step) for step in run.model_steps)
                # Without a cap, a call is saved only after it starts.
                if run.status == "interrupted" and not run.model_steps:
                    self._total_cost += calculate_token_cost(spec, count_max_input_tokens(run.messages, {}), 0) or 0

    def add_previous_cost(self, cost: float) -> None:
        """Count `cost`, which an earlier attempt at the job spent outside any run."""
        self._total_cost += cost

    async def execute_run(self, worker: Worker, run: Run, work: Work[Run]) -> None:
        """Execute `run`. Raises BudgetExceededError if the cap prevents it from starting or finishing."""
        if run.model not in self._metered_specs:
            await worker.execute_run(run, work)
            return
        budget_errors: list[BudgetExceededError] = []
        input_tokens = count_max_input_tokens(run.messages, {})

        async def execute_metered(run: Run) -> Status | None:
            if observer := CALL_OBSERVER.get():
                CALL_OBSERVER.set(_MeteringObserver(observer, self, worker, run, budget_errors))
            try:
                status = await work(run)
            except ModelCallError:
                if not budget_errors:
                    raise
            if budget_errors:  # also if `work` continued without the rejected call
                raise budget_errors[0]
            return status

        async with AsyncExitStack() as exit_stack:
            # A model's runs are sequential until one shows that it reports usage.
            await exit_stack.enter_async_context(self._first_run_locks[run.model])
            if run.model in self._reports_usage_by_model:
                await exit_stack.aclose()
                if not self._reports_usage_by_model[run.model]:
                    raise BudgetExceededError(
                        f"{run.model} does not report token usage, so the spending cap cannot be enforced. "
                        "Remove the cap to continue."
                    )
            if input_tokens >= self._min_rejected_input_tokens.get(run.model, math.inf):
                raise self._create_error()
            await worker.execute_run(run, execute_metered)
        if budget_errors:
            if isinstance(budget_errors[0], RetryableBudgetError):
                self._default_limit_factors[run.key] = 2 * self._default_limit_factors.get(run.key, 1)
            else:
                previous_tokens = self._min_rejected_input_tokens.get(run.model, input_tokens)
                self._min_rejected_input_tokens[run.model] = min(input_tokens, previous_tokens)
            raise budget_errors[0]

    @asynccontextmanager
    async def reserve_call(self, spec: ModelSpec, step: ModelStep | None, run_key: str = "") -> AsyncIterator[None]:
        """Enclose one call. `record_call` must follow, with nothing awaited in between."""
        is_priced = calculate_token_cost(spec, 1, 1) is not None
        default_limit_factor = self._default_limit_factors.get(run_key, 1)
        async with (
            self._spending_cap.reserve_call(self._max_cost, spec, step, default_limit_factor)
            if is_priced
            else nullcontext()
        ):
            yield

    def record_call(self, spec: ModelSpec, step: ModelStep) -> None:
        self._total_cost += estimate_billed_cost(spec, step)
        if step.finish_reason is not None:
            self._reports_usage_by_model[spec.name] = step.cost is not None

    def _create_error(self) -> BudgetExceededError:
        return BudgetExceededError(
            f"Up to ${self._total_cost:.4g} is spent. The remaining runs need a cap above ${self._max_cost:g}."
        )


class _MeteringObserver:
    """Applies a budget to the calls of one run, and appends each of its rejections to `budget_errors`."""

    def __init__(
        self, observer: CallObserver, budget: Budget, worker: Worker, run: Run, budget_errors: list[BudgetExceededError]
    ) -> None:
        self._observer, self._budget, self._worker, self._run, self._budget_errors = (
            observer,
            budget,
            worker,
            run,
            budget_errors,
        )
        self._active_steps: dict[object, ModelStep] = {}  # keyed by the calling task

    def on_call_start(self, step: ModelStep) -> None:
        self._active_steps[asyncio.current_task()] = step
        self._observer.on_call_start(step)

    @asynccontextmanager
    async def acquire_call_slot(self, spec: ModelSpec) -> AsyncIterator[None]:
        step = self._active_steps.pop(asyncio.current_task(), None)
        try:
            async with self._budget.reserve_call(spec, step, self._run.key), self._observer.acquire_call_slot(spec):
                self._worker.save_checkpoint(self._run)  # so that the reservation still counts if the process is killed
                yield
        except BudgetExceededError as error:
            self._budget_errors.append(error)
            raise

    def on_call_update(self) -> None:
        self._observer.on_call_update()

    def on_call_end(self, spec: ModelSpec, step: ModelStep) -> None:
        self._budget.record_call(spec, step)
        self._observer.on_call_end(spec, step)
