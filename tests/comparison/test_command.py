import csv
import json
import signal
import subprocess
import sys

import pytest

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until

OPERANDS_SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "number"}, "b": {"type": "number"}},
    "required": ["a", "b"],
}
MULTIPLY_TOOL = {
    "type": "function",
    "function": {"name": "math.times", "description": "Multiply.", "parameters": OPERANDS_SCHEMA},
}
PERSON_SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name"],
}


def get_sent_tool_name(request):
    return request.body["tools"][0]["function"]["name"]


def test_output_record_has_the_documented_fields(run_compare, server):
    server.enqueue_replies(MockReply("54", reasoning="Nine sixes.", usage=(20, 2)))
    result = run_compare(
        {"temperature": 0, "max_steps": 1, "cases": [{"id": "q1", "prompt": "9 times 6?", "tools": []}]}
    )
    (row,) = result.rows
    expected_fields = {
        "case": "q1",
        "model": "lab:m",
        "status": "ok",
        "error": None,
        "text": "54",
        "reasoning": "Nine sixes.",
    }
    expected_fields |= {
        "tool_calls": [],
        "usage": {"input_tokens": 20, "output_tokens": 2},
        "cost": None,
        "passed": None,
    }
    assert result.exit_code == 0
    assert expected_fields.items() <= row.items()
    assert 0 <= row["first_token_s"] <= row["total_s"]
    assert server.requests[0].body["temperature"] == 0


def test_settings_precedence_is_case_then_column_then_suite(run_compare, server):
    cases = [{"prompt": "a"}, {"prompt": "b", "temperature": 1, "max_tokens": None, "system": "Case."}]
    columns = [{"model": "lab:m", "temperature": 0.5, "system": "Column."}]
    run_compare({"temperature": 0, "max_tokens": 9, "system": "Suite.", "cases": cases, "columns": columns}, models=())
    first_body, second_body = sorted(
        (request.body for request in server.requests), key=lambda body: body["messages"][-1]["content"]
    )
    assert (first_body["temperature"], first_body["max_tokens"], first_body["messages"][0]["content"]) == (
        0.5,
        9,
        "Column.\n\nSuite.",
    )
    assert (second_body["temperature"], second_body.get("max_tokens")) == (1, None)
    assert second_body["messages"][0]["content"] == "Column.\n\nCase."


@pytest.mark.parametrize(
    ("suite", "options", "expected_message"),
    [
        ({"temprature": 0, "cases": ["a"]}, [], "temprature"),
        ({"cases": ["a", {"prompt": "b", "contians": "x"}]}, [], "contians"),
        ({"cases": [{"prompt": "a", "pattern": "("}]}, [], "pattern"),
        ({"temperature": 7, "cases": ["a"]}, [], "temperature"),
        ({"cases": [{"prompt": "a", "rubric": "Kind."}]}, [], "judge"),
        ({"cases": []}, [], "no cases"),
        ({"cases": [{"prompt": "a", "contains": None}]}, [], "empty"),
        ({"cases": [{"prompt": "a", "excludes": " "}]}, [], "empty"),
        (("suite.yaml", "cases:\n- prompt: a\n  contains: #1 fan"), [], "empty"),
        ({"cases": [{"prompt": "a", "choice": "spam"}]}, [], "options"),
        ({"cases": [{"prompt": "a", "equals_number": "many"}]}, [], "equals_number"),
        ({"cases": [{"prompt": "a", "tools": ["unloaded"]}]}, [], "--python"),
        ({"cases": ["a"]}, ["--min-pass-rate=0.5"], "checks"),
        ({"cases": ["a"]}, ["--baseline=suite.json"], ".jsonl"),
        ({"cases": ["a"]}, ["-m", "unknown_provider:m"], "unknown_provider"),
        ({"cases": ["a"]}, ["--out", "results.pdf"], ".xlsx"),
        ({"cases": ["a"]}, ["--out", "missing/results.csv"], "directory"),
        ({"cases": ["a"]}, ["--max-cost", "1"], "no known price"),
        (("suite.json", "{"), [], "not valid JSON"),
        (("suite.txt", "a"), [], "yaml"),
    ],
)
def test_invalid_input_is_reported_before_any_request(run_compare, server, suite, options, expected_message):
    result = run_compare(suite, *options)
    assert (result.exit_code, result.stdout, server.requests) == (2, "", [])
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("reply", "expected_status", "expected_text", "expected_verdict"),
    [
        (MockReply("Paris is", finish_reason="length"), "cut_off", "Paris is", False),
        (MockReply("", reasoning="Paris", finish_reason="length"), "cut_off", "", False),
        (MockReply(""), "empty", "", False),
        (MockReply("Paris is", finish_reason=None), "cut_off", "Paris is", None),
        (build_error_response(401, "Bad key"), "error", "", None),
    ],
)
def test_failed_reply_keeps_its_text_and_provider_errors_have_no_verdict(
    run_compare, server, reply, expected_status, expected_text, expected_verdict
):
    server.enqueue_replies(reply)
    result = run_compare({"cases": [{"prompt": "Capital?", "contains": "Paris"}]})
    (row,) = result.rows
    assert (result.exit_code, row["status"], row["text"], row["passed"]) == (
        1,
        expected_status,
        expected_text,
        expected_verdict,
    )
    assert row["error"] and isinstance(row["reasoning"], str) and set(row["usage"]) == {"input_tokens", "output_tokens"}


def test_single_step_lists_tool_calls_with_original_names(run_compare, server):
    server.respond = lambda request: MockReply(
        calls=[(get_sent_tool_name(request), {"a": 9, "b": 6}), (get_sent_tool_name(request), {"a": 1, "b": 2})]
    )
    calls = [{"name": "math.times", "args": {"a": 9, "b": 6}}, {"name": "math.times", "args": {"a": 1, "b": 2}}]
    cases = [
        {"prompt": "a"},
        {"prompt": "b", "tool_calls": calls[::-1]},
        {"prompt": "c", "tool_calls": calls, "equals": 54},
    ]
    rows = run_compare({"max_steps": 1, "tools": [MULTIPLY_TOOL], "cases": cases}).rows
    assert [(row["status"], row["passed"]) for row in rows] == [
        ("step_limit", None),
        ("ok", True),
        ("step_limit", False),
    ]
    assert all(row["tool_calls"] == calls for row in rows)


@pytest.mark.parametrize(("finish_reason", "expected_status"), [("stop", "step_limit"), ("length", "cut_off")])
def test_malformed_tool_call_is_not_listed_and_fails(run_compare, server, finish_reason, expected_status):
    server.enqueue_replies(MockReply(calls=[("add", '{"a": 1, "b": 2')], finish_reason=finish_reason))
    (row,) = run_compare({"max_steps": 1, "cases": [{"prompt": "a", "tools": ["add"], "tool_calls": []}]}).rows
    assert (row["status"], row["tool_calls"], row["passed"]) == (expected_status, [], False)
    assert row["broken_calls"][0]["name"] == "add"


def test_tool_loop_completes_and_rejects_calls_that_need_approval(run_compare, server):
    tools = [MULTIPLY_TOOL["function"] | {"name": "times", "result": 54}, "restart_service"]
    server.enqueue_replies(
        MockReply(calls=[("times", {"a": 9, "b": 6}), ("restart_service", {"service": "web"})]), "It is 54."
    )
    (row,) = run_compare({"cases": [{"prompt": "a", "tools": tools, "contains": 54}]}).rows
    assert (row["status"], row["text"], row["passed"], row["usage"]["input_tokens"]) == ("ok", "It is 54.", True, 20)
    fixed_result, rejected_result = (message["content"] for message in server.requests[1].messages[-2:])
    assert fixed_result == "54" and rejected_result.startswith("Error")


def test_an_extraction_is_scored_field_by_field(run_compare, server):
    server.enqueue_replies('{"name": "Ada", "age": 63}')
    (row,) = run_compare(
        {"cases": [{"text": "Ada, 36", "schema": PERSON_SCHEMA, "fields": {"name": "ada", "age": 36}}]}
    ).rows
    assert (row["status"], row["passed"], row["values"]) == ("ok", False, {"name": "Ada", "age": 63})
    assert row["checks"]["fields"]["fields"] == {"/name": True, "/age": False}


def test_a_table_gives_the_same_cases_as_yaml(run_compare, server):
    server.respond = lambda request: MockReply(request.messages[-1]["content"])
    csv_bytes = "My cases\n\nID;Prompt;Contains;City;Notes\n007;Café in {{city}}?;oslo;Oslo;x\n".encode("cp1252")
    yaml_text = "prompt: Café in {{city}}?\ncases:\n- {id: 007, contains: oslo, vars: {city: Oslo}}"
    table_result, yaml_result = run_compare(("s.csv", csv_bytes)), run_compare(("s.yaml", yaml_text))
    for result in (table_result, yaml_result):
        assert [(row["case"], row["text"], row["passed"]) for row in result.rows] == [("007", "Café in Oslo?", True)]
    assert "Notes" in table_result.stderr


def test_records_are_in_suite_order_and_output_file_has_all_rows(run_compare, server, tmp_path):
    server.respond = lambda request: MockReply("=1+1", delay=0.1 * (request.messages[-1]["content"] == "a"))
    rows = run_compare({"cases": ["a", "b"]}, "--repeat=2", "--out=out.csv", models=["lab:m", "lab:m"]).rows
    expected_order = [(case, column, repeat) for case in "12" for column in ("lab:m", "lab:m (2)") for repeat in (1, 2)]
    assert [(row["case"], row["column"], row["repeat"]) for row in rows] == expected_order
    saved_rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["text"] for row in saved_rows] == ["'=1+1"] * 8


def test_pilot_prints_a_forecast_and_the_full_run_reuses_it(run_compare, server, data_directory):
    (data_directory / "config.toml").write_text(
        server.format_config() + 'prices = [{model = "m", input = 1000, output = 0}]'
    )
    suite = {"cases": [*"abcdefghij"]}
    pilot_result = run_compare(suite, "--pilot")
    assert (pilot_result.exit_code, len(pilot_result.rows)) == (0, 3)
    assert "7 to run, cost ≈$0.07" in pilot_result.stderr
    assert (len(run_compare(suite).rows), len(server.requests)) == (10, 10)
    assert (len(run_compare(suite).rows), len(server.requests)) == (10, 20)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_command_resumes_and_prints_every_row(run_compare, server, tmp_path, workspace, signal_number):
    suite = {"cases": [*"abcd"]}
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    server.enqueue_replies("one", "two", MockReply("thr", hang=True))
    command = [sys.executable, "-m", "turnscope", "compare", tmp_path / "suite.json", "-mlab:m", "--concurrency=1"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(server.requests) == 3, timeout=60)
        process.send_signal(signal_number)
    result = run_compare(suite)
    assert [row["text"] for row in result.rows] == ["one", "two", "Hello there.", "Hello there."]
    assert (process.returncode != 0, result.exit_code, len(server.requests)) == (True, 0, 5)


def test_pilot_of_a_small_suite_is_reused_and_retry_reruns_only_errors(run_compare, server):
    suite = {"contains": "right", "cases": [*"abc"]}
    run_compare(suite, "--pilot")
    assert (len(run_compare(suite).rows), len(server.requests)) == (3, 3)
    server.enqueue_replies("right", "wrong", build_error_response(401, "No"))
    assert "Add --retry" in run_compare(suite, "--concurrency=1").stderr
    server.enqueue_replies("right")
    assert ([row["passed"] for row in run_compare(suite, "--retry").rows], len(server.requests)) == (
        [True, False, True],
        7,
    )


@pytest.mark.parametrize("options", [[], ["--retry"]])
def test_job_that_read_yaml_values_without_their_spelling_resumes(run_compare, server, workspace, options):
    suite_template = """cases:
    - {prompt: a, fields: {price: 12.5%s, version: 3.1%s}}
    - {prompt: b, contains: 3.1%s}
    - {prompt: "Python {{version}}", vars: {version: 3.1%s}}
    """
    server.enqueue_replies('{"price": 12.5, "version": "3.10"}', "3.1", "Old.")
    # Version 0.2.1 read both spellings as the same suite.
    old_result = run_compare(("suite.yaml", suite_template.replace("%s", "")), "--pilot", "--concurrency=1")
    assert [row["passed"] for row in old_result.rows] == [False, True, None]
    suite_file = ("suite.yaml", suite_template.replace("%s", "0"))
    rows = run_compare(suite_file, *options).rows
    assert ([row["passed"] for row in rows], rows[2]["text"]) == ([True, False, None], "Hello there.")
    assert [request.messages[-1]["content"] for request in server.requests[3:]] == ["Python 3.10"]
    assert len(workspace.store.list_jobs("compare")) == 1
    run_compare(suite_file)
    assert len(server.requests) == 7


def test_sums_have_no_floating_point_error(run_compare, server, data_directory):
    (data_directory / "config.toml").write_text(
        server.format_config() + 'prices = [{model = "m", input = 10000, output = 0}]'
    )
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1, "b": 2})]), MockReply("3", usage=(20, 5)))
    (row,) = run_compare({"tools": ["add"], "cases": ["a"]}).rows
    assert (row["cost"], row["total_s"]) == (0.3, round(row["total_s"], 4))


def test_yaml_fields_keep_their_spelling(run_compare, server):
    server.enqueue_replies('{"version": "3.10", "price": 12.5, "rates": [1, 0.5], "paid": true}', '{"version": "3.1"}')
    suite = """cases:
    - {prompt: a, fields: {version: 3.10, price: 12.50, rates: [.5, 1.0], paid: True}}
    - {prompt: b, fields: {version: 3.10}}"""
    assert [row["passed"] for row in run_compare(("suite.yaml", suite), "--concurrency=1").rows] == [True, False]


@pytest.mark.parametrize("replace_system", [False, True])
def test_column_system_message_gets_the_variables(run_compare, server, replace_system):
    column = {"model": "lab:m", "system": "Reply in {{language}}.", "replace_system": replace_system}
    run_compare({"columns": [column], "cases": [{"prompt": "Hi", "vars": {"Language": "Welsh"}}]}, models=())
    assert server.requests[0].messages[0]["content"] == "Reply in Welsh."


@pytest.mark.parametrize(("suite_fields", "option"), [({}, "--max-cost=nan"), ({"rubric": " "}, "--judge=lab:m")])
def test_nan_cap_and_blank_rubric_are_rejected(run_compare, server, suite_fields, option):
    assert (run_compare(suite_fields | {"cases": ["a"]}, option).exit_code, server.requests) == (2, [])
