"""A default that Turnscope chose is dropped or replaced when the server rejects it. A user's setting is not."""

import json
import time
from types import SimpleNamespace

import pytest
from langchain_core.messages import HumanMessage

from tests.models.test_tool_calls import build_tool_definition
from tests.support.mock_model_server import MockReply, build_error_response
from tests.tools.session_driver import SessionDriver, build_test_toolset
from turnscope.errors import UserError
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.extractor import create_extractor
from turnscope.extraction.pipeline import extract_document
from turnscope.models import rejection_cache, structured_output
from turnscope.models.factory import get_chat_model
from turnscope.models.spec import SCHEMA_METHOD, Settings
from turnscope.storage.errors import StoreError
from turnscope.storage.records import Run
from turnscope.workspaces.workspace import Workspace

CITY_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
REJECTIONS_BY_FEATURE = {
    "temperature": (lambda body: "temperature" in body, "invalid temperature: only 1 is allowed for this model"),
    "json_schema": (
        lambda body: body.get("response_format", {}).get("type") == "json_schema",
        "This model does not support response format `json_schema`.",
    ),
    "mime_type": (lambda body: "response_format" in body, "A response mime type: 'application/json' is unsupported"),
    "function_calling": (lambda body: "tools" in body, "Invalid tool_choice type: 'object'."),
    "json_mode": (lambda body: "response_format" in body, "'response_format.type' must be 'text'"),
    "summary": (
        lambda body: "summary" in body.get("reasoning", {}),
        "Your organization must be verified to generate reasoning summaries.",
    ),
    "stream_options": (lambda body: "stream_options" in body, "Extra inputs are not permitted: stream_options"),
}


def reject_features(server, *feature_names):
    def build_reply(request):
        for uses_feature, message in map(REJECTIONS_BY_FEATURE.get, feature_names):
            if uses_feature(request.body):
                return build_error_response(400, message)
        return (
            MockReply(calls=[("answer", {"city": "Oslo"})])
            if "tools" in request.body
            else MockReply('{"city": "Oslo"}')
        )

    server.respond = build_reply


def run_extraction(workspace, model="lab:m", method="auto", **settings):
    spec = workspace.resolve_model(model, Settings(retries=0, **settings))
    extractor = create_extractor(workspace, ExtractionConfig(json_schema=CITY_SCHEMA, method=method), spec)

    async def run_work(run):
        await extract_document(extractor, run, "Ada lives in Oslo.")

    return workspace.worker.start_run(Run(kind="extract"), run_work).result(60)


@pytest.mark.parametrize(
    ("model", "rejected_features"),
    [
        ("lab:m", ["temperature"]),
        ("azure:prod", ["temperature"]),
        ("openai:gpt-6-luna", ["summary"]),
        ("lab:m", ["json_schema"]),
        ("lab:m", ["mime_type"]),
        ("lab:m", ["stream_options", "json_schema", "function_calling", "json_mode", "temperature"]),
    ],
)
def test_rejected_default_is_replaced_reported_and_cached(workspace, server, model, rejected_features):
    reject_features(server, *rejected_features)
    for expected_attempt_count in (len(rejected_features) + 1, 1):
        run = run_extraction(workspace, model)
        step = run.model_steps[0]
        assert (run.status, run.error, len(step.attempts)) == ("ok", None, expected_attempt_count)
        assert {"default_removed", "schema_method_replaced"} & {adjustment.code for adjustment in step.adjustments}


@pytest.mark.parametrize(
    ("feature", "arguments"),
    [
        ("temperature", {"temperature": 0}),
        ("temperature", {"extra_body": {"temperature": 0}}),
        ("json_schema", {"method": "json_schema"}),
        ("stream_options", {"extra_body": {"stream_options": {"include_usage": True}}}),
    ],
)
def test_user_setting_is_sent_even_after_the_same_default_was_rejected(workspace, server, feature, arguments):
    reject_features(server, feature)
    assert run_extraction(workspace).status == "ok"
    assert REJECTIONS_BY_FEATURE[feature][1] in run_extraction(workspace, **arguments).error


def test_rejection_outlasts_a_restart_until_it_expires(workspace, server, data_directory, monkeypatch):
    def extract_after_restart(elapsed_seconds):
        monkeypatch.setattr(rejection_cache, "time", SimpleNamespace(time=lambda: time.time() + elapsed_seconds))
        restarted_workspace = Workspace(data_directory)
        step = run_extraction(restarted_workspace).model_steps[0]
        restarted_workspace.store.database.close()
        return len(step.attempts), "temperature" in step.body

    reject_features(server, "temperature")
    assert extract_after_restart(0) == (2, False)
    assert extract_after_restart(0.9 * rejection_cache.TTL_SECONDS) == (1, False)
    reject_features(server)
    assert extract_after_restart(1.1 * rejection_cache.TTL_SECONDS) == (1, True)
    assert not workspace.store.load_items(rejection_cache.ITEM_KIND)


def test_rejection_stays_in_memory_if_it_cannot_be_saved(workspace, server, monkeypatch):
    def raise_store_error(*_):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(workspace.store, "save_item", raise_store_error)
    reject_features(server, "temperature")
    runs = [run_extraction(workspace), run_extraction(workspace)]
    assert [(run.status, len(run.model_steps[0].attempts)) for run in runs] == [("ok", 2), ("ok", 1)]


def test_rejection_applies_only_to_the_same_model_and_reasoning_setting(workspace, server):
    reject_features(server, "temperature")
    run_extraction(workspace)
    reject_features(server)
    assert "temperature" in run_extraction(workspace, "lab:other").model_steps[0].body
    assert "temperature" in run_extraction(workspace, reasoning="none").model_steps[0].body


def test_rejection_is_not_cached_if_the_call_also_fails_without_the_default(workspace, server):
    server.enqueue_replies(*[build_error_response(400, "Bad request: {'temperature': 0}")] * 2)
    assert run_extraction(workspace).status == "error"
    reject_features(server)
    assert run_extraction(workspace).model_steps[0].body["temperature"] == 0


def test_structured_output_without_a_method_falls_back(workspace, server):
    reject_features(server, "json_schema", "function_calling")
    chain = get_chat_model(workspace.resolve_model("lab:m")).with_structured_output(CITY_SCHEMA)
    assert chain.invoke([HumanMessage("Where?")]) == {"city": "Oslo"}
    assert '"city"' in server.requests[-1].messages[0]["content"]


@pytest.mark.parametrize("engine", ["hand", "agent"])
def test_the_structured_answer_of_a_tool_loop_falls_back(workspace, server, engine):
    reject_features(server, "json_schema")
    server.enqueue_replies("Oslo.")
    run = SessionDriver(workspace, engine).start_session(
        build_test_toolset("add"), answer_schema=json.dumps(CITY_SCHEMA)
    )
    assert (run.status, run.error, run.messages[-1].text) == ("ok", None, '{"city": "Oslo"}')


def test_a_schema_method_fallback_keeps_the_callers_tools(workspace, server):
    reject_features(server, "json_schema")
    model = get_chat_model(workspace.resolve_model("lab:m").with_automatic_options(SCHEMA_METHOD))
    tools = [build_tool_definition("f")]
    model.invoke("Where?", tools=tools, **structured_output.build_options("json_schema", CITY_SCHEMA))
    assert [tool["function"]["name"] for tool in server.requests[-1].body["tools"]] == ["f"]


def test_a_limit_set_on_the_call_is_not_dropped_with_the_default(workspace, server):
    server.respond = lambda request: build_error_response(400, "max_tokens is too large")
    spec = workspace.resolve_model("lab:m", Settings(max_tokens=9000)).with_automatic_options("max_tokens")
    with pytest.raises(UserError, match="too large"):
        get_chat_model(spec).invoke("Hi", max_tokens=500)
    assert [request.body["max_tokens"] for request in server.requests] == [500]
