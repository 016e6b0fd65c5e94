"""A debugger for a model's tool loop: step through it, change any step, and compare the branches."""

import streamlit as st

from components import current_workspace, error_display, recordings, run_transfer
from components.model_picker import show_model_picker
from components.proxy import program_controls, program_tab
from components.recent_jobs import show_recent_jobs_menu
from components.shared_state import SharedQuery
from components.styles import add_stylesheet
from components.tools import run_controls, start_screen, tool_selection
from components.tools.branch_view import SessionProgress, load_branch_view, load_current_job
from components.tools.loop_settings import NEW_SESSION_KEY, show_loop_settings_button
from components.tools.page_state import ToolsQuery, open_session, open_start_screen, select_branch_model
from components.tools.session_layout import show_session, watch_session
from components.tools.tool_library import show_tool_library
from turnscope.status import ACTIVE_STATUSES
from turnscope.tool_loop.job_data import get_branch_toolset, get_session_data
from turnscope.tool_loop.session_actions import get_run_toolset
from turnscope.tool_loop.stepper import LoopConfig

PROGRAM_TAB_LABEL = "Your program"

workspace = current_workspace.get_current_workspace()
job = load_current_job(workspace)
is_program = bool(job and get_session_data(job).program)
program_snapshot = program_controls.ProgramSnapshot.load(workspace, job.id) if job and is_program else None
program_status = program_snapshot.status if program_snapshot else None
view = load_branch_view(workspace, job, ToolsQuery.from_url().run_id) if job else None
transferred_run = None if job else run_transfer.load_transferred_run()
transferred_toolset = (
    get_run_toolset(workspace, transferred_run.run, transferred_run.tools) if transferred_run else None
)
if view and not SharedQuery.from_url().models:
    select_branch_model(workspace, view.run)
last_model_steps = (
    view.run.model_steps[-1:] if view and not view.run.recorded else [transferred_run.step] if transferred_run else []
)

add_stylesheet("tools/page.css")
toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="toolbar")
toolbar.title("Your program" if is_program else "Tool loop", anchor=False)
error_display.show_captured_error()
# Placeholders, because stale elements stay on screen for as long as this script run streams.
top_placeholder, body, bottom_placeholder = st.empty(), st.container(), st.empty()
# A recording, a program and the start screen need no model, so the model setup prompt goes below them.
needs_no_model = is_program or (view and view.job.recorded) or not (job or transferred_run)
with (bottom_placeholder if needs_no_model else top_placeholder).container(key="model-setup"):
    spec = show_model_picker(toolbar, "tools", last_model_steps[0].settings if last_model_steps else None)
with toolbar:
    if view:
        show_loop_settings_button(
            view.run.id, view.branch_data.loop_config, spec, get_branch_toolset(view.job, view.run).names
        )
        recordings.show_export_button(view.job)
    else:
        show_loop_settings_button(
            NEW_SESSION_KEY,
            LoopConfig(),
            spec,
            transferred_toolset.names if transferred_toolset else tool_selection.get_selected_names(workspace),
        )
    show_recent_jobs_menu("tools", open_session)
    if job or transferred_run:
        st.button("New", icon=":material/add:", on_click=open_start_screen)

if program_status:
    with body:
        program_controls.show_program_controls(workspace, program_status, view)
elif program_snapshot:
    with body:
        program_tab.show_program_list(workspace, open_job_id=program_snapshot.job_id)
if view:
    with body, st.container(key="session", gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center", key="session-bar"):
            recordings.show_recording_bar(view.job, view.format_branch_label(view.run))
            if not (program_status and view.branch_data.is_captured):
                run_controls.show_run_controls(view, spec)
        redraw_callbacks = show_session(workspace, view, spec)
    if view.is_job_active:
        watch_session(workspace, view.job.id, view.progress, redraw_callbacks)
elif job and job.status in ACTIVE_STATUSES:
    watch_session(workspace, job.id, SessionProgress("running", []), [])
elif is_program:
    if not program_status:
        body.info("This program ended without a recorded call.", icon=":material/info:")
elif transferred_run:
    with body:
        start_screen.show_transfer_screen(workspace, spec, transferred_run, transferred_toolset)
else:
    start_tab, program_tab_container, library_tab = body.tabs(
        ["Start", PROGRAM_TAB_LABEL, "Tool shelf"], key="tab", on_change="rerun", bind="query-params"
    )
    if library_tab.open:
        with library_tab:
            show_tool_library(workspace)
    elif program_tab_container.open:
        with program_tab_container:
            program_tab.show_program_tab(workspace, spec.name if spec else None)
    else:
        with start_tab:
            program_tab.show_program_list(workspace)
            start_screen.show_start_screen(workspace, spec)
if program_snapshot and program_status:
    program_controls.watch_program(workspace, program_snapshot)
