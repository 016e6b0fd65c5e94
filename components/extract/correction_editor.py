"""Widgets that correct a document's values: one cell, the whole JSON value, or confirmation of a row."""

import json
import zlib
from collections.abc import Callable
from typing import Any

import streamlit as st

from components import error_display
from components.extract.editable_table import MAX_CELL_CHARACTERS
from components.extract.page_state import ExtractState, OpenExtraction, RejectedEdit
from components.markdown.escaping import escape_markdown
from components.messages import format_json
from turnscope.errors import UserError
from turnscope.extraction.corrections import is_within_any
from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.flattening import ValueTable, flatten_to_tables
from turnscope.json_values import JsonSchema, replace_surrogates

MAX_DISPLAYED_CONFLICTS = 6


def build_value_tables(schema: JsonSchema, rows: list[DocumentRow]) -> list[ValueTable]:
    document_values = [(row.document.id, row.result.values) for row in rows]
    return flatten_to_tables(schema, document_values, {row.document.id: row.result.unsupported for row in rows})


def format_cell_value(value: object) -> str:
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def get_previous_texts(extraction: OpenExtraction, row: DocumentRow) -> dict[str, str]:
    """Return the previous table's value of each cell that a rerun changed, by JSON Pointer."""
    changes = extraction.rerun_comparison.get_changes(row) if extraction.rerun_comparison else []
    return {change.pointer: format_cell_value(change.old) or "(empty)" for change in changes}


def apply_correction(extraction: OpenExtraction, document_id: str, pointer: str, value: Any) -> None:
    """Save a correction. A value that the schema rejects is retained with its error, for editing in the panel."""
    try:
        extraction.results.correct_cell(document_id, pointer, value)
    except UserError as error:
        _reject_edit(extraction, document_id, pointer, format_cell_value(value), str(error))
    else:
        ExtractState.load().rejected_edits.pop((extraction.results.job.id, document_id, pointer), None)


def _reject_edit(
    extraction: OpenExtraction, document_id: str, pointer: str, input_text: str, error_message: str
) -> None:
    rejected_edits = ExtractState.load().rejected_edits
    rejected_edits[extraction.results.job.id, document_id, pointer] = RejectedEdit(input_text, error_message)
    st.toast(escape_markdown(f"Not changed in {document_id}. {error_message}"[:300]), icon=":material/error:")


def _get_rejected_edit(extraction: OpenExtraction, document_id: str, pointer: str) -> RejectedEdit | None:
    return ExtractState.load().rejected_edits.get((extraction.results.job.id, document_id, pointer))


def _find_cell(extraction: OpenExtraction, row: DocumentRow, pointer: str) -> tuple[str, Any] | None:
    """Return the label and value of the cell at `pointer`, or None if there is no such cell."""
    for table in build_value_tables(extraction.results.schema, [row]):
        for row_index, row_values in enumerate(table.rows):
            for column_index, column_name in enumerate(table.columns):
                if table.get_cell_pointer(row_index, column_index) == pointer:
                    item_pointer = table.row_pointers[row_index]
                    return f"{column_name}, item {row_values[1]}" if item_pointer else column_name, row_values[
                        column_index
                    ]
    return None


def create_edit_callback(key: str, initial_text: str, save_text: Callable[[str], None]) -> Callable[[], None]:
    """Return an `on_change` callback that calls `save_text` only if the widget's text differs from `initial_text`.

    After rapid clicks Streamlit also reports unedited widgets, and saving one would mark its value as confirmed.
    """

    def save_if_edited() -> None:
        if (text := st.session_state[key]) != replace_surrogates(initial_text):
            save_text(text)

    return save_if_edited


def _show_editor(
    show_widget: Callable[..., str],
    label: str,
    key_prefix: str,
    key_parts: tuple[str, ...],
    text: str,
    save_text: Callable[[str], None],
    **widget_options: Any,
) -> None:
    """Show a text widget that calls `save_text` when edited, even if the app restarted while it was displayed."""
    key = f"{key_prefix}:{zlib.crc32(ascii((key_parts, text)).encode())}"  # unlike hash(), equal in every process
    save_if_edited, state = create_edit_callback(key, text, save_text), ExtractState.load()
    edited_text = show_widget(label, replace_surrogates(text), key=key, on_change=save_if_edited, **widget_options)
    if state.is_first_script_run and edited_text != replace_surrogates(text):
        state.is_first_script_run = False
        save_text(edited_text)
        st.rerun()


def show_cell_editor(extraction: OpenExtraction, row: DocumentRow, pointer: str) -> None:
    """Show an input for the cell at `pointer`. It saves on blur, so a click elsewhere does not lose the edit."""
    if row.state == "waiting" or not (cell := _find_cell(extraction, row, pointer)):
        return
    (cell_label, value), document_id = cell, row.document.id
    input_text, error_message = _get_rejected_edit(extraction, document_id, pointer) or (format_cell_value(value), None)
    _show_editor(
        st.text_area if "\n" in input_text else st.text_input,
        escape_markdown(cell_label),
        "extract-cell",
        (extraction.results.job.id, document_id, pointer),
        input_text,
        lambda text: apply_correction(extraction, document_id, pointer, text),
    )
    if (previous_text := get_previous_texts(extraction, row).get(pointer)) is not None:
        st.caption(f":green[**Δ**] Before the rerun: {escape_markdown(previous_text[:MAX_CELL_CHARACTERS])}")
    if error_message:
        st.error(escape_markdown(error_message), icon=":material/error:")
    elif unsupported_pointers := [
        unsupported_pointer
        for unsupported_pointer in row.result.unsupported
        if is_within_any(unsupported_pointer, [pointer])
    ]:
        with st.container(horizontal=True, vertical_alignment="center"):
            subject = "this value" if unsupported_pointers == [pointer] else "part of this value"
            st.caption(f":orange[:material/warning: The text does not support {subject}.]")
            st.button(
                "Keep it", size="small", on_click=apply_correction, args=[extraction, document_id, pointer, value]
            )


def show_conflicts(extraction: OpenExtraction, row: DocumentRow) -> None:
    for pointer, conflicting_values in list(row.result.conflicts.items())[:MAX_DISPLAYED_CONFLICTS]:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.markdown(
                f":violet[**≠**] The chunks disagree on **{escape_markdown(pointer[1:] or 'the value')}**. Keep:"
            )
            for index, value in enumerate(conflicting_values[:MAX_DISPLAYED_CONFLICTS]):
                key, args = f"extract-conflict:{pointer}:{index}", [extraction, row.document.id, pointer, value]
                st.button(
                    escape_markdown(format_cell_value(value)[:60]) or "(nothing)",
                    key,
                    on_click=apply_correction,
                    args=args,
                    size="small",
                )


def show_json_editor(extraction: OpenExtraction, row: DocumentRow) -> None:
    """Show an editor for all the row's values as JSON, which is also how records are added and removed."""
    document_id = row.document.id
    input_text, error_message = _get_rejected_edit(extraction, document_id, "") or (
        format_json(row.result.values),
        None,
    )
    _show_editor(
        st.text_area,
        "The values as JSON. Add or remove records here.",
        "extract-json",
        (extraction.results.job.id, document_id),
        input_text,
        lambda text: _apply_json_correction(extraction, document_id, text),
        height=240,
    )
    if error_message:
        st.error(escape_markdown(error_message), icon=":material/error:")


def _apply_json_correction(extraction: OpenExtraction, document_id: str, json_text: str) -> None:
    try:
        json.loads(json_text)
    except (ValueError, RecursionError) as error:
        _reject_edit(extraction, document_id, "", json_text, f"The text is not valid JSON: {error}.")
    else:
        apply_correction(extraction, document_id, "", json_text)


def show_row_buttons(extraction: OpenExtraction, row: DocumentRow) -> None:
    document_id = row.document.id
    if row.result.values is not None and not row.corrections.confirms_all(extraction.results.schema):
        st.button(
            "Confirm row",
            icon=":material/done_all:",
            type="tertiary",
            help="Mark these values as correct, so that they can serve as an example or an expected result.",
            on_click=apply_correction,
            args=[extraction, document_id, "", row.result.values],
        )
    if row.corrected_pointers:
        st.button(
            "Undo corrections",
            icon=":material/undo:",
            type="tertiary",
            on_click=error_display.capture_callback_errors(extraction.results.revert_corrections),
            args=[document_id],
        )
