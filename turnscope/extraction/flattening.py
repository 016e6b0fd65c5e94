"""Flatten extracted values into one main table, and a child table for each nested list of records."""

import datetime
import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnscope.files.readers.table_detection import deduplicate_names
from turnscope.files.table_writers import Sheet
from turnscope.json_schema.normalization import NormalizedSchema, SchemaVariant, normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment
from turnscope.json_values import JsonSchema

# Beyond this many columns, an object is stored in one cell as JSON.
MAX_COLUMNS = 1_000
LIST_SEPARATOR = "; "

# The names that the key columns take if a field has their usual name.
_ALTERNATIVE_COLUMN_NAMES = {"document": "document id", "item": "item number"}
_SCALAR_COLUMN_TYPES = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}


@dataclass(frozen=True, kw_only=True)
class ValueTable(Sheet):
    """A sheet whose cells map back to JSON Pointers. The first column is the document id.

    Its `column_types` are text, integer, number, boolean, date, list (joined scalars) and json.
    """

    row_pointers: list[str | None]
    column_pointers: list[str | None]

    def get_cell_pointer(self, row_index: int, column_index: int) -> str | None:
        """Return the JSON Pointer of a cell, even an empty one, or None if the cell is not a single value."""
        row_pointer, column_pointer = self.row_pointers[row_index], self.column_pointers[column_index]
        return None if row_pointer is None or column_pointer is None else row_pointer + column_pointer


class _Column(NamedTuple):
    name: str
    value_type: str
    pointer: str | None  # relative to the row; None for a generated column


@dataclass
class _ColumnMapping:
    """The destination of a value: a column, per-field mappings or a child table. A union can need all three."""

    column_index: int | None = None
    fields: dict[str, _ColumnMapping] = field(default_factory=dict)
    child_table: _TableBuilder | None = None


@dataclass
class _TableBuilder:
    name: str
    columns: list[_Column]
    root_mapping: _ColumnMapping = field(default_factory=_ColumnMapping)
    rows: list[list[Any]] = field(default_factory=list)
    row_pointers: list[str | None] = field(default_factory=list)
    flagged_cells: set[tuple[int, int]] = field(default_factory=set)


def flatten_to_tables(
    schema: JsonSchema,
    document_values: Iterable[tuple[str, Any]],
    unsupported_by_id: Mapping[str, Collection[str]] | None = None,
) -> list[ValueTable]:
    """Return the main table, which has a row for every document, followed by the child tables.

    The columns depend only on `schema`, except for a last column "other", added when a value has no column.
    `unsupported_by_id` maps a document id to the pointers whose cells are flagged.
    """
    root_schema, builders = normalize_schema(schema), list[_TableBuilder]()
    is_root_array = all(variant.type == "array" for variant in root_schema.non_null_variants)
    item_schemas = _get_record_item_schemas([root_schema]) if is_root_array else []
    main_builder = _create_builder("results", item_schemas or [root_schema], bool(item_schemas), builders, frozenset())
    for document_id, values in document_values:
        flagged_pointers = {
            pointer[:end]
            for pointer in (unsupported_by_id or {}).get(document_id, ())
            for end in _get_segment_ends(pointer)
        }
        if item_schemas and values and isinstance(values, list):
            _add_items(main_builder, values, "", [document_id, ""], flagged_pointers)
        elif item_schemas:
            _add_row(main_builder, values or None, "", [document_id, None], flagged_pointers)
            main_builder.row_pointers[-1] = None  # there is no item that a cell could point to
        else:
            _add_row(main_builder, values, "", [document_id], flagged_pointers)
    return [_build_table(builder) for builder in builders]


def _get_segment_ends(pointer: str) -> list[int]:
    return [offset for offset, character in enumerate(pointer + "/") if character == "/"]


def _get_record_item_schemas(schemas: list[NormalizedSchema]) -> list[NormalizedSchema]:
    """Return the item schemas of the arrays in `schemas` whose items are records."""
    item_schemas = [
        variant.get_child_schema(0) for schema in schemas for variant in schema.variants if variant.type == "array"
    ]
    return [item_schema for item_schema in item_schemas if any(variant.fields for variant in item_schema.variants)]


def _create_builder(
    name: str,
    schemas: list[NormalizedSchema],
    has_item_column: bool,
    builders: list[_TableBuilder],
    ancestors: frozenset[NormalizedSchema],
) -> _TableBuilder:
    builder = _TableBuilder(
        name, [_Column(label, "text", None) for label in ("document", "item")[: 1 + has_item_column]]
    )
    builders.append(builder)
    prefix = "" if builder is builders[0] else f"{name}."

    def map_columns(
        schemas: list[NormalizedSchema], path: tuple[str, ...], ancestors: frozenset[NormalizedSchema]
    ) -> _ColumnMapping:
        mapping, label = _ColumnMapping(), ".".join(path)
        variants = [variant for schema in schemas for variant in schema.non_null_variants]
        fields: dict[str, list[NormalizedSchema]] = {}
        for name, schema in (item for variant in variants for item in variant.fields.items()):
            fields.setdefault(name, []).append(schema)
        is_under_column_limit = sum(len(other_builder.columns) for other_builder in builders) < MAX_COLUMNS
        item_schemas = _get_record_item_schemas(schemas)
        if is_under_column_limit and ancestors.isdisjoint(schemas):
            ancestors |= set(schemas)
            mapping.fields = {
                name: map_columns(list(dict.fromkeys(field_schemas)), (*path, name), ancestors)
                for name, field_schemas in fields.items()
            }
            if item_schemas:
                mapping.child_table = _create_builder(
                    prefix + (label or "items"), item_schemas, True, builders, ancestors
                )
            variants = [
                variant for variant in variants if not (variant.fields or (item_schemas and variant.type == "array"))
            ]
        if variants:
            mapping.column_index = len(builder.columns)
            builder.columns.append(
                _Column(label or "value", _infer_column_type(variants), "".join(map(format_pointer_segment, path)))
            )
        return mapping

    builder.root_mapping = map_columns(schemas, (), ancestors)
    return builder


def _infer_column_type(variants: list[SchemaVariant]) -> str:
    types = {variant.type for variant in variants}
    if types == {"array"} and all(
        item.type in _SCALAR_COLUMN_TYPES
        for variant in variants
        for item in variant.get_child_schema(0).non_null_variants
    ):
        return "list"
    if types == {"string"} and all(variant.constraints.get("format") == "date" for variant in variants):
        return "date"
    if types == {"integer", "number"}:
        return "number"
    if len(types) == 1:
        return _SCALAR_COLUMN_TYPES.get(types.pop(), "json")
    return "text" if types <= _SCALAR_COLUMN_TYPES.keys() else "json"


def _add_items(
    builder: _TableBuilder, items: list[Any], pointer: str, key_cells: list[Any], flagged_pointers: set[str]
) -> None:
    number_prefix = f"{key_cells[1]}." if len(key_cells) > 1 and key_cells[1] else ""
    for index, item in enumerate(items):
        item_key_cells = [key_cells[0], f"{number_prefix}{index + 1}"]
        _add_row(builder, item, pointer + format_pointer_segment(index), item_key_cells, flagged_pointers)


def _add_row(
    builder: _TableBuilder, record: Any, row_pointer: str, key_cells: list[Any], flagged_pointers: set[str]
) -> None:
    row, unmapped_values = key_cells + [None] * (len(builder.columns) + 1 - len(key_cells)), {}
    stack = [(builder.root_mapping, record, row_pointer)]
    for mapping, value, pointer in stack:
        if value is None:
            continue
        if mapping.fields and isinstance(value, dict):
            stack += [
                (mapping.fields.get(key) or _ColumnMapping(), child, pointer + format_pointer_segment(key))
                for key, child in value.items()
            ]
        elif mapping.child_table and isinstance(value, list):
            _add_items(mapping.child_table, value, pointer, key_cells, flagged_pointers)
        else:
            if mapping.column_index is None:
                unmapped_values[pointer.removeprefix(row_pointer)] = value
            else:
                row[mapping.column_index] = _convert_to_cell(value, builder.columns[mapping.column_index].value_type)
            if pointer in flagged_pointers:
                builder.flagged_cells.add((len(builder.rows), mapping.column_index or len(builder.columns)))
    row[-1] = json.dumps(unmapped_values, ensure_ascii=False) if unmapped_values else None
    builder.rows.append(row)
    builder.row_pointers.append(row_pointer)


def _convert_to_cell(value: Any, column_type: str) -> Any:
    if column_type == "date" and isinstance(value, str) and len(value) == len("2024-03-01"):
        with suppress(ValueError):
            return datetime.date.fromisoformat(value)
    if column_type == "list" and isinstance(value, list):
        texts = [item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in value]
        # Join only if splitting the result returns the same items.
        if all(text and ";" not in text and not text.startswith("[") for text in texts):
            return LIST_SEPARATOR.join(texts) or None
    is_structured = isinstance(value, list | dict) or (column_type in ("text", "json") and not isinstance(value, str))
    return json.dumps(value, ensure_ascii=False) if is_structured else value


def _build_column_names(columns: list[_Column]) -> list[str]:
    """Return unique column names. A field's name takes precedence over that of a generated column."""
    field_names = [name for name, _, pointer in columns if pointer is not None]
    used_names = {name.casefold() for name in field_names}
    generated_names = [
        _ALTERNATIVE_COLUMN_NAMES.get(name, name) if name in used_names else name
        for name, _, pointer in columns
        if pointer is None
    ]
    names = deduplicate_names([*field_names, *generated_names])
    unique_field_names, unique_generated_names = iter(names), iter(names[len(field_names) :])
    return [next(unique_generated_names if pointer is None else unique_field_names) for _, _, pointer in columns]


def _build_table(builder: _TableBuilder) -> ValueTable:
    columns = builder.columns + [_Column("other", "json", None)] * any(row[-1] for row in builder.rows)
    return ValueTable(
        name=builder.name,
        columns=_build_column_names(columns),
        rows=[row[: len(columns)] for row in builder.rows],
        flagged_cells=builder.flagged_cells,
        column_types=[column_type for _, column_type, _ in columns],
        row_pointers=builder.row_pointers,
        column_pointers=[pointer for _, _, pointer in columns],
    )
