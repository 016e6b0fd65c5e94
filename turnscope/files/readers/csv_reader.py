"""Read CSV and TSV files, detecting the delimiter from the content."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from io import StringIO
from itertools import islice

from turnscope.errors import UserError
from turnscope.files.read_options import DELIMITERS_BY_NAME, SINGLE_COLUMN_DELIMITER, ReadOptionError, ReadOptions
from turnscope.files.readers.cell_types import (
    SAMPLE_ROW_COUNT,
    can_be_header,
    find_type_mismatches,
    has_header_text_style,
    is_sentence,
)
from turnscope.files.readers.limits import MAX_FILE_BYTES
from turnscope.files.readers.table import Grid, Row, Table, build_rows, format_row_preview
from turnscope.files.readers.table_detection import detect_tables
from turnscope.files.readers.text_decoding import decode_text, is_plain_ascii, normalize_text, strip_code_fence

# In order of precedence: of two that split the rows equally well, the later is likelier to be punctuation.
DELIMITERS = "\t;|,"
_EXCEL_DELIMITER_HINT_PATTERN = re.compile(r'"?sep=([^\r\n"])"?(?=[\r\n])', re.IGNORECASE)

type NumberedCells = Iterable[tuple[int, list[str]]]

csv.field_size_limit(MAX_FILE_BYTES)


def read_csv(data: bytes, options: ReadOptions, expected_columns: Collection[str]) -> list[Table]:
    text, delimiter = strip_code_fence(decode_text(data, options.encoding)), options.delimiter
    if hint_match := _EXCEL_DELIMITER_HINT_PATTERN.match(text):
        delimiter, text = delimiter or hint_match[1], text[hint_match.end() :]
    lines = StringIO(text, newline=None).readlines()
    normalize = str.strip if is_plain_ascii("".join(lines)) else normalize_text
    delimiter = delimiter or _detect_delimiter(lines, normalize, options.header_row, expected_columns)
    notes = []
    try:
        rows = _normalize_rows(
            _parse_records(lines, delimiter, is_delimiter_explicit=bool(options.delimiter)), normalize
        )
    except UserError:
        if delimiter != "\t":
            raise
        # Databases write tab-separated text without quoting, so a cell may begin with a quotation mark.
        rows = _normalize_rows(enumerate((line.split("\t") for line in lines), 1), normalize)
        notes = ["It has an unpaired quotation mark, so each line was read as a row, with its quotes as text."]
    tables = detect_tables(Grid("", rows, is_delimited=True), options.header_row, expected_columns)
    for table in tables[:1]:
        table.notes.extend(notes)
    return tables


def _normalize_rows(records: NumberedCells, normalize: Callable[[str], str]) -> list[Row]:
    return build_rows((row_number, [*map(normalize, cells)]) for row_number, cells in records)


def _parse_records(lines: list[str], delimiter: str, is_delimiter_explicit: bool) -> NumberedCells:
    """Yield each record with its row number, which counts a record with quoted line breaks once."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    start_line_index = 0
    try:
        for row_number, cells in enumerate(reader, 1):
            end_line_index = reader.line_num
            if (
                end_line_index > start_line_index + 1
                and not is_delimiter_explicit
                and _are_separate_rows(lines[start_line_index:end_line_index], delimiter, len(cells))
            ):
                raise ReadOptionError(
                    f"A quotation mark on line {start_line_index + 1} joins lines {start_line_index + 1} to "
                    f"{end_line_index} into one row, though each looks like a row. If it is text, quote its cell and "
                    'double it (""). If they are one row, set the delimiter (--delimiter) to confirm that.',
                    "delimiter",
                )
            yield row_number, cells
            start_line_index = end_line_index
    except csv.Error:
        raise UserError(
            f"A quoted cell in the row on line {start_line_index + 1} is not terminated correctly. "
            'Close its quotation mark, and double any inside it ("").'
        ) from None


def _are_separate_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Return whether `lines` each have `width` cells, and are tab-separated, not prose, or start in one format."""
    if width < 2 or any(line.count(delimiter) != width - 1 for line in lines):
        return False
    first_cells = [line.partition(delimiter)[0] for line in lines]
    has_no_prose = len(lines) > 2 and not any(f"{delimiter} " in line for line in lines)
    return delimiter == "\t" or has_no_prose or len({re.sub(r"\d+", "0", cell) for cell in first_cells}) == 1


def _detect_delimiter(
    lines: list[str], normalize: Callable[[str], str], header_row: int | None, expected_columns: Collection[str]
) -> str:
    lines = lines[max(0, (header_row or 0) - 1) :]
    rows_by_delimiter = {}
    for delimiter in DELIMITERS:
        records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows_by_delimiter[delimiter] = _normalize_rows(
            enumerate(islice(filter(any, records), 2 * SAMPLE_ROW_COUNT), 1), normalize
        )
    delimiter = max(DELIMITERS, key=lambda candidate: _score_rows(rows_by_delimiter[candidate]))
    rows = rows_by_delimiter[delimiter]
    row_count, width = _get_common_width(rows)
    if not row_count:
        return SINGLE_COLUMN_DELIMITER
    if len(rows[0].cells) > 1:
        # A header splits, unlike a sentence that only some of the lines below resemble.
        is_prose = is_sentence(lines[0].strip()) or lines[0].strip().endswith("?")
        is_ragged = any(len(row.cells) < len(rows[0].cells) for row in rows)
        return SINGLE_COLUMN_DELIMITER if delimiter == "," and is_prose and is_ragged else delimiter
    # The first line is a title above a table, or the name of a single column whose cells contain the delimiter.
    header_index = next(header_index for header_index, row in enumerate(rows) if len(row.cells) == width)
    header, first_cell = rows[header_index], rows[0].cells[0]
    if header_row or first_cell.casefold() in expected_columns:
        return SINGLE_COLUMN_DELIMITER
    if row_count < max(2, 0.9 * (len(rows) - header_index)) or not can_be_header(header):
        return SINGLE_COLUMN_DELIMITER
    has_expected_name = any(cell.casefold() in expected_columns for cell in header.values)
    is_titled = first_cell.startswith("#") or not "".join(lines[1:2]).strip(f"{delimiter}\n ")
    is_punctuation = all(line.count(delimiter) == line.count(f"{delimiter} ") for line in lines[:SAMPLE_ROW_COUNT])
    if delimiter == "\t" or has_expected_name or find_type_mismatches(header, rows[header_index + 1 :]):
        return delimiter
    if is_punctuation and not is_titled:
        return SINGLE_COLUMN_DELIMITER
    if not is_punctuation and (is_titled or has_header_text_style(header, rows[header_index + 1 :])):
        return delimiter
    delimiter_name = next(
        delimiter_name for delimiter_name, character in DELIMITERS_BY_NAME.items() if character == delimiter
    )
    raise ReadOptionError(
        f"Is {format_row_preview([[first_cell]])} a title above {width} columns, or the name of a single column? "
        f"Set the delimiter (--delimiter) to {delimiter_name} or none.",
        "delimiter",
    )


def _get_common_width(rows: list[Row]) -> tuple[int, int]:
    """Return how many `rows` have the most common width above 1, and that width."""
    width_counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((row_count, width) for width, row_count in width_counts.items()), default=(0, 1))


def _score_rows(rows: list[Row]) -> tuple[int, bool, bool]:
    """Score how evenly a delimiter split `rows`. Ties go to one that splits the first row and leaves no quotes."""
    has_stray_quotes = any(cell.endswith('"') for row in rows for cell in row.cells)
    return _get_common_width(rows)[0], bool(rows) and len(rows[0].cells) > 1, not has_stray_quotes
