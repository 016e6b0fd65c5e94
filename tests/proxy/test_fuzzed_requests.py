"""A mutated request gets a reply or HTTP 400 on every route, and its call is stored and can be replayed."""

import json

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.proxy.clients import TIMEOUT_SECONDS, send_post_request
from tests.request_parsing.json_mutation import mutate_json
from tests.request_parsing.test_request_parsing import REQUEST_BODY_BY_API
from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.json_values import MAX_NESTING_DEPTH
from turnscope.proxy.operations import OPERATIONS
from turnscope.proxy.replay import load_replay
from turnscope.recordings.file_format import export_recording

REQUEST_STRATEGY = st.sampled_from(
    [path for path, operation in OPERATIONS.items() if not operation.is_embeddings]
).flatmap(
    lambda path: st.tuples(st.just(path), mutate_json(REQUEST_BODY_BY_API[OPERATIONS[path].api] | {"model": "m"}))
)


@pytest.mark.parametrize("kind", [None, "openai", "anthropic", "gemini", "ollama"])
def test_mutated_request_is_answered_and_stored(start_endpoint, server, data_directory, kind):
    (data_directory / "config.toml").write_text(server.format_config("target", kind or "compatible"))
    if not kind:  # the mock server cannot reply to a malformed body
        server.respond = lambda request: build_error_response(400, "No")
    proxy = start_endpoint(model=kind and "target:m")

    @settings(max_examples=25)
    @given(REQUEST_STRATEGY)
    def send_request(request):
        path, body = request
        assert client.post(path, json=body).status_code in (200, 400)

    with httpx.Client(base_url=proxy.environment["OPENAI_BASE_URL"], timeout=TIMEOUT_SECONDS) as client:
        send_request()
    proxy.load_runs()
    recorder = proxy.endpoint.recorder
    replay = load_replay(proxy.workspace, export_recording(proxy.workspace, recorder.job.id))
    assert (recorder.error, len(replay.unused_calls)) == (None, recorder.call_count)


@pytest.mark.parametrize("kind", ["anthropic", "gemini"])
def test_invalid_schema_is_rejected_before_it_is_rewritten(start_endpoint, server, data_directory, kind):
    (data_directory / "config.toml").write_text(server.format_config("target", kind))
    url = start_endpoint(model="target:m").environment["OLLAMA_HOST"]
    response = send_post_request(
        f"{url}/api/chat", json=REQUEST_BODY_BY_API["ollama"] | {"format": {"properties": ["city"]}}
    )
    assert (response.status_code, server.requests) == (400, [])
    assert "the schema of the response format" in response.text


@pytest.mark.parametrize("inputs", [["a", "b"], [[1, 2], [3]]])
def test_forwarded_embeddings_call_can_be_exported_and_replayed(start_endpoint, server, workspace, inputs):
    def request_embeddings(proxy):
        url = f"{proxy.environment['OPENAI_BASE_URL']}/embeddings"
        return send_post_request(url, content=json.dumps({"model": "e", "input": inputs})).json()

    server.embed = lambda value: [1.0]
    expected_response = request_embeddings(proxy := start_endpoint())
    (run,) = proxy.load_runs()
    replay = load_replay(workspace, export_recording(workspace, run.job))
    assert (
        request_embeddings(start_endpoint(replay=replay)) == expected_response == {"data": [{"embedding": [1.0]}] * 2}
    )
    assert len(server.other_requests) == 1


def build_nested_value(depth):
    return json.loads('{"a":' * depth + '"\\"[{"' + "}" * depth)


@pytest.mark.parametrize("model", [None, "lab:m"])
def test_request_at_any_depth_is_refused_or_can_be_replayed(start_endpoint, server, workspace, model):
    def send_requests(proxy):
        responses = []
        with httpx.Client(base_url=proxy.environment["OPENAI_BASE_URL"], timeout=TIMEOUT_SECONDS) as client:
            for depth in (MAX_NESTING_DEPTH - 1, MAX_NESTING_DEPTH, 197, 250):
                arguments = json.dumps(build_nested_value(depth))
                call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
                history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c"}]
                body = {"model": "m", "messages": history, "metadata": build_nested_value(depth)}
                server.enqueue_replies(MockReply(calls=[("f", build_nested_value(196))]))
                responses.append(client.post("/chat/completions", json=body))
        return [(response.status_code, response.text) for response in responses]

    expected_responses = send_requests(proxy := start_endpoint(model=model))
    assert [status for status, _ in expected_responses] == ([200, 400, 400, 400] if model else [200] * 4)
    assert all("over 100 levels" in text for status, text in expected_responses if status == 400)
    replay = load_replay(workspace, export_recording(workspace, proxy.load_runs()[0].job))
    assert send_requests(start_endpoint(replay=replay)) == expected_responses
