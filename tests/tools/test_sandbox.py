import pytest

from turnscope.event_loop import run_blocking, schedule_coroutine
from turnscope.tools.execution import execute_tool_call
from turnscope.tools.python_tools import parse_python_tools
from turnscope.tools.sandbox import runner
from turnscope.tools.tool import SandboxLimitError

TUTORIAL_SOURCE = '''
%pip install langchain
from __future__ import annotations
import math, os, requests
from dataclasses import asdict, dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Optional
from langchain_core.tools import StructuredTool, ToolException, tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field

os.environ["OPENAI_API_KEY"] = input()
model = ChatOpenAI(model="m")
RATES: dict[str, int] = {"m": 1}
RATES["km"] = 1000

class Unit(str, Enum):
    M = "m"
    KM = "km"

class Leg(BaseModel):
    length: float = Field(alias="how far")
    unit: Unit = Unit.KM
    def metres(self) -> float:
        return self.length * RATES[self.unit]

class Trip(BaseModel):
    legs: list[Leg]
    day: Optional[date] = Field(None, description="When")
    stops: list[str] = Field(default_factory=list)

@dataclass
class Total:
    metres: int
    unit: Unit = Unit.M

@tool("trip length", args_schema=Trip, response_format="content_and_artifact")
def trip(legs, day, stops):
    """Add up a trip."""
    print("legs:", len(legs), [unit.value for unit in Unit])
    result = math.floor(sum(leg.metres() for leg in legs))
    return f"{result} m on day {day.day}", {"total": Total(result), "stops": stops, "day": day}

async def repeat(text: str, times: int = Field(2, description="How often")) -> str:
    if times < 0:
        raise ToolException("times must not be negative")
    return text * times

echo = StructuredTool.from_function(coroutine=repeat, name="echo", description="Repeat")
trip.invoke({"legs": []})
result = model.bind_tools([trip, echo]).invoke("How far?")
'''


def execute_function_body(body):
    return run_blocking(execute_tool_call(parse_python_tools(f"def f():\n    {body}"), "f", {}))


def test_tutorial_script_works_unmodified():
    args = {"legs": [{"how far": 2}, {"how far": 5, "unit": "m"}], "day": "2026-03-09"}
    result = run_blocking(execute_tool_call(parse_python_tools(TUTORIAL_SOURCE), "trip length", args))
    assert (result.detail, result.content) == ("legs: 2 ['m', 'km']\n", "2005 m on day 9")
    assert result.artifact == {"total": {"metres": 2005, "unit": "m"}, "stops": [], "day": "2026-03-09"}


@pytest.mark.parametrize(
    ("args", "expected_content"),
    [({}, "哈哈"), ({"times": 3.0}, "哈哈哈"), ({"times": -1}, "Error: times must not be negative")],
)
def test_async_tool_gets_defaults_and_can_raise_tool_exception(args, expected_content):
    assert (
        run_blocking(execute_tool_call(parse_python_tools(TUTORIAL_SOURCE), "echo", {"text": "哈"} | args)).content
        == expected_content
    )


def test_module_level_statements_initialize_the_variables():
    tools = parse_python_tools(
        "SEEN = []\ndef prepare(): SEEN.append('a')\nprepare()\nfor n in 'bc': SEEN.append(n)\n"
        "@tool\ndef see():\n return ''.join(SEEN)"
    )
    assert run_blocking(execute_tool_call(tools, "see", {})).content == "abc"


def test_invalid_date_error_is_sent_to_the_model():
    result = run_blocking(
        execute_tool_call(parse_python_tools(TUTORIAL_SOURCE), "trip length", {"legs": [], "day": "tomorrow"})
    )
    assert result.is_error
    assert "tomorrow" in result.content


def test_nested_class_is_instantiated_and_unused_property_is_ignored():
    tools = parse_python_tools(
        "class Box(BaseModel):\n class Lid(BaseModel):\n  size: int\n lid: Lid\n @property\n def p(self): ...\n"
        "def f(box: Box): return box.lid.size"
    )
    assert run_blocking(execute_tool_call(tools, "f", {"box": {"lid": {"size": 4}}})).content == "4"


def test_helper_function_is_not_a_tool():
    tools = parse_python_tools(
        "def half(n): return n / 2\ndef quarter(n: int): return half(half(n))\ndef main(): quarter(1)"
    )
    assert [tool.name for tool in tools] == ["quarter"]
    assert run_blocking(execute_tool_call(tools, "quarter", {"n": 2})).content == "0.5"


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ("print('before'); return 1 / 0", "return 1 / 0\nPrinted:\nbefore"),
        ("raise TypeError('own')", "TypeError: own"),
    ],
)
def test_failure_cause_is_only_in_the_detail(body, expected_detail):
    result = execute_function_body(body)
    assert result.content == "Error: The tool failed."
    assert expected_detail in result.detail


@pytest.mark.parametrize(
    ("source", "expected_line_number", "expected_reason"),
    [
        ("def f():\n return 'x' * 10**9", 2, "MemoryError"),
        ("def f():\n for _ in range(2000): print('x' * 1000)", 1, "MemoryError"),
        ("def f():\n return f()", 2, "RecursionError"),
        ("\nimport requests\ndef f(): return requests.get", 2, "requests"),
        ("import os\ndef f():\n return os.getenv('HOME')", 3, "not supported"),
        ("def f():\n try:\n  import httpx\n except Exception as e:\n  return str(e)", 2, "httpx"),
        ("\nITEMS = {}\ndef f():\n alias = ITEMS\n alias['a'] = 1", 2, "`ITEMS`"),
        ("count = 0\ndef f():\n global count\n count += 1", 1, "`count`"),
        ("def f(seen: list = []):\n seen.append(1)", 1, "default argument"),
        ("class Bag: pass\nbag = Bag()\ndef f(): bag.size = 1", 2, "Bag"),
        ("class Gone(Exception): pass\ndef f():\n try: 1 / 0\n except Gone: return 'gone'", 4, "custom exception"),
        ("class C(Enum):\n A = 1\n def __str__(self): ...\ndef f(c: C = 1): ...", 1, "Enum with methods"),
        ("class P(BaseModel, str_to_lower=True):\n s: str\ndef f(p: P = None): ...", 1, "`str_to_lower`"),
        ("class P(BaseModel):\n s: str = Field(exclude=True)\ndef f(p: P = None): ...", 1, "`exclude`"),
        ("def f(price: Decimal = 1): return price", 1, "Decimal"),
        ("def f(runtime: ToolRuntime):\n return runtime.context", 2, "injected"),
        ("class P(BaseModel):\n n: int\ndef f():\n return P(n='x')", 4, "validate"),
        ("def f():\n try: raise ToolException('No')\n except OSError: return 1", 3, "OSError"),
        ("class U(str, Enum):\n M = 'm'\ndef f():\n return isinstance(U.M, str)", 4, "member of an Enum"),
    ],
)
def test_unsupported_code_is_rejected_with_its_line_number(source, expected_line_number, expected_reason):
    with pytest.raises(SandboxLimitError, match=f"Line {expected_line_number}: .*{expected_reason}"):
        run_blocking(execute_tool_call(parse_python_tools(source), "f", {}))


@pytest.mark.parametrize(
    ("source", "tool_name"),
    [
        ("def g(q: str): return q\nt = Tool('find', g, 'Find.')", "find"),
        ("def g(q: str): return q\nt = tool('find')(g)", "find"),
        ("def g(q: str): return q\ndef other(): pass\nagent = create_agent(model, [g])", "g"),
        ("@tool\ndef g(q: str, runtime: ToolRuntime): return q", "g"),
        ("def g(q: str):\n try: return int(q)\n except Exception: return q", "g"),
    ],
)
def test_tool_declaration_style_is_recognized(source, tool_name):
    tools = parse_python_tools(source)
    assert [(tool.name, list(tool.parameters["properties"])) for tool in tools] == [(tool_name, ["q"])]
    assert run_blocking(execute_tool_call(tools, tool_name, {"q": "a"})).content == "a"


def test_tool_body_cannot_read_a_file(tmp_path):
    (tmp_path / "note").write_text("private")
    with pytest.raises(SandboxLimitError, match="Permission denied"):
        execute_function_body(f"return open({str(tmp_path / 'note')!r}).read()")


def test_infinite_loop_times_out(monkeypatch):
    monkeypatch.setattr(runner, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(SandboxLimitError, match="stops a call after"):
        execute_function_body("while True: pass")


def test_infinite_loop_does_not_block_other_calls(monkeypatch):
    monkeypatch.setattr(runner, "TIMEOUT_SECONDS", 30)
    future = schedule_coroutine(execute_tool_call(parse_python_tools("def f():\n    while True: pass"), "f", {}))
    try:
        assert [execute_function_body("return 1").content for _ in range(3)] == ["1"] * 3
        assert not future.done()
    finally:
        future.cancel()


@pytest.mark.parametrize(
    ("annotation", "argument", "body", "expected_content"),
    [
        ("dict[int, str]", {"1": "a"}, "x.get(1)", "a"),
        ("float | int", 2, "x", "2"),
        ("float | int", 2.5, "x", "2.5"),
        ("Doubled", {"n": 2}, "x.n", "4"),
        ("Tripled", {"n": 2}, "x.n", "6"),
        ("Tripled", {"n": 2}, "x.model_dump_json(indent=1)", '{\n "n": 6\n}'),
    ],
)
def test_an_argument_behaves_as_in_python(annotation, argument, body, expected_content):
    source = f"""
@dataclass
class Doubled:
    n: int
    def __post_init__(self):
        self.n *= 2
class Tripled(BaseModel):
    n: int
    def model_post_init(self, context):
        self.n *= 3
def f(x: {annotation}):
    return {body}
"""
    assert run_blocking(execute_tool_call(parse_python_tools(source), "f", {"x": argument})).content == expected_content


@pytest.mark.parametrize(
    "expression",
    [
        "[plain == 'a', mixed == 'a', text == 'a', {'a': 1}.get(plain), {'a': 1}.get(mixed), mixed]",
        "f'{plain} {mixed} {text} {plain!r} {numbers}'",
        "[plain, Point(1), {1}]",
        "event",
        "event.model_dump()",
        "event.model_dump(mode='json')",
    ],
)
def test_result_equals_that_of_real_langchain(expression):
    source = f"""
from dataclasses import dataclass
from datetime import date
from enum import Enum, StrEnum
from langchain_core.tools import tool
from pydantic import BaseModel
class Plain(Enum):
    A = "a"
class Mixed(str, Enum):
    A = "a"
class Text(StrEnum):
    A = "a"
@dataclass
class Point:
    x: int
class Event(BaseModel):
    day: date
    point: Point
@tool
def f(plain: Plain, mixed: Mixed, text: Text, numbers: tuple[int, ...], event: Event):
    "Test."
    return {expression}
"""
    args = {"plain": "a", "mixed": "a", "text": "a", "numbers": [1], "event": {"day": "2026-03-09", "point": {"x": 1}}}
    exec(source, namespace := {"__name__": __name__})
    expected_content = namespace["f"].invoke({"type": "tool_call", "id": "1", "name": "f", "args": args}).content
    assert run_blocking(execute_tool_call(parse_python_tools(source), "f", args)).content == expected_content


@pytest.mark.parametrize("return_direct", [False, True])
def test_result_carries_return_direct(return_direct):
    tools = parse_python_tools(f"@tool(return_direct={return_direct})\ndef finish():\n    'End.'\n    return 'End'")
    result = run_blocking(execute_tool_call(tools, "finish", {}))
    assert (result.content, result.return_direct) == ("End", return_direct)
