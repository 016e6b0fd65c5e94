"""Detect a sheet that is a form, with a label beside each value, rather than a table."""

from collections import Counter
from collections.abc import Collection

from turnscope.files.read_options import ReadOptionError
from turnscope.files.readers.cell_types import (
    COLONS,
    MISSING_VALUE_PATTERN,
    get_cell_type,
    has_colon_labels,
    has_header_text_style,
    is_label,
)
from turnscope.files.readers.header_detection import find_expected_header
from turnscope.files.readers.table import Row, format_row_preview

MAX_FORM_ROWS = 200


def detect_key_value_record(
    rows: list[Row], header_row: int | None, expected_columns: Collection[str]
) -> list[tuple[str, str]]:
    """Return the (label, value) pairs if all `rows` are one form, and otherwise none. A heading has an empty label."""
    if header_row or len(rows) > MAX_FORM_ROWS:
        return []
    pair_rows = [row for row in rows if len(row.values) > 1]
    if len(pair_rows) < 2 or any(len(row.values) % 2 for row in pair_rows):
        return []
    has_marked_labels = all(has_colon_labels(row) or _has_bold_labels(row) for row in pair_rows)
    if not (has_marked_labels or _has_mixed_values(pair_rows, header_row, expected_columns)):
        return []
    pairs = [
        pair
        for row in rows
        for pair in (zip(row.values[::2], row.values[1::2], strict=True) if row.values[1:] else [("", row.values[0])])
    ]
    return [(label.rstrip(f"{COLONS} "), value) for label, value in pairs]


def _has_bold_labels(row: Row) -> bool:
    is_bold_by_index = [index in row.bold_indexes for index, cell in enumerate(row.cells) if cell]
    return is_bold_by_index == [True, False] * (len(is_bold_by_index) // 2)


def _has_mixed_values(rows: list[Row], header_row: int | None, expected_columns: Collection[str]) -> bool:
    """Return whether `rows` are unique labels beside values of several types, which a table's column does not have."""
    labels = {row.values[0] for row in rows if len(row.values) == 2 and is_label(row.values[0])}
    if len(labels) < len(rows) or any(row.preceding_blank_count and _is_table_start(rows, row) for row in rows[1:]):
        return False
    first_row = rows[0]
    if find_expected_header([first_row], expected_columns) is not None:
        return False
    type_counts = Counter(
        get_cell_type(row.values[1]) for row in rows if not MISSING_VALUE_PATTERN.fullmatch(row.values[1])
    )
    if 3 * max(type_counts.values(), default=0) > 2 * type_counts.total():
        return False
    if (
        len(type_counts) < 3 and min(type_counts.values(), default=0) < 2
    ):  # one odd value is a placeholder or a column name
        return False
    if get_cell_type(first_row.values[1]) != "text":
        return True
    label_rows = [Row(row.number, row.values[:1]) for row in rows]
    if first_row.is_bold or (len(type_counts) < 3 and has_header_text_style(label_rows[0], label_rows[1:])):
        return False
    if header_row == 0:
        return True
    raise ReadOptionError(
        f"Is row {first_row.number} ({format_row_preview([first_row.cells])}) the header of a table, or the first "
        f"label and value of a form? Set the header row (--header-row) to {first_row.number}, or to 0 for a form.",
        "header_row",
    )


def _is_table_start(rows: list[Row], row: Row) -> bool:
    """Return whether `row` and `rows[0]` have text values, and all values below `row` have one other type."""
    value_types = {get_cell_type(next_row.values[1]) for next_row in rows[rows.index(row) + 1 :]}
    header_types = {get_cell_type(header.values[1]) for header in (rows[0], row)}
    return len(value_types) == 1 and value_types != header_types == {"text"}
