"""Totals of the matching runs."""

from collections.abc import Callable

import streamlit as st

from components.markdown.escaping import escape_markdown
from turnscope import formatting
from turnscope.storage.history_queries import PartialSum, SearchResult


def show_totals(search_result: SearchResult, disk_bytes: int) -> None:
    with st.container(horizontal=True, gap="small", key="history-totals"):
        recorded_note = (
            f"{search_result.recorded_count:,} recorded, not added up" if search_result.recorded_count else None
        )
        _show_metric("Runs", formatting.format_count(search_result.run_count), recorded_note)
        _show_sum("Tokens in", search_result.input_tokens, formatting.format_count)
        _show_sum("Tokens out", search_result.output_tokens, formatting.format_count)
        _show_sum("Cost", search_result.cost, formatting.format_cost)
        disk_usage = f"{disk_bytes / 1e9:,.2f} GB" if disk_bytes >= 1e9 else f"{disk_bytes / 1e6:,.1f} MB"
        _show_metric("Disk used", disk_usage, "by all runs")


def _show_sum(label: str, total: PartialSum, format_value: Callable[[float | None], str]) -> None:
    if total.known_total is None:
        _show_metric(label, formatting.UNKNOWN if total.unknown_count else "–", None)
    else:
        unknown_note = f"plus {total.unknown_count:,} unknown" if total.unknown_count else None
        _show_metric(label, format_value(total.known_total), unknown_note)


def _show_metric(label: str, value: str, note: str | None) -> None:
    st.metric(label, escape_markdown(value), delta_description=note)
