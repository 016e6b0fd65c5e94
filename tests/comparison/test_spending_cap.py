import pytest

from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.comparison.summary import summarize_comparison

INPUT_PRICE_PER_TOKEN, OUTPUT_PRICE_PER_TOKEN = 2e-6, 10e-6


@pytest.fixture
def enable_billing(workspace, server, data_directory):
    """A function that makes the server honor max_tokens. It returns the list of amounts billed."""
    (data_directory / "config.toml").write_text(
        server.format_config() + 'prices = [{model = "m", input = 2, output = 10}]'
    )

    def enable_billing(get_token_count, **reply_fields):
        billed_costs = []

        def build_reply(request):
            token_count, max_tokens = get_token_count(request), request.body["max_tokens"]
            usage = (len(str(request.messages)) // 4, min(token_count, max_tokens))
            billed_costs.append(usage[0] * INPUT_PRICE_PER_TOKEN + usage[1] * OUTPUT_PRICE_PER_TOKEN)
            finish_reason = "length" if token_count > max_tokens else "stop"
            return MockReply("right", usage=usage, finish_reason=finish_reason, **reply_fields)

        server.respond = build_reply
        return billed_costs

    return enable_billing


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 100_000}, {"max_tokens": 900}])
def test_cost_approaches_the_cap_and_never_exceeds_it(enable_billing, start_job, wait_for_results, settings):
    billed_costs = enable_billing(lambda request: 5 if request.messages[-1]["content"] == "0" else 800)
    suite = settings | {"contains": "right", "cases": [*map(str, range(20))]}
    result_index = wait_for_results(job := start_job(suite, max_cost=0.05))
    assert 0.045 < sum(billed_costs) <= 0.05
    assert (job.status, summarize_comparison(result_index).columns[0].pass_rate) == ("stopped", 1)


def test_tool_loop_stops_at_the_cap(enable_billing, start_job, wait_for_results):
    billed_costs = enable_billing(lambda request: 1_000, calls=[("add", {"a": 1, "b": 2})])
    result_index = wait_for_results(start_job({"tools": ["add"], "contains": "3", "cases": ["a"]}, max_cost=0.03))
    assert 0.02 < sum(billed_costs) <= 0.03
    assert [entry.outcome for entry in result_index.cells.values()] == ["unfinished"]


def test_reply_truncated_by_the_cap_resumes_and_one_truncated_by_max_tokens_fails(enable_billing, run_compare):
    enable_billing(lambda request: 500)
    suite = {"contains": "right", "cases": [{"prompt": "a", "max_tokens": 100}, "b"]}
    assert [row["passed"] for row in run_compare(suite, "--max-cost=0.003").rows] == [False]
    assert [row["passed"] for row in run_compare(suite, "--max-cost=0.01").rows] == [False, True]


def test_default_output_limit_doubles_while_the_cap_covers_it(enable_billing, run_compare, server):
    enable_billing(lambda request: 10_000)
    assert run_compare({"contains": "right", "cases": ["a"]}, "--max-cost=5").exit_code == 0
    assert [request.body["max_tokens"] for request in server.requests] == [8_192, 16_384]


def test_extra_body_cannot_override_the_limit(enable_billing, run_compare, server):
    (row,) = run_compare({"extra_body": {"n": 50}, "cases": ["a"]}, "--max-cost=1").rows
    assert ("extra_body sets n" in row["error"], server.requests) == (True, [])


@pytest.mark.parametrize(
    ("error_message", "expected_limits", "expected_outcome"),
    [("max_tokens is too large", [8_192, 4_096], "passed"), ("Bad role", [8_192], "provider error")],
)
def test_rejected_default_limit_is_halved(
    enable_billing, run_compare, server, error_message, expected_limits, expected_outcome
):
    server.respond = lambda request: (
        build_error_response(400, error_message) if request.body["max_tokens"] > 4_096 else MockReply("right")
    )
    (row,) = run_compare({"contains": "right", "cases": ["a"]}, "--max-cost=5").rows
    assert row["outcome"] == expected_outcome
    assert [request.body["max_tokens"] for request in server.requests] == expected_limits


def test_resumed_job_counts_its_earlier_embeddings(run_compare, server, data_directory):
    prices_toml = '[{model = "m", input = 0, output = 0}, {model = "e", input = 1000, output = 0}]'
    (data_directory / "config.toml").write_text(f"{server.format_config()}prices = {prices_toml}")
    server.respond = lambda request: MockReply("right")
    suite = {"embedder": "lab:e", "close_to": "right", "cases": [*"abcde"]}
    row_counts = [len(run_compare(suite, "--max-cost=0.04").rows) for _ in range(2)]
    assert row_counts == [2, 2]


def test_automatic_output_limit_is_never_dropped_under_a_cap(enable_billing, run_compare, server):
    server.respond = lambda request: build_error_response(400, "max_tokens is too large")
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    run_compare({"cases": [{"text": "Ines called.", "schema": schema}]}, "--max-cost=50")
    assert server.requests and all("max_tokens" in request.body for request in server.requests)


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 20}])
@pytest.mark.parametrize("chunks", [["word "] * 150, ["one two three "] * 50, ["字"] * 150])
def test_stream_that_ignores_its_limit_is_closed_at_the_cap(
    enable_billing, server, start_job, wait_for_results, settings, chunks
):
    server.respond = lambda request: MockReply(chunks, hang=True)
    result_index = wait_for_results(
        job := start_job(settings | {"cases": [*"ab"]}, max_cost=100 * OUTPUT_PRICE_PER_TOKEN)
    )
    (request,) = server.requests
    wait_until(request.client_disconnected.is_set)
    assert (job.status, result_index.done_count) == ("stopped", 0)
    assert "ignores max_tokens" in result_index.cells[0, 0, 0].run.error


@pytest.mark.parametrize(
    ("chunks", "expected_row_count", "expected_request_count"),
    [([*"right", *"." * 95], 19, 19), (["right "] * 100, 14, 15)],
    ids=["one byte a token", "six bytes a token"],
)
def test_stream_that_ignores_its_limit_completes_while_the_cap_covers_it(
    enable_billing, run_compare, server, chunks, expected_row_count, expected_request_count
):
    # The cap counts each byte of an open stream as a token. A stream that it cannot cover stays open here, because
    # one that arrives in a single read is complete before it can be closed.
    server.respond = lambda request: MockReply(chunks, usage=(5, 100), hang=len(server.requests) > expected_row_count)
    rows = run_compare({"max_tokens": 20, "contains": "right", "cases": [*map(str, range(30))]}, "--max-cost=0.02").rows
    assert [row["passed"] for row in rows] == [True] * expected_row_count
    assert len(server.requests) == expected_request_count
    cost_per_request = 5 * INPUT_PRICE_PER_TOKEN + 100 * OUTPUT_PRICE_PER_TOKEN  # also billed for a closed stream
    assert [row["cost"] for row in rows] == pytest.approx([cost_per_request] * expected_row_count)
    assert len(server.requests) * cost_per_request <= 0.02


def test_closed_stream_counts_every_received_token_after_a_resume(enable_billing, run_compare, server):
    server.respond = lambda request: MockReply(["word " * 300], hang=True)
    suite = {"max_tokens": 20, "cases": ["a"]}
    run_compare(suite, f"--max-cost={100 * OUTPUT_PRICE_PER_TOKEN}")
    result = run_compare(suite, f"--max-cost={300 * OUTPUT_PRICE_PER_TOKEN}")
    assert len(server.requests) == 1
    assert "Up to $0.00301 is spent" in result.stderr


def test_server_that_ignored_its_limit_gets_no_further_unstreamed_call(enable_billing, run_compare, server):
    server.respond = lambda request: MockReply("right", usage=(5, 100))
    rows = run_compare({"max_tokens": 20, "stream": False, "cases": [*"abc"]}, "--max-cost=1").rows
    assert len(server.requests) == 1 and "Set stream to true" in rows[-1]["error"]


def test_stream_that_ends_at_max_tokens_is_not_closed(enable_billing, run_compare, server):
    server.respond = lambda request: MockReply(["wrong "] * 100, usage=(5, 100), finish_reason="length")
    (row,) = run_compare({"max_tokens": 100, "contains": "right", "cases": ["a"]}, "--max-cost=0.0011").rows
    assert (row["status"], row["passed"]) == ("cut_off", False)


def test_judge_is_retried_when_its_default_limit_is_rejected(enable_billing, run_compare, server):
    server.enqueue_replies(
        "Hi", build_error_response(400, "max_tokens is too large"), '{"reason": "It greets.", "meets_rubric": true}'
    )
    (row,) = run_compare({"judge": "lab:m", "rubric": "Greets.", "cases": ["a"]}, "--max-cost=5").rows
    assert (row["passed"], server.requests[-1].body["max_tokens"]) == (True, 4_096)
