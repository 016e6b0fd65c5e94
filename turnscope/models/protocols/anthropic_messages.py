"""Anthropic's Messages API."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override
from urllib.parse import quote

from langchain_core.messages import AIMessage, BaseMessage

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols import anthropic_events
from turnscope.models.protocols.anthropic_events import PREFIX_HASH_KEY, THINKING_BLOCK_TYPES, PrefixHash
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.protocols.reply_layout import restore_layout
from turnscope.models.protocols.snippet import MESSAGE_CLASSES, CallExpression, Endpoint, Snippet, pop_fields
from turnscope.models.spec import ModelSpec, Provider
from turnscope.models.streaming.finish_reasons import COMMON_FINISH_REASONS, FinishReasons
from turnscope.models.streaming.response_builder import ResponseBuilder

VERSION_HEADER = "anthropic-version"
WORKSPACE_HEADER = "anthropic-workspace-id"
# Later versions reject `temperature` and `top_p` even for the models that support them.
API_VERSION = "2023-06-01"
TOOL_CHOICE_TYPES = {"auto": "auto", "none": "none", "required": "any"}
CLIENT_ARGUMENTS = ("max_tokens", "temperature", "top_p", "top_k", "stop_sequences", "thinking", "output_config")


class AnthropicMessagesProtocol(ApiProtocol):
    """The provider adapter converts `reasoning` and `response_format` to `thinking` and `output_config`."""

    client_class_path = "langchain_anthropic.ChatAnthropic"
    option_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "stop": ("stop_sequences",),
        "reasoning": ("output_config.effort", "thinking.budget_tokens", "thinking.type"),
        "response_format": ("output_config.format",),
        "tool_choice": ("tool_choice.type",),
        "parallel_tool_calls": ("tool_choice.disable_parallel_tool_use",),
    }
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        "max_tokens": "This API requires a limit, so the model's maximum was sent.",
        "system": "This API takes the system message outside the conversation.",
        "thinking.type": "Selects the thinking mode that this model supports.",
        "thinking.display": "Requests a summary of the reasoning, which is otherwise hidden.",
        "tool_choice.type": "This API requires it beside disable_parallel_tool_use.",
        "tool_choice.name": "The tool that the model must call.",
        "cache_control": "Caches the conversation, so that the next turn reads it at a lower price.",
    }
    reshaped_history_reason = "This API takes the system message separately, and tool results inside a user message."

    auth_header = "x-api-key"
    auth_prefix = ""
    snippet_headers = (VERSION_HEADER, WORKSPACE_HEADER)

    finish_reasons: ClassVar[FinishReasons] = COMMON_FINISH_REASONS | {
        "tool_use": "complete",
        "model_context_window_exceeded": "output_limit",
    }
    response_fields = frozenset({"content", "stop_reason"})

    @override
    def build_api_headers(self, provider: Provider) -> dict[str, str]:
        workspace_header = {WORKSPACE_HEADER: provider.organization} if provider.organization else {}
        return super().build_api_headers(provider) | {VERSION_HEADER: API_VERSION} | workspace_header

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return f"{_get_api_url(request.spec.provider)}/messages"

    @override
    def get_unsupported_options(self, request: ModelRequest) -> dict[str, str]:
        return dict.fromkeys(("seed", "logprobs"), "The Messages API has no such setting.")

    @override
    def convert_tool_options(self, options: dict[str, Any]) -> dict[str, Any]:
        if "tools" not in options:
            return options
        options["tools"] = [_convert_function(tool["function"]) for tool in options["tools"]]
        tool_choice: JsonObject = {}
        if isinstance(requested_choice := options.pop("tool_choice", None), dict):
            tool_choice = {"type": "tool", "name": requested_choice["function"]["name"]}
        elif requested_choice:
            tool_choice = {"type": TOOL_CHOICE_TYPES[requested_choice]}
        allows_parallel_calls = options.pop("parallel_tool_calls", None)
        if allows_parallel_calls is not None and requested_choice != "none":
            tool_choice = {"type": "auto"} | tool_choice | {"disable_parallel_tool_use": not allows_parallel_calls}
        return options | {"tool_choice": tool_choice} if tool_choice else options

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        messages = [_restore_content_blocks(message, request.spec.name) for message in request.messages]
        body: JsonObject = client._get_request_payload(messages, **options)
        body |= body.pop("extra_body", {})  # where LangChain puts the sampling settings
        _remove_stale_thinking(request, body)
        return body

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        anthropic_events.parse_event(event, builder)

    @override
    def get_models_url(self, provider: Provider) -> str:
        return f"{_get_api_url(provider)}/models?limit=1000"

    @override
    def get_next_models_url(self, provider: Provider, response: Any) -> str | None:
        if not response.get("has_more"):
            return None
        return f"{self.get_models_url(provider)}&after_id={quote(response['last_id'], safe='')}"

    @override
    def get_embeddings_url(self, spec: ModelSpec) -> str:
        raise UserError("Anthropic has no embedding models. Use another provider's, such as builtin:minilm.")

    @override
    def build_message_expressions(self, history: Sequence[JsonObject]) -> list[CallExpression]:
        return [CallExpression(MESSAGE_CLASSES[message["role"]], (message["content"],)) for message in history]

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        if system_prompt := fields.pop("system", None):
            snippet.message_expressions = [
                CallExpression("SystemMessage", (system_prompt,)),
                *(snippet.message_expressions or ()),
            ]
        snippet.client_arguments |= pop_fields(fields, ("model",)) | {
            "base_url": endpoint.url.removesuffix("/v1/messages"),
            # Without `api_key`, the client would send ANTHROPIC_API_KEY to any base URL.
            "api_key": endpoint.key_expression if endpoint.key_variable else "unused",
            "default_headers": dict(endpoint.headers),
            **pop_fields(fields, CLIENT_ARGUMENTS),
        }
        if not snippet.is_streaming:
            snippet.bound_arguments["stream"] = False
        snippet.bound_arguments |= pop_fields(fields, ("cache_control",))
        if fields:
            snippet.bound_arguments["extra_body"] = fields


def _get_api_url(provider: Provider) -> str:
    return provider.base_url.removesuffix("/messages").removesuffix("/v1") + "/v1"


def _convert_function(function: JsonObject) -> JsonObject:
    optional_fields = {name: function[name] for name in ("description", "strict") if function.get(name)}
    return {"name": function["name"], "input_schema": function["parameters"]} | optional_fields


def _restore_content_blocks(message: BaseMessage, model_name: str) -> BaseMessage:
    """Return an AI message as Anthropic's content blocks, with its thinking if `model_name` generated it."""
    if not isinstance(message, AIMessage):
        return message
    calls_by_id = {call["id"]: call for call in message.tool_calls}
    blocks: list[str | JsonObject] = []
    for entry in restore_layout(message, model_name):
        if entry["type"] == "reasoning":
            blocks.append(entry["fields"])
        elif entry["type"] == "text":
            blocks.append({"type": "text", "text": entry["text"]})
        else:
            call = calls_by_id[entry["id"]]
            blocks.append({"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]})
    return AIMessage(blocks)


def _remove_stale_thinking(request: ModelRequest, body: JsonObject) -> None:
    """Remove each thinking block whose preceding system prompt, tools or messages have changed since it was signed."""
    replies = (message for message in request.messages if isinstance(message, AIMessage))
    prefix_hash = PrefixHash(body | json.loads(request.spec.settings.extra_body or "{}"))
    has_removed_blocks = False
    for message in body["messages"]:
        if message["role"] == "assistant":
            signed_hash = next(replies).response_metadata.get(PREFIX_HASH_KEY)
            if signed_hash != prefix_hash.hexdigest():
                blocks = [block for block in message["content"] if block["type"] not in THINKING_BLOCK_TYPES]
                has_removed_blocks |= len(blocks) < len(message["content"])
                message["content"] = blocks
        prefix_hash.update(message)
    if has_removed_blocks:
        request.record_adjustment(
            "messages",
            "stale_reasoning_removed",
            "Earlier thinking was not sent back: the system message, tools or messages before it have changed.",
        )
