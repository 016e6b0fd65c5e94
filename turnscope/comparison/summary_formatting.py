"""Text formatting of a summary, shared by the page, the HTML report and the command."""

from collections.abc import Callable

from turnscope.comparison.forecast import forecast_remaining
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.summary import (
    ColumnStatistics,
    ComparisonSummary,
    PairwiseComparison,
    Percentiles,
    format_p_value,
)
from turnscope.formatting import UNKNOWN, format_cost, format_count, format_duration
from turnscope.storage.records import sum_if_known

METHOD_DESCRIPTION = (
    "A case counts once: its score is the share of its repeats that passed. Intervals are Wilson's, at 95%. "
    "Columns are compared by an exact sign test on the cases that both have a verdict on, with Holm's correction. "
    "A provider's or a judge's failure is no verdict. Times leave out queueing, retries and model loading. "
    "Costs are estimates."
)


def build_summary_rows(summary: ComparisonSummary, repeat_count: int) -> dict[str, list[str]]:
    """Return each applicable metric with its formatted value for every column."""
    columns = summary.columns
    has_verdicts = any(column.passes_by_case for column in columns)
    row_definitions: list[tuple[bool, str, Callable[[ColumnStatistics], str]]] = [
        (has_verdicts, "Pass rate" + (", partly model-judged" if summary.is_model_judged else ""), format_pass_rate),
        (
            has_verdicts and repeat_count > 1,
            "Passed every repeat",
            lambda column: f"{sum(column.passed_all_repeats):,} of {len(column.passed_all_repeats):,} cases",
        ),
        (
            any(column.field_accuracy is not None for column in columns),
            "Fields right",
            lambda column: format_percentage(column.field_accuracy),
        ),
        (True, "Provider errors", lambda column: f"{column.outcomes['provider error']:,}"),
        (
            any(column.outcomes["bad ending"] for column in columns),
            "Bad endings",
            lambda column: f"{column.outcomes['bad ending']:,}",
        ),
        (
            any(column.outcomes["unjudged"] for column in columns),
            "No verdict",
            lambda column: f"{column.outcomes['unjudged']:,}",
        ),
        (True, "First token, median / p95", lambda column: _format_percentiles(column.first_token_seconds)),
        (True, "Total time, median / p95", lambda column: _format_percentiles(column.total_seconds)),
        (True, "Tokens a second", lambda column: format_count(column.tokens_per_second)),
        (True, "Cost", lambda column: format_cost(column.cost)),
        (
            has_verdicts,
            "Cost for each pass",
            lambda column: format_cost(column.cost_per_pass) if column.outcomes["passed"] else "no passes",
        ),
        (
            any(column.ignored_settings for column in columns),
            "Ignored settings",
            lambda column: ", ".join(column.ignored_settings) or "none",
        ),
    ]
    return {
        name: [*map(format_value, columns)] for is_applicable, name, format_value in row_definitions if is_applicable
    }


def build_pair_rows(pairs: list[PairwiseComparison], labels: list[str]) -> list[dict[str, str]]:
    """Return a row for each pair of columns with at least one case in common."""
    return [
        {
            "Column": labels[pair.leader_index],
            "Against": labels[pair.trailer_index],
            "Better": str(pair.wins),
            "Worse": str(pair.losses),
            "Level": str(pair.ties),
            "Sign test": f"{format_p_value(pair.p_value)}, clear"
            if pair.is_significant
            else format_p_value(pair.p_value),
        }
        for pair in pairs
        if pair.case_count
    ]


def format_pass_rate(column: ColumnStatistics) -> str:
    if not column.confidence_interval:
        return "no verdicts"
    lower_bound, upper_bound = column.confidence_interval
    interval_text = f"{lower_bound:.0%} to {upper_bound:.0%}"
    return f"{format_percentage(column.pass_rate)} ({interval_text}), n = {len(column.passes_by_case):,}"


def format_percentage(fraction: float | None) -> str:
    """Format `fraction` as a percentage, without rounding to 0% or 100%."""
    if fraction is None:
        return UNKNOWN
    return (
        f"{fraction:.0%}"
        if fraction in (0, 1) or 0.01 <= fraction <= 0.99
        else f"{min(max(fraction, 0.0001), 0.9999):.2%}"
    )


def _format_percentiles(percentiles: Percentiles) -> str:
    return (
        UNKNOWN
        if percentiles.median is None
        else f"{format_duration(percentiles.median)} / {format_duration(percentiles.p95)}"
    )


def format_forecast(result_index: ResultIndex) -> list[str]:
    """Return the estimated cost of the remaining cells, as one line per column and a total."""
    forecasts = forecast_remaining(result_index)
    lines = [
        f"{label}: {forecast.cell_count:,} to run, cost {format_cost(forecast.cost)}, "
        f"model time {format_duration(forecast.seconds)}"
        for label, forecast in zip(result_index.job_data.labels, forecasts, strict=True)
        if forecast.cell_count
    ]
    total_cost = sum_if_known(forecast.cost for forecast in forecasts if forecast.cell_count)
    return [*lines, f"In all: cost {format_cost(total_cost)}"] if len(lines) > 1 else lines
