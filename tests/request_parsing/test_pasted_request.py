import json
import shlex
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from tests.inspector.sample_runs import ADD_TOOL
from turnscope.errors import UserError
from turnscope.inspection.snippets import curl, langchain_script
from turnscope.request_parsing.pasted_request import parse_pasted_request

API_KEY = "sk-test-0123456789"
MESSAGES = [SystemMessage("Be brief."), HumanMessage("It's 你好")]
BODY_JSON = json.dumps(
    {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "It's 你好"}]},
    ensure_ascii=False,
)
CMD_ESCAPED_BODY = BODY_JSON.replace('"', '^\\^"')
PASTED_TEXT_BY_NOTATION = {
    "body": BODY_JSON,
    "fenced body": f"```json\n{BODY_JSON}\n```",
    "body with a key": json.dumps(json.loads(BODY_JSON) | {"api_key": API_KEY}),
    "Responses": """{"instructions": "Be brief.", "input": "It's 你好"}""",
    "Messages": """{"system": "Be brief.", "messages": [{"role": "user", "content": "It's 你好"}]}""",
    "curl": f"$ curl https://u:{API_KEY}@a.test/chat/completions \\\n"
    f" -H 'x-api-key: {API_KEY}' -d {shlex.quote(BODY_JSON)} | jq",
    "curl with double quotes": f'export A={API_KEY}\ncurl "$URL" --data={json.dumps(BODY_JSON, ensure_ascii=False)}',
    "curl with ANSI quotes": "curl 'http://example.test/api/chat' --data-raw $'" + BODY_JSON.replace("'", "\\'") + "'",
    "curl for cmd": f'curl ^"http://example.test/^" ^\n  --data-raw ^"{CMD_ESCAPED_BODY}^"',
    "objects": """messages = [SystemMessage(content="Be brief."), HumanMessage("It's 你好")]\nmodel.invoke(messages)""",
    "printed objects": repr(MESSAGES),
    "tuples": """[("system", "Be brief."), ("human", "It's 你好")]""",
    "names": """a = "brief"\nb = [SystemMessage(f"Be {a}.")]\nc = b + [{"role": "user", "content": "It's 你好"}]""",
    "appended": """m = []\nm.append(SystemMessage("Be brief."))\nm += [HumanMessage("It's 你好")]""",
    "SDK call": f"""client = Anthropic(api_key="{API_KEY}")
client.messages.create(model=get_model(), api_key="{API_KEY}",
        system="Be brief.", messages=[{{"role": "user", "content": "It's 你好"}}])""",
    "messages_to_dict": json.dumps(messages_to_dict(MESSAGES)),
    "model_dump": repr([message.model_dump() for message in MESSAGES]),
    "dumpd": json.dumps(dumpd(MESSAGES)),
}


@pytest.mark.parametrize("text", PASTED_TEXT_BY_NOTATION.values(), ids=PASTED_TEXT_BY_NOTATION)
def test_each_notation_gives_the_same_messages_and_no_key(text):
    request = parse_pasted_request(text)
    assert request.messages == MESSAGES
    assert API_KEY not in repr(request)


@pytest.mark.parametrize("kind", ["compatible", "openai", "anthropic", "ollama"])
def test_the_code_tab_output_can_be_pasted(workspace, call_model, server, data_directory, kind, monkeypatch):
    monkeypatch.setenv("LAB_KEY", API_KEY)
    (data_directory / "config.toml").write_text(server.format_config("target", kind, api_key_env="LAB_KEY"))
    server.model_details = {"capabilities": ["completion", "tools"]}
    call = {"name": "add", "args": {"a": 1, "b": 2}, "id": "call_1"}
    messages = [*MESSAGES, AIMessage("", tool_calls=[call]), ToolMessage("3", tool_call_id="call_1")]
    step = call_model("target:m", messages, {"max_tokens": 50}, tools=[ADD_TOOL])
    for text in (curl.build_command(step), json.dumps(step.body, default=list)):
        request = parse_pasted_request(text)
        assert request.messages == messages
        assert request.settings.max_tokens == 50 and request.tools[0]["function"]["name"] == "add"
    if kind == "compatible":
        assert parse_pasted_request(langchain_script.build_script(step)).messages == messages


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("  ", "empty"),
        ("x = 1", "No messages"),
        pytest.param(f"[HumanMessage(0x{'f' * 5000})]", "An integer has over", id="long integer"),
        pytest.param(json.dumps({"input": [{"role": "assistant"}] * 10_001}), "10,001 messages", id="long history"),
        ('a = [HumanMessage("a")]\nb = [HumanMessage("b")]', "line 1, 2"),
        ('m = [HumanMessage("a")]\nfor x in y:\n    m.append(x)', "Line 3: `m` changes"),
        ("[HumanMessage(question)]", "`question` is not defined"),
        ("a = [HumanMessage(a)]", "refers to itself"),
        ('a = [HumanMessage(b)]\nb = c + c\nc = d + d\nd = "x" * 9', "without running"),
        (f"curl -H 'x: {API_KEY}' -d '{{", "unclosed quote"),
        (f"curl -H 'x: {API_KEY}' -d @body.json", "from a file"),
        (f"curl http://example.test -H 'x: {API_KEY}'", "0 request bodies"),
        ('[{"role": "user", "content": [{"type": "file"}]}]', r"content \(file\)"),
    ],
)
def test_invalid_text_is_rejected_with_its_reason(text, expected_error):
    with pytest.raises(UserError, match=expected_error) as error_info:
        parse_pasted_request(text)
    assert API_KEY not in str(error_info.value)


def test_pasted_python_is_not_executed(tmp_path):
    statement = f"open({str(tmp_path / 'marker')!r}, 'w')"
    assert parse_pasted_request(f"{statement}\n[HumanMessage('Hi')]").messages == [HumanMessage("Hi")]
    with pytest.raises(UserError):
        parse_pasted_request(f"[HumanMessage({statement})]")
    assert not (tmp_path / "marker").exists()


def test_a_curl_command_inside_a_message_stays_text():
    text = "Explain:\ncurl -d '{}' example.test"
    assert parse_pasted_request(f'[HumanMessage("""{text}""")]').messages == [HumanMessage(text)]


def test_exponential_expansion_is_rejected():
    lines = ['v0 = "x" ', *(f"v{index} = v{index - 1} + v{index - 1}" for index in range(1, 40))]
    with pytest.raises(UserError, match="too large"):
        parse_pasted_request("\n".join([*lines, "[HumanMessage(v39)]"]))


@given(st.text(min_size=1))
def test_any_text_round_trips_through_curl_and_python(text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]})
    for pasted_text in (f"curl -d {shlex.quote(body)}", f"[HumanMessage({text!r})]"):
        assert parse_pasted_request(pasted_text).messages == [HumanMessage(text)]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=400)
@given(
    st.sampled_from(list(PASTED_TEXT_BY_NOTATION.values())),
    st.integers(0, 300),
    st.integers(0, 9),
    st.text("'\"\\[]{}(),:$^*1\n<"),
)
def test_corrupted_text_raises_only_user_errors(text, index, deletion_length, insertion):
    index %= len(text)
    with suppress(UserError):
        assert parse_pasted_request(text[:index] + insertion[:3] + text[index + deletion_length :]).messages


MESSAGE_KEYWORDS = ["role", "content", "type", "user", "ai", "tool", "tool_calls", "name", "args", "id", "data", "lc"]
REQUEST_KEYWORDS = [
    "messages",
    "input",
    "image",
    "url",
    "text",
    "tools",
    "system",
    "options",
    "thinking",
    "response_format",
]
KEYWORD_STRATEGY = st.sampled_from(MESSAGE_KEYWORDS + REQUEST_KEYWORDS)
JSON_VALUE_STRATEGY = st.recursive(
    st.none() | st.booleans() | st.integers() | KEYWORD_STRATEGY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORD_STRATEGY, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=200)
@given(
    st.dictionaries(KEYWORD_STRATEGY, JSON_VALUE_STRATEGY, max_size=3),
    st.dictionaries(KEYWORD_STRATEGY, JSON_VALUE_STRATEGY, max_size=2),
)
def test_any_json_raises_only_user_errors(message_fields, body_fields):
    body = {"messages": [{"role": "assistant", "content": "a"} | message_fields]} | body_fields
    for text in (json.dumps(body), repr(body), repr([message_fields])):
        with suppress(UserError):
            assert parse_pasted_request(text).messages


@pytest.mark.parametrize("depth", [100, 1000])
def test_request_above_the_nesting_limit_is_refused(depth):
    with pytest.raises(UserError, match="over 100 levels"):
        parse_pasted_request(f'{{"input": "Hi", "metadata": {"[" * depth}{"]" * depth}}}')


@pytest.mark.parametrize(
    "blocks",
    [
        [{"type": "thinking", "thinking": "Hm", "signature": "s"}, {"type": "tool_use", "id": "c", "input": {}}],
        [{"type": "reasoning", "summary": [{"text": "Hm"}]}, {"type": "function_call", "call_id": "c"}],
        [{"type": "reasoning", "reasoning": "Hm"}, {"type": "tool_call", "id": "c"}],
    ],
)
def test_printed_messages_of_each_langchain_provider_are_parsed(blocks):
    reply = AIMessage([*blocks, {"type": "text", "text": "Ok"}], tool_calls=[{"name": "f", "args": {}, "id": "c"}])
    text = repr([HumanMessage("Hi"), reply, ToolMessage("No", tool_call_id="c", status="error")])
    _, parsed_reply, tool_message = parse_pasted_request(text).messages
    assert (parsed_reply.text, parsed_reply.tool_calls, tool_message.status) == ("Ok", reply.tool_calls, "error")
    assert parsed_reply.additional_kwargs == {"reasoning_content": "Hm"}


def test_batch_file_line_is_parsed_unless_it_requests_embeddings():
    line = '{"custom_id": "1", "url": "/v1/responses", "body": {"model": "m", "input": "Hi"}}'
    assert parse_pasted_request(line).messages[0].text == "Hi"
    with pytest.raises(UserError, match="`embeddings`"):
        parse_pasted_request(line.replace("responses", "embeddings"))
