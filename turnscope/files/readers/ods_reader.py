"""Read OpenDocument spreadsheets, which store each cell's displayed text beside its value."""

import datetime
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from lxml import etree

from turnscope.errors import UserError
from turnscope.files.readers.document_text import RunStyle, format_runs
from turnscope.files.readers.limits import (
    MAX_CELLS,
    MAX_DECOMPRESSED_BYTES,
    PASSWORD_PROTECTED_MESSAGE,
    check_limit,
    open_archive,
)
from turnscope.files.readers.table import Grid, MergedRange, build_rows, format_cell
from turnscope.files.readers.workbook import Sheet

_OFFICE_NS, _STYLE_NS, _TABLE_NS, _TEXT_NS = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_MAX_REPEATED_SPACES = 100

type RunStyles = dict[str, RunStyle]  # by style name


def open_ods(data: bytes) -> list[Sheet]:
    archive = open_archive(data)
    member_names = archive.namelist()
    if "META-INF/manifest.xml" in member_names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise UserError(PASSWORD_PROTECTED_MESSAGE)
    if "content.xml" not in member_names:
        raise UserError("It is not an OpenDocument spreadsheet, despite its extension. Save it as .ods or CSV.")
    root = etree.parse(archive.open("content.xml"), etree.XMLParser(resolve_entities=False)).getroot()
    hidden_style_names = {
        style.get(f"{_STYLE_NS}name")
        for style in root.iter(f"{_STYLE_NS}style")
        for properties in style.iterchildren(f"{_STYLE_NS}table-properties")
        if properties.get(f"{_TABLE_NS}display") == "false"
    }
    run_styles = {
        style.get(f"{_STYLE_NS}name", ""): _get_run_style(properties)
        for style in root.iter(f"{_STYLE_NS}style")
        for properties in style.iterchildren(f"{_STYLE_NS}text-properties")
        # A style that sets neither, such as bold, inherits them.
        if {f"{_STYLE_NS}text-line-through-style", f"{_STYLE_NS}text-position"} & set(properties.attrib)
    }
    return [
        Sheet(
            table.get(f"{_TABLE_NS}name", ""),
            table.get(f"{_TABLE_NS}style-name") in hidden_style_names,
            partial(_load_grid, table, run_styles),
        )
        for table in root.iterfind(f"{_OFFICE_NS}body/{_OFFICE_NS}spreadsheet/{_TABLE_NS}table")
    ]


def _get_run_style(text_properties: Any) -> RunStyle:
    if text_properties.get(f"{_STYLE_NS}text-line-through-style", "none") != "none":
        return "struck"
    position = text_properties.get(f"{_STYLE_NS}text-position", "0%").partition(" ")[0]  # super, sub or a percentage
    if position in ("0", "0%"):
        return "plain"
    return "subscript" if position.startswith(("sub", "-")) else "superscript"


def _load_grid(table: Any, run_styles: RunStyles) -> Grid:
    merged_ranges: list[MergedRange] = []
    return Grid(
        table.get(f"{_TABLE_NS}name", ""),
        build_rows(_iter_rows(table, run_styles, merged_ranges)),
        merged_ranges,
        hidden_rows=list(_iter_hidden_ranges(table, "row", 1)),
        hidden_columns=list(_iter_hidden_ranges(table, "column", 0)),
    )


def _iter_hidden_ranges(table: Any, axis: Literal["row", "column"], start: int) -> Iterator[range]:
    for element in table.iter(f"{_TABLE_NS}table-{axis}"):
        end = start + int(element.get(f"{_TABLE_NS}number-{axis}s-repeated", 1))
        if element.get(f"{_TABLE_NS}visibility", "visible") != "visible":
            yield range(start, end)
        start = end


def _iter_rows(table: Any, run_styles: RunStyles, merged_ranges: list[MergedRange]) -> Iterator[tuple[int, list[str]]]:
    """Yield the non-empty rows, and append to `merged_ranges`. Empty cells repeat to the edge of the sheet."""
    row_number, character_count = 1, 0
    for row in table.iter(f"{_TABLE_NS}table-row"):
        cells: list[str] = []
        column_index = 0
        for cell in row:
            attributes = dict(cell.attrib)
            repeat_count = int(attributes.get(f"{_TABLE_NS}number-columns-repeated", 1))
            if cell.tag == f"{_TABLE_NS}table-cell" and (text := _get_cell_text(cell, attributes, run_styles)):
                check_limit(column_index + repeat_count, MAX_CELLS, "cells")
                cells += [""] * (column_index - len(cells)) + [text] * repeat_count
                height = int(attributes.get(f"{_TABLE_NS}number-rows-spanned", 1))
                width = int(attributes.get(f"{_TABLE_NS}number-columns-spanned", 1))
                if height * width > 1:
                    merged_ranges.append(
                        MergedRange(row_number, row_number + height - 1, column_index, column_index + width - 1)
                    )
            column_index += repeat_count
        repeat_count = int(row.get(f"{_TABLE_NS}number-rows-repeated", 1))
        character_count += sum(map(len, cells)) * repeat_count
        check_limit(character_count, MAX_DECOMPRESSED_BYTES, "characters")
        if cells:
            yield from ((row_number + offset, list(cells)) for offset in range(repeat_count))
        row_number += repeat_count


def _get_cell_text(cell: Any, attributes: dict[str, str], run_styles: RunStyles) -> str:
    if date_value := attributes.get(f"{_OFFICE_NS}date-value"):
        return format_cell(datetime.datetime.fromisoformat(date_value))
    if boolean_value := attributes.get(f"{_OFFICE_NS}boolean-value"):
        return boolean_value
    style = run_styles.get(attributes.get(f"{_TABLE_NS}style-name", ""), "plain")
    text = "\n".join(
        format_runs(_iter_runs(paragraph, style, run_styles)) for paragraph in cell.iterchildren(f"{_TEXT_NS}p")
    )
    return format_cell(text or attributes.get(f"{_OFFICE_NS}string-value") or attributes.get(f"{_OFFICE_NS}value"))


def _iter_runs(element: Any, parent_style: RunStyle, run_styles: RunStyles) -> Iterator[tuple[RunStyle, str]]:
    style = run_styles.get(element.get(f"{_TEXT_NS}style-name", ""), parent_style)
    if element.tag == f"{_TEXT_NS}s":
        yield style, " " * min(int(element.get(f"{_TEXT_NS}c", 1)), _MAX_REPEATED_SPACES)
    else:
        yield style, {f"{_TEXT_NS}tab": "\t", f"{_TEXT_NS}line-break": "\n"}.get(element.tag, element.text or "")
    for child in element:
        yield from _iter_runs(child, style, run_styles)
        if child.tail:
            yield style, child.tail
