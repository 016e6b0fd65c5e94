"""Presets, custom headers, and the response and error formats of particular vendors."""

import pytest
from langchain_core.messages import HumanMessage, ToolMessage

from tests.models.test_tool_calls import build_tool_definition
from tests.support.mock_model_server import MockReply, RawResponse, build_error_response, build_json_response
from tests.support.mock_openai_apis import build_delta, format_sse
from turnscope.errors import UserError
from turnscope.inspection.snippets import curl, langchain_script
from turnscope.models import config, error_classification
from turnscope.models.protocols import CHAT_COMPLETIONS
from turnscope.models.providers.presets import PRESETS

TOOL_DEFINITIONS = [build_tool_definition("f")]
TOOL_CALL = {"index": 0, "id": "call_1", "function": {"name": "f", "arguments": "{}"}}
OPAQUE_SIGNATURE = "opaque-signature"
GEMINI_SIGNATURE = {"google": {"thought_signature": OPAQUE_SIGNATURE}}
REASONING_DETAIL = {"type": "reasoning.text", "index": 0}
ENCRYPTED_DETAIL = {"type": "reasoning.encrypted", "data": OPAQUE_SIGNATURE}
GATEWAY_TOKEN, HEADER_SECRET = "gateway-token-123", "literal-secret-456"


def build_thinking_block(text, **fields):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **fields}


@pytest.mark.parametrize("preset_name", PRESETS)
def test_preset_supplies_its_base_url_and_its_api_key_env_applies_only_to_that_url(preset_name):
    provider = config.parse_provider("p", {"preset": preset_name})
    assert (provider.kind, provider.base_url) == ("compatible", PRESETS[preset_name].base_url)
    assert provider.api_key_env in (PRESETS[preset_name].key_env, PRESETS[preset_name].alternative_key_env)
    assert config.parse_provider("p", {"preset": preset_name, "base_url": "http://127.0.0.1:9"}).api_key_env is None


@pytest.mark.parametrize(
    ("provider_name", "provider_table", "expected_message"),
    [
        ("my lab", {"preset": "llama.cpp"}, "no spaces"),
        ("p", {"preset": "grok"}, "preset must be one of openrouter"),
        ("p", {"preset": "groq", "kind": "ollama"}, "compatible"),
        ("p", {"preset": "groq", "headers": "secret"}, "write a table"),
        ("p", {"preset": "groq", "headers": {"X Team": "secret"}}, "header name"),
        ("p", {"preset": "groq", "headers": {"X-Team": "secret\nHost: x"}}, "one line"),
    ],
)
def test_invalid_provider_config_raises_a_user_error(provider_name, provider_table, expected_message):
    with pytest.raises(UserError, match=expected_message) as error_info:
        config.parse_provider(provider_name, provider_table)
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize("kind", ["compatible", "azure", "ollama", "anthropic", "gemini"])
def test_custom_headers_are_sent_and_never_stored(workspace, call_model, server, data_directory, monkeypatch, kind):
    headers_toml = f'headers = {{ authorization = "Bearer ${{GATEWAY}}", X-Team = "{HEADER_SECRET}" }}'
    (data_directory / "config.toml").write_text(server.format_config("lab", kind) + headers_toml)
    assert "GATEWAY, which is not set" in call_model().error
    monkeypatch.setenv("GATEWAY", GATEWAY_TOKEN)
    server.enqueue_replies(
        build_error_response(403, f"Denied {GATEWAY_TOKEN} {HEADER_SECRET}"),
        MockReply([GATEWAY_TOKEN[:5], GATEWAY_TOKEN[5:], HEADER_SECRET]),
    )
    assert "Denied ******** ********" in call_model().error
    step = call_model()
    assert step.text == "*" * 16
    assert (server.requests[1].headers["authorization"], server.requests[1].headers["x-team"]) == (
        f"Bearer {GATEWAY_TOKEN}",
        HEADER_SECRET,
    )
    assert '"authorization: Bearer $GATEWAY"' in curl.build_command(step)
    assert '"X-Team": os.environ["HEADER_X_TEAM"]' in langchain_script.build_script(step)
    stored_bytes = b"".join(path.read_bytes() for path in data_directory.glob("turnscope.db*"))
    for secret in (GATEWAY_TOKEN, HEADER_SECRET):
        assert secret.encode() not in stored_bytes
        assert secret not in repr(step)
        assert secret in workspace.get_secrets()


@pytest.mark.parametrize(
    ("deltas", "expected_fields"),
    [
        (
            [{"tool_calls": [TOOL_CALL | {"id": "", "extra_content": GEMINI_SIGNATURE}]}],
            {"extra_content": GEMINI_SIGNATURE},
        ),
        (
            [
                {"reasoning_details": [REASONING_DETAIL | {"text": "One "}]},
                {"reasoning_details": [REASONING_DETAIL | {"text": "two", "signature": ""}]},
                {
                    "reasoning_details": [REASONING_DETAIL | {"signature": OPAQUE_SIGNATURE}, ENCRYPTED_DETAIL],
                    "tool_calls": [TOOL_CALL],
                },
            ],
            {
                "reasoning_details": [
                    REASONING_DETAIL | {"text": "One two", "signature": OPAQUE_SIGNATURE},
                    ENCRYPTED_DETAIL,
                ]
            },
        ),
        (
            [
                {"content": [build_thinking_block("One ")]},
                {
                    "content": [
                        build_thinking_block("two", signature=OPAQUE_SIGNATURE),
                        {"type": "reference", "reference_ids": [1]},
                    ]
                },
                {"tool_calls": [TOOL_CALL]},
            ],
            {"content": [build_thinking_block("One two", signature=OPAQUE_SIGNATURE)]},
        ),
    ],
)
def test_opaque_reasoning_state_is_sent_only_to_its_model(call_model, server, deltas, expected_fields):
    server.enqueue_replies(
        RawResponse(format_sse(*(build_delta(**delta) for delta in deltas), build_delta("tool_calls")))
    )
    step = call_model(tools=TOOL_DEFINITIONS)
    messages = [HumanMessage("Hi"), step.reply, ToolMessage("1", tool_call_id=step.calls[0].id)]
    message = call_model("lab:m", messages, tools=TOOL_DEFINITIONS).body["messages"][1]
    assert {name: (message | message["tool_calls"][0])[name] for name in expected_fields} == expected_fields
    assert OPAQUE_SIGNATURE not in call_model("lab:other", messages, tools=TOOL_DEFINITIONS).request_text


@pytest.mark.parametrize("is_streamed", [False, True])
def test_commentary_is_separated_from_the_final_answer(call_model, server, is_streamed):
    texts_by_phase = {"commentary": "Checking.", "final_answer": '{"a": 1}'}
    items = [{"type": "message", "phase": phase, "content": [{"text": text}]} for phase, text in texts_by_phase.items()]
    events = [
        event
        for item in items
        for event in (
            {"type": "response.output_item.added", "item": item},
            {"type": "response.output_text.delta", "delta": texts_by_phase[item["phase"]]},
        )
    ]
    final_event = {"type": "response.completed", "response": {"status": "completed", "output": items}}
    server.enqueue_replies(RawResponse(format_sse(*(events if is_streamed else ()), final_event)))
    step = call_model("openai:m")
    assert (step.text, step.reasoning) == ('{"a": 1}', "Checking.")
    history = call_model("openai:m", [HumanMessage("Hi"), step.reply, HumanMessage("More")]).body["input"]
    assert {item["phase"]: item["content"][0]["text"] for item in history[1:-1]} == texts_by_phase


@pytest.mark.parametrize(
    ("model", "event"),
    [
        ("lab:m", {"error": {"code": 429, "message": "Provider returned error", "metadata": {"raw": "Busy upstream"}}}),
        (
            "openai:m",
            {
                "type": "response.failed",
                "response": {"error": {"code": "rate_limit_exceeded", "message": "Busy upstream"}},
            },
        ),
    ],
)
def test_a_rate_limit_inside_a_200_is_retried(call_model, server, model, event):
    server.enqueue_replies(
        RawResponse(format_sse(event), headers={"Retry-After": "0"}), MockReply("A b c.", chunk_interval=0.01)
    )
    step = call_model(model)
    assert (step.status, step.text) == ("ok", "A b c.")
    assert "Busy upstream" in step.attempts[0].error


@pytest.mark.parametrize(
    ("http_status", "message", "expected_advice", "is_retryable"),
    [
        (429, "You exceeded your current quota. See /error-code#token-limit", "rate limit", True),
        (429, "You exceeded your current quota.", "Add credit", False),
        (400, "Arrearage: Access denied", "Add credit", False),
        (400, "Range of input length should be [1, 30720]", "context window", False),
        (400, "Your request exceeded model token limit: 8192", "context window", False),
        (400, "Incorrect API key provided: xa***yz.", "rejected the API key", False),
        (500, "tools param requires --jinja flag", "Restart it", False),
        (500, "image input is not supported - hint: provide the mmproj", "rejected the request", False),
        (429, "Your team has either used all available credits or reached its limit.", "Add credit", False),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000", "context window", False),
        (400, "Please reduce the length of the messages or completion.", "context window", False),
        (400, "The prompt (length 5000) is longer than the maximum model length of 4096.", "context window", False),
        (400, "data_inspection_failed: Input data may contain inappropriate content.", "filter refused", False),
        (400, "Output blocked by content filtering policy", "filter refused", False),
        (403, "This model requires moderation. Your input was flagged.", "filter refused", False),
        (400, "lab/typo is not a valid model ID", "does not know this model", False),
        (404, "No endpoints found that support tool use.", "rejected the request", False),
    ],
)
def test_vendor_error_has_an_actionable_message(http_status, message, expected_advice, is_retryable):
    error = error_classification.create_provider_error({"error": {"message": message}}, http_status)
    assert (expected_advice in str(error), getattr(error, "is_retryable", False)) == (True, is_retryable)


def test_a_rejected_generation_is_the_models_failure(call_model, server):
    server.enqueue_replies(
        build_error_response(400, "Failed", code="tool_use_failed", failed_generation="context size")
    )
    step = call_model(tools=TOOL_DEFINITIONS)
    assert (step.status, step.is_model_failure, len(step.attempts)) == ("error", True, 1)


def test_usage_includes_hidden_reasoning_cache_writes_and_the_reported_cost(call_model, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40, "cost": 0.25}
    usage["prompt_tokens_details"] = {"cache_write_tokens": 4}
    choice = {"message": {"content": "Whole."}, "finish_reason": ""}
    server.enqueue_replies(build_json_response({"choices": [choice], "usage": usage}))
    step = call_model(settings={"stream": False})
    assert (step.status, step.cost) == ("ok", 0.25)
    assert (step.usage.output_tokens, step.usage.reasoning_tokens, step.usage.cache_write_tokens) == (30, 25, 4)


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("openrouter", "openai/gpt-4o-mini"),
        ("groq", "llama-3.3-70b-versatile"),
        ("mistral", "mistral-medium-latest"),
        ("moonshot", "kimi-k2.5"),
        ("xai", "grok-4"),
    ],
)
def test_a_preset_has_published_prices(call_model, server, data_directory, preset, model):
    (data_directory / "config.toml").write_text(server.format_config(preset=preset))
    assert call_model(f"lab:{model}", settings={"stream": False}).cost > 0


def test_a_local_ollama_model_is_free_and_a_cloud_model_is_not(call_model):
    assert (call_model("ollama:m").cost, call_model("ollama:m:120b-cloud").cost) == (0, None)


def test_model_list_has_context_sizes_and_is_paginated():
    page = {"data": [{"id": "a/b", "max_context_length": 8}], "has_more": True}
    provider = config.parse_provider("p", {"preset": "mistral"})
    assert CHAT_COMPLETIONS.parse_model_list(page) == {"a/b": 8}
    assert CHAT_COMPLETIONS.get_next_models_url(provider, page).endswith("/models?after=a%2Fb")


def test_cost_is_unknown_if_usage_reports_only_the_gateway_fee(call_model, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "cost": 0, "is_byok": True}
    choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
    server.enqueue_replies(build_json_response({"choices": [choice], "usage": usage}))
    assert call_model(settings={"stream": False}).cost is None


def test_the_literal_value_of_a_public_header_is_not_masked_in_replies(monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", GATEWAY_TOKEN)
    headers = {"HTTP-Referer": "https://example.com/app", "User-Agent": "${AGENT_TOKEN}", "X-Key": HEADER_SECRET}
    assert config.parse_provider("p", {"preset": "openrouter", "headers": headers}).secrets == (
        GATEWAY_TOKEN,
        HEADER_SECRET,
    )
