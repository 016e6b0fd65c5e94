"""Split a grid of cells into tables, and name their columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from turnscope.files.read_options import ReadOptionError
from turnscope.files.readers.cell_types import (
    SAMPLE_ROW_COUNT,
    can_be_header,
    find_type_mismatches,
    get_cell_type,
    has_header_text_style,
    is_column_sum,
)
from turnscope.files.readers.header_detection import find_header, is_units_row
from turnscope.files.readers.key_value_detection import detect_key_value_record
from turnscope.files.readers.limits import MAX_DECOMPRESSED_BYTES, check_limit
from turnscope.files.readers.table import Grid, Row, Table, format_row_preview

CELL_OVERHEAD_CHARACTERS = 20  # counted against the size limit for each copy of a merged cell, besides its text
_TOTAL_LABEL_PATTERN = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|合计|总计|總計|合計)[:：]?", re.IGNORECASE
)


def detect_tables(grid: Grid, header_row: int | None, expected_columns: Collection[str] = ()) -> list[Table]:
    """Return the tables in `grid`. With a `header_row`, no row below the header is omitted as a row of totals."""
    if not grid.rows:
        return []
    if key_value_pairs := detect_key_value_record(grid.rows, header_row, expected_columns):
        names = deduplicate_names(name or f"column {number}" for number, (name, _) in enumerate(key_value_pairs, 1))
        note = (
            f"Read the labels and values ({format_row_preview(row.cells for row in grid.rows)}) as one record. "
            "If they are a table, set the header row (--header-row) to the row with its column names."
        )
        return [
            Table(grid.sheet_name, names, [[value for _, value in key_value_pairs]], notes=[note], is_key_value=True)
        ]
    start, end, is_uncertain = find_header(grid, header_row, expected_columns)
    preamble_rows, header_rows, rows = grid.rows[:start], grid.rows[start:end], _fill_merged_rows(grid, end)
    tables = []
    for title_rows, block_header, block_rows in _split_stacked_tables(
        preamble_rows, header_rows, rows, header_row is not None
    ):
        title_preview = format_row_preview(row.cells for row in title_rows)
        notes = [f"Left out the rows above the header ({title_preview})."] if title_rows else []
        for part_header, part_rows in _split_adjacent_tables(block_header, block_rows):
            if header_row is None and _has_totals_row(part_rows):
                notes.append(
                    f"Left out row {part_rows[-1].number} ({format_row_preview([part_rows[-1].cells])}), which is the "
                    "sum of the rows above it. To keep it, set the header row (--header-row)."
                )
                part_rows = part_rows[:-1]
            tables.append(_build_table(grid, part_header, part_rows, notes))
            notes = []
    if is_uncertain:
        row = grid.rows[start]
        role, other_role, suggested_row = (
            ("the header", "data", 0) if header_rows else ("data", "the header", row.number)
        )
        tables[0].notes.append(
            f"Row {row.number} ({format_row_preview([row.cells])}) was read as {role}. "
            f"If it is {other_role}, set the header row (--header-row) to {suggested_row}."
        )
    return tables


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names`, with a number appended to each case-insensitive duplicate."""
    counts: dict[str, int] = {}
    unique_names = []
    for name in names:
        candidate = name
        while candidate.casefold() in counts:
            counts[name.casefold()] += 1
            candidate = f"{name} ({counts[name.casefold()]})"
        counts[candidate.casefold()] = 1
        unique_names.append(candidate)
    return unique_names


def _fill_merged_rows(grid: Grid, start: int) -> list[Row]:
    """Return the rows from `start`, with a vertically merged cell copied into each of its rows."""
    rows = grid.rows[start:]
    rows_by_number = {row.number: row for row in rows} if grid.merged_ranges else {}
    character_count = 0
    for first_row, last_row, column_index, _ in grid.merged_ranges:
        if first_row in rows_by_number and (value := rows_by_number[first_row].get_cell(column_index)):
            row_numbers = range(first_row + 1, min(last_row, rows[-1].number) + 1)
            character_count += len(row_numbers) * (CELL_OVERHEAD_CHARACTERS + len(value))
            check_limit(character_count, MAX_DECOMPRESSED_BYTES, "characters")
            for row in filter(None, map(rows_by_number.get, row_numbers)):
                row.cells.extend([""] * (column_index + 1 - len(row.cells)))
                row.cells[column_index] = value
    return rows


def _split_stacked_tables(
    title_rows: list[Row], header_rows: list[Row], rows: list[Row], is_header_confirmed: bool
) -> Iterator[tuple[list[Row], list[Row], list[Row]]]:
    """Yield the titles, header and data rows of each table. A table starts at a header that follows a blank row."""
    start = 0
    for index, row in enumerate(rows):
        if not header_rows or not row.preceding_blank_count or index <= start:
            continue
        is_title = len(row.values) == 1 < len(header_rows[-1].values)
        header_index = index + is_title
        if header_index + 1 >= len(rows):
            continue
        previous_rows = rows[start : min(index, start + SAMPLE_ROW_COUNT)]
        next_rows = rows[header_index + 1 : header_index + 4]
        gap_size = row.preceding_blank_count + is_title
        if _is_table_start(
            rows[header_index], header_rows[-1], previous_rows, next_rows, gap_size, is_header_confirmed
        ):
            yield title_rows, header_rows, rows[start:index]
            title_rows, header_rows, start = rows[index:header_index], [rows[header_index]], header_index + 1
    yield title_rows, header_rows, rows[start:]


def _is_table_start(
    row: Row, header: Row, previous_rows: list[Row], next_rows: list[Row], gap_size: int, is_header_confirmed: bool
) -> bool:
    """Return whether `row`, after `gap_size` blank or title rows, is a header. Raise ReadOptionError if ambiguous."""
    if row.values == header.values:
        return True
    if len(row.values) < 2 or not can_be_header(row):
        return False
    mismatch_indexes, previous_mismatch_indexes = (
        {*find_type_mismatches(row, rows)} for rows in (next_rows, previous_rows)
    )
    has_different_column_count = [*map(bool, row.cells)] == [*map(bool, next_rows[0].cells)] and (
        len(row.values) != len(header.values) and len(row.values) != len(previous_rows[-1].values)
    )
    is_separate = has_different_column_count or gap_size > 1 or any(cell in header.values for cell in row.values)
    if (row.is_bold and not next_rows[0].is_bold) or mismatch_indexes - previous_mismatch_indexes:
        return True
    if mismatch_indexes or previous_mismatch_indexes:
        # A data row may have a placeholder, such as "pending", but seldom several different ones.
        row_without_mismatches = row._replace(
            cells=["" if index in mismatch_indexes else cell for index, cell in enumerate(row.cells)]
        )
        if (
            is_separate
            or len({row.cells[index] for index in mismatch_indexes}) > 1
            or has_header_text_style(row_without_mismatches, next_rows)
        ):
            return True
    elif not is_separate:
        return False
    elif has_header_text_style(row, next_rows):
        return True
    elif not has_different_column_count:
        return False
    if is_header_confirmed:
        return False
    raise ReadOptionError(
        f"Does row {row.number} ({format_row_preview([row.cells])}) start a second table? If it is data, set the "
        f"header row (--header-row) to {header.number}. If it is a header, insert a second blank row above it.",
        "header_row",
    )


def _split_adjacent_tables(header_rows: list[Row], rows: list[Row]) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield adjacent tables that empty columns separate, if they have different heights or a repeated column name."""
    column_slices = []
    if len(header_rows) == 1 and "" in header_rows[0].cells:
        width = max(len(row.cells) for row in header_rows + rows)
        is_column_used = [any(row.get_cell(index) for row in header_rows + rows) for index in range(width)]
        groups = [
            list(indexes) for has_values, indexes in groupby(range(width), is_column_used.__getitem__) if has_values
        ]
        column_slices = [slice(indexes[0], indexes[-1] + 1) for indexes in groups]
    if len(column_slices) > 1 and all(
        sum(map(bool, header_rows[0].cells[column_slice])) > 1 for column_slice in column_slices
    ):
        parts = [
            [row._replace(cells=row.cells[column_slice]) for row in header_rows + rows]
            for column_slice in column_slices
        ]
        parts = [[row for row in part if any(row.cells)] for part in parts]
        are_contiguous = all(part[-1].number == (header_rows + rows)[len(part) - 1].number for part in parts)
        has_repeated_name = len(set(header_rows[0].values)) < len(header_rows[0].values)
        if are_contiguous and (has_repeated_name or len({len(part) for part in parts}) > 1):
            yield from ((part[:1], part[1:]) for part in parts)
            return
    yield header_rows, rows


def _has_totals_row(rows: list[Row]) -> bool:
    """Return whether the last row has a label such as "Total", and otherwise only the sums of its columns."""
    if len(rows) < 3 or not _TOTAL_LABEL_PATTERN.fullmatch(rows[-1].values[0]):
        return False
    totals = [(index, cell) for index, cell in enumerate(rows[-1].cells) if cell][1:]
    return bool(totals) and all(
        get_cell_type(total) == "number"
        and is_column_sum(total, [cell for row in rows[:-1] if re.search(r"\d", cell := row.get_cell(index))])
        for index, total in totals
    )


def _build_table(grid: Grid, header_rows: list[Row], rows: list[Row], notes: list[str]) -> Table:
    header_width = max((len(row.cells) for row in header_rows), default=0)
    width = max([len(row.cells) for row in header_rows + rows], default=0)
    row_errors = {
        index: f"The row has {len(row.cells)} cells but the header has {header_width}. "
        "Quote any cell that contains the delimiter."
        for index, row in enumerate(rows if grid.is_delimited and header_rows and width > header_width else [])
        if any(row.cells[header_width:])
    }
    full_and_short_names = _get_column_names(grid, header_rows, rows, width)
    padded_rows = [
        row.cells if len(row.cells) == width else row.cells + [""] * (width - len(row.cells)) for row in rows
    ]
    column_indexes = [
        index for index in range(width) if full_and_short_names[index][0] or any(cells[index] for cells in padded_rows)
    ]
    columns = deduplicate_names(
        full_and_short_names[index][0] or f"column {number}" for number, index in enumerate(column_indexes, 1)
    )
    if len(column_indexes) < width:
        padded_rows = [[cells[index] for index in column_indexes] for cells in padded_rows]
    table = Table(grid.sheet_name, columns, padded_rows, row_errors, notes)
    if len(header_rows) < 2:
        return table
    notes.append(f"Rows {header_rows[0].number} to {header_rows[-1].number} were read together as the header.")
    short_name_counts = Counter(short_name.casefold() for _, short_name in full_and_short_names)
    column_short_names = zip(columns, (full_and_short_names[index][1] for index in column_indexes), strict=True)
    return replace(
        table,
        short_names={
            column: name for column, name in column_short_names if name and short_name_counts[name.casefold()] == 1
        },
    )


def _get_column_names(grid: Grid, header_rows: list[Row], rows: list[Row], width: int) -> list[tuple[str, str]]:
    """Return the full name of each column, such as "2025 / Weight (kg)", and its short name, such as "Weight"."""
    units_row = header_rows[-1] if len(header_rows) > 1 and rows and is_units_row(header_rows[-1], rows) else None
    if units_row and any(cell and not header_rows[-2].get_cell(index) for index, cell in enumerate(units_row.cells)):
        units_row = None  # it has the names of grouped columns, not units
    name_rows = header_rows[:-1] if units_row else header_rows
    name_paths: list[list[str]] = [[] for _ in range(width)]
    for row in name_rows:
        last_columns = {
            merged_range.first_column: merged_range.last_column
            for merged_range in grid.merged_ranges
            if merged_range.first_row == row.number
        }
        name, last_column = "", -1
        for index in range(width):
            if cell := row.get_cell(index):
                # Without merged cells, as in CSV, a group extends to the next name.
                is_group = row is not name_rows[-1]
                name, last_column = cell, last_columns.get(index, width if is_group and not last_columns else index)
            if index <= last_column and (cell or name_rows[-1].get_cell(index)) and name not in name_paths[index]:
                name_paths[index].append(name)
    unit_suffixes = [
        f" ({unit})" if units_row and (unit := units_row.get_cell(index).strip("()[]-")) else ""
        for index in range(width)
    ]
    return [
        (" / ".join(name_path) + suffix, "".join(name_path[-1:]))
        for name_path, suffix in zip(name_paths, unit_suffixes, strict=True)
    ]
