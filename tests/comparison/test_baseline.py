import json

import pytest

from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.comparison.baseline import compare_with_column
from turnscope.comparison.job_data import Cell, ComparisonJobData
from turnscope.comparison.score_grid import ScoreGrid, match_cases, match_columns
from turnscope.comparison.suite import parse_suite
from turnscope.comparison.summary import summarize_comparison

SUITE = {"contains": "right", "cases": [*"abc"]}


def build_grid(cases=("a",), columns=("lab:m",)):
    suite = parse_suite(suite_source := {"cases": list(cases), "columns": list(columns)})
    return ScoreGrid.from_suite(suite, ComparisonJobData(suite=suite_source, columns=suite.columns))


def build_case(prompt, expected_text, **case_fields):
    return {"prompt": prompt, "contains": expected_text} | case_fields


@pytest.mark.parametrize(
    ("old_cases", "new_cases", "expected_matches"),
    [
        ("abc", "zcab", {1: 2, 2: 0, 3: 1}),
        ("abc", "ac", {0: 0, 1: 2}),
        ([build_case("a", 1), build_case("b", 2)], ["z", build_case("a?", 1), build_case("b", 3)], {1: 0, 2: 1}),
        ([build_case("a", 1)], [build_case("z", 2)], {}),
        ([build_case("a", 1, id="x")], [build_case("z", 2, id="x")], {0: 0}),
        ([build_case("a", 1, id="x")], [build_case("z", 1, id="y")], {}),
    ],
)
def test_cases_are_matched_across_edits(old_cases, new_cases, expected_matches):
    assert match_cases(build_grid(new_cases).cases, build_grid(old_cases).cases) == expected_matches


@pytest.mark.parametrize(
    ("old_columns", "new_columns", "expected_matches"),
    [
        (["p:a", "p:b"], ["p:c", "p:b", "p:a"], {1: 1, 2: 0}),
        (["p:a"], [{"model": "p:a", "system": "New."}, "p:a"], {1: 0}),
        (["p:a"], [{"model": "p:a", "system": "New."}, "p:b"], {0: 0}),
        (["p:a"], ["p:b"], {0: 0}),
        ([{"model": "p:a", "label": "live"}], ["p:a", {"model": "p:b", "label": "live"}], {1: 0}),
    ],
)
def test_columns_are_matched_across_edits(old_columns, new_columns, expected_matches):
    assert (
        match_columns(build_grid(columns=new_columns).columns, build_grid(columns=old_columns).columns)
        == expected_matches
    )


def test_exit_status_is_1_only_for_a_regression_or_provider_error(run_compare, server):
    def run_with_replies(suite, *replies):
        server.enqueue_replies(*replies)
        result = run_compare(suite, "--concurrency=1", "--baseline=base.jsonl")
        return result.exit_code, [row["change"] for row in result.rows]

    server.enqueue_replies("right", "wrong", "wrong")
    run_compare(SUITE, "--concurrency=1", "--out=base.jsonl")
    extended_suite = SUITE | {"cases": [*"zabc"]}
    assert run_with_replies(extended_suite, "wrong", "right", "right", "wrong") == (0, ["new", "same", "fixed", "same"])
    assert run_with_replies(SUITE, "wrong", "right", "right") == (1, ["regressed", "fixed", "fixed"])
    assert run_with_replies(SUITE, build_error_response(401, "No"), "wrong", "wrong") == (1, ["same"] * 3)


def test_repeats_are_compared_by_pass_rate_and_legacy_baselines_by_id(run_compare, server, tmp_path):
    baseline_rows = [
        {"case": case_id, "model": "lab:m", "column": "lab:m", "repeat": repeat_number, "outcome": outcome}
        for case_id, outcomes in (("1", ["passed", "failed"]), ("2", ["passed", "passed"]))
        for repeat_number, outcome in enumerate(outcomes, 1)
    ]
    (tmp_path / "base.jsonl").write_text("\n".join(map(json.dumps, baseline_rows)))
    server.enqueue_replies("wrong", "right", "wrong", "right")
    result = run_compare(SUITE | {"cases": [*"ab"]}, "--repeat=2", "--concurrency=1", "--baseline=base.jsonl")
    assert [row["change"] for row in result.rows] == ["same", "same", "regressed", "same"]


@pytest.mark.parametrize(("regressed_count", "is_significant"), [(5, False), (6, True)])
def test_column_baseline_reports_whether_the_change_is_significant(regressed_count, is_significant):
    grid = build_grid("abcdefgh", ["p:a", "p:b"])
    for case_index in range(8):
        grid.outcomes.update(
            {
                (case_index, 0): {0: "passed"},
                (case_index, 1): {0: "failed" if case_index < regressed_count else "passed"},
            }
        )
    comparison = compare_with_column(grid, 0)
    assert comparison.list_changed_cells("regressed") == [Cell(case_index, 1) for case_index in range(regressed_count)]
    assert [change.is_significant for change in comparison.summarize_columns()] == [is_significant]


def test_conclusion_compares_the_best_column_with_the_second_best(server, start_job, wait_for_results):
    server.respond = lambda request: MockReply(
        "right" if request.messages[-1]["content"] < request.body["model"] else "wrong"
    )
    columns = [f"lab:{pass_count}" for pass_count in (3, 5, 1, 4, 2)]
    result_index = wait_for_results(start_job(SUITE | {"cases": [*"01234"]}, columns))
    assert "lab:5 did better than lab:4" in summarize_comparison(result_index).conclusion
