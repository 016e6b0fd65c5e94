"""The page with no comparison open."""

import streamlit as st

from components import error_display
from components.compare import column_picker, conversation, page_state, suite_draft
from components.compare.examples import EXAMPLES, run_example
from components.compare.page_state import CompareQuery
from components.compare.suite_editor import show_suite_editor
from components.compare.versions_view import describe_job
from components.compare.view_switch import show_view_switch
from components.current_workspace import get_current_workspace
from components.examples import show_example_launcher
from components.recent_jobs import show_recent_jobs_menu
from components.run_transfer import load_transferred_run
from turnscope.comparison import suite_conversion

MODE_LABELS = {"quick": ":material/bolt: Quick start", "suite": ":material/checklist: Suite"}


@error_display.capture_callback_errors
def _import_extraction() -> None:
    if job_id := CompareQuery.from_url().extraction_job_id:
        CompareQuery(extraction_job_id=None).update_url()
        suite_draft.open_in_editor(suite_conversion.build_suite_from_extraction(get_current_workspace().store, job_id))


def show_start_screen() -> None:
    _import_extraction()
    transferred_run = load_transferred_run()
    with st.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.title("Compare models and prompts", anchor=False, width="stretch")
            mode = None if transferred_run else show_view_switch("Mode", "mode", MODE_LABELS)
            show_recent_jobs_menu("compare", page_state.open_job, describe_job)
        error_display.show_captured_error()
    with st.container(key="compare-body"):
        are_models_ready = column_picker.show_column_picker(with_template=mode == "suite")
        if transferred_run:
            conversation.show_transferred_run(transferred_run, are_models_ready)
        elif mode == "suite":
            show_suite_editor(are_models_ready)
        else:
            conversation.show_first_prompt_input(are_models_ready)
            show_example_launcher("compare", EXAMPLES, run_example, are_models_ready)
