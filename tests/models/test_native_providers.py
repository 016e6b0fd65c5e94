"""The providers `anthropic` and `gemini`: requests, responses, errors, model lists and defaults."""

import json
import subprocess
import sys

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.contract.mock_providers import API_KEY, create_vendor_responder
from tests.models.test_tool_calls import build_tool_definition
from tests.support.mock_model_server import MockReply, RawResponse, build_error_response, build_json_response
from tests.support.mock_native_apis import build_gemini_event, format_anthropic_events, format_gemini_events
from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.extractor import create_extractor
from turnscope.inspection import request_diff
from turnscope.models import embeddings, model_list, structured_output

SONNET_MODEL, HAIKU_MODEL, GEMINI_MODEL = (
    "anthropic:claude-sonnet-5",
    "anthropic:claude-haiku-4-5",
    "gemini:gemini-3.8-flash",
)
TOOL_DEFINITION = build_tool_definition("f")


@pytest.fixture(autouse=True)
def native_providers(workspace, server, data_directory, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", API_KEY)
    provider_tables = [server.format_config(kind, kind, api_key_env="VENDOR_KEY") for kind in ("anthropic", "gemini")]
    (data_directory / "config.toml").write_text("".join(provider_tables))


def build_object_schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def build_nullable_schema(field_count):
    return build_object_schema(**{f"field_{index}": {"type": ["string", "null"]} for index in range(field_count)})


@pytest.mark.parametrize("model", [SONNET_MODEL, GEMINI_MODEL])
@pytest.mark.parametrize("stream", [True, False])
def test_reasoning_text_and_equal_calls_without_arguments_are_all_kept(call_model, server, model, stream):
    server.enqueue_replies(MockReply("Rolling twice.", "Two dice.", [("f", {}), ("f", {})]))
    step = call_model(model, settings={"stream": stream}, tools=[TOOL_DEFINITION])
    assert (step.status, step.text, step.reasoning) == ("ok", "Rolling twice.", "Two dice.")
    assert [(call.name, call.args) for call in step.calls] == [("f", {}), ("f", {})]
    assert (step.usage.input_tokens, step.usage.output_tokens, step.cost > 0) == (10, 5, True)
    assert API_KEY not in step.model_dump_json(exclude={"messages", "body"})


@pytest.mark.parametrize(
    ("model", "finish_reason", "expected_status"),
    [
        *((model, reason, "cut_off") for model in (SONNET_MODEL, GEMINI_MODEL) for reason in (None, "length")),
        (SONNET_MODEL, "model_context_window_exceeded", "cut_off"),
        (SONNET_MODEL, "refusal", "refused"),
        (SONNET_MODEL, "schema_enforcement_failed", "error"),
        (SONNET_MODEL, "pause_turn", "error"),
        (GEMINI_MODEL, "CONTINUATION", "cut_off"),
        (GEMINI_MODEL, "RECITATION", "refused"),
        (GEMINI_MODEL, "MALFORMED_FUNCTION_CALL", "error"),
    ],
)
def test_an_incomplete_reply_keeps_its_text_and_runs_no_tool(call_model, server, model, finish_reason, expected_status):
    server.enqueue_replies(MockReply("Paying", calls=[("f", {"amount": 12})], finish_reason=finish_reason))
    step = call_model(model, tools=[TOOL_DEFINITION])
    assert (step.status, step.text, step.reply.tool_calls) == (expected_status, "Paying", [])


def test_a_blocked_gemini_prompt_is_refused(call_model, server):
    server.enqueue_replies(RawResponse(format_gemini_events({"promptFeedback": {"blockReason": "OTHER"}})))
    step = call_model(GEMINI_MODEL)
    assert (step.status, "OTHER" in step.error) == ("refused", True)


def test_gemini_is_read_past_its_first_stop_and_counts_reasoning_as_output(call_model, server):
    usage = {"promptTokenCount": 9, "cachedContentTokenCount": 4, "candidatesTokenCount": 2, "thoughtsTokenCount": 30}
    events = [build_gemini_event({"text": text}, finishReason="STOP") | {"usageMetadata": usage} for text in "AB"]
    server.enqueue_replies(RawResponse([format_gemini_events(event) for event in events], chunk_interval=0.02))
    step = call_model(GEMINI_MODEL)
    assert (step.text, step.usage.output_tokens, step.usage.cached_tokens) == ("AB", 32, 4)


def test_gemini_gets_each_signature_on_its_own_part_and_its_call_ids(call_model, server):
    parts = [
        {"text": "Hm.", "thought": True, "thoughtSignature": "one"},
        {"text": "Calling."},
        {"text": "", "thoughtSignature": "two"},
        {"functionCall": {"id": "x1", "name": "f", "args": {}}, "thoughtSignature": "three"},
    ]
    server.enqueue_replies(RawResponse(format_gemini_events(build_gemini_event(*parts, finishReason="STOP"))))
    reply = call_model(GEMINI_MODEL, tools=[TOOL_DEFINITION]).reply
    call_model(GEMINI_MODEL, [HumanMessage("Hi"), reply, ToolMessage("Failed", tool_call_id="x1", status="error")])
    result_part = {"functionResponse": {"id": "x1", "name": "f", "response": {"error": "Failed"}}}
    assert server.requests[1].messages[1:] == [
        {"role": "model", "parts": parts},
        {"role": "user", "parts": [result_part]},
    ]


def test_anthropic_gets_its_blocks_back_in_order_and_a_continued_conversation_is_cached(call_model, server):
    blocks = [
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "First. "},
        {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"a": 1}},
        {"type": "thinking", "thinking": "", "signature": "signed"},
        {"type": "text", "text": "Second."},
    ]
    server.enqueue_replies(build_json_response({"type": "message", "content": blocks, "stop_reason": "tool_use"}))
    reply = call_model(SONNET_MODEL, tools=[TOOL_DEFINITION]).reply
    call_model(
        SONNET_MODEL, [HumanMessage("Hi"), reply, ToolMessage("2", tool_call_id="toolu_1")], tools=[TOOL_DEFINITION]
    )
    assert server.requests[1].messages[1]["content"] == blocks
    assert ["cache_control" in request.body for request in server.requests] == [False, True]


def test_anthropic_cache_reads_and_writes_have_their_own_prices(call_model, server):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 400}
    content = [{"type": "text", "text": "Hi"}]
    server.enqueue_replies(
        build_json_response(
            {"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage | {"output_tokens": 20}}
        )
    )
    step = call_model(HAIKU_MODEL)
    assert (step.usage.input_tokens, step.usage.cached_tokens, step.usage.cache_write_tokens) == (1500, 1000, 400)
    assert step.cost == pytest.approx((100 * 1 + 1000 * 0.1 + 400 * 1.25 + 20 * 5) / 1e6)


@pytest.mark.parametrize("model", [SONNET_MODEL, GEMINI_MODEL])
def test_images_and_pdfs_are_sent_inline(call_model, server, model):
    image_block = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    pdf_block = {"type": "file", "base64": "BBBB", "mime_type": "application/pdf"}
    call_model(model, [HumanMessage([image_block, pdf_block])])
    attachments = [("image", "image/png", "AAAA"), ("document", "application/pdf", "BBBB")]
    expected_messages = {
        SONNET_MODEL: {
            "role": "user",
            "content": [
                {"type": block_type, "source": {"type": "base64", "media_type": mime_type, "data": data}}
                for block_type, mime_type, data in attachments
            ],
        },
        GEMINI_MODEL: {
            "role": "user",
            "parts": [{"inlineData": {"mimeType": attachment[1], "data": attachment[2]}} for attachment in attachments],
        },
    }
    assert server.requests[0].messages == [expected_messages[model]]


@pytest.mark.parametrize(
    ("model", "settings", "tool_choice", "ignored_options"),
    [
        (HAIKU_MODEL, {"temperature": 0.5, "top_p": 0.9, "seed": 1}, None, {"top_p", "seed"}),
        (HAIKU_MODEL, {"temperature": 1.5}, None, {"temperature"}),
        (HAIKU_MODEL, {"temperature": 0.5, "reasoning": "high", "max_tokens": 1500}, None, {"temperature"}),
        (HAIKU_MODEL, {"temperature": 0.5, "reasoning": "high", "max_tokens": 1000}, None, {"reasoning"}),
        (SONNET_MODEL, {"temperature": 0, "reasoning": "high"}, "required", {"temperature", "reasoning"}),
        ("anthropic:claude-opus-5-6", {"reasoning": "none"}, "f", {"reasoning", "tool_choice"}),
        (GEMINI_MODEL, {"temperature": 0, "seed": 1, "reasoning": "low"}, "f", {"temperature"}),
        ("gemini:gemini-2.5-pro", {"reasoning": "none"}, None, {"reasoning"}),
    ],
)
def test_settings_that_a_model_rejects_are_reported(call_model, server, model, settings, tool_choice, ignored_options):
    server.respond = create_vendor_responder(*model.split(":"))
    step = call_model(model, settings=settings, tools=[TOOL_DEFINITION], tool_choice=tool_choice)
    assert (step.error, set(step.ignored_options)) == (None, ignored_options)


TREE_SCHEMA = build_object_schema(children={"type": "array", "items": {"$ref": "#/definitions/node"}})
SCHEMAS_BY_FEATURE = {
    "constraints": build_object_schema(
        code={"type": "string", "pattern": "^[A-Z]+$", "maxLength": 3},
        pattern={"allOf": [{"type": "integer"}, {"exclusiveMinimum": 0}]},
        tags={"type": "array", "items": {"oneOf": [{"const": "a"}, {"type": "integer"}]}, "minItems": 2},
    ),
    "map": build_object_schema(counts={"type": "object", "additionalProperties": {"type": "integer"}}),
    "recursive": build_object_schema(root={"$ref": "#/definitions/node", "description": "The root."})
    | {"definitions": {"node": TREE_SCHEMA}},
    "many unions": build_nullable_schema(30),
    "many optional fields": {"type": "object", "properties": {f"f{index}": {"type": "string"} for index in range(30)}},
    "root union": {"oneOf": [build_object_schema(a={"type": "string"}), build_object_schema(b={"type": "string"})]},
}


@pytest.mark.parametrize("model", [SONNET_MODEL, GEMINI_MODEL])
@pytest.mark.parametrize("schema", SCHEMAS_BY_FEATURE.values(), ids=SCHEMAS_BY_FEATURE)
def test_any_schema_is_sent_in_a_form_that_the_vendor_accepts(call_model, server, model, schema):
    server.respond, original_json = create_vendor_responder(*model.split(":")), json.dumps(schema)
    for method in ("json_schema", "function_calling"):
        assert call_model(model, **structured_output.build_options(method, schema, strict=True)).error is None
    tool_definition = {"name": "2fa", "description": "Verify.", "parameters": schema}
    assert call_model(model, tools=[tool_definition], strict=True).error is None
    assert json.dumps(schema) == original_json


def test_anthropic_enforces_a_schema_within_its_limits_and_reports_one_beyond_them(call_model, server):
    step = call_model(SONNET_MODEL, **structured_output.build_options("json_schema", SCHEMAS_BY_FEATURE["constraints"]))
    code_schema = step.body["output_config"]["format"]["schema"]["properties"]["code"]
    assert code_schema == {"type": "string", "description": '(pattern: "^[A-Z]+$"; maxLength: 3)'}
    step = call_model(SONNET_MODEL, **structured_output.build_options("json_schema", SCHEMAS_BY_FEATURE["many unions"]))
    assert "field_29" in step.body["system"]
    assert "format_instruction_substituted" in [adjustment.code for adjustment in step.adjustments]


@pytest.mark.parametrize(("field_count", "expected_method"), [(5, "json_schema"), (17, "function_calling")])
def test_automatic_extraction_on_anthropic_uses_a_tool_for_a_wide_schema(workspace, field_count, expected_method):
    config = ExtractionConfig(json_schema=build_nullable_schema(field_count))
    assert create_extractor(workspace, config, workspace.resolve_model(SONNET_MODEL)).method == expected_method


OVERLOADED_EVENT = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
QUOTA_MESSAGE = "You exceeded your current quota"


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (SONNET_MODEL, build_error_response(529, "Overloaded", {"retry-after": "0"})),
        (SONNET_MODEL, build_error_response(409, "Conflict", {"retry-after": "0", "x-should-retry": "true"})),
        (SONNET_MODEL, RawResponse(format_anthropic_events(OVERLOADED_EVENT), headers={"retry-after": "0"})),
        (GEMINI_MODEL, build_error_response(429, QUOTA_MESSAGE, details=[{"retryDelay": "0s"}])),
    ],
)
def test_a_transient_error_is_retried_after_the_requested_delay(call_model, server, model, response):
    server.enqueue_replies(response, "Hello.")
    step = call_model(model)
    assert (step.text, [attempt.retry_delay_seconds for attempt in step.attempts]) == ("Hello.", [0, None])


DAILY_QUOTA_DETAILS = [{"quotaId": "GenerateRequestsPerDayPerProject"}, {"retryDelay": "0s"}]


@pytest.mark.parametrize(
    ("model", "response", "expected_advice"),
    [
        (SONNET_MODEL, build_error_response(404, "model: claude-x"), "does not know this model"),
        (SONNET_MODEL, build_error_response(500, "Failed", {"x-should-retry": "false"}), "down or overloaded"),
        (
            GEMINI_MODEL,
            build_error_response(400, "Invalid", details=[{"reason": "API_KEY_INVALID"}]),
            "rejected the API key",
        ),
        (GEMINI_MODEL, build_error_response(400, "The input token count (9) exceeds the maximum"), "context window"),
        (GEMINI_MODEL, build_error_response(429, QUOTA_MESSAGE, details=DAILY_QUOTA_DETAILS), "no balance or quota"),
    ],
)
def test_permanent_error_is_actionable_and_is_not_retried(call_model, server, model, response, expected_advice):
    server.enqueue_replies(response)
    assert expected_advice in call_model(model).error
    assert len(server.requests) == 1


@pytest.mark.parametrize("kind", ["anthropic", "gemini"])
def test_every_page_of_the_model_list_is_read(workspace, server, kind):
    model_names = [f"model-{index:02}" for index in range(45)]
    server.models = model_names + (["veo-3"] if kind == "gemini" else [])
    assert model_list.get_model_list(workspace.get_providers()[kind], 30).context_sizes == dict.fromkeys(
        model_names, 200_000
    )


def test_gemini_embeds_in_batches_and_anthropic_names_an_alternative(workspace, server):
    texts = ["a" * length for length in range(150)]
    vectors = event_loop.run_blocking(embeddings.embed_texts(workspace.resolve_model("gemini:embedding"), texts))
    assert ([vector[0] for vector in vectors], len(server.other_requests)) == (list(range(150)), 2)
    with pytest.raises(UserError, match="builtin:minilm"):
        event_loop.run_blocking(embeddings.embed_texts(workspace.resolve_model(SONNET_MODEL), texts))


@pytest.mark.parametrize("model", [SONNET_MODEL, HAIKU_MODEL, GEMINI_MODEL])
def test_the_request_diff_accounts_for_every_option_and_field(call_model, model):
    settings = {"stop": ["END"], "reasoning": "low"}
    options = structured_output.build_options("json_schema", build_nullable_schema(1))
    step = call_model(
        model, [SystemMessage("Be brief."), HumanMessage("Hi")], settings, tools=[TOOL_DEFINITION], **options
    )
    differences = request_diff.get_differences(step)
    assert [
        difference for difference in differences if difference.kind == "left out" or "LangChain" in difference.reason
    ] == []


@pytest.mark.parametrize(
    ("kind", "key_variable"),
    [("anthropic", "ANTHROPIC_API_KEY"), ("gemini", "GEMINI_API_KEY"), ("gemini", "GOOGLE_API_KEY")],
)
def test_default_key_variable_applies_only_to_the_vendor_url(
    workspace, server, data_directory, monkeypatch, kind, key_variable
):
    (data_directory / "config.toml").write_text(server.format_config("gateway", kind))
    monkeypatch.setenv(key_variable, API_KEY)
    providers = workspace.get_providers()
    assert (providers[kind].key, providers["gateway"].key) == (API_KEY, "")


def test_the_configured_vision_setting_overrides_the_model_profile(call_model, server, data_directory):
    (data_directory / "config.toml").write_text(server.format_config("gemini", "gemini", vision=False))
    image_block = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    assert "cannot see images" in call_model(GEMINI_MODEL, [HumanMessage([image_block])]).error


def test_the_vendor_sdks_are_not_imported_until_a_model_is_used():
    script = "import sys; from turnscope.workspaces.workspace import get_owner_workspace as get_workspace; "
    script += "import turnscope.models.factory; get_workspace().get_providers(); "
    script += "sys.exit(', '.join({'anthropic', 'google.genai'} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("gemini:m", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
        ("anthropic:m", {"type": "message", "content": [], "stop_reason": "schema_enforcement_failed"}),
    ],
)
def test_a_finish_reason_for_an_invalid_generation_is_the_models_failure(call_model, server, model, body):
    server.enqueue_replies(build_json_response(body))
    step = call_model(model=model, settings={"stream": False})
    assert (step.status, step.is_model_failure) == ("error", True)


@pytest.mark.parametrize(("settings", "expected_status"), [({}, "ok"), ({"max_tokens": 9000}, "error")])
def test_the_required_token_limit_is_lowered_only_if_it_is_a_default(call_model, server, settings, expected_status):
    rejection = build_error_response(400, "max_tokens: 32000 > 8192, which is the maximum allowed")
    server.respond = lambda request: rejection if request.body["max_tokens"] > 8192 else MockReply("Hello.")
    assert call_model(model="anthropic:unlisted", settings=settings).status == expected_status
