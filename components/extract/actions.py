"""The toolbar of an open extraction, and navigation between extractions."""

import functools
import re
from collections.abc import Callable

import streamlit as st

from components import error_display, recordings
from components.current_workspace import get_current_workspace
from components.extract import page_state
from components.extract.draft import SchemaDraft
from components.extract.page_state import ExtractState
from components.messages import format_json
from components.recent_jobs import show_recent_jobs_menu
from components.url_state import show_page_link
from turnscope.errors import UserError
from turnscope.extraction import jobs
from turnscope.extraction.config import Example
from turnscope.extraction.example_selection import (
    MAX_EXAMPLE_CHARACTERS,
    MAX_SELECTED_EXAMPLES,
    build_examples,
    select_examples,
)
from turnscope.extraction.export_tables import build_export_tables
from turnscope.extraction.results import ExtractionResults
from turnscope.files import table_writers
from turnscope.formatting import format_count_with_noun
from turnscope.models.spec import ModelSpec
from turnscope.status import ACTIVE_STATUSES

FORMAT_LABELS = {"xlsx": "Excel (XLSX)", "csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
MENU_KEYS = RERUN_MENU_KEY, EXPORT_MENU_KEY, MORE_MENU_KEY = "extract-rerun", "extract-export", "extract-more"


def wrap_menu_callback[**P](callback: Callable[P, object]) -> Callable[P, None]:
    """Wrap `callback` so that it closes the toolbar menus and reports a `UserError` on the page."""

    @error_display.capture_callback_errors
    def close_menus_and_call(*args: P.args, **kwargs: P.kwargs) -> None:
        st.session_state.update(dict.fromkeys(MENU_KEYS, False))
        callback(*args, **kwargs)

    return close_menus_and_call


def _show_menu(label: str, icon: str, key: str, show_content: Callable[[], None]) -> None:
    menu = st.popover(label, icon=f":material/{icon}:", key=key, on_change="rerun")
    if menu.open:
        with menu:
            show_content()


def show_navigation(is_job_open: bool) -> None:
    with st.container(horizontal=True, gap="xsmall", width="content", key="toolbar-heading"):
        show_recent_jobs_menu("extract", page_state.open_job)
        if is_job_open:
            st.button("New", icon=":material/add:", on_click=_open_start_screen)


def _open_start_screen() -> None:
    page_state.get_draft().clear_submitted_documents()
    page_state.open_start_screen()


def show_toolbar(results: ExtractionResults, spec: ModelSpec | None) -> None:
    job_id, state_counts = results.job.id, results.progress.counts
    with st.container(horizontal=True, width="content"):
        if results.job.status in ACTIVE_STATUSES:
            st.button("Stop", icon=":material/stop:", type="primary", on_click=_stop_job, args=[job_id])
        else:
            if waiting_count := state_counts["waiting"]:
                action_label = "Extract the other" if results.job.status == "paused" else "Resume"
                st.button(
                    f"{action_label} {waiting_count:,}",
                    icon=":material/play_arrow:",
                    type="primary",
                    help="Finished documents are not sent again.",
                    disabled=not spec,
                    on_click=_resume_job,
                    args=[results, spec, False],
                )
            if retryable_count := results.flags.count_matching("retryable"):
                st.button(
                    f"Retry {format_count_with_noun(retryable_count, 'failure')}",
                    icon=":material/replay:",
                    disabled=not spec,
                    on_click=_resume_job,
                    args=[results, spec, True],
                )
    with st.container(horizontal=True, gap="xsmall", width="content", key="toolbar"):
        _show_menu("Rerun", "refresh", RERUN_MENU_KEY, lambda: _show_rerun_menu(results, spec))
        _show_menu("Download", "download", EXPORT_MENU_KEY, lambda: _show_download_menu(results))
        _show_menu("More", "more_horiz", MORE_MENU_KEY, lambda: _show_more_menu(results))


@wrap_menu_callback
def _resume_job(results: ExtractionResults, spec: ModelSpec, retry_failures: bool) -> None:
    jobs.resume_extraction(
        get_current_workspace(),
        results.job.id,
        spec,
        jobs.get_retryable_ids(results) if retry_failures else [],
    )


@wrap_menu_callback
def _stop_job(job_id: str) -> None:
    worker = get_current_workspace().worker
    worker.stop(job_id)
    if (job := worker.get_job(job_id, with_data=False)) and job.status in ACTIVE_STATUSES:
        raise UserError("Another Turnscope process is running this extraction. Stop it there.")


def _select_examples(results: ExtractionResults) -> list[Example]:
    return select_examples(
        results.metadata.config.examples, build_examples(results.get_corrected_rows(), results.schema)
    )


def _show_rerun_menu(results: ExtractionResults, spec: ModelSpec | None) -> None:
    st.caption("A rerun makes a new table with the chosen model. It inherits your corrections.", width=300)
    label = f"Rerun {format_count_with_noun(len(results.rows), 'document')}"
    st.button(label, width="stretch", disabled=not spec, on_click=_rerun_job, args=[results, spec, False])
    st.button(
        "Rerun with corrected rows as examples",
        width="stretch",
        help=f"The last {MAX_SELECTED_EXAMPLES} that have at most {MAX_EXAMPLE_CHARACTERS:,} characters. "
        "An example has only the values that you entered or confirmed. For a list, press Confirm row first.",
        disabled=not (spec and _select_examples(results)),
        on_click=_rerun_job,
        args=[results, spec, True],
    )
    st.button("Change the schema or documents", width="stretch", on_click=_copy_to_draft, args=[results])


@wrap_menu_callback
def _rerun_job(results: ExtractionResults, spec: ModelSpec, with_examples: bool) -> None:
    config = results.metadata.config.model_copy(update={"examples": _select_examples(results)} if with_examples else {})
    state = ExtractState.load()
    idempotency_key = (state.submission_token, results.job.id, repr(spec), with_examples)
    job = jobs.rerun_extraction(get_current_workspace(), results.job.id, spec, config, idempotency_key=idempotency_key)
    if state.draft.previous_job_id == results.job.id:
        state.draft.previous_job_id = job.id
    page_state.open_job(job.id)


@wrap_menu_callback
def _copy_to_draft(results: ExtractionResults) -> None:
    draft, config = page_state.get_draft(), results.metadata.config
    if draft.previous_job_id != results.job.id:
        draft.clear_submitted_documents()
        draft.reused_documents = jobs.load_documents(get_current_workspace(), results.job.id)
        draft.previous_job_id = results.job.id
        if not draft.uploads and not draft.pasted_text:
            draft.submitted_documents = draft.get_documents()
    if draft.schema_draft.error_message or draft.schema_draft.schema != config.json_schema:
        draft.replace_schema(
            SchemaDraft(str(results.metadata.page_state.get("source") or format_json(config.json_schema)))
        )
    draft.multiple_records, draft.method = config.multiple_records, config.method
    draft.examples, draft.instructions = _select_examples(results), config.instructions
    draft.previous_schema, draft.rename_overrides = results.schema, {}
    page_state.open_start_screen()


def _show_download_menu(results: ExtractionResults) -> None:
    state_counts, tables = results.progress.counts, build_export_tables(results.schema, [])
    waiting_note = (
        f" {state_counts['waiting']:,} are exported with the status waiting." if state_counts["waiting"] else ""
    )
    st.caption(
        f"All {format_count_with_noun(len(results.rows), 'document')}, with marks and corrections.{waiting_note}",
        width=240,
    )
    file_stem = "-".join(re.findall(r"\w+", results.job.title))[:60] or "extraction"
    for file_format, label in FORMAT_LABELS.items():
        extension = table_writers.get_export_extension(tables, file_format)
        st.download_button(
            label + ", zipped" * (extension != file_format),
            functools.partial(_export_results, results, file_format),
            f"{file_stem}.{extension}",
            on_click="ignore",
            width="stretch",
        )


def _export_results(results: ExtractionResults, file_format: str) -> bytes:
    return table_writers.export_tables(build_export_tables(results.schema, list(results.rows.values())), file_format)


def _show_more_menu(results: ExtractionResults) -> None:
    job_id, reviewed_count = results.job.id, len(results.get_reviewed_documents())
    show_page_link(
        "pages/compare.py",
        label=f"Compare models on {format_count_with_noun(reviewed_count, 'corrected row')}",
        icon=":material/grid_view:",
        disabled=not reviewed_count,
        query_params={"extraction": job_id},
    )
    st.caption(
        "Compare expects only the values that you entered or confirmed. For a list, press Confirm row first.", width=300
    )
    with st.container(horizontal=True):
        recordings.show_export_button(results.job)
        delete_clicked = st.button("Delete", icon=":material/delete:")
    if delete_clicked:
        st.caption(
            "This deletes its documents, rows and corrections, from History too. This cannot be undone.", width=300
        )
        st.button("Delete for good", type="primary", on_click=_delete_job, args=[job_id])


@wrap_menu_callback
def _delete_job(job_id: str) -> None:
    get_current_workspace().store.delete_records([job_id])
    page_state.get_draft().submitted_documents = None
    page_state.open_start_screen()
