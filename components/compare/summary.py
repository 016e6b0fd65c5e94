"""The summary of a comparison: its conclusion, charts and statistics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import streamlit as st

from components.compare.page_state import OpenComparison
from components.compare.voting import show_pairwise_table, show_vote_counts
from components.markdown.escaping import escape_markdown
from turnscope import formatting
from turnscope.comparison.summary import ColumnStatistics, summarize_comparison
from turnscope.comparison.summary_formatting import METHOD_DESCRIPTION, build_summary_rows, format_percentage

BAR_COLOR, TEXT_COLOR = "#7c79f7", "currentColor"
MAX_CHARTS = 4


class Bar(NamedTuple):
    """A bar of length `value`, with an interval line from `low` to `high`."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Chart(NamedTuple):
    title: str
    subtitle: str
    axis_format: str
    format_value: Callable[[float | None], str]
    bars: list[Bar]


def show_summary(comparison: OpenComparison) -> None:
    summary, labels = summarize_comparison(comparison.result_index), comparison.job_data.labels
    if summary.winner_index is None:
        st.info(escape_markdown(summary.conclusion), icon=":material/balance:")
    else:
        st.success(escape_markdown(summary.conclusion), icon=":material/trophy:")
    if comparison.job.recorded:
        st.caption("These figures are the recording's own. They count nowhere else.")
    with st.grid(2, min_column_width=380, border=True, gap="xsmall"):
        for chart in _build_charts(summary.columns):
            with st.container(gap=None):
                st.markdown(f"**{chart.title}** :gray[:small[{chart.subtitle}]]")
                st.vega_lite_chart(
                    spec=_build_vega_lite_spec(chart, labels), width="stretch", alt=f"{chart.title} of each column"
                )
    summary_rows = build_summary_rows(summary, comparison.job_data.repeat)
    table_columns = {" ": [f"**{name}**" for name in summary_rows]}
    table_columns |= {
        escape_markdown(label): [escape_markdown(row[column_index]) for row in summary_rows.values()]
        for column_index, label in enumerate(labels)
    }
    st.table(table_columns, border="horizontal", hide_index=True)
    if summary.is_model_judged:
        judge_cost_text = formatting.format_cost(summary.judge_cost)
        st.caption(
            escape_markdown(
                f"Rubrics were model-judged by {comparison.suite.judge}. "
                f"Its cost, not counted above: {judge_cost_text}."
            )
        )
    if any(pair.case_count for pair in summary.pairs):
        with st.expander("Case by case, for each pair of columns", type="compact"):
            show_pairwise_table(summary.pairs, labels)
    show_vote_counts(comparison)
    st.caption(METHOD_DESCRIPTION)


def _build_charts(statistics: list[ColumnStatistics]) -> list[Chart]:
    """Return the first `MAX_CHARTS` charts in which at least one column has a value."""
    if any(column.passes_by_case for column in statistics):
        cost_title, cost_bars = "Cost for each pass", [Bar(column.cost_per_pass) for column in statistics]
    else:
        cost_title, cost_bars = "Cost", [Bar(column.cost) for column in statistics]
    pass_rate_bars = [Bar(column.pass_rate, *column.confidence_interval or ()) for column in statistics]
    first_token_bars = [Bar(column.first_token_seconds.median, *column.first_token_seconds) for column in statistics]
    total_time_bars = [Bar(column.total_seconds.median, *column.total_seconds) for column in statistics]
    charts = [
        Chart("Pass rate", "with its 95% interval", ".0%", format_percentage, pass_rate_bars),
        Chart(cost_title, "estimated, in US dollars", "$.2~r", formatting.format_cost, cost_bars),
        Chart(
            "First token", "median to 95th percentile, in seconds", ".3~r", formatting.format_duration, first_token_bars
        ),
        Chart(
            "Total time", "median to 95th percentile, in seconds", ".3~r", formatting.format_duration, total_time_bars
        ),
        Chart(
            "Tokens a second",
            "median",
            ",.0f",
            formatting.format_count,
            [Bar(column.tokens_per_second) for column in statistics],
        ),
    ]
    return [chart for chart in charts if any(bar.value is not None for bar in chart.bars)][:MAX_CHARTS]


def _build_vega_lite_spec(chart: Chart, labels: list[str]) -> dict[str, Any]:
    axis_format = chart.axis_format
    data_points = [
        {"column": label, "text": chart.format_value(bar.value)} | bar._asdict()
        for label, bar in zip(labels, chart.bars, strict=True)
    ]
    scale = {"domain": [0, 1]} if axis_format.endswith("%") else {}
    x_encoding = {
        "type": "quantitative",
        "title": None,
        "axis": {"format": axis_format, "tickCount": 4},
        "scale": scale,
    }
    y_axis = {"labelLimit": 170, "labelFontSize": 14, "labelColor": TEXT_COLOR}
    tooltips = [{"field": name, "type": "quantitative", "format": axis_format} for name in Bar._fields]
    value_label_options = {
        "x": "width",
        "dx": 10,
        "align": "left",
        "color": TEXT_COLOR,
        "fontSize": 14,
        "fontWeight": 600,
    }
    return {
        "data": {"values": data_points},
        "height": 34 * len(labels) + 50,
        "encoding": {
            "y": {"field": "column", "type": "nominal", "title": None, "axis": y_axis, "scale": {"domain": labels}}
        },
        "layer": [
            {
                "mark": {"type": "bar", "color": BAR_COLOR, "size": 18, "cornerRadiusEnd": 3},
                "encoding": {"x": {"field": "value"} | x_encoding, "tooltip": tooltips},
            },
            {
                "mark": {"type": "rule", "color": TEXT_COLOR, "size": 2},
                "encoding": {"x": {"field": "low"} | x_encoding, "x2": {"field": "high"}},
            },
            {"mark": {"type": "text"} | value_label_options, "encoding": {"text": {"field": "text"}}},
        ],
    }
