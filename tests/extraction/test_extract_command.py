import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.cli import main

FIELD_SCHEMAS = {"name": {"type": "string"}, "age": {"type": ["integer", "null"]}}
BASE_COMMAND = "extract people.csv --text-column text --schema schema.json -m lab:m --concurrency 1"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, workspace, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Path("people.csv").write_text("id,text\n07,Ada\n08,Bo\n09,Cy\n")
    Path("schema.json").write_text(
        json.dumps({"type": "object", "properties": FIELD_SCHEMAS, "required": list(FIELD_SCHEMAS)})
    )
    server.respond = lambda request: MockReply(
        json.dumps({"name": request.messages[-1]["content"].split()[-1], "age": 9})
    )


def run_cli(arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return result.exit_code, [json.loads(record) for record in result.stdout.splitlines()], result.stderr


def test_prints_a_record_per_document_and_writes_a_table():
    exit_code, records, _ = run_cli(f"{BASE_COMMAND} --out out.CSV")
    assert (exit_code, len(records)) == (0, 3)
    assert records[0] == {
        **{"id": "07", "status": "ok", "error": None, "values": {"name": "Ada", "age": 9}},
        **{"spans": {"/name": [0, 3]}, "unsupported": ["/age"]},
    }
    assert Path("out.CSV").read_text("utf-8-sig").splitlines()[1] == '"07","Ada",9,"complete","","age"'


def test_instructions_are_sent_and_identify_the_job(server):
    assert run_cli(f"{BASE_COMMAND} --instructions 'Omit titles.'")[0] == 0
    assert all(request.messages[0]["content"].endswith("Omit titles.") for request in server.requests)
    assert "No earlier job" in run_cli(f"{BASE_COMMAND} --retry")[2]


def test_prompt_states_the_format_of_a_date(server):
    Path("s.py").write_text("class Receipt(BaseModel):\n  day: date | None\n")
    server.respond = lambda request: MockReply('{"day": "2026-03-03"}')
    assert run_cli("extract people.csv --schema s.py -m lab:m")[0] == 0
    assert "day (string, format date, converted to YYYY-MM-DD)" in server.requests[0].messages[0]["content"]


@pytest.mark.parametrize(("arguments", "missing_option"), [("-m lab:m", "--schema"), ("--schema s.py", "--model")])
def test_usage_error_names_the_missing_option(arguments, missing_option):
    exit_code, _, stderr = run_cli(f"extract people.csv {arguments}")
    assert exit_code == 2
    assert f"Pass {missing_option}" in stderr


def test_python_schema_with_nested_list_writes_a_second_file(server):
    Path("s.py").write_text("class Pet(BaseModel):\n  name: str\nclass Owner(BaseModel):\n  pets: list[Pet]\n")
    server.respond = lambda request: MockReply('{"pets": [{"name": "Ada"}]}')
    assert run_cli("extract people.csv --schema s.py -m lab:m --out out.jsonl")[0] == 0
    assert json.loads(Path("out.pets.jsonl").read_text().splitlines()[0])["name"] == "Ada"


def test_unsuccessful_documents_have_records_and_only_failures_are_retried(server):
    Path("people.csv").write_text("id,text\n1,Ada\n2,Bo\n3,\n")
    Path("scan.pdf").write_bytes(b"%PDF-1.4")
    server.enqueue_replies(MockReply('{"name": "A', finish_reason="length"))
    exit_code, records, stderr = run_cli(f"{BASE_COMMAND} scan.pdf")
    assert (exit_code, [record["status"] for record in records]) == (1, ["cut_off", "ok", "empty", "error"])
    assert [record["values"] is None for record in records] == [bool(record["error"]) for record in records]
    assert "scan.pdf: It is damaged" in stderr
    assert run_cli(f"{BASE_COMMAND} scan.pdf --retry --max-tokens 900")[1][0]["status"] == "ok"
    assert (len(server.requests), server.requests[-1].body["max_tokens"]) == (3, 900)


@pytest.mark.parametrize(
    ("extra_arguments", "expected_message"),
    [
        ("--out out.pdf", ".xlsx"),
        ("--out nowhere/out.csv", "directory exists"),
        ("--out people.csv", "one of the inputs"),
        ("missing.txt", "missing.txt cannot be opened"),
        (".", "is a directory. Pass files"),
        ("--schema people.csv", "people.csv"),
        ("--examples people.csv", "Example 1 has no"),
        ("--text-column body", 'no column "body"'),
        ("--retry", "No earlier job"),
        ("-m nobody:m", "no provider"),
    ],
)
def test_invalid_input_is_reported_before_any_request(server, extra_arguments, expected_message):
    exit_code, _, stderr = run_cli(f"{BASE_COMMAND} {extra_arguments}")
    assert (exit_code, server.requests) == (2, [])
    assert expected_message in stderr


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("e.jsonl", '{"id": 1, "text": "Di 4", "gold": {"name": "Di", "age": 4}}'),
        ("e.json", '[{"text": "Di 4", "status": "ok", "values": {"age": 4, "name": "Di"}}]'),
        ("e.yaml", "- text: Di 4\n  values: {name: Di, age: 4}"),
        ("e.csv", 'text,values\nDi 4,"{""name"": ""Di"", ""age"": 4}"'),
        ("e.tsv", "Text\tName\tAge\nDi 4\tDi\t4"),
    ],
)
def test_examples_parse_identically_in_every_format(server, file_name, content):
    Path(file_name).write_text(content)
    run_cli(f"{BASE_COMMAND} --examples {file_name}")
    assert json.loads(server.requests[0].messages[-2]["content"]) == {"name": "Di", "age": 4}


def test_aborted_job_writes_no_table_and_resume_retries_its_failures(server, monkeypatch):
    monkeypatch.setattr("turnscope.jobs.batch.MAX_CONSECUTIVE_FAILURES", 1)
    Path("out.csv").write_text("old")
    server.enqueue_replies('{"name": "Ada"}', build_error_response(401, "Bad key"))
    exit_code, records, _ = run_cli(f"{BASE_COMMAND} --out out.csv")
    assert (exit_code, [record["status"] for record in records]) == (1, ["ok", "error", "error"])
    assert Path("out.csv").read_text() == "old"
    assert (run_cli(BASE_COMMAND)[0], len(server.requests)) == (0, 4)


def test_killed_command_resumes_without_repeating_completed_requests(server):
    server.enqueue_replies('{"name": "Ada"}', MockReply("{", hang=True))
    command = [sys.executable, "-m", "turnscope", *BASE_COMMAND.split()]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(server.requests) == 2, 60)
        process.kill()
    exit_code, records, _ = run_cli(BASE_COMMAND)
    assert (exit_code, [record["values"]["name"] for record in records], len(server.requests)) == (
        0,
        ["Ada", "Bo", "Cy"],
        4,
    )


def test_dry_run_reports_unreadable_files_and_does_not_import_langchain():
    Path("empty.txt").touch()
    command = [sys.executable, "-X", "importtime", "-m", "turnscope", "extract", "people.csv", "empty.txt", "--dry-run"]
    completed_process = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert (completed_process.returncode, json.loads(completed_process.stdout.splitlines()[0])) == (
        1,
        {"id": "07", "text": "id: 07\ntext: Ada"},
    )
    assert "empty.txt: It is empty" in completed_process.stderr
    assert "langchain" not in completed_process.stderr
