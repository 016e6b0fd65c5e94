"""The details of one step. Only the open tab is rendered."""

from collections.abc import Callable

import streamlit as st

from components import current_workspace
from components.case_capture import show_add_to_suite_button
from components.inspector.chunks_tab import show_chunks_tab
from components.inspector.code_tab import show_code_tab
from components.inspector.http_tab import show_http_tab
from components.inspector.messages_tab import show_messages_tab
from components.inspector.prompt_tab import show_prompt_tab
from components.inspector.tokens_tab import show_tokens_tab
from components.inspector.widgets import COLUMN_WEIGHTS, show_value
from components.markdown.escaping import escape_markdown
from components.messages import format_call_badge
from components.run_transfer import transfer_run
from components.step_metrics import show_step_metrics, show_terminal_status
from turnscope.inspection.anonymization import anonymize_step
from turnscope.models.model_step import ModelStep
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import ChainStep, Run, ToolStep

TRANSFER_TARGETS = {
    "chat": ("Open in Chat", ":material/forum:"),
    "tools": ("Open in Tools", ":material/build:"),
    "compare": ("Compare on other models", ":material/grid_view:"),
}


def show_step(run: Run, step_index: int) -> None:
    step = run.steps[step_index]
    with st.container():
        if not isinstance(step, ModelStep):  # a model call's status is in its open tab
            show_terminal_status(step)
    if isinstance(step, ToolStep):
        _show_tool_step(step)
        if run.model_steps:
            show_add_to_suite_button(run.id, step_index, "inspector", "secondary")
    elif isinstance(step, ChainStep):
        _show_value_columns({"Input": step.input, "Output": step.output})
    else:
        _show_model_step(
            run, step_index, step if current_workspace.get_current_workspace().is_owner else anonymize_step(step)
        )


def _show_model_step(run: Run, step_index: int, step: ModelStep) -> None:
    tabs_column, summary_column = st.columns(COLUMN_WEIGHTS)
    with summary_column, st.container(gap="xsmall", key="step-summary"):
        show_step_metrics(step)
        _show_actions(run, step_index, step)
    with tabs_column:
        _show_tabs(run, step_index, step)


def _show_actions(run: Run, step_index: int, step: ModelStep) -> None:
    with st.container(horizontal=True, gap="xsmall"):
        for page_name, (label, icon) in TRANSFER_TARGETS.items():
            if st.button(label, key=f"transfer:{page_name}", icon=icon, size="small"):
                transfer_run(page_name, run.id, step_index, None if run.recorded else step.model)
        if step.status in ACTIVE_STATUSES:
            st.button("Show what has arrived", icon=":material/refresh:", type="primary", size="small")
        elif run.kind != "extract" and not step.is_completion:  # Extract turns corrected rows into cases
            show_add_to_suite_button(run.id, step_index, "inspector", "secondary")


def _show_tabs(run: Run, step_index: int, step: ModelStep) -> None:
    tab_renderers: dict[str, Callable[[ModelStep], None]] = {
        "Messages": show_messages_tab,
        "Prompt": lambda _: show_prompt_tab(run, step_index),  # needs the step before anonymization
        "Chunks": show_chunks_tab,
        "Tokens": show_tokens_tab,
        "Wire": show_http_tab,
        "Code": lambda step: show_code_tab(run, step),
    }
    tabs = st.tabs(list(tab_renderers), key="inspect-tab", on_change="rerun", bind="query-params")
    for tab, show_tab in zip(tabs, tab_renderers.values(), strict=True):
        if tab.open:
            with tab:
                with st.container():
                    show_terminal_status(step)
                show_tab(step)


def _show_tool_step(step: ToolStep) -> None:
    label_badge = f" :violet-badge[:material/label: {escape_markdown(step.label)}]" if step.label else ""
    st.markdown(f"{format_call_badge(step.call_id)} Call of **{escape_markdown(step.name[:100])}**{label_badge}")
    _show_value_columns({"Arguments": step.args, "Content, for the model": step.content})
    if step.artifact is not None:
        _show_value_columns({"Artifact, for the program alone": step.artifact})


def _show_value_columns(values_by_title: dict[str, object]) -> None:
    for column, (title, value) in zip(st.columns(len(values_by_title)), values_by_title.items(), strict=True):
        with column:
            st.caption(title)
            show_value(value, title.partition(",")[0].lower())
