"""Selection of pilot cells, and the estimated cost and time of the remaining cells."""

from collections import Counter, defaultdict
from typing import NamedTuple

from turnscope.comparison.job_data import Cell, ComparisonJobData
from turnscope.comparison.result_index import ResultIndex
from turnscope.storage.records import sum_if_known

PILOT_CASE_COUNT = 3


class Forecast(NamedTuple):
    """The estimate for one column's remaining cells. `seconds` is total model time, ignoring concurrency."""

    cell_count: int
    cost: float | None
    seconds: float | None


def select_pilot_cells(job_data: ComparisonJobData) -> list[Cell]:
    """Return the first repeat, in every column, of PILOT_CASE_COUNT evenly spaced cases."""
    case_indexes = {
        (2 * index + 1) * job_data.case_count // (2 * PILOT_CASE_COUNT) for index in range(PILOT_CASE_COUNT)
    }
    return [
        Cell(case_index, column_index)
        for case_index in sorted(case_indexes)
        for column_index in range(len(job_data.columns))
    ]


def forecast_remaining(result_index: ResultIndex) -> list[Forecast]:
    """Return a forecast for each column, from the mean of its answered cells. Costs include the judge's runs."""
    remaining_counts = Counter(cell.column_index for cell in result_index.get_unfinished_cells())
    costs_by_column: defaultdict[int, list[float | None]] = defaultdict(list)
    durations_by_column: defaultdict[int, list[float | None]] = defaultdict(list)
    for cell, entry in result_index.cells.items():
        if entry.is_done and entry.outcome != "provider error":
            judge_run_ids = [verdict.run_id for verdict in entry.result.checks.values() if verdict.run_id]
            judge_runs = [result_index.runs[run_id] for run_id in judge_run_ids if run_id in result_index.runs]
            costs_by_column[cell.column_index].append(
                sum_if_known([entry.answer_cost, *(run.totals.cost for run in judge_runs)])
            )
            durations_by_column[cell.column_index].append(entry.run.totals.total_seconds)
    return [
        Forecast(
            remaining_counts[column_index],
            _extrapolate_mean(costs_by_column[column_index], remaining_counts[column_index]),
            _extrapolate_mean(durations_by_column[column_index], remaining_counts[column_index]),
        )
        for column_index in range(len(result_index.job_data.columns))
    ]


def _extrapolate_mean(samples: list[float | None], cell_count: int) -> float | None:
    total = sum_if_known(samples)
    return None if total is None else total / len(samples) * cell_count
