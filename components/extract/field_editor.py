"""Read-only and editable tables of a schema's fields."""

from dataclasses import asdict
from typing import Any

import streamlit as st
lazy import pandas as pd  # type: ignore[import-untyped, unused-ignore]

from components.extract import editable_table, page_state
from components.extract.draft import SchemaDraft
from components.extract.page_state import ExtractState, FieldEditorState
from components.markdown.escaping import escape_markdown
from components.messages import format_json, show_code_block
from turnscope.errors import UserError
from turnscope.json_values import JsonSchema
from turnscope.python_source.field_rows import FIELD_TYPES, FieldRow, convert_schema_to_rows

COLUMN_DTYPES = {
    "path": "string",
    "type": "string",
    "description": "string",
    "optional": "bool",
    "is_list": "bool",
    "choices": "object",
    "judgement": "bool",
    "minimum": "float",
    "maximum": "float",
}


def show_fields(schema_draft: SchemaDraft) -> None:
    if schema_draft.error_message:
        return
    try:
        rows = convert_schema_to_rows(schema_draft.schema)
    except UserError:  # not representable as rows, such as a union
        show_code_block(schema_draft.source or format_json(schema_draft.schema), "python")
        return
    cells = [
        [editable_table.create_cell(text) for text in (row.path, _format_field_type(row), row.description)]
        for row in rows
    ]
    editable_table.show_table("Fields", [("field", ""), ("type", ""), ("description", "")], cells)


def _format_field_type(row: FieldRow) -> str:
    type_name = " | ".join(row.choices) or row.type
    bound_texts = [
        f"{operator} {limit:g}" for operator, limit in (("≥", row.minimum), ("≤", row.maximum)) if limit is not None
    ]
    return ", ".join([f"list of {type_name}" if row.is_list else type_name, *bound_texts, *["optional"] * row.optional])


def show_field_editor(schema_draft: SchemaDraft) -> None:
    try:
        initial_draft = schema_draft if schema_draft.rows is not None else convert_to_rows(schema_draft.schema)
    except UserError as error:
        if not schema_draft.error_message:
            st.info(escape_markdown(str(error)), icon=":material/code:")
        return
    state = ExtractState.load()
    editor_state = state.field_editor
    if (
        not editor_state
        or editor_state.latest_draft is not schema_draft
        or editor_state.widget_key not in st.session_state
    ):
        revision = editor_state.revision + 1 if editor_state else 1
        editor_state = state.field_editor = FieldEditorState(revision, initial_draft, schema_draft)
    column_config = st.column_config
    st.data_editor(
        pd.DataFrame(_build_records(editor_state.base_draft), columns=list(COLUMN_DTYPES)).astype(COLUMN_DTYPES),
        key=editor_state.widget_key,
        on_change=_save_editor_changes,
        args=[editor_state],
        num_rows="dynamic",
        hide_index=True,
        placeholder="",
        alt="The schema's fields",
        column_config={
            "path": column_config.TextColumn("field", width=110),
            "type": column_config.SelectboxColumn(options=list(FIELD_TYPES), default="text", width=80),
            "description": column_config.TextColumn(width=210, help="The model always reads this."),
            "optional": column_config.CheckboxColumn(default=True, help="The model may report it as absent."),
            "is_list": column_config.CheckboxColumn("list", default=False),
            "choices": column_config.ListColumn(width=110),
            "judgement": column_config.CheckboxColumn(
                default=False, help="Not a quotation, so never marked unsupported."
            ),
            "minimum": column_config.NumberColumn("min"),
            "maximum": column_config.NumberColumn("max"),
        },
    )
    st.caption("Type in the last row to add a field. A dot nests one: `lines.price` goes in the record `lines`.")


def convert_to_rows(schema: JsonSchema) -> SchemaDraft:
    return SchemaDraft(
        rows=tuple(convert_schema_to_rows(schema)),
        title_and_description=(schema.get("title", ""), schema.get("description", "")),
    )


def _build_records(schema_draft: SchemaDraft) -> list[dict[str, Any]]:
    return [asdict(row) | {"choices": list(row.choices)} for row in schema_draft.rows or ()]


def _save_editor_changes(editor_state: FieldEditorState) -> None:
    editor_state.latest_draft = apply_editor_changes(editor_state.base_draft, st.session_state[editor_state.widget_key])
    page_state.get_draft().schema_draft = editor_state.latest_draft


def apply_editor_changes(base_draft: SchemaDraft, changes: dict[str, Any]) -> SchemaDraft:
    """Return `base_draft` with the `changes` from `st.data_editor`, omitting rows with no path or description."""
    retained_records = [
        record | changes["edited_rows"].get(index, {})
        for index, record in enumerate(_build_records(base_draft))
        if index not in changes["deleted_rows"]
    ]
    non_empty_records = [
        record
        for record in [*retained_records, *changes["added_rows"]]
        if record.get("path") or record.get("description")
    ]
    return SchemaDraft(
        rows=tuple(map(_parse_field_row, non_empty_records)), title_and_description=base_draft.title_and_description
    )


def _parse_field_row(record: dict[str, Any]) -> FieldRow:
    attributes: dict[str, Any] = {"path": ""} | {name: value for name, value in record.items() if value is not None}
    attributes["choices"] = tuple(attributes.get("choices", ()))
    return FieldRow(**attributes)
