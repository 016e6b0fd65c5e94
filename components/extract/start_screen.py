"""The page with no extraction open: the schema, the documents and the start buttons."""

from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import recordings
from components.current_workspace import get_current_workspace
from components.error_display import show_uncaught_error
from components.examples import Example, apply_output_limit, show_example_pills, show_linked_example
from components.extract import page_state, schema_card
from components.extract.documents_card import show_documents_card
from components.extract.draft import ExtractionDraft
from components.extract.examples import EXAMPLES, ExampleConfig
from components.extract.options import show_options
from components.extract.page_state import ExtractQuery, ExtractState
from components.model_picker import NO_MODEL_MESSAGE
from turnscope.errors import UserError
from turnscope.extraction import jobs
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.job_data import EXTRACT_JOB
from turnscope.extraction.job_titles import build_job_title
from turnscope.formatting import format_count_with_noun
from turnscope.models.spec import ModelSpec
from turnscope.python_source.schema_parser import parse_schema
from turnscope.storage.records import Job

TRIAL_DOCUMENT_COUNT = 5


class StartColumns(NamedTuple):
    schema: DeltaGenerator
    documents: DeltaGenerator


def create_start_columns(container: DeltaGenerator) -> StartColumns:
    is_editing = st.session_state.get(schema_card.VIEW_SWITCH_KEY) == schema_card.EDIT_VIEW
    return StartColumns(*container.columns([2, 1] if is_editing else 2))


def show_start_screen(
    spec: ModelSpec | None, toolbar: DeltaGenerator, notice_container: DeltaGenerator, columns: StartColumns
) -> None:
    draft = page_state.get_draft()
    with columns.schema:
        schema_card.show_schema_card(draft, spec)
        show_options(draft)
    with columns.documents:
        show_documents_card(draft)
    is_example_linked = ExtractQuery.from_url().example is not None
    with notice_container if is_example_linked else st.container():
        show_linked_example("extract", EXAMPLES, _select_example, spec is not None)
        show_example_pills("extract", EXAMPLES, _select_example, spec is not None)

    document_set = draft.get_documents()
    noun = "sample" if document_set.are_samples else "document"
    label = f"Extract {format_count_with_noun(document_set.readable_count, noun)}"
    start_clicked = toolbar.button(
        label,
        type="primary" if spec and not is_example_linked else "secondary",
        icon=":material/play_arrow:",
        key="extract-start",
    )
    trial_clicked = document_set.readable_count > 2 * TRIAL_DOCUMENT_COUNT and toolbar.button(
        f"Try the first {TRIAL_DOCUMENT_COUNT}", key="extract-trial"
    )
    with toolbar, st.container(horizontal=True, width="stretch", key="extract-recordings"):
        recordings.show_import_buttons("extract")
    example = _pop_pending_example()
    if not (start_clicked or trial_clicked or example):
        return
    try:
        if not spec:
            raise UserError(NO_MODEL_MESSAGE)
        job = _start_example(example, spec) if example else _start_extraction(draft, spec, trial_clicked)
    except UserError as error:
        with notice_container:
            show_uncaught_error(error)
        return
    page_state.open_job(job.id)
    st.rerun()


def _select_example(example: Example[ExampleConfig]) -> None:
    ExtractState.load().pending_example_name = example.name


def _pop_pending_example() -> Example[ExampleConfig] | None:
    state = ExtractState.load()
    name, state.pending_example_name = state.pending_example_name, None
    return next((example for example in EXAMPLES if example.name == name), None)


def _start_extraction(draft: ExtractionDraft, spec: ModelSpec, is_trial: bool) -> Job:
    document_set = draft.get_documents()
    if not document_set.readable_count:
        raise UserError("None of these documents has any text. Add another file, or choose another text column.")
    documents, config = document_set.documents, draft.build_config()
    examples, config.examples = config.examples, config.examples if draft.uses_examples else []
    origin_kind, _, origin_name = (draft.schema_draft.origin or "").partition(":")
    job = jobs.create_job(
        config,
        documents,
        spec,
        build_job_title(config, documents, origin_name if origin_kind == "saved" else ""),
        page_state={"source": draft.schema_draft.source},
        previous_job=get_current_workspace().store.get_job(draft.previous_job_id) if draft.previous_job_id else None,
        rename_overrides=draft.rename_overrides,
    )
    trial_document_ids = (
        [document.id for document in documents if document.text.strip()][:TRIAL_DOCUMENT_COUNT] if is_trial else []
    )
    job = _submit_job(job, spec, trial_document_ids)
    draft.previous_job_id, draft.submitted_documents = job.id, document_set
    draft.examples, draft.previous_schema, draft.rename_overrides = examples, config.document_schema, {}
    return job


def _start_example(example: Example[ExampleConfig], spec: ModelSpec) -> Job:
    example_config, spec = example.config, apply_output_limit(spec).with_settings(**example.config.settings)
    config = ExtractionConfig(
        json_schema=parse_schema(example_config.schema_source), multiple_records=example_config.multiple_records
    )
    stored_page_state = {"source": example_config.schema_source, "example": example.name}
    job = jobs.create_job(
        config, example_config.documents, spec, example.title, example_config.method_overrides, stored_page_state
    )
    EXTRACT_JOB.write_job_data(job, EXTRACT_JOB.read_job_data(job).model_copy(update={"example_name": example.name}))
    return _submit_job(job, spec)


def _submit_job(job: Job, spec: ModelSpec, selected_ids: Sequence[str] = ()) -> Job:
    """Start `job` and return it. A duplicate submission returns the existing job instead."""
    idempotency_key = (ExtractState.load().submission_token, job.key)
    return jobs.start_extraction(get_current_workspace(), job, spec, selected_ids, idempotency_key=idempotency_key)
