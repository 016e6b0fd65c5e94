"""Classify cells by their text, as evidence of whether a row holds column names or data."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Literal

from turnscope.files.readers.table import Row

type CellType = Literal["date", "number", "address", "text"]

COLONS = ":："
SAMPLE_ROW_COUNT = 30
MIN_REPETITION_ROWS = 8  # in fewer rows, values repeat by chance
MIN_CONTRAST_RATIO = 0.8  # of the data rows, for the row above them to be their header

_CURRENCY_REGEX = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|(?:USD|EUR|GBP|CHF) )"
_CELL_TYPE_PATTERN = re.compile(
    r"(?P<date>\d{4}[-/]\d\d?([-/]\d\d?([ T][\d:.+Z-]+)?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( [\d:]+)?)"
    rf"|(?P<number>[-+−(]?{_CURRENCY_REGEX}? ?[-(]?\.?\d[\d.,/:' ()-]*([eE][-+]?\d+)?( ?[%$€£¥₹₩₽₺]| [^\W\d]{{1,3}})?)"
    r"|(?P<address>[^\s@]+@[^\s@]+\.\w+|https?://\S+)"
)
MISSING_VALUE_PATTERN = re.compile(r"\W+|#[A-Z/0 ]+[!?]?|(?i:n/?a|nan|null|none)")
_DATA_CHARACTERS_PATTERN = re.compile(r"[\d,;.!?，；。！？]")


def get_cell_type(cell: str) -> CellType:
    match = _CELL_TYPE_PATTERN.fullmatch(cell) if len(cell) <= 100 else None
    return match.lastgroup if match else "text"  # type: ignore[return-value]


def is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell))


def is_label(cell: str) -> bool:
    """Return whether `cell` is short enough to name a column or a field, and is not a sentence or a value."""
    return len(cell) <= 40 and len(cell.split()) <= 4 and not is_sentence(cell) and get_cell_type(cell) == "text"


def is_sentence(cell: str) -> bool:
    return cell.endswith(("。", "！")) or (cell.endswith((".", "!")) and cell.count(" ") >= 2)


def has_colon_labels(row: Row) -> bool:
    """Return whether `row` consists of pairs of a label that ends in a colon and its value."""
    is_label_by_index = [cell[-1] in COLONS for cell in row.values]
    return is_label_by_index == [True, False] * (len(is_label_by_index) // 2)


def can_be_header(row: Row) -> bool:
    """Return whether `row` starts with text, and has only short names, years and dates."""
    return get_cell_type(row.values[0]) == "text" and all(
        len(cell) <= 200 and not is_sentence(cell) and (get_cell_type(cell) in ("text", "date") or is_year(cell))
        for cell in row.values
    )


def get_column_sample(rows: Sequence[Row], column_index: int) -> list[str]:
    return [cell for row in rows[:SAMPLE_ROW_COUNT] if (cell := row.get_cell(column_index))]


def get_column_type(rows: Sequence[Row], column_index: int) -> CellType:
    """Return the type that over half of the first `rows` have at `column_index`, or "text"."""
    type_counts = Counter(map(get_cell_type, get_column_sample(rows, column_index))).most_common(1)
    return type_counts[0][0] if type_counts and type_counts[0][1] * 2 > min(len(rows), SAMPLE_ROW_COUNT) else "text"


def find_type_mismatches(row: Row, data_rows: Sequence[Row]) -> list[int]:
    """Return the indexes of the non-text columns of `data_rows` in which `row` has a value of another type."""
    return [
        index
        for index, cell in enumerate(row.cells)
        if cell
        and not MISSING_VALUE_PATTERN.fullmatch(cell)
        and get_column_type(data_rows, index) not in ("text", get_cell_type(cell))
    ]


def has_header_evidence(row: Row, data_rows: Sequence[Row]) -> bool:
    """Return whether `row` differs from `data_rows` as column names do: in type, in font or in spelling."""
    return has_header_type_or_font(row, data_rows) or has_header_text_style(row, data_rows)


def has_header_type_or_font(row: Row, data_rows: Sequence[Row]) -> bool:
    # A bold section heading or subtotal may be among the data rows.
    is_emphasized = row.is_bold and not all(data_row.is_bold for data_row in data_rows[:3])
    return is_emphasized or bool(find_type_mismatches(row, data_rows))


def has_header_text_style(row: Row, data_rows: Sequence[Row]) -> bool:
    """Return whether nearly all `data_rows` differ from `row` in letter case, script, punctuation or length."""
    sample_rows = [
        data_row
        for data_row in data_rows[:SAMPLE_ROW_COUNT]
        if any(map(all, zip(row.cells, data_row.cells, strict=False)))
    ]
    contrasting_row_numbers = set[int]()
    for index, name in enumerate(row.cells):
        if not name or not (value_counts := Counter(get_column_sample(sample_rows, index))):
            continue
        # A column that keeps repeating a few values is unlikely to start with another.
        repeated_values = {value for value, count in value_counts.items() if count > 1 and name not in value_counts}
        contrasting_row_numbers.update(
            data_row.number
            for data_row in sample_rows
            if (value := data_row.get_cell(index))
            and (
                _contrasts_with_value(name, value)
                or (len(sample_rows) >= MIN_REPETITION_ROWS and value in repeated_values)
            )
        )
    return len(contrasting_row_numbers) >= MIN_CONTRAST_RATIO * len(sample_rows) > 0


def _contrasts_with_value(name: str, value: str) -> bool:
    if name.endswith(("?", "？", ":", "：")):
        return value[-1] != name[-1] or (" " not in name and " " in value)
    if not is_label(name):
        return False
    word_count = len(name.split())
    return (
        name[:2].islower() != value[0].islower()
        or (name.isascii() and not any(map(str.isascii, value.replace(" ", ""))))  # another script
        or (name.isupper() and len(name) > 3 and not value.isupper())
        or (name != name.upper() and value.isupper())
        or (word_count > 1 and not name.istitle() and " " in value and value.istitle())
        or any(character in name and character not in value for character in "_(")
        or (bool(_DATA_CHARACTERS_PATTERN.search(value)) and not _DATA_CHARACTERS_PATTERN.search(name))
        or len(value.split()) >= (2 if word_count == 1 else 3 * word_count)
        or len(value) > 3 * len(name)
    )


def is_column_sum(total: str, cells: Sequence[str]) -> bool:
    """Return whether `total` is the sum of `cells`, with either a decimal point or a decimal comma."""
    for separator in ".,":
        try:
            expected_sum, *numbers = (_parse_number(cell, separator) for cell in [total, *cells])
        except InvalidOperation:
            continue
        # Displayed decimals are rounded, so each may be off by half a unit in the last position.
        exponent = int(expected_sum.as_tuple().exponent)
        tolerance = Decimal(10) ** exponent * len(numbers) / 2 if exponent < 0 else 0
        if abs(sum(numbers) - expected_sum) <= tolerance:
            return True
    return False


def _parse_number(cell: str, decimal_separator: str) -> Decimal:
    number = Decimal(re.sub(rf"[^\d{decimal_separator}]", "", cell).replace(",", "."))
    return -number if re.match(r"\D*[-−(]", cell) else number
