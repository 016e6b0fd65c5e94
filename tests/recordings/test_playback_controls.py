"""Playback shows one branch at a time, and its controls never remain on the page after it has ended."""

import pytest

from components import recordings
from tests.support.polling import wait_until
from turnscope.recordings import file_format, playback


# Extract and Compare refresh from a timer fragment instead, which AppTest does not run.
@pytest.mark.parametrize("kind", ["chat", "tools"])
def test_page_reruns_if_the_replay_ends_right_after_its_controls_are_drawn(workspace, open_page, monkeypatch, kind):
    recording = recordings.read_bundled_recording(kind, recordings.FEATURED_EXAMPLES[kind])
    source_job = file_format.import_recording(workspace.store, recording)
    replay_job = playback.start_playback(workspace, source_job, is_stepping=True)
    wait_until(lambda: playback.get_player(replay_job.id).is_waiting and workspace.worker.list_active_runs())
    show_recording_bar = recordings.show_recording_bar

    def show_bar_and_end_replay(job, branch_label):
        show_recording_bar(job, branch_label)
        workspace.worker.stop(replay_job.id)
        wait_until(lambda: replay_job.status == "stopped")

    monkeypatch.setattr(recordings, "show_recording_bar", show_bar_and_end_replay)
    labels = [button.label for button in open_page(kind, job=replay_job.id, model="lab:m").button]
    assert "Step by step" in labels
    assert "Go live from here" not in labels


def test_concurrent_versions_of_a_turn_play_in_sequence(workspace, monkeypatch):
    def record_run_start(run, work):
        started_runs.append(run)
        first_run_statuses_at_start.append([step.status for step in started_runs[0].steps])
        return execute_run(run, work)

    for name in ("MAX_GAP_SECONDS", "MAX_STEP_GAP_SECONDS", "BRANCH_DELAY_SECONDS"):
        monkeypatch.setattr(playback, name, 0)
    started_runs, first_run_statuses_at_start, execute_run = [], [], workspace.worker.execute_run
    monkeypatch.setattr(workspace.worker, "execute_run", record_run_start)
    source_job = file_format.import_recording(workspace.store, recordings.read_bundled_recording("chat", "chain"))
    recorded_runs = workspace.store.load_runs(source_job.id)
    assert recorded_runs[1].created < recorded_runs[0].finished
    replay_job = playback.start_playback(workspace, source_job, is_stepping=False)
    wait_until(lambda: replay_job.status == "ok")
    assert started_runs[0].data["parser"] == "string"
    assert first_run_statuses_at_start[1] == ["ok"] * len(recorded_runs[0].steps)
