"""One case of a suite: its input, and every column's answer."""

import streamlit as st

from components.compare import answer_cards, changes_view, page_state, results_grid
from components.compare.answer_cards import BaselineCard
from components.compare.answer_diff import show_differences
from components.compare.answer_setup import MAX_DISPLAYED_MESSAGES
from components.compare.baseline_state import Baseline
from components.compare.live_answers import LiveAnswer
from components.compare.page_state import CompareQuery, OpenComparison
from components.markdown.escaping import escape_markdown
from components.messages import show_messages
from components.widget_state import bind_widget_value
from turnscope.comparison import cell_execution
from turnscope.comparison.job_data import Cell


def show_case(comparison: OpenComparison, case_index: int, baseline: Baseline | None) -> list[LiveAnswer]:
    """Show one case. With `baseline`, also show its answers, and limit Previous and Next to the changed cases."""
    case, repeat_count = comparison.suite.cases[case_index], comparison.job_data.repeat
    repeat_index = (page_state.get_number_in_range(CompareQuery.from_url().repeat_number, repeat_count) or 1) - 1
    changed_cells = [cell for _, cell in changes_view.list_changed_cells(baseline)] if baseline else []
    case_indexes = sorted(cell.case_index for cell in changed_cells) or results_grid.get_filtered_case_indexes(
        comparison
    )
    _show_navigation(comparison, case_index, repeat_index, case_indexes, "All changes" if baseline else "All cases")
    # Each card shows its own prompt if a column changes it.
    system_prompt = "" if any(column.replace_system for column in comparison.job_data.columns) else case.system
    show_messages(cell_execution.build_input_messages(case, system_prompt, [])[-MAX_DISPLAYED_MESSAGES:])
    baseline_cards = {
        cell.column_index: BaselineCard(baseline.source_comparison, baseline_cell, f"Baseline: {baseline.name}")
        for cell in changed_cells
        if baseline and not baseline.is_column and cell.case_index == case_index
        if (
            baseline_cell := changes_view.find_baseline_cell(
                baseline, Cell(case_index, cell.column_index, repeat_index)
            )
        )
    }
    live_answers = answer_cards.show_answer_cards(
        comparison, case_index, repeat_index, comparison.is_running, baseline_cards
    )
    if not live_answers:
        show_differences(comparison, case_index, repeat_index, expanded=True)
    return live_answers


def _show_navigation(
    comparison: OpenComparison, case_index: int, repeat_index: int, case_indexes: list[int], back_label: str
) -> None:
    case, repeat_count = comparison.suite.cases[case_index], comparison.job_data.repeat
    previous_case_number = next((index + 1 for index in reversed(case_indexes) if index < case_index), None)
    next_case_number = next((index + 1 for index in case_indexes if index > case_index), None)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="toolbar-case"):
        st.button(back_label, icon=":material/arrow_back:", on_click=CompareQuery(case_number=None).update_url)
        case_id_markdown = "" if case.id == str(case_index + 1) else f"**{escape_markdown(case.id[:60])}**&ensp;"
        st.markdown(
            f"&ensp;{case_id_markdown}:gray[Case {case_index + 1:,} of {len(comparison.suite.cases):,}]",
            width="stretch",
        )
        if repeat_count > 1:
            st.selectbox(
                "Repeat",
                range(1, repeat_count + 1),
                format_func=lambda number: f"Repeat {number}",
                on_change=lambda: CompareQuery(repeat_number=st.session_state["compare-repeat"]).update_url(),
                label_visibility="collapsed",
                width=140,
                **bind_widget_value("compare-repeat", repeat_index + 1),
            )
        st.button(
            "Previous",
            icon=":material/chevron_left:",
            disabled=not previous_case_number,
            on_click=CompareQuery(case_number=previous_case_number).update_url,
        )
        st.button(
            "Next",
            icon=":material/chevron_right:",
            icon_position="right",
            disabled=not next_case_number,
            on_click=CompareQuery(case_number=next_case_number).update_url,
        )
