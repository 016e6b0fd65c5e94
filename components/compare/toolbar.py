"""The toolbar of an open comparison: its title and actions."""

import functools

import streamlit as st

from components import recordings
from components.compare import baseline_state, column_picker, page_state, suite_draft
from components.compare.page_state import CompareState, OpenComparison
from components.compare.versions_view import describe_job
from components.error_display import capture_callback_errors
from components.markdown.escaping import escape_markdown
from components.recent_jobs import show_recent_jobs_menu
from turnscope.comparison import exports
from turnscope.comparison.baseline_selection import SuiteHistory
from turnscope.comparison.pass_criteria import PassCriteria
from turnscope.comparison.redaction import get_private_strings
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite_normalization import replace_columns
from turnscope.recordings import playback


def show_toolbar(comparison: OpenComparison) -> None:
    job = comparison.job
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="toolbar"):
        st.title(_format_title(comparison), anchor=False, width="stretch")
        recordings.show_recording_bar(job)
        with st.container(horizontal=True, wrap=False, gap="xsmall", width="content"):
            primary_button_placeholder = st.empty()
            _show_download_menu(comparison)
            show_recent_jobs_menu("compare", page_state.open_job, describe_job)
            st.button("New", icon=":material/add:", on_click=_open_start_screen, args=[comparison])
        st.empty()  # replaces the start screen's Recent button, which would otherwise remain while answers stream
    if comparison.is_running and not playback.get_player(job.id):
        primary_button_placeholder.button(
            "Stop all", icon=":material/stop:", type="primary", on_click=comparison.workspace.worker.stop, args=[job.id]
        )
    elif not comparison.job_data.conversation:
        label = "Run it live" if job.recorded else "Edit suite"
        primary_button_placeholder.button(
            label, icon=":material/edit:", type="primary", on_click=_edit_suite, args=[comparison]
        )


def _format_title(comparison: OpenComparison) -> str:
    if comparison.job_data.conversation:
        return "Side by side"
    version_number = SuiteHistory.load(comparison.workspace.store, comparison.job).get_version_number(comparison.job.id)
    return (escape_markdown(comparison.job.title[:80]) or "Suite") + (
        f" :small[:gray[Version {version_number}]]" if version_number else ""
    )


@capture_callback_errors
def _edit_suite(comparison: OpenComparison) -> None:
    page_state.renew_submission_token()
    # Other models' answers must not be added to a recording's columns, so a live run starts from the suite.
    job_data = comparison.job_data
    columns = [] if comparison.job.recorded else job_data.columns
    suite_draft.open_in_editor(replace_columns(job_data.suite | {"repeat": job_data.repeat}, columns))
    CompareState.load().spending_cap = job_data.max_cost


def _open_start_screen(comparison: OpenComparison) -> None:
    page_state.renew_submission_token()
    page_state.open_start_screen(mode=None if comparison.job_data.conversation else "suite")
    if not comparison.job.recorded and not comparison.job_data.example:
        column_picker.set_selected_columns(comparison.job_data.columns)


def _show_download_menu(comparison: OpenComparison) -> None:
    popover = st.popover("Download", icon=":material/download:", key="compare-export", on_change="rerun")
    if not popover.open:
        return
    with popover, st.container(gap="xsmall", width=260):
        # An imported suite is named after its file, so the suffix prevents overwriting that file.
        file_stem = f"{recordings.build_file_stem(comparison.job.title)}-results"
        criteria = _get_pass_criteria(comparison)
        for file_format, title in exports.EXPORT_FORMATS.items():
            export_callback = functools.partial(_export_results, comparison, file_format, criteria)
            st.download_button(title, export_callback, f"{file_stem}.{file_format}", width="stretch", on_click="ignore")
        st.caption("The report is one file with no script, key or provider's address in it.")
        recordings.show_export_button(comparison.job)
        st.caption("Export saves a recording, which plays in any Turnscope without a model.")


def _get_pass_criteria(comparison: OpenComparison) -> PassCriteria:
    """Return criteria with the page's baseline, so that a download names the same regressions."""
    if comparison.is_running or comparison.job_data.conversation:
        return PassCriteria()
    history = SuiteHistory.load(comparison.workspace.store, comparison.job)
    baseline = baseline_state.load_baseline(
        comparison, history, baseline_state.get_baseline_choice(comparison, history)
    )
    return PassCriteria(baseline=baseline.changes if baseline else None)


def _export_results(comparison: OpenComparison, file_format: str, criteria: PassCriteria) -> bytes:
    """Export the results. This runs in a separate thread, so it builds a separate `ResultIndex`."""
    result_index = ResultIndex(comparison.workspace.store, comparison.job.id, comparison.job_data)
    return exports.export_results(
        result_index, comparison.suite, file_format, get_private_strings(comparison.workspace), criteria
    )
