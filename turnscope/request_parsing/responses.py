"""Parses a request to OpenAI's Responses API."""

from typing import cast

from langchain_core.messages import AIMessage

from turnscope.json_values import JsonObject
from turnscope.request_parsing.chat_completions import OPENAI_METADATA_FIELDS, parse_response_format
from turnscope.request_parsing.parsed_request import (
    ContentBlocks,
    ParsedRequest,
    append_tool_call,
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

FIELD_DEFAULTS = {"background": False, "top_logprobs": 0, "truncation": "disabled"}


def parse_fields(fields: JsonObject, request: ParsedRequest) -> None:
    """Move each supported field from `fields` to `request`."""
    discard_fields(fields, (*OPENAI_METADATA_FIELDS, "include"), FIELD_DEFAULTS)
    with report_errors_at("previous_response_id"):
        request.previous_response_id = require_type(fields.pop("previous_response_id", ""), str) or None
    with report_errors_at("instructions"):
        if instructions := fields.pop("instructions", None):
            request.add_message("system", [build_text_block(instructions)])
    if isinstance(fields.get("input"), str):
        request.add_message("user", [build_text_block(fields.pop("input"))])
    for path, item in pop_objects(fields, "input"):
        with report_errors_at(path):
            _parse_item(path, item, request)
    for message in request.messages:
        if isinstance(message, AIMessage):
            message.content = "\n\n".join(filter(None, cast("list[str]", message.content)))
    for path, tool in pop_objects(fields, "tools"):
        with report_errors_at(path):
            if tool["type"] == "function":
                request.add_tool(tool)
            else:
                request.record_unsupported_block(path, tool)
    match fields.get("tool_choice"):
        case "auto" | "none" | "required":
            request.options["tool_choice"] = fields.pop("tool_choice")
        case {"type": "function"}:
            request.set_forced_tool(fields.pop("tool_choice").get("name"))
    request.pop_parallel_tool_calls(fields)
    text_options = pop_object(fields, "text")
    with report_errors_at("text.format"):
        parse_response_format(pop_object(text_options, "format"), request)
    discard_fields(text_options, (), {"verbosity": "medium"})
    request.unsupported_fields |= {f"text.{name}": value for name, value in text_options.items()}
    request.set_settings(
        stream=fields.pop("stream", False),
        max_tokens=fields.pop("max_output_tokens", None),
        reasoning=pop_object(fields, "reasoning").get("effort"),
        temperature=fields.pop("temperature", None),
        top_p=fields.pop("top_p", None),
    )


def _parse_item(path: str, item: JsonObject, request: ParsedRequest) -> None:
    match item.get("type") or "message":
        case "message" if item["role"] == "assistant":
            paragraphs = cast("list[str]", _get_or_append_assistant_message(request).content)
            paragraphs.append(join_text(_parse_content(path, item["content"], request)))
        case "message":
            request.add_message(item["role"], _parse_content(path, item["content"], request))
        case "function_call":
            append_tool_call(
                _get_or_append_assistant_message(request), item["call_id"], item["name"], item.get("arguments")
            )
        case "function_call_output":
            request.add_tool_result(item["call_id"], _parse_content(path, item["output"], request))
        case "reasoning":
            if summary := "\n\n".join(part["text"] for part in item.get("summary") or ()):
                _get_or_append_assistant_message(request).additional_kwargs["reasoning_content"] = summary
        case _:
            request.record_unsupported_block(path, item)


def _get_or_append_assistant_message(request: ParsedRequest) -> AIMessage:
    """Return the assistant message that consecutive output items belong to, appending it if necessary."""
    if not request.messages or not isinstance(reply := request.messages[-1], AIMessage):
        request.messages.append(reply := AIMessage([]))  # `parse_fields` joins the paragraphs
    return reply


def _parse_content(path: str, content: object, request: ParsedRequest) -> ContentBlocks:
    blocks = []
    for block in normalize_content(content):
        match block["type"]:
            case "text" | "input_text" | "output_text":
                blocks.append(build_text_block(block["text"]))
            case "refusal":
                blocks.append(build_text_block(block["refusal"]))
            case "input_image" if block.get("image_url"):
                blocks.append(build_image_block(block["image_url"], block.get("detail")))
            case _:
                blocks.append(request.record_unsupported_block(f"{path}.content", block))
    return blocks
