"""Execution of a comparison's cells and their model-graded checks as one batch job."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import override
from weakref import WeakValueDictionary

from langchain_core.messages import BaseMessage

from turnscope.comparison import cell_execution, model_graded_checks, reuse
from turnscope.comparison.checks import MODEL_GRADED_CHECKS
from turnscope.comparison.file_references import reject_file_references
from turnscope.comparison.job_data import COMPARE_JOB, Cell, CellResult, ComparisonJobData
from turnscope.comparison.preparation import PreparedComparison, format_title, prepare_comparison
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite_normalization import replace_columns
from turnscope.errors import UserError
from turnscope.jobs.batch import BatchRunner
from turnscope.jobs.budget import Budget
from turnscope.jobs.cost_bounds import estimate_billed_cost
from turnscope.models.concurrency import get_concurrency_limit
from turnscope.models.model_step import Attempt, ModelStep
from turnscope.models.spec import ModelSpec
from turnscope.status import Status
from turnscope.storage.records import Job, Run
from turnscope.workspaces.workspace import Workspace

# A column index, or a single cell.
type StopTarget = int | Cell

MAX_CONCURRENT_JUDGE_CALLS = 16

# Keyed by job id. An entry disappears when the job's work releases its runner.
_active_runners: WeakValueDictionary[str, ComparisonRunner] = WeakValueDictionary()


class ComparisonRunner(BatchRunner[Cell]):
    """Runs cells. `on_cell_finished` receives each cell's run after its model-graded checks."""

    def __init__(
        self,
        workspace: Workspace,
        comparison: PreparedComparison,
        job: Job,
        on_cell_finished: Callable[[Run], object] = lambda run: None,
    ) -> None:
        self.result_index = ResultIndex(workspace.store, job.id, comparison.job_data)
        specs = [*comparison.column_specs, *filter(None, [comparison.grading_models.judge])]
        max_cost = comparison.job_data.max_cost
        budget = None if max_cost is None else Budget(max_cost, specs)
        if budget:
            budget.add_previous_runs(workspace.store, self.result_index.runs.values())
            cell_runs = (run for run in self.result_index.runs.values() if Cell.from_key(run.key))
            budget.add_previous_cost(sum(COMPARE_JOB.read_run_data(run).embedding_cost for run in cell_runs))
        super().__init__(workspace.worker, job, specs, budget)
        self.stopped_targets: set[StopTarget] = set()
        self._workspace, self._comparison, self._on_cell_finished = workspace, comparison, on_cell_finished
        self.force_rerun = False  # whether to call the model even for cells that have an answer
        self._request_hashes: dict[Cell, str] = {}
        self._grading_semaphore = asyncio.Semaphore(MAX_CONCURRENT_JUDGE_CALLS)

    @override
    def get_unfinished_items(self) -> list[Cell]:
        return self.result_index.get_unfinished_cells()

    @override
    def get_retryable_items(self) -> list[Cell]:
        return self.result_index.get_retryable_cells()

    @override
    def get_spec(self, item: Cell) -> ModelSpec:
        return self._comparison.column_specs[item.column_index]

    @override
    async def process_items(self, items: Iterable[Cell]) -> None:
        """Run `items`. A cell that lacks only a model-graded verdict keeps its answer."""
        # Sequential models run column by column, so that each is loaded once.
        is_column_sequential = [
            get_concurrency_limit(spec.provider).max_concurrent == 1 and not self._comparison.job_data.conversation
            for spec in self._comparison.column_specs
        ]
        self._request_hashes = await asyncio.to_thread(reuse.compute_request_hashes, self._comparison)
        store, reusable_run_ids = self._workspace.store, {}
        if self._comparison.job_data.reuse and not self.force_rerun:
            reusable_run_ids = await asyncio.to_thread(reuse.find_reusable_runs, store, self._request_hashes)
        unanswered_cells = []
        for cell in sorted(
            items, key=lambda cell: cell.column_index if is_column_sequential[cell.column_index] else -1
        ):
            entry = self.result_index.cells.get(cell)
            if entry and entry.run.status == "ok" and not self.force_rerun:
                self.start_follow_up(functools.partial(self._grade_cell, cell, entry.run.id))
            elif not entry and cell in reusable_run_ids and (source_run := store.get_run(reusable_run_ids[cell])):
                run = await reuse.copy_run(self._comparison, cell, source_run, self.job.id)
                store.save_run(run)
                self.worker.notify_change()
                self._finish_cell(cell, run)
                await asyncio.sleep(0)
            else:
                unanswered_cells.append(cell)
        await super().process_items(unanswered_cells)

    @override
    async def process_item(self, item: Cell) -> None:
        if self._is_stopped(item):
            return
        case = self._comparison.column_cases[item.column_index][item.case_index]
        config = self._comparison.cell_configs[item.column_index][item.case_index]
        history = self._load_history(item) if self._comparison.job_data.conversation else []
        run = Run(
            kind="compare",
            job=self.job.id,
            key=item.key,
            title=format_title(case.input_text[:200]),
            model=config.spec.name,
            messages=cell_execution.build_input_messages(case, config.system, history),
        )

        async def execute_unless_stopped(run: Run) -> Status | None:
            if self._is_stopped(item):  # stopped while it was queued
                return "stopped"
            await cell_execution.execute_cell(self._workspace, config, case, run, self._request_hashes.get(item, ""))
            return None

        await self.execute_run(config.spec, run, execute_unless_stopped)
        self._finish_cell(item, run)

    @override
    async def get_final_status(self) -> Status | None:
        await asyncio.to_thread(self.result_index.refresh)
        return "stopped" if self.get_unfinished_items() else None

    @override
    def _submit_job(self, items: Sequence[Cell]) -> str:
        job_id = super()._submit_job(items)
        _active_runners[job_id] = self
        return job_id

    def _finish_cell(self, cell: Cell, run: Run) -> None:
        if COMPARE_JOB.read_run_data(run).has_pending_checks:
            self.start_follow_up(functools.partial(self._grade_cell, cell, run.id))
        else:
            self._on_cell_finished(run)

    def _is_stopped(self, cell: Cell) -> bool:
        return cell in self.stopped_targets or cell.column_index in self.stopped_targets

    def _load_history(self, cell: Cell) -> list[BaseMessage]:
        """Return the column's conversation before `cell`, omitting the turns that received no text."""
        for turn_index in reversed(range(cell.case_index)):
            entry = self.result_index.cells.get(Cell(turn_index, cell.column_index))
            run = entry and self._workspace.store.get_run(entry.run.id)
            if run and (history := cell_execution.get_history_after_turn(run)):
                # Drop the column's system message, which may have changed, but keep that of the first case.
                first_messages = self._comparison.suite.cases[0].messages[:1]
                system_messages = [message for message in first_messages if message.type == "system"]
                return [*system_messages, *(history[1:] if history[0].type == "system" else history)]
        return []

    @asynccontextmanager
    async def _meter_embeddings(
        self, run: Run, result: CellResult, spec: ModelSpec, texts: list[str]
    ) -> AsyncIterator[None]:
        """Apply the job's and the workspace's limits to embeddings, which are not steps of any run."""
        step = ModelStep(model=spec.name, provider_kind=spec.provider.kind, options={"input": texts})
        try:
            async with (
                self._budget.reserve_call(spec, step) if self._budget else nullcontext(),
                self._workspace.acquire_call_slot(run, spec, step),
            ):
                step.attempts.append(Attempt())
                yield
        finally:
            result.embedding_cost += estimate_billed_cost(spec, step)
            self._workspace.record_call_cost(spec, step)
            if self._budget:
                self._budget.record_call(spec, step)

    async def _grade_cell(self, cell: Cell, run_id: str) -> None:
        """Evaluate the cell's model-graded checks that have no verdict yet."""
        async with self._grading_semaphore:
            if self._is_stopped(cell) or not (run := self._workspace.store.get_run(run_id)):
                return
            case, result = (
                self._comparison.column_cases[cell.column_index][cell.case_index],
                COMPARE_JOB.read_run_data(run),
            )
            answer = cell_execution.get_answer(run, case)
            judge, embedder = self._comparison.grading_models.judge, self._comparison.grading_models.embedder
            undecided_checks = {name for name, verdict in result.checks.items() if verdict.passed is None}
            if "python" in undecided_checks:
                result.checks["python"] = await model_graded_checks.check_with_python(
                    self._comparison.python_checks, case, answer
                )
            if embedder and "close_to" in undecided_checks:
                meter_embeddings = functools.partial(self._meter_embeddings, run, result)
                result.checks["close_to"] = await model_graded_checks.check_similarity(
                    embedder, case.checks["close_to"], answer, meter_embeddings
                )
                if result.embedding_cost:  # saved now, because the spending cap can reject the judge's call
                    result.checks["close_to"].grading_hash = self._comparison.grading_models.compute_grading_hash(
                        "close_to", case
                    )
                    COMPARE_JOB.write_run_data(run, result)
                    self._workspace.store.save_run(run, [])
            if judge and "rubric" in undecided_checks:
                result.checks["rubric"] = await model_graded_checks.check_rubric(
                    self._workspace, judge, case, run, answer, self.execute_run
                )
            for name in undecided_checks & set(MODEL_GRADED_CHECKS):
                result.checks[name].grading_hash = self._comparison.grading_models.compute_grading_hash(name, case)
            COMPARE_JOB.write_run_data(run, result)
            self._workspace.store.save_run(run, [])
            self.worker.notify_change()
            self._on_cell_finished(run)


def start_comparison(
    workspace: Workspace,
    job_data: ComparisonJobData,
    job: Job | None = None,
    cells: Sequence[Cell] | None = None,
    *,
    idempotency_key: Hashable | None = None,
    force_rerun: bool = False,
) -> Job:
    """Start a new job, or resume `job` with `job_data`. `cells` defaults to every unfinished cell.

    With `force_rerun`, each of `cells` calls its model again, even if it has an answer.
    """
    if not job and not job_data.conversation:
        reject_file_references(replace_columns(job_data.suite, job_data.columns))
    comparison = prepare_comparison(workspace, job_data)
    for spec in comparison.all_specs:
        if spec.needs_download:
            raise UserError(f"{spec.name} is not on this machine yet. Download it on the Models page first.")
    if job:
        job = job.model_copy()
        COMPARE_JOB.write_job_data(job, job_data)
    runner = ComparisonRunner(workspace, comparison, job or comparison.create_job())
    runner.force_rerun = force_rerun
    return runner.start(runner.get_unfinished_items() if cells is None else cells, idempotency_key)


def get_stopped_targets(job_id: str) -> set[StopTarget] | None:
    """Return the stopped columns and cells of a running job, or None if this process is not running it."""
    return runner.stopped_targets if (runner := _active_runners.get(job_id)) else None


def stop_target(workspace: Workspace, job_id: str, target: StopTarget) -> None:
    """Stop one column or cell, whether it is running or queued. The others continue."""
    if runner := _active_runners.get(job_id):
        runner.stopped_targets.add(target)
    for run in workspace.worker.list_active_runs(job_id):
        if (cell := Cell.from_key(run.key)) and target in (cell, cell.column_index):
            workspace.worker.stop(run.id)
