"""Convert a job's rows to tables for display and export."""

from collections.abc import Iterable
from dataclasses import replace

from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.flattening import ValueTable, flatten_to_tables
from turnscope.files.readers.table_detection import deduplicate_names
from turnscope.json_values import JsonSchema


def build_export_tables(schema: JsonSchema, rows: Iterable[DocumentRow]) -> list[ValueTable]:
    """Return the main table, with status columns appended, followed by the child tables."""
    rows_by_id = {row.document.id: row for row in rows}
    values = [(document_id, row.result.values) for document_id, row in rows_by_id.items()]
    main_table, *child_tables = flatten_to_tables(
        schema, values, {document_id: row.result.unsupported for document_id, row in rows_by_id.items()}
    )
    status_cells = {
        document_id: [row.state, format_row_errors(row) or None, _format_corrected_pointers(row, schema)]
        for document_id, row in rows_by_id.items()
    }
    status_column_count = 3 if any(row.corrected_pointers for row in rows_by_id.values()) else 2
    main_table = replace(
        main_table,
        columns=deduplicate_names([*main_table.columns, *["status", "problem", "corrected"][:status_column_count]]),
        rows=[[*cells, *status_cells[cells[0]][:status_column_count]] for cells in main_table.rows],
        column_types=[*main_table.column_types, *["text"] * status_column_count],
        column_pointers=[*main_table.column_pointers, *[None] * status_column_count],
    )
    return [main_table, *child_tables]


def _format_corrected_pointers(row: DocumentRow, schema: JsonSchema) -> str | None:
    if "" not in row.corrected_pointers:
        return "; ".join(row.corrected_pointers) or None
    return "all" if row.corrections.confirms_all(schema) else "all except new fields"


def format_row_errors(row: DocumentRow) -> str:
    """Return the reasons why a document is not complete: its error and its conflicts."""
    conflict_messages = [
        f"The chunks have conflicting values for {pointer or 'the document'}: {' or '.join(map(str, candidates))}."
        for pointer, candidates in row.result.conflicts.items()
    ]
    return " ".join(filter(None, [row.error, *conflict_messages]))
