import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.request_parsing.json_mutation import mutate_json
from turnscope.errors import UserError
from turnscope.request_parsing import parse_request
from turnscope.storage.serialization import decode_message, encode_json

CITY_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER_TOOL_DEFINITION = {"name": "get_weather", "description": "Weather.", "parameters": CITY_SCHEMA}
IMAGE_URL = "data:image/png;base64,iVBO"
TOOL_ARGUMENTS = {"city": "Oslo"}
REQUEST_BODY_BY_API = {
    "chat_completions": {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {
                "role": "user",
                "content": [{"type": "text", "text": "Here?"}, {"type": "image_url", "image_url": {"url": IMAGE_URL}}],
            },
            {
                "role": "assistant",
                "tool_calls": [
                    {
                        "id": "call_2_0",
                        "type": "function",
                        "function": {"name": "get_weather", "arguments": json.dumps(TOOL_ARGUMENTS)},
                    }
                ],
            },
            {"role": "tool", "tool_call_id": "call_2_0", "content": "Rain"},
        ],
        "tools": [{"type": "function", "function": WEATHER_TOOL_DEFINITION}],
        "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": CITY_SCHEMA}},
        "max_completion_tokens": 50,
        "stop": "END",
        "reasoning_effort": "low",
        "n": 1,
        "frequency_penalty": 0,
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [{"type": "input_text", "text": "Here?"}, {"type": "input_image", "image_url": IMAGE_URL}],
            },
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm"}]},
            {
                "type": "function_call",
                "call_id": "call_2_0",
                "name": "get_weather",
                "arguments": json.dumps(TOOL_ARGUMENTS),
            },
            {"type": "function_call_output", "call_id": "call_2_0", "output": "Rain"},
        ],
        "tools": [{"type": "function"} | WEATHER_TOOL_DEFINITION],
        "tool_choice": {"type": "function", "name": "get_weather"},
        "text": {"format": {"type": "json_schema", "name": "answer", "schema": CITY_SCHEMA}},
        "max_output_tokens": 50,
        "reasoning": {"effort": "low"},
        "store": False,
    },
    "messages": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Here?"},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBO"}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hmm"},
                    {"type": "tool_use", "id": "call_2_0", "name": "get_weather", "input": TOOL_ARGUMENTS},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_2_0", "content": "Rain"}]},
        ],
        "tools": [{"name": "get_weather", "description": "Weather.", "input_schema": CITY_SCHEMA}],
        "tool_choice": {"type": "tool", "name": "get_weather"},
        "output_config": {"format": {"type": "json_schema", "schema": CITY_SCHEMA}},
        "max_tokens": 50,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    },
    "ollama": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Here?", "images": ["iVBO"]},
            {"role": "assistant", "tool_calls": [{"function": {"name": "get_weather", "arguments": TOOL_ARGUMENTS}}]},
            {"role": "tool", "tool_name": "get_weather", "content": "Rain"},
        ],
        "tools": [{"type": "function", "function": WEATHER_TOOL_DEFINITION}],
        "format": CITY_SCHEMA,
        "options": {"num_predict": 50, "num_ctx": 8192},
        "think": "low",
    },
}


@pytest.mark.parametrize("api", REQUEST_BODY_BY_API)
def test_each_api_gives_the_same_request(api):
    body = copy.deepcopy(REQUEST_BODY_BY_API[api])
    request = parse_request(api, body)
    system_message, user_message, assistant_message, tool_message = request.messages
    assert (system_message.type, system_message.content) == ("system", "Be brief.")
    assert user_message.content == [
        {"type": "text", "text": "Here?"},
        {"type": "image_url", "image_url": {"url": IMAGE_URL}},
    ]
    assert assistant_message.tool_calls == [
        {"type": "tool_call", "id": "call_2_0", "name": "get_weather", "args": TOOL_ARGUMENTS}
    ]
    assert (tool_message.tool_call_id, tool_message.content) == ("call_2_0", "Rain")
    assert request.tools == [{"type": "function", "function": WEATHER_TOOL_DEFINITION}]
    assert request.options["response_format"]["json_schema"]["schema"] == CITY_SCHEMA
    assert (request.settings.max_tokens, request.settings.reasoning) == (50, "low")
    assert request.settings.stream is (api == "ollama")
    assert (request.unsupported_fields, request.sampling, body) == ({}, {}, REQUEST_BODY_BY_API[api])


@pytest.mark.parametrize(
    ("api", "fields", "expected_path"),
    [
        ("chat_completions", {"n": 3}, "n"),
        ("chat_completions", {"temperature": 5}, "temperature=5"),
        (
            "chat_completions",
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
            "messages[0].content (input_audio)",
        ),
        ("responses", {"tools": [{"type": "web_search"}], "tool_choice": "auto"}, "tools[0] (web_search)"),
        ("messages", {"mcp_servers": [{}]}, "mcp_servers"),
        ("ollama", {"options": {"mirostat": 2}}, "options.mirostat"),
    ],
)
def test_part_without_an_equivalent_is_listed(api, fields, expected_path):
    assert list(parse_request(api, REQUEST_BODY_BY_API[api] | fields).unsupported_fields) == [expected_path]


def test_ollama_results_are_matched_by_tool_name():
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("first", "second")]
    results = [{"role": "tool", "tool_name": name, "content": name} for name in ("second", "first")]
    messages = parse_request("ollama", {"messages": [{"role": "assistant", "tool_calls": calls}, *results]}).messages
    assert [message.tool_call_id for message in messages[1:]] == ["call_0_1", "call_0_0"]


def test_error_names_the_malformed_message():
    with pytest.raises(UserError, match=r"`messages\[1\]` has no `tool_call_id`"):
        parse_request("chat_completions", {"messages": [{"role": "user", "content": "Hi"}, {"role": "tool"}]})


@pytest.mark.parametrize("api", REQUEST_BODY_BY_API)
@settings(max_examples=120)
@given(data=st.data())
def test_mutated_body_is_rejected_or_gives_storable_messages(api, data):
    body = data.draw(mutate_json(REQUEST_BODY_BY_API[api]))
    try:
        request = parse_request(api, body)
    except UserError as error:
        assert "request" in str(error)
    else:
        assert [decode_message(encode_json(message)) for message in request.messages] == request.messages
        assert all(isinstance(message.text, str) for message in request.messages)


def test_ollama_result_is_matched_by_id_then_by_name_then_by_order():
    calls = [{"id": call_id, "function": {"name": name}} for call_id, name in zip("1234", "fggh", strict=True)]
    results = [{"tool_call_id": "2"}, {"tool_name": "g"}, {"tool_name": "g"}, {}, {"tool_call_id": "9"}]
    messages = [{"role": "assistant", "tool_calls": calls}, *({"role": "tool"} | result for result in results)]
    request = parse_request("ollama", {"messages": messages})
    assert [message.tool_call_id for message in request.messages[1:]] == ["2", "3", "1", "4", "9"]
