"""The typed data of a Tools session (a job) and of its branches (runs)."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, NonNegativeInt

from turnscope.base_model import map_stored_keys
from turnscope.jobs.job_types import JobType
from turnscope.storage.records import Job, Run, RunSummary
from turnscope.tool_loop.stepper import InputKind, LoopConfig
from turnscope.tools.registry import Toolset
from turnscope.tools.tool import SyntheticResultLabel


class SessionData(BaseModel):
    """The data of a Tools job."""

    model_config = map_stored_keys(toolset="kit")

    toolset: Toolset = Toolset()
    example: str | None = None
    program: str | None = None  # the title of the user's program whose calls this session holds


class PendingInput(BaseModel):
    """The user input that the first pending tool call requires."""

    model_config = map_stored_keys(input_kind="need", tool_label="why")

    input_kind: InputKind
    tool_label: str = ""
    is_blocked_by_sandbox: bool = False  # `tool_label` says what the sandbox cannot run

    @property
    def tool_note(self) -> str:
        """The tool's own label, or the reason that it is unavailable. Empty for a tool that never has code."""
        return "" if self.tool_label in SyntheticResultLabel else self.tool_label


class BranchData(BaseModel):
    """The data of a Tools run."""

    model_config = map_stored_keys(
        loop_config="controls",
        change_summary="change",
        inherited_message_count="shared",
        edited_index="edited",
        tool_choice_start_index="forced_from",
        step_limit_start_index="counted_from",
        single_step="stepping",
        pending_input="waiting",
    )

    loop_config: LoopConfig = LoopConfig()
    change_summary: str = ""  # how the branch differs from its parent
    inherited_message_count: NonNegativeInt = 0
    edited_index: int | None = None  # index of the inherited message that the user edited
    tool_choice_start_index: NonNegativeInt = 0  # see Stepper
    step_limit_start_index: NonNegativeInt = 0
    single_step: bool = True  # True if the user last pressed Step, False for Run
    pending_input: PendingInput | None = None
    toolset: Toolset | None = None  # overrides the session's
    is_captured: bool = False  # a conversation of the user's program, which continues only in a new branch


TOOLS_JOB = JobType("tools", SessionData, BranchData, error_prefix="This session's record is damaged")


def get_session_data(job: Job) -> SessionData:
    return TOOLS_JOB.read_job_data(job)


def get_branch_data(run: RunSummary) -> BranchData:
    return TOOLS_JOB.read_run_data(run)


def get_branch_toolset(job: Job, run: RunSummary) -> Toolset:
    return get_branch_data(run).toolset or get_session_data(job).toolset


@contextmanager
def edit_branch_data(run: Run) -> Iterator[BranchData]:
    """Yield the run's data, and write the changes back to `run`. The run is not saved."""
    branch_data = get_branch_data(run)
    yield branch_data
    TOOLS_JOB.write_run_data(run, branch_data)
