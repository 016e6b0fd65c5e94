"""Read JSON and JSON Lines files, as values or as tables."""

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from turnscope.errors import UserError
from turnscope.files.read_options import ReadOptions
from turnscope.files.readers.limits import MAX_CELLS, MAX_DEPTH, MAX_ROWS, check_limit
from turnscope.files.readers.table import Table, format_cell
from turnscope.files.readers.table_detection import deduplicate_names
from turnscope.files.readers.text_decoding import decode_text, normalize_text, strip_code_fence
from turnscope.json_schema.validation import get_nesting_depth

MAX_DEPTH_MESSAGE = f"It is nested over {MAX_DEPTH} levels deep, which is the limit. Flatten it."

_WHITESPACE_PATTERN = re.compile(r"\s*")
_ENVELOPE_KEYS = {"data", "documents", "records", "results", "rows"}
_PAGINATION_KEY_PATTERN = re.compile(
    r"(total|next|prev(ious)?|per|has|row)?[_-]?(count|pages?|size|cursor|more|offset|limit|results|rows)?",
    re.IGNORECASE,
)


def read_json_lines(data: bytes, encoding: str | None) -> list[Any]:
    """Return every top-level JSON value in a file, regardless of line breaks."""
    text = strip_code_fence(decode_text(data, encoding)).rstrip()
    decoder = json.JSONDecoder(object_pairs_hook=_build_object, strict=False)
    values: list[Any] = []
    offset = 0
    try:
        while offset < len(text):
            value, offset = decoder.raw_decode(text, _WHITESPACE_PATTERN.match(text, offset).end())  # type: ignore[union-attr]
            values.append(value)
            check_limit(len(values), MAX_ROWS, "rows")
    except json.JSONDecodeError as error:
        raise UserError(
            f"It is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}, but found "
            f"{text[error.pos : error.pos + 20]!r}. JSON allows no comments, single quotes or trailing commas."
        ) from None
    except RecursionError:
        raise UserError(MAX_DEPTH_MESSAGE) from None
    if get_nesting_depth(values) - 1 > MAX_DEPTH:
        raise UserError(MAX_DEPTH_MESSAGE)
    return values


def read_json(data: bytes, encoding: str | None) -> Any:
    values = read_json_lines(data, encoding)
    return values[0] if len(values) == 1 else values


def read_json_table(data: bytes, options: ReadOptions, expected_columns: Collection[str]) -> list[Table]:
    """Return a table with one row per record. A single object is one record, unless it is an envelope around a list."""
    value, notes = read_json(data, options.encoding), []
    if (
        isinstance(value, dict)
        and (list_key := _find_record_list_key(value, options.sheet, expected_columns)) is not None
    ):
        if other_keys := ", ".join(key for key in value if key != list_key):
            notes.append(f'Read the list "{list_key}", and left out the keys beside it: {other_keys[:200]}.')
        value = value[list_key]
    items = value if isinstance(value, list) else [value]
    records = [item if isinstance(item, dict) else {"text": item} for item in items]
    canonical_keys: dict[str, str] = {}
    records = [_normalize_key_case(record, canonical_keys) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_limit(len(records), MAX_ROWS, "rows")
    check_limit(len(records) * len(keys), MAX_CELLS, "cells")
    rows = [[format_cell(record.get(key)) for key in keys] for record in records]
    return [Table("", deduplicate_names(map(normalize_text, keys)), rows, notes=notes)]


def _find_record_list_key(
    value: dict[str, Any], sheet_name: str | None, expected_columns: Collection[str]
) -> str | None:
    """Return the key of the list whose items are the records, or None if `value` itself is the record."""
    list_keys = [key for key, child in value.items() if isinstance(child, list)]
    if sheet_name in list_keys:
        return sheet_name
    if any(key.casefold() in expected_columns for key in value.keys() - list_keys):
        return None
    matching_keys = [
        key
        for key in list_keys
        if len(value) == 1
        or any(
            name.casefold() in expected_columns for item in value[key][:1] if isinstance(item, dict) for name in item
        )
        # "total" alone may be an invoice's, so it is pagination only if it counts the items.
        or (
            key in _ENVELOPE_KEYS
            and all(map(_PAGINATION_KEY_PATTERN.fullmatch, value.keys() - {key}))
            and value.get("total", len(value[key])) == len(value[key])
        )
    ]
    return matching_keys[0] if len(matching_keys) == 1 else None


def _normalize_key_case(record: dict[str, Any], canonical_keys: dict[str, str]) -> dict[str, Any]:
    """Return `record` with each key in the letter case of its first occurrence, unless that would merge two keys."""
    normalized_record = {canonical_keys.setdefault(key.casefold(), key): value for key, value in record.items()}
    return normalized_record if len(normalized_record) == len(record) else record


def validate_unique_keys(keys: list[str]) -> None:
    """Raise UserError for a duplicate key, whose first value a parser would silently drop."""
    if len(set(keys)) < len(keys):
        raise UserError(f'The key "{Counter(keys).most_common(1)[0][0]}" occurs twice in one object. Remove one.')


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    validate_unique_keys([key for key, _ in pairs])
    return dict(pairs)
