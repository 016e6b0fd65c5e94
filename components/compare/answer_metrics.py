"""The metrics at the bottom of each answer card, and a conversation's totals."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import streamlit as st

from components.compare.diff_markup import escape_html
from components.compare.page_state import OpenComparison
from components.markdown.escaping import escape_markdown
from components.step_metrics import show_metrics
from turnscope import formatting
from turnscope.comparison.turn_metrics import AnswerTotals, Metric, sum_answers
from turnscope.storage.records import RunTotals


class MetricStyle(NamedTuple):
    title: str
    format_value: Callable[[float | None], str]
    best_label: str


def _format_speed(tokens_per_second: float | None) -> str:
    return formatting.UNKNOWN if tokens_per_second is None else f"{tokens_per_second:,.0f} tokens/s"


METRIC_STYLES: dict[Metric, MetricStyle] = {
    "first_token_seconds": MetricStyle("First token", formatting.format_duration, "fastest"),
    "tokens_per_second": MetricStyle("Speed", _format_speed, "fastest"),
    "total_seconds": MetricStyle("Total time", formatting.format_duration, "fastest"),
    "cost": MetricStyle("Cost", formatting.format_cost, "cheapest"),
}


def format_metrics_html(card_name: str, totals: RunTotals | None, best_metrics: Collection[Metric] = ()) -> str:
    """Return one line for each metric, so that all cards align. `totals` is None if there is no answer."""
    html_rows = [f"<dt>{escape_html(card_name)}</dt>"]  # the card's heading is out of view below a long answer
    for metric, style in METRIC_STYLES.items():
        value_text = style.format_value(getattr(totals, metric)) if totals else "\N{EN DASH}"
        best_badge = f"<mark>{style.best_label}</mark> " if metric in best_metrics else ""
        html_rows.append(f"<dt>{style.title}</dt><dd>{best_badge}{value_text}</dd>")
    return f'<dl class="compare-metrics">{"".join(html_rows)}</dl>'


def show_conversation_totals(comparison: OpenComparison) -> None:
    """Show the totals of all answers. After the first turn, each column's totals are shown too."""
    entries_by_cell = comparison.result_index.cells
    overall_totals = sum_answers(entries_by_cell.values())
    if overall_totals.answer_count < 2:
        return
    if len(comparison.suite.cases) == 1:
        show_metrics(_format_totals(overall_totals))
        return
    column_totals = [
        (
            escape_markdown(label),
            sum_answers(entry for cell, entry in entries_by_cell.items() if cell.column_index == column_index),
        )
        for column_index, label in enumerate(comparison.job_data.labels)
    ]
    table_rows = [
        {"Totals": label} | {name: escape_markdown(value) for name, value in _format_totals(totals).items()}
        for label, totals in [*column_totals, ("**All columns**", overall_totals)]
    ]
    st.container(key="compare-totals").table(table_rows, border="horizontal", hide_index=True)


def _format_totals(totals: AnswerTotals) -> dict[str, str]:
    return {
        "Answers": formatting.format_count(totals.answer_count),
        "Input tokens": formatting.format_count(totals.input_tokens),
        "Output tokens": formatting.format_count(totals.output_tokens),
        "Model time": formatting.format_duration(totals.total_seconds),
        "Cost": formatting.format_cost(totals.cost),
    }
