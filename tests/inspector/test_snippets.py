"""Run each snippet, and compare the request that it sends with the one that Turnscope sent."""

import ast
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.inspector.sample_runs import ADD_TOOL
from tests.support.mock_model_server import MockReply
from turnscope.errors import UserError
from turnscope.inspection.snippets import curl, endpoint, langchain_script
from turnscope.inspection.snippets.source_formatter import format_value
from turnscope.models import structured_output

API_KEY = "sk-test-0123456789"
SPECIAL_CHARACTERS = 'It\'s "$HOME" `date` $(date) \\n \\\nREQUEST\n\'\'\' """ {x} %s !! \t\r\x00\u2028 你好 🙂'
PIXEL_PNG_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE_BLOCK = {"type": "image", "base64": PIXEL_PNG_BASE64, "mime_type": "image/png"}
OPERANDS_SCHEMA = ADD_TOOL["function"]["parameters"] | {"additionalProperties": False}
SAMPLING_SETTINGS = {"temperature": 0.3, "top_p": 0.9, "max_tokens": 50, "seed": 7, "stop": ["END"]}
MODELS = ["lab:m", "openai:gpt-4o", "openai:gpt-5", "azure:gpt-4o", "versioned:my model", "deepseek:m", "ollama:m"]
MODELS += ["anthropic:claude-haiku-4-5", "anthropic:claude-sonnet-5", "gemini:gemini-3.5-flash"]
CONVERSATION = [SystemMessage("Be brief."), HumanMessage("Hi"), AIMessage("Hello."), HumanMessage(SPECIAL_CHARACTERS)]
CALL_ARGUMENTS = {
    "special characters and sampling": {"messages": CONVERSATION, "settings": SAMPLING_SETTINGS},
    "not streamed, with an extra body": {"settings": {"stream": False, "extra_body": {"keep_alive": "1m"}}},
    "reasoning": {"settings": {"reasoning": "high"}},
    "an image": {"messages": [HumanMessage([{"type": "text", "text": "What is this?"}, IMAGE_BLOCK])]},
    "a forced tool": {"tools": [ADD_TOOL], "tool_choice": "add", "parallel_tool_calls": False},
    "a schema": structured_output.build_options("json_schema", OPERANDS_SCHEMA, strict=True),
    "JSON mode with tools": structured_output.build_options("json_mode", OPERANDS_SCHEMA) | {"tools": [ADD_TOOL]},
}


@pytest.fixture(autouse=True)
def providers_with_keys(workspace, server, data_directory, monkeypatch):
    monkeypatch.setenv("LAB_KEY", API_KEY)
    kinds_by_provider = {"lab": "compatible"} | {
        kind: kind for kind in ("openai", "azure", "deepseek", "ollama", "anthropic", "gemini")
    }
    config_tables = [
        server.format_config(name, kind, api_key_env="LAB_KEY") for name, kind in kinds_by_provider.items()
    ]
    config_tables += [
        server.format_config("versioned", "azure", api_key_env="LAB_KEY", api_version="2024-10-21"),
        server.format_config("keyless"),
    ]
    (data_directory / "config.toml").write_text("".join(config_tables))
    server.model_details = {"capabilities": ["completion", "tools", "vision", "thinking"]}
    server.respond = lambda request: MockReply('{"a": 1, "b": 2}')


@pytest.fixture
def run_snippets(server, tmp_path):
    """A function that runs both snippets, and returns the requests of the script and of curl."""
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")

    def run_both_snippets(step, edit_snippet=lambda text: text):
        script, command = edit_snippet(langchain_script.build_script(step)), edit_snippet(curl.build_command(step))
        assert API_KEY not in script + command and "turnscope" not in script.lower()
        (tmp_path / "call.py").write_text(script, encoding="utf-8")
        request_count = len(server.requests)
        runpy.run_path(str(tmp_path / "call.py"))
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        subprocess.run(["sh"], input=command.encode(), env=environment, check=True, capture_output=True, timeout=30)
        return server.requests[request_count:]

    return run_both_snippets


def get_api_key(request):
    header_names = ("api-key", "x-api-key", "x-goog-api-key", "authorization")
    return next(filter(None, map(request.headers.get, header_names)), "").removeprefix("Bearer ")


def strip_gemini_client_defaults(body):
    """Return `body` without the default fields that Google's client adds, and in one of the equivalent spellings."""
    body_json = json.dumps(body).replace(PIXEL_PNG_BASE64.replace("+", "-"), PIXEL_PNG_BASE64).replace("HIGH", "high")
    body = json.loads(
        re.sub(
            r'"\w+":',
            lambda key_match: re.sub(r"_([a-z])", lambda letter_match: letter_match[1].upper(), key_match[0]),
            body_json,
        )
    )
    generation_config = {
        name: value for name, value in body.get("generationConfig", {}).items() if name != "candidateCount"
    }
    system_parts = body.get("systemInstruction", {}).get("parts")
    return body | {"generationConfig": generation_config, "systemInstruction": system_parts, "safetySettings": None}


def strip_fields_unsupported_by_chat_ollama(body):
    """Return `body` without its empty fields and those that the script says ChatOllama cannot send."""
    dropped_fields = ("tool_name", "tool_call_id")
    messages = [
        {name: value for name, value in message.items() if value and name not in dropped_fields}
        for message in body["messages"]
    ]
    for message in messages:
        if "tool_calls" in message:
            message["tool_calls"] = [call["function"] for call in message["tool_calls"]]
    other_fields = {name: value for name, value in body.items() if name not in ("truncate", "shift") and value != []}
    return other_fields | {"messages": messages}


def assert_same_requests(original_request, script_request, curl_request):
    assert (curl_request.path, curl_request.body) == (original_request.path, original_request.body)
    assert script_request.path == original_request.path
    normalize_body = strip_fields_unsupported_by_chat_ollama if original_request.path == "/api/chat" else dict
    if "contents" in original_request.body:
        normalize_body = strip_gemini_client_defaults
    assert normalize_body(script_request.body) == normalize_body(original_request.body)
    assert get_api_key(script_request) == get_api_key(curl_request) == get_api_key(original_request) == API_KEY


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("arguments", CALL_ARGUMENTS.values(), ids=CALL_ARGUMENTS)
def test_the_script_and_the_curl_command_reproduce_the_request(call_model, server, run_snippets, model, arguments):
    step = call_model(model, **arguments)
    assert step.status == "ok", step.error
    assert_same_requests(server.requests[0], *run_snippets(step))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("reasoning", ["", "I should add."])
def test_a_tool_loop_request_is_reproduced_with_its_earlier_reasoning(
    call_model, server, run_snippets, model, reasoning
):
    server.enqueue_replies(
        MockReply("One moment.", reasoning, calls=[("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})])
    )
    reply = call_model(model, tools=[ADD_TOOL]).reply
    tool_messages = [ToolMessage(SPECIAL_CHARACTERS, tool_call_id=tool_call["id"]) for tool_call in reply.tool_calls]
    step = call_model(model, [HumanMessage("Hi"), reply, *tool_messages], tools=[ADD_TOOL])
    assert_same_requests(server.requests[1], *run_snippets(step))


def test_request_that_langchain_cannot_express_raises_an_actionable_error(call_model):
    step = call_model().model_copy(update={"body": {"messages": [{"role": "assistant", "tool_calls": [{}]}]}})
    with pytest.raises(UserError, match="curl"):
        langchain_script.build_script(step)


def test_the_script_lists_the_fields_that_chat_ollama_cannot_send(call_model):
    assert '"truncate", "shift"' in langchain_script.build_script(call_model("ollama:m"))


def test_snippets_for_a_keyless_server_do_not_send_the_vendor_key(call_model, run_snippets, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    assert all(API_KEY not in str(request.headers) for request in run_snippets(call_model("keyless:m")))


def test_a_typed_key_is_read_from_the_default_key_variable(workspace, call_model, server, run_snippets, monkeypatch):
    workspace.keys.set_key(workspace.get_providers()["keyless"], API_KEY)
    monkeypatch.setenv(endpoint.DEFAULT_KEY_VARIABLE, API_KEY)
    step = call_model("keyless:m")
    assert_same_requests(server.requests[0], *run_snippets(step))


def test_an_invalid_variable_name_is_not_injected_into_snippets(call_model):
    step = call_model().model_copy(update={"key_env": 'A"; echo "'})
    assert "echo" not in curl.build_command(step) + langchain_script.build_script(step)


def test_snippets_for_a_builtin_model_target_a_local_llama_server(call_model, server, run_snippets):
    builtin_fields = {"provider_kind": "builtin", "model": "builtin:smollm2-135m", "url": "http://private.invalid/v1"}
    step = call_model().model_copy(update=builtin_fields)
    assert "private.invalid" not in langchain_script.build_script(step) + curl.build_command(step)
    script_request, curl_request = run_snippets(step, lambda text: text.replace("http://127.0.0.1:8080", server.url))
    assert script_request.body == curl_request.body == server.requests[0].body
    command = shlex.split(endpoint.build_server_command(step))
    assert command[:2] == ["llama-server", "--model"] and command[2].endswith("smollm2-135m.gguf")


JSON_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
JSON_STRINGS = st.text(st.characters(exclude_categories=()) | st.sampled_from("\"'\\\n"))


def test_any_json_value_round_trips_through_its_python_literal():
    @given(
        st.recursive(
            JSON_SCALARS | JSON_STRINGS,
            lambda children: st.lists(children) | st.dictionaries(JSON_STRINGS, children),
            max_leaves=9,
        )
    )
    def check_round_trip(value):
        assert ast.literal_eval(format_value(value)) == value

    check_round_trip()
