"""Tool calls are assembled from any pattern of fragments, and only complete calls are valid."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool

from tests.support.mock_model_server import MockReply, RawResponse
from tests.support.mock_openai_apis import build_delta, format_sse
from turnscope import event_loop
from turnscope.models.errors import ModelCallError
from turnscope.models.factory import get_chat_model
from turnscope.models.model_step import ModelStep
from turnscope.models.streaming.response_builder import ResponseBuilder
from turnscope.models.tool_names import ALLOWED_NAME_PATTERN, build_api_names
from turnscope.storage.records import Run
from turnscope.tool_loop.manual_engine import run_unattended
from turnscope.tools.builtin_tools import BUILTIN_TOOLS


def build_tool_definition(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


def build_tool_call_delta(index=None, call_id=None, name=None, args=None):
    return build_delta(tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": args}}])


ONE_CALL, TWO_CALLS = [("f", {"a": 1})], [("f", {"a": 1}), ("f", {"a": 2})]
FRAGMENT_PATTERNS = {
    "complete, no index": ([(None, "x", "f", '{"a":1}'), (None, "y", "f", '{"a":2}')], TWO_CALLS),
    "complete, index 0": ([(0, "x", "f", '{"a":1}'), (0, "y", "f", '{"a":2}')], TWO_CALLS),
    "complete, index 0, no ids": ([(0, None, "f", '{"a":1}'), (0, None, "f", '{"a":2}')], TWO_CALLS),
    "complete, one id for both": ([(0, "x", "f", '{"a":1}'), (1, "x", "f", '{"a":2}')], TWO_CALLS),
    "id on every fragment": ([(0, "x", "f", ""), (0, "x", None, '{"a"'), (0, "x", None, ":1}")], ONE_CALL),
    "new id on every fragment": ([(0, "x", "f", ""), (0, "y", None, '{"a"'), (0, "z", None, ":1}")], ONE_CALL),
    "no index": ([(None, "x", "f", '{"'), (None, None, None, 'a"'), (None, None, None, ":1}")], ONE_CALL),
    "index only at first": ([(0, "x", "f", '{"a"'), (None, None, None, ":1}")], ONE_CALL),
    "two in fragments at index 0": (
        [(0, "x", "f", ""), (0, None, None, '{"a":1}'), (0, "y", "f", ""), (0, None, None, '{"a":2}')],
        TWO_CALLS,
    ),
    "two in fragments, no ids": (
        [(0, None, "f", ""), (0, None, None, '{"a":1}'), (0, None, "f", ""), (0, None, None, '{"a":2}')],
        TWO_CALLS,
    ),
    "interleaved": ([(0, "x", "f", '{"a"'), (1, "y", "f", '{"a"'), (0, "", "", ":1}"), (1, "", "", ":2}")], TWO_CALLS),
    "interleaved by id": (
        [(0, "x", "f", '{"a"'), (0, "y", "f", '{"a"'), (0, "x", None, ":1}"), (0, "y", None, ":2}")],
        TWO_CALLS,
    ),
    "name on every fragment": (
        [(0, "x", "f", '{"a":'), (0, None, "f", '{"b":1}'), (0, None, "f", "}")],
        [("f", {"a": {"b": 1}})],
    ),
    "name again at the end": ([(0, "x", "f", '{"a":1}'), (0, "x", "f", "")], ONE_CALL),
    "name after the arguments": ([(0, "x", None, '{"a":1}'), (0, None, "f", None)], ONE_CALL),
    "arguments as an object": ([(0, "x", "f", {"a": 1})], ONE_CALL),
    "complete arguments again at the end": (
        [(0, "x", "f", '{"a"'), (0, None, None, ":1}"), (0, "x", "f", '{"a": 1}')],
        ONE_CALL,
    ),
    "complete arguments again, without its id": ([(0, "x", "f", '{"a":1}'), (0, None, "f", '{"a":1}')], ONE_CALL),
    "arguments again at the end": (
        [(0, "x", "f", '{"a"'), (0, None, None, ":1}"), (0, None, None, '{"a": 1}')],
        ONE_CALL,
    ),
    "both again at the end": ([(0, "x", "f", '{"a":1}'), (1, "y", "f", '{"a":2}')] * 2, TWO_CALLS),
    "the same call made twice": ([(0, "x", "f", '{"a":1}'), (1, "y", "f", '{"a":1}')], ONE_CALL * 2),
    "snapshots": ([(0, "x", "f", '{"a"'), (0, None, None, '{"a":1'), (0, None, None, '{"a":1}')], ONE_CALL),
    "named snapshots": ([(0, "x", "f", text) for text in ("", "{", '{"a":', '{"a":1}', '{"a":1}')], ONE_CALL),
    "a placeholder first": ([(0, "x", "f", "{}"), (0, "x", "f", '{"a"'), (0, None, None, ":1}")], ONE_CALL),
    "no arguments": ([(0, "x", "f", ""), (0, "y", "f", "")], [("f", {}), ("f", {})]),
}


@pytest.mark.parametrize(("fragments", "expected_calls"), FRAGMENT_PATTERNS.values(), ids=FRAGMENT_PATTERNS)
def test_calls_are_assembled_from_every_pattern(call_model, server, fragments, expected_calls):
    delta_without_function = build_delta(tool_calls=[{"index": 0, "type": "function"}])
    server.enqueue_replies(
        RawResponse(
            format_sse(
                *(build_tool_call_delta(*fragment) for fragment in fragments),
                delta_without_function,
                build_delta("tool_calls"),
                "[DONE]",
            )
        )
    )
    reply = call_model(tools=[build_tool_definition("f")]).reply
    assert [(tool_call["name"], tool_call["args"]) for tool_call in reply.tool_calls] == expected_calls
    assert len({tool_call["id"] for tool_call in reply.tool_calls if tool_call["id"]}) == len(expected_calls)
    assert not reply.invalid_tool_calls


JSON_VALUE_STRATEGY = st.recursive(
    st.integers() | st.text('a{}"\\ 好'), lambda inner: st.dictionaries(st.text("ab}"), inner)
)


@given(
    st.lists(st.dictionaries(st.text("ab"), JSON_VALUE_STRATEGY, max_size=3), min_size=1, max_size=3),
    st.sampled_from(["sequential", "zero", "absent"]),
    st.sampled_from(["first", "always", "never"]),
    st.booleans(),
    st.integers(1, 9),
)
def test_any_mix_of_index_id_and_name_conventions_gives_the_same_calls(
    arguments, index_mode, id_mode, is_name_repeated, fragment_size
):
    builder = ResponseBuilder(ModelStep(model="lab:m", provider_kind="compatible", finish_reason="tool_calls"), {}, {})
    for call_index, args in enumerate(arguments):
        text, index = json.dumps(args), {"sequential": call_index, "zero": 0, "absent": None}[index_mode]
        for offset in range(0, len(text), fragment_size):
            call_id = f"id{call_index}" if id_mode == "always" or (id_mode == "first" and not offset) else None
            builder.add_tool_call_delta(
                index, call_id, "f" if is_name_repeated or not offset else None, text[offset : offset + fragment_size]
            )
    builder.flush()
    assert [tool_call.args for tool_call in builder.step.calls] == arguments


@pytest.mark.parametrize(
    "raw_arguments", ["x=1", '{"amount": 12', "[1]", '{"a": NaN}', '{"a": 1e999}', '{"a": 1} trailing']
)
def test_malformed_arguments_stay_invalid_however_the_model_is_called(workspace, server, raw_arguments):
    server.respond = lambda request: MockReply(calls=[("pay", raw_arguments)])
    model = get_chat_model(workspace.resolve_model("lab:m")).bind_tools([build_tool_definition("pay")])
    first_chunk, *other_chunks = model.stream("Pay")
    for reply in (model.invoke("Pay"), first_chunk + other_chunks):
        assert not reply.tool_calls
        assert raw_arguments in reply.invalid_tool_calls[0]["args"]


@pytest.mark.parametrize("model", ["lab:m", "openai:m"])
@pytest.mark.parametrize("finish_reason", ["length", None])
def test_an_agent_never_executes_a_truncated_call(workspace, server, model, finish_reason):
    payments = []

    @tool
    def pay(amount: int) -> str:
        """Pay."""
        payments.append(amount)
        return "paid"

    async def collect_stream():
        agent = create_agent(get_chat_model(workspace.resolve_model(model)), [pay])
        return [part async for part in agent.astream({"messages": ["Pay 1200"]}, stream_mode="messages")]

    server.enqueue_replies(MockReply(calls=[("pay", '{"amount":12')], finish_reason=finish_reason))
    with pytest.raises(ModelCallError) as error_info:
        event_loop.run_blocking(collect_stream())
    assert (error_info.value.status, payments) == ("cut_off", [])


def test_a_fragmented_tool_name_is_joined(call_model, server):
    server.enqueue_replies(
        RawResponse(
            format_sse(
                build_tool_call_delta(0, "x", "get_"),
                build_tool_call_delta(0, None, "time", "{}"),
                build_delta("tool_calls"),
            )
        )
    )
    assert [tool_call.name for tool_call in call_model(tools=[build_tool_definition("get_time")]).calls] == ["get_time"]


def test_a_cut_off_reply_distinguishes_complete_from_truncated_calls(call_model, server):
    server.enqueue_replies(MockReply(calls=[("f", {"a": 1}), ("f", '{"a": 2'), ("f", "")], finish_reason="length"))
    step = call_model(tools=[build_tool_definition("f")])
    assert [tool_call.args for tool_call in step.calls] == [{"a": 1}, None, None]
    assert step.reply.tool_calls == []


@pytest.mark.parametrize("model", ["lab:m", "openai:m", "deepseek:m", "ollama:m"])
def test_tool_names_with_invalid_characters_round_trip(call_model, server, model):
    names = ["math.add", "math_add", "查天气", "get weather"]
    tools = [build_tool_definition(name) for name in names]
    server.respond = lambda request: MockReply(
        calls=[
            (tool_definition.get("function", tool_definition)["name"], {}) for tool_definition in request.body["tools"]
        ]
    )
    reply = call_model(model, tools=tools).reply
    assert [tool_call["name"] for tool_call in reply.tool_calls] == names
    tool_messages = [
        ToolMessage("ok", tool_call_id=tool_call["id"], name=tool_call["name"]) for tool_call in reply.tool_calls
    ]
    call_model(model, [HumanMessage("Hi"), reply, *tool_messages], tools=tools, tool_choice="查天气")
    assert not any(name in server.requests[1].raw_body.decode() for name in ("math.add", "查天气", "get weather"))


@given(st.lists(st.text(max_size=80) | st.text("a._ ", max_size=3)))
def test_api_names_are_allowed_and_distinct(names):
    api_names = build_api_names(names)
    assert len(set(api_names.values())) == len(set(names))
    assert all(ALLOWED_NAME_PATTERN.fullmatch(name) for name in api_names.values())


def test_nested_and_optional_parameters_reach_ollama_unchanged(call_model, server):
    address_schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    unit_schema = {"anyOf": [{"type": "string", "enum": ["kg", "lb"]}, {"type": "null"}], "default": None}
    tools = [build_tool_definition("ship", address=address_schema, unit=unit_schema, note={"type": "string"})]
    server.enqueue_replies(MockReply(calls=[("ship", {"note": "[1, 2]"})]))
    assert call_model("ollama:m", tools=tools).calls[0].args == {"note": "[1, 2]"}
    assert server.requests[0].body["tools"] == tools


def test_in_strict_mode_an_optional_parameter_can_still_be_omitted(call_model, server):
    server.enqueue_replies(MockReply(calls=[("ship", {"city": "Oslo", "note": None}), ("ping", {})]))
    tools = [
        build_tool_definition("ship", city={"type": "string"}, note={"type": "string"}),
        build_tool_definition("ping"),
    ]
    assert [tool_call.args for tool_call in call_model("openai:m", tools=tools, strict=True).calls] == [
        {"city": "Oslo"},
        {},
    ]
    sent_tool = server.requests[0].body["tools"][0]
    assert (sent_tool["strict"], sent_tool["parameters"]["required"]) == (True, ["city", "note"])
    assert {"type": "null"} in sent_tool["parameters"]["properties"]["note"]["anyOf"]


def test_a_tool_choice_that_the_server_ignores_is_marked(call_model, server):
    server.enqueue_replies("Just prose.", MockReply(calls=[("f", {}), ("f", {})]))
    assert "tool_choice" in call_model(tools=[build_tool_definition("f")], tool_choice="any").ignored_options
    assert (
        "parallel_tool_calls"
        in call_model(tools=[build_tool_definition("f")], parallel_tool_calls=False).ignored_options
    )


def test_truncated_nested_arguments_are_not_parsed_as_a_snapshot(call_model, server):
    server.enqueue_replies(
        RawResponse(
            format_sse(
                build_tool_call_delta(0, "x", "f", '{"a":'),
                build_tool_call_delta(0, None, None, '{"a":1}'),
                build_delta("length"),
            )
        )
    )
    assert [tool_call.args for tool_call in call_model().calls] == [None]


def test_a_legacy_function_call_is_parsed(call_model, server):
    server.enqueue_replies(
        RawResponse(format_sse(build_delta("function_call", function_call={"name": "f", "arguments": '{"a":1}'})))
    )
    assert [(tool_call.name, tool_call.args) for tool_call in call_model().calls] == ONE_CALL


@pytest.mark.parametrize("arguments_source", ["deltas", "items", "summary"])
def test_responses_calls_need_no_index_and_any_one_source_of_arguments(call_model, server, arguments_source):
    items = [{"type": "function_call", "id": f"fc{number}", "call_id": f"c{number}", "name": "f"} for number in (1, 2)]
    complete_items = [item | {"arguments": f'{{"a":{number}}}'} for number, item in enumerate(items, 1)]
    events = [{"type": "response.output_item.added", "item": item} for item in items]
    if arguments_source == "deltas":
        fragments = [("fc1", '{"a":'), ("fc2", '{"a":'), ("fc1", "1}"), ("fc2", "2}")]
        events += [
            {"type": "response.function_call_arguments.delta", "item_id": item_id, "delta": fragment}
            for item_id, fragment in fragments
        ]
    if arguments_source == "items":
        events += [{"type": "response.output_item.done", "item": item} for item in complete_items]
    response = {"status": "completed", "output": complete_items if arguments_source == "summary" else []}
    server.enqueue_replies(RawResponse(format_sse(*events, {"type": "response.completed", "response": response})))
    assert [(tool_call.name, tool_call.args) for tool_call in call_model("openai:m").calls] == TWO_CALLS


def test_a_call_with_malformed_arguments_is_sent_back_with_empty_arguments(call_model, server):
    server.enqueue_replies(MockReply(calls=[("f", "x=1")]))
    reply = call_model(tools=[build_tool_definition("f")]).reply
    result_message = ToolMessage("Error: not JSON", tool_call_id=reply.invalid_tool_calls[0]["id"])
    assert (
        call_model("lab:m", [HumanMessage("Hi"), reply, result_message], tools=[build_tool_definition("f")]).status
        == "ok"
    )
    _, assistant_message, tool_message = server.requests[1].messages
    assert (assistant_message["tool_calls"][0]["function"]["arguments"], tool_message["content"]) == (
        "{}",
        "Error: not JSON",
    )


def test_calls_that_share_an_id_in_the_final_response_stay_separate(call_model, server):
    output = [
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": f'{{"a":{number}}}'} for number in (1, 2)
    ]
    server.enqueue_replies(RawResponse(json.dumps({"status": "completed", "output": output})))
    assert [(tool_call.name, tool_call.args) for tool_call in call_model("openai:m").calls] == TWO_CALLS


def test_snapshots_are_recognised_when_one_ends_with_a_prefix_of_the_key(workspace, call_model, server):
    workspace.keys.set_key(workspace.get_providers()["lab"], "sk-very-secret-123")
    snapshots = ('{"a":"Paris', '{"a":"Paris"}')
    server.enqueue_replies(
        RawResponse(
            format_sse(*(build_tool_call_delta(0, "x", "f", text) for text in snapshots), build_delta("tool_calls"))
        )
    )
    assert call_model().calls[0].args == {"a": "Paris"}


def test_invalid_json_arguments_are_reported_to_the_model_until_the_step_limit(workspace, server):
    server.respond = lambda request: MockReply(calls=[("add", "x=1")])
    run = Run(kind="compare", messages=[HumanMessage("Add")])
    workspace.worker.start_run(
        run, lambda run: run_unattended(workspace, run, workspace.resolve_model("lab:m"), [BUILTIN_TOOLS["add"]], 3)
    ).result(60)
    assert (run.status, len(server.requests), run.steps[0].calls[0].raw_arguments) == ("step_limit", 3, "x=1")
    assert "not valid JSON" in server.requests[1].messages[-1]["content"]
