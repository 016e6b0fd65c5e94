"""The worker executes runs in the background, stops them immediately and persists their progress."""

import asyncio
import secrets
import subprocess
import sys

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockModelServer, MockReply
from tests.support.polling import wait_until
from turnscope.errors import UserError
from turnscope.jobs.model_calls import invoke_model, run_concurrently_by_provider
from turnscope.models.factory import get_chat_model
from turnscope.storage.records import Job, Run


def create_run_work(spec):
    async def run_work(run):
        await invoke_model(spec, [HumanMessage("Hi")])

    return run_work


def create_batch_work(workspace, specs):
    async def run_work(job):
        async def execute_item(spec):
            await workspace.worker.execute_run(Run(kind="compare", job=job.id, model=spec.name), create_run_work(spec))

        await run_concurrently_by_provider([(spec, spec) for spec in specs], execute_item)

    return run_work


@pytest.mark.parametrize("model", ["lab:m", "openai:m", "ollama:m"])
@pytest.mark.parametrize(
    ("reply", "partial_text"), [(MockReply("One two", hang=True), "One two"), (MockReply("Late", delay=60), "")]
)
def test_stop_closes_the_connection_and_retains_partial_text(workspace, server, model, reply, partial_text):
    server.enqueue_replies(reply)
    run = Run(kind="chat")
    workspace.worker.start_run(run, create_run_work(workspace.resolve_model(model)))
    wait_until(lambda: server.requests and run.steps[0].text == partial_text)
    workspace.worker.stop(run.id)
    stored_run = workspace.store.get_run(run.id)
    assert (stored_run.status, stored_run.steps[0].status, stored_run.steps[0].text) == (
        "stopped",
        "stopped",
        partial_text,
    )
    assert server.requests[0].client_disconnected.wait(10)


def test_stop_between_two_chunks_of_a_chain_closes_the_connection(workspace, server):
    stream_and_chunk = []

    async def run_work(run):
        stream_and_chunk.append((get_chat_model(workspace.resolve_model("lab:m")) | StrOutputParser()).astream("Hi"))
        stream_and_chunk.append(await anext(stream_and_chunk[0]))
        await asyncio.sleep(60)

    server.enqueue_replies(MockReply("One two", hang=True))
    run = Run(kind="chat")
    workspace.worker.start_run(run, run_work)
    wait_until(lambda: len(stream_and_chunk) == 2)
    workspace.worker.stop(run.id)
    assert server.requests[0].client_disconnected.wait(10)


def test_run_stopped_immediately_has_stopped_status(workspace):
    run = Run(kind="chat")
    workspace.worker.start_run(run, lambda run: asyncio.sleep(60))
    with pytest.raises(UserError, match="already running"):
        workspace.worker.start_run(run, lambda run: asyncio.sleep(60))
    workspace.worker.stop(run.id)
    assert workspace.worker.get_run(run.id).status == "stopped"


def test_unexpected_exception_fails_the_run_without_exposing_details(workspace):
    async def run_work(run):
        raise KeyError("private detail")

    run = workspace.worker.start_run(Run(kind="chat"), run_work).result(10)
    assert run.status == "error"
    assert "private detail" not in run.error


@pytest.mark.parametrize(("model", "concurrency", "expected_limit"), [("ollama:m", None, 1), ("lab:m", 3, 3)])
def test_provider_concurrency_limit_is_enforced(workspace, server, model, concurrency, expected_limit):
    def is_limit_reached():
        return all(run.steps for run in runs) and len(server.requests) >= expected_limit

    server.respond = lambda request: MockReply("Hi", release_condition=is_limit_reached)
    runs, spec = [Run(kind="chat") for _ in range(6)], workspace.resolve_model(model, concurrency=concurrency)
    for future in [workspace.worker.start_run(run, create_run_work(spec)) for run in runs]:
        assert future.result(30).status == "ok"
    wait_until(lambda: all(request.ended_at for request in server.requests))
    concurrent_request_counts = [
        sum(other.received_at <= request.received_at < other.ended_at for other in server.requests)
        for request in server.requests
    ]
    assert max(concurrent_request_counts) == expected_limit


def test_stalled_provider_does_not_block_others_and_stopping_a_job_stops_its_runs(workspace, server, data_directory):
    stalled_server = MockModelServer()
    stalled_server.respond = lambda request: MockReply("Wait", hang=True)
    (data_directory / "config.toml").write_text(
        server.format_config() + stalled_server.format_config("stalled", concurrency=2)
    )
    job = Job(kind="compare")
    workspace.worker.start_job(
        job,
        create_batch_work(
            workspace, [workspace.resolve_model("stalled:m")] * 5 + [workspace.resolve_model("lab:m")] * 5
        ),
    )
    wait_until(
        lambda: (
            [run.status for run in workspace.store.list_runs(job.id)].count("ok") == 5
            and len(stalled_server.requests) == 2
        )
    )
    workspace.worker.stop(workspace.worker.list_active_runs(job.id)[0].id)
    wait_until(lambda: len(stalled_server.requests) == 3)
    workspace.worker.stop(job.id)
    assert sorted(run.status for run in workspace.store.list_runs(job.id)) == ["ok"] * 5 + ["stopped"] * 3
    assert workspace.store.get_job(job.id).status == "stopped"
    stalled_server.close()


CHILD_SCRIPT = """
from tests.jobs.test_worker import Job, create_batch_work
from turnscope.jobs import run_recorder
from turnscope.workspaces.workspace import get_owner_workspace
run_recorder.CHECKPOINT_INTERVAL_SECONDS = 0.02
workspace = get_owner_workspace()
work = create_batch_work(workspace, [workspace.resolve_model("lab:m", concurrency=1)] * 2)
workspace.worker.start_job(Job(id="j", kind="compare", key="k"), work).result()
"""


def test_processes_share_a_data_directory_and_killed_runs_become_interrupted(workspace, server, call_model):
    server.enqueue_replies("Complete", MockReply("Partial reply", hang=True))
    with subprocess.Popen([sys.executable, "-c", CHILD_SCRIPT], cwd=ROOT) as process:
        try:
            wait_until(lambda: len(server.requests) == 2, timeout=60)
            second_run = workspace.store.list_runs("j")[1]
            wait_until(lambda: "Partial reply" in [step.text for step in workspace.store.get_run(second_run.id).steps])
            assert call_model().status == "ok"
            assert (workspace.store.get_job("j").status, workspace.store.find_unfinished_job("compare", "k")) == (
                "running",
                None,
            )
            with pytest.raises(UserError, match="Another Turnscope process"):
                workspace.worker.start_job(workspace.store.get_job("j"), create_batch_work(workspace, []))
        finally:
            process.kill()
    assert [run.status for run in workspace.store.list_runs("j")] == ["ok", "interrupted"]
    step = workspace.store.get_run(second_run.id).steps[0]
    assert (step.status, step.text) == ("interrupted", "Partial reply")
    assert workspace.store.find_unfinished_job("compare", "k").id == "j"


def test_full_disk_fails_the_job_and_retains_the_reply_in_memory(workspace, server, call_model, monkeypatch):
    earlier_step = call_model()
    database, create_connection = workspace.store.database, workspace.store.database._create_connection

    def create_limited_connection():
        connection = create_connection()
        connection.execute(f"PRAGMA max_page_count = {connection.execute('PRAGMA page_count').fetchone()[0] + 4}")
        return connection

    while not database._idle_connections.empty():
        database._idle_connections.get().close()
    monkeypatch.setattr(database, "_create_connection", create_limited_connection)
    server.respond = lambda request: MockReply(["word word " + secrets.token_hex(200_000)])
    job = workspace.worker.start_job(
        Job(kind="compare"), create_batch_work(workspace, [workspace.resolve_model("lab:m", concurrency=1)] * 5)
    ).result(30)
    assert (job.status, len(server.requests)) == ("error", 2)
    assert "free space" in job.error
    assert workspace.worker.get_run(workspace.store.list_runs(job.id)[0].id).steps[0].text.startswith("word word")
    assert workspace.store.get_run(workspace.store.list_all_runs()[0].id).steps[0].text == earlier_step.text


def test_unserializable_run_ends_with_an_error(workspace):
    async def run_work(run):
        run.data["itself"] = run.data

    run = workspace.worker.start_run(Run(kind="chat", title="Half an emoji: \ud83d"), run_work).result(30)
    assert (run.status, workspace.worker.list_active_runs()) == ("error", [])
    assert "could not be saved" in run.error
