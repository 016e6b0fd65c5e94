"""Select the sheets of a workbook of any format, and detect their tables."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from turnscope.files.read_options import ReadOptionError, ReadOptions
from turnscope.files.readers.cell_types import get_cell_type
from turnscope.files.readers.header_detection import find_expected_header
from turnscope.files.readers.table import Grid, Table
from turnscope.files.readers.table_detection import detect_tables
from turnscope.formatting import format_count_with_noun

MAX_NOTE_SHEET_ROWS = 10  # a longer single-column sheet is data


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    load_grid: Callable[[], Grid]


def read_sheet_tables(sheets: list[Sheet], options: ReadOptions, expected_columns: Collection[str]) -> list[Table]:
    """Return the tables of `options.sheet`, or else of every visible sheet."""
    selected_sheets = (
        [_find_sheet(sheets, options.sheet)] if options.sheet else [sheet for sheet in sheets if not sheet.is_hidden]
    )
    grids = [grid for sheet in selected_sheets if (grid := sheet.load_grid()).rows]
    tables = []
    for grid in grids:
        try:
            is_note = _is_short_text_beside_table(grid, grids, expected_columns)
            tables += detect_tables(grid, 0 if is_note else options.header_row, expected_columns)
        except ReadOptionError as error:
            # A sheet of notes must not block the data. Read without a header, it loses no row.
            if _has_expected_columns_only_in_other_grids(grid, grids, expected_columns):
                tables += detect_tables(grid, 0)
                continue
            advice = " To read one sheet at a time, set the sheet (--sheet)." * (len(grids) > 1)
            raise ReadOptionError(f"Sheet {grid.sheet_name}: {error}{advice}", error.option_name) from None
    hidden_names = [] if options.sheet else [sheet.name for sheet in sheets if sheet.is_hidden]
    notes = [f"Left out the hidden sheet {name}. To read it, set the sheet (--sheet)." for name in hidden_names]
    notes += filter(None, map(_format_hidden_cell_note, grids))
    return [*tables, Table("", [], [], notes=notes)]


def _format_hidden_cell_note(grid: Grid) -> str | None:
    """Return a note if hidden or filtered rows or columns have values. They are read, because they are still data."""
    if not (grid.hidden_rows or grid.hidden_columns):
        return None
    used_columns = {index for row in grid.rows for index, cell in enumerate(row.cells) if cell}
    counts = {
        "row": _count_in_ranges([row.number for row in grid.rows], grid.hidden_rows),
        "column": _count_in_ranges(sorted(used_columns), grid.hidden_columns),
    }
    summary = " and ".join(format_count_with_noun(count, f"hidden {noun}") for noun, count in counts.items() if count)
    return (
        f"Read {summary} of the sheet {grid.sheet_name} too. To leave hidden cells out, delete them."
        if summary
        else None
    )


def _count_in_ranges(sorted_numbers: list[int], ranges: Iterable[range]) -> int:
    return sum(bisect_left(sorted_numbers, span.stop) - bisect_left(sorted_numbers, span.start) for span in ranges)


def is_short_text(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `rows` are a few lines of text, as in a note about the workbook."""
    return len(rows) <= MAX_NOTE_SHEET_ROWS and all(
        [get_cell_type(cell) for cell in cells if cell] in (["text"], ["address"], ["date"]) for cells in rows
    )


def _is_short_text_beside_table(grid: Grid, grids: list[Grid], expected_columns: Collection[str]) -> bool:
    return (
        is_short_text([row.cells for row in grid.rows])
        and not all(map(_is_single_column, grids))
        and find_expected_header(grid.rows, expected_columns) is None
    )


def _is_single_column(grid: Grid) -> bool:
    return all(len(row.values) == 1 for row in grid.rows)


def _has_expected_columns_only_in_other_grids(grid: Grid, grids: list[Grid], expected_columns: Collection[str]) -> bool:
    grids_with_columns = [
        other_grid for other_grid in grids if find_expected_header(other_grid.rows, expected_columns) is not None
    ]
    return bool(grids_with_columns) and all(other_grid is not grid for other_grid in grids_with_columns)


def _find_sheet(sheets: list[Sheet], name: str) -> Sheet:
    """Return the sheet that has `name` as its name, in any letter case, or else as its 1-based position."""
    sheets_by_key = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    sheets_by_key |= {sheet.name.strip().casefold(): sheet for sheet in sheets}
    if sheet := sheets_by_key.get(name.strip().casefold()):
        return sheet
    names = ", ".join(sheet.name for sheet in sheets[:30])
    raise ReadOptionError(f'It has no sheet "{name}". Set the sheet (--sheet) to one of: {names}.', "sheet")
