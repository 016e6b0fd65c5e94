"""What changed against a baseline, which is another run of the suite or one column of the same run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from turnscope.comparison.job_data import Cell, Outcome
from turnscope.comparison.score_grid import ScoreGrid, match_cases, match_columns
from turnscope.comparison.statistics import SIGNIFICANCE_LEVEL, apply_holm_correction, compute_sign_test_p_value
from turnscope.comparison.summary import format_p_value

type Change = Literal["regressed", "fixed", "same", "new"]

CHANGES: tuple[Change, ...] = ("regressed", "fixed", "same", "new")
# The success and failure outcomes of a case with checks, and of a case without.
OUTCOME_SCALES: tuple[tuple[Outcome, Outcome], ...] = (("passed", "failed"), ("answered", "bad ending"))


@dataclass(frozen=True)
class ColumnChange:
    """One column against its baseline. `case_counts` counts each case that has a verdict once."""

    column_index: int
    label: str
    baseline_label: str | None  # None if the baseline has no such column
    case_counts: Counter[Change]
    p_value: float  # of the sign test, Holm-adjusted for the number of columns

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def description(self) -> str:
        if self.baseline_label is None:
            return f"{self.label} is not in the baseline."
        name = self.label if self.label == self.baseline_label else f"{self.label} against {self.baseline_label}"
        regressed_count, fixed_count = self.case_counts["regressed"], self.case_counts["fixed"]
        counts_text = ", ".join(
            f"{self.case_counts[change]:,} {change}"
            for change in CHANGES
            if change != "new" or self.case_counts[change]
        )
        if not regressed_count and not fixed_count:
            return f"{name}: {counts_text}."
        direction = "worse" if regressed_count > fixed_count else "better"
        assessment = (
            f"It is {direction} by more than noise" if self.is_significant else "The net change is within noise"
        )
        return f"{name}: {counts_text}. {assessment} ({format_p_value(self.p_value)})."


@dataclass(frozen=True)
class BaselineComparison:
    """`case_matches` and `column_matches` map the indexes of `grid` to those of `baseline_grid`."""

    grid: ScoreGrid
    baseline_grid: ScoreGrid
    case_matches: dict[int, int]
    column_matches: dict[int, int]
    compared_column_indexes: list[int]

    def get_baseline_cell(self, case_index: int, column_index: int) -> Cell | None:
        """Return the first repeat of the baseline's matching case and column."""
        if case_index in self.case_matches and column_index in self.column_matches:
            return Cell(self.case_matches[case_index], self.column_matches[column_index])
        return None

    def get_case_change(self, case_index: int, column_index: int) -> Change | None:
        """Compare the fractions of repeats that passed. Return None if the case has no verdict in this run."""
        baseline_cell = self.get_baseline_cell(case_index, column_index)
        baseline_outcomes = self.baseline_grid.outcomes.get(baseline_cell[:2], {}) if baseline_cell else {}
        for scale in OUTCOME_SCALES:
            if (
                score := _compute_score(self.grid.outcomes.get((case_index, column_index), {}).values(), scale)
            ) is not None:
                if (baseline_score := _compute_score(baseline_outcomes.values(), scale)) is None:
                    return "new"
                return "regressed" if score < baseline_score else "fixed" if score > baseline_score else "same"
        return None

    def get_cell_change(self, cell: Cell) -> Change:
        """Return the change of one repeat: in a regressed case, the failed repeats are the regressed cells."""
        change = self.get_case_change(cell.case_index, cell.column_index)
        if change == "new" or not self.get_baseline_cell(cell.case_index, cell.column_index):
            return "new"
        outcome = self.grid.outcomes.get((cell.case_index, cell.column_index), {}).get(cell.repeat_index)
        if change == "regressed" and any(outcome == failure_outcome for _, failure_outcome in OUTCOME_SCALES):
            return "regressed"
        if change == "fixed" and any(outcome == success_outcome for success_outcome, _ in OUTCOME_SCALES):
            return "fixed"
        return "same"

    def list_changed_cells(self, change: Change) -> list[Cell]:
        """Return one cell for each case and column with `change`: the first repeat that shows it."""
        return [
            next(
                cell
                for repeat_index in sorted(outcomes)
                if self.get_cell_change(cell := Cell(case_index, column_index, repeat_index)) == change
            )
            for (case_index, column_index), outcomes in sorted(self.grid.outcomes.items())
            if column_index in self.compared_column_indexes and self.get_case_change(case_index, column_index) == change
        ]

    def summarize_columns(self) -> list[ColumnChange]:
        change_counts = {
            column_index: Counter(
                filter(
                    None, (self.get_case_change(case_index, column_index) for case_index in range(len(self.grid.cases)))
                )
            )
            for column_index in self.compared_column_indexes
        }
        tested_indexes = [
            column_index for column_index in self.compared_column_indexes if column_index in self.column_matches
        ]
        raw_p_values = [
            compute_sign_test_p_value(change_counts[column_index]["fixed"], change_counts[column_index]["regressed"])
            for column_index in tested_indexes
        ]
        p_values = dict(zip(tested_indexes, apply_holm_correction(raw_p_values), strict=True))
        return [
            ColumnChange(
                column_index,
                self.grid.columns[column_index].label,
                self.baseline_grid.columns[self.column_matches[column_index]].label
                if column_index in p_values
                else None,
                change_counts[column_index],
                p_values.get(column_index, 1.0),
            )
            for column_index in self.compared_column_indexes
        ]

    @property
    def removed_case_ids(self) -> list[str]:
        """The ids of the baseline's cases that this run does not have."""
        matched_indexes = set(self.case_matches.values())
        return [case.id for index, case in enumerate(self.baseline_grid.cases) if index not in matched_indexes]


def compare_with_run(grid: ScoreGrid, baseline_grid: ScoreGrid) -> BaselineComparison:
    case_matches, column_matches = (
        match_cases(grid.cases, baseline_grid.cases),
        match_columns(grid.columns, baseline_grid.columns),
    )
    return BaselineComparison(grid, baseline_grid, case_matches, column_matches, list(range(len(grid.columns))))


def compare_with_column(grid: ScoreGrid, baseline_column_index: int) -> BaselineComparison:
    column_indexes = [
        column_index for column_index in range(len(grid.columns)) if column_index != baseline_column_index
    ]
    case_matches = {case_index: case_index for case_index in range(len(grid.cases))}
    return BaselineComparison(
        grid, grid, case_matches, dict.fromkeys(column_indexes, baseline_column_index), column_indexes
    )


def _compute_score(outcomes: Iterable[Outcome], scale: tuple[Outcome, Outcome]) -> float | None:
    scores = [outcome == scale[0] for outcome in outcomes if outcome in scale]
    return fmean(scores) if scores else None
