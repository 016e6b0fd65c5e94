import os
import signal
import subprocess

import pytest

from tests.proxy.programs import PROGRAM_KEY, build_run_command, build_run_environment, run_program, write_program

# The program uses no SDK, since importing one takes longer than the rest of a test.
PROGRAM_SOURCE = """
import json, os, sys, urllib.error, urllib.request
body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": input()}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
try:
    print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
except urllib.error.HTTPError as error:
    print(error.code)
"""


def test_recording_replays_without_a_key_and_fails_on_a_difference(server, tmp_path, data_directory):
    program_path, recording_path = write_program(tmp_path, PROGRAM_SOURCE), tmp_path / "calls.json"
    result = run_program(server, program_path, "--out", recording_path, stdin="Hi")
    assert (result.returncode, result.stdout) == (0, "Hello there.\n")
    stored_paths = [recording_path, *(path for path in data_directory.rglob("*") if path.is_file())]
    assert not any(PROGRAM_KEY.encode() in path.read_bytes() for path in stored_paths)

    result = run_program(server, program_path, "--replay", recording_path, stdin="Hi", OPENAI_API_KEY="")
    assert (result.returncode, result.stdout) == (0, "Hello there.\n")
    result = run_program(server, program_path, "--replay", recording_path, stdin="Bye")
    assert (result.returncode, result.stdout, len(server.requests)) == (1, "400\n", 1)
    assert '-      "content": "Hi",\n+      "content": "Bye",' in result.stderr


def test_program_without_a_call_keeps_its_status_and_gets_a_diagnosis(server, tmp_path):
    (tmp_path / ".env").write_text("SECRET_OF_TURNSCOPE=1")
    program_path = write_program(tmp_path, "import os, sys; print('SECRET_OF_TURNSCOPE' in os.environ); sys.exit(7)")
    result = run_program(server, program_path)
    assert (result.returncode, result.stdout) == (7, "False\n")
    assert "made no model call" in result.stderr and "its own base URL" in result.stderr and "package" in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGHUP")
def test_program_inherits_descriptors_and_sighup_keeps_the_recording(server, tmp_path):
    read_descriptor, write_descriptor = os.pipe()
    program_path = write_program(tmp_path, f"{PROGRAM_SOURCE}\nos.write({write_descriptor}, b'ready'); input()")
    with subprocess.Popen(
        build_run_command(program_path, "--out", recording_path := tmp_path / "calls.json"),
        env=build_run_environment(server),
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        pass_fds=[write_descriptor],
        bufsize=0,
    ) as process:
        os.close(write_descriptor)
        process.stdin.write(b"Hi\n")
        with os.fdopen(read_descriptor, "rb") as pipe:
            assert pipe.read(5) == b"ready"
        process.send_signal(signal.SIGHUP)
        assert process.wait(120) == 128 + signal.SIGHUP
    assert "Hello there." in recording_path.read_text()
