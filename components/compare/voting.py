"""Blind voting between two anonymous answers, and the vote counts."""

import streamlit as st

from components import error_display
from components.badges import create_message_container
from components.compare.answer_cards import MIN_CARD_WIDTH_PIXELS
from components.compare.page_state import OpenComparison
from components.markdown.escaping import escape_markdown
from components.markdown.rendering import show_markdown
from components.messages import format_json, show_code_block, show_tool_call
from turnscope.comparison import voting
from turnscope.comparison.cell_execution import get_answer
from turnscope.comparison.job_data import Vote
from turnscope.comparison.summary import PairwiseComparison, find_winner
from turnscope.comparison.summary_formatting import build_pair_rows
from turnscope.formatting import format_count_with_noun
from turnscope.json_values import replace_surrogates


def show_voting(comparison: OpenComparison) -> None:
    result_index, vote_count = comparison.result_index, len(comparison.job_data.votes)
    if comparison.is_running:
        st.info("Voting opens once the grid has stopped running.", icon=":material/hourglass_top:")
        return
    if not (ballot := voting.get_next_ballot(result_index)):
        st.info(
            "Every pair has had its vote."
            if vote_count
            else "Voting needs two columns with an answer to the same case."
        )
        show_vote_counts(comparison)
        return
    case_index, left_entry, right_entry = ballot
    case, run_ids = comparison.suite.cases[case_index], (left_entry.run.id, right_entry.run.id)
    with create_message_container("human"):
        st.text(replace_surrogates(case.input_text[:4_000]))

    def show_vote_button(label: str, winner_run_id: str | None) -> None:
        vote = Vote(runs=run_ids, winner=winner_run_id)
        st.button(
            label,
            key=f"vote:{vote_count}:{label}",
            on_click=error_display.capture_callback_errors(voting.cast_vote),
            args=[result_index, vote],
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        for label, winner_run_id in (("A is better", run_ids[0]), ("B is better", run_ids[1]), ("No difference", None)):
            show_vote_button(label, winner_run_id)
        st.caption(f"{format_count_with_noun(vote_count, 'vote')} so far. Sides are shuffled.", width="content")
    with st.grid(2, min_column_width=MIN_CARD_WIDTH_PIXELS, border=True, gap="xsmall"):
        for side_label, run_id in zip("AB", run_ids, strict=True):
            with st.container(gap="xsmall"):
                st.markdown(f"**Answer {side_label}**")
                if run := comparison.workspace.store.get_run(run_id):
                    answer = get_answer(run, case)
                    for call_number, call in enumerate(answer.tool_calls, 1):  # a call id would reveal its provider
                        show_tool_call(str(call_number), call["name"], call["args"])
                    if answer.values is None:
                        show_markdown(answer.text)
                    else:
                        show_code_block(format_json(answer.values), "json")
    if vote_count:
        with st.expander("Show the count, with names", type="compact"):
            show_vote_counts(comparison)


def show_vote_counts(comparison: OpenComparison) -> None:
    if not comparison.job_data.votes:
        return
    pairs, labels = voting.tally_votes(comparison.result_index), comparison.job_data.labels
    winner_index = find_winner(pairs)
    st.markdown(
        "The votes support no winner."
        if winner_index is None
        else f"**{escape_markdown(labels[winner_index])}** wins the vote."
    )
    show_pairwise_table(pairs, labels)


def show_pairwise_table(pairs: list[PairwiseComparison], labels: list[str]) -> None:
    if rows := build_pair_rows(pairs, labels):
        escaped_rows = [{name: escape_markdown(value) for name, value in row.items()} for row in rows]
        st.table(escaped_rows, border="horizontal", hide_index=True)
