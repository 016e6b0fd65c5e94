"""An open extraction: its totals, its table and the selected document."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components.examples import show_example_notice
from components.extract.document_panel import show_document_panel
from components.extract.draft import SchemaDraft
from components.extract.examples import EXAMPLES, SCHEMA_FORMATS_EXAMPLE_NAME
from components.extract.page_state import OpenExtraction
from components.extract.progress import show_progress
from components.extract.rerun_summary import show_dropped_corrections, show_rerun_summary
from components.extract.results_table import show_results_table
from components.extract.schema_card import show_schema_formats
from components.markdown.escaping import escape_markdown
from components.messages import format_json, show_code_block
from components.step_metrics import show_terminal_status
from turnscope.extraction.config import METHOD_LABELS
from turnscope.extraction.job_data import ExtractionMetadata
from turnscope.formatting import format_count_with_noun
from turnscope.storage.records import RunSummary


def show_extraction(extraction: OpenExtraction, progress_container: DeltaGenerator) -> None:
    results, page = extraction.results, extraction.get_page()
    example_name = results.metadata.page_state.get("example")
    with progress_container:
        show_progress(extraction, page)
    table_column, document_column = st.columns([5, 3])
    with table_column:
        with st.container(gap="xsmall"):
            show_terminal_status(RunSummary(kind="extract", status=results.job.status, error=results.job.error))
            show_rerun_summary(extraction)
            show_dropped_corrections(results.metadata.dropped_corrections)
        show_results_table(extraction, page)
        with st.container():
            show_example_notice(EXAMPLES, example_name)
        _show_config(results.metadata, expanded=example_name == SCHEMA_FORMATS_EXAMPLE_NAME)
    if page.selected_row:
        with document_column:
            show_document_panel(extraction, page.selected_row)


def _show_config(metadata: ExtractionMetadata, expanded: bool) -> None:
    config = metadata.config
    expander = st.expander("Schema and method", expanded, key=f"extract-plan-{expanded}", on_change="rerun")
    if expander.open:
        with expander:
            method_label = "A method for each document" if metadata.method_overrides else METHOD_LABELS[config.method]
            records_label = f"{'Many records' if config.multiple_records else 'One record'} from each document"
            examples_label = format_count_with_noun(len(config.examples), "example")
            st.caption(" · ".join([escape_markdown(metadata.model), method_label, records_label, examples_label]))
            if config.instructions:
                show_code_block(config.instructions)
            show_schema_formats(SchemaDraft(format_json(config.json_schema)))
