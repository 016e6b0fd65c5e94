"""After SIGKILL, finished runs are stored and not repeated on resume, and no run or child process stays active."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from filelock import FileLock, Timeout

from tests.proxy.programs import build_run_environment
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.proxy.program_status import list_program_statuses

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")

# Each child process holds child.lock for as long as it lives.
PROGRAM_SOURCE = """
import contextlib, fcntl, json, os, time, urllib.request
fcntl.flock(lock_file := open("child.lock", "w"), fcntl.LOCK_EX)
for text in ("First", "Second"):
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": text}]}).encode()
    with contextlib.suppress(Exception):
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
time.sleep(120)
"""
BLOCKING_TOOL_SOURCE = """
import fcntl, pathlib, subprocess
def look_up(name: str) -> str:
    if name == "c" and not pathlib.Path("blocked").exists():
        fcntl.flock(lock_file := open("child.lock", "w"), fcntl.LOCK_EX)
        process = subprocess.Popen(["sleep", "120"], stdout=lock_file)
        pathlib.Path("blocked").touch()
        process.wait()
    return name
"""


def is_unlocked(path):
    with contextlib.suppress(Timeout), FileLock(path, blocking=False):
        return True
    return False


@pytest.fixture
def kill_command(workspace, server, tmp_path):
    """A function that kills a command once `condition()` holds. It returns the statuses of the stored runs."""

    def kill_command(arguments, condition):
        command = [sys.executable, "-m", "turnscope", *arguments]
        environment = build_run_environment(server)
        with subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
            try:
                wait_until(condition, timeout=120)
            finally:
                process.kill()
        wait_until(lambda: is_unlocked(tmp_path / "child.lock"))
        assert not list_program_statuses(workspace)
        return list_run_statuses(workspace)

    return kill_command


def list_run_statuses(workspace):
    return [run.status for run in workspace.store.list_all_runs()]


def run_command(arguments, server, directory):
    command = [sys.executable, "-m", "turnscope", *arguments]
    completed_process = subprocess.run(
        command, env=build_run_environment(server), cwd=directory, capture_output=True, text=True
    )
    assert completed_process.returncode == 0, completed_process.stderr
    return [json.loads(line) for line in completed_process.stdout.splitlines()]


def test_program_ends_with_the_command_and_its_partial_reply_is_kept(kill_command, workspace, server, tmp_path):
    def list_reply_texts():
        runs = (workspace.store.get_run(run.id) for run in workspace.store.list_all_runs())
        return [step.text for run in runs for step in run.model_steps]

    (tmp_path / "program.py").write_text(PROGRAM_SOURCE)
    server.enqueue_replies("Complete", MockReply("Partial", hang=True))
    statuses = kill_command(
        ["run", "--", sys.executable, "program.py"],
        lambda: "Partial" in list_reply_texts() and "ok" in list_run_statuses(workspace),
    )
    assert (statuses, list_reply_texts()) == (["ok", "interrupted"], ["Complete", "Partial"])


def test_suite_killed_in_a_python_tool_resumes_without_its_finished_cells(kill_command, server, tmp_path, workspace):
    def call_tool_once(request):
        message = request.messages[-1]
        return (
            MockReply("Done")
            if message["role"] == "tool"
            else MockReply(calls=[("look_up", {"name": message["content"]})])
        )

    server.respond = call_tool_once
    (tmp_path / "tools.py").write_text(BLOCKING_TOOL_SOURCE)
    (tmp_path / "suite.json").write_text(json.dumps({"tools": ["look_up"], "contains": "Done", "cases": [*"abc"]}))
    arguments = ["compare", "suite.json", "-m", "lab:m", "--python", "tools.py", "--concurrency", "1", "--reuse"]
    statuses = kill_command(
        arguments, lambda: (tmp_path / "blocked").exists() and list_run_statuses(workspace).count("ok") == 2
    )
    assert statuses == ["ok", "ok", "interrupted"]
    server.requests.clear()
    assert [row["outcome"] for row in run_command(arguments, server, tmp_path)] == ["passed"] * 3
    assert [request.messages[0]["content"] for request in server.requests] == ["c", "c"]


def test_call_interrupted_by_a_kill_counts_at_its_reservation(kill_command, server, tmp_path, workspace):
    (workspace.data_directory / "config.toml").write_text(
        server.format_config() + 'prices = [{model = "m", input = 0, output = 10}]'
    )
    server.enqueue_replies(MockReply("Partial", hang=True))
    (tmp_path / "suite.json").write_text(json.dumps({"max_tokens": 600, "cases": ["a"]}))
    arguments = ["compare", "suite.json", "-m", "lab:m", "--max-cost", "0.01"]
    assert kill_command(arguments, lambda: server.requests) == ["interrupted"]
    run_command(arguments, server, tmp_path)
    assert [request.body["max_tokens"] for request in server.requests] == [600, 400]
