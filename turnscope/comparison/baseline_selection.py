"""The baseline of a stored run: the one chosen for its suite, or else the previous version."""

from typing import NamedTuple

from turnscope.comparison.versions import get_run_score
from turnscope.storage.records import Job
from turnscope.storage.store import Store

BASELINE_ITEM_KIND = "baseline"
MAX_OTHER_RUNS = 10

# The ID of another job, or the index of a column of the same job.
type BaselineChoice = str | int


class SuiteHistory(NamedTuple):
    """The jobs that have the name of the open job's suite, oldest first."""

    job: Job
    jobs: list[Job]

    @classmethod
    def load(cls, store: Store, job: Job) -> SuiteHistory:
        return cls(job, store.list_jobs_by_title("compare", job.title))

    def get_version_number(self, job_id: str) -> int | None:
        return next((number for number, job in enumerate(self.jobs, 1) if job.id == job_id), None)

    def find_previous_version(self) -> Job | None:
        """Return the latest earlier run that finished or, if none did, the latest earlier run."""
        earlier_jobs = self.jobs[: (self.get_version_number(self.job.id) or 1) - 1]
        finished_jobs = [job for job in earlier_jobs if job.status == "ok"]
        return next(reversed(finished_jobs or earlier_jobs), None)


def load_baseline_choice(store: Store, history: SuiteHistory, column_count: int) -> BaselineChoice | None:
    """Return the suite's saved choice, or None if there is none or it cannot apply to `history.job`."""
    choices_by_job_id = store.load_items(BASELINE_ITEM_KIND)
    baseline_choice = next(
        (choices_by_job_id[job.id] for job in [*history.jobs, history.job] if job.id in choices_by_job_id), None
    )
    if isinstance(baseline_choice, int):
        return baseline_choice if column_count > 1 and baseline_choice < column_count else None
    return (
        baseline_choice
        if baseline_choice and baseline_choice != history.job.id and store.get_job(baseline_choice, with_data=False)
        else None
    )


def save_baseline_choice(store: Store, history: SuiteHistory, baseline_choice: BaselineChoice | None) -> None:
    """Save `baseline_choice` for every version of the suite. None selects each run's previous version."""
    # The item is named after a job, because a suite's name must not remain in the store after its runs are deleted.
    for job_id in store.load_items(BASELINE_ITEM_KIND).keys() & {job.id for job in [*history.jobs, history.job]}:
        store.delete_item(BASELINE_ITEM_KIND, job_id)
    if baseline_choice is not None:
        store.save_item(BASELINE_ITEM_KIND, history.job.id, baseline_choice)


def list_other_runs(store: Store, job: Job) -> list[Job]:
    """Return recent runs of other suites, which include the runs from before a suite was renamed."""
    return [
        other_job
        for other_job in store.list_jobs("compare", MAX_OTHER_RUNS)
        if other_job.title != job.title and (score := get_run_score(store, other_job)) and not score.is_conversation
    ]
