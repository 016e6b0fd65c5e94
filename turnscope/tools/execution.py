"""Tool call validation and execution. Every failure is returned as a result that can be sent to the model."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnscope.json_schema.validation import get_validation_errors
from turnscope.json_values import NestingDepthError, replace_surrogates, validate_nesting_depth
from turnscope.tools.tool import CallContext, Tool, ToolArguments, ToolError, ToolOutput, UnsupportedCallError

TIMEOUT_SECONDS = 30.0
MAX_ARGUMENT_CHARACTERS = 200_000
MAX_RESULT_CHARACTERS = 50_000
MAX_ARTIFACT_CHARACTERS = 2_000_000
MAX_DETAIL_CHARACTERS = 10_000

# With any of these keywords, `properties` does not list every key that an object may have.
_OPEN_OBJECT_KEYWORDS = {
    "additionalProperties",
    "patternProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "$ref",
    "dependentSchemas",
}


@dataclass(frozen=True)
class ToolCallResult:
    """The result of a tool call. Only `content` is sent to the model; `detail` holds the error cause and stdout."""

    content: str
    artifact: Any = None
    is_error: bool = False
    detail: str = ""
    label: str = ""
    retryable: bool = False  # see ToolError
    return_direct: bool = False  # see Tool


def validate_tool_call(tools: Sequence[Tool], name: str, args: ToolArguments | str) -> ToolCallResult | None:
    """Return the error result for an invalid call, or None for a valid one, without running the tool."""
    try:
        _resolve_tool_call(tools, name, args)
    except ToolError as error:
        return _build_error_result(error)
    return None


async def execute_tool_call(
    tools: Sequence[Tool], name: str, args: ToolArguments | str, context: CallContext | None = None
) -> ToolCallResult:
    """Validate a call and run it, or raise UnsupportedCallError. The caller must obtain any approval first."""
    try:
        tool, arguments = _resolve_tool_call(tools, name, args)
    except ToolError as error:
        return _build_error_result(error)
    try:
        result = _build_success_result(await _run_with_timeout(tool, arguments, context or CallContext()))
    except UnsupportedCallError:
        raise
    except ToolError as error:
        result = _build_error_result(error)
    except Exception as error:
        result = _build_error_result(ToolError("The tool failed.", f"{type(error).__name__}: {error}"))
    return replace(result, label=tool.label, return_direct=tool.return_direct)


def _resolve_tool_call(tools: Sequence[Tool], name: str, args: ToolArguments | str) -> tuple[Tool, ToolArguments]:
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None:
        tool_names = ", ".join(tool.name for tool in tools) or "none"
        raise ToolError(f"There is no tool named {name[:100]}. The tools are: {tool_names}.", retryable=True)
    arguments = _parse_arguments(args)
    if tool.validates_arguments:
        return tool, arguments
    if validation_errors := get_validation_errors(
        arguments, _forbid_additional_properties(tool.parameters, is_root=True)
    ):
        raise ToolError(
            f"The arguments are not valid. {' '.join(validation_errors[:5])[:1000]}",
            "\n".join(validation_errors),
            retryable=True,
        )
    return tool, arguments


def _parse_arguments(args: ToolArguments | str) -> ToolArguments:
    try:
        text = args if isinstance(args, str) else json.dumps(args, ensure_ascii=False)
        if len(text) > MAX_ARGUMENT_CHARACTERS:
            raise ToolError(f"The arguments are longer than {MAX_ARGUMENT_CHARACTERS:,} characters.")
        validate_nesting_depth(text)
        # Some servers send an empty string for a call without arguments.
        value = json.loads(text.strip() or "{}")
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise ToolError(
            "The arguments are not valid JSON. Send one complete JSON object.", str(error), retryable=True
        ) from None
    if not isinstance(value, dict):
        raise ToolError("The arguments must be one JSON object, with a key for each argument.")
    return value


def _forbid_additional_properties(schema: Any, is_root: bool = False) -> Any:
    """Return a copy of `schema` that rejects unlisted keys, which a tool would otherwise silently ignore."""
    if not isinstance(schema, dict):
        return schema
    closed_schema = dict(schema)
    if "items" in schema:
        closed_schema["items"] = _forbid_additional_properties(schema["items"])
    if isinstance(schema.get("$defs"), dict) and "allOf" not in str(schema):
        closed_schema["$defs"] = {
            name: _forbid_additional_properties(subschema) for name, subschema in schema["$defs"].items()
        }
    if "properties" in schema:
        closed_schema["properties"] = {
            name: _forbid_additional_properties(subschema) for name, subschema in schema["properties"].items()
        }
        if (is_root or schema["properties"]) and not schema.keys() & _OPEN_OBJECT_KEYWORDS:
            closed_schema["additionalProperties"] = False
    elif "anyOf" in schema:
        closed_schema["anyOf"] = [_forbid_additional_properties(branch) for branch in schema["anyOf"]]
    return closed_schema


async def _run_with_timeout(tool: Tool, arguments: ToolArguments, context: CallContext) -> ToolOutput:
    try:
        async with asyncio.timeout(None if tool.has_own_timeout else TIMEOUT_SECONDS) as deadline:
            return await tool.run(arguments, context)
    except TimeoutError:
        if not deadline.expired():
            raise
        detail = f"The tool timed out after {TIMEOUT_SECONDS:g} seconds. Its side effects may already have occurred."
        raise ToolError("The tool took too long and was stopped.", detail) from None


def _build_success_result(output: ToolOutput) -> ToolCallResult:
    content = replace_surrogates(output.content) if isinstance(output.content, str) else _serialize_json(output.content)
    artifact_json = _serialize_json(output.artifact)
    for field_name, text, max_length in (
        ("result", content, MAX_RESULT_CHARACTERS),
        ("artifact", artifact_json, MAX_ARTIFACT_CHARACTERS),
    ):
        if len(text) > max_length:
            detail = (
                f"The {field_name} has {len(text):,} characters, and the limit is {max_length:,}. "
                f"It begins:\n{text[:1000]}"
            )
            raise ToolError("The result is too large. Ask for less.", detail)
    try:
        validate_nesting_depth(artifact_json)
    except NestingDepthError:  # its JSON text can still be stored
        artifact_json = json.dumps(artifact_json)
    return ToolCallResult(
        content,
        json.loads(artifact_json, parse_constant=str),
        detail=replace_surrogates(output.stdout[:MAX_DETAIL_CHARACTERS]),
    )


def _build_error_result(error: ToolError) -> ToolCallResult:
    message, detail = (
        replace_surrogates(text[:MAX_DETAIL_CHARACTERS]) for text in (str(error), error.detail or str(error))
    )
    return ToolCallResult(f"Error: {message}", is_error=True, detail=detail, retryable=error.retryable)


def _serialize_json(value: Any) -> str:
    return replace_surrogates(json.dumps(value, ensure_ascii=False, default=str))
