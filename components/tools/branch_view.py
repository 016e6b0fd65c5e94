"""A snapshot of the open branch, and the callback that submits actions on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from components import current_workspace, error_display
from components.tools import loop_settings
from components.tools.page_state import ToolsQuery, create_render_id, open_start_screen
from turnscope.errors import UserError
from turnscope.models.spec import ModelSpec
from turnscope.status import ACTIVE_STATUSES, Status
from turnscope.storage.records import Job, Run, RunSummary
from turnscope.tool_loop import timeline
from turnscope.tool_loop.branch_runner import RunRequest
from turnscope.tool_loop.job_data import TOOLS_JOB, BranchData, SessionData, get_branch_data, get_session_data
from turnscope.tool_loop.session_actions import BranchVersion, get_pending_input
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tool_loop.timeline import TimelineEntry
from turnscope.workspaces.workspace import Workspace


class SessionProgress(NamedTuple):
    """Changes whenever a session's timeline does, but not with each streamed token."""

    status: Status | None
    active_branches: list[BranchVersion]


@dataclass(frozen=True)
class BranchView:
    """A snapshot of one branch. The steps of `run` may still be streaming; `version` and `entries` do not change."""

    job: Job
    session_data: SessionData
    branches: list[RunSummary]
    run: Run
    branch_data: BranchData
    version: BranchVersion
    entries: list[TimelineEntry]
    progress: SessionProgress
    render_id: str = field(default_factory=create_render_id)

    @property
    def is_job_active(self) -> bool:
        return self.job.status in ACTIVE_STATUSES

    @property
    def is_awaiting_input(self) -> bool:
        return not self.is_job_active and get_pending_input(self.run) is not None

    @property
    def latest_entry_index(self) -> int:
        """The default selection: the call that awaits input, or else the last entry that has started."""
        started_indexes = [index for index, entry in enumerate(self.entries) if entry.message or entry.step]
        pending_indexes = [index for index, entry in enumerate(self.entries) if entry.request and not entry.message]
        return pending_indexes[0] if pending_indexes and self.is_awaiting_input else max(started_indexes, default=0)

    @property
    def selected_entry_index(self) -> int:
        entry_index = ToolsQuery.from_url().entry_index
        return self.latest_entry_index if entry_index is None else min(entry_index, len(self.entries) - 1)

    @property
    def selected_loop_config(self) -> LoopConfig:
        """The branch's loop settings, with the user's edits."""
        return loop_settings.get_loop_config(self.run.id, self.branch_data.loop_config)

    def get_branch_name(self, run_id: str) -> str:
        return self._branch_names[run_id]

    def format_branch_label(self, branch: RunSummary) -> str:
        """Return the branch's name and how it differs from its parent, as plain text."""
        return f"{self.get_branch_name(branch.id)} · {get_branch_data(branch).change_summary or 'original'}"

    @cached_property
    def _branch_names(self) -> dict[str, str]:
        return {
            branch.id: f"{'Branch' if branch.parent or not self.session_data.program else 'Conversation'} {number}"
            for number, branch in enumerate(self.branches, 1)
        }


def get_session_progress(workspace: Workspace, job_id: str) -> SessionProgress:
    job = workspace.worker.get_job(job_id, with_data=False)
    active_branches = [BranchVersion.from_run(run) for run in workspace.worker.list_active_runs(job_id)]
    return SessionProgress(job.status if job else None, active_branches)


def load_current_job(workspace: Workspace) -> Job | None:
    """Return the session in the URL. If it does not exist, go to the start screen with an error."""
    if not (job_id := ToolsQuery.from_url().job_id):
        return None
    if (job := workspace.worker.get_job(job_id)) and job.kind == TOOLS_JOB.kind:
        return job
    open_start_screen()
    error_display.set_captured_error("That session no longer exists. Start a new one.")
    return None


def load_branch_view(workspace: Workspace, job: Job, run_id: str | None) -> BranchView | None:
    """Load the branch with `run_id`, or else the newest. Return None if the session has no branch yet."""
    progress = get_session_progress(workspace, job.id)  # read first, so that any later change causes a rerun
    job = (workspace.worker.get_job(job.id) or job).model_copy()
    summaries_by_id = {summary.id: summary for summary in workspace.store.list_runs(job.id)}
    if not summaries_by_id:
        return None
    if not (run := workspace.worker.get_run(run_id if run_id in summaries_by_id else next(reversed(summaries_by_id)))):
        return None
    run = run.model_copy(update={"steps": list(run.steps)})
    entries = timeline.build_timeline(timeline.get_lineage(run, workspace.worker.get_run))
    if not entries:
        raise UserError("This session has no messages. Start a new one.")
    return BranchView(
        job=job,
        session_data=get_session_data(job),
        branches=list(summaries_by_id.values()),
        run=run,
        branch_data=get_branch_data(run),
        version=BranchVersion.from_run(run),
        entries=entries,
        progress=progress,
    )


def submit_action(
    view: BranchView,
    spec: ModelSpec,
    single_step: bool,
    action: Callable[..., str],
    *args: object,
    user_input: str = "",
    chat_input_key: str | None = None,
) -> None:
    """Call `action`, a function in `session_actions`, and open the branch that it returns.

    `user_input` is part of the idempotency key, so that a submission with different input is never discarded.
    """
    with error_display.capture_user_error(chat_input_key):
        run_id = action(
            current_workspace.get_current_workspace(),
            view.version,
            RunRequest(spec, view.selected_loop_config, single_step),
            *args,
            idempotency_key=(view.render_id, action, user_input),
        )
        if run_id != view.run.id:
            loop_settings.discard_loop_config(view.run.id)
        query = ToolsQuery.from_url()
        ToolsQuery(
            job_id=view.job.id, run_id=run_id, compared_run_id=query.compared_run_id, pane=query.pane
        ).update_navigation_parameters()
