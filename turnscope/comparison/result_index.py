"""In-memory index of a comparison's stored results, refreshed incrementally."""

from collections.abc import Iterator
from typing import NamedTuple

from turnscope.comparison.job_data import COMPARE_JOB, Cell, CellResult, ComparisonJobData, Outcome, get_outcome
from turnscope.storage.records import RunSummary
from turnscope.storage.store import Store


class CellEntry(NamedTuple):
    run: RunSummary
    result: CellResult
    outcome: Outcome

    @classmethod
    def from_run(cls, run: RunSummary) -> CellEntry:
        result = COMPARE_JOB.read_run_data(run)
        return cls(run, result, get_outcome(run, result))

    @property
    def answer_cost(self) -> float | None:
        """What the answer cost to generate, in this job or, if it is reused, in an earlier one."""
        return self.result.original_cost if self.run.is_reused else self.run.totals.cost

    @property
    def has_response(self) -> bool:
        """Whether a server accepted a request of the run, or of the run that it reuses."""
        return self.result.billed or self.run.is_reused

    @property
    def is_done(self) -> bool:
        return self.outcome != "unfinished" and not self.result.has_pending_checks


class ResultIndex:
    """`cells` has the latest run of each cell. `runs` has every run, including retries and judges, for cost totals."""

    def __init__(self, store: Store, job_id: str, job_data: ComparisonJobData) -> None:
        self.store, self.job_id, self.job_data = store, job_id, job_data
        self.cells: dict[Cell, CellEntry] = {}
        self.runs: dict[str, RunSummary] = {}
        self._fingerprints: dict[str, int] = {}
        self.refresh()

    def refresh(self) -> None:
        fingerprints = self.store.get_run_fingerprints(self.job_id)
        changed_ids = [
            run_id for run_id, fingerprint in fingerprints.items() if self._fingerprints.get(run_id) != fingerprint
        ]
        if not changed_ids:
            return
        for run in self.store.list_runs_by_id(changed_ids):
            is_new, self.runs[run.id] = run.id not in self.runs, run
            if (cell := Cell.from_key(run.key)) and (is_new or self.cells[cell].run.id == run.id):
                self.cells[cell] = CellEntry.from_run(run)
        self._fingerprints = fingerprints

    @property
    def done_count(self) -> int:
        return sum(entry.is_done for entry in self.cells.values())

    @property
    def reused_cells(self) -> list[Cell]:
        return sorted(cell for cell, entry in self.cells.items() if entry.run.is_reused)

    def is_done(self, cell: Cell) -> bool:
        return cell in self.cells and self.cells[cell].is_done

    def iter_repeats(self, case_index: int, column_index: int) -> Iterator[CellEntry]:
        return filter(
            None,
            (
                self.cells.get(Cell(case_index, column_index, repeat_index))
                for repeat_index in range(self.job_data.repeat)
            ),
        )

    def get_unfinished_cells(self) -> list[Cell]:
        return [cell for cell in self.job_data.list_cells() if not self.is_done(cell)]

    def get_retryable_cells(self) -> list[Cell]:
        """Return the cells where a provider or judge failed. Retrying wrong answers would inflate the pass rate."""
        retryable_outcomes = ("provider error", "unjudged")
        return sorted(
            cell for cell, entry in self.cells.items() if entry.is_done and entry.outcome in retryable_outcomes
        )
