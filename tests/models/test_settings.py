"""A setting is sent under the field name that the server reads, or the step records why it was omitted."""

import pytest
from langchain_core.messages import HumanMessage

from tests.models.test_tool_calls import build_tool_definition
from tests.support.mock_model_server import MockReply
from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models import structured_output
from turnscope.models.embeddings import embed_texts
from turnscope.models.model_list import get_context_size, get_model_list
from turnscope.models.spec import Settings

CITY_SCHEMA = {"title": "我的 Schema", "type": "object", "properties": {"city": {"type": "string"}}}
IMAGE_MESSAGE = HumanMessage(
    [{"type": "text", "text": "See"}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
)


@pytest.mark.parametrize(
    ("model", "expected_field"),
    [
        ("lab:m", "max_tokens"),
        ("deepseek:m", "max_tokens"),
        ("azure:m", "max_output_tokens"),
        ("openai:m", "max_output_tokens"),
        ("ollama:m", "num_predict"),
    ],
)
def test_max_tokens_is_sent_only_under_the_field_that_the_server_reads(call_model, server, model, expected_field):
    call_model(model, settings={"max_tokens": 30})
    body = server.requests[0].body
    assert {name: value for name, value in (body | body.get("options", {})).items() if value == 30} == {
        expected_field: 30
    }


def test_a_limit_that_the_server_ignores_is_marked(call_model, server):
    server.enqueue_replies(MockReply("Long", usage=(10, 500)))
    assert "500" in call_model(settings={"max_tokens": 30}).ignored_options["max_tokens"]


@pytest.mark.parametrize(
    ("model", "reasoning", "is_sent"),
    [
        ("openai:gpt-6-astra", None, False),
        ("openai:gpt-6-astra", "none", False),
        ("openai:gpt-6-luna", None, False),
        ("openai:gpt-6-luna", "none", True),
        ("openai:gpt-9-unknown", None, False),
        ("openai:gpt-4o-mini", None, True),
        ("azure:gpt-6-luna", None, False),
        ("deepseek:deepseek-flash", None, False),
        ("deepseek:deepseek-flash", "none", True),
        ("lab:gpt-5-lookalike", None, True),
    ],
)
def test_temperature_is_either_sent_or_recorded_as_ignored(call_model, server, model, reasoning, is_sent):
    step = call_model(model, settings={"temperature": 0, "reasoning": reasoning})
    assert ("temperature" in server.requests[0].body, "temperature" in step.ignored_options) == (is_sent, not is_sent)


def test_the_api_follows_the_provider_and_not_the_models_name(call_model, server):
    for model in ("openai:gpt-5.6-terra", "lab:gpt-6-codex", "azure:gpt-6-luna"):
        call_model(model, tools=[build_tool_definition("f")])
    assert [request.path for request in server.requests] == [
        "/v1/responses",
        "/v1/chat/completions",
        "/openai/v1/responses",
    ]


def test_azure_with_a_dated_version_addresses_the_deployment(call_model, server, data_directory):
    (data_directory / "config.toml").write_text(server.format_config("work", "azure", api_version="2024-10-21"))
    call_model("work:production")
    assert server.requests[0].path == "/openai/deployments/production/chat/completions?api-version=2024-10-21"
    step = call_model("work:gpt-6-luna", settings={"max_tokens": 30}, tools=[build_tool_definition("f")])
    assert (step.body["reasoning_effort"], step.body["max_completion_tokens"]) == ("none", 30)


def test_unsupported_settings_are_recorded_as_ignored(call_model):
    assert set(
        call_model("openai:gpt-4o-mini", settings={"seed": 1, "stop": "x", "reasoning": "low"}).ignored_options
    ) == {
        "seed",
        "stop",
        "reasoning",
    }
    step = call_model(
        "ollama:m", tools=[build_tool_definition("f")], tool_choice="f", strict=True, parallel_tool_calls=True
    )
    assert set(step.ignored_options) == {"tool_choice", "strict", "parallel_tool_calls"}


def test_extra_body_is_merged_into_the_request(call_model, server):
    call_model("ollama:m", settings={"seed": 3, "extra_body": {"options": {"top_k": 5}, "keep_alive": 0}})
    assert server.requests[0].body["options"] == {"seed": 3, "top_k": 5, "num_ctx": 4096}
    assert server.requests[0].body["keep_alive"] == 0


@pytest.mark.parametrize("values", [{"temperature": 3}, {"extra_body": "[1]"}, {"extra_body": "{"}, {"tempreature": 1}])
def test_an_invalid_setting_is_named_in_the_error(values):
    with pytest.raises(UserError, match=next(iter(values))):
        Settings.validate_user_input(values, "Settings")


def test_deepseek_thinking_is_disabled_for_a_forced_tool_call(call_model, server):
    step = call_model("deepseek:m", **structured_output.build_options("function_calling", CITY_SCHEMA))
    assert server.requests[0].body["thinking"] == {"type": "disabled"}
    assert "Thinking was turned off" in step.adjustments[0].message


def test_deepseek_gets_the_schema_in_the_prompt_with_json_mode(call_model, server):
    call_model("deepseek:m", **structured_output.build_options("json_schema", CITY_SCHEMA))
    assert server.requests[0].body["response_format"] == {"type": "json_object"}
    assert '"city"' in server.requests[0].messages[0]["content"]


def test_a_schema_title_is_never_sent_as_the_format_name(call_model, server):
    call_model("openai:m", **structured_output.build_options("json_schema", CITY_SCHEMA))
    assert server.requests[0].body["text"]["format"]["name"] == "answer"


@pytest.mark.parametrize(
    ("text", "expected_context_size"), [("Hi", 4096), ("word " * 7900, 16384), ("7" * 20_000, 32768)]
)
def test_ollama_num_ctx_fits_the_input_and_truncation_is_disabled(call_model, server, text, expected_context_size):
    call_model("ollama:m", text)
    body = server.requests[0].body
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (expected_context_size, False, False)


def test_input_over_the_ollama_context_size_is_rejected(call_model, server):
    step = call_model("ollama:m", "word " * 40_000)
    assert (step.status, server.requests) == ("error", [])
    assert "32,768 tokens" in step.error


def test_an_image_is_sent_to_a_vision_model_and_rejected_for_a_text_model(call_model, server):
    for model in ("lab:m", "openai:m"):
        call_model(model, [IMAGE_MESSAGE])
        assert "data:image/png;base64,AAAA" in server.requests[-1].raw_body.decode()
    assert "cannot see images" in call_model("ollama:m", [IMAGE_MESSAGE]).error


def test_cost_comes_from_the_users_price_then_the_vendors_and_is_otherwise_unknown(call_model, server, data_directory):
    server.respond = lambda request: MockReply("Hi", usage=(1000, 100))
    assert call_model("deepseek:deepseek-flash").cost > 0
    assert [call_model(model).cost for model in ("lab:deepseek-flash", "ollama:deepseek-r1:70b-cloud", "openai:m")] == [
        None
    ] * 3
    (data_directory / "config.toml").write_text(
        server.format_config() + "[providers.lab.prices]\nm = {input = 2, output = 10}"
    )
    assert call_model().cost == pytest.approx(0.003)


def test_models_are_listed_and_texts_embedded_on_either_api(workspace, server):
    server.models = ["b", "a"]
    for provider_name in ("lab", "ollama"):
        assert list(get_model_list(workspace.get_providers()[provider_name], timeout=10).context_sizes) == ["a", "b"]
        assert [
            vector[:2]
            for vector in event_loop.run_blocking(
                embed_texts(workspace.resolve_model(f"{provider_name}:e"), ["aab", "b"])
            )
        ] == [[2, 1], [0, 1]]
    assert [
        event_loop.run_blocking(get_context_size(workspace.resolve_model(model))) for model in ("lab:a", "ollama:a")
    ] == [None, 32768]


@pytest.mark.parametrize("show_response", [[], {"model_info": 1}, {"capabilities": 1}])
def test_a_failed_ollama_capability_lookup_is_cached(call_model, server, show_response):
    server.model_details = show_response
    assert [call_model("ollama:m").status for _ in range(3)] == ["ok"] * 3
    assert len(server.other_requests) == 1
