"""The difference between two columns' answers to one case."""

import streamlit as st

from components.compare.answer_cards import MIN_CARD_WIDTH_PIXELS
from components.compare.answer_content import format_answer_text, show_tool_activity
from components.compare.diff_markup import escape_html, format_split_diff
from components.compare.page_state import OpenComparison
from components.markdown.escaping import escape_markdown
from components.messages import show_code_block
from components.run_transfer import transfer_run
from components.step_metrics import show_terminal_status
from turnscope.comparison.answer_diff import Divergence, find_divergence
from turnscope.comparison.cell_execution import get_answer
from turnscope.comparison.job_data import Cell
from turnscope.storage.records import Run

DIVERGENCE_DESCRIPTIONS = {
    "calls": "they ask for different things",
    "results": "the same calls gave different results",
    "ending": "one ends where the other does not",
    "answer": "they took the same steps, and only the answers differ",
}


def show_differences(
    comparison: OpenComparison, case_index: int, repeat_index: int = 0, expanded: bool = False
) -> None:
    labels = comparison.job_data.labels
    entries_by_label = {
        label: comparison.result_index.cells.get(Cell(case_index, column_index, repeat_index))
        for column_index, label in enumerate(labels)
    }
    run_ids_by_label = {
        label: entry.run.id for label, entry in entries_by_label.items() if entry and entry.has_response
    }
    if len(run_ids_by_label) < 2:
        return
    key = f"differences:{comparison.job.id}:{case_index}"
    expander = st.expander(
        "Differences", expanded, key=key, icon=":material/difference:", type="compact", on_change="rerun"
    )
    if not expander.open:
        return
    with expander:
        selected_labels = list(run_ids_by_label)
        if len(selected_labels) > 2:
            with st.container(horizontal=True):
                first_label = st.selectbox("Compare", selected_labels, key=f"{key}:first", width=300)
                other_labels = [label for label in selected_labels if label != first_label]
                selected_labels = [first_label, st.selectbox("With", other_labels, key=f"{key}:second", width=300)]
        runs = [
            run for label in selected_labels if (run := comparison.workspace.worker.get_run(run_ids_by_label[label]))
        ]
        answers = [get_answer(run, comparison.suite.cases[case_index]) for run in runs]
        divergence = find_divergence(*runs) if any(answer.tool_calls for answer in answers) else None
        if divergence:
            st.markdown(
                f"**First difference at step {divergence.call_number}:** {DIVERGENCE_DESCRIPTIONS[divergence.aspect]}."
            )
        if divergence and divergence.aspect != "answer":
            _show_divergence(divergence, selected_labels, runs, key)
        else:
            _show_diff(selected_labels, [*map(format_answer_text, answers)])


def _show_divergence(divergence: Divergence, labels: list[str], runs: list[Run], key_prefix: str) -> None:
    with st.grid(2, min_column_width=MIN_CARD_WIDTH_PIXELS, border=True, gap="xsmall"):
        for side_index, iteration in enumerate(divergence.iterations):
            with st.container(gap="xsmall"):
                st.markdown(f"**{escape_markdown(labels[side_index])}**")
                show_tool_activity(iteration.step)
                for tool_step in iteration.tool_steps:
                    show_tool_activity(tool_step)
                if not iteration.step.calls and iteration.step.text:
                    show_code_block(iteration.step.text)
                show_terminal_status(iteration.step)
                label = f"Hand this history to {escape_markdown(labels[1 - side_index])}"
                if st.button(label, key=f"{key_prefix}:transfer:{side_index}", icon=":material/step_over:", wrap=True):
                    transfer_run(
                        "tools",
                        runs[side_index].id,
                        divergence.resume_step_indexes[side_index],
                        runs[1 - side_index].model,
                    )


def _show_diff(labels: list[str], answer_texts: list[str]) -> None:
    if answer_texts[0] == answer_texts[1]:
        st.caption(escape_markdown(f"{labels[0]} and {labels[1]} gave the same answer, word for word."))
        return
    with st.grid(2, min_column_width=MIN_CARD_WIDTH_PIXELS, border=True, gap="xsmall"):
        for label, diff_html in zip(labels, format_split_diff(*answer_texts), strict=True):
            st.html(f'<b>{escape_html(label)}</b><div class="compare-diff">{diff_html}</div>')
