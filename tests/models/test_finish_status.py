"""Only a complete response has the status `ok`, and every error message says what to do next."""

import gzip
import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.loop_clock import suspend_timers
from tests.support.mock_model_server import MockReply, RawResponse, build_error_response
from tests.support.mock_openai_apis import build_delta, format_sse
from tests.support.polling import wait_until
from turnscope.models import http_client

FOR_EACH_PROVIDER = pytest.mark.parametrize("model", ["lab:m", "openai:m", "azure:m", "deepseek:m", "ollama:m"])


@FOR_EACH_PROVIDER
@pytest.mark.parametrize("stream", [True, False])
def test_a_complete_response_is_ok(call_model, server, model, stream):
    server.enqueue_replies(MockReply("It is 54.", reasoning="Nine sixes."))
    step = call_model(model, settings={"stream": stream})
    assert (step.status, step.text, step.reasoning) == ("ok", "It is 54.", "Nine sixes.")
    assert (step.usage.input_tokens, step.usage.output_tokens, step.served_model) == (10, 5, "m")
    assert server.requests[0].body["stream"] is stream


@FOR_EACH_PROVIDER
@pytest.mark.parametrize(("finish_reason", "expected_message"), [(None, "stream stopped"), ("length", "token limit")])
def test_a_truncated_response_is_cut_off_and_keeps_its_text(call_model, server, model, finish_reason, expected_message):
    server.enqueue_replies(MockReply("The first half", finish_reason=finish_reason))
    step = call_model(model)
    assert (step.status, step.text) == ("cut_off", "The first half")
    assert expected_message in step.error


@FOR_EACH_PROVIDER
def test_a_well_formed_blank_response_is_empty(call_model, server, model):
    server.enqueue_replies(MockReply(" \n"))
    step = call_model(model)
    assert step.status == "empty"
    assert "context size" in step.error


def test_a_token_limit_reached_during_reasoning_keeps_the_reasoning(call_model, server):
    server.model_details["capabilities"].append("thinking")
    server.enqueue_replies(MockReply(reasoning="Let me see", finish_reason="length"))
    step = call_model("ollama:m")
    assert (step.status, step.reasoning, server.requests[0].body["think"]) == ("cut_off", "Let me see", True)
    assert "before any answer" in step.error


@pytest.mark.parametrize(
    "error_event",
    [
        'error: {"code": 500, "message": "slot unavailable"}\n\n',
        'event: error\ndata: {"message": "slot unavailable"}\n\n',
        "event: error\ndata: slot unavailable\n\n",
        format_sse({"error": {"message": "slot unavailable"}}),
        format_sse({"error": "slot unavailable"}),
        format_sse({"object": "error", "message": "slot unavailable"}),
        format_sse(build_delta("error") | {"error": {"message": "slot unavailable"}}),
        '{"error": {"message": "slot unavailable"}}\n',
    ],
)
def test_an_error_event_in_a_200_stream_fails_with_the_server_message(call_model, server, error_event):
    server.enqueue_replies(
        RawResponse(format_sse(build_delta(content="So far")) + error_event + format_sse(build_delta("stop"), "[DONE]"))
    )
    step = call_model()
    assert (step.status, step.text, len(server.requests)) == ("error", "So far", 1)
    assert step.error.endswith("slot unavailable")


def test_responses_and_ollama_streams_report_error_events(call_model, server):
    failed_response = {"status": "failed", "error": {"message": "Overload"}, "output": []}
    server.enqueue_replies(
        RawResponse(
            format_sse(
                {"type": "response.output_text.delta", "delta": "So"},
                {"type": "response.failed", "response": failed_response},
            )
        ),
        RawResponse('{"message": {"content": "So"}, "done": false}\n{"error": "Overload"}\n'),
    )
    for model in ("openai:m", "ollama:m"):
        step = call_model(model)
        assert (step.status, step.text, step.error[-8:]) == ("error", "So", "Overload")


@pytest.mark.parametrize(
    ("finish_reason", "expected_status"),
    [("error", "error"), ("insufficient_system_resource", "error"), ("content_filter", "refused")],
)
def test_only_allowlisted_finish_reasons_are_successful(call_model, server, finish_reason, expected_status):
    server.enqueue_replies(RawResponse(format_sse(build_delta(content="Part"), build_delta(finish_reason), "[DONE]")))
    assert call_model().status == expected_status


def test_a_refusal_keeps_its_text(call_model, server):
    server.enqueue_replies(
        RawResponse(
            format_sse(build_delta(refusal="I cannot "), build_delta(refusal="do that."), build_delta("stop"), "[DONE]")
        )
    )
    step = call_model()
    assert (step.status, step.error) == ("refused", "I cannot do that.")


def test_a_repeated_finish_reason_and_running_usage_count_once(call_model, server):
    usage_fields = [{"usage": {"prompt_tokens": 10, "completion_tokens": token_count}} for token_count in (1, 2, 3)]
    event_without_delta = {"model": "m", "choices": [{"finish_reason": "length"}]}
    server.enqueue_replies(
        RawResponse(
            format_sse(
                build_delta(content="a") | usage_fields[0],
                build_delta("length") | usage_fields[1],
                event_without_delta | usage_fields[2],
                build_delta("stop"),
            )
        )
    )
    step = call_model()
    assert (step.status, step.finish_reason, step.served_model) == ("cut_off", "length", "m")
    assert (step.usage.input_tokens, step.usage.output_tokens) == (10, 3)


def test_usage_is_requested_and_is_none_when_not_reported(call_model, server):
    server.enqueue_replies(MockReply("Hi", usage=None))
    step = call_model("deepseek:deepseek-flash")
    assert server.requests[0].body["stream_options"] == {"include_usage": True}
    assert (step.usage.input_tokens, step.usage.output_tokens, step.cost) == (None, None, None)


def test_a_dropped_connection_keeps_the_text_and_is_not_retried(call_model, server):
    server.enqueue_replies(RawResponse(format_sse(build_delta(content="Half")), drop_connection=True))
    step = call_model()
    assert (step.status, step.text, len(server.requests)) == ("error", "Half", 1)


def test_a_malformed_event_is_never_skipped(call_model, server):
    server.enqueue_replies(
        RawResponse(
            format_sse(
                build_delta(content="1"), '{"choices": [{"del', build_delta(content="3"), build_delta("stop"), "[DONE]"
            )
        )
    )
    assert call_model().status == "error"
    server.enqueue_replies(
        RawResponse('{"message": {"content": "1"}}\n{"message": {"content": "2\n{"message": {}, "done": true}\n')
    )
    assert call_model("ollama:m").status == "error"


@pytest.mark.parametrize(
    ("reply", "expected_advice"),
    [
        (build_error_response(401, "Incorrect API key"), "Set a valid one"),
        (build_error_response(402, "Insufficient Balance"), "Add credit"),
        (build_error_response(429, "Check your plan", code="insufficient_quota"), "Add credit"),
        (build_error_response(429, "Slow down", {"Retry-After": "300"}), "rate limit"),
        (build_error_response(404, "The model `x` does not exist"), "does not know this model"),
        (
            build_error_response(400, "the request exceeds the available context size"),
            "longer than the model's context",
        ),
        (
            build_error_response(500, "This model's maximum context length is 8 tokens"),
            "longer than the model's context",
        ),
        (RawResponse("<!doctype html><p>Sign in</p>", content_type="text/html"), "web page, not an API"),
        (RawResponse("<html>Not found</html>", 404, "text/html"), "web page, not an API"),
        (RawResponse(": keep-alive\n\n"), "without sending a reply"),
        (RawResponse("OK", content_type="text/plain"), "not a chat reply"),
        (RawResponse('{"hello": "world"}', content_type="application/json"), "not a chat reply"),
    ],
)
def test_non_retryable_error_is_actionable_and_is_not_retried(call_model, server, reply, expected_advice):
    server.enqueue_replies(reply)
    step = call_model()
    assert (step.status, len(server.requests)) == ("error", 1)
    assert expected_advice in step.error
    if reply.body.startswith('{"error"'):
        assert json.loads(reply.body)["error"]["message"] in step.error


def test_a_connection_error_does_not_reveal_the_address(call_model, data_directory):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        (data_directory / "config.toml").write_text(
            f'[providers.lab]\nkind = "compatible"\nbase_url = "http://{address}/v1"'
        )
        error = call_model().error
    assert "nothing is listening" in error
    assert address not in error


def test_retries_are_recorded_follow_retry_after_and_are_excluded_from_latency(call_model, server):
    server.enqueue_replies(
        build_error_response(429, "Slow down", {"Retry-After": "0.3"}),
        build_error_response(503, "Busy", {"Retry-After": "0"}),
        "Done",
    )
    step = call_model()
    assert [(attempt.http_status, attempt.retry_delay_seconds) for attempt in step.attempts] == [
        (429, 0.3),
        (503, 0),
        (200, None),
    ]
    assert "Slow down" in step.attempts[0].raw_response
    assert server.requests[1].received_at - server.requests[0].received_at >= 0.3
    assert step.first_token_seconds <= step.total_seconds == step.attempts[-1].seconds


def test_a_stale_pooled_connection_is_reopened_but_a_closed_new_one_fails(call_model, server, monkeypatch):
    monkeypatch.setattr(http_client, "STALE_CONNECTION_SECONDS", math.inf)
    monkeypatch.setattr(http_client, "DRAIN_TIMEOUT_SECONDS", None)
    server.enqueue_replies(None, "First", None, "Second")
    steps = [call_model(settings={"retries": 0}) for _ in range(3)]
    assert [(step.status, step.text, len(step.attempts)) for step in steps] == [
        ("error", "", 1),
        ("ok", "First", 1),
        ("ok", "Second", 1),
    ]


def test_retries_are_bounded(call_model, server):
    server.respond = lambda request: build_error_response(503, "Busy", {"Retry-After": "0"})
    assert (call_model(settings={"retries": 1}).status, len(server.requests)) == ("error", 2)


def test_keep_alives_do_not_extend_the_timeout(call_model, server, workspace):
    server.enqueue_replies(
        RawResponse([format_sse(build_delta(content="So"))] + [": keep-alive\n\n"] * 2000, chunk_interval=0.02)
    )
    with ThreadPoolExecutor(1) as executor, suspend_timers():
        step_future = executor.submit(call_model, settings={"timeout": 0.2})
        wait_until(lambda: any(step.text for run in workspace.worker.list_active_runs() for step in run.steps))
    step = step_future.result()
    assert (step.status, step.text) == ("error", "So")
    assert "timed out" in step.error
    assert server.requests[0].client_disconnected.wait(10)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_server_that_ignores_streaming_still_answers(call_model, server, indent):
    response = {"choices": [{"message": {"content": "Complete"}, "finish_reason": "stop"}]}
    server.enqueue_replies(RawResponse(json.dumps(response, indent=indent), content_type="application/json"))
    step = call_model()
    assert (step.status, step.text) == ("ok", "Complete")


def test_text_survives_any_chunk_boundaries_and_unicode_line_breaks(call_model, server):
    surrogate_events = format_sse(*(json.dumps(build_delta(content=surrogate)) for surrogate in ("\ud83d", "\ude00")))
    body = (
        (format_sse(build_delta(content="好\u0085\u2028")) + surrogate_events + format_sse(build_delta("stop")))
        .replace("\n", "\r\n")
        .encode()
    )
    server.enqueue_replies(
        RawResponse([body[offset : offset + 7] for offset in range(0, len(body), 7)], chunk_interval=0.001),
        MockReply(["a\u0085b"]),
    )
    assert call_model().text == "好\u0085\u2028😀"
    assert call_model("ollama:m").text == "a\u0085b"


def test_an_event_may_span_lines_and_a_stream_may_be_compressed(call_model, server):
    event_text = "".join(
        f"data: {line}\n" for line in json.dumps(build_delta("stop", content="Yes"), indent=1).splitlines()
    )
    server.enqueue_replies(RawResponse(gzip.compress(f"{event_text}\n".encode()), headers={"Content-Encoding": "gzip"}))
    step = call_model()
    assert (step.status, step.text) == ("ok", "Yes")


def test_a_final_summary_event_duplicates_no_text_and_loses_no_usage(call_model, server):
    summary_event = {"choices": [{"delta": {}, "message": {"content": "Yes"}, "finish_reason": "stop"}]}
    first_event = build_delta(content="Yes") | {"usage": {"prompt_tokens": 10, "completion_tokens": 0}}
    server.enqueue_replies(RawResponse(format_sse(first_event, summary_event | {"usage": {"completion_tokens": 1}})))
    step = call_model()
    assert (step.text, step.usage.input_tokens, step.usage.output_tokens) == ("Yes", 10, 1)


def test_a_reply_ends_with_its_last_event_though_the_connection_stays_open(call_model, server):
    server.enqueue_replies(RawResponse(['{"message": {"content": "Yes"}, "done": true}\n', "\n"], chunk_interval=60))
    assert call_model("ollama:m", settings={"timeout": 20}).status == "ok"


@FOR_EACH_PROVIDER
def test_a_lone_surrogate_in_the_request_is_stored_as_it_was_sent(call_model, server, model):
    step = call_model(model, "Hi \ud83d")
    assert (step.status, step.messages[0].text, step.request_text) == (
        "ok",
        "Hi ?",
        server.requests[0].raw_body.decode(),
    )


def test_a_lone_surrogate_in_the_response_is_replaced(call_model, server):
    server.enqueue_replies(
        RawResponse(
            format_sse(json.dumps(build_delta("stop", content="a\ud83d", refusal="No\ud83d") | {"model": "\ud83d"}))
        )
    )
    step = call_model()
    assert (step.status, step.text, step.error) == ("refused", "a\ufffd", "No?")
