"""Lookup of the stored job that a command resumes."""

from dataclasses import replace

from turnscope.comparison.cell_execution import get_answer
from turnscope.comparison.checks import evaluate_checks
from turnscope.comparison.job_data import COMPARE_JOB
from turnscope.comparison.preparation import PreparedComparison, prepare_comparison
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.reuse import compute_request_hashes
from turnscope.comparison.suite import SuiteSource
from turnscope.jobs import batch
from turnscope.status import ACTIVE_STATUSES
from turnscope.storage.records import Job, Run
from turnscope.storage.store import RunUpdate
from turnscope.workspaces.workspace import Workspace

SUPERSEDED_RUN_ERROR = "The earlier request did not have a YAML value as it is spelled, such as 3.1 for 3.10."


def find_or_create_job(
    workspace: Workspace, comparison: PreparedComparison, retry: bool, legacy_source: SuiteSource | None
) -> Job:
    """Return the previous job with the same inputs, with the current cap and reuse option, or a new job.

    `legacy_source` is the suite as version 0.2.1 read it, with 12.5 for 12.50, which gives its job another key.
    """
    new_job = comparison.create_job()
    if legacy_source and not workspace.store.find_latest_job(new_job.kind, new_job.key):
        _migrate_legacy_job(workspace, comparison, legacy_source, retry)
    if not (previous_job := batch.find_previous_job(workspace.store, new_job, retry)):
        return new_job
    job_data = COMPARE_JOB.read_job_data(previous_job)
    job_data.max_cost, job_data.reuse = comparison.job_data.max_cost, comparison.job_data.reuse
    COMPARE_JOB.write_job_data(previous_job, job_data)
    return previous_job


def _migrate_legacy_job(
    workspace: Workspace, comparison: PreparedComparison, legacy_source: SuiteSource, retry: bool
) -> None:
    """Give the resumable job of `legacy_source`, if there is one, the suite and the key of `comparison`."""
    store = workspace.store
    legacy_job_data = comparison.job_data.model_copy(update={"suite": legacy_source})
    legacy_key = replace(comparison, job_data=legacy_job_data).compute_job_key()
    job = store.find_unfinished_job("compare", legacy_key)
    if retry and (latest_job := store.find_latest_job("compare", legacy_key)):
        job = store.get_job(latest_job.id)
    if not job or job.status in ACTIVE_STATUSES:
        return
    job_data = COMPARE_JOB.read_job_data(job)
    store.save_runs(_build_run_updates(workspace, job, prepare_comparison(workspace, job_data), comparison))
    COMPARE_JOB.write_job_data(job, job_data.model_copy(update={"suite": comparison.job_data.suite}))
    store.save_job(job.model_copy(update={"key": comparison.compute_job_key()}))


def _build_run_updates(
    workspace: Workspace, job: Job, legacy_comparison: PreparedComparison, comparison: PreparedComparison
) -> list[RunUpdate]:
    """Evaluate the changed checks on the stored answers. A cell whose request changed becomes unfinished."""
    legacy_hashes, request_hashes = map(compute_request_hashes, (legacy_comparison, comparison))
    updates = []
    for cell, entry in ResultIndex(workspace.store, job.id, legacy_comparison.job_data).cells.items():
        legacy_case, case = (
            version.column_cases[cell.column_index][cell.case_index] for version in (legacy_comparison, comparison)
        )
        changed_checks = {
            name: expected
            for name, expected in case.checks.items()
            if name in entry.result.checks and expected != legacy_case.checks.get(name)
        }
        if legacy_hashes.get(cell) != request_hashes.get(cell):
            run_fields = entry.run.model_dump(include={"kind", "job", "key", "title", "model"})
            updates.append(RunUpdate.from_run(Run(**run_fields, status="stopped", error=SUPERSEDED_RUN_ERROR)))
        elif changed_checks and (run := workspace.store.get_run(entry.run.id)):
            entry.result.checks |= evaluate_checks(changed_checks, get_answer(run, case))
            COMPARE_JOB.write_run_data(run, entry.result)
            updates.append(RunUpdate.from_run(run, []))
    return updates
