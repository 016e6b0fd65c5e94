"""The Tools page's examples."""

from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from components.examples import Example
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tools import registry
from turnscope.tools.builtin_tools import BUILTIN_TOOLS
from turnscope.tools.registry import Toolset, ToolSource
from turnscope.tools.tavily_search import create_search_tool


@dataclass(frozen=True)
class ExampleSession:
    question: str
    builtin_tool_names: tuple[str, ...] = ()
    source: ToolSource | None = None
    loop_configs: tuple[LoopConfig, ...] = (LoopConfig(),)  # one branch each; two open side by side
    manual_messages: tuple[BaseMessage, ...] = ()

    @property
    def history(self) -> list[BaseMessage]:
        return [HumanMessage(self.question), *self.manual_messages]

    @property
    def toolset(self) -> Toolset:
        selected_tools = [(registry.BUILTIN_SOURCE, BUILTIN_TOOLS[name]) for name in self.builtin_tool_names]
        if self.source == registry.SEARCH_SOURCE:
            selected_tools.append((self.source, create_search_tool("")))
        elif self.source:
            source_tools = registry.parse_tools(registry.inline_example_file(self.source))
            selected_tools += [(self.source, tool) for tool in source_tools]
        return registry.build_toolset(selected_tools)


PYTHON_TOOLS_SOURCE = '''\
from typing import Annotated
from langchain_core.tools import StructuredTool, tool
from pydantic import BaseModel, Field


@tool(parse_docstring=True)
def count_words(text: str) -> int:
    """Count the words in a text.

    Args:
        text: The text to count.
    """
    return len(text.split())


@tool
def to_fahrenheit(celsius: Annotated[float, "Degrees Celsius."]) -> float:
    """Convert Celsius to Fahrenheit."""
    return celsius * 9 / 5 + 32


class Room(BaseModel):
    width: float = Field(description="In metres.")
    length: float = Field(description="In metres.")


@tool(args_schema=Room)
def floor_area(width: float, length: float) -> float:
    """Work out a room's floor area."""
    return width * length


def reverse(word: str) -> str:
    return word[::-1]


reverse_word = StructuredTool.from_function(reverse, name="reverse_word", description="Spell a word backwards.")
'''

WEATHER_REPORT_SCHEMA_SOURCE = """\
class Report(BaseModel):
    city: str
    sky: str
    celsius: int
"""

ARITHMETIC_TOOL_NAMES, SERVICE_TOOL_NAMES = ("add", "multiply"), ("service_status", "restart_service")
MANUAL_WEATHER_MESSAGES = (
    AIMessage("", tool_calls=[{"name": "get_weather", "args": {"city": "Cairo"}, "id": "made_up_1"}]),
    ToolMessage("Cairo: heavy snow, -12 °C", tool_call_id="made_up_1", name="get_weather"),
)

EXAMPLES = [
    Example(
        "two-sums",
        "Two sums in one question",
        "The model does no arithmetic: it asks for calls, and the program runs them. Step on, and watch each result "
        "join the list under its call's id. Then type a wrong result, and see whether the model believes it.",
        ExampleSession("What is 12 times 7, and what is 15 plus 27?", ARITHMETIC_TOOL_NAMES),
    ),
    Example(
        "approval",
        "A restart that needs approval",
        "This tool has a side effect, so the loop waits for you, also through a reload. Approve it, or reject it and "
        "read what the model is told. The service is a pretend one.",
        ExampleSession("Restart the payments service.", SERVICE_TOOL_NAMES),
    ),
    Example(
        "failure",
        "A tool that fails",
        "The failure does not end the loop: it goes back to the model as a result. Try the other guards by editing "
        "the arguments: misspell a key, add one, or break the JSON.",
        ExampleSession("Use the calculator to work out 5 / 0.", ("calculator",)),
    ),
    Example(
        "forced",
        "A greeting, with a forced call",
        "On the left the model may choose, and a greeting needs no tool. On the right tool_choice forces a call, so it "
        "must invent arguments. Tool choice, strict and parallel calls are under Loop.",
        ExampleSession(
            "Hello!", ARITHMETIC_TOOL_NAMES, loop_configs=(LoopConfig(), LoopConfig(tool_choice="multiply"))
        ),
    ),
    Example(
        "made-up",
        "Made-up weather",
        "No tool ran here: the call and its result were written by hand. The model cannot tell, since a matching id "
        "is all that ties a result to a call.",
        ExampleSession("What is the weather in Cairo?", ("get_weather",), manual_messages=MANUAL_WEATHER_MESSAGES),
    ),
    Example(
        "artifact",
        "A result and its artifact",
        "Step to the calculator's result. The model reads only the content, a bare number, while the program also "
        "gets an artifact with the operands.",
        ExampleSession("What is 12 * (17 + 4)?", ("calculator",)),
    ),
    Example(
        "python",
        "Tools from Python, four ways",
        "Open Tools to see the source beside each schema: one from a docstring, one from Annotated, one from "
        "args_schema and one from StructuredTool. The model sees only the schemas, and the bodies run in a sandbox.",
        ExampleSession(
            "Convert 25 degrees Celsius to Fahrenheit.", source=ToolSource(kind="python", text=PYTHON_TOOLS_SOURCE)
        ),
    ),
    Example(
        "agent",
        "An agent that remembers",
        "The same loop, run by create_agent: open Streams to see what it yields. Run it to the end and ask “Now add "
        "10 to that.” Only that message is passed in, and the checkpointer supplies the rest.",
        ExampleSession("What is 9 times 6?", ARITHMETIC_TOOL_NAMES, loop_configs=(LoopConfig(engine="agent"),)),
    ),
    Example(
        "search",
        "Search the web",
        "Tavily's search is a tool like any other. It needs TAVILY_API_KEY: without one, the loop waits at the call "
        "and you type what the search found.",
        ExampleSession("What is the weather in Lisbon today?", source=registry.SEARCH_SOURCE),
    ),
    Example(
        "structured",
        "Tools, then a typed answer",
        "Many servers cannot call tools under a response_format, so the agent gets one only for a closing call. Run "
        "to the end, and find structured_response under Streams. You can change the schema under Loop.",
        ExampleSession(
            "What is the weather in Paris?",
            ("get_weather",),
            loop_configs=(LoopConfig(engine="agent", answer_schema=WEATHER_REPORT_SCHEMA_SOURCE),),
        ),
    ),
    Example(
        "context",
        "A tool that knows the user",
        "The tool reads the user's id from runtime.context, so its schema has no arguments: see Tools. The answer "
        "comes as a tool call, by ToolStrategy. Under Loop, change the id to u2 and ask the first call again.",
        ExampleSession(
            "Which city do I live in?",
            source=registry.EXAMPLE_FILE_SOURCE,
            loop_configs=(
                LoopConfig(
                    engine="agent",
                    runtime_context='{"user_id": "u1"}',
                    answer_schema="class Home(BaseModel):\n    city: str\n",
                    answer_as_tool=True,
                ),
            ),
        ),
    ),
    Example(
        "status",
        "Is the service up?",
        "Two tools are offered, and the model must pick one from their descriptions alone. Compare the tokens of its "
        "two calls: every turn sends the tools and the whole list again.",
        ExampleSession("Is the payments service running?", SERVICE_TOOL_NAMES),
    ),
    Example(
        "chinese",
        "用中文算一算",
        "The question is in Chinese and the tools are described in English. The call is the same JSON in any language.",
        ExampleSession("请计算 23 * 4", ARITHMETIC_TOOL_NAMES),
    ),
]
