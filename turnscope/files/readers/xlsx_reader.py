"""Read Excel workbooks: values through calamine, and the formatting that it omits from the XML."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO, Any
from zipfile import ZipFile

from lxml import etree
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from turnscope.errors import UserError
from turnscope.files.readers.document_text import RunStyle, format_runs, format_struck_text
from turnscope.files.readers.limits import MAX_CELLS, MAX_DECOMPRESSED_BYTES, check_limit, open_archive
from turnscope.files.readers.number_formats import BUILT_IN_FORMATS, format_numbers, is_general_format
from turnscope.files.readers.table import Grid, MergedRange, build_rows, format_cell
from turnscope.files.readers.workbook import Sheet

# A formula written by a program has no cached value until Excel opens it, and must not be read as an empty cell.
_NOT_CALCULATED_TEXT = "#NOT CALCULATED"
_RUN_STYLES: dict[str, RunStyle] = {"superscript": "superscript", "subscript": "subscript"}
_ESCAPE_PATTERN = re.compile(r"_x([0-9A-Fa-f]{4})_")  # of a character that XML does not allow


@dataclass
class _SheetScan:
    """The 0-based positions of a sheet's cells that have a value, and the format codes of those that are numbers."""

    row_indexes: set[int] = field(default_factory=set)
    column_indexes: set[int] = field(default_factory=set)
    format_codes: dict[tuple[int, int], str] = field(default_factory=dict)
    text_overrides: dict[tuple[int, int], str] = field(default_factory=dict)  # these replace the values from calamine
    struck_cells: list[tuple[int, int]] = field(default_factory=list)
    bold_columns_by_row: dict[int, list[int]] = field(default_factory=dict)
    hidden_rows: list[range] = field(default_factory=list)  # as in Grid
    hidden_columns: list[range] = field(default_factory=list)


def open_xlsx(data: bytes) -> list[Sheet]:
    archive = open_archive(data)
    if "xl/workbook.xml" not in archive.namelist():
        raise UserError("It is not an Excel workbook, despite its extension. Save it as .xlsx or CSV.")
    workbook = CalamineWorkbook.from_filelike(BytesIO(data))
    scan_sheet, member_names = _create_scanner(archive), _get_sheet_member_names(archive)

    def load_grid(sheet_name: str) -> Grid:
        scan = scan_sheet(archive.open(member_names[sheet_name]))
        row_indexes, column_indexes, source_workbook = sorted(scan.row_indexes), sorted(scan.column_indexes), workbook
        if not row_indexes:
            return Grid(sheet_name, [])
        # calamine allocates the bounding rectangle of the cells, and aborts the process if it runs out of memory.
        if is_sparse := (row_indexes[-1] - row_indexes[0] + 1) * (column_indexes[-1] + 1) > MAX_CELLS:
            check_limit(len(row_indexes) * (column_indexes[-1] + 1), MAX_CELLS, "cells")
            source_workbook = CalamineWorkbook.from_filelike(
                _remove_empty_rows(archive, member_names[sheet_name], row_indexes)
            )
        sheet = source_workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
        top, left = sheet.start or (0, 0)
        cell_rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
        values_by_row: dict[int, list[Any]] = {
            row_indexes[index] if is_sparse else index: [*[""] * left, *cells]
            for index, cells in enumerate(cell_rows, top)
        }
        for (row, column_index), text in scan.text_overrides.items():
            cells = values_by_row.setdefault(row, [])
            cells.extend([""] * (column_index + 1 - len(cells)))
            cells[column_index] = text
        _apply_formats(values_by_row, scan.format_codes)
        for row, column_index in scan.struck_cells:
            if column_index < len(cells := values_by_row.get(row, [])) and type(cells[column_index]) is not CellError:
                cells[column_index] = format_struck_text(format_cell(cells[column_index]))
        text_rows = build_rows(
            (index + 1, [cell.value if type(cell) is CellError else format_cell(cell) for cell in values_by_row[index]])
            for index in sorted(values_by_row)
        )
        merged_ranges = [
            MergedRange(start[0] + 1, end[0] + 1, start[1], end[1]) for start, end in sheet.merged_cell_ranges
        ]
        return Grid(
            sheet_name,
            [
                row._replace(bold_indexes=frozenset(bold_columns))
                if (bold_columns := scan.bold_columns_by_row.get(row.number - 1))
                else row
                for row in text_rows
            ],
            merged_ranges,
            hidden_rows=scan.hidden_rows,
            hidden_columns=scan.hidden_columns,
        )

    return [
        Sheet(sheet.name, sheet.visible != SheetVisibleEnum.Visible, functools.partial(load_grid, sheet.name))
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]


def _apply_formats(values_by_row: dict[int, list[Any]], format_codes: dict[tuple[int, int], str]) -> None:
    numbers = {}
    for (row_index, column_index), format_code in format_codes.items():
        # A date is read in ISO format, which is unambiguous.
        if column_index < len(cells := values_by_row.get(row_index, [])) and type(cells[column_index]) in (int, float):
            numbers[row_index, column_index] = float(cells[column_index]), format_code
    texts = format_numbers(numbers.values())
    for (row_index, column_index), number in numbers.items():
        values_by_row[row_index][column_index] = texts[number]


def _find_elements(archive: ZipFile, member_name: str, path: str) -> list[Any]:
    if member_name not in archive.namelist():
        return []
    return list(etree.parse(archive.open(member_name), etree.XMLParser(resolve_entities=False)).findall(path))


def _get_sheet_member_names(archive: ZipFile) -> dict[str, str]:
    targets = {
        relationship.get("Id"): "xl/" + relationship.get("Target").lstrip("/").removeprefix("xl/")
        for relationship in _find_elements(archive, "xl/_rels/workbook.xml.rels", "*")
    }
    return {
        sheet.get("name"): targets.get(value, "")
        for sheet in _find_elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _has_font_property(font: Any, property_name: str) -> bool:
    return any(element.get("val") not in ("0", "false") for element in font.findall(f"{{*}}{property_name}"))


def _is_rich_text(string_element: Any) -> bool:
    return bool(len(string_element)) and str(string_element[0].tag).endswith("}r")


def _format_rich_text(string_element: Any, is_cell_struck: bool) -> str:
    """Return the text of a string element that consists of runs. A run without a font has the cell's."""
    runs: list[tuple[RunStyle, str]] = []
    for run in string_element.iterchildren("{*}r"):
        font, alignment = run.find("{*}rPr"), run.find("{*}rPr/{*}vertAlign")
        style = "plain" if alignment is None else _RUN_STYLES.get(alignment.get("val"), "plain")
        is_struck = is_cell_struck if font is None else _has_font_property(font, "strike")
        runs.append(("struck" if is_struck else style, run.findtext("{*}t", "")))
    return _ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), format_runs(runs))


def _find_font_style_indexes(archive: ZipFile, property_name: str) -> set[str]:
    """Return the indexes of the cell styles whose font has the boolean property `property_name`."""
    font_ids = {
        str(index)
        for index, font in enumerate(_find_elements(archive, "xl/styles.xml", "{*}fonts/{*}font"))
        if _has_font_property(font, property_name)
    }
    styles = _find_elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf")
    return {str(index) for index, style in enumerate(styles) if style.get("fontId") in font_ids}


def _create_scanner(archive: ZipFile) -> Callable[[IO[bytes]], _SheetScan]:
    """Return a function that scans a sheet's XML. It also limits the text, since calamine copies shared strings."""
    format_codes = BUILT_IN_FORMATS | {
        int(element.get("numFmtId")): element.get("formatCode", "")
        for element in _find_elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
    }
    formats_by_style = {
        str(index): format_code
        for index, style in enumerate(_find_elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf"))
        if not is_general_format(format_code := format_codes.get(int(style.get("numFmtId", 0)), ""))
    }
    bold_styles, struck_styles = _find_font_style_indexes(archive, "b"), _find_font_style_indexes(archive, "strike")
    shared_strings = {
        str(index): element for index, element in enumerate(_find_elements(archive, "xl/sharedStrings.xml", "{*}si"))
    }
    string_lengths = {index: sum(map(len, element.itertext())) for index, element in shared_strings.items()}
    rich_strings = {index: element for index, element in shared_strings.items() if _is_rich_text(element)}

    def scan_sheet(sheet_file: IO[bytes]) -> _SheetScan:
        scan, row_index, character_count = _SheetScan(), -1, 0
        for _, element in etree.iterparse(sheet_file, tag=("{*}row", "{*}col"), resolve_entities=False):
            is_hidden = element.get("hidden") in ("1", "true")
            if str(element.tag).endswith("col"):  # a drawing anchor also has one, without attributes
                if is_hidden:
                    scan.hidden_columns.append(range(int(element.get("min", 1)) - 1, int(element.get("max", 0))))
                continue
            row_index, column_index = int(element.get("r", row_index + 2)) - 1, -1
            if is_hidden:
                scan.hidden_rows.append(range(row_index + 1, row_index + 2))
            for cell in element:
                column_index = (
                    _parse_column_index(reference.rstrip("0123456789"))
                    if (reference := cell.get("r"))
                    else column_index + 1
                )
                if not len(cell):
                    continue
                scan.row_indexes.add(row_index)
                scan.column_indexes.add(column_index)
                if (style_index := cell.get("s", "0")) in bold_styles:
                    scan.bold_columns_by_row.setdefault(row_index, []).append(column_index)
                rich_string = None
                if (cell_type := cell.get("t")) == "s":
                    character_count += string_lengths.get(string_index := cell[-1].text or "", 0)
                    check_limit(character_count, MAX_DECOMPRESSED_BYTES, "characters")
                    rich_string = rich_strings.get(string_index)
                elif cell_type == "inlineStr":
                    rich_string = cell[-1] if _is_rich_text(cell[-1]) else None
                elif cell_type != "str" and str(cell[0].tag).endswith("}f") and not cell.findtext("{*}v"):
                    scan.text_overrides[row_index, column_index] = _NOT_CALCULATED_TEXT
                elif format_code := formats_by_style.get(style_index):
                    scan.format_codes[row_index, column_index] = format_code
                if rich_string is not None:
                    scan.text_overrides[row_index, column_index] = _format_rich_text(
                        rich_string, style_index in struck_styles
                    )
                elif style_index in struck_styles:
                    scan.struck_cells.append((row_index, column_index))
            element.clear()
        return scan

    return scan_sheet


def _remove_empty_rows(archive: ZipFile, member_name: str, used_row_indexes: list[int]) -> BytesIO:
    """Return a copy of the workbook in which `used_row_indexes` of one sheet are renumbered consecutively."""
    tree = etree.parse(archive.open(member_name), etree.XMLParser(resolve_entities=False))
    new_row_numbers, row_index = {row_index: str(number) for number, row_index in enumerate(used_row_indexes, 1)}, -1
    etree.strip_elements(tree, "{*}dimension")
    for element in list(tree.iter("{*}row")):
        row_index = int(element.get("r", row_index + 2)) - 1
        if row_index not in new_row_numbers:
            element.clear()
            continue
        element.set("r", new_row_numbers[row_index])
        for cell in element:
            if reference := cell.get("r"):
                cell.set("r", reference.rstrip("0123456789") + new_row_numbers[row_index])
    with ZipFile(output := BytesIO(), "w") as output_archive:
        for name in archive.namelist():
            output_archive.writestr(name, etree.tostring(tree) if name == member_name else archive.read(name))
    output.seek(0)
    return output


@functools.lru_cache(maxsize=2**14)
def _parse_column_index(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
