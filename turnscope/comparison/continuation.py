"""Continuing a stored comparison without losing what another tab has added to it: votes and conversation turns."""

from collections.abc import Sequence

from turnscope.comparison import runner
from turnscope.comparison.job_data import COMPARE_JOB, Cell, ComparisonJobData
from turnscope.comparison.suite import SuiteSource
from turnscope.errors import UserError
from turnscope.storage.records import Job
from turnscope.workspaces.workspace import Workspace


def continue_comparison(
    workspace: Workspace, job_id: str, job_data: ComparisonJobData, cells: Sequence[Cell], force_rerun: bool = False
) -> ComparisonJobData:
    """Run `cells` of the job `job_id` under `job_data`. Return the job's new data: `job_data` with the stored votes."""
    job = _load_job(workspace, job_id)
    job_data = job_data.model_copy(update={"votes": COMPARE_JOB.read_job_data(job).votes})
    runner.start_comparison(workspace, job_data, job, cells, force_rerun=force_rerun)
    return job_data


def build_next_turn(workspace: Workspace, job_id: str, prompt: str) -> tuple[SuiteSource, list[Cell]]:
    """Return the stored suite of the conversation `job_id` with `prompt` appended, and the cells of that turn."""
    job_data = COMPARE_JOB.read_job_data(_load_job(workspace, job_id))
    cases = job_data.suite["cases"]
    cells = [Cell(len(cases), column_index) for column_index in range(len(job_data.columns))]
    return job_data.suite | {"cases": [*cases, {"prompt": prompt}]}, cells


def _load_job(workspace: Workspace, job_id: str) -> Job:
    if not (job := workspace.store.get_job(job_id)):
        raise UserError("This comparison has been deleted. Start a new one.")
    return job
