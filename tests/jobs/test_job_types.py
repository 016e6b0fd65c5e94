"""Typed job and run data keeps its stored keys, and concurrent updates are atomic."""

from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest
from pydantic import BaseModel

from turnscope.base_model import map_stored_keys
from turnscope.errors import UserError
from turnscope.job_registry import get_job_type
from turnscope.jobs.job_types import JobType
from turnscope.storage.records import JobKind, Run


class CounterData(BaseModel):
    model_config = map_stored_keys(vote_count="votes")

    vote_count: int = 0
    documents: list[dict[str, str]] = []


class ScoreData(BaseModel):
    score: int = 0
    label: str = ""


COUNTER_JOB = JobType("compare", CounterData, ScoreData, error_prefix="Invalid counter", exclude_run_defaults=True)


def increment_count(data):
    return data.model_copy(update={"vote_count": data.vote_count + 1})


def test_data_round_trips_under_its_stored_keys():
    job, run = COUNTER_JOB.create_job(CounterData(vote_count=2)), Run(kind="compare")
    COUNTER_JOB.write_run_data(run, ScoreData(score=3))
    assert (job.kind, job.data, run.data) == ("compare", {"votes": 2, "documents": []}, {"score": 3})
    assert COUNTER_JOB.read_job_data(job).vote_count == 2
    assert COUNTER_JOB.read_run_data(run) == ScoreData(score=3)


def test_invalid_data_raises_an_error_that_names_the_field():
    with pytest.raises(UserError, match="Invalid counter: score: "):
        COUNTER_JOB.read_run_data(Run(kind="compare", data={"score": "high"}))


def test_concurrent_updates_are_all_applied_and_retain_the_documents(workspace):
    documents = [{"id": "a", "text": "One"}]
    workspace.store.save_job(job := COUNTER_JOB.create_job(CounterData(documents=documents)))
    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(COUNTER_JOB.update_job_data, workspace.store, job.id, increment_count) for _ in range(20)
        ]
    assert sorted(future.result().vote_count for future in futures) == list(range(1, 21))
    assert workspace.store.get_job(job.id).data == {"votes": 20, "documents": documents}


def test_updating_a_deleted_job_raises(workspace):
    with pytest.raises(UserError, match="deleted"):
        COUNTER_JOB.update_job_data(workspace.store, "missing", increment_count)


@pytest.mark.parametrize("kind", get_args(JobKind))
def test_every_kind_has_a_registered_job_type(kind):
    assert get_job_type(kind).kind == kind
