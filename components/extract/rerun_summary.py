"""What a rerun changed, its score, and the corrections that it could not inherit."""

from collections.abc import Sequence

import streamlit as st

from components.extract import editable_table, page_state
from components.extract.correction_editor import format_cell_value
from components.extract.page_state import OpenExtraction
from turnscope.extraction.corrections import DroppedCorrection, DropReason
from turnscope.extraction.rerun_comparison import RerunScores
from turnscope.formatting import format_count_with_noun
from turnscope.status import ACTIVE_STATUSES

MAX_LISTED_CORRECTIONS = 500
REASON_LABELS: dict[DropReason, str] = {
    "field_removed": "The field was removed",
    "invalid": "Invalid in the new schema",
    "text_changed": "The text changed",
    "document_removed": "The document was removed",
}


def show_rerun_summary(extraction: OpenExtraction) -> None:
    if not (comparison := extraction.rerun_comparison) or extraction.results.job.status in ACTIVE_STATUSES:
        return
    change_counts, scores = comparison.count_changes(), comparison.compute_scores()
    with st.container(horizontal=True, vertical_alignment="center"):
        if change_counts:
            st.button(
                f":green[**Δ** {format_count_with_noun(sum(change_counts.values()), 'value')} changed]",
                type="tertiary",
                key="extract-changed",
                help="Show the documents that differ from the previous table. A removed record counts as one value.",
                on_click=page_state.set_filter,
                args=["changed"],
            )
        else:
            st.markdown("No value changed", width="content")
        if scores.current.value_count:
            st.markdown(
                _format_scores(scores),
                width="content",
                help="The model's own output, before your corrections, against the values that you entered or "
                "confirmed. The model has seen the answers of rows that were sent as examples.",
            )
        st.button(
            "Previous table",
            icon=":material/arrow_back:",
            type="tertiary",
            on_click=page_state.open_job,
            args=[comparison.previous_results.job.id],
        )


def _format_scores(scores: RerunScores) -> str:
    current_score, previous_score = scores.current, scores.previous
    notes = (
        [f"before: {previous_score.match_count:,} of {previous_score.value_count:,}"]
        if previous_score.value_count
        else []
    )
    if scores.example_count:
        notes.append(f"{format_count_with_noun(scores.example_count, 'row')} sent in the examples")
    suffix = f" :gray[({'; '.join(notes)})]" if notes else ""
    return f"Score: **{current_score.match_count:,} of {current_score.value_count:,}**{suffix}"


def show_dropped_corrections(corrections: Sequence[DroppedCorrection]) -> None:
    if not corrections:
        return
    label = f"{format_count_with_noun(len(corrections), 'correction')} could not be carried over"
    with st.expander(label, icon=":material/warning:"):
        rows = [
            (
                correction.document_id,
                correction.pointer[1:],
                format_cell_value(correction.value),
                REASON_LABELS[correction.reason],
            )
            for correction in corrections[:MAX_LISTED_CORRECTIONS]
        ]
        editable_table.show_table(
            "Dropped corrections",
            [(name, "") for name in ("document", "field", "your value", "reason")],
            [[*map(editable_table.create_cell, row)] for row in rows],
            height="12rem",
        )
        st.caption("The previous table still has all of them.")
