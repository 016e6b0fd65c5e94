import json
import re
import shlex
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from tests.browser.fixtures import ROOT
from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.cli import main
from turnscope.errors import UserError

SUITE = {"contains": "right", "cases": [*"abcd"]}


@pytest.mark.parametrize(
    ("last_reply", "min_pass_rate", "expected_exit_code"),
    [("wrong", 0.75, 0), ("wrong", 0.76, 1), (build_error_response(401, "No"), 0, 1)],
)
def test_min_pass_rate_sets_the_exit_status(run_compare, server, last_reply, min_pass_rate, expected_exit_code):
    server.enqueue_replies("right", "right", "right", last_reply)
    assert run_compare(SUITE, f"--min-pass-rate={min_pass_rate}").exit_code == expected_exit_code


def test_reports_escape_model_text(run_compare, server, tmp_path):
    reply_text = "\x1b]]> `| @everyone <img src=x>\n# Heading"
    server.enqueue_replies("right", reply_text, build_error_response(401, "See http://10.0.0.1/keys"), "right")
    run_compare(SUITE, "--concurrency=1", "--out=junit.xml", "--out=summary.md")
    junit_root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [junit_root.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "1"]
    assert reply_text[1:] in junit_root.find(".//testcase[@name='2']/failure").text
    summary_markdown = (tmp_path / "summary.md").read_text("utf-8")
    assert not re.search("@everyone|<img|Heading", re.sub("`[^`\n]*`", "", summary_markdown))
    assert "10.0.0.1" not in summary_markdown + (tmp_path / "junit.xml").read_text("utf-8")


def test_output_is_written_when_one_of_two_providers_fails(run_compare, server, tmp_path):
    server.respond = lambda request: (
        build_error_response(401, "No") if request.body["model"] == "unauthorized" else MockReply("Hi")
    )
    result = run_compare({"cases": [*map(str, range(40))]}, "--out=out.jsonl", models=["lab:unauthorized", "ollama:m"])
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert (result.exit_code, sum(row["status"] == "ok" for row in rows)) == (1, 40)
    assert "consecutive requests" in result.stderr


def test_file_references_supply_prompts_schemas_and_cases(run_compare, server, tmp_path):
    contents_by_file_name = {
        "system.txt": "Answer about {{topic}}.",
        "topic.txt": "file://system.txt",
        "schema.json": '{"required": ["a"]}',
        "cases.csv": "prompt,topic\nOne?,tea\nTwo?,file://topic.txt\n",
    }
    for name, content in contents_by_file_name.items():
        (tmp_path / name).write_text(content)
    server.enqueue_replies('{"a": 1}', "{}")
    suite = {"system": "file://system.txt", "fits_schema": "file://schema.json", "cases": ["file://cases.csv"]}
    assert [row["passed"] for row in run_compare(suite, "--concurrency=1").rows] == [True, False]
    assert [request.messages[0]["content"] for request in server.requests] == [
        "Answer about tea.",
        "Answer about file://system.txt.",
    ]
    assert "one of the inputs" in run_compare(suite, "--out=cases.csv").stderr


@pytest.mark.parametrize("path", ["../private.txt", "link.txt", "{directory}/private.txt"])
def test_file_reference_outside_the_suite_directory_is_rejected(run_compare, server, tmp_path, path):
    (tmp_path / "private.txt").write_text("Private.")
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite" / "link.txt").symlink_to(tmp_path / "private.txt")
    result = run_compare(
        ("suite/suite.json", json.dumps({"cases": [{"prompt": f"file://{path.format(directory=tmp_path)}"}]}))
    )
    assert (result.exit_code, "outside the suite's directory" in result.stderr, server.requests) == (2, True, [])


def test_suite_from_the_page_cannot_reference_a_file(start_job):
    with pytest.raises(UserError, match="read only by"):
        start_job({"cases": ["a"]}, [{"model": "lab:m", "system": "file://system.txt"}])


def test_ci_example_in_the_manual_runs(run_compare, server, tmp_path):
    manual_section = (
        (ROOT / "docs" / "compare.md").read_text("utf-8").partition("## Test prompts in CI")[2].partition("\n## ")[0]
    )
    (tmp_path / "prompts").mkdir()
    for name, content in re.findall(r"`(prompts/[\w.]+)`:\n\n```\w*\n(.*?)```", manual_section, re.DOTALL):
        (tmp_path / name).write_text(content)
    record_command, ci_command = (
        shlex.split(command.replace("$MODEL", "lab:m"))
        for command in re.findall(r"turnscope (compare .*)", re.sub(r"\\\n", "", manual_section))
    )
    server.respond = lambda request: MockReply("Yes." if "charged" in request.messages[-1]["content"] else "No.")
    assert [CliRunner().invoke(main, command).exit_code for command in (record_command, ci_command)] == [0, 0]
    assert len(server.requests) == 2
    (tmp_path / "prompts" / "system.txt").write_text("Always answer no.")
    server.respond = lambda request: MockReply("No.")
    assert CliRunner().invoke(main, ci_command).exit_code == 1
    assert "### Regressed (1)" in (tmp_path / "summary.md").read_text("utf-8")
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//failure").get("type") == "regressed"


@pytest.mark.parametrize(
    ("judge_reply", "option", "expected_exit_code"),
    [
        (MockReply("No JSON"), "--baseline=old.jsonl", 0),
        (MockReply("No JSON"), "--min-pass-rate=0.5", 1),
        (MockReply("No JSON"), "--repeat=1", 1),
        (build_error_response(401, "No"), "--baseline=old.jsonl", 1),
    ],
)
def test_unjudged_cell_is_not_a_regression_but_a_judge_can_have_a_provider_error(
    run_compare, server, judge_reply, option, expected_exit_code
):
    suite = {"judge": "lab:judge", "cases": [{"prompt": "Capital?", "rubric": "Is right."}]}
    server.enqueue_replies("Oslo", '{"reason": "It is.", "meets_rubric": true}', "Oslo", judge_reply)
    assert run_compare(suite, "--out=old.jsonl").exit_code == 0
    result = run_compare(suite, option)
    assert (result.exit_code, result.rows[0]["outcome"]) == (expected_exit_code, "unjudged")
