"""The data directory of each release from 0.2.1 on, with every kind of job, finished and interrupted.

records.json.gz holds each job and run as that release read them. The JSON Lines files are its command output.
program.txt is the Python program that made program.turnscope.json.gz.
"""

import contextlib
import gzip
import json
import shutil
import subprocess
import sys

import pytest

from tests.browser.fixtures import ROOT
from tests.compatibility.stored_records import dump_job
from tests.proxy.programs import build_run_command
from tests.support.mock_model_server import MockModelServer, MockReply
from turnscope.tools import registry
from turnscope.tools.real_python import sources

VERSIONS = ["0.2.1", "0.3.0"]
# The base URL in the frozen config.toml is part of each job's hash.
FROZEN_PORT = 28121
ARGUMENTS_BY_COMMAND = {
    "extract": "texts.csv --text-column text --schema schema.json -m lab:m",
    "compare": "suite.yaml -m lab:m",
}
NONDETERMINISTIC_OUTPUT_KEYS = {"run", "first_token_s", "total_s"}


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def released_records(release_directory):
    return json.loads(gzip.decompress((release_directory / "records.json.gz").read_bytes()))


def assert_contains(actual, expected, path=""):
    """Assert that `actual` has every value in `expected`. It may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}/{key}"
            assert_contains(actual[key], value, f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}/{index}")
    else:
        assert actual == expected, path


def test_every_job_and_run_is_read_without_loss(workspace, released_records):
    for job_id, expected in released_records.items():
        assert_contains(dump_job(workspace.store, job_id), expected, job_id)


@pytest.mark.parametrize("job_kind", ["chat", "tools", "extract", "compare"])
def test_every_job_opens_on_its_page(open_page, released_records, job_kind):
    job_ids = [job_id for job_id, record in released_records.items() if record["job"]["kind"] == job_kind]
    assert len(job_ids) > 1
    for job_id in job_ids:
        app = open_page(job_kind, job=job_id, model="lab:m")
        assert not [error.value for error in app.error if "cannot be read" in error.value]


@pytest.mark.parametrize("command", ARGUMENTS_BY_COMMAND)
def test_a_killed_command_resumes_without_repeating_finished_calls(data_directory, release_directory, command):
    def build_reply(request):
        name = request.messages[-1]["content"].split()[0]
        return MockReply(json.dumps({"name": name}) if command == "extract" else "Yes. It is so.")

    shutil.copy(release_directory / "config.toml", data_directory)
    arguments = [
        str(release_directory / argument) if (release_directory / argument).is_file() else argument
        for argument in ARGUMENTS_BY_COMMAND[command].split()
    ]
    with contextlib.closing(MockModelServer(port=FROZEN_PORT)) as server:
        server.respond = build_reply
        process = subprocess.run(
            [sys.executable, "-m", "turnscope", command, *arguments], cwd=ROOT, capture_output=True, text=True
        )
    assert process.returncode == 0, process.stderr
    assert len(server.requests) == 2
    expected_rows = [
        {key: value for key, value in json.loads(line).items() if key not in NONDETERMINISTIC_OUTPUT_KEYS}
        for line in (release_directory / f"{command}.jsonl").read_text().splitlines()
    ]
    assert_contains([json.loads(line) for line in process.stdout.splitlines()], expected_rows)


@pytest.mark.parametrize("version", VERSIONS[1:], indirect=True)
def test_configuration_keys_and_saved_items_are_read(workspace, release_directory, monkeypatch):
    monkeypatch.setenv("TEAM_ID", "team-blue")
    for name in ("config.toml", "keys.json"):
        shutil.copy(release_directory / name, workspace.data_directory)
    providers = workspace.get_providers()
    assert (providers["claude"].kind, providers["claude"].key) == ("anthropic", "placeholder-for-claude")
    assert (providers["router"].preset, providers["router"].key) == ("openrouter", "placeholder-for-router")
    assert "team-blue" in providers["router"].secrets
    assert (sources.list_file_source_names(workspace), list(workspace.get_mcp_servers())) == (["support"], ["notes"])
    assert sources.get_confirmed_source(workspace, registry.load_saved_sources(workspace)["double"].text)


@pytest.mark.parametrize("version", VERSIONS[1:], indirect=True)
def test_recording_of_a_program_replays(release_directory, tmp_path):
    recording_path = tmp_path / "calls.json"
    recording_path.write_bytes(gzip.decompress((release_directory / "program.turnscope.json.gz").read_bytes()))
    command = [*build_run_command(release_directory / "program.txt", "--replay", recording_path), "Hi"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "turnscope: 6 calls, on the Tools page under Recent.\n")
