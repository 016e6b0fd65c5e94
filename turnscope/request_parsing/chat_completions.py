"""Parses a Chat Completions request."""

from turnscope.json_values import JsonObject
from turnscope.request_parsing.parsed_request import (
    ContentBlocks,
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

# Fields of OpenAI's two APIs that affect only billing, caching, storage or transport.
OPENAI_METADATA_FIELDS = (
    "metadata",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "stream_options",
    "user",
)
FIELD_DEFAULTS = {"n": 1, "logprobs": False, "top_logprobs": 0, "logit_bias": {}, "modalities": ["text"]}


def parse_fields(fields: JsonObject, request: ParsedRequest) -> None:
    """Move each supported field from `fields` to `request`."""
    discard_fields(fields, (*OPENAI_METADATA_FIELDS, "prediction"), FIELD_DEFAULTS)
    for path, message in pop_objects(fields, "messages"):
        with report_errors_at(path):
            _parse_message(path, message, request)
    parse_tools(fields, request)
    with report_errors_at("tool_choice"):
        match fields.get("tool_choice"):
            case "auto" | "none" | "required":
                request.options["tool_choice"] = fields.pop("tool_choice")
            case {"type": "function"}:
                request.set_forced_tool(fields.pop("tool_choice")["function"]["name"])
    request.pop_parallel_tool_calls(fields)
    with report_errors_at("response_format"):
        response_format = pop_object(fields, "response_format")
        parse_response_format(response_format.get("json_schema", {}) | response_format, request)
    max_tokens, effort = fields.pop("max_tokens", None), fields.pop("reasoning_effort", None)
    if fields.get("thinking") in ({"type": "enabled"}, {"type": "disabled"}):  # DeepSeek's switch
        effort = "none" if fields.pop("thinking")["type"] == "disabled" else effort
    request.pop_sampling_fields(fields)
    request.set_settings(
        stream=fields.pop("stream", False),
        max_tokens=fields.pop("max_completion_tokens", max_tokens),
        reasoning=effort,
        **{name: fields.pop(name, None) for name in ("temperature", "top_p", "seed", "stop")},
    )


def parse_tools(fields: JsonObject, request: ParsedRequest) -> None:
    for path, tool in pop_objects(fields, "tools"):
        with report_errors_at(path):
            if tool.get("type", "function") == "function":
                request.add_tool(tool["function"])
            else:
                request.record_unsupported_block(path, tool)


def parse_response_format(response_format: JsonObject, request: ParsedRequest) -> None:
    """Parse an object with `type` and, for a JSON Schema, `schema`, `name` and `strict`."""
    match response_format.get("type", "text"):
        case "json_schema":
            schema = response_format["schema"]
            request.set_response_schema(schema, response_format.get("name"), response_format.get("strict"))
        case "json_object":
            request.options["response_format"] = {"type": "json_object"}
        case "text":
            pass
        case _:
            request.record_unsupported_block("response_format", response_format)


def _parse_message(path: str, message: JsonObject, request: ParsedRequest) -> None:
    role, blocks = message["role"], _parse_content(path, message.get("content"), request)
    if role == "assistant":
        calls = []
        for call in require_type(message.get("tool_calls") or [], list):
            if call.get("type", "function") == "function":
                calls.append((call["id"], call["function"]["name"], call["function"].get("arguments")))
            else:
                request.record_unsupported_block(f"{path}.tool_calls", call)
        request.unsupported_fields |= {
            f"{path}.{name}": message[name] for name in ("function_call", "audio") if message.get(name)
        }
        text = join_text(blocks) or require_type(message.get("refusal") or "", str)
        request.add_reply(text, calls, require_type(message.get("reasoning_content") or "", str))
    elif role == "tool":
        is_error = message.get("status") == "error"  # only a pasted ToolMessage has a status
        request.add_tool_result(message["tool_call_id"], blocks, is_error)
    elif role == "function":
        request.unsupported_fields[f"{path}.role"] = role
        request.add_tool_result(message["name"], blocks)
    else:
        request.add_message(role, blocks)
    request.messages[-1].name = require_type(message.get("name") or "", str) or None


def _parse_content(path: str, content: object, request: ParsedRequest) -> ContentBlocks:
    blocks = []
    for block in normalize_content(content):
        match block["type"]:
            case "text" | "refusal" as text_field:
                blocks.append(build_text_block(block[text_field]))
            case "image_url":
                image = block["image_url"] if isinstance(block["image_url"], dict) else {"url": block["image_url"]}
                blocks.append(build_image_block(image["url"], image.get("detail")))
            case _:
                blocks.append(request.record_unsupported_block(f"{path}.content", block))
    return blocks
