"""An example with a bundled recording plays, with its notice, when there is no model."""

import pytest

from components import recordings
from scripts.generate_demo_assets import EXAMPLES, list_example_ids
from turnscope.job_registry import validate_job_records
from turnscope.recordings import file_format, playback


def test_every_bundled_recording_belongs_to_an_example_and_imports(workspace):
    examples_by_path = {
        recordings.get_bundled_path(kind, example.name): (kind, example.name)
        for kind, examples in EXAMPLES.items()
        for example in examples
    }
    bundled_paths = [*recordings.BUNDLED_RECORDINGS_DIRECTORY.glob("*/*")]
    assert set(recordings.FEATURED_EXAMPLES.items()) <= {examples_by_path[path] for path in bundled_paths}
    for kind, example_name in map(examples_by_path.get, bundled_paths):
        data = recordings.read_bundled_recording(kind, example_name)
        assert file_format.import_recording(workspace.store, data, validate_job_records).kind == kind


def test_every_example_that_needs_no_api_key_has_a_recording():
    assert list_example_ids(["--missing"]) == []


@pytest.mark.parametrize("kind", EXAMPLES)
def test_example_plays_its_recording_if_there_is_no_model(workspace, server, open_page, monkeypatch, kind):
    start_playback = playback.start_playback

    def start_stopped_playback(workspace, job, is_stepping):
        replay_job = start_playback(workspace, job, is_stepping)
        workspace.worker.stop(replay_job.id)
        return replay_job

    monkeypatch.setattr(playback, "start_playback", start_stopped_playback)
    app = open_page(kind, model="nowhere:m")
    app.button_group(key="example-pills").set_value(recordings.FEATURED_EXAMPLES[kind]).run()
    assert [job.recorded for job in workspace.store.list_jobs(kind)] == [True, True]
    assert not server.requests
