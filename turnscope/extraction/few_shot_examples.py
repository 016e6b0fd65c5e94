"""Read few-shot examples from a file."""

import codecs
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from turnscope.errors import UserError
from turnscope.extraction.config import Example
from turnscope.extraction.corrections import apply_cell_edit
from turnscope.files.read_options import AUTO_DETECT, ReadOptionError, ReadOptions
from turnscope.files.readers import DATA_TYPES, Table, get_file_type, read_data, read_tables, resolve_encoding
from turnscope.json_schema.normalization import normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment
from turnscope.json_values import JsonSchema

VALUE_COLUMNS = ("values", "gold")
EXAMPLE_FORMAT_HINT = 'Each example needs "text" and "values".'
# K, M, B and bn are magnitudes, which cannot be dropped.
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"([-+]?[\d.,]+) ?(?![KMB]$|k$|bn$)[^\W\d]+")


def read_examples(
    file_name: str,
    data: bytes,
    schema: JsonSchema,
    options: ReadOptions = AUTO_DETECT,
    on_note: Callable[[str], object] = lambda _note: None,
) -> list[Example]:
    """Read rows that have a `text`, and either `values`, `gold` or one column for each field of `schema`.

    `options` are shared with the documents, so each applies only where this file is ambiguous without it.
    """
    encoding = None if _is_unicode(data) else options.encoding
    used_options, notes = resolve_encoding(file_name, data, ReadOptions(encoding=encoding))
    if get_file_type(file_name) in DATA_TYPES:
        rows = read_data(file_name, data, used_options.encoding, lambda path: path[-1:] == ("text",))
    else:
        tables = _read_example_tables(file_name, data, used_options, options)
        tables_with_text = [table for table in tables if table.find_column_index("text") is not None] or tables
        notes += tables[0].notes + [
            f'{file_name}: Left out a table on the sheet {table.sheet_name}, which has no column "text".'
            for table in tables
            if table not in tables_with_text
        ]
        rows = [row for table in tables_with_text for row in _convert_table_to_records(table)]
    for note in notes:
        on_note(note)
    if isinstance(rows, dict):
        rows = rows.get("examples", [rows])
    if not isinstance(rows, list) or not rows:
        raise UserError(f"{file_name}: The file contains no list of examples. {EXAMPLE_FORMAT_HINT}")
    examples = []
    for example_number, row in enumerate(rows, 1):
        cells = {key.casefold(): value for key, value in row.items()} if isinstance(row, dict) else {}
        text, value_column = cells.pop("text", None), next((key for key in VALUE_COLUMNS if key in cells), None)
        values = (
            _parse_json_if_valid(cells[value_column]) if value_column else _build_values_from_columns(cells, schema)
        )
        if not isinstance(text, str) or not text.strip() or values is None:
            raise UserError(f"{file_name}: Example {example_number} has no text or no values. {EXAMPLE_FORMAT_HINT}")
        examples.append(Example(text=text, values=values))
    return examples


def _is_unicode(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or data.decode(errors="ignore").encode() == data


def _read_example_tables(file_name: str, data: bytes, options: ReadOptions, shared_options: ReadOptions) -> list[Table]:
    """Read the tables with `options`, and take from `shared_options` each option that they turn out to need."""
    try:
        return read_tables(file_name, data, options, ["text"])
    except ReadOptionError as error:
        updated_options = replace(options, **{error.option_name: getattr(shared_options, error.option_name)})
        if updated_options == options:
            raise
    return _read_example_tables(file_name, data, updated_options, shared_options)


def _convert_table_to_records(table: Table) -> list[dict[str, str]]:
    if table.row_errors:
        row_index, error = next(iter(table.row_errors.items()))
        raise UserError(f"Example {row_index + 1}: {error}")
    return [dict(zip(table.column_keys, row, strict=True)) for row in table.rows]


def _parse_json_if_valid(values: Any) -> Any:
    if isinstance(values, str):
        with suppress(ValueError, RecursionError):
            return json.loads(values)
    return values


def _build_values_from_columns(cells: dict[str, Any], schema: JsonSchema) -> Any:
    """Build values from columns named as in an export, where `address.city` is a nested field."""
    values = None
    for column, cell in cells.items():
        field_schema, pointer = normalize_schema(schema), ""
        for key in column.split("."):
            fields = {
                name: child_schema for variant in field_schema.variants for name, child_schema in variant.fields.items()
            }
            if not (name := next((name for name in fields if name.casefold() == key), None)):
                break
            field_schema, pointer = fields[name], pointer + format_pointer_segment(name)
        else:
            # A spreadsheet displays a number with its unit, which a numeric field does not hold.
            if field_schema.select_variant("") is None and (match := _NUMBER_WITH_UNIT_PATTERN.fullmatch(str(cell))):
                cell = match[1]
            values = apply_cell_edit(values, schema, pointer, cell)
    return values
