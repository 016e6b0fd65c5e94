"""Requests structured output by any of the three methods, and parses the reply with no repairs."""

import re
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import TypeAdapter, ValidationError
lazy from langchain_core.language_models import BaseChatModel
lazy from langchain_core.runnables import Runnable, RunnableLambda

from turnscope.errors import UserError
from turnscope.json_values import JsonSchema, parse_strict_json
from turnscope.models.providers.base import StructuredOutputMethod
lazy from turnscope.json_schema.validation import get_validation_errors

# The schema's title is not used, since providers reject names with spaces or non-ASCII characters.
SCHEMA_NAME = "answer"
CODE_FENCE_PATTERN = re.compile(r"\s*```(?:json)?\s*\n(.*)```\s*", re.DOTALL | re.IGNORECASE)


class SchemaMismatchError(UserError):
    """A complete reply that is not one JSON value valid against the schema. Retries send the message to the model."""


def build_options(method: StructuredOutputMethod, schema: JsonSchema, strict: bool = False) -> dict[str, Any]:
    """Return the keyword arguments of a model call that requests `schema`, which must describe an object."""
    if method == "function_calling":
        description = schema.get("description", "Give the answer.")
        function = {"name": SCHEMA_NAME, "description": description, "parameters": schema}
        tools = [{"type": "function", "function": function | ({"strict": True} if strict else {})}]
        return {"tools": tools, "tool_choice": {"type": "function", "function": {"name": SCHEMA_NAME}}}
    if method == "json_mode":
        return {"response_format": {"type": "json_object"}}
    json_schema = {"name": SCHEMA_NAME, "schema": schema, "strict": strict}
    return {"response_format": {"type": "json_schema", "json_schema": json_schema}}


def parse_reply(reply: AIMessage) -> Any:
    """Return the arguments of the reply's tool call, or else its text parsed as JSON."""
    if reply.invalid_tool_calls:
        raise SchemaMismatchError(reply.invalid_tool_calls[0]["error"])
    if calls := reply.tool_calls:
        if any(call["args"] != calls[0]["args"] for call in calls):
            raise SchemaMismatchError(f"The model gave {len(calls)} different answers where one was asked for.")
        return calls[0]["args"]
    fence_match = CODE_FENCE_PATTERN.fullmatch(reply.text)
    try:
        return parse_strict_json(fence_match[1] if fence_match else reply.text)
    except ValueError as error:
        raise SchemaMismatchError(f"The reply is not valid JSON: {error}.") from None


def build_chain(
    model: BaseChatModel, schema: Any, method: StructuredOutputMethod, include_raw: bool
) -> Runnable[Any, Any]:
    """Implement `with_structured_output`. `schema` is a JSON Schema or any class that Pydantic can validate."""
    type_adapter = None if isinstance(schema, dict) else TypeAdapter(schema)

    def parse_and_validate(reply: AIMessage) -> Any:
        value = parse_reply(reply)
        try:
            error_messages = [] if type_adapter else [*map(str, get_validation_errors(value, schema))]
            value = type_adapter.validate_python(value) if type_adapter else value
        except ValidationError as error:
            error_messages = [f"{'/'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()]
        if error_messages:
            raise SchemaMismatchError(f"The reply does not fit the schema: {'; '.join(error_messages)}")
        return value

    def parse_with_raw_reply(reply: AIMessage) -> dict[str, Any]:
        try:
            return {"raw": reply, "parsed": parse_and_validate(reply), "parsing_error": None}
        except SchemaMismatchError as error:
            return {"raw": reply, "parsed": None, "parsing_error": error}

    bound_model = model.bind(**build_options(method, type_adapter.json_schema() if type_adapter else schema))
    return bound_model | RunnableLambda(parse_with_raw_reply if include_raw else parse_and_validate)
