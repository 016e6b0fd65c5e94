"""A full disk or a killed process loses no finished work, and jobs can resume afterwards."""

import errno
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.browser.fixtures import ROOT
from tests.jobs.test_worker import create_batch_work
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.chat import conversations, turn_actions
from turnscope.chat.chain_config import ChainConfig
from turnscope.chat.turn import Question
from turnscope.jobs import pending_saves
from turnscope.storage.database import Database
from turnscope.storage.errors import StoreError
from turnscope.storage.records import Job
from turnscope.tool_loop.session_actions import continue_session

ADD_CALL = ("add", {"a": 1, "b": 2})


@pytest.fixture
def full_disk(workspace, server, monkeypatch):
    """A context manager in which writes fail once the server has received `request_count` requests."""
    monkeypatch.setattr(pending_saves, "RETRY_INTERVAL_SECONDS", 0.02)
    database, write_transaction = workspace.store.database, workspace.store.database.write_transaction

    @contextmanager
    def simulate_full_disk(request_count):
        @contextmanager
        def failing_transaction():
            with write_transaction() as connection:
                yield connection
                if len(server.requests) >= request_count:
                    max_page_count = connection.execute("PRAGMA max_page_count").fetchone()[0]
                    connection.execute("PRAGMA max_page_count = 1")  # SQLite raises this to the current page count
                    try:
                        connection.execute("INSERT INTO blobs VALUES (?, zeroblob(1000000))", [secrets.token_bytes(16)])
                    finally:
                        connection.execute(f"PRAGMA max_page_count = {max_page_count}")

        with monkeypatch.context() as patch:
            patch.setattr(database, "write_transaction", failing_transaction)
            yield

    return simulate_full_disk


def send_message(workspace, job, parent_id, text):
    run = turn_actions.start_turn(workspace, job, parent_id, workspace.resolve_model("lab:m"), Question(text))
    wait_until(lambda: run.status != "running")
    return run


def test_chat_reply_is_saved_after_disk_space_is_freed(workspace, server, full_disk):
    job = conversations.create_conversation(ChainConfig())
    server.enqueue_replies("Billed reply")
    with full_disk(1):
        run = send_message(workspace, job, None, "One")
        assert "free space" in workspace.worker.get_run(run.id).error
        with pytest.raises(StoreError, match="disk is full"):
            send_message(workspace, job, run.id, "Refused")
    wait_until(lambda: run.status == "ok")
    assert workspace.store.get_run(run.id).status == "ok"
    assert send_message(workspace, job, run.id, "Two").status == "ok"
    assert [message["content"] for message in server.requests[-1].messages] == ["One", "Billed reply", "Two"]


@pytest.mark.parametrize("engine", ["hand", "agent"])
def test_tool_loop_stops_on_full_disk_and_resumes(workspace, server, full_disk, engine):
    server.enqueue_replies(MockReply(calls=[ADD_CALL]), "It is 3")
    session_driver = SessionDriver(workspace, engine)
    with full_disk(1):
        session_driver.start_session(build_test_toolset("add"))
        assert "free space" in workspace.store.get_job(session_driver.job_id).error and len(server.requests) == 1
    wait_until(lambda: not workspace.store.pending_save_errors)
    assert (session_driver.perform_action(continue_session).status, session_driver.message_texts) == (
        "ok",
        ["Go", "", "3", "It is 3"],
    )


def test_batch_fails_on_full_disk_and_retains_completed_runs(workspace, server, full_disk):
    with full_disk(2):
        job = workspace.worker.start_job(
            Job(kind="compare"), create_batch_work(workspace, [workspace.resolve_model("lab:m", concurrency=1)] * 5)
        ).result(30)
        assert (
            workspace.store.get_job(job.id).status == "error" and "free space" in workspace.store.get_job(job.id).error
        )
    wait_until(lambda: not workspace.store.pending_save_errors)
    assert (
        [run.status for run in workspace.store.list_runs(job.id)],
        len(server.requests),
        workspace.worker.active_job_count,
    ) == (["ok"] * 2, 2, 0)
    workspace.store.delete_records([job.id])
    assert workspace.store.get_job(job.id) is None


def test_store_reports_a_failed_save_as_soon_as_the_job_does(workspace, full_disk):
    observed_statuses = []

    class ObservedErrors(dict):
        def __setitem__(self, record_id, error_message):
            observed_statuses.append(job.status)
            super().__setitem__(record_id, error_message)

    async def fill_disk(job):
        exit_stack.enter_context(full_disk(0))

    workspace.store.pending_save_errors = ObservedErrors()
    with ExitStack() as exit_stack:
        workspace.worker.start_job(job := Job(kind="compare"), fill_disk).result(30)
        assert (observed_statuses, job.status) == (["running"], "error")
    wait_until(lambda: job.status == "ok")


def test_unwritable_data_directory_is_reported(tmp_path, monkeypatch):
    def raise_no_space(*args, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "mkdir", raise_no_space)
    with pytest.raises(StoreError, match="cannot be written to: No space left"):
        Database(tmp_path)


CHILD_SCRIPT = """
import asyncio
from dataclasses import replace
from tests.jobs.test_failure_recovery import *
from turnscope.jobs import run_recorder
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.workspaces.workspace import get_owner_workspace

async def block_forever(arguments, context):
    print("started", flush=True)
    await asyncio.Future()

BUILTIN_TOOLS["multiply"] = replace(BUILTIN_TOOLS["multiply"], run=block_forever)
run_recorder.CHECKPOINT_INTERVAL_SECONDS = 0.02
workspace = get_owner_workspace()
job = conversations.create_conversation(ChainConfig())
first_run = send_message(workspace, job, None, "One")
run = turn_actions.start_turn(workspace, job, first_run.id, workspace.resolve_model("lab:m"), Question("Two"))
wait_until(lambda: [step.text for step in workspace.store.get_run(run.id).model_steps] == ["Partial reply"], 60)
SessionDriver(workspace, "hand").start_session(build_test_toolset("add", "multiply"))
"""


def test_killed_process_retains_chat_turns_and_tool_results(workspace, server):
    server.enqueue_replies(
        "Complete", MockReply("Partial reply", hang=True), MockReply(calls=[ADD_CALL, ("multiply", ADD_CALL[1])])
    )
    with subprocess.Popen([sys.executable, "-c", CHILD_SCRIPT], stdout=subprocess.PIPE, cwd=ROOT) as process:
        first_line = process.stdout.readline()
        process.kill()
    complete_run, partial_run, tool_run = (workspace.store.get_run(run.id) for run in workspace.store.list_all_runs())
    assert (first_line.strip(), complete_run.status, complete_run.messages[-1].text) == (b"started", "ok", "Complete")
    assert (partial_run.status, partial_run.model_steps[0].text) == ("interrupted", "Partial reply")
    assert (tool_run.status, [step.status for step in tool_run.steps]) == ("interrupted", ["ok", "ok", "interrupted"])

    assert send_message(workspace, workspace.store.get_job(complete_run.job), partial_run.id, "Three").status == "ok"
    session_driver = SessionDriver(workspace, "hand")
    session_driver.job_id, session_driver.run_id = tool_run.job, tool_run.id
    assert (session_driver.perform_action(continue_session).status, session_driver.message_texts[2]) == ("ok", "3")
