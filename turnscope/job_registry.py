"""The JobType of each kind of job. A feature's modules are imported only when its kind is requested."""

from collections.abc import Iterable
from typing import Any

from turnscope.jobs.job_types import JobType
from turnscope.storage.records import Job, JobKind, RunSummary
lazy from turnscope.chat.job_data import CHAT_JOB
lazy from turnscope.comparison.job_data import COMPARE_JOB
lazy from turnscope.extraction.job_data import EXTRACT_JOB
lazy from turnscope.model_check import CHECK_JOB
lazy from turnscope.tool_loop.job_data import TOOLS_JOB


def get_job_type(kind: JobKind) -> JobType[Any, Any]:
    # A dict would resolve every lazy import at once.
    match kind:
        case "chat":
            return CHAT_JOB
        case "tools":
            return TOOLS_JOB
        case "extract":
            return EXTRACT_JOB
        case "compare":
            return COMPARE_JOB
        case "check":
            return CHECK_JOB


def validate_job_records(job: Job, runs: Iterable[RunSummary]) -> None:
    """Raise UserError unless the data of `job` and of all `runs` is valid for `job.kind`."""
    get_job_type(job.kind).validate_records(job, runs)
