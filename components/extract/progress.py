"""Progress of an extraction. While it runs, a fragment refreshes it and reruns the page when a visible row changes."""

import streamlit as st

from components.badges import BadgeStyle
from components.current_workspace import get_current_workspace
from components.extract.page_state import ExtractQuery, OpenExtraction, ResultsPage
from components.markdown.escaping import escape_markdown
from components.step_metrics import format_waiting_status
from turnscope.extraction.document_rows import DocumentState
from turnscope.extraction.results import ExtractionResults
from turnscope.formatting import format_cost, format_count_with_noun, format_duration
from turnscope.json_values import replace_surrogates
from turnscope.status import ACTIVE_STATUSES

REFRESH_INTERVAL_SECONDS = 0.5
MAX_TAIL_CHARACTERS = 70
STATE_STYLES: dict[DocumentState, BadgeStyle] = {
    "complete": BadgeStyle("complete", ":material/check:", "green"),
    "partial": BadgeStyle("partial", ":material/incomplete_circle:", "orange"),
    "empty": BadgeStyle("empty", ":material/check_box_outline_blank:", "gray"),
    "failed": BadgeStyle("failed", ":material/error:", "red"),
    "unreadable": BadgeStyle("unreadable", ":material/unknown_document:", "red"),
    "waiting": BadgeStyle("waiting", ":material/schedule:", "blue"),
}


def show_progress(extraction: OpenExtraction, page: ResultsPage) -> None:
    if extraction.results.job.status not in ACTIVE_STATUSES:
        _show_totals(extraction.results)
        return
    is_first_render = True

    # A fragment, because a script that keeps running would block the inspector and leave stale panels on the page.
    @st.fragment(run_every=REFRESH_INTERVAL_SECONDS)
    def refresh_progress() -> None:
        nonlocal is_first_render
        if not is_first_render:
            extraction.results.refresh()
            has_finished = extraction.results.job.status not in ACTIVE_STATUSES
            is_inspecting = ExtractQuery.from_url().inspected_run is not None
            if has_finished or (not is_inspecting and _has_page_changed(page, extraction.get_page())):
                st.rerun()
        is_first_render = False
        with st.container(horizontal=True, vertical_alignment="center", key="extract-now"):
            _show_totals(extraction.results)
            _show_progress_bar(extraction.results)

    refresh_progress()


def _has_page_changed(old_page: ResultsPage, new_page: ResultsPage) -> bool:
    return (old_page.rows, old_page.selected_row, old_page.page_count) != (
        new_page.rows,
        new_page.selected_row,
        new_page.page_count,
    )


def _show_totals(results: ExtractionResults) -> None:
    progress = results.progress
    badges = [
        BadgeStyle(f"{count:,} {state}", STATE_STYLES[state].icon, STATE_STYLES[state].color).badge
        for state, count in progress.counts.items()
        if count
    ]
    cost_text = "cost unknown" if progress.cost is None else format_cost(progress.cost)
    document_count_text = format_count_with_noun(progress.document_count, "document")
    st.markdown(f"**{document_count_text}** &nbsp;{' '.join(badges)} &nbsp;:gray[{escape_markdown(cost_text)}]")


def _show_progress_bar(results: ExtractionResults) -> None:
    progress = results.progress
    label_parts = [f"{progress.finished_count:,} of {progress.document_count:,}"]
    if progress.remaining_seconds is not None:
        label_parts.append(f"about {format_duration(max(1, progress.remaining_seconds), decimals=0)} left")
    st.progress(progress.finished_count / max(1, progress.document_count), " · ".join(label_parts), width=190)
    for run in get_current_workspace().worker.list_active_runs(results.job.id)[:1]:
        step = next(reversed(run.model_steps), None)
        if step and step.chunks:
            response_tail = " ".join("".join(chunk.text for chunk in step.chunks[-MAX_TAIL_CHARACTERS:]).split())
            st.text(replace_surrogates(f"{run.key[:40]}: {response_tail[-MAX_TAIL_CHARACTERS:]}"), width="stretch")
        else:
            st.caption(f"{escape_markdown(run.key[:40])}: {format_waiting_status(step, run.recorded)}")
