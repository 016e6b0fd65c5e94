import json
import math

import pytest

from components.token_probabilities import format_tokens_html
from tests.support.mock_model_server import RawResponse
from tests.support.mock_openai_apis import build_delta, format_sse
from turnscope.models.spec import Settings
from turnscope.models.token_logprobs import Alternative, Token

API_KEY = "sk-test-0123456789"
LOGPROB_ENTRY = {
    "token": "Hi",
    "logprob": -0.5,
    "top_logprobs": [{"token": "Yo", "logprob": -2}, {"token": "Hi", "logprob": -0.5}],
}
EXPECTED_TOKENS = [Token("Hi", -0.5, (Alternative("Hi", -0.5), Alternative("Yo", -2)))]
RESPONSES_API_BODY = {
    "status": "completed",
    "output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi", "logprobs": [LOGPROB_ENTRY]}]}],
}
GEMINI_CANDIDATES = [{"token": "Hi", "logProbability": -0.5}, {"token": "Yo", "logProbability": -2}]
GEMINI_LOGPROBS_RESULT = {
    "chosenCandidates": GEMINI_CANDIDATES[:1],
    "topCandidates": [{"candidates": GEMINI_CANDIDATES}],
}


def build_chat_stream(text, logprobs):
    event = build_delta("stop", content=text)
    event["choices"][0]["logprobs"] = logprobs
    return format_sse(event, "[DONE]")


# The model, the response body, and the fields that the request must have.
API_CASES = {
    "chat completions": (
        "lab:m",
        build_chat_stream("Hi", {"content": [LOGPROB_ENTRY]}),
        {"logprobs": True, "top_logprobs": 2},
    ),
    "parallel arrays": (
        "lab:m",
        build_chat_stream("Hi", {"tokens": ["Hi"], "token_logprobs": [-0.5], "top_logprobs": [{"Yo": -2, "Hi": -0.5}]}),
        {"logprobs": True},
    ),
    "responses": (
        "openai:gpt-4o",
        format_sse(
            {"type": "response.output_text.delta", "delta": "Hi", "logprobs": [LOGPROB_ENTRY]},
            {"type": "response.completed", "response": RESPONSES_API_BODY},
        ),
        {"top_logprobs": 2, "include": ["message.output_text.logprobs"]},
    ),
    "responses without deltas": ("openai:gpt-4o", json.dumps(RESPONSES_API_BODY), {"top_logprobs": 2}),
    "ollama": (
        "ollama:m",
        json.dumps({"message": {"content": "Hi"}, "logprobs": [LOGPROB_ENTRY], "done": True}),
        {"logprobs": True, "top_logprobs": 2},
    ),
    "gemini": (
        "gemini:gemini-2.0-flash",
        format_sse(
            {
                "candidates": [
                    {
                        "content": {"parts": [{"text": "Hi"}]},
                        "finishReason": "STOP",
                        "logprobsResult": GEMINI_LOGPROBS_RESULT,
                    }
                ]
            }
        ),
        {"generationConfig": {"responseLogprobs": True, "logprobs": 2}},
    ),
}


@pytest.fixture(autouse=True)
def extra_providers(workspace, server, data_directory, monkeypatch):
    monkeypatch.setenv("LAB_KEY", API_KEY)
    with (data_directory / "config.toml").open("a") as config_file:
        config_file.write(
            server.format_config("gemini", "gemini") + server.format_config("authenticated", api_key_env="LAB_KEY")
        )


@pytest.mark.parametrize("case_name", API_CASES)
def test_logprobs_are_requested_and_stored(call_model, server, case_name):
    model, response_body, expected_fields = API_CASES[case_name]
    server.enqueue_replies(RawResponse(response_body))
    step = call_model(model, settings={"logprobs": 2})
    assert (step.status, step.tokens) == ("ok", EXPECTED_TOKENS)
    assert server.requests[0].body.items() >= expected_fields.items()


def test_character_split_across_tokens_is_decoded(call_model, server):
    logprob_entries = [{"token": "?", "bytes": token_bytes, "logprob": -1} for token_bytes in ([231, 140], [171])]
    server.enqueue_replies(RawResponse(build_chat_stream("猫", {"content": logprob_entries})))
    assert [token.text for token in call_model().tokens] == ["", "猫"]


def test_malformed_entries_do_not_fail_the_call(call_model, server):
    malformed_logprobs = [-math.inf, math.nan, None, "x", 10**400]
    logprob_entries = [
        1,
        {"token": 2},
        *({"token": "a", "logprob": value, "bytes": [999]} for value in malformed_logprobs),
    ]
    server.enqueue_replies(RawResponse(build_chat_stream("aaaaa", {"content": logprob_entries})))
    step = call_model()
    assert (step.status, [token.logprob for token in step.tokens]) == ("ok", [-9999, -9999, None, None, 0])


def test_tokens_that_spell_the_api_key_are_not_stored(call_model, server):
    logprob_entries = [{"token": text, "logprob": -1} for text in (API_KEY[:8], API_KEY[8:])]
    server.enqueue_replies(RawResponse(build_chat_stream("Hi", {"content": logprob_entries})))
    step = call_model("authenticated:m")
    assert not step.tokens and API_KEY[8:] not in step.attempts[0].raw_response


def test_unset_logprobs_is_absent_from_serialized_settings():
    assert "logprobs" not in Settings().model_dump_json()


def test_html_escapes_tokens_and_states_probabilities():
    html = format_tokens_html([Token("<b>\n", math.log(0.25), (Alternative("<img src=x>", math.log(0.6)),))])
    assert "<img" not in html and 'class="token low" tabindex="0">&lt;b&gt;↵' in html
    assert "25.0%" in html and "60.0%" in html
