"""Built-in tools. To add one, decorate a function with `@_register_tool`."""

from collections.abc import Callable
from datetime import datetime
from typing import Any
from zlib import crc32
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from turnscope.json_values import JsonSchema
from turnscope.tools.expression_evaluator import evaluate_expression, normalize_number
from turnscope.tools.tool import CallContext, Tool, ToolArguments, ToolError, ToolOutput

SAMPLE_DATA_LABEL = "sample data"
BUILTIN_TOOLS: dict[str, Tool] = {}

_WEATHER_CONDITIONS = ("sunny", "cloudy", "light rain", "windy", "foggy")
_SERVICE_STATUSES = {
    "web": "running, 12 days since the last restart",
    "database": "running, 41 days since the last restart",
    "payments": "down, not answering for 9 minutes",
    "search": "slow, answering in 4 seconds",
}

type ToolFunction = Callable[..., ToolOutput]


def _register_tool(
    name: str, description: str, *, label: str = "", needs_approval: bool = False, **properties: Any
) -> Callable[[ToolFunction], ToolFunction]:
    """Return a decorator that adds a function to BUILTIN_TOOLS as `name`. A property with a default is optional."""
    required_names = [key for key, schema in properties.items() if "default" not in schema]
    parameters = {"type": "object", "properties": properties, "required": required_names}

    def register_function(function: ToolFunction) -> ToolFunction:
        async def run_tool(args: ToolArguments, _context: CallContext) -> ToolOutput:
            return function(**args)

        BUILTIN_TOOLS[name] = Tool(name, description, parameters, "builtin", run_tool, needs_approval, label)
        return function

    return register_function


def _build_number_schema(description: str) -> JsonSchema:
    return {"type": "number", "description": description}


def _build_string_schema(description: str, **keywords: Any) -> JsonSchema:
    return {"type": "string", "description": description, **keywords}


_SERVICE_SCHEMA = _build_string_schema("The name of the service.", enum=list(_SERVICE_STATUSES))


@_register_tool(
    "add", "Add two numbers.", a=_build_number_schema("The first number."), b=_build_number_schema("The second number.")
)
def add_numbers(a: float, b: float) -> ToolOutput:
    return ToolOutput(normalize_number(a + b))


@_register_tool(
    "multiply",
    "Multiply two numbers.",
    a=_build_number_schema("The first number."),
    b=_build_number_schema("The second number."),
)
def multiply_numbers(a: float, b: float) -> ToolOutput:
    return ToolOutput(normalize_number(a * b))


@_register_tool(
    "calculator",
    "Work out an arithmetic expression.",
    expression=_build_string_schema("The expression, such as (2 + 3) * 4."),
)
def calculate_expression(expression: str) -> ToolOutput:
    value, operands = evaluate_expression(expression)
    return ToolOutput(value, artifact={"expression": expression, "operands": operands, "result": value})


@_register_tool(
    "current_time",
    "Get the current date and time.",
    timezone=_build_string_schema("'local', or an IANA time zone name if the user names a place.", default="local"),
)
def get_current_time(timezone: str = "local") -> ToolOutput:
    try:
        zone = None if timezone.lower() in ("local", "") else ZoneInfo(timezone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ToolError("That time zone is unknown. Use a name such as Europe/Paris or UTC.", retryable=True) from None
    return ToolOutput(datetime.now().astimezone(zone).strftime("%A %Y-%m-%d %H:%M %Z"))


@_register_tool(
    "get_weather",
    "Get the current weather in a city.",
    label=SAMPLE_DATA_LABEL,
    city=_build_string_schema("The name of the city."),
)
def get_weather(city: str) -> ToolOutput:
    seed = crc32(city.strip().casefold().encode())
    return ToolOutput(f"{city}: {_WEATHER_CONDITIONS[seed % len(_WEATHER_CONDITIONS)]}, {8 + seed % 23} °C")


@_register_tool(
    "service_status", "Check whether a service is running.", label=SAMPLE_DATA_LABEL, service=_SERVICE_SCHEMA
)
def get_service_status(service: str) -> ToolOutput:
    return ToolOutput(f"The {service} service is {_SERVICE_STATUSES[service]}.")


@_register_tool(
    "restart_service", "Restart a service.", label=SAMPLE_DATA_LABEL, needs_approval=True, service=_SERVICE_SCHEMA
)
def restart_service(service: str) -> ToolOutput:
    return ToolOutput(f"The {service} service was restarted and is running.")
