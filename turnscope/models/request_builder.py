"""Builds the HTTP request for a model step, and records each difference from the caller's arguments on the step."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from turnscope.json_schema.request_adapter import AdaptedSchema, adapt_schema
from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models.adjustments import TOOL_OPTIONS, TOOL_RENAMED
from turnscope.models.automatic_defaults import AutomaticDefaults
from turnscope.models.capabilities import get_unsupported_options
from turnscope.models.custom_headers import build_public_templates
from turnscope.models.errors import ModelCallError
from turnscope.models.http_client import KEY_MASK
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.model_step import SERVER_HASH_KEY, ModelStep
from turnscope.models.providers import get_model_adapter
from turnscope.models.spec import ModelSpec
from turnscope.models.streaming.response_builder import ArgumentDecoders, ResponseBuilder
from turnscope.models.tool_names import build_api_names


def prepare_request(
    client: Any,
    spec: ModelSpec,
    capabilities: ModelCapabilities,
    step: ModelStep,
    messages: Sequence[BaseMessage],
    defaults: AutomaticDefaults,
) -> ResponseBuilder:
    """Set the step's `url`, `headers` and `body` to a request with `messages`. Return the builder for its response."""
    adapter, api_key = get_model_adapter(spec), spec.provider.key
    protocol = adapter.protocol
    if capabilities.supports_images is False and _has_content_block(step, "image"):
        raise ModelCallError("error", f"{spec.name} cannot see images. Remove the image or choose a vision model.")
    if not adapter.supports_pdfs and _has_content_block(step, "file"):
        raise ModelCallError("error", f"{spec.name} cannot read a PDF. Remove the file or choose a model that can.")

    options = spec.settings.get_request_options() | step.options
    if not options.get("tools"):
        options = {name: value for name, value in options.items() if name not in TOOL_OPTIONS}
    step.server_hash = spec.provider.server_hash
    messages = [_remove_other_server_state(message, step.server_hash) for message in messages]
    request = ModelRequest(spec, capabilities, messages, options, step.adjustments)
    defaults.adjust_request(request)
    reasons_by_option = get_unsupported_options(spec, capabilities, request.options)
    step.ignored_options = {name: reason for name, reason in reasons_by_option.items() if name in request.options}
    options = request.options = {
        name: value for name, value in request.options.items() if name not in reasons_by_option
    }

    called_names = [call["name"] or "" for message in step.messages for call in _get_tool_calls(message)]
    offered_names = [tool["function"]["name"] for tool in options.get("tools", ())]
    api_names = build_api_names([*offered_names, *called_names], protocol.tool_name_pattern)
    request.messages = [_normalize_tool_calls(message, api_names) for message in request.messages]
    argument_decoders = _adapt_tools(request, api_names) if "tools" in options else {}

    step.url = protocol.get_request_url(request)
    step.header_templates = build_public_templates(spec.provider.headers)
    step.headers = (
        {
            name: value.replace(api_key, KEY_MASK) if api_key else value
            for name, value in protocol.build_headers(spec.provider).items()
        }
        | dict.fromkeys(step.header_templates, KEY_MASK)
        | {"Content-Type": "application/json"}
    )
    adapter.adjust_request(request)
    body = protocol.build_body(client, request)
    adapter.adjust_body(request, body)
    defaults.adjust_body(request, body)
    step.body = _merge_json_objects(body, json.loads(spec.settings.extra_body or "{}"))
    step.context_size = capabilities.context_size
    original_names = {api_name: name for name, api_name in api_names.items()}
    return ResponseBuilder(step, original_names, argument_decoders, spec.provider.secrets, protocol.finish_reasons)


def _remove_other_server_state(message: BaseMessage, server_hash: str) -> BaseMessage:
    """Remove the reasoning state of a reply from another server, such as the provider's previous base URL."""
    # A reply stored by 0.2.1 has no hash, so only its model name decides.
    if (message.response_metadata.get(SERVER_HASH_KEY) or server_hash) != server_hash:
        return message.model_copy(update={"response_metadata": {}})
    return message


def _adapt_tools(request: ModelRequest, api_names: dict[str, str]) -> ArgumentDecoders:
    """Give the request's tools their API names and, in strict mode, strict schemas."""
    options, argument_decoders = request.options, {}
    functions = [dict(tool["function"]) for tool in options["tools"]]
    is_strict = options.pop("strict", None)
    for function in functions:
        name = function["name"]
        if api_names[name] != name:
            function["name"] = api_names[name]
            request.record_adjustment(
                "tools", TOOL_RENAMED, f"The tool {name} was sent as {api_names[name]}, a name that providers allow."
            )
        if is_strict:
            adapted_schema = _build_strict_schema(function.get("parameters") or {})
            function |= {"strict": True, "parameters": adapted_schema.schema}
            argument_decoders[name] = adapted_schema.decode_response
    options["tools"] = [{"type": "function", "function": function} for function in functions]
    if isinstance(tool_choice := options.get("tool_choice"), dict):
        options["tool_choice"] = {"type": "function", "function": {"name": api_names[tool_choice["function"]["name"]]}}
    if is_strict:
        request.record_adjustment(
            "tools[].parameters",
            "strict_schema_applied",
            "Strict mode needs every parameter listed as required, so null stands for one left out.",
        )
    return argument_decoders


def _build_strict_schema(parameters: JsonSchema) -> AdaptedSchema:
    if parameters.get("properties") or parameters.get("additionalProperties") or "$ref" in parameters:
        return adapt_schema(parameters, "strict")
    return AdaptedSchema(
        {"type": "object", "properties": {}, "required": [], "additionalProperties": False}, dict, dict
    )


def _get_tool_calls(message: BaseMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []


def _normalize_tool_calls(message: BaseMessage, api_names: dict[str, str]) -> BaseMessage:
    """Apply `api_names`, and replace unparsable arguments with {}, since servers reject a history that has them."""
    if not (calls := _get_tool_calls(message)):
        return message
    valid_calls = [
        ToolCall(
            name=api_names[call["name"] or ""],
            id=call["id"],
            args=call["args"] if isinstance(call["args"], dict) else {},
        )
        for call in calls
    ]
    return message.model_copy(update={"tool_calls": valid_calls, "invalid_tool_calls": []})


def _has_content_block(step: ModelStep, block_type: str) -> bool:
    messages = (message for message in step.messages if isinstance(message.content, list))
    return any(block["type"] == block_type for message in messages for block in message.content_blocks)


def _merge_json_objects(base: JsonObject, overrides: JsonObject) -> JsonObject:
    """Merge recursively, so that `extra_body` can add one entry to Ollama's `options` and keep the others."""
    return base | {
        name: _merge_json_objects(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in overrides.items()
    }
