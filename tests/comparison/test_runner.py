import io
import json
from html.parser import HTMLParser

import pytest
from python_calamine import CalamineWorkbook

from tests.comparison.mock_models import respond_as_mock_model
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.comparison import runner, suite_conversion, voting
from turnscope.comparison.answer_diff import find_divergence
from turnscope.comparison.exports import export_results
from turnscope.comparison.job_data import COMPARE_JOB, Cell, Vote
from turnscope.comparison.redaction import get_private_strings
from turnscope.comparison.result_index import ResultIndex
from turnscope.comparison.suite import parse_suite
from turnscope.comparison.summary import summarize_comparison

PRICES_CONFIG = 'prices = [{model = "m", input = 1000, output = 0}, {model = "judge", input = 5000, output = 0}]'


def get_outcomes(result_index):
    return [
        result_index.cells[cell].outcome if cell in result_index.cells else None
        for cell in result_index.job_data.list_cells()
    ]


def load_result_index(workspace, job):
    return ResultIndex(workspace.store, job.id, COMPARE_JOB.read_job_data(job))


@pytest.fixture
def configured_prices(workspace, data_directory, server):
    (data_directory / "config.toml").write_text(server.format_config() + PRICES_CONFIG)


def test_hung_provider_does_not_block_others_and_its_column_can_be_stopped(
    workspace, server, start_job, wait_for_results
):
    server.respond = lambda request: MockReply("Half", hang=request.body["model"] == "hung")
    job = start_job({"cases": [*"abc"]}, ["ollama:hung", "lab:m"])
    wait_until(
        lambda: (
            get_outcomes(load_result_index(workspace, job))
            == ["unfinished", "answered", None, "answered", None, "answered"]
        )
    )
    (hung_run,) = wait_until(lambda: [run for run in workspace.worker.list_active_runs() if run.model == "ollama:hung"])
    wait_until(lambda: any(step.text for step in hung_run.steps))
    runner.stop_target(workspace, job.id, 0)
    result_index = wait_for_results(job)
    assert (job.status, len(server.requests), result_index.cells[Cell(0, 0)].result.preview) == ("stopped", 4, "Half")
    server.respond = lambda request: MockReply("Whole")
    assert (
        get_outcomes(wait_for_results(runner.start_comparison(workspace, result_index.job_data, job)))
        == ["answered"] * 6
    )
    assert len(server.requests) == 7


def test_stopping_a_cell_does_not_stop_others(workspace, server, start_job, wait_for_results):
    server.enqueue_replies(MockReply("Half", hang=True))
    job = start_job({"cases": [*"abc"]}, ["ollama:m"])
    wait_until(lambda: server.requests)
    runner.stop_target(workspace, job.id, Cell(1, 0))
    runner.stop_target(workspace, job.id, Cell(0, 0))
    assert get_outcomes(wait_for_results(job)) == ["unfinished", None, "answered"]


def test_local_models_run_sequentially_and_latency_excludes_queue_time(server, start_job, wait_for_results):
    server.respond = lambda request: MockReply("Hi", delay=0.05)
    result_index = wait_for_results(start_job({"cases": [*"ab"]}, ["ollama:x", "ollama:y"]))
    assert [request.body["model"] for request in server.requests] == [*"xxyy"]
    last_run = result_index.cells[Cell(1, 1)].run
    assert last_run.totals.total_seconds <= last_run.finished - server.requests[2].received_at - 0.05


def test_retry_reruns_provider_errors_but_not_wrong_answers(workspace, server, start_job, wait_for_results):
    server.enqueue_replies("no", build_error_response(401, "Bad key"), "yes")
    result_index = wait_for_results(job := start_job({"equals": "yes", "cases": [*"ab"]}, ["ollama:m"]))
    assert get_outcomes(result_index) == ["failed", "provider error"]
    assert get_outcomes(
        wait_for_results(
            runner.start_comparison(workspace, result_index.job_data, job, result_index.get_retryable_cells())
        )
    ) == ["failed", "passed"]


def test_judge_usage_is_excluded_from_the_judged_models_totals(configured_prices, server, start_job, wait_for_results):
    server.respond = respond_as_mock_model
    result_index = wait_for_results(
        start_job({"judge": "lab:judge", "cases": [{"prompt": "Australia?", "rubric": "Names the capital."}]})
    )
    run, result, outcome = result_index.cells[Cell(0, 0)]
    assert (outcome, result.checks["rubric"].judge, run.totals.call_count, run.totals.cost) == (
        "passed",
        "lab:judge",
        1,
        0.01,
    )
    assert (summarize_comparison(result_index).columns[0].cost, summarize_comparison(result_index).judge_cost) == (
        0.01,
        0.05,
    )
    assert "lab:m" not in server.requests[1].raw_body.decode()


@pytest.mark.parametrize("judge_reply", [build_error_response(401, "Bad key"), MockReply("Looks fine to me")])
def test_judge_failure_is_unjudged_and_only_the_judge_is_retried(
    workspace, server, start_job, wait_for_results, judge_reply
):
    server.respond = respond_as_mock_model
    server.enqueue_replies("Sydney", judge_reply)
    result_index = wait_for_results(
        job := start_job({"judge": "lab:judge", "cases": [{"prompt": "Capital?", "rubric": "Is right."}]})
    )
    assert (get_outcomes(result_index), summarize_comparison(result_index).columns[0].pass_rate) == (["unjudged"], None)
    assert get_outcomes(
        wait_for_results(
            runner.start_comparison(workspace, result_index.job_data, job, result_index.get_retryable_cells())
        )
    ) == ["failed"]
    assert [request.body["model"] for request in server.requests] == ["m", "judge", "judge"]


def test_hung_judge_does_not_block_answers(workspace, server, start_job):
    server.respond = lambda request: MockReply("Hi", hang=request.body["model"] == "judge")
    job = start_job({"judge": "lab:judge", "rubric": "Kind.", "cases": [*"abc"]}, ["ollama:m"])
    wait_until(lambda: get_outcomes(load_result_index(workspace, job)) == ["unjudged"] * 3)
    workspace.worker.stop(job.id)
    assert len(load_result_index(workspace, job).get_unfinished_cells()) == 3


def test_similarity_is_the_cosine_of_the_embeddings(server, start_job, wait_for_results):
    server.respond = lambda request: MockReply("ab")
    cases = [{"close_to": "ba"}, {"close_to": "a"}, {"close_to": {"text": "a", "at_least": 0.7}}, {"close_to": "!"}]
    result_index = wait_for_results(start_job({"embedder": "lab:e", "prompt": "Say it", "cases": cases}))
    assert get_outcomes(result_index) == ["passed", "failed", "passed", "unjudged"]
    assert result_index.cells[Cell(1, 0)].result.checks["close_to"].score == pytest.approx(0.5**0.5)


def test_text_longer_than_the_embedding_context_is_chunked(
    workspace, data_directory, server, start_job, wait_for_results
):
    (data_directory / "config.toml").write_text(server.format_config(context=512))
    server.enqueue_replies("a" * 500 + "b" * 500)
    result_index = wait_for_results(start_job({"embedder": "lab:e", "cases": [{"prompt": "Say it", "close_to": "ab"}]}))
    assert result_index.cells[Cell(0, 0)].result.checks["close_to"].score == pytest.approx(1)
    assert max(len(text) for request in server.other_requests for text in request.body.get("input", ())) <= 512


def test_invalid_extraction_has_zero_field_accuracy(server, start_job, wait_for_results):
    server.enqueue_replies('{"a": 1}', "Not JSON", "Still not")
    suite = {"schema": {"type": "object", "properties": {"a": {"type": "integer"}}}, "fields": {"a": 1}}
    result_index = wait_for_results(start_job(suite | {"cases": [{"text": "1"}, {"text": "one 1"}]}, ["ollama:m"]))
    assert (get_outcomes(result_index), summarize_comparison(result_index).columns[0].field_accuracy) == (
        ["passed", "failed"],
        0.5,
    )


def test_max_cost_is_enforced_under_concurrency_and_after_resume(
    configured_prices, workspace, server, start_job, wait_for_results
):
    result_index = wait_for_results(job := start_job({"cases": [*"abcdefghij"]}, max_cost=0.035))
    assert (len(server.requests), job.status) == (3, "stopped") and "cap above $0.035" in job.error
    wait_for_results(
        runner.start_comparison(workspace, result_index.job_data.model_copy(update={"max_cost": 0.06}), job)
    )
    assert len(server.requests) == 6


def test_budget_does_not_treat_unknown_cost_as_zero(configured_prices, server, start_job, wait_for_results):
    server.respond = lambda request: MockReply("Hi", usage=None)
    result_index = wait_for_results(job := start_job({"cases": [*"abcd"]}, max_cost=1))
    assert (len(server.requests), summarize_comparison(result_index).columns[0].cost) == (
        1,
        None,
    ) and "token usage" in job.error


def test_ignored_setting_is_reported_for_its_column(server, start_job, wait_for_results):
    result_index = wait_for_results(start_job({"cases": ["a"]}, [{"model": "lab:m", "max_tokens": 2}, "lab:m"]))
    assert [
        list(column_statistics.ignored_settings) for column_statistics in summarize_comparison(result_index).columns
    ] == [["max_tokens"], []]


def test_divergence_ignores_call_ids_and_order(workspace, server, start_job, wait_for_results):
    first_call, second_call, third_call = (("add", {"a": operand, "b": 1}) for operand in (1, 2, 3))
    server.enqueue_replies(MockReply(calls=[first_call, second_call]), MockReply(calls=[first_call]), "Done")
    server.enqueue_replies(
        MockReply("Let me see.", calls=[("add", {"b": 1.0, "a": 2}), first_call]), MockReply(calls=[third_call]), "Done"
    )
    result_index = wait_for_results(start_job({"cases": [{"prompt": "a", "tools": ["add"]}]}, ["ollama:x", "ollama:y"]))
    first_run, second_run = (workspace.store.get_run(result_index.cells[Cell(0, column)].run.id) for column in (0, 1))
    divergence = find_divergence(first_run, second_run)
    assert (divergence.call_number, divergence.aspect, find_divergence(first_run, first_run)) == (2, "calls", None)
    assert second_run.steps[divergence.resume_step_indexes[1]].messages[-1].text == "4"


def test_suite_from_model_call_sends_the_same_request(workspace, server, start_job, wait_for_results):
    tools = ["add", {"name": "stock", "parameters": {"type": "object", "properties": {}}, "result": 17}]
    server.enqueue_replies(
        MockReply(reasoning="Hm.", calls=[("stock", {})]), "17", MockReply(calls=[("stock", {})]), "17"
    )
    suite = {"system": "Brief.", "max_tokens": 50, "tools": tools, "cases": ["{{x}}"]}
    run = workspace.store.get_run(wait_for_results(start_job(suite, ["deepseek:m"])).cells[Cell(0, 0)].run.id)
    wait_for_results(
        start_job(
            suite_conversion.build_suite_from_model_call(run, run.model_steps[1]), ["deepseek:m"], conversation=True
        )
    )
    assert server.requests[2].body == server.requests[1].body
    assert server.requests[3].messages[-1]["content"] == "17"


def test_ballots_cover_each_pair_once_in_shuffled_order(workspace, server, start_job, wait_for_results):
    server.respond = respond_as_mock_model
    result_index = wait_for_results(job := start_job({"cases": ["q"] * 24}, ["lab:accurate", "lab:inaccurate"]))
    left_models = []
    while ballot := voting.get_next_ballot(result_index):
        runs = [entry.run for entry in ballot[1:]]
        left_models.append(runs[0].model)
        voting.cast_vote(
            result_index,
            Vote(runs=[run.id for run in runs], winner=next(run.id for run in runs if run.model == "lab:inaccurate")),
        )
    (pair_tally,) = voting.tally_votes(wait_for_results(job))
    assert (
        len(left_models),
        len(set(left_models)),
        pair_tally.leader_index,
        pair_tally.wins,
        pair_tally.is_significant,
    ) == (
        24,
        2,
        1,
        24,
        True,
    )


def test_report_escapes_markup_and_redacts_api_keys_and_addresses(
    workspace, data_directory, server, start_job, wait_for_results, monkeypatch
):
    monkeypatch.setenv("LAB_KEY", api_key := "sk-very-secret-key")
    (data_directory / "config.toml").write_text(server.format_config(api_key_env="LAB_KEY"))
    markup = '<script>alert(1)</script><img src="x">'
    server.respond = lambda request: (
        MockReply(f"{markup} {api_key} {server.url}")
        if request.body["model"] == "m"
        else build_error_response(400, "gpu.lan:8000 said <b>no")
    )
    suite = {"name": markup, "cases": [{"id": markup, "prompt": markup, "equals": markup}]}
    result_index = wait_for_results(
        start_job(suite, [{"model": "lab:m", "label": markup, "system": markup}, "lab:other"])
    )
    report = export_results(result_index, parse_suite(suite), "html", get_private_strings(workspace)).decode()
    tag_and_attribute_names = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tag_and_attribute_names.extend([tag, *dict(attributes)])
    parser.feed(report)
    assert not {"script", "img", "src", "href", "link"} & set(tag_and_attribute_names)
    assert "&lt;script&gt;" in report and "default-src 'none'" in report
    assert not [text for text in (api_key, "127.0.0.1", "gpu.lan") if text in report]


def test_report_has_the_summary_the_setup_and_each_answer(workspace, server, start_job, wait_for_results):
    server.respond = respond_as_mock_model
    cases = [{"prompt": "Australia?", "contains": "Canberra"}, {"prompt": "Multiply", "tools": ["multiply"]}]
    suite = {"system": "It's private.", "extra_body": {"token": "hunter2"}, "cases": cases}
    result_index = wait_for_results(
        start_job(suite, ["lab:accurate", {"model": "lab:inaccurate", "temperature": 1}], repeat=2)
    )
    report = export_results(result_index, parse_suite(suite), "html", ["It's private"]).decode()
    for expected_text in (
        "2 cases × 2 columns × 2 repeats · made with Turnscope",
        '<i style="width:100.0%">',
        "<h2>Case by case</h2>",
        "System message: [hidden].",
        "<code>multiply({&#34;a&#34;: 123, &#34;b&#34;: 74})</code>",
        "✗ Contains. Missing: &#34;Canberra&#34;.",
    ):
        assert expected_text in report
    assert (report.count('<span class="passed">'), report.count('<span class="failed">')) == (2, 2)
    assert "hunter2" not in report


def test_a_workbook_has_the_cells_and_the_summary(server, start_job, wait_for_results):
    suite = {"cases": [{"prompt": "a", "contains": "hello"}]}
    result_index = wait_for_results(start_job(suite))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(export_results(result_index, parse_suite(suite), "xlsx", [])))
    cell_row, summary_row = (
        dict(zip(*workbook.get_sheet_by_name(sheet_name, load_merged_cells=False).to_python(), strict=True))
        for sheet_name in ("Cells", "Summary")
    )
    assert (cell_row["text"], cell_row["passed"], cell_row["cost"], summary_row["pass_rate"]) == (
        "Hello there.",
        True,
        "",
        1,
    )
    assert json.loads(export_results(result_index, parse_suite(suite), "jsonl", []))["usage"]["input_tokens"] == 10


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_repeated_idempotency_key_starts_one_job(start_job, server):
    server.respond = lambda request: MockReply("Still writing", hang=True)
    first_job, duplicate_job, other_job = (start_job({"cases": ["a"]}, idempotency_key=key) for key in "aab")
    assert first_job.id == duplicate_job.id != other_job.id
