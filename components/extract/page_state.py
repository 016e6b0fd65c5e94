"""The session state and query parameters of the Extract page."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import streamlit as st

from components import model_picker
from components.current_workspace import get_current_workspace
from components.extract.draft import ExtractionDraft, SchemaDraft, create_default_draft
from components.page_state import QueryParams, SessionState
from components.widget_state import bind_widget_value
from turnscope.base_model import map_stored_keys
from turnscope.errors import UserError
from turnscope.extraction.document_rows import DOCUMENT_STATES, DocumentRow
from turnscope.extraction.rerun_comparison import RerunComparison, load_rerun_comparison
from turnscope.extraction.results import ExtractionResults
from turnscope.extraction.table_counts import TableRowCounter

DOCUMENTS_PER_PAGE = 25
FILTER_LABELS: dict[str, str] = {
    "unsupported": "Unsupported",
    "conflicts": "With conflicts",
    "corrected": "Corrected",
    "changed": "Changed",
    **{state: state.capitalize() for state in DOCUMENT_STATES},
}


class ExtractQuery(QueryParams):
    """The open extraction and the position in its table. Page numbers start at 1."""

    model_config = map_stored_keys(
        job_id="job",
        run_id="run",
        inspected_run="inspect",
        filter_name="show",
        search_text="find",
        table_name="table",
        page_number="page",
        row_page_number="rows",
        document_id="doc",
        cell_id="cell",
    )

    job_id: str | None = None
    run_id: str | None = None  # a link to a run, which selects its document
    inspected_run: str | None = None
    model: str | None = None
    example: str | None = None
    filter_name: str | None = None  # a key of FILTER_LABELS
    search_text: str | None = None
    table_name: str | None = None
    page_number: int | None = None
    row_page_number: int | None = None  # paginates the table rows of one page of documents
    document_id: str | None = None
    cell_id: str | None = None  # a JSON Pointer if the cell contains a value


@dataclass(frozen=True)
class ResultsPage:
    rows: list[DocumentRow]
    selected_row: DocumentRow | None
    number: int
    page_count: int
    match_count: int


@dataclass
class OpenExtraction:
    """A job's results and the matches of the last search, cached so that a rerun does not load or search again."""

    results: ExtractionResults
    rerun_comparison: RerunComparison | None = None
    _row_counter: TableRowCounter = field(default_factory=TableRowCounter)
    _last_search: tuple[str, list[int]] = ("", [])

    def get_page(self) -> ResultsPage:
        """Return the page of rows that the URL selects."""
        query = ExtractQuery.from_url()
        matching_indexes = self._find_matching_indexes(query)
        page_count = max(1, math.ceil(len(matching_indexes) / DOCUMENTS_PER_PAGE))
        page_number = clamp_page_number(query.page_number, page_count)
        offset = (page_number - 1) * DOCUMENTS_PER_PAGE
        rows = self.results.rows.get_by_indexes(matching_indexes[offset : offset + DOCUMENTS_PER_PAGE])
        selected_row = self.results.rows.get(query.document_id or "") or next(iter(rows), None)
        return ResultsPage(rows, selected_row, page_number, page_count, len(matching_indexes))

    def count_table_rows(self) -> dict[str, int]:
        """Return each table's row count over all pages of the documents that the URL selects."""
        rows = self.results.rows.get_by_indexes(self._find_matching_indexes(ExtractQuery.from_url()))
        return self._row_counter.count_rows(self.results.schema, rows)

    def _find_matching_indexes(self, query: ExtractQuery) -> Sequence[int]:
        """Return the indexes of the documents that match both the search and the filter of `query`."""
        search_text = (query.search_text or "").strip()
        if search_text and search_text != self._last_search[0]:
            self._last_search = search_text, self.results.rows.search(search_text)
        _, search_matches = self._last_search
        if query.filter_name not in FILTER_LABELS:
            return search_matches if search_text else range(len(self.results.rows))
        if query.filter_name == "changed":
            filter_matches = list(self.rerun_comparison.count_changes()) if self.rerun_comparison else []
        else:
            filter_matches = self.results.flags.find_indexes(query.filter_name)
        return sorted({*filter_matches} & {*search_matches}) if search_text else filter_matches


class RejectedEdit(NamedTuple):
    input_text: str
    error_message: str


@dataclass
class FieldEditorState:
    """`st.data_editor` reports changes relative to its initial rows, so `base_draft` is fixed while it is shown."""

    revision: int  # part of the widget key
    base_draft: SchemaDraft
    latest_draft: SchemaDraft

    @property
    def widget_key(self) -> str:
        return f"extract-editor-{self.revision}"


@dataclass
class ExtractState(SessionState):
    draft: ExtractionDraft = field(default_factory=create_default_draft)
    open_extraction: OpenExtraction | None = None
    # Part of every idempotency key. `open_start_screen` renews it, so an identical job can be submitted again.
    submission_token: str = field(default_factory=secrets.token_hex)
    pending_example_name: str | None = None  # selected but not started yet
    field_editor: FieldEditorState | None = None
    uploader_revision: int = 0  # part of the widget key
    upload_error: str | None = None  # shown once
    preview_position: list[str] | None = None  # the selected cell of the documents preview
    is_first_script_run: bool = True  # Streamlit calls no widget callbacks in a session's first script run
    acknowledged_edit_id: int = 0  # the last edit received from an editable table
    # By job id, document id and JSON Pointer.
    rejected_edits: dict[tuple[str, str, str], RejectedEdit] = field(default_factory=dict)


def get_draft() -> ExtractionDraft:
    return ExtractState.load().draft


def bind_draft_attribute(attribute: str, widget_key: str) -> dict[str, Any]:
    """Return the widget arguments that bind the widget with `widget_key` to `attribute` of the draft."""
    return bind_widget_value(widget_key, getattr(get_draft(), attribute)) | {
        "on_change": lambda: setattr(get_draft(), attribute, st.session_state[widget_key])
    }


def clamp_page_number(page_number: int | None, page_count: int) -> int:
    return min(max(1, page_number or 1), page_count)


def load_open_extraction() -> OpenExtraction | None:
    """Load or refresh the extraction in the URL. Return None if there is none or it cannot be loaded."""
    store, query, state = get_current_workspace().store, ExtractQuery.from_url(), ExtractState.load()
    if not query.job_id:
        return None
    extraction = state.open_extraction
    try:
        if extraction and extraction.results.job.id == query.job_id:
            extraction.results.refresh()
        else:
            results = ExtractionResults(store, query.job_id)
            extraction = state.open_extraction = OpenExtraction(results, load_rerun_comparison(store, results))
        if query.model is None:
            _select_job_model(extraction.results)
    except UserError as error:
        st.toast(str(error), icon=":material/link_off:")
        open_start_screen()
        return None
    if query.run_id and (run := store.get_run(query.run_id)) and run.key in extraction.results.rows:
        page_number = extraction.results.rows[run.key].index // DOCUMENTS_PER_PAGE + 1
        ExtractQuery(
            run_id=None, filter_name=None, search_text=None, document_id=run.key, page_number=page_number
        ).update_url()
    return extraction


def _select_job_model(results: ExtractionResults) -> None:
    """Select the model that the job last used, so that Resume continues with it."""
    model_name = results.metadata.model
    if not results.job.recorded and model_name.partition(":")[0] in get_current_workspace().config.providers:
        model_picker.select_model(model_name)


def open_job(job_id: str) -> None:
    """Open the extraction `job_id`. Removing the `model` parameter selects the job's model on the next rerun."""
    ExtractQuery(job_id=job_id).replace_url()


def open_start_screen() -> None:
    ExtractState.load().submission_token = secrets.token_hex()
    ExtractQuery().replace_url()


def set_filter(filter_name: str | None) -> None:
    ExtractQuery(filter_name=filter_name).update_url()
    select_page(None)


def select_page(page_number: int | None) -> None:
    """Show page `page_number` of the documents, or the first if None, and clear the selection."""
    ExtractQuery(page_number=page_number, row_page_number=None, document_id=None, cell_id=None).update_url()
