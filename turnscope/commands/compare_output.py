"""What `turnscope compare` prints: a JSON record for each cell, and a summary on standard error."""

from collections import Counter, deque

from turnscope.commands import output_files
from turnscope.commands.progress_display import print_status
from turnscope.comparison import exports, summary_formatting
from turnscope.comparison.baseline import BaselineComparison
from turnscope.comparison.job_data import Cell
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.score_grid import ScoreGrid
from turnscope.comparison.suite import Suite
from turnscope.comparison.summary import ComparisonSummary
from turnscope.json_values import JsonObject
from turnscope.storage.records import Run

MAX_LISTED_CASE_IDS = 30


class OrderedRecordPrinter:
    """Prints cell records in suite order, each as soon as all earlier cells are finished.

    It adds each outcome to `grid`, which `baseline` reads.
    """

    def __init__(self, suite: Suite, grid: ScoreGrid, baseline: BaselineComparison | None, cells: list[Cell]) -> None:
        self._suite, self._grid, self._baseline = suite, grid, baseline
        self._unprinted_cells = deque(cells)
        self._pending_repeat_counts = Counter(cell[:2] for cell in cells)
        self._buffered_records: dict[Cell, JsonObject] = {}
        self.outcome_counts: Counter[str] = Counter()

    def add_run(self, run: Run) -> None:
        if cell := Cell.from_key(run.key):
            record = exports.build_cell_record(self._suite, self._grid, cell, run)
            self._grid.outcomes.setdefault(cell[:2], {})[cell.repeat_index] = record["outcome"]
            self._buffered_records[cell] = record
            self._pending_repeat_counts[cell[:2]] -= 1
            self.outcome_counts[record["outcome"]] += 1

    def print_records(self, skip_unfinished: bool = False) -> int:
        """Print the records that are next in order, and return the number of finished cells."""
        while self._unprinted_cells and (skip_unfinished or self._is_ready(self._unprinted_cells[0])):
            if record := self._buffered_records.pop(cell := self._unprinted_cells.popleft(), None):
                output_files.print_json_line(exports.add_change(record, cell, self._baseline))
        return self.outcome_counts.total()

    def _is_ready(self, cell: Cell) -> bool:
        """Return whether the record of `cell` is final. Its change depends on the other repeats."""
        return cell in self._buffered_records and not (self._baseline and self._pending_repeat_counts[cell[:2]])


def print_summary(result_index: ResultIndex, summary: ComparisonSummary, outcome_counts: Counter[str]) -> None:
    counts_text = ", ".join(f"{count:,} {outcome}" for outcome, count in outcome_counts.most_common())
    print_status(f"Cells: {counts_text or 'none'}.")
    if result_index.job_data.reuse:
        print_status(f"Reused {len(result_index.reused_cells):,} of {result_index.job_data.cell_count:,} cells.")
    for column in summary.columns:
        if column.passes_by_case:
            print_status(f"{column.label}: pass rate {summary_formatting.format_pass_rate(column)}.")
        for name, reason in column.ignored_settings.items():
            print_status(f"{column.label}: {name} was ignored. {reason}")
    if any(pair.case_count for pair in summary.pairs):
        print_status(summary.conclusion)


def print_changes(baseline: BaselineComparison) -> None:
    changed_cells = {
        "Regressed": baseline.list_changed_cells("regressed"),
        "Fixed": baseline.list_changed_cells("fixed"),
    }
    for change in baseline.summarize_columns():
        print_status(f"Baseline: {change.description}")
        for title, cells in changed_cells.items():
            _print_case_ids(
                f"  {title}",
                [baseline.grid.cases[cell.case_index].id for cell in cells if cell.column_index == change.column_index],
            )
    _print_case_ids("Cases of the baseline that are no longer in the suite", baseline.removed_case_ids)


def _print_case_ids(title: str, case_ids: list[str]) -> None:
    if case_ids:
        omitted_count = len(case_ids) - MAX_LISTED_CASE_IDS
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        print_status(f"{title}: {', '.join(case_ids[:MAX_LISTED_CASE_IDS])}{suffix}")
