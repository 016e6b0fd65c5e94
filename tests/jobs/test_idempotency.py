"""A repeated idempotency key starts nothing, stores nothing and returns the first result."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.jobs.test_worker import create_run_work
from turnscope.errors import UserError
from turnscope.storage.records import Run


def test_concurrent_submissions_with_one_key_start_one_run(workspace, server):
    barrier, work = threading.Barrier(4), create_run_work(workspace.resolve_model("lab:m"))

    def start_run():
        return workspace.worker.start_run(Run(kind="chat"), work).result(30).id

    def submit_run(_):
        barrier.wait(30)
        return workspace.worker.start_once("key", start_run)

    with ThreadPoolExecutor(4) as executor:
        run_ids = set(executor.map(submit_run, range(4)))
    assert [run.id for run in workspace.store.list_all_runs()] == list(run_ids)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("idempotency_keys", "options", "expected_results"),
    [
        (["a", "b", "a"], {}, [0, 1, 0]),
        (["a", "a"], {"ttl_seconds": 60}, [0, 0]),
        (["a", "a"], {"ttl_seconds": 0}, [0, 1]),
        ([None, None], {}, [0, 1]),
    ],
)
def test_only_a_repeated_unexpired_key_is_deduplicated(workspace, idempotency_keys, options, expected_results):
    counter = itertools.count()
    assert [
        workspace.worker.start_once(key, lambda: next(counter), **options) for key in idempotency_keys
    ] == expected_results


def test_key_is_reusable_after_a_failed_start(workspace):
    def reject_start():
        raise UserError("Quota exceeded.")

    with pytest.raises(UserError, match="Quota"):
        workspace.worker.start_once("key", reject_start)
    assert workspace.worker.start_once("key", lambda: "started") == "started"
