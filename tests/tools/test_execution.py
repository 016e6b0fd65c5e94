import asyncio
import json

import pytest

from turnscope.errors import UserError
from turnscope.event_loop import run_blocking
from turnscope.tools import execution
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.execution import execute_tool_call, validate_tool_call
from turnscope.tools.json_tools import parse_json_tools
from turnscope.tools.tool import Tool, ToolOutput

ALL_BUILTIN_TOOLS = list(BUILTIN_TOOLS.values())


def execute_function(run_tool):
    return run_blocking(execute_tool_call([Tool("t", "", {"type": "object"}, "python", run_tool)], "t", {}))


@pytest.mark.parametrize(
    ("tool_name", "args", "expected_content"),
    [
        ("add", '{"a": 0.1, "b": 0.2}', "0.3"),
        ("multiply", {"a": 123456789012, "b": 1000001}, "123456912468789012"),
        ("calculator", {"expression": "（２ + 3）× 2^3 ÷ sqrt(4)"}, "20"),
        ("current_time", {"timezone": "Asia/Tokyo"}, "JST"),
        ("current_time", "", ":"),
        ("get_weather", {"city": "北京"}, "北京: "),
        ("service_status", {"service": "payments"}, "down"),
    ],
)
def test_builtin_tools_return_results(tool_name, args, expected_content):
    result = run_blocking(execute_tool_call(ALL_BUILTIN_TOOLS, tool_name, args))
    assert validate_tool_call(ALL_BUILTIN_TOOLS, tool_name, args) is None
    assert expected_content in result.content
    assert not result.is_error


def test_calculator_operands_are_only_in_the_artifact():
    result = run_blocking(execute_tool_call(ALL_BUILTIN_TOOLS, "calculator", {"expression": "7 * (2 + 4)"}))
    assert (result.content, result.artifact["operands"]) == ("42", [7, 2, 4])


@pytest.mark.parametrize(
    "expression", ["9**9**9", "1/0", "open('x')", "'a'*9", "(-8)**0.5", "2²", "1,000", "-" * 499 + "x"]
)
def test_calculator_rejects_everything_except_bounded_arithmetic(expression):
    result = run_blocking(execute_tool_call(ALL_BUILTIN_TOOLS, "calculator", {"expression": expression}))
    assert result.is_error
    assert result.content != "Error: The tool failed."


def test_sample_results_are_labelled_and_restart_needs_approval():
    assert (
        run_blocking(execute_tool_call(ALL_BUILTIN_TOOLS, "restart_service", {"service": "web"})).label == "sample data"
    )
    assert [tool.name for tool in ALL_BUILTIN_TOOLS if tool.needs_approval] == ["restart_service"]


@pytest.mark.parametrize(
    ("tool_name", "args", "expected_message"),
    [
        ("sum", {}, "The tools are: add"),
        ("add", '{"a": 1, "b": 2', "not valid JSON"),
        ("add", '{"a": NaN, "b": 1e999}', "not valid JSON"),
        ("add", "[1, 2]", "one JSON object"),
        ("add", {"a": 1}, "not valid"),
        ("add", {"a": 1, "b": "2"}, "not valid"),
        ("add", {"a": 1, "b": 2, "carry": 3}, "carry"),
        ("get_weather", {"city": "x" * 200_001}, "longer"),
    ],
)
def test_validation_and_execution_return_the_same_error_for_an_invalid_call(tool_name, args, expected_message):
    result = validate_tool_call(ALL_BUILTIN_TOOLS, tool_name, args)
    assert result == run_blocking(execute_tool_call(ALL_BUILTIN_TOOLS, tool_name, args))
    assert result.is_error
    assert expected_message in result.content


def test_extra_key_is_rejected_only_in_an_object_with_declared_properties():
    properties = {
        "with_properties": {"type": "object", "properties": {"x": {}}},
        "without_properties": {"type": "object"},
    }
    tools = parse_json_tools({"name": "t", "parameters": {"type": "object", "properties": properties}})
    assert validate_tool_call(tools, "t", {"with_properties": {"y": 1}}).is_error
    assert validate_tool_call(tools, "t", {"without_properties": {"y": 1}}) is None


def test_exception_detail_is_shown_to_the_user_and_not_sent_to_the_model():
    async def run_tool(args, context):
        raise KeyError("internal")

    result = execute_function(run_tool)
    assert (result.content, result.detail) == ("Error: The tool failed.", "KeyError: 'internal'")


def test_slow_tool_times_out(monkeypatch):
    monkeypatch.setattr(execution, "TIMEOUT_SECONDS", 0.01)
    assert "too long" in execute_function(lambda args, context: asyncio.Future()).content


def test_oversized_result_is_an_error_and_not_truncated():
    result = execute_function(lambda args, context: asyncio.sleep(0, ToolOutput("x" * 50_001)))
    assert "too large" in result.content
    assert "50,001" in result.detail


@pytest.mark.parametrize("tool_name", ["math.hypot", "查 天气"])
@pytest.mark.parametrize(
    "format_definition", [dict, json.dumps, repr, lambda definition: [{"type": "function", "function": definition}]]
)
def test_tool_name_is_preserved_in_every_definition_format(tool_name, format_definition):
    function_definition = {"name": tool_name, "description": "d", "parameters": {"type": "object", "properties": {}}}
    [tool] = parse_json_tools(format_definition(function_definition))
    assert (tool.definition["function"], tool.is_manual) == (function_definition, True)


def test_conditional_results_take_precedence_over_the_fixed_result():
    definition = {
        "name": "w",
        "parameters": {"type": "object"},
        "results": [{"args": {"city": "Oslo"}, "result": {"c": 3}}],
    }
    tools = parse_json_tools(definition | {"result": "mild"})
    results = [run_blocking(execute_tool_call(tools, "w", {"city": city})) for city in ("oslo", "Rome")]
    assert [(result.content, result.label) for result in results] == [
        ('{"c": 3}', "fixed result"),
        ("mild", "fixed result"),
    ]
    assert run_blocking(execute_tool_call(parse_json_tools(definition), "w", {"city": "Rome"})).is_error


@pytest.mark.parametrize(
    "text",
    ["{", "3", '{"name": ""}', '[{"name": "a"}, {"name": "a"}]', '{"name": "a", "parameters": {"type": "array"}}'],
)
def test_invalid_definition_is_rejected(text):
    with pytest.raises(UserError):
        parse_json_tools(text)


def test_a_product_that_overflows_is_an_error_and_not_infinity():
    result = run_blocking(execute_tool_call([BUILTIN_TOOLS["multiply"]], "multiply", {"a": 1e308, "b": 10}))
    assert (result.is_error, result.content) == (True, "Error: The result is too large to compute.")


def test_builtin_tool_names_are_stable():
    arithmetic_names = ["add", "multiply", "calculator"]
    assert list(BUILTIN_TOOLS) == [
        *arithmetic_names,
        "current_time",
        "get_weather",
        "service_status",
        "restart_service",
    ]


def test_artifact_above_the_nesting_limit_is_kept_as_json_text():
    nested_json = "[" * 101 + "]" * 101

    async def run_tool(args, context):
        return ToolOutput("ok", json.loads(nested_json))

    assert execute_function(run_tool).artifact == nested_json
