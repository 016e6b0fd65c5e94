"""One page of an extraction's rows, with its filter and search."""

import math
from collections.abc import Callable

import streamlit as st

from components.extract import editable_table, page_state
from components.extract.correction_editor import (
    apply_correction,
    build_value_tables,
    format_cell_value,
    get_previous_texts,
)
from components.extract.editable_table import Cell
from components.extract.page_state import FILTER_LABELS, ExtractQuery, OpenExtraction, ResultsPage
from components.extract.progress import STATE_STYLES
from components.markdown.escaping import escape_markdown
from components.widget_state import bind_widget_value
from turnscope.extraction.corrections import is_within_any
from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.export_tables import format_row_errors
from turnscope.extraction.flattening import ValueTable
from turnscope.json_values import replace_surrogates
from turnscope.status import ACTIVE_STATUSES

# One document can hold thousands of records.
MAX_TABLE_ROWS = 200
TABLE_PICKER_KEY, FILTER_PICKER_KEY, SEARCH_INPUT_KEY = "extract-table", "extract-show", "extract-find"
FLAG_LEGEND = (
    ":orange[**⚠︎** unsupported] by the text &nbsp; :violet[**≠**&nbsp;conflict] between chunks &nbsp; "
    ":blue[**✎**&nbsp;corrected] &nbsp; "
)
RERUN_LEGEND = ":green[**Δ**&nbsp;changed] by the rerun &nbsp; "
EDIT_HINT = "Double-click a cell, or press Enter, to correct it."


def show_results_table(extraction: OpenExtraction, page: ResultsPage) -> None:
    tables_by_name = {table.name: table for table in build_value_tables(extraction.results.schema, page.rows)}
    main_table = next(iter(tables_by_name.values()))
    # A schema that is only a list of records has nothing but statuses in its main table.
    has_values = any(pointer is not None for pointer in main_table.column_pointers)
    is_all_complete = all(row.state == "complete" for row in page.rows)
    default_table = (
        list(tables_by_name.values())[1]
        if len(tables_by_name) > 1 and is_all_complete and not has_values
        else main_table
    )
    query = ExtractQuery.from_url()
    table = tables_by_name.get(query.table_name or "", default_table)
    with st.container(horizontal=True, vertical_alignment="center", key="table-filters"):
        _show_filters(extraction, query)
        if len(tables_by_name) > 1:
            row_counts = extraction.count_table_rows()
            st.segmented_control(
                "Table",
                tables_by_name,
                format_func=lambda name: f"{escape_markdown(name)} :gray[{row_counts.get(name, 0):,}]",
                required=True,
                label_visibility="collapsed",
                on_change=lambda: ExtractQuery(
                    table_name=st.session_state[TABLE_PICKER_KEY], row_page_number=None
                ).update_url(),
                **bind_widget_value(TABLE_PICKER_KEY, table.name),
            )
    row_page_count = max(1, math.ceil(len(table.rows) / MAX_TABLE_ROWS))
    row_page_number = page_state.clamp_page_number(query.row_page_number, row_page_count)
    row_indexes = range(len(table.rows))[(row_page_number - 1) * MAX_TABLE_ROWS : row_page_number * MAX_TABLE_ROWS]
    rows_by_id = {row.document.id: row for row in page.rows}
    value_types = [
        "" if pointer is None else value_type
        for value_type, pointer in zip(table.column_types, table.column_pointers, strict=True)
    ]
    columns = list(zip(table.columns, value_types, strict=True))
    flag_finders = {row.document.id: _CellFlagFinder(row, get_previous_texts(extraction, row)) for row in page.rows}
    cells = [_build_cells(table, row_index, flag_finders[table.rows[row_index][0]]) for row_index in row_indexes]
    if table is main_table:
        columns.insert(1, ("status", ""))
        for row_index, row_cells in zip(row_indexes, cells, strict=True):
            row_cells.insert(1, _build_status_cell(rows_by_id[table.rows[row_index][0]]))
    editable_table.show_table(
        "Results",
        columns,
        cells,
        height="max(16rem, 100vh - 17rem)",
        scope=f"-{extraction.results.job.id}",
        selected=[page.selected_row.document.id, query.cell_id or "status"] if page.selected_row else None,
        on_select=lambda position: ExtractQuery(document_id=position[0], cell_id=position[1]).update_url(),
        on_edit=lambda position, text: apply_correction(extraction, position[0], position[1], text),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if page.page_count > 1:
            _show_pagination("page", page.number, page.page_count, page_state.select_page)
            offset = (page.number - 1) * page_state.DOCUMENTS_PER_PAGE
            st.caption(
                f"Documents {offset + 1:,} to {offset + len(page.rows):,} of {page.match_count:,}", width="content"
            )
        if row_page_count > 1:
            _show_pagination("rows", row_page_number, row_page_count, _select_row_page)
            st.caption(
                f"Rows {row_indexes[0] + 1:,} to {row_indexes[-1] + 1:,} of {len(table.rows):,} here", width="content"
            )
        legend = FLAG_LEGEND + RERUN_LEGEND * bool(extraction.rerun_comparison) + EDIT_HINT
        st.caption(legend if page.rows else "No document matches this filter and search.")


def _show_filters(extraction: OpenExtraction, query: ExtractQuery) -> None:
    filter_names = [
        name for name in FILTER_LABELS if name != "changed" or extraction.rerun_comparison or query.filter_name == name
    ]
    st.selectbox(
        "Show",
        filter_names,
        index=None,
        format_func=FILTER_LABELS.__getitem__,
        placeholder="All documents",
        icon=":material/filter_list:",
        label_visibility="collapsed",
        width=200,
        on_change=lambda: page_state.set_filter(st.session_state[FILTER_PICKER_KEY]),
        **bind_widget_value(FILTER_PICKER_KEY, query.filter_name if query.filter_name in FILTER_LABELS else None),
    )
    st.text_input(
        "Search the documents",
        placeholder="Search texts",
        icon=":material/search:",
        label_visibility="collapsed",
        width=140,
        on_change=lambda: _set_search_text(st.session_state[SEARCH_INPUT_KEY]),
        **bind_widget_value(SEARCH_INPUT_KEY, query.search_text or ""),
    )
    unsupported_count = extraction.results.flags.count_matching("unsupported")
    if unsupported_count:
        # The count is a lower bound while the job runs: it is not refreshed when rows on other pages finish.
        suffix = "+" * (extraction.results.job.status in ACTIVE_STATUSES)
        st.button(
            f":orange[:material/warning: {unsupported_count:,}{suffix} to check]",
            type="tertiary",
            key="extract-to-check",
            help="The documents with a value that their text does not support. Each click selects the next such cell.",
            on_click=_select_next_unsupported_cell,
            args=[extraction],
        )


def _select_next_unsupported_cell(extraction: OpenExtraction) -> None:
    """Filter the documents, and select the first unsupported cell after the selected one, on any page or table."""
    if (query := ExtractQuery.from_url()).filter_name != "unsupported" or query.search_text:
        ExtractQuery(search_text=None).update_url()
        page_state.set_filter("unsupported")
    query, page = ExtractQuery.from_url(), extraction.get_page()
    cell_links = _list_unsupported_cell_links(extraction, page)
    positions = [(link.document_id, link.cell_id) for link in cell_links]
    if (selected_position := (query.document_id, query.cell_id)) in positions:
        cell_links = cell_links[positions.index(selected_position) + 1 :]
    if not cell_links:
        page_state.select_page(page.number % page.page_count + 1)
        cell_links = _list_unsupported_cell_links(extraction, extraction.get_page())
    if cell_links:
        cell_links[0].update_url()


def _list_unsupported_cell_links(extraction: OpenExtraction, page: ResultsPage) -> list[ExtractQuery]:
    cell_links = [
        ExtractQuery(
            table_name=table.name,
            row_page_number=row_index // MAX_TABLE_ROWS + 1,
            document_id=table.rows[row_index][0],
            cell_id=_get_cell_id(table, row_index, column_index),
        )
        for table in build_value_tables(extraction.results.schema, page.rows)
        for row_index, column_index in sorted(table.flagged_cells)
    ]
    return sorted(cell_links, key=lambda link: extraction.results.rows[link.document_id or ""].index)


def _get_cell_id(table: ValueTable, row_index: int, column_index: int) -> str:
    """Return the cell's JSON Pointer. A cell with none still selects its document, so it gets a unique position."""
    pointer = table.get_cell_pointer(row_index, column_index)
    return f"{row_index}:{column_index}" if pointer is None else pointer


def _set_search_text(search_text: str) -> None:
    ExtractQuery(search_text=search_text or None).update_url()
    page_state.select_page(None)


def _select_row_page(row_page_number: int) -> None:
    ExtractQuery(row_page_number=row_page_number).update_url()


def _show_pagination(name: str, page_number: int, page_count: int, on_select: Callable[[int], None]) -> None:
    key = f"extract-{name}-{page_number}"
    st.pagination(page_count, default=page_number, key=key, on_change=lambda: on_select(st.session_state[key]))


def _build_status_cell(row: DocumentRow) -> Cell:
    is_running = row.run and row.run.status in ACTIVE_STATUSES
    label = "reading…" if is_running else row.state
    return {
        "text": label,
        "color": STATE_STYLES[row.state].color,
        "position": [row.document.id, "status"],
        "tooltip": _format_tooltip(row),
    }


def _format_tooltip(row: DocumentRow) -> str:
    return editable_table.create_cell(format_row_errors(row))["text"]


class _CellFlagFinder:
    def __init__(self, row: DocumentRow, previous_texts: dict[str, str]) -> None:
        self.row, self.previous_texts = row, previous_texts
        self._is_confirmed = row.corrections.create_confirmation_check()

    def find_flags(self, pointer: str, is_unsupported: bool) -> list[str]:
        flag_conditions = {
            "unsupported": is_unsupported,
            "conflict": any(is_within_any(other_pointer, [pointer]) for other_pointer in self.row.result.conflicts),
            "corrected": self._is_confirmed(pointer)
            or any(is_within_any(other_pointer, [pointer]) for other_pointer in self.row.corrected_pointers),
            "changed": pointer in self.previous_texts,
        }
        return [flag for flag, is_applicable in flag_conditions.items() if is_applicable]


def _build_cells(table: ValueTable, row_index: int, flag_finder: _CellFlagFinder) -> list[Cell]:
    row, cells = flag_finder.row, []
    for column_index, value in enumerate(table.rows[row_index]):
        pointer, text = table.get_cell_pointer(row_index, column_index), format_cell_value(value)
        cell = editable_table.create_cell(text)
        cell["position"] = [row.document.id, _get_cell_id(table, row_index, column_index)]
        if pointer is not None:
            cell["flags"] = flag_finder.find_flags(pointer, (row_index, column_index) in table.flagged_cells)
            if previous_text := flag_finder.previous_texts.get(pointer):
                cell["tooltip"] = editable_table.create_cell(f"Before the rerun: {previous_text}")["text"]
            if row.state != "waiting":
                cell["editable_text"] = replace_surrogates(text)
        # A failed chunk may have contained this value, so the cell must not appear absent from the text.
        if value is None and pointer and row.result.failed_chunks and cell["flags"] in ([], ["changed"]):
            cell |= {"text": "unknown", "color": "gray", "tooltip": _format_tooltip(row)}
        cells.append(cell)
    return cells
