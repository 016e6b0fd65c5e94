"""The bar of a running program's session: its status, its breakpoints and its conversations."""

from dataclasses import dataclass
from typing import Self

import streamlit as st

from components import current_workspace
from components.badges import STATUS_STYLES
from components.markdown.escaping import escape_markdown
from components.tools.branch_view import BranchView
from components.tools.page_state import ToolsQuery
from components.tools.run_controls import show_branch_selector
from turnscope.proxy.control_directory import ControlDirectory, Stage
from turnscope.proxy.program_status import ProgramStatus, get_program_status
from turnscope.workspaces.workspace import Workspace
lazy from components.proxy.paused_call import show_paused_call

POLL_INTERVAL_SECONDS = 0.5
BREAKPOINT_LABELS: dict[Stage, str] = {"request": "Pause requests", "reply": "Pause replies"}


@dataclass(frozen=True)
class ProgramSnapshot:
    """A program's status and last update time. Load it before the session, so that any later change causes a rerun."""

    job_id: str
    status: ProgramStatus | None
    updated_at: float | None

    @classmethod
    def load(cls, workspace: Workspace, job_id: str) -> Self:
        status, job = get_program_status(workspace, job_id), workspace.store.get_job(job_id, with_data=False)
        return cls(job_id, status, job.updated if job else None)


def format_program_badge(status: ProgramStatus) -> str:
    return STATUS_STYLES["paused" if status.paused_call_mtimes else "running"].badge


def show_breakpoint_toggles(directory: ControlDirectory) -> None:
    def set_breakpoint(stage: Stage, key: str) -> None:
        if current_workspace.is_owner():
            directory.set_breakpoint(stage, st.session_state[key])

    is_owner = current_workspace.is_owner()
    for stage, label in BREAKPOINT_LABELS.items():
        st.session_state[key := f"breakpoint:{directory.job_id}:{stage}"] = directory.has_breakpoint(stage)
        st.toggle(
            label,
            key=key,
            disabled=not is_owner,
            help=None if is_owner else current_workspace.OWNER_LINK_HINT,
            on_change=set_breakpoint,
            args=[stage, key],
        )


def show_program_controls(workspace: Workspace, status: ProgramStatus, view: BranchView | None) -> None:
    """Show the status bar and the oldest paused call. The branch selector appears only for a captured branch."""
    with st.container(horizontal=True, vertical_alignment="center", key="program-controls"):
        title = escape_markdown(status.directory.info.title)
        st.markdown(f"{format_program_badge(status)} **{title}**", width="stretch")
        show_breakpoint_toggles(status.directory)
        if view and view.branch_data.is_captured:
            show_branch_selector(view)
    with st.container(key="paused-call-slot"):
        if paused_call := status.directory.read_paused_call(next(iter(status.paused_call_mtimes), "")):
            show_paused_call(workspace, status.directory, paused_call, len(status.paused_call_mtimes))


def watch_program(workspace: Workspace, snapshot: ProgramSnapshot) -> None:
    """Rerun the page when the program's state differs from `snapshot`. The program may be in another process."""
    with st.container(key="program-polling"):
        _poll_for_change(workspace, snapshot, ToolsQuery.from_url())


@st.fragment(run_every=POLL_INTERVAL_SECONDS)
def _poll_for_change(workspace: Workspace, snapshot: ProgramSnapshot, displayed_query: ToolsQuery) -> None:
    # A poll that was sent just after a click carries the old URL, and a rerun with it would undo the click.
    if ToolsQuery.from_url() == displayed_query and ProgramSnapshot.load(workspace, snapshot.job_id) != snapshot:
        st.rerun()
