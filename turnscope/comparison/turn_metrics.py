"""The time, speed and cost of side-by-side answers: the best column on each metric, and totals."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from turnscope.comparison.result_index import CellEntry
from turnscope.storage.records import RunTotals, sum_if_known

type Metric = Literal["first_token_seconds", "tokens_per_second", "total_seconds", "cost"]

METRICS: tuple[Metric, ...] = ("first_token_seconds", "tokens_per_second", "total_seconds", "cost")


class AnswerTotals(NamedTuple):
    """Sums over billed answers. A sum is None if any of them did not report its value."""

    answer_count: int
    input_tokens: float | None
    output_tokens: float | None
    total_seconds: float | None
    cost: float | None


def get_answer_metrics(entry: CellEntry) -> RunTotals:
    """Return the totals of the run that generated the answer, so that a reused answer does not appear free."""
    return entry.run.totals.model_copy(update={"cost": entry.answer_cost})


def find_best_metrics(entries_by_column: Mapping[int, CellEntry]) -> dict[int, set[Metric]]:
    """Return the metrics on which each column is best.

    Only complete answers are ranked, because a truncated one is always faster and cheaper. A metric has no best
    column if all values are equal, or if any cost is unknown.
    """
    best_metrics: dict[int, set[Metric]] = {column_index: set() for column_index in entries_by_column}
    totals_by_column = {
        column_index: get_answer_metrics(entry)
        for column_index, entry in entries_by_column.items()
        if entry.run.status == "ok"
    }
    for metric in METRICS:
        values_by_column = {
            column_index: value
            for column_index in totals_by_column
            if (value := getattr(totals_by_column[column_index], metric)) is not None
        }
        if len(set(values_by_column.values())) < 2 or (
            metric == "cost" and len(values_by_column) < len(totals_by_column)
        ):
            continue
        best_value = (max if metric == "tokens_per_second" else min)(values_by_column.values())
        for column_index, value in values_by_column.items():
            if value == best_value:
                best_metrics[column_index].add(metric)
    return best_metrics


def sum_answers(entries: Iterable[CellEntry]) -> AnswerTotals:
    totals = [entry.run.totals for entry in entries if entry.result.billed]
    return AnswerTotals(
        len(totals),
        sum_if_known(run_totals.input_tokens for run_totals in totals),
        sum_if_known(run_totals.output_tokens for run_totals in totals),
        sum_if_known(run_totals.total_seconds for run_totals in totals),
        sum_if_known(run_totals.cost for run_totals in totals),
    )
