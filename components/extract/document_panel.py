"""The panel of the selected document: its source text with highlighted spans, its errors and the raw response."""

import itertools
from collections.abc import Iterator

import streamlit as st

from components import inspector
from components.current_workspace import get_current_workspace
from components.extract import correction_editor, editable_table
from components.extract.page_image import show_page_image
from components.extract.page_state import ExtractQuery, OpenExtraction
from components.markdown.escaping import escape_markdown
from components.messages import format_json, show_code_block
from components.step_metrics import show_step_metrics
from turnscope.extraction.config import METHOD_LABELS
from turnscope.extraction.corrections import is_within_any
from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.grounding.number_parser import Span
from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import ChainStep

MAX_SOURCE_CHARACTERS = 30_000
MAX_LISTED_FAILED_CHUNKS = 5
SOURCE_CSS_HEIGHT = "max(10rem, 100vh - 34rem)"
PAGE_TAB, SOURCE_TAB, REPLY_TAB, VALUES_TAB = "Page", "Source", "Raw reply", "JSON"


def show_document_panel(extraction: OpenExtraction, row: DocumentRow) -> None:
    pointer = ExtractQuery.from_url().cell_id or ""
    card = st.card(
        escape_markdown(row.document.id), icon=":material/description:", height="content", key="extract-panel"
    )
    with card.header_extras:
        if row.document.pages:
            st.badge("OCR text", color="orange", help="The text was recognized from images, and may have errors.")
        if row.run:
            inspector.show_inspect_button(row.run.id)
    with card:
        with st.container(gap="xsmall"):
            _show_errors(row)
            correction_editor.show_conflicts(extraction, row)
            if pointer.startswith("/"):
                correction_editor.show_cell_editor(extraction, row, pointer)
        tab_names = [PAGE_TAB] * bool(row.document.pages) + [SOURCE_TAB, REPLY_TAB, VALUES_TAB]
        default_tab = REPLY_TAB if row.state == "failed" else tab_names[0]
        *page_tabs, source_tab, reply_tab, values_tab = st.tabs(
            tab_names,
            default=default_tab,
            key=f"extract-panel-{default_tab}" + "-scan" * bool(row.document.pages),
            on_change="rerun",
        )
        if page_tabs and page_tabs[0].open:
            with page_tabs[0], st.container(gap="xsmall"):
                show_page_image(row.document, _get_selected_spans(row, pointer), SOURCE_CSS_HEIGHT)
        with source_tab:
            if source_tab.open and row.document.text:
                editable_table.show_highlighted_text(list(split_source_text(row, pointer)), SOURCE_CSS_HEIGHT)
        with reply_tab:
            if reply_tab.open:
                _show_responses(row)
        with values_tab:
            if values_tab.open and row.state != "waiting":
                correction_editor.show_json_editor(extraction, row)
        with st.container(horizontal=True):
            correction_editor.show_row_buttons(extraction, row)


def _show_errors(row: DocumentRow) -> None:
    if row.error:
        show_alert = st.warning if row.state == "partial" else st.error
        show_alert(escape_markdown(row.error[:1_000]), icon=":material/error:")
    elif row.state == "empty":
        st.caption("The model found none of the fields here." if row.run else "This document has no text.")
    if row.result.chunk_count > 1:
        for chunk in row.result.failed_chunks[:MAX_LISTED_FAILED_CHUNKS]:
            description = f"Characters {chunk.span[0] + 1:,} to {chunk.span[1]:,} were not read"
            st.caption(f":orange[:material/warning: {description}.] {escape_markdown(chunk.error[:200])}")
        st.caption(f"It was split into {row.result.chunk_count} chunks to fit the model's context window.")


def _get_selected_spans(row: DocumentRow, pointer: str) -> list[Span]:
    return sorted(
        span
        for span_pointer, span in row.result.spans.items()
        if pointer.startswith("/") and is_within_any(span_pointer, [pointer])
    )


def split_source_text(row: DocumentRow, pointer: str) -> Iterator[tuple[str, str]]:
    """Yield the text around the span of `pointer` as (text, style) segments, split at each span boundary."""
    text, spans = row.document.text, row.result.spans
    selected_spans = _get_selected_spans(row, pointer)
    start = (
        max(0, min(selected_spans[0][0] - MAX_SOURCE_CHARACTERS // 2, len(text) - MAX_SOURCE_CHARACTERS))
        if selected_spans
        else 0
    )
    end = min(len(text), start + MAX_SOURCE_CHARACTERS)
    character_styles = [""] * (end - start)
    styled_spans: list[tuple[str, Span]] = [
        *(("unselected", span) for span in spans.values()),
        *(("selected", span) for span in selected_spans),
    ]
    for style, (span_start, span_end) in styled_spans:
        span_start, span_end = (min(max(offset, start), end) - start for offset in (span_start, span_end))
        character_styles[span_start:span_end] = [style] * (span_end - span_start)
    if start:
        yield f"… {start:,} characters before", "omission"
    for style, characters in itertools.groupby(character_styles):
        length = len(list(characters))
        yield text[start : start + length], style
        start += length
    if end < len(text):
        yield f"… {len(text) - end:,} characters after", "omission"


def _show_responses(row: DocumentRow) -> None:
    run = get_current_workspace().worker.get_run(row.run.id) if row.run else None
    call_indexes = [index for index, step in enumerate(run.steps) if isinstance(step, ModelStep)] if run else []
    if not run or not call_indexes or run.status in ACTIVE_STATUSES:
        st.caption("There is no reply yet." if row.state == "waiting" else "No model was asked.")
        return
    validation_steps = {
        step_index - 1: step
        for step_index, step in enumerate(run.steps)
        if isinstance(step, ChainStep) and step.role == "validation"
    }
    # Calls after the last validated one are consensus votes on single values, so they are not the default.
    step_index = max(validation_steps) if validation_steps and run.status == "ok" else call_indexes[-1]
    if len(call_indexes) > 1:
        call_labels = {
            index: f"Call {call_number} of {len(call_indexes)}" for call_number, index in enumerate(call_indexes, 1)
        }
        step_index = st.selectbox(
            "Call", call_indexes, call_indexes.index(step_index), call_labels.__getitem__, label_visibility="collapsed"
        )
    step, validation_step = run.steps[step_index], validation_steps.get(step_index)
    assert isinstance(step, ModelStep)
    parsed_value, error_message = (
        (validation_step.output, validation_step.error) if validation_step else (None, step.error)
    )
    with st.container(gap="xsmall"):
        st.caption("**Raw reply**" + (f" · {METHOD_LABELS[row.result.method]}" if row.result.method else ""))
        show_code_block("\n".join(call.raw_arguments for call in step.calls) or step.text or "(nothing)", "json")
        if parsed_value is None:
            st.caption("**Parsed value:** none")
        else:
            st.caption("**Parsed value**")
            show_code_block(format_json(parsed_value), "json")
        st.caption(f"**Error:** {escape_markdown((error_message or 'none')[:1_000])}")
        show_step_metrics(step)
