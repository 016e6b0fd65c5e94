"""The grid that a reader produces, and the table that is detected in it."""

import datetime
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from turnscope.files.readers.limits import MAX_CELLS, MAX_ROWS, check_limit
from turnscope.files.readers.text_decoding import normalize_text


class Row(NamedTuple):
    """A non-empty row. `number` is 1-based, as a spreadsheet shows it."""

    number: int
    cells: list[str]
    preceding_blank_count: int = 0
    bold_indexes: frozenset[int] = frozenset()

    @property
    def values(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_bold(self) -> bool:
        return all(index in self.bold_indexes for index, cell in enumerate(self.cells) if cell)

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class MergedRange(NamedTuple):
    """Inclusive bounds: 1-based row numbers, and 0-based indexes into `Row.cells`."""

    first_row: int
    last_row: int
    first_column: int
    last_column: int


@dataclass(frozen=True)
class Grid:
    """If `is_delimited`, a row longer than the header is an error: an unquoted delimiter has split a cell."""

    sheet_name: str
    rows: list[Row]
    merged_ranges: list[MergedRange] = field(default_factory=list)
    is_delimited: bool = False
    hidden_rows: Sequence[range] = ()  # of row numbers
    hidden_columns: Sequence[range] = ()  # of indexes into `Row.cells`


@dataclass(frozen=True)
class Table:
    """Rows of text, each as long as `columns`. `row_errors` maps a row index to the reason why it is unreliable.

    `notes` are sentences on what was omitted or inferred. `short_names` maps a column that was named by several header
    rows to its name without the group or unit, if that is unique.
    """

    sheet_name: str
    columns: list[str]
    rows: list[list[str]]
    row_errors: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    short_names: dict[str, str] = field(default_factory=dict)
    is_key_value: bool = False  # the columns are the labels of a form, and the only row has their values

    @property
    def column_keys(self) -> list[str]:
        return [self.short_names.get(column, column) for column in self.columns]

    def find_column_index(self, column: str) -> int | None:
        """Return the index of `column`, matched case-insensitively by its full or short name, or None."""
        if column in self.columns:
            return self.columns.index(column)
        normalized_name = normalize_text(column).casefold()
        names = [*enumerate(self.columns), *enumerate(self.column_keys)]
        return next((index for index, name in names if name.casefold() == normalized_name), None)


def build_rows(numbered_cells: Iterable[tuple[int, list[str]]]) -> list[Row]:
    """Return the non-empty rows of (row number, cells) pairs, within the size limits."""
    rows: list[Row] = []
    previous_row_number = width = max_row_count = 0
    for row_number, cells in numbered_cells:
        if any(cells):
            rows.append(Row(row_number, cells, row_number - previous_row_number - 1))
            previous_row_number = row_number
            if len(cells) > width or len(rows) > max_row_count:
                width = max(width, len(cells))
                max_row_count = min(MAX_ROWS, MAX_CELLS // width)
                check_limit(len(rows) - 1, MAX_ROWS, "rows")
                check_limit(len(rows) * width, MAX_CELLS, "cells")
    return rows


def format_cell(value: Any) -> str:
    match value:
        case str():
            return normalize_text(value)
        case None:
            return ""
        case float():
            return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case bool() | list() | dict():
            return normalize_text(json.dumps(value, ensure_ascii=False))
    return str(value)


def format_row_preview(rows: Iterable[Sequence[str]]) -> str:
    """Return the beginning of `rows` as a quoted string for a message."""
    text = " / ".join(", ".join(filter(None, row)) for row in islice(rows, 30))
    return f'"{text}"' if len(text) <= 120 else f'"{text[:119]}…"'
