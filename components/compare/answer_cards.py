"""Side-by-side cards with each column's answer to one case, streaming or finished."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components.compare import job_actions
from components.compare.answer_content import (
    format_answer_markdown,
    format_card_heading,
    format_card_metrics,
    has_column_templates,
    show_answer_footer,
    show_intermediate_steps,
)
from components.compare.answer_setup import show_answer_setup
from components.compare.live_answers import LiveAnswer
from components.compare.outcome_styles import OUTCOME_STYLES
from components.compare.page_state import OpenComparison
from components.markdown.escaping import escape_markdown
from components.markdown.rendering import show_markdown
from turnscope.comparison.job_data import Cell
from turnscope.comparison.turn_metrics import Metric, find_best_metrics

MIN_CARD_WIDTH_PIXELS = 225


class BaselineCard(NamedTuple):
    source_comparison: OpenComparison
    cell: Cell
    label: str


def create_card_row(card_count: int, key: str) -> DeltaGenerator:
    """Create one row of cards, which scrolls horizontally instead of wrapping."""
    return st.grid(card_count, min_column_width=MIN_CARD_WIDTH_PIXELS, wrap=False, border=True, gap="xsmall", key=key)


def show_answer_cards(
    comparison: OpenComparison,
    case_index: int,
    repeat_index: int = 0,
    is_live: bool = False,
    baseline_cards: Mapping[int, BaselineCard] = frozendict(),
) -> list[LiveAnswer]:
    """Show a card for each column, preceded by that column's entry in `baseline_cards`.

    If `is_live`, return the unfinished cards, for `stream_answers` to update.
    """
    labels, live_answers = comparison.job_data.labels, []
    cells = [Cell(case_index, column_index, repeat_index) for column_index in range(len(labels))]
    entries_by_column = {
        cell.column_index: entry for cell in cells if (entry := comparison.result_index.cells.get(cell))
    }
    best_metrics_by_column = {} if is_live else find_best_metrics(entries_by_column)
    with create_card_row(len(labels) + len(baseline_cards), f"card-row-{case_index}"):
        for cell, label in zip(cells, labels, strict=True):
            if baseline_card := baseline_cards.get(cell.column_index):
                with st.container(gap="xsmall", height="stretch", key=f"answer-baseline-{cell.column_index}"):
                    _show_answer(*baseline_card, with_prompt=True)
            with st.container(gap="xsmall", height="stretch", key=f"answer-{case_index}-{cell.column_index}"):
                if is_live and (comparison.job_data.conversation or not comparison.result_index.is_done(cell)):
                    live_answers.append(LiveAnswer(comparison, cell, label))
                    continue
                with_prompt = bool(baseline_card) or has_column_templates(comparison)
                _show_answer(
                    comparison, cell, label, with_prompt, best_metrics_by_column.get(cell.column_index, ()), not is_live
                )
    return live_answers


def _show_answer(
    comparison: OpenComparison,
    cell: Cell,
    label: str,
    with_prompt: bool,
    best_metrics: Collection[Metric] = (),
    can_force_rerun: bool = False,
) -> None:
    entry = comparison.result_index.cells.get(cell)
    if not (run := entry and comparison.workspace.worker.get_run(entry.run.id)):
        st.markdown(f"**{escape_markdown(label)}** {OUTCOME_STYLES['unfinished'].badge}")
        return
    st.markdown(format_card_heading(comparison, cell, label, run))
    with st.container(gap="xsmall"):
        show_answer_setup(run, with_prompt)
        show_intermediate_steps(comparison, cell, run, with_reasoning=True)
    with st.container():
        show_markdown(format_answer_markdown(comparison, cell, run))
    with st.container(gap="xsmall"):
        show_answer_footer(run)
    with st.container():
        if can_force_rerun and run.is_reused:
            job_actions.show_force_rerun_button(comparison, [cell], "Run afresh")
    st.html(format_card_metrics(comparison, cell, label, run, best_metrics))
