"""A snapshot of the running programs, which a page compares to know when to redraw."""

from dataclasses import dataclass, field

from turnscope.proxy.control_directory import STAGES, ControlDirectory, Stage, list_running_programs
from turnscope.storage.records import Job
from turnscope.tool_loop.job_data import TOOLS_JOB, get_session_data
from turnscope.workspaces.workspace import Workspace

MAX_SEARCHED_SESSIONS = 8


@dataclass(frozen=True)
class ProgramStatus:
    directory: ControlDirectory = field(compare=False)
    job_id: str
    has_calls: bool
    breakpoints: tuple[Stage, ...]
    paused_call_mtimes: dict[str, int]  # see `ControlDirectory.get_paused_call_mtimes`


def list_program_statuses(workspace: Workspace) -> list[ProgramStatus]:
    """Return the running programs, oldest first. A visitor's workspace has none."""
    return [
        ProgramStatus(
            directory,
            directory.job_id,
            workspace.store.get_job(directory.job_id, with_data=False) is not None,
            tuple(filter(directory.has_breakpoint, STAGES)),
            directory.get_paused_call_mtimes(),
        )
        for directory in list_running_programs(workspace.data_directory)
    ]


def get_program_status(workspace: Workspace, job_id: str) -> ProgramStatus | None:
    """Return None if the program has exited."""
    return next((status for status in list_program_statuses(workspace) if status.job_id == job_id), None)


def list_exited_programs(workspace: Workspace, min_update_time: float) -> list[Job]:
    """Return the programs among the latest Tools sessions that are no longer running, newest first."""
    running_ids = {directory.job_id for directory in list_running_programs(workspace.data_directory)}
    summaries = workspace.store.list_jobs(TOOLS_JOB.kind, MAX_SEARCHED_SESSIONS)
    jobs = (
        workspace.store.get_job(summary.id)
        for summary in summaries
        if summary.id not in running_ids and summary.updated >= min_update_time
    )
    return [job for job in jobs if job and get_session_data(job).program]
