import json

import anthropic
import ollama
import openai
import pytest
import tiktoken

from tests.proxy.clients import (
    ADD_TOOL_DEFINITION,
    TOOL_LOOPS,
    USER_MESSAGE,
    create_openai_client,
    request_reply,
    run_chat_completions,
)
from tests.proxy.programs import PROGRAM_KEY
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.mock_native_apis import create_signature
from turnscope.models.spec import ModelSpec


@pytest.mark.parametrize("is_streaming", [False, True])
@pytest.mark.parametrize("run_tool_loop", TOOL_LOOPS)
def test_sdk_runs_a_tool_loop_on_another_api(start_endpoint, server, run_tool_loop, is_streaming):
    proxy = start_endpoint(model="lab:m")
    server.enqueue_replies(MockReply(reasoning="Let me see.", calls=[("add", {"a": 1})]), "It is 3.")
    assert run_tool_loop(proxy.environment, is_streaming) == ({"a": 1}, "It is 3.")
    request = server.requests[1]
    assert (request.body["model"], request.body["tools"][0]["function"]) == ("m", ADD_TOOL_DEFINITION)
    assert [message["role"] for message in request.messages] == ["user", "assistant", "tool"]
    assert PROGRAM_KEY not in str(request.headers)
    (run,) = proxy.load_runs()
    assert [message.text for message in run.messages] == ["Add them.", "", "3", "It is 3."]
    assert [step.kind for step in run.steps] == ["chain", "model", "tool", "chain", "model"]


def test_signed_reasoning_returns_to_the_provider(start_endpoint, server, workspace):
    with (workspace.data_directory / "config.toml").open("a") as config_file:
        config_file.write(server.format_config("google", "gemini"))
    server.enqueue_replies(MockReply(calls=[("add", {"a": 1})]), "It is 3.")
    run_chat_completions(start_endpoint(model="google:m").environment, is_streaming=False)
    signature = server.requests[1].messages[1]["parts"][0]["thoughtSignature"]
    assert signature == create_signature("m")


@pytest.mark.parametrize(
    ("options", "expected_message"), [({"n": 2}, "`n`"), ({"frequency_penalty": 1}, "`frequency_penalty`")]
)
def test_error_names_an_untranslatable_option(start_endpoint, server, options, expected_message):
    with pytest.raises(openai.BadRequestError, match=expected_message):
        request_reply(create_openai_client(start_endpoint(model="openai:m").environment), "Hi", **options)
    assert not server.requests


def test_settings_reach_the_model(start_endpoint, server):
    client = create_openai_client(start_endpoint(model="ollama:m").environment)
    request_reply(
        client, "Hi", temperature=0.5, max_tokens=9, presence_penalty=1, response_format={"type": "json_object"}
    )
    body = server.requests[0].body
    assert body["options"].items() >= {"temperature": 0.5, "num_predict": 9, "presence_penalty": 1}.items()
    assert body["format"] == "json"


def test_provider_error_keeps_its_status_and_is_not_retried(start_endpoint, server):
    proxy = start_endpoint(model="lab:m")
    server.enqueue_replies(build_error_response(429, "Slow down", {"Retry-After": "7"}))
    client = anthropic.Anthropic(base_url=proxy.environment["ANTHROPIC_BASE_URL"], api_key="a", max_retries=0)
    with pytest.raises(anthropic.RateLimitError, match="Slow down") as error_info:
        client.messages.create(model="claude", max_tokens=5, messages=[USER_MESSAGE])
    assert (error_info.value.response.headers["retry-after"], len(server.requests)) == ("7", 1)


def test_token_limit_is_a_finish_reason(start_endpoint, server):
    server.enqueue_replies(MockReply("Once upon", finish_reason="length"))
    response = create_openai_client(start_endpoint(model="lab:m").environment).responses.create(model="x", input="Hi")
    assert (response.output_text, response.incomplete_details.reason) == ("Once upon", "max_output_tokens")


@pytest.mark.parametrize("run_tool_loop", TOOL_LOOPS)
def test_incomplete_stream_raises_in_the_program(start_endpoint, server, run_tool_loop):
    server.enqueue_replies(MockReply("Once upon", finish_reason=None))
    with pytest.raises((openai.APIError, anthropic.APIError, ollama.ResponseError), match="finish reason"):
        run_tool_loop(start_endpoint(model="lab:m").environment, is_streaming=True)


def test_embeddings_are_translated_and_recorded(start_endpoint, server):
    proxy = start_endpoint(model="lab:m", embedding_model="ollama:e")
    response = create_openai_client(proxy.environment).embeddings.create(
        model="text-embedding-3-small", input=["a", "b"]
    )
    assert [item.embedding for item in response.data] == [server.embed("a"), server.embed("b")]
    assert ollama.Client(proxy.environment["OLLAMA_HOST"]).embed("x", "c").embeddings == [server.embed("c")]
    assert [run.messages[-1].text for run in proxy.load_runs()] == ["2 embeddings", "1 embedding"]


def test_token_ids_are_decoded_for_the_embedding_model(start_endpoint, server, monkeypatch):
    ranks = {bytes([value]): value for value in range(256)}
    encoding = tiktoken.Encoding("bytes", pat_str=".", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "cl100k_base", encoding)
    client = create_openai_client(start_endpoint(model="lab:m", embedding_model="ollama:e").environment)
    for inputs, texts in [([list(b"ab"), list("é".encode())], ["ab", "é"]), (list(b"ab"), ["ab"])]:
        response = client.embeddings.create(model="text-embedding-3-small", input=inputs)
        assert [item.embedding for item in response.data] == list(map(server.embed, texts))
    for inputs in ([[999]], [[-1]], [["a"]]):
        with pytest.raises(openai.BadRequestError, match="token ID"):
            client.embeddings.create(model="text-embedding-3-small", input=inputs)


def test_embedding_model_is_downloaded_at_its_first_call(start_endpoint, server, monkeypatch):
    downloaded_names = []
    monkeypatch.setattr(
        ModelSpec, "needs_download", property(lambda spec: spec.model == "e" and spec.name not in downloaded_names)
    )
    proxy = start_endpoint(
        model="lab:m", embedding_model="ollama:e", download_models=lambda specs: downloaded_names.append(specs[0].name)
    )
    request_reply(client := create_openai_client(proxy.environment), "Hi")
    assert not downloaded_names
    assert client.embeddings.create(model="x", input="a").data[0].embedding == server.embed("a")
    assert downloaded_names == ["ollama:e"]


def test_error_names_an_unknown_operation(start_endpoint):
    with pytest.raises(ollama.ResponseError, match="POST /api/generate"):
        ollama.Client(start_endpoint(model="lab:m").environment["OLLAMA_HOST"]).generate("x", "Hi")


def test_text_streams_before_the_reply_ends_and_a_disconnect_stops_the_model(start_endpoint, server):
    server.enqueue_replies(MockReply("Once", hang=True))
    client = create_openai_client(start_endpoint(model="lab:m").environment)
    with client.chat.completions.create(model="x", messages=[USER_MESSAGE], stream=True) as stream:
        assert next(text for chunk in stream if (text := chunk.choices[0].delta.content)) == "Once"
    assert server.requests[0].client_disconnected.wait(20)


@pytest.mark.parametrize(
    ("kind", "expected_field"), [("openai", "dimensions"), ("ollama", "dimensions"), ("gemini", "outputDimensionality")]
)
def test_embedding_dimensions_are_sent_and_verified(start_endpoint, server, data_directory, kind, expected_field):
    (data_directory / "config.toml").write_text(server.format_config("target", kind))
    embeddings = create_openai_client(start_endpoint(embedding_model="target:e").environment).embeddings
    assert len(embeddings.create(model="x", input="a", dimensions=26).data[0].embedding) == 26
    assert f'"{expected_field}": 26' in json.dumps(server.other_requests[-1].body)
    with pytest.raises(openai.BadRequestError, match="ignored `dimensions` = 8, and returned 26"):
        embeddings.create(model="x", input="a", dimensions=8)
