"""Both commands, when the disk is full for the database, standard output or the --out file."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockReply
from turnscope.cli import main

ROW_COUNT = 20
COMMANDS = {
    "compare": "compare rows.json -m lab:m --concurrency 1 --out out.csv",
    "extract": "extract rows.json --text-column prompt --schema schema.json -m lab:m --concurrency 1 --out out.csv",
}


@pytest.fixture(params=COMMANDS)
def command(request, tmp_path, monkeypatch, workspace, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Path("rows.json").write_text(json.dumps([{"prompt": f"Ada {index}"} for index in range(ROW_COUNT)]))
    Path("schema.json").write_text('{"type": "object", "properties": {"name": {"type": "string"}}}')
    Path("out.csv").write_text("old")
    server.respond = lambda request: MockReply('{"name": "Ada"}')
    return COMMANDS[request.param].split()


def run_with_file_size_limit(command, max_bytes, stdout_file):
    """Run `command` in a subprocess whose files cannot exceed `max_bytes`."""
    pytest.importorskip("resource")
    set_limit_code = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))"
    arguments = [sys.executable, "-c", f"{set_limit_code}; from turnscope.cli import main; main()", *command]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(arguments, env=environment, stdout=stdout_file, stderr=subprocess.PIPE, text=True)


def assert_resumes(command, server, max_request_count):
    assert Path("out.csv").read_text() == "old"
    resumed_result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert [json.loads(line)["status"] for line in resumed_result.stdout.splitlines()] == ["ok"] * ROW_COUNT
    assert len(server.requests) <= max_request_count and "Ada" in Path("out.csv").read_text()


def test_full_database_repeats_only_the_in_flight_request(command, server, workspace):
    failed_result = run_with_file_size_limit(
        command, workspace.store.database.get_size_bytes() + 600_000, subprocess.DEVNULL
    )
    assert (
        failed_result.returncode == 1
        and "free space" in failed_result.stderr
        and "Traceback" not in failed_result.stderr
    )
    assert 1 < len(server.requests) < ROW_COUNT
    assert_resumes(command, server, ROW_COUNT + 1)


def test_full_stdout_is_reported_and_repeats_only_the_in_flight_request(command, server):
    with Path("lines.jsonl").open("ab") as stdout_file:
        stdout_file.truncate(max_bytes := 50_000_000)
        failed_result = run_with_file_size_limit(command, max_bytes, stdout_file)
    assert failed_result.returncode == 2 and failed_result.stderr.startswith("Error: The output could not be written")
    assert_resumes(command, server, ROW_COUNT + 1)


def test_failed_output_write_keeps_the_old_file_and_repeats_no_request(command, server, monkeypatch):
    def write_half_and_fail(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half_and_fail)
        failed_result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert failed_result.exit_code == 2 and "out.csv was not saved: No space left" in failed_result.stderr
    assert_resumes(command, server, ROW_COUNT)
