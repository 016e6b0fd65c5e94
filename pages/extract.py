"""The Extract page: turns documents into a validated table."""

import streamlit as st

from components import error_display, model_picker, recordings
from components.extract import actions
from components.extract.page_state import ExtractState, load_open_extraction
from components.extract.results_view import show_extraction
from components.extract.start_screen import create_start_columns, show_start_screen
from components.markdown.escaping import escape_markdown
from components.styles import add_stylesheet
from turnscope.status import ACTIVE_STATUSES

add_stylesheet("extract/assets/page.css")
with st.container():
    extraction = load_open_extraction()

with st.container(key="extract-body"):
    with st.container(horizontal=True, vertical_alignment="center", key="extract-heading"):
        st.title(
            escape_markdown(extraction.results.job.title) if extraction else "Turn documents into a checked table",
            anchor=False,
            width="content",
        )
        progress_container = st.container(key="extract-progress")
        actions.show_navigation(is_job_open=bool(extraction))
    top_bar, header, body, footer = st.container(), st.container(), st.container(gap="small"), st.container()
    # A recording's playback controls replace the toolbar, which moves below the table unless it offers Resume.
    job = extraction.results.job if extraction else None
    is_toolbar_below = job and job.recorded and job.status in ("ok", *ACTIVE_STATUSES)
    toolbar = (footer if is_toolbar_below else top_bar).container(
        horizontal=True, vertical_alignment="center", key="extract-actions"
    )

    # Model setup messages go below an open extraction, which needs no model, or beside the start screen's schema.
    start_columns = None if extraction else create_start_columns(body)
    with (start_columns.documents if start_columns else footer).container(key="extract-model-setup"):
        spec = model_picker.show_model_picker(toolbar, "extract")
    with header:
        error_display.show_captured_error()
    if extraction:
        with top_bar:
            recordings.show_recording_bar(extraction.results.job)
        with toolbar:
            actions.show_toolbar(extraction.results, spec)
        with body:
            show_extraction(extraction, progress_container)
    elif start_columns:
        with body:
            show_start_screen(spec, toolbar, header, start_columns)
ExtractState.load().is_first_script_run = False
