"""The baseline of the open comparison, and the control that selects it."""

from dataclasses import dataclass

import streamlit as st

from components import error_display
from components.compare.page_state import OpenComparison, load_comparison
from components.page_state import SessionState
from components.widget_state import bind_widget_value
from turnscope import formatting
from turnscope.comparison import baseline, baseline_selection
from turnscope.comparison.baseline import BaselineComparison
from turnscope.comparison.baseline_selection import BaselineChoice, SuiteHistory
from turnscope.comparison.score_grid import ScoreGrid
from turnscope.errors import UserError

PREVIOUS_VERSION_OPTION = "previous"
MAX_VERSION_OPTIONS = 200


@dataclass(frozen=True)
class Baseline:
    """`source_comparison` holds the baseline's answers. If the baseline is a column, it is the open comparison."""

    name: str
    source_comparison: OpenComparison
    changes: BaselineComparison
    is_column: bool


@dataclass
class _BaselineCache(SessionState):
    key: object = None
    baseline: Baseline | None = None


def _load_saved_choice(comparison: OpenComparison, history: SuiteHistory) -> BaselineChoice | None:
    store, column_count = comparison.workspace.store, len(comparison.job_data.columns)
    return baseline_selection.load_baseline_choice(store, history, column_count)


def get_baseline_choice(comparison: OpenComparison, history: SuiteHistory) -> BaselineChoice | None:
    """Return the saved choice, or else the previous version."""
    if (saved_choice := _load_saved_choice(comparison, history)) is not None:
        return saved_choice
    return previous_job.id if (previous_job := history.find_previous_version()) else None


def load_baseline(
    comparison: OpenComparison, history: SuiteHistory, baseline_choice: BaselineChoice | None
) -> Baseline | None:
    """Compare the open comparison with `baseline_choice`. The result is cached until either job changes."""
    baseline_job = (
        comparison.workspace.store.get_job(baseline_choice, with_data=False)
        if isinstance(baseline_choice, str)
        else comparison.job
    )
    if baseline_choice is None or not baseline_job:
        return None
    cache = _BaselineCache.load()
    cache_key = (
        comparison.job.id,
        comparison.job.updated,
        comparison.result_index.done_count,
        baseline_choice,
        baseline_job.updated,
    )
    if cache.key != cache_key:
        score_grid = ScoreGrid.from_results(comparison.suite, comparison.result_index)
        if isinstance(baseline_choice, int):
            label = comparison.job_data.labels[baseline_choice]
            cache.baseline = Baseline(
                label, comparison, baseline.compare_with_column(score_grid, baseline_choice), is_column=True
            )
        else:
            try:
                baseline_comparison = load_comparison(comparison.workspace, baseline_job)
            except UserError:  # an unreadable baseline must not hide this run's results
                return None
            changes = baseline.compare_with_run(
                score_grid, ScoreGrid.from_results(baseline_comparison.suite, baseline_comparison.result_index)
            )
            version_number = history.get_version_number(baseline_job.id)
            cache.baseline = Baseline(
                f"Version {version_number}" if version_number else baseline_job.title,
                baseline_comparison,
                changes,
                is_column=False,
            )
        cache.key = cache_key
    return cache.baseline


@error_display.capture_callback_errors
def save_baseline_choice(
    comparison: OpenComparison, history: SuiteHistory, baseline_choice: BaselineChoice | None
) -> None:
    baseline_selection.save_baseline_choice(comparison.workspace.store, history, baseline_choice)


def show_baseline_picker(
    comparison: OpenComparison, history: SuiteHistory, baseline_choice: BaselineChoice | None
) -> None:
    """Show the selectbox. `baseline_choice` is the baseline in effect."""
    store, column_labels, option_labels = (
        comparison.workspace.store,
        comparison.job_data.labels,
        dict[BaselineChoice, str](),
    )
    if previous_job := history.find_previous_version():
        option_labels[PREVIOUS_VERSION_OPTION] = f"Previous version ({history.get_version_number(previous_job.id)})"
    if len(column_labels) > 1:
        option_labels |= {index: f"Column: {label}" for index, label in enumerate(column_labels)}
    for version_number, job in [*enumerate(history.jobs, 1)][: -MAX_VERSION_OPTIONS - 1 : -1]:
        if job.id != comparison.job.id:
            option_labels[job.id] = f"Version {version_number} · {formatting.format_timestamp(job.created)}"
    other_jobs = baseline_selection.list_other_runs(store, comparison.job)
    if isinstance(baseline_choice, str) and (baseline_job := store.get_job(baseline_choice, with_data=False)):
        other_jobs.append(baseline_job)
    for job in other_jobs:
        label = f"{job.title[:40]} · {formatting.format_timestamp(job.created)} · {job.id[-4:]}"
        option_labels.setdefault(job.id, label)
    is_automatic = previous_job and _load_saved_choice(comparison, history) is None
    widget_key = f"compare-baseline:{comparison.job.id}"

    def save_selection() -> None:
        option = st.session_state[widget_key]
        save_baseline_choice(comparison, history, None if option == PREVIOUS_VERSION_OPTION else option)

    st.markdown("Baseline", width="content")
    st.selectbox(
        "Baseline",
        list(option_labels),
        None,
        format_func=option_labels.__getitem__,
        on_change=save_selection,
        required=True,
        placeholder="Choose a run",
        label_visibility="collapsed",
        width=260,
        **bind_widget_value(widget_key, PREVIOUS_VERSION_OPTION if is_automatic else baseline_choice),
    )
