"""Parses a request to Anthropic's Messages API."""

from turnscope.json_values import JsonObject
from turnscope.request_parsing.parsed_request import (
    ParsedRequest,
    build_image_block,
    build_text_block,
    discard_fields,
    join_text,
    normalize_content,
    pop_object,
    pop_objects,
    report_errors_at,
    require_type,
)

METADATA_FIELDS = ("cache_control", "inference_geo", "metadata", "service_tier")
TOOL_CHOICES = {"auto": "auto", "none": "none", "any": "required"}
# The reasoning effort for a thinking budget below each limit, in tokens.
EFFORTS_BY_BUDGET = ((4096, "low"), (16384, "medium"))


def parse_fields(fields: JsonObject, request: ParsedRequest) -> None:
    """Move each supported field from `fields` to `request`."""
    discard_fields(fields, METADATA_FIELDS, {})
    with report_errors_at("system"):
        if system_prompt := fields.pop("system", None):
            request.add_message(
                "system", [_parse_block("system", block, request) for block in normalize_content(system_prompt)]
            )
    for path, message in pop_objects(fields, "messages"):
        with report_errors_at(path):
            if message["role"] == "assistant":
                _parse_reply(f"{path}.content", normalize_content(message["content"]), request)
            else:
                _parse_user_turn(f"{path}.content", message["role"], normalize_content(message["content"]), request)
    for path, tool in pop_objects(fields, "tools"):
        with report_errors_at(path):
            if tool.get("type") in (None, "custom"):
                request.add_tool(tool, "input_schema")
            else:
                request.record_unsupported_block(path, tool)
    with report_errors_at("tool_choice"):
        _parse_tool_choice(pop_object(fields, "tool_choice"), request)
    output_config = pop_object(fields, "output_config")
    with report_errors_at("output_config.format"):
        if output_format := pop_object(output_config, "format") or pop_object(fields, "output_format"):
            request.set_response_schema(output_format["schema"])
    with report_errors_at("thinking"):
        effort = _get_reasoning_effort(pop_object(fields, "thinking"), output_config.pop("effort", None))
    request.unsupported_fields |= {f"output_config.{name}": value for name, value in output_config.items()}
    request.pop_sampling_fields(fields)
    request.set_settings(
        stream=fields.pop("stream", False),
        stop=fields.pop("stop_sequences", None),
        reasoning=effort,
        **{name: fields.pop(name, None) for name in ("temperature", "top_p", "max_tokens")},
    )


def _parse_tool_choice(tool_choice: JsonObject, request: ParsedRequest) -> None:
    if tool_choice.get("disable_parallel_tool_use"):
        request.options["parallel_tool_calls"] = False
    if tool_choice.get("type") in TOOL_CHOICES:
        request.options["tool_choice"] = TOOL_CHOICES[tool_choice["type"]]
    elif tool_choice:
        request.set_forced_tool(tool_choice["name"])


def _get_reasoning_effort(thinking: JsonObject, effort: object) -> object:
    if thinking.get("type") == "disabled":
        return "none"
    if effort or not thinking:
        return effort
    if "budget_tokens" not in thinking:
        return "medium"
    budget = require_type(thinking["budget_tokens"], int)
    return next((effort for limit, effort in EFFORTS_BY_BUDGET if budget < limit), "high")


def _parse_reply(path: str, blocks: list[JsonObject], request: ParsedRequest) -> None:
    content, calls, reasoning = [], [], ""
    for block in blocks:
        if block["type"] == "tool_use":
            calls.append((block["id"], block["name"], block["input"]))
        elif block["type"] in ("thinking", "redacted_thinking"):
            reasoning += require_type(block.get("thinking", ""), str)
        else:
            content.append(_parse_block(path, block, request))
    request.add_reply(join_text(content), calls, reasoning)


def _parse_user_turn(path: str, role: object, blocks: list[JsonObject], request: ParsedRequest) -> None:
    """Append a message for each tool result, and then one for the other blocks."""
    content = []
    for block in blocks:
        if block["type"] == "tool_result":
            result = [_parse_block(path, part, request) for part in normalize_content(block.get("content"))]
            request.add_tool_result(block["tool_use_id"], result, bool(block.get("is_error")))
        else:
            content.append(_parse_block(path, block, request))
    if content:
        request.add_message(role, content)


def _parse_block(path: str, block: JsonObject, request: ParsedRequest) -> JsonObject:
    match block:
        case {"type": "text"}:
            return build_text_block(block["text"])
        case {"type": "image", "source": {"type": "base64"} as source}:
            return build_image_block(f"data:{source['media_type']};base64,{source['data']}")
        case {"type": "image", "source": {"type": "url"} as source}:
            return build_image_block(source["url"])
    return request.record_unsupported_block(path, block)
