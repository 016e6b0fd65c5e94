"""Converts what an MCP server returns: its tool list, and the result of a call."""

import base64
import json
from collections.abc import Awaitable, Callable
from typing import Any

from turnscope.errors import UserError
from turnscope.tools.json_tools import validate_parameters
from turnscope.tools.tool import ToolError, ToolOutput

_ERROR_KEYWORD = "x-turnscope-error"


async def repair_tool_list(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Client middleware that marks each invalid tool, for which the library would reject the whole list."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(tools := result.get("tools"), list):
        return result
    return result | {"tools": [_repair_tool(tool) for tool in tools if isinstance(tool, dict) and tool.get("name")]}


def get_unusable_reason(listed_tool: Any) -> str | None:
    reason: str | None = listed_tool.input_schema.get(_ERROR_KEYWORD)
    return reason


def convert_result(response: Any) -> ToolOutput:
    """Return the text of every content part, followed by the structured content unless the text repeats it."""
    texts = [_format_part(part) for part in response.content]
    structured_content = response.structured_content
    if structured_content is not None and not _is_repeated_in_texts(structured_content, texts):
        texts.append(json.dumps(structured_content, ensure_ascii=False))
    if response.is_error:
        raise ToolError("The tool failed.", "\n".join(texts))
    return ToolOutput("\n".join(texts), artifact=structured_content)


def _repair_tool(tool: dict[str, Any]) -> dict[str, Any]:
    name, schema, output_schema = str(tool["name"]), tool.get("inputSchema") or {}, tool.get("outputSchema")
    try:
        schema = {"type": "object"} | validate_parameters(name, schema)
    except UserError as error:
        schema = {"type": "object", _ERROR_KEYWORD: str(error)}
    repaired_tool = {"name": name, "description": str(tool.get("description") or ""), "inputSchema": schema}
    try:
        return repaired_tool | {"outputSchema": {"type": "object"} | validate_parameters(name, output_schema)}
    except UserError:
        return repaired_tool


def _format_part(part: Any) -> str:
    if part.type == "text":
        return str(part.text)
    if part.type == "resource_link":
        return " ".join(filter(None, [f"Resource {part.name}: {part.uri}", part.description]))
    if part.type != "resource":
        return f"[{part.mime_type} {part.type} omitted: a tool result is sent as text]"
    resource = part.resource
    if hasattr(resource, "text"):
        return f"Resource {resource.uri}:\n{resource.text}"
    try:
        return f"Resource {resource.uri}:\n{base64.b64decode(resource.blob).decode()}"
    except ValueError:
        return f"Resource {resource.uri}: [{resource.mime_type or 'binary'} content omitted]"


def _is_repeated_in_texts(structured_content: Any, texts: list[str]) -> bool:
    """Return whether `texts` repeat `structured_content`.

    Servers wrap a scalar or a list as {"result": ...}, and send each item of a list as a separate text.
    """
    values = [_parse_json_or_text(text) for text in texts]
    if structured_content in values:
        return True
    return bool(texts) and structured_content in [{"result": value} for value in (values, texts, values[0], texts[0])]


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
