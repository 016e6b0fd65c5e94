import json
import sys
from pathlib import Path

import pytest

from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.comparison import continuation, reuse, versions
from turnscope.comparison.job_data import Cell
from turnscope.storage import history_queries

SUITE = {"system": "Be brief.", "prompt": "Say {{word}}", "cases": [{"vars": {"word": word}} for word in "abc"]}
STOCK_TOOL = {"name": "count", "result": 1}


def list_reused_flags(result):
    return [row["reused"] for row in result.rows]


def test_change_to_checks_calls_no_model_and_costs_nothing(run_compare, server, data_directory, workspace):
    (data_directory / "config.toml").write_text(
        server.format_config() + 'prices = [{model = "m", input = 1000, output = 0}]'
    )
    run_compare(SUITE | {"contains": "Goodbye"})
    result = run_compare(SUITE | {"contains": "Hello", "max_cost": 0.005, "max_latency": 60}, "--reuse")
    assert len(server.requests) == 3
    assert {(row["reused"], row["cost"], row["text"]) for row in result.rows} == {(True, 0, "Hello there.")}
    verdicts = {name: verdict["passed"] for name, verdict in result.rows[0]["checks"].items()}
    assert verdicts == {"contains": True, "max_cost": False, "max_latency": True}
    totals = history_queries.search_runs(workspace.store, history_queries.RunFilter())
    assert (totals.cost.known_total, totals.input_tokens.known_total) == (pytest.approx(0.03), 30)


@pytest.mark.parametrize(
    ("suite_changes", "expected_flags"),
    [
        ({"name": "Renamed", "timeout": 30, "cases": SUITE["cases"][::-1]}, [True] * 3),
        ({"cases": [{"vars": {"word": "z"}}, *SUITE["cases"]]}, [False, True, True, True]),
        ({"repeat": 2}, [True, False] * 3),
        ({"system": "Be kind."}, [False] * 3),
        ({"temperature": 0}, [False] * 3),
        ({"tools": [STOCK_TOOL | {"result": 2}]}, [False] * 3),
    ],
)
def test_only_changed_cells_call_the_model(run_compare, server, suite_changes, expected_flags):
    run_compare(SUITE | {"tools": [STOCK_TOOL]})
    assert list_reused_flags(run_compare(SUITE | {"tools": [STOCK_TOOL]} | suite_changes, "--reuse")) == expected_flags
    assert len(server.requests) == 3 + expected_flags.count(False)


def test_identical_columns_are_independent_samples_and_provider_errors_are_not_reused(run_compare, server):
    server.enqueue_replies("first", "second", build_error_response(401, "No"))
    run_compare({"cases": ["a"]}, "--concurrency=1", models=["lab:m"] * 3)
    rows = run_compare({"cases": ["a"]}, "--reuse", models=["lab:m"] * 3).rows
    assert [row["text"] for row in rows] == ["first", "second", "Hello there."]


def test_judge_is_called_again_only_for_a_changed_rubric(run_compare, server):
    server.respond = lambda request: MockReply(json.dumps({"reason": "Fine.", "meets_rubric": True}))
    request_counts = []
    for rubric in ("Kind.", "Kind.", "Brief."):
        assert run_compare({"judge": "lab:j", "rubric": rubric, "cases": ["a"]}, "--reuse").exit_code == 0
        request_counts.append(len(server.requests))
    assert request_counts == [2, 2, 3]


def test_reused_extraction_is_scored_by_the_new_fields(run_compare, server):
    server.enqueue_replies('{"age": 36}')
    suite = {"schema": {"type": "object", "properties": {"age": {"type": "integer"}}}, "cases": [{"text": "Ada, 36"}]}
    rows = [run_compare(suite | {"fields": {"age": age}}, "--reuse").rows[0] for age in (63, 36)]
    assert [(row["reused"], row["passed"]) for row in rows] == [(False, False), (True, True)]


def test_step_limit_status_follows_the_new_checks(run_compare, server):
    server.enqueue_replies(MockReply(calls=[("count", {})]))
    suite = {"max_steps": 1, "tools": [STOCK_TOOL], "cases": ["a"]}
    rows = [run_compare(suite | check_fields, "--reuse").rows[0] for check_fields in ({}, {"tool_calls": "count"}, {})]
    assert ([row["status"] for row in rows], len(server.requests)) == (["step_limit", "ok", "step_limit"], 1)


def test_reused_cells_outlive_their_source_and_can_be_regenerated(workspace, server, start_job, wait_for_results):
    first_result_index = wait_for_results(first_job := start_job(SUITE))
    assert reuse.count_reusable_cells(workspace, first_result_index.job_data) == 3
    result_index = wait_for_results(job := start_job(SUITE, reuse=True))
    workspace.store.delete_records([first_job.id])
    (step,) = workspace.store.get_run(result_index.cells[Cell(0, 0)].run.id).model_steps
    assert (step.text, step.body["messages"][-1]["content"], len(server.requests)) == ("Hello there.", "Say a", 3)
    continuation.continue_comparison(workspace, job.id, result_index.job_data, [Cell(1, 0)], force_rerun=True)
    assert (wait_for_results(job).reused_cells, len(server.requests)) == ([Cell(0, 0), Cell(2, 0)], 4)


def test_versions_list_prompts_and_scores(workspace, start_job, wait_for_results):
    for suite_name, system, expected_word in (("S", "One.", "Hello"), ("Other", "", "Hello"), ("S", "Two.", "Goodbye")):
        wait_for_results(start_job(SUITE | {"name": suite_name, "system": system, "contains": expected_word}))
    assert [
        (version.number, version.score.columns[0].prompts.system, version.score.columns[0].pass_rate)
        for version in versions.list_versions(workspace.store, "S")
    ] == [(1, "One.", 1), (2, "Two.", 0)]


def test_column_template_and_replacement_system_message(run_compare, server):
    column = {"model": "lab:m", "prompt": "{{word}}: {{prompt}}!", "system": "Spell {{word}}.", "replace_system": True}
    run_compare(SUITE | {"cases": SUITE["cases"][:1], "columns": ["lab:m", column]}, "--concurrency=1", models=())
    run_compare({"cases": SUITE["cases"][:1], "columns": [{"model": "lab:m", "prompt": "Only {{word}}"}]}, models=())
    assert [[message["content"] for message in request.messages] for request in server.requests] == [
        ["Be brief.", "Say a"],
        ["Spell a.", "a: Say a!"],
        ["Only a"],
    ]


def test_python_check_is_evaluated_again_on_a_reused_answer(run_compare, server, tmp_path):
    rows = []
    for file_name, expected_word in (("first.py", "Goodbye"), ("second.py", "Hello")):
        (tmp_path / file_name).write_text(
            f"def greets(answer, vars):\n    return {expected_word!r} in answer and 'word' in vars\n"
        )
        rows += run_compare(SUITE | {"python": "greets"}, "--reuse", f"--python={file_name}").rows[:1]
    assert [(row["reused"], row["passed"]) for row in rows] == [(False, False), (True, True)]


def test_python_tool_runs_and_an_edit_to_its_file_prevents_reuse(run_compare, server, tmp_path):
    server.respond = lambda request: (
        MockReply(request.messages[-1]["content"])
        if request.messages[-1]["role"] == "tool"
        else MockReply(calls=[("get_stock", {"item": "tea"})])
    )
    suite, rows = {"tools": ["get_stock"], "contains": "7", "cases": ["Any tea?"]}, []
    for stock_count in (7, 7, 8):
        source = f'def get_stock(item: str) -> int:\n    """Return the stock."""\n    return {stock_count}\n'
        (tmp_path / "stock.py").write_text(source)
        rows += run_compare(suite, "--reuse", "--python=stock.py").rows
    assert [(row["passed"], row["reused"]) for row in rows] == [(True, False), (True, True), (False, False)]


def test_mcp_tool_is_offered_and_its_cell_is_never_reused(start_job, wait_for_results, server, data_directory):
    script_path = Path(__file__).parents[1] / "tools" / "mcp_server.py"
    mcp_config = f"[mcp.notes]\ncommand = '{sys.executable}'\nargs = ['{script_path}']\n"
    (data_directory / "config.toml").write_text(server.format_config() + mcp_config)
    server.respond = lambda request: MockReply(calls=[("add_note", {"note": "a"})])
    suite = {"tools": ["add_note"], "tool_calls": ["add_note"], "max_steps": 1, "cases": ["Note a"]}
    for _ in range(2):
        (entry,) = wait_for_results(start_job(suite, reuse=True)).cells.values()
        assert (entry.outcome, entry.run.is_reused) == ("passed", False)
    assert server.requests[0].body["tools"][0]["function"]["name"] == "add_note"


def test_reused_answer_of_a_return_direct_tool_still_passes(run_compare, server, tmp_path):
    (tmp_path / "tools.py").write_text(
        "from langchain_core.tools import tool\n@tool(return_direct=True)\ndef finish():\n  'End.'\n  return 'End'"
    )
    server.enqueue_replies(MockReply(calls=[("finish", {})]))
    suite = {"tools": ["finish"], "equals": "End", "cases": ["a"]}
    rows = [run_compare(suite, "--reuse", "--python=tools.py").rows[0] for _ in range(2)]
    assert [(row["reused"], row["outcome"]) for row in rows] == [(False, "passed"), (True, "passed")]
