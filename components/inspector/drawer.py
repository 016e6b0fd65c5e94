"""The inspector's dialog: the run's heading, its waterfall, and the selected step."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import current_workspace, recordings
from components.badges import STATUS_STYLES
from components.error_display import show_uncaught_error
from components.inspector import step_details, waterfall
from components.inspector.navigation import close_inspector
from components.inspector.page_state import InspectorState
from components.markdown.escaping import escape_markdown
from components.markdown.placeholders import reset_placeholder
from components.messages import show_messages
from components.models.page_state import CHECK_TAB, ModelsQuery
from components.step_metrics import show_metrics, show_terminal_status
from components.styles import add_stylesheet
from components.url_state import show_page_link
from turnscope import formatting
from turnscope.errors import UserError
from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Run

MAX_TITLE_CHARACTERS = 120
MAX_DISPLAYED_MESSAGES = 10
PAGE_TITLES = {"chat": "Chat", "tools": "Tools", "extract": "Extract", "compare": "Compare", "check": "Models"}


def show_drawer(run_id: str, step_index: int | None) -> None:
    containers: list[DeltaGenerator] = []
    _open_dialog(containers)
    # A dialog is a fragment, and a click in a fragment is deferred until the page below stops streaming. Widgets
    # added to the dialog from outside it belong to the app, so their clicks are handled immediately.
    with containers[0]:
        add_stylesheet("inspector/inspector.css")
        try:
            _show_run(run_id, step_index)
        except UserError as error:
            show_uncaught_error(error)


@st.dialog("Inspector", width=1160, position="right", icon=":material/search_insights:", on_dismiss=close_inspector)
def _open_dialog(containers: list[DeltaGenerator]) -> None:
    containers.append(st.container(key="inspector", gap=4))


def _show_run(run_id: str, step_index: int | None) -> None:
    worker = current_workspace.get_current_workspace().worker
    if not (run := worker.get_run(run_id)):
        st.info("This run is not here. It may have been deleted.", icon=":material/search_off:")
        return
    # Read first, so that any change during rendering triggers a rerun.
    run_version = waterfall.get_run_version(run)
    if step_index is None or step_index >= len(run.steps):
        model_step_indexes = [index for index, step in enumerate(run.steps) if isinstance(step, ModelStep)]
        step_index = model_step_indexes[-1] if model_step_indexes else len(run.steps) - 1
    _show_heading(run)
    with st.container():
        if not run.steps or run.steps[step_index].status != run.status:  # otherwise `show_step` shows the status
            show_terminal_status(run)
    waterfall.show_waterfall(worker, run, step_index, run_version)
    placeholder = st.empty()
    state = InspectorState.load()
    if state.rendered_step != (selected_step := (run.id, step_index, run_version)):
        state.rendered_step = selected_step
        reset_placeholder(placeholder)
    with placeholder.container(gap=8):
        if step_index >= 0:
            step_details.show_step(run, step_index)
        elif run.status in ACTIVE_STATUSES:
            st.caption("Waiting for the first step…")
        else:
            st.caption("This run called no model and no tool.")
            show_messages(run.messages[-MAX_DISPLAYED_MESSAGES:])


def _show_heading(run: Run) -> None:
    title = " ".join(run.title.split())[:MAX_TITLE_CHARACTERS] or "Untitled run"
    totals = run.totals
    metrics = {"Started": formatting.format_timestamp(run.created)}
    if run.finished:
        metrics["Took"] = formatting.format_duration(run.finished - run.created)
    if totals.call_count > 1 and run.status not in ACTIVE_STATUSES:  # a single call's metrics are shown below
        has_token_counts = totals.input_tokens is not None or totals.output_tokens is not None
        input_tokens, output_tokens = map(formatting.format_count, (totals.input_tokens, totals.output_tokens))
        metrics["All tokens"] = f"{input_tokens} in, {output_tokens} out" if has_token_counts else formatting.UNKNOWN
        metrics["Total cost"] = formatting.format_cost(totals.cost)
    badges = STATUS_STYLES[run.status].badge + (f" {recordings.RECORDING_BADGE}" if run.recorded else "")
    badges += " :gray-badge[Reused]" if run.is_reused else ""
    with st.container(horizontal=True, vertical_alignment="center", key="inspector-heading"):
        st.markdown(f"{badges} **{escape_markdown(title)}**", width="stretch", wrap=False)
        with st.container(width="content"):
            show_metrics(metrics)
        if run.kind == "check":
            page_name, query_params = "models", ModelsQuery(tab=CHECK_TAB, model=run.model).model_dump()
        else:
            page_name, query_params = run.kind, {"job": run.job or "", "run": run.id}
        if run.job:
            label = f"Show on the {PAGE_TITLES[run.kind]} page"
            show_page_link(
                f"pages/{page_name}.py", label=label, icon=":material/arrow_outward:", query_params=query_params
            )
