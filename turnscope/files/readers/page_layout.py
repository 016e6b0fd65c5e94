"""Arrange the positioned text segments of a page into lines, table columns and text columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from statistics import median

from turnscope.files.readers.document_text import Box, TextBox

MAX_TABLE_COLUMNS = 200
MIN_PROSE_LINES = 4
MIN_PROSE_LINE_CHARACTERS = 28
MAX_WRAPPED_LINES = 8
MAX_WRAPPED_LINE_GAP = 1.3  # between baselines, in units of the font size


@dataclass(slots=True, eq=False)
class Segment:
    """Text on one baseline with no wide gap. The coordinates are in reading direction, with y downwards."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float
    box: Box | None = None  # its position on the page image


@dataclass(slots=True)
class _Column:
    left: float
    right: float
    row_indexes: set[int] = field(default_factory=set)


type _Row = list[Segment]
type _Line = list[_Row]  # the segments of each cell


class PageLayout:
    """Formats consecutive pages, so that a table that continues on the next page keeps its columns."""

    def __init__(self) -> None:
        self._columns: list[_Column] = []

    def format_page(self, segments: Sequence[Segment]) -> tuple[str, tuple[TextBox, ...]]:
        """Return the page's text, with tabs between table cells, and the offsets of the segments that have a box."""
        fragments, text_boxes, offset, separator = [], [], 0, ""
        for block in _split_into_blocks(_group_into_rows(segments)):
            for line in self._arrange_block(block):
                for cell_index, cell in enumerate(line):
                    separator += "\t" * bool(cell_index)
                    for segment_index, segment in enumerate(cell):
                        separator += " " * bool(segment_index)
                        fragments += [separator, segment.text]
                        start, separator = offset + len(separator), ""
                        offset = start + len(segment.text)
                        if segment.box:
                            text_boxes.append(TextBox(start, offset, segment.box))
                separator = "\n"
            separator = "\n\n"
        return "".join(fragments), tuple(text_boxes)

    def _arrange_block(self, rows: list[_Row]) -> list[_Line]:
        first_index = next((index for index, row in enumerate(rows) if len(row) > 1), len(rows))
        leading_lines, rows = [[row] for row in rows[:first_index]], rows[first_index:]
        if not rows or max(map(len, rows)) > MAX_TABLE_COLUMNS:
            return leading_lines + [[[segment] for segment in row] for row in rows]
        columns = self._columns if _fits_columns(rows, self._columns) else _detect_columns(rows)
        lines = [_assign_cells(row, columns) for row in rows]
        if _is_prose(lines, columns):
            return leading_lines + [[line[index]] for index in range(len(columns)) for line in lines if line[index]]
        if len(columns) >= len(self._columns) or len(rows) > 2:
            self._columns = columns
        return leading_lines + _join_wrapped_lines(rows, lines)


def _join_wrapped_lines(rows: list[_Row], lines: list[_Line]) -> list[_Line]:
    """Join the lines of each table row that has wrapped cells. They are closer together than the table's rows."""
    groups = [lines[:1]]
    for (upper_row, lower_row), line in zip(pairwise(rows), lines[1:], strict=True):
        if lower_row[0].baseline - upper_row[0].baseline > MAX_WRAPPED_LINE_GAP * lower_row[0].font_size:
            groups.append([])
        groups[-1].append(line)
    joined_lines = []
    for group in groups:
        if len(groups) > 1 and _is_wrapped_row(group):
            joined_lines.append([list(chain(*cells)) for cells in zip(*group, strict=True)])
        else:
            joined_lines += group
    return joined_lines


def _is_wrapped_row(lines: list[_Line]) -> bool:
    """Return whether `lines` are one table row: most cells fit on the same line, and only text cells wrap."""
    if not 1 < len(lines) <= MAX_WRAPPED_LINES:
        return False
    columns = [{index: cell for index, cell in enumerate(cells) if cell} for cells in zip(*lines, strict=True)]
    unwrapped_indexes = [index for column in columns if len(column) == 1 for index in column]
    wrapped_columns = [column for column in columns if len(column) > 1]
    cell_texts = ("".join(segment.text for segment in chain(*column.values())) for column in wrapped_columns)
    return (
        len(unwrapped_indexes) >= max(2, len(wrapped_columns))
        and len(set(unwrapped_indexes)) == 1
        and all(sum(map(str.isalpha, text)) > sum(map(str.isdigit, text)) for text in cell_texts)
    )


def _group_into_rows(segments: Sequence[Segment]) -> list[_Row]:
    rows: list[_Row] = []
    for segment in sorted(segments, key=lambda segment: segment.baseline):
        if rows and segment.baseline - rows[-1][0].baseline < 0.55 * min(segment.font_size, rows[-1][0].font_size):
            rows[-1].append(segment)
        else:
            rows.append([segment])
    return [sorted(row, key=lambda segment: segment.left) for row in rows]


def _split_into_blocks(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Split `rows` at each vertical gap that is much larger than both the font size and the page's line spacing."""
    gaps = [lower_row[0].baseline - upper_row[0].baseline for upper_row, lower_row in pairwise(rows)]
    start_index, line_spacing = 0, median(gaps) if gaps else 0
    for index, gap in enumerate(gaps, 1):
        if gap > max(1.6 * line_spacing, 1.9 * rows[index][0].font_size):
            yield rows[start_index:index]
            start_index = index
    if rows:
        yield rows[start_index:]


def _find_overlapping_indexes(segment: Segment, columns: list[_Column]) -> list[int]:
    left, right = segment.left, segment.right
    return [index for index, column in enumerate(columns) if left < column.right and column.left < right]


def _fits_columns(rows: list[_Row], columns: list[_Column]) -> bool:
    """Return whether, in nearly all rows with several segments, each segment is in a different one of `columns`."""
    table_rows, fitting_count = [row for row in rows if len(row) > 1], 0
    for row in table_rows:
        column_indexes_by_segment = [_find_overlapping_indexes(segment, columns) for segment in row]
        if not all(column_indexes_by_segment):
            return False
        fitting_count += len({indexes[0] for indexes in column_indexes_by_segment if len(indexes) == 1}) == len(row)
    return fitting_count >= 0.9 * len(table_rows)


def _detect_columns(rows: list[_Row]) -> list[_Column]:
    """Return the horizontal ranges that the cells occupy. The fullest rows define them, and the others extend them."""
    columns: list[_Column] = []
    for row_index, row in sorted(enumerate(rows), key=lambda item: (-len(item[1]), -item[0])):
        for segment in row if len(row) > 1 else ():
            overlapping_columns = [columns[index] for index in _find_overlapping_indexes(segment, columns)]
            if not overlapping_columns and len(columns) < MAX_TABLE_COLUMNS:
                columns.append(_Column(segment.left, segment.right, {row_index}))
            elif len(overlapping_columns) == 1:
                column = overlapping_columns[0]
                column.left, column.right = min(column.left, segment.left), max(column.right, segment.right)
                column.row_indexes.add(row_index)
    merged_columns: list[_Column] = []
    for column in sorted(columns, key=lambda column: column.left):
        # A left-aligned header need not overlap the right-aligned numbers under it.
        header_column = merged_columns[-1] if merged_columns else None
        if (
            header_column
            and len(header_column.row_indexes) == 1
            and min(header_column.row_indexes) < min(column.row_indexes)
        ):
            header_column.right = column.right
            header_column.row_indexes |= column.row_indexes
        else:
            merged_columns.append(column)
    # Likewise, a centred header need not overlap left-aligned text.
    for index in range(len(merged_columns) - 1, 0, -1):
        column, header_column = merged_columns[index - 1 : index + 1]
        is_headerless = column.row_indexes.isdisjoint(header_column.row_indexes)
        if (
            is_headerless
            and len(header_column.row_indexes) == 1
            and min(header_column.row_indexes) < min(column.row_indexes)
        ):
            column.right = merged_columns.pop(index).right
            column.row_indexes |= header_column.row_indexes
    return merged_columns


def _assign_cells(row: _Row, columns: list[_Column]) -> _Line:
    line: _Line = [[] for _ in columns]
    for segment in row:
        indexes = _find_overlapping_indexes(segment, columns) or [
            min(range(len(columns)), key=lambda index: abs(columns[index].left - segment.left))
        ]
        line[indexes[0]].append(segment)
    return line


def _is_prose(lines: list[_Line], columns: list[_Column]) -> bool:
    """Return whether each column is running text: most of its lines fill it, and are mainly letters."""
    for index, column in enumerate(columns):
        cells = [line[index] for line in lines if line[index]]
        full_line_count = sum(
            cell[-1].right - cell[0].left > 0.8 * (column.right - column.left)
            and sum(map(str.isalpha, "".join(segment.text for segment in cell))) >= 0.75 * MIN_PROSE_LINE_CHARACTERS
            for cell in cells
        )
        continuation_count = sum(not cell[0].text[0].isupper() and cell[0].text[0].isalpha() for cell in cells)
        if full_line_count < max(MIN_PROSE_LINES, 0.6 * len(cells)) or continuation_count < 0.25 * len(cells):
            return False
    return True
