"""The versions of a suite: its stored runs, with their prompts, settings and scores."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from turnscope.comparison.job_data import COMPARE_JOB
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import Column, SuiteSource
from turnscope.comparison.summary import summarize_comparison
from turnscope.models.spec import Settings
from turnscope.storage.records import Job
from turnscope.storage.store import Store

MAX_LISTED_VERSIONS = 50
MAX_CACHED_RUN_SCORES = 500


class ColumnPrompts(NamedTuple):
    """What one column sends for every case, before variables are substituted."""

    model: str
    system: str
    template: str  # empty if each case has its own prompt
    settings: dict[str, Any]


class ColumnScore(NamedTuple):
    label: str
    prompts: ColumnPrompts
    pass_rate: float | None
    cost: float | None


@dataclass(frozen=True)
class RunScore:
    columns: list[ColumnScore]
    case_count: int
    cell_count: int
    done_count: int
    reused_count: int
    is_conversation: bool


class SuiteVersion(NamedTuple):
    number: int  # starts at 1
    job: Job  # without its data
    score: RunScore


def get_column_prompts(source: SuiteSource, column: Column) -> ColumnPrompts:
    suite_system = "" if column.replace_system else str(source.get("system") or "")
    system = "\n\n".join(filter(None, [column.system.strip(), suite_system]))
    settings = {key: value for key, value in source.items() if key in Settings.model_fields} | column.settings
    return ColumnPrompts(column.model, system, column.prompt or str(source.get("prompt") or ""), settings)


def list_versions(store: Store, suite_name: str) -> list[SuiteVersion]:
    """Return the latest MAX_LISTED_VERSIONS runs of the suite named `suite_name`, oldest first."""
    numbered_jobs = list(enumerate(store.list_jobs_by_title("compare", suite_name), 1))[-MAX_LISTED_VERSIONS:]
    return [
        SuiteVersion(number, job, score)
        for number, job in numbered_jobs
        if (score := get_run_score(store, job)) and not score.is_conversation
    ]


@cached(LRUCache(MAX_CACHED_RUN_SCORES), key=lambda store, job: (id(store), job.id, job.updated), lock=threading.Lock())
def get_run_score(store: Store, job: Job) -> RunScore | None:
    """Return the score of a stored comparison, or None if it has been deleted. `job` needs no data."""
    if not (stored_job := store.get_job(job.id)):
        return None
    job_data = COMPARE_JOB.read_job_data(stored_job)
    result_index = ResultIndex(store, job.id, job_data)
    columns = [
        ColumnScore(statistics.label, get_column_prompts(job_data.suite, column), statistics.pass_rate, statistics.cost)
        for column, statistics in zip(job_data.columns, summarize_comparison(result_index).columns, strict=True)
    ]
    return RunScore(
        columns,
        job_data.case_count,
        job_data.cell_count,
        result_index.done_count,
        len(result_index.reused_cells),
        job_data.conversation,
    )
