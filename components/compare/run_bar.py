"""The bar under the suite editor that starts a run."""

import streamlit as st

from components import error_display, model_picker
from components.compare import column_picker, job_actions, suite_draft
from components.compare.page_state import CompareQuery, CompareState
from components.current_workspace import get_current_workspace
from turnscope.comparison import forecast, reuse
from turnscope.comparison.job_data import ComparisonJobData
from turnscope.comparison.suite import MAX_REPEATS, Suite, parse_suite
from turnscope.formatting import format_count_with_noun

REUSE_TOGGLE_KEY = "compare-reuse"


def show_run_bar(suite: Suite, are_models_ready: bool) -> None:
    """Show the run controls. Raise UserError before rendering them if a column cannot run `suite`."""
    grader_models = [
        name for check, name in (("close_to", suite.embedder), ("rubric", suite.judge)) if suite.uses_check(check)
    ]
    # The column picker already shows why its own models are unusable, and a download button cannot appear twice.
    column_models = CompareQuery.from_url().models
    other_models = [name for name in dict.fromkeys(grader_models) if name not in column_models]
    are_models_ready = all(
        [are_models_ready, *(name and model_picker.resolve_usable_model(name) for name in other_models)]
    )
    job_data, state = _build_job_data(suite.repeat), CompareState.load()
    reusable_count = reuse.count_reusable_cells(get_current_workspace(), job_data) if are_models_ready else 0
    with st.bottom, st.container(horizontal=True, vertical_alignment="bottom"):
        st.number_input("Repeats", 1, MAX_REPEATS, width=130, **suite_draft.bind_widget("repeat", suite.repeat))
        state.spending_cap = suite_draft.show_spending_cap_input(state.spending_cap, "compare-cap")
        if suite.uses_check("rubric"):
            _show_judge_picker(suite)
        st.space("stretch")
        cells_to_run_count = job_data.cell_count
        if reusable_count:
            label = f"Reuse {format_count_with_noun(reusable_count, 'unchanged cell')}"
            help_text = "Their stored answers are checked again, and their models are not called."
            cells_to_run_count -= reusable_count * st.toggle(label, True, REUSE_TOGGLE_KEY, help_text)
        st.button(
            "Pilot",
            key="compare-pilot",
            icon=":material/science:",
            help=f"Run {forecast.PILOT_CASE_COUNT} cases, and forecast the cost of the rest.",
            disabled=not are_models_ready,
            on_click=_start_suite,
            args=[True],
        )
        st.button(
            "Run checks only"
            if reusable_count and not cells_to_run_count
            else f"Run {format_count_with_noun(cells_to_run_count, 'cell')}",
            key="compare-run",
            icon=":material/play_arrow:",
            type="primary",
            disabled=not are_models_ready,
            on_click=_start_suite,
            args=[False],
        )


def _show_judge_picker(suite: Suite) -> None:
    model_names = [suite.judge, *model_picker.list_available_models(get_current_workspace())]
    judge_options, widget_binding = (
        list(dict.fromkeys(filter(None, model_names))),
        suite_draft.bind_widget("judge", suite.judge),
    )
    st.selectbox(
        "Judge", judge_options, None, accept_new_options=True, placeholder="Pick one", width=240, **widget_binding
    )


def _build_job_data(repeat_count: int) -> ComparisonJobData:
    return ComparisonJobData(
        suite=suite_draft.get_draft(),
        columns=column_picker.get_selected_columns(),
        repeat=repeat_count,
        max_cost=st.session_state.get("compare-cap"),
        reuse=st.session_state.get(REUSE_TOGGLE_KEY, True),
    )


@error_display.capture_callback_errors
def _start_suite(is_pilot: bool) -> None:
    suite = parse_suite(suite_draft.get_draft(), column_picker.get_selected_columns())
    job_actions.start_and_open_comparison(_build_job_data(suite.repeat), is_pilot)
