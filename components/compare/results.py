"""An open suite: its changes, grid, summary, versions or votes, or one of its cases."""

import streamlit as st

from components.compare import baseline_state, job_actions, page_state, results_grid, suite_draft, toolbar
from components.compare.baseline_state import Baseline
from components.compare.case_view import show_case
from components.compare.changes_view import show_changes
from components.compare.examples import EXAMPLES
from components.compare.live_answers import stream_answers
from components.compare.page_state import CompareQuery, OpenComparison
from components.compare.summary import show_summary
from components.compare.versions_view import show_versions
from components.compare.view_switch import show_view_switch
from components.compare.voting import show_voting
from components.error_display import capture_callback_errors, has_captured_error, show_captured_error
from components.examples import show_example_notice
from components.markdown.escaping import escape_markdown
from components.markdown.placeholders import reset_placeholder
from components.step_metrics import STATUS_DESCRIPTIONS
from turnscope.comparison import summary_formatting
from turnscope.comparison.baseline_selection import BaselineChoice, SuiteHistory
from turnscope.comparison.job_data import Cell
from turnscope.formatting import format_count_with_noun

REFRESH_INTERVAL_SECONDS = 0.5
CELLS_PER_REFRESH_SECOND = 10_000  # a larger grid refreshes less often, leaving CPU time for its cells
VIEW_LABELS = {
    "changes": ":material/difference: Changes",
    "grid": ":material/grid_view: Grid",
    "summary": ":material/bar_chart: Summary",
    "versions": ":material/timeline: Versions",
    "vote": ":material/how_to_vote: Vote",
}


def show_results(comparison: OpenComparison) -> None:
    with st.container(gap="xsmall"):
        toolbar.show_toolbar(comparison)
        show_captured_error()
    _select_linked_run(comparison)
    case_number, is_running = _get_case_number(comparison), comparison.is_running
    with (reset_placeholder(st.empty()) if case_number and is_running else st.empty()).container(key="compare-body"):
        if case_number:
            live_answers = show_case(comparison, case_number - 1, _load_case_baseline(comparison))
        else:
            refresh_seconds = REFRESH_INTERVAL_SECONDS + comparison.job_data.cell_count / CELLS_PER_REFRESH_SECOND
            st.fragment(_show_overview, run_every=refresh_seconds if is_running else None)(comparison, is_running)
            show_example_notice(EXAMPLES, comparison.job_data.example)
    if case_number and is_running:
        stream_answers(
            comparison,
            live_answers,
            lambda: bool(live_answers) and all(comparison.result_index.is_done(answer.cell) for answer in live_answers),
        )


def _select_linked_run(comparison: OpenComparison) -> None:
    """Replace the `run` parameter with the case and repeat of that run."""
    run = comparison.result_index.runs.get(CompareQuery.from_url().run_id or "")
    CompareQuery(run_id=None).update_url()
    if run and (cell := Cell.from_key(run.key)):
        CompareQuery(case_number=cell.case_index + 1, repeat_number=cell.repeat_index + 1).update_url()


def _get_case_number(comparison: OpenComparison) -> int | None:
    return page_state.get_number_in_range(CompareQuery.from_url().case_number, len(comparison.suite.cases))


def _show_overview(comparison: OpenComparison, was_running: bool) -> None:
    if was_running:
        comparison.refresh()
    if comparison.is_running != was_running or _get_case_number(comparison):
        st.rerun()
    done_count, cell_count = comparison.result_index.done_count, comparison.job_data.cell_count
    with st.container():
        if not was_running and done_count < cell_count and not comparison.job.recorded:
            _show_resume_panel(comparison, done_count)
    history = SuiteHistory.load(comparison.workspace.store, comparison.job)
    baseline_choice = baseline_state.get_baseline_choice(comparison, history)
    can_show_changes = baseline_choice is not None and not was_running and done_count == cell_count
    with st.container(horizontal=True, vertical_alignment="center", gap="small", key="view-bar"):
        default_view = "changes" if can_show_changes and not comparison.job_data.example else "grid"
        view = show_view_switch("View", "view", VIEW_LABELS, default_view)
        if view == "grid":
            show_view_switch(
                "Show", "filter_name", {name: title for name, (title, _) in results_grid.CASE_FILTERS.items()}
            )
        elif view == "changes" and not was_running:
            baseline_choice = _get_baseline_or_first_column(comparison, history)
            baseline_state.show_baseline_picker(comparison, history, baseline_choice)
        if was_running:
            st.progress(done_count / cell_count, f"{done_count:,} of {cell_count:,} cells")
        else:
            st.space("stretch")
            _show_actions(comparison)
    match view:
        case "changes" | "versions" if was_running:
            st.info("This view opens once the run has stopped.", icon=":material/hourglass_top:")
        case "changes":
            show_changes(comparison, baseline_state.load_baseline(comparison, history, baseline_choice))
        case "versions":
            show_versions(comparison, history, baseline_choice)
        case "summary":
            show_summary(comparison)
        case "vote":
            show_voting(comparison)
        case _:
            baseline = None if was_running else baseline_state.load_baseline(comparison, history, baseline_choice)
            results_grid.show_results_grid(comparison, baseline)
    if has_captured_error():
        st.rerun()


def _get_baseline_or_first_column(comparison: OpenComparison, history: SuiteHistory) -> BaselineChoice | None:
    baseline_choice = baseline_state.get_baseline_choice(comparison, history)
    return 0 if baseline_choice is None and len(comparison.job_data.columns) > 1 else baseline_choice


def _load_case_baseline(comparison: OpenComparison) -> Baseline | None:
    """Return the baseline if the case was opened from the Changes view."""
    if CompareQuery.from_url().view != "changes" or comparison.is_running:
        return None
    history = SuiteHistory.load(comparison.workspace.store, comparison.job)
    return baseline_state.load_baseline(comparison, history, _get_baseline_or_first_column(comparison, history))


def _show_actions(comparison: OpenComparison) -> None:
    if (retryable_cells := comparison.result_index.get_retryable_cells()) and not comparison.job.recorded:
        help_text = "Only where a provider or a judge failed. A wrong answer stands."
        if st.button(
            f"Retry {format_count_with_noun(len(retryable_cells), 'error')}",
            icon=":material/refresh:",
            help=help_text,
        ):
            capture_callback_errors(job_actions.run_cells)(comparison, retryable_cells)
            st.rerun()
    if reused_cells := comparison.result_index.reused_cells:
        job_actions.show_force_rerun_button(comparison, reused_cells, f"Run {len(reused_cells):,} reused afresh")


def _show_resume_panel(comparison: OpenComparison, done_count: int) -> None:
    job, job_data = comparison.job, comparison.job_data
    stop_reason = job.error or (STATUS_DESCRIPTIONS["interrupted"] if job.status == "interrupted" else "")
    with st.container(border=True, horizontal=True, vertical_alignment="bottom"):
        with st.container(gap=None, key="compare-forecast"):
            st.markdown(f"**{done_count:,} of {job_data.cell_count:,} cells are done.** {escape_markdown(stop_reason)}")
            forecast_lines = [
                "Forecast, from the cells so far:",
                *summary_formatting.format_forecast(comparison.result_index),
            ]
            st.caption(escape_markdown("\n".join(forecast_lines)))
        spending_cap = suite_draft.show_spending_cap_input(job_data.max_cost, f"compare-cap:{job.id}")
        if st.button("Run the rest", icon=":material/play_arrow:", type="primary"):
            capture_callback_errors(job_actions.run_cells)(
                comparison,
                comparison.result_index.get_unfinished_cells(),
                job_data.model_copy(update={"max_cost": spending_cap}),
            )
            CompareQuery(filter_name=None).update_url()
            st.rerun()
