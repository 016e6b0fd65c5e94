"""A recording contains a complete job and no secrets, and replays without a model."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, ToolMessage

from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.errors import UserError
from turnscope.inspection.anonymization import anonymize_step
from turnscope.jobs.model_calls import invoke_model
from turnscope.recordings import file_format, playback
from turnscope.storage.records import Job, Run, ToolStep
from turnscope.workspaces.workspace import Workspace

API_KEY = "sk-very-secret-123"


@pytest.fixture
def job(workspace, server):
    """A job with a tool turn and a truncated follow-up."""
    workspace.keys.set_key(workspace.get_providers()["lab"], API_KEY)
    spec, job = workspace.resolve_model("lab:m"), Job(kind="tools", title="Sums")
    server.enqueue_replies(
        MockReply(calls=[("add", {"a": 1}), ("add", {"a": 2})]),
        "It is 好.",
        MockReply("And so", finish_reason="length"),
    )

    async def run_work(run):
        while (reply := await invoke_model(spec, run.messages)).tool_calls:
            run.messages.append(reply)
            for call in reply.tool_calls:
                run.steps.append(ToolStep(call_id=call["id"], name="add", content="3", status="ok", finished=1))
                run.messages.append(ToolMessage("3", tool_call_id=call["id"]))
        run.messages.append(reply)

    workspace.store.save_job(job)
    first_run = workspace.worker.start_run(
        Run(kind="tools", job=job.id, messages=[HumanMessage(f"My key is {API_KEY}")]), run_work
    ).result(30)
    second_run = Run(
        kind="tools", job=job.id, parent=first_run.id, messages=[*first_run.messages, HumanMessage("More")]
    )
    job.data = {"current": workspace.worker.start_run(second_run, run_work).result(30).id}
    workspace.store.save_job(job)
    return job


@pytest.fixture
def recording_bytes(workspace, job):
    return file_format.export_recording(workspace, job.id)


@pytest.fixture
def other_workspace(tmp_path):
    other_workspace = Workspace(tmp_path / "other_workspace")
    yield other_workspace
    other_workspace.store.database.close()


def serialize_runs(workspace, job_id):
    runs = [workspace.store.get_run(summary.id) for summary in workspace.store.list_runs(job_id)]
    steps = [[anonymize_step(step).model_dump(exclude={"messages", "body"}) for step in run.steps] for run in runs]
    texts = [
        [message.text for message in run.messages] + [step.request_text for step in run.model_steps] for run in runs
    ]
    return json.dumps([[(run.status, run.error) for run in runs], steps, texts]).replace(API_KEY, "********")


def test_recording_imports_into_another_workspace_without_api_key_or_url(workspace, job, server, other_workspace):
    data = file_format.export_recording(workspace, job.id)
    assert API_KEY.encode() not in data
    assert server.url.removeprefix("http://").encode() not in data
    imported_job = file_format.import_recording(other_workspace.store, data)
    first_run, second_run = other_workspace.store.list_runs(imported_job.id)
    assert (imported_job.recorded, first_run.recorded, second_run.parent, imported_job.data) == (
        True,
        True,
        first_run.id,
        {"current": second_run.id},
    )
    assert serialize_runs(other_workspace, imported_job.id) == serialize_runs(workspace, job.id)
    assert "lab" not in other_workspace.get_providers()


def test_playback_reproduces_the_runs_without_requests(workspace, job, server):
    for _ in range(2):
        replay_job = playback.start_playback(workspace, job, is_stepping=False)
        wait_until(lambda: workspace.worker.get_job(replay_job.id).status == "ok")  # noqa: B023
    assert serialize_runs(workspace, replay_job.id) == serialize_runs(workspace, job.id)
    assert (len(server.requests), len(workspace.store.list_jobs("tools"))) == (3, 2)


def test_step_mode_waits_at_each_step_and_can_be_stopped(workspace, job):
    replay_job = playback.start_playback(workspace, job, is_stepping=True)
    player = playback.get_player(replay_job.id)
    for _ in range(2):
        wait_until(lambda: player.is_waiting)
        player.advance(is_stepping=True)
    wait_until(lambda: player.is_waiting)
    workspace.worker.stop(replay_job.id)
    (run,) = [workspace.store.get_run(summary.id) for summary in workspace.store.list_runs(replay_job.id)]
    assert [step.kind for step in run.steps] == ["model", "tool"]
    assert [message.type for message in run.messages] == ["human", "ai", "tool"]


def start_paused_replay(workspace, job):
    replay_job = playback.start_playback(workspace, job, is_stepping=True)
    wait_until(lambda: playback.get_player(replay_job.id).is_waiting)
    return replay_job, wait_until(lambda: workspace.worker.list_active_runs(replay_job.id))[0]


def test_a_branch_that_begins_with_a_tool_does_not_show_its_result_early(workspace, job):
    branch_job = Job(kind="tools")
    workspace.store.save_job(branch_job)
    recorded_run = workspace.store.get_run(workspace.store.list_runs(job.id)[0].id)
    workspace.store.save_run(
        Run(kind="tools", job=branch_job.id, status="ok", messages=recorded_run.messages, steps=recorded_run.steps[1:])
    )
    _, run = start_paused_replay(workspace, branch_job)
    assert [message.type for message in run.messages] == ["human", "ai"]


def test_comparison_result_is_hidden_until_its_run_ends(workspace):
    comparison_job = Job(kind="compare")
    workspace.store.save_job(comparison_job)
    step = ToolStep(call_id="c", name="add", status="ok", finished=1)
    workspace.store.save_run(
        Run(kind="compare", job=comparison_job.id, status="ok", steps=[step], data={"preview": "3"})
    )
    replay_job, run = start_paused_replay(workspace, comparison_job)
    assert run.data == {}
    playback.get_player(replay_job.id).advance(is_stepping=False)
    wait_until(lambda: replay_job.status == "ok")
    assert workspace.store.get_run(run.id).data == {"preview": "3"}


def test_pause_takes_effect_during_a_response(workspace, job, monkeypatch):
    replay_job, run = start_paused_replay(workspace, job)
    player = playback.get_player(replay_job.id)
    # The player notifies the worker after each event, so this pauses it right after the response starts.
    monkeypatch.setattr(workspace.worker, "notify_change", lambda: run.steps and player.pause())
    player.advance(is_stepping=False)
    wait_until(lambda: player.is_waiting)
    assert [step.status for step in run.steps] == ["running"]


def test_playing_again_replaces_a_replay_unless_the_user_changed_it(workspace, job):
    first_replay, _ = start_paused_replay(workspace, job)
    second_replay, _ = start_paused_replay(workspace, first_replay)
    assert (workspace.store.get_job(first_replay.id), workspace.worker.active_job_count) == (None, 1)
    workspace.worker.stop(second_replay.id)
    workspace.store.save_job(second_replay.model_copy(update={"data": second_replay.data | {"votes": [1]}}))
    start_paused_replay(workspace, job)
    assert workspace.store.get_job(second_replay.id).data["votes"] == [1]


def count_stored_rows(workspace):
    with workspace.store.database.connect() as connection:
        return sum(
            connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("jobs", "runs", "list_links", "blobs")
        )


def test_deleting_a_recording_deletes_its_replay_and_unused_messages(recording_bytes, other_workspace):
    recording = json.loads(recording_bytes)
    recording["links"].append([len(recording["links"]) - 1, 0])
    imported_job = file_format.import_recording(other_workspace.store, json.dumps(recording).encode())
    replay_job = playback.start_playback(other_workspace, imported_job, is_stepping=False)
    wait_until(lambda: replay_job.status == "ok")
    other_workspace.store.delete_records([imported_job.id])
    assert count_stored_rows(other_workspace) == 0


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (b"hello", "not a Turnscope recording"),
        (b"[" * 100_000, "not a Turnscope recording"),
        (b'{"format": "turnscope-recording", "version": 2}', "Upgrade"),
        (b'{"format": "turnscope-recording", "version": 1}', "damaged"),
    ],
    ids=range(4),
)
def test_invalid_file_is_rejected_with_the_reason(workspace, data, expected_error):
    with pytest.raises(UserError, match=expected_error):
        file_format.import_recording(workspace.store, data)


def test_invalid_history_index_rolls_back_the_import(recording_bytes, other_workspace):
    recording = json.loads(recording_bytes)
    recording["runs"][0][1]["steps"][0][1] = len(recording["links"])
    with pytest.raises(UserError, match="damaged"):
        file_format.import_recording(other_workspace.store, json.dumps(recording).encode())
    assert count_stored_rows(other_workspace) == 0


def iter_json_entries(value):
    for key, item in enumerate(value) if isinstance(value, list) else value.items():
        yield value, key
        if isinstance(item, list | dict):
            yield from iter_json_entries(item)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from([None, -1, 0, 3, 2**70, "", "x", [], {}, [[0, 0]], {"type": "x"}]))
def test_corrupted_recording_is_rejected_or_readable_and_leaks_no_rows(
    recording_bytes, other_workspace, entry_index, invalid_value
):
    recording = json.loads(recording_bytes)
    entries = list(iter_json_entries(recording))
    container, key = entries[entry_index % len(entries)]
    container[key] = invalid_value
    try:
        imported_job = file_format.import_recording(other_workspace.store, json.dumps(recording).encode())
    except UserError:
        pass
    else:
        assert serialize_runs(other_workspace, imported_job.id)
        other_workspace.store.delete_records([imported_job.id])
    assert count_stored_rows(other_workspace) == 0
