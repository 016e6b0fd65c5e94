"""Tools from JSON definitions, whose results are either fixed or entered by the user."""

from typing import Any

from turnscope.errors import UserError
from turnscope.json_schema.validation import validate_schema
from turnscope.json_values import JsonObject, JsonSchema
from turnscope.python_source.parser import parse_pasted_json
from turnscope.tools.tool import (
    CallContext,
    SyntheticResultLabel,
    Tool,
    ToolArguments,
    ToolError,
    ToolOutput,
    validate_unique_names,
)

FIXED_RESULT_LABEL = "fixed result"


def parse_json_tools(definitions: str | JsonObject | list[Any]) -> list[Tool]:
    """Parse one OpenAI-style definition or a list, each with or without its `{"type": "function"}` wrapper.

    A definition may add `result`, `results` (a list of `{"args", "result"}`, tried first) and `needs_approval`.
    """
    value = parse_pasted_json(definitions) if isinstance(definitions, str) else definitions
    if isinstance(value, dict) and "name" not in value and isinstance(value.get("tools"), list):
        value = value["tools"]
    return validate_unique_names(
        _build_tool(definition) for definition in (value if isinstance(value, list) else [value])
    )


def validate_parameters(name: str, schema: Any) -> JsonSchema:
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise UserError(f'The parameters of {name} must be a JSON Schema with "type": "object".')
    try:
        validate_schema(schema)
    except UserError as error:
        raise UserError(f"The parameters of {name} are invalid. {error}") from None
    return schema


def _build_tool(definition: Any) -> Tool:
    if isinstance(definition, dict) and isinstance(definition.get("function"), dict):
        definition = definition | definition["function"]
    if not isinstance(definition, dict) or not isinstance(name := definition.get("name"), str):
        raise UserError('Each tool needs a name: {"name": "...", "description": "...", "parameters": {...}}.')
    description, conditional_results = definition.get("description") or "", definition.get("results", [])
    if not isinstance(description, str):
        raise UserError(f"The description of {name} must be a string.")
    if not isinstance(conditional_results, list) or not all(
        isinstance(fixed_result, dict) and isinstance(fixed_result.get("args"), dict) and "result" in fixed_result
        for fixed_result in conditional_results
    ):
        raise UserError(f'The results of {name} must be a list of {{"args": {{...}}, "result": ...}}.')
    schema = definition.get("parameters") or definition.get("input_schema") or definition.get("inputSchema")
    if not schema and "properties" in definition:
        raise UserError(f'The properties of {name} belong inside "parameters": {{"type": "object", ...}}.')
    parameters = validate_parameters(name, schema or {"type": "object", "properties": {}})
    fixed_results = conditional_results + (
        [{"args": {}, "result": definition["result"]}] if "result" in definition else []
    )

    async def run_tool(args: ToolArguments, _context: CallContext) -> ToolOutput:
        for fixed_result in fixed_results:
            if all(
                key in args and _is_matching_argument(args[key], value) for key, value in fixed_result["args"].items()
            ):
                return ToolOutput(fixed_result["result"])
        detail = 'No fixed result matches. Add one to "results", or a "result" for every other call.'
        raise ToolError(
            "There is no result for those arguments.", detail if fixed_results else "Enter this result manually."
        )

    needs_approval = bool(definition.get("needs_approval"))
    if fixed_results:
        return Tool(name, description, parameters, "fixed", run_tool, needs_approval, FIXED_RESULT_LABEL)
    return Tool(name, description, parameters, "manual", run_tool, needs_approval, SyntheticResultLabel.MANUAL.value)


def _is_matching_argument(actual: Any, expected: Any) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        return actual.strip().casefold() == expected.strip().casefold()
    return bool(actual == expected)
