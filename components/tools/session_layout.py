"""The layout of an open session: the timeline beside the selected entry, the tools or the agent's streams."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from components.examples import show_example_notice
from components.markdown.escaping import escape_markdown
from components.markdown.placeholders import reset_placeholder
from components.markdown.streaming import render_until_done
from components.messages import format_json, show_code_block
from components.tools.branch_comparison import show_branch_comparison
from components.tools.branch_view import BranchView, SessionProgress, get_session_progress, load_branch_view
from components.tools.description_editor import show_description_editor
from components.tools.entry_details import RedrawCallback, show_selected_entry
from components.tools.examples import EXAMPLES
from components.tools.page_state import ToolsQuery
from components.tools.run_controls import show_follow_up_input, show_pause_reason
from components.tools.timeline import show_timeline
from turnscope.json_values import replace_surrogates
from turnscope.models.spec import ModelSpec
from turnscope.tool_loop import agent_stream_log
from turnscope.tool_loop.job_data import get_branch_toolset
from turnscope.tools.registry import inline_example_file
from turnscope.workspaces.workspace import Workspace

PANE_LABELS = {
    "step": ":material/step_over: This step",
    "tools": ":material/build: Tools",
    "streams": ":material/stream: Streams",
}
SOURCE_LABELS = {
    "ready-made": "ready-made",
    "search": "Tavily",
    "python": "Python",
    "json": "JSON",
    "mcp": "MCP",
    "file": "Python file",
}
MAX_VISIBLE_STREAM_STEPS = 8


def show_session(workspace: Workspace, view: BranchView, spec: ModelSpec | None) -> list[RedrawCallback | None]:
    """Show the session. Return the redraw callbacks of the parts that are still streaming."""
    with reset_placeholder(st.empty()).container() if view.is_job_active else st.container():
        compared_run_id = ToolsQuery.from_url().compared_run_id
        if (
            compared_run_id
            and (other_view := load_branch_view(workspace, view.job, compared_run_id))
            and other_view.run.id == compared_run_id != view.run.id
        ):
            with st.container(key="branch-comparison", gap="xsmall"):
                show_example_notice(EXAMPLES, view.session_data.example)
                show_pause_reason(view, spec)
                return show_branch_comparison(view, other_view)
        timeline_column, detail_column = st.columns([2, 3], gap="medium")
        with timeline_column, st.container(gap="xsmall"):
            show_example_notice(EXAMPLES, view.session_data.example)
            show_timeline(view)
            show_follow_up_input(view, spec)
        with detail_column, st.container(gap="xsmall", key="detail-pane"):
            show_pause_reason(view, spec)
            pane = _show_pane_selector(view)
            if pane == "tools":
                _show_toolset(view, spec)
                return []
            return [_show_agent_streams(view) if pane == "streams" else show_selected_entry(view, spec)]


def watch_session(
    workspace: Workspace,
    job_id: str,
    displayed_progress: SessionProgress,
    redraw_callbacks: Sequence[RedrawCallback | None],
) -> None:
    """Redraw streaming output, and rerun the page when the timeline changes."""
    render_until_done(
        lambda: [redraw() for redraw in redraw_callbacks if redraw],
        lambda: get_session_progress(workspace, job_id) != displayed_progress,
        workspace.worker.create_change_waiter(),
    )
    st.rerun()


def _show_pane_selector(view: BranchView) -> str:
    available_panes = [
        pane for pane in PANE_LABELS if pane != "streams" or view.branch_data.loop_config.engine == "agent"
    ]
    requested_pane = ToolsQuery.from_url().pane
    pane = st.session_state["pane"] = requested_pane if requested_pane in available_panes else "step"
    st.segmented_control(
        "Show",
        available_panes,
        format_func=PANE_LABELS.__getitem__,
        key="pane",
        required=True,
        size="small",
        label_visibility="collapsed",
        on_change=lambda: ToolsQuery(pane=st.session_state["pane"]).update_url(),
    )
    return pane


def _show_toolset(view: BranchView, spec: ModelSpec | None) -> None:
    toolset = get_branch_toolset(view.job, view.run)
    if not toolset.definitions:
        st.caption("This session offers the model no tools.")
        return
    definitions_by_name: dict[str, Any] = dict(zip(toolset.names, toolset.definitions, strict=True))
    tool_name = (
        st.pills(
            "Tool",
            list(definitions_by_name),
            default=toolset.names[0],
            required=True,
            format_func=escape_markdown,
            wrap=True,
        )
        or toolset.names[0]
    )
    show_description_editor(view, spec, toolset, tool_name)
    source = next((source for source, names in toolset.sources if tool_name in names), None)
    source_label = SOURCE_LABELS[source.kind] if source else "results typed by hand"
    source = source and inline_example_file(source)
    code_source = source if source and source.kind in ("python", "json") else None
    columns = st.columns(2 if code_source else 1)
    with columns[0]:
        st.caption(f"What the model sees ({source_label})")
        st.code(replace_surrogates(format_json(definitions_by_name[tool_name])), language="json", wrap_lines=True)
    if code_source:
        with columns[1]:
            st.caption("Where it comes from")
            st.code(replace_surrogates(code_source.text), language=code_source.kind, wrap_lines=True)


def _show_agent_streams(view: BranchView) -> RedrawCallback:
    st.caption("The agent's checkpointer keeps this branch as one thread.")
    stream_modes_json = format_json(list(agent_stream_log.STREAM_MODES), compact=True)
    st.code(
        f'config = {{"configurable": {{"thread_id": "{view.run.id}"}}}}\n'
        f'agent.astream(input, config, version="v2",\n    stream_mode={stream_modes_json})',
        wrap_lines=True,
    )
    stream_steps = agent_stream_log.get_stream_steps(view.run)[-MAX_VISIBLE_STREAM_STEPS:]
    placeholders = [tab.empty() for tab in st.tabs(list(agent_stream_log.STREAM_MODES.values()))]
    displayed_text_by_mode: dict[str, str] = {}

    def redraw_streams() -> None:
        for mode, placeholder in zip(agent_stream_log.STREAM_MODES, placeholders, strict=True):
            log_text = (
                "\n\n".join(agent_stream_log.format_stream_log(stream_step, mode) for stream_step in stream_steps)
                or "Nothing yet. Press Step."
            )
            if displayed_text_by_mode.get(mode) != log_text:
                displayed_text_by_mode[mode] = log_text
                with placeholder:
                    show_code_block(log_text)

    redraw_streams()
    return redraw_streams
