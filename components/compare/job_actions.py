"""Starting a comparison from the page, and continuing the open one."""

from collections.abc import Sequence

import streamlit as st

from components.compare import page_state
from components.compare.page_state import CompareState, OpenComparison
from components.current_workspace import get_current_workspace
from components.error_display import capture_callback_errors
from turnscope.comparison import continuation, forecast, runner
from turnscope.comparison.job_data import Cell, ComparisonJobData


def start_and_open_comparison(job_data: ComparisonJobData, is_pilot: bool = False) -> None:
    """Start a new job and open it. A duplicate submission opens the existing job instead."""
    job = runner.start_comparison(
        get_current_workspace(),
        job_data,
        cells=forecast.select_pilot_cells(job_data) if is_pilot else None,
        idempotency_key=(CompareState.load().submission_token, repr(job_data), is_pilot),
    )
    page_state.open_job(job.id, filter_name="done" if is_pilot else None)


def run_cells(
    comparison: OpenComparison,
    cells: Sequence[Cell],
    job_data: ComparisonJobData | None = None,
    force_rerun: bool = False,
) -> None:
    """Run `cells` of the open job, replacing its configuration with `job_data` if that is provided.

    With `force_rerun`, a cell calls its model even if it has an answer.
    """
    comparison.result_index.job_data = continuation.continue_comparison(
        comparison.workspace, comparison.job.id, job_data or comparison.job_data, cells, force_rerun
    )


def show_force_rerun_button(comparison: OpenComparison, cells: Sequence[Cell], label: str) -> None:
    key, help_text = f"run-afresh:{cells[0].key}:{len(cells)}", "Call the model again, and replace what was reused."
    if not comparison.job.recorded and st.button(label, key, help_text, icon=":material/cached:", type="tertiary"):
        capture_callback_errors(run_cells)(comparison, cells, force_rerun=True)
        st.rerun()
