"""Read Excel 97-2003 workbooks."""

import datetime
from functools import partial
from io import StringIO
from itertools import pairwise
from typing import Any

import xlrd  # type: ignore[import-untyped]

from turnscope.errors import UserError
from turnscope.files.readers.document_text import RunStyle, format_runs, format_struck_text
from turnscope.files.readers.limits import MAX_CELLS, PASSWORD_PROTECTED_MESSAGE, check_limit
from turnscope.files.readers.number_formats import format_numbers, is_general_format
from turnscope.files.readers.table import Grid, MergedRange, build_rows, format_cell
from turnscope.files.readers.workbook import Sheet


def open_xls(data: bytes) -> list[Sheet]:
    try:
        workbook = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=StringIO())
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):  # xlrd has a single exception type
            raise UserError(PASSWORD_PROTECTED_MESSAGE) from None
        raise
    return [
        Sheet(sheet.name, bool(sheet.visibility), partial(_load_grid, workbook, sheet)) for sheet in workbook.sheets()
    ]


def _load_grid(workbook: Any, sheet: Any) -> Grid:
    check_limit(sum(map(sheet.row_len, range(sheet.nrows))), MAX_CELLS, "cells")
    format_codes = [workbook.format_map[style.format_key].format_str or "" for style in workbook.xf_list]
    values = [
        [_get_value(cell, format_codes[cell.xf_index], workbook.datemode) for cell in sheet.row(index)]
        for index in range(sheet.nrows)
    ]
    formatted_numbers = format_numbers(value for row in values for value in row if isinstance(value, tuple))
    cells = [[format_cell(formatted_numbers.get(value, value)) for value in row] for row in values]
    font_styles = [*map(_get_run_style, workbook.font_list)]
    for row_index, row in enumerate(cells):
        for column, text in enumerate(row):
            font_index = workbook.xf_list[sheet.cell_xf_index(row_index, column)].font_index
            if font_changes := sheet.rich_text_runlist_map.get((row_index, column)):
                text = sheet.cell_value(row_index, column)  # not normalized, so that the offsets apply
                runs = pairwise([(0, font_index), *font_changes, (len(text), 0)])
                row[column] = format_cell(
                    format_runs((font_styles[index], text[start:end]) for (start, index), (end, _) in runs)
                )
            elif font_styles[font_index] == "struck":
                row[column] = format_struck_text(text)
    rows = build_rows(enumerate(cells, 1))
    merged_ranges = [MergedRange(top + 1, bottom, left, right - 1) for top, bottom, left, right in sheet.merged_cells]
    hidden_rows = [range(index + 1, index + 2) for index, row in sheet.rowinfo_map.items() if row.hidden]
    hidden_columns = [range(index, index + 1) for index, column in sheet.colinfo_map.items() if column.hidden]
    return Grid(sheet.name, rows, merged_ranges, hidden_rows=hidden_rows, hidden_columns=hidden_columns)


def _get_run_style(font: Any) -> RunStyle:
    escapement_styles: dict[int, RunStyle] = {1: "superscript", 2: "subscript"}
    return "struck" if font.struck_out else escapement_styles.get(font.escapement, "plain")


def _get_value(cell: Any, format_code: str, date_mode: int) -> Any:
    """Return the value of `cell`, paired with `format_code` if it is a number with a format."""
    match cell.ctype:
        case xlrd.XL_CELL_DATE if "[h" in format_code.lower() or cell.value < 0:
            return datetime.timedelta(days=cell.value)
        case xlrd.XL_CELL_DATE:
            timestamp = xlrd.xldate_as_datetime(cell.value, date_mode)
            return timestamp.time() if cell.value < 1 else timestamp
        case xlrd.XL_CELL_NUMBER if not is_general_format(format_code):
            return cell.value, format_code
        case xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        case xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
    return cell.value
