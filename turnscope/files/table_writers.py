"""Write tables to files in which no text is evaluated as a formula. To add a format, add it to TABLE_WRITERS."""

import csv
import datetime
import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from io import BytesIO, StringIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

lazy import pyarrow  # type: ignore[import-untyped]
lazy from pyarrow.parquet import write_table  # type: ignore[import-untyped]
lazy from xlsxwriter import Workbook  # type: ignore[import-untyped]

from turnscope.errors import UserError
from turnscope.files.readers.table_detection import deduplicate_names
from turnscope.files.readers.text_decoding import SURROGATE_PATTERN

MAX_EXCEL_ROWS, MAX_EXCEL_COLUMNS, MAX_EXCEL_CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_FORMULA_PREFIX_PATTERN = re.compile(r"[\t\r]|[\s\x00-\x1f]*[-=+@－＝＋＠]")
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-[0-9]+(\.[0-9]+)?")
_ARROW_TYPES = {"integer": "int64", "number": "double", "boolean": "bool", "date": "date32"}


@dataclass(frozen=True)
class Sheet:
    """Rows of None, text, numbers, booleans and dates; any other value is written as JSON.

    `flagged_cells` holds (row, column) indexes. If there are any, a last column named `flag_column` lists each row's
    flagged columns, and XLSX also highlights them. `column_types` (integer, number, boolean, date...) types the
    empty columns.
    """

    name: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    flagged_cells: Collection[tuple[int, int]] = frozenset()
    flag_column: str = "unsupported"
    column_types: Sequence[str] = ()


def export_tables(tables: Sequence[Sheet], file_format: str) -> bytes:
    """Return the content of one file: a ZIP if `file_format` cannot hold all `tables`. See `get_export_extension`."""
    if file_format not in TABLE_WRITERS:
        raise UserError(
            f'The export format "{file_format}" is not supported. Choose one of: {", ".join(TABLE_WRITERS)}.'
        )
    sheets = [_prepare_sheet(table, name) for table, name in zip(tables, get_safe_sheet_names(tables), strict=True)]
    if get_export_extension(tables, file_format) == file_format:
        return TABLE_WRITERS[file_format](*sheets)
    with ZipFile(output := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for sheet in sheets:
            archive.writestr(f"{sheet.name}.{file_format}", TABLE_WRITERS[file_format](sheet))
    return output.getvalue()


def get_safe_sheet_names(tables: Sequence[Sheet]) -> list[str]:
    """Return names that satisfy Excel's rules for sheet names, and are therefore also safe file names."""
    return deduplicate_names(
        _normalize_cell(re.sub(r"""[\[\]:*?/\\<>|"'\x00-\x1f]""", "_", table.name)[-25:]) or "table" for table in tables
    )


def get_export_extension(tables: Sequence[Sheet], file_format: str) -> str:
    return file_format if file_format == "xlsx" or len(tables) == 1 else "zip"


def _prepare_sheet(sheet: Sheet, name: str) -> Sheet:
    columns, rows = list(sheet.columns), [[_normalize_cell(cell) for cell in row] for row in sheet.rows]
    if flagged_cells := frozenset(sheet.flagged_cells):
        for row_index, row in enumerate(rows):
            flagged_names = [name for index, name in enumerate(columns) if (row_index, index) in flagged_cells]
            row.append(_normalize_cell("; ".join(flagged_names)) or None)
        columns.append(sheet.flag_column)
    return replace(
        sheet,
        name=name,
        columns=deduplicate_names(map(_normalize_cell, columns)),
        rows=rows,
        flagged_cells=flagged_cells,
    )


def _normalize_cell(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    if cell is None or isinstance(cell, int | float | datetime.date):
        return cell
    text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)
    return text if text.isascii() else SURROGATE_PATTERN.sub("\ufffd", text)


def _write_csv(sheet: Sheet) -> bytes:
    def escape_formula(cell: Any) -> Any:
        is_formula = (
            isinstance(cell, str)
            and _FORMULA_PREFIX_PATTERN.match(cell)
            and not _NEGATIVE_NUMBER_PATTERN.fullmatch(cell)
        )
        return f"'{cell}" if is_formula else cell

    output = StringIO()
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(escape_formula, row) for row in [sheet.columns, *sheet.rows]
    )
    # Without the byte-order mark, Excel reads the file in the system's legacy encoding.
    return output.getvalue().encode("utf-8-sig")


def _write_json_lines(sheet: Sheet) -> bytes:
    records = (dict(zip(sheet.columns, row, strict=True)) for row in sheet.rows)
    return "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records).encode()


def _write_parquet(sheet: Sheet) -> bytes:
    def build_array(column_index: int) -> Any:
        cells = [row[column_index] for row in sheet.rows]
        column_type = sheet.column_types[column_index] if column_index < len(sheet.column_types) else ""
        cell_types = set(map(type, cells)) - {type(None)}
        exact_integer_limit = 2**53 if float in cell_types or column_type == "number" else 2**63
        if not cell_types or (
            cell_types == {int}
            and column_type == "number"
            and all(abs(cell or 0) < exact_integer_limit for cell in cells)
        ):
            return pyarrow.array(cells, _ARROW_TYPES.get(column_type, "string"))
        if (len(cell_types) == 1 or cell_types == {int, float}) and all(
            abs(cell) < exact_integer_limit for cell in cells if type(cell) is int
        ):
            return pyarrow.array(cells)
        return pyarrow.array([None if cell is None else str(cell) for cell in cells])

    output = BytesIO()
    write_table(
        pyarrow.table({name: build_array(column_index) for column_index, name in enumerate(sheet.columns)}), output
    )
    return output.getvalue()


def _write_xlsx(*sheets: Sheet) -> bytes:
    output = BytesIO()
    with Workbook(output, {"in_memory": True}) as workbook:
        header_style = workbook.add_format({"bold": True})
        date_formats: dict[Any, dict[str, str]] = {
            datetime.date: {"num_format": "yyyy-mm-dd"},
            datetime.datetime: {"num_format": "yyyy-mm-dd hh:mm:ss"},
        }
        highlights = {False: {}, True: {"bg_color": "#FFE8B3", "italic": True}}
        styles = {
            (date_type, is_flagged): workbook.add_format(date_formats.get(date_type, {}) | highlight)
            for date_type in (*date_formats, None)
            for is_flagged, highlight in highlights.items()
        }
        for sheet in sheets:
            worksheet = workbook.add_worksheet(sheet.name)
            worksheet.freeze_panes(1, 0)
            first_column = 0
            for column_index, name in enumerate(sheet.columns):
                cells = [
                    _split_excel_cell(cell) for cell in [name, *(row_index[column_index] for row_index in sheet.rows)]
                ]
                width = max(map(len, cells))
                if len(cells) > MAX_EXCEL_ROWS or first_column + width > MAX_EXCEL_COLUMNS:
                    raise UserError(f"Table {sheet.name} exceeds Excel's row or column limit. Export it as Parquet.")
                cells[0] += [f"{name[:200]} (continued)"] * (width - len(cells[0]))
                for row_index, segments in enumerate(cells):
                    for excel_column, segment in enumerate(segments, first_column):
                        date_type = type(segment) if isinstance(segment, datetime.date) else None
                        style = (
                            styles[date_type, (row_index - 1, column_index) in sheet.flagged_cells]
                            if row_index
                            else header_style
                        )
                        _write_excel_cell(worksheet, row_index, excel_column, segment, style)
                display_width = min(60, 4 + max(len(str(cell[0])) for cell in cells[:200]))
                worksheet.set_column(first_column, first_column + width - 1, display_width)
                first_column += width
    return output.getvalue()


def _split_excel_cell(cell: Any) -> list[Any]:
    """Return the Excel cells for a value: as text if Excel would alter it, and split if it exceeds the cell limit."""
    is_long_number = isinstance(cell, int) and abs(cell) >= 10**15
    if is_long_number or (isinstance(cell, datetime.date) and (cell.year <= 1900 or getattr(cell, "tzinfo", None))):
        cell = str(cell)
    if not isinstance(cell, str) or len(cell) <= MAX_EXCEL_CELL_CHARACTERS // 2:
        return [cell]
    # Excel counts UTF-16 code units, so a character such as an emoji counts as two.
    segment_length = MAX_EXCEL_CELL_CHARACTERS if max(cell) <= "\uffff" else MAX_EXCEL_CELL_CHARACTERS // 2
    return [cell[start : start + segment_length] for start in range(0, len(cell), segment_length)]


def _write_excel_cell(worksheet: Any, row_index: int, column_index: int, cell: Any, style: Any) -> None:
    if not isinstance(cell, str):
        worksheet.write(row_index, column_index, cell, style)
    elif cell.startswith("<r>") and cell.endswith("</r>"):
        # XlsxWriter would treat this text as its own rich string markup, and write it unescaped.
        worksheet.write_rich_string(row_index, column_index, cell[0], cell[1], cell[2:], style)
    else:
        worksheet.write_string(row_index, column_index, cell, style)


TABLE_WRITERS: dict[str, Callable[..., bytes]] = {
    "csv": _write_csv,
    "xlsx": _write_xlsx,
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
}
