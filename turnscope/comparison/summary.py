"""Per-column statistics and pairwise tests. Each case is one sample, regardless of its number of repeats."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from turnscope.comparison.job_data import JUDGE_RUN_KEY, Outcome
from turnscope.comparison.result_index import CellEntry, ResultIndex
from turnscope.comparison.statistics import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_percentile,
    compute_sign_test_p_value,
    compute_wilson_interval,
)
from turnscope.storage.records import sum_if_known


class Percentiles(NamedTuple):
    median: float | None
    p95: float | None


@dataclass(frozen=True)
class ColumnStatistics:
    """The statistics of one column. `passes_by_case` maps a case index to the result of each scored repeat."""

    label: str
    outcomes: Counter[Outcome]
    grading_error_count: int  # the cells that are unjudged because the judge's or the embedder's provider failed
    passes_by_case: dict[int, list[bool]]
    passed_all_repeats: list[bool]  # one entry for each case with a verdict on every repeat
    field_accuracy: float | None  # the mean fraction of expected fields that match
    first_token_seconds: Percentiles
    total_seconds: Percentiles
    tokens_per_second: float | None
    cost: float | None
    cost_per_pass: float | None
    ignored_settings: dict[str, str]

    @property
    def pass_rate(self) -> float | None:
        return fmean(map(fmean, self.passes_by_case.values())) if self.passes_by_case else None

    @property
    def confidence_interval(self) -> tuple[float, float] | None:
        return None if self.pass_rate is None else compute_wilson_interval(self.pass_rate, len(self.passes_by_case))


class PairwiseComparison(NamedTuple):
    """Two columns compared on the cases where both have a verdict. The leader won more of those cases."""

    leader_index: int
    trailer_index: int
    wins: int
    losses: int
    ties: int
    p_value: float  # Holm-adjusted for the number of pairs
    margin: float

    @property
    def case_count(self) -> int:
        return self.wins + self.losses + self.ties

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL and self.margin > 0


@dataclass(frozen=True)
class ComparisonSummary:
    columns: list[ColumnStatistics]
    pairs: list[PairwiseComparison]
    winner_index: int | None
    conclusion: str
    is_model_judged: bool
    judge_cost: float | None


def summarize_comparison(result_index: ResultIndex) -> ComparisonSummary:
    labels = result_index.job_data.labels
    entries_by_column: list[defaultdict[int, list[CellEntry]]] = [defaultdict(list) for _ in labels]
    for cell, entry in result_index.cells.items():
        entries_by_column[cell.column_index][cell.case_index].append(entry)
    columns = [
        _compute_column_statistics(label, entries_by_case, result_index.job_data.repeat)
        for label, entries_by_case in zip(labels, entries_by_column, strict=True)
    ]
    pairs = compare_pairs(
        {
            (first_index, second_index): [
                _compute_score_difference(passes, second_column.passes_by_case[case_index])
                for case_index, passes in first_column.passes_by_case.items()
                if case_index in second_column.passes_by_case
            ]
            for (first_index, first_column), (second_index, second_column) in combinations(enumerate(columns), 2)
            if first_column.passes_by_case and second_column.passes_by_case
        }
    )
    remaining_count = result_index.job_data.cell_count - result_index.done_count
    winner_index = None if remaining_count else find_winner(pairs)
    judge_runs = [run for run in result_index.runs.values() if run.key == JUDGE_RUN_KEY]
    judge_cost = sum_if_known(run.totals.cost for run in judge_runs if run.totals.total_seconds is not None)
    is_model_judged = any("rubric" in entry.result.checks for entry in result_index.cells.values())
    conclusion = _format_conclusion(columns, pairs, winner_index, remaining_count)
    if winner_index is None and not remaining_count:
        conclusion += _format_trailing_columns(pairs, labels)
    unscored_labels = [column.label for column in columns if not column.passes_by_case]
    if pairs and not remaining_count and unscored_labels:
        conclusion += f" Left out, having no verdicts: {', '.join(unscored_labels)}."
    error_descriptions = [
        f"{column.outcomes['provider error']:,} of {column.outcomes.total():,} cells of {column.label}"
        for column in columns
        if column.passes_by_case and column.outcomes["provider error"]
    ]
    if error_descriptions:
        conclusion += (
            f" Provider errors are not counted against a model, but occurred in {' and '.join(error_descriptions)}."
        )
    return ComparisonSummary(columns, pairs, winner_index, conclusion, is_model_judged, judge_cost)


def _compute_score_difference(first_passes: list[bool], second_passes: list[bool]) -> float:
    """Return the mean difference over the repeats that both columns have.

    A column with fewer repeats, because of provider errors, would otherwise pass all of them more often.
    """
    return fmean(
        first_passed - second_passed for first_passed, second_passed in zip(first_passes, second_passes, strict=False)
    )


def compare_pairs(differences_by_pair: dict[tuple[int, int], list[float]]) -> list[PairwiseComparison]:
    """Run a sign test on each pair's per-case differences, corrected over all pairs because any column could lead."""
    pairs = []
    for (first_index, second_index), differences in differences_by_pair.items():
        win_count = sum(difference > 0 for difference in differences)
        loss_count = sum(difference < 0 for difference in differences)
        tie_count, margin = len(differences) - win_count - loss_count, sum(differences)
        p_value = compute_sign_test_p_value(win_count, loss_count)
        if loss_count > win_count:
            pairs.append(
                PairwiseComparison(second_index, first_index, loss_count, win_count, tie_count, p_value, -margin)
            )
        else:
            pairs.append(
                PairwiseComparison(first_index, second_index, win_count, loss_count, tie_count, p_value, margin)
            )
    return [
        pair._replace(p_value=p_value)
        for pair, p_value in zip(pairs, apply_holm_correction([pair.p_value for pair in pairs]), strict=True)
    ]


def find_winner(pairs: Sequence[PairwiseComparison]) -> int | None:
    """Return the column that is significantly better than every other column in `pairs`, or None."""
    column_count = len({column_index for pair in pairs for column_index in (pair.leader_index, pair.trailer_index)})
    win_counts = Counter(pair.leader_index for pair in pairs if pair.is_significant)
    return next((column_index for column_index, win_count in win_counts.items() if win_count == column_count - 1), None)


def _compute_column_statistics(
    label: str, entries_by_case: dict[int, list[CellEntry]], repeat_count: int
) -> ColumnStatistics:
    entries = [entry for repeat_entries in entries_by_case.values() for entry in repeat_entries]
    passes_by_case = {
        # Skip cells with a pending verdict, which would otherwise count only if another check had failed.
        case_index: [
            entry.outcome == "passed"
            for entry in repeat_entries
            if entry.is_done and entry.outcome in ("passed", "failed")
        ]
        for case_index, repeat_entries in entries_by_case.items()
    }
    answered_entries = [entry for entry in entries if entry.outcome not in ("unfinished", "provider error")]
    totals = [entry.run.totals for entry in answered_entries]
    outcome_counts = Counter(entry.outcome for entry in entries)
    field_scores = [verdict.score or 0 for entry in answered_entries if (verdict := entry.result.checks.get("fields"))]
    scored_cost = sum_if_known(entry.answer_cost for entry in answered_entries if entry.outcome in ("passed", "failed"))
    return ColumnStatistics(
        label,
        outcome_counts,
        grading_error_count=sum(
            any(verdict.provider_failed for verdict in entry.result.checks.values())
            for entry in entries
            if entry.outcome == "unjudged"
        ),
        passes_by_case={case_index: passes for case_index, passes in passes_by_case.items() if passes},
        passed_all_repeats=[all(passes) for passes in passes_by_case.values() if len(passes) == repeat_count],
        field_accuracy=fmean(field_scores) if field_scores else None,
        first_token_seconds=_compute_percentiles([run_totals.first_token_seconds for run_totals in totals]),
        total_seconds=_compute_percentiles([run_totals.total_seconds for run_totals in totals]),
        tokens_per_second=_compute_percentiles([run_totals.tokens_per_second for run_totals in totals]).median,
        cost=sum_if_known(entry.run.totals.cost for entry in entries if entry.has_response),
        cost_per_pass=scored_cost / outcome_counts["passed"]
        if scored_cost is not None and outcome_counts["passed"]
        else None,
        ignored_settings={name: reason for entry in entries for name, reason in entry.result.ignored_settings.items()},
    )


def _compute_percentiles(values: list[float | None]) -> Percentiles:
    known_values = [value for value in values if value is not None]
    return Percentiles(compute_percentile(known_values, 50), compute_percentile(known_values, 95))


def _format_conclusion(
    columns: list[ColumnStatistics], pairs: list[PairwiseComparison], winner_index: int | None, remaining_count: int
) -> str:
    if remaining_count:
        subject = "cell is" if remaining_count == 1 else "cells are"
        return f"{remaining_count:,} {subject} still to run, so no winner is named."
    if not any(column.passes_by_case for column in columns):
        has_checks = any(column.outcomes["unjudged"] or column.outcomes["provider error"] for column in columns)
        return "No case has a verdict." if has_checks else "These cases have no checks. Add some, or vote blind."
    if not pairs:
        return "Only one column has verdicts, so there is nothing to compare it with."
    pass_rates = {index: column.pass_rate for index, column in enumerate(columns) if column.pass_rate is not None}
    best_index = max(pass_rates, key=pass_rates.__getitem__) if winner_index is None else winner_index
    best_pairs = [pair for pair in pairs if best_index in (pair.leader_index, pair.trailer_index)]
    # Corrected p-values are often all 1, so they cannot identify the runner-up.
    runner_up_index = max(pass_rates.keys() - {best_index}, key=lambda index: (pass_rates[index], -index))
    closest_pair = next(pair for pair in best_pairs if runner_up_index in (pair.leader_index, pair.trailer_index))
    if closest_pair.is_significant:
        closest_pair = max(best_pairs, key=lambda pair: (not pair.is_significant, pair.p_value))
    leader_label, trailer_label = columns[closest_pair.leader_index].label, columns[closest_pair.trailer_index].label
    if not closest_pair.case_count:
        return f"No winner: {leader_label} and {trailer_label} have no case with a verdict in common."
    if not closest_pair.wins:
        return (
            f"No winner: {leader_label} and {trailer_label} did equally well on every case that both have a verdict on."
        )
    score_text = (
        f"did better than {trailer_label} on {closest_pair.wins:,} of {closest_pair.case_count:,} cases "
        f"and worse on {closest_pair.losses:,}"
    )
    if winner_index is not None:
        return (
            f"{leader_label} wins. It {score_text} ({format_p_value(closest_pair.p_value)})."
            + " That was its closest contest." * (len(pairs) > 1)
        )
    significance_note = "" if closest_pair.is_significant else ", which is too little to tell them apart"
    return f"No winner: {leader_label} {score_text}{significance_note} ({format_p_value(closest_pair.p_value)})."


def _format_trailing_columns(pairs: list[PairwiseComparison], labels: list[str]) -> str:
    """List the columns that are significantly worse than another, for a conclusion that has no winner."""
    trailing_indexes = sorted({pair.trailer_index for pair in pairs if pair.is_significant})
    return (
        f" Clearly behind another column: {', '.join(labels[index] for index in trailing_indexes)}."
        if trailing_indexes
        else ""
    )


def format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
