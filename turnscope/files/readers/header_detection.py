"""Find the header row of a grid. Raise ReadOptionError where two readings are plausible."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise, takewhile
from statistics import median_high
from typing import NamedTuple

from turnscope.files.read_options import ReadOptionError
from turnscope.files.readers.cell_types import (
    SAMPLE_ROW_COUNT,
    can_be_header,
    find_type_mismatches,
    get_cell_type,
    get_column_sample,
    get_column_type,
    has_colon_labels,
    has_header_evidence,
    has_header_text_style,
    has_header_type_or_font,
    is_sentence,
    is_year,
)
from turnscope.files.readers.table import Grid, MergedRange, Row, format_row_preview

MAX_HEADER_ROWS = 4
RESERVED_COLUMN_NAMES = ("id", "text")  # Turnscope's own, in documents, examples and suites

_COLUMN_NAME_PATTERN = re.compile(r"(\w+ )?(id|name|text)", re.IGNORECASE)  # such as Full Name or Order ID
_UNIT_PATTERN = re.compile(r"(?!n/?a$)[^0-9]{1,8}", re.IGNORECASE)
_LONG_WORD_PATTERN = re.compile(r"[^\W_]{4,}")


class HeaderPosition(NamedTuple):
    """The header is `rows[start:end]`, which is empty if there is none. The rows before it are a preamble."""

    start: int
    end: int
    is_uncertain: bool = False  # no type or font confirms it, so a note quotes the row


def find_header(grid: Grid, header_row: int | None, expected_columns: Collection[str]) -> HeaderPosition:
    """Locate the header: at `header_row`, at a row with one of the case-folded `expected_columns`, or by its cells."""
    if header_row == 0:
        return HeaderPosition(0, 0)
    rows = grid.rows[: 2 * SAMPLE_ROW_COUNT]
    if header_row is not None:
        index = next((index for index, row in enumerate(grid.rows) if row.number == header_row), None)
        if index is None:
            raise ReadOptionError(
                f"Row {header_row} is empty. Set the header row (--header-row) to the row with the column names, "
                f"from {rows[0].number} to {grid.rows[-1].number}.",
                "header_row",
            )
        return _extend_header(grid, index, is_header_confirmed=True)
    if (index := find_expected_header(rows, expected_columns)) is not None:
        return _extend_header(grid, index, is_header_confirmed=True)
    index = _count_preamble_rows(rows, grid.merged_ranges)
    position = _extend_header(grid, index, is_header_confirmed=False)
    if position != HeaderPosition(index, index + 1):
        return position
    row, data_rows = rows[index], _get_leading_block(rows[index + 1 :])
    if _is_data_row(row, data_rows):
        return HeaderPosition(index, index)
    if _is_certain_header(row, data_rows):
        return position
    other_rows = [other_row for other_row in data_rows if other_row.cells != row.cells]
    if any(_COLUMN_NAME_PATTERN.fullmatch(cell) for cell in row.values):
        return HeaderPosition(index, index + 1, is_uncertain=True)
    if len(row.values) == 1:  # a single column needs no name, so reading the row as data loses nothing
        is_header = not _has_repeated_value(row, other_rows) and has_header_text_style(row, other_rows)
        return HeaderPosition(index, index + is_header, is_uncertain=True)
    if _has_repeated_value(row, other_rows) or _resembles_data(row, other_rows):
        raise create_header_error(row)
    return HeaderPosition(index, index + 1, is_uncertain=True)


def _has_repeated_value(row: Row, data_rows: list[Row]) -> bool:
    """Return whether a cell of `row` recurs in its column, as a column name seldom does."""
    return any(cell in get_column_sample(data_rows, column_index) for column_index, cell in enumerate(row.cells))


def _resembles_data(row: Row, data_rows: list[Row]) -> bool:
    """Return whether `row` lacks header spelling, and cannot be a header or has a column of proper names."""
    if has_header_text_style(row, data_rows):
        return False
    return not can_be_header(row) or any(
        all(map(_is_proper_name, [cell, *get_column_sample(data_rows, index)])) for index, cell in enumerate(row.cells)
    )


def _is_proper_name(cell: str) -> bool:
    """Return whether `cell` is several capitalized words."""
    words = cell.split()
    return len(words) > 1 and words[0][0].isupper() and words[-1][0].isupper()


def find_expected_header(rows: Sequence[Row], expected_columns: Collection[str]) -> int | None:
    """Return the index of the row that has one of `expected_columns`, unless a table precedes it."""
    for index, row in enumerate(rows[:SAMPLE_ROW_COUNT]):
        if any(cell.casefold() in expected_columns for cell in row.cells):
            max_width_above = max((len(previous_row.values) for previous_row in rows[:index]), default=0)
            is_after_metadata = row.preceding_blank_count and max_width_above <= 2
            return index if index <= 1 or is_after_metadata or max_width_above < max(2, len(row.values)) else None
    return None


def create_header_error(first_row: Row, other_row: Row | None = None) -> ReadOptionError:
    first_row_label = f"{first_row.number} ({format_row_preview([first_row.cells])})"
    if other_row:
        question = (
            f"Is the header row {first_row_label} or row {other_row.number} ({format_row_preview([other_row.cells])})?"
        )
        row_number_choices = f"{first_row.number} or {other_row.number}"
    else:
        question, row_number_choices = f"Does row {first_row_label} hold column names or data?", str(first_row.number)
    return ReadOptionError(
        f"{question} Set the header row (--header-row) to {row_number_choices}, or to 0 if there is none.", "header_row"
    )


def _get_leading_block(rows: Sequence[Row]) -> list[Row]:
    """Return `rows` up to the first blank row after the second, since another table may follow it."""
    return [*rows[:2], *takewhile(lambda row: not row.preceding_blank_count, rows[2:])]


def _count_preamble_rows(rows: list[Row], merged_ranges: list[MergedRange]) -> int:
    """Return the number of comments, titles and key-value rows above the table."""
    start = len(list(takewhile(lambda row: re.match(r"# .*: ", row.cells[0]), rows[:-2])))  # such as "# Source: CRM"
    if (
        not rows[start].cells[0]
        and len(rows[start].cells) == 2
        and all(len(row.cells) <= 2 for row in rows)
        and any(row.cells[0] for row in rows)
    ):
        return start  # an unnamed index column, as pandas and R write it
    metadata_rows = list(takewhile(lambda row: len(row.values) == 1 or has_colon_labels(row), rows[start:-1]))
    row = rows[start + len(metadata_rows)]
    is_separate = len(row.values) > 2 or row.preceding_blank_count
    if is_separate and any(map(has_colon_labels, metadata_rows)) and can_be_header(row):
        return start + len(metadata_rows)
    # Titles and key-value rows have at most two values, so the header is the first wider row that can be one.
    first_row, max_width_above = rows[start], len(rows[start].values)
    for index in range(start + 1, min(len(rows) - 1, SAMPLE_ROW_COUNT)):
        row, data_rows, rows_above = rows[index], _get_leading_block(rows[index + 1 :]), rows[start:index]
        if max_width_above > 2:
            return start
        width, data_width = len(row.values), median_high(len(data_row.values) for data_row in data_rows)
        is_wider = width > max_width_above and (data_width > max_width_above or row.preceding_blank_count)
        if is_wider and can_be_header(row):
            has_column_names = _has_reserved_name(row) or has_header_evidence(row, data_rows)
            if width == 2 and _is_metadata_block(rows[index:]):
                max_width_above = width
                continue
            if max_width_above == 1:  # below titles
                is_merged = any(merged_range.first_row == first_row.number for merged_range in merged_ranges)
                is_separate = any(other_row.preceding_blank_count for other_row in rows[start + 1 : index + 1])
                if (has_column_names and is_separate) or (
                    data_width > 1 and (has_column_names or is_merged or is_separate or width > 2)
                ):
                    return index
            elif row.preceding_blank_count:  # below key-value rows, or a table of two columns
                pair_rows = [row_above for row_above in rows_above if len(row_above.values) == 2]
                if all(pair_row.values[0].endswith(":") for pair_row in pair_rows) or not can_be_header(pair_rows[0]):
                    return index
                if len(pair_rows) > 2 and get_column_type(pair_rows[1:], 1) != "text":
                    return rows.index(pair_rows[0])  # the first of several tables
                if len(pair_rows) == 1 or any(get_cell_type(cell) == "date" for cell in pair_rows[0].values):
                    return index
                first_row = pair_rows[0]
            elif has_column_names and (index > start + 1 or not can_be_header(first_row)) and width > 3:
                return index
            elif width < 4 or index == start + 1:
                return start  # a header with unnamed columns, or with group names
            raise create_header_error(first_row, row)
        max_width_above = max(max_width_above, width)
    return start + _has_single_column_title(rows[start:])


def _is_metadata_block(rows: list[Row]) -> bool:
    """Return whether `rows` start with a few key-value pairs, followed by a blank row and a wider header."""
    wider_row = next((row for row in rows[:10] if len(row.values) > 2), None)
    return bool(wider_row and wider_row.preceding_blank_count and can_be_header(wider_row))


def _has_single_column_title(rows: list[Row]) -> bool:
    """Return whether `rows` are a title, a blank row, and a single column with its name."""
    if len(rows) < 3 or len(rows[0].values) > 1 or not rows[1].preceding_blank_count or rows[2].preceding_blank_count:
        return False
    if not can_be_header(rows[1]) or len(rows[1].values[0].split()) > 2:
        return False
    is_phrase = " " in rows[0].values[0]
    if is_phrase == has_header_evidence(rows[1], rows[2:]):
        return is_phrase
    raise create_header_error(rows[0], rows[1])


def _extend_header(grid: Grid, index: int, is_header_confirmed: bool) -> HeaderPosition:
    """Extend the header at `index` over adjacent rows of group names, column names and units."""
    rows, start, end = grid.rows, index, index + 1
    while start and not rows[start].preceding_blank_count and _is_group_row(rows[start - 1], rows[start], grid):
        start -= 1
    while end + 1 < len(rows) and end - start < MAX_HEADER_ROWS and not rows[end].preceding_blank_count:
        upper_row, lower_row, data_rows = (
            rows[end - 1],
            rows[end],
            _get_leading_block(rows[end + 1 : end + 1 + SAMPLE_ROW_COUNT]),
        )
        merged_ranges = [
            merged_range
            for merged_range in grid.merged_ranges
            if merged_range.first_row <= upper_row.number <= merged_range.last_row
        ]
        if any(merged_range.last_row >= lower_row.number for merged_range in merged_ranges) or _is_subheader(
            upper_row, lower_row, data_rows
        ):
            end += 1
        elif is_units_row(lower_row, data_rows):
            return HeaderPosition(start, end + 1)
        elif not is_header_confirmed and can_be_header(lower_row) and _has_merged_values(merged_ranges, lower_row):
            if not has_header_evidence(lower_row, data_rows):
                raise create_header_error(upper_row, lower_row)
            end += 1
        else:
            break
    return HeaderPosition(start, end)


def _has_merged_values(merged_ranges: list[MergedRange], row: Row) -> bool:
    """Return whether `row` has a value under any column of `merged_ranges` but the first."""
    return any(
        any(row.cells[merged_range.first_column + 1 : merged_range.last_column + 1]) for merged_range in merged_ranges
    )


def _is_group_row(upper_row: Row, lower_row: Row, grid: Grid) -> bool:
    """Return whether `upper_row` names column groups of the header `lower_row`, unlike a title or key-value pair."""
    first_index = lower_row.cells.index(lower_row.values[0])
    if any(merged_range.first_row == upper_row.number for merged_range in grid.merged_ranges):
        return len(upper_row.values) > 1 or not upper_row.get_cell(first_index)
    return any(upper_row.cells[first_index + 2 : len(lower_row.cells)]) and len(upper_row.values) < len(
        lower_row.values
    )


def _is_subheader(upper_row: Row, lower_row: Row, data_rows: list[Row]) -> bool:
    """Return whether `lower_row` names the columns that `upper_row` leaves unnamed after a group name."""
    first_index = upper_row.cells.index(upper_row.values[0])
    gap_indexes = [
        index
        for index, cell in enumerate(lower_row.cells)
        if cell and index > first_index and not upper_row.get_cell(index)
    ]
    if not gap_indexes or not can_be_header(lower_row):
        return False
    has_inner_gap = any(upper_row.cells[gap_indexes[0] :])
    if any(has_inner_gap or upper_row.get_cell(index) for index in find_type_mismatches(lower_row, data_rows)):
        return True
    is_first_cell_spanned = not lower_row.get_cell(first_index) and all(row.get_cell(first_index) for row in data_rows)
    return is_first_cell_spanned and all(row.get_cell(gap_indexes[0]) for row in data_rows)


def is_units_row(row: Row, data_rows: list[Row]) -> bool:
    """Return whether `row` holds only short symbols, such as $ or kg, above numeric columns."""
    if all(map(_LONG_WORD_PATTERN.fullmatch, row.values)):  # these may be values, and as data nothing is lost
        return False
    return len(row.values) < len(data_rows[0].values) and all(
        _UNIT_PATTERN.fullmatch(cell) and get_column_type(data_rows, index) == "number"
        for index, cell in enumerate(row.cells)
        if cell
    )


def _is_data_row(row: Row, data_rows: list[Row]) -> bool:
    """Return whether the first row of a table is data, because its cells are like those below them."""
    if not data_rows:
        return any(map(is_sentence, row.values))
    if has_header_type_or_font(row, data_rows):
        return False
    columns = [(cell, get_column_sample(data_rows, index)) for index, cell in enumerate(row.cells) if cell]
    typed_columns = [
        (cell, cells_below)
        for cell, cells_below in columns
        if cells_below and get_cell_type(cells_below[0]) == get_cell_type(cell) != "text"
    ]
    if typed_columns and get_cell_type(row.values[0]) == "text":
        numbers = [int(cell) for cell, _ in typed_columns if cell.isdecimal()]
        is_sequence = len(numbers) == len(typed_columns) > 2 and {
            number - previous_number for previous_number, number in pairwise(numbers)
        } <= {1, -1}
        are_years = all(is_year(cell) and not all(map(is_year, cells_below)) for cell, cells_below in typed_columns)
        if are_years and len(typed_columns) > 1:
            return False
        if are_years or is_sequence:
            raise create_header_error(row)
    return bool(typed_columns) or (
        not _has_reserved_name(row)
        and any(_resembles_cells_below(cell, cells_below) for cell, cells_below in columns if cells_below)
    )


def _is_certain_header(row: Row, data_rows: list[Row]) -> bool:
    """Return whether `row` has years, a reserved name, or cells of another type or font."""
    has_years = sum(map(is_year, row.values)) > 1
    return not data_rows or has_years or _has_reserved_name(row) or has_header_type_or_font(row, data_rows)


def _has_reserved_name(row: Row) -> bool:
    return any(cell.casefold() in RESERVED_COLUMN_NAMES for cell in row.cells)


def _resembles_cells_below(cell: str, cells_below: list[str]) -> bool:
    """Return whether `cell` and `cells_below` are all questions, sentences, or codes in one format."""
    if cell.endswith("？") or (cell.endswith("?") and " " in cell):
        return sum(other_cell.endswith(("?", "？")) for other_cell in cells_below) * 2 >= len(cells_below)
    if is_sentence(cell):
        return len(cell) <= 2 * max(map(len, cells_below)) + 20
    masked_cell = re.sub(r"\d+", "0", cell)
    return masked_cell != cell and all(re.sub(r"\d+", "0", other_cell) == masked_cell for other_cell in cells_below)
