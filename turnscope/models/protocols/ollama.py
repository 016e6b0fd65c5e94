"""Ollama's native API. Unlike its Chat Completions endpoint, it can set the context window."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override

from turnscope.json_values import JsonObject
from turnscope.models.errors import CONTEXT_WINDOW_MESSAGE, ContextWindowExceededError
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols.base import ApiProtocol, parse_optional_string, parse_token_counts
from turnscope.models.protocols.logprobs import LOGPROBS_FIELD_REASONS, convert_logprobs_option, parse_logprobs
from turnscope.models.protocols.snippet import (
    CallExpression,
    Endpoint,
    RawCode,
    Snippet,
    build_message_expression,
    pop_fields,
)
from turnscope.models.spec import ModelSpec, Provider
from turnscope.models.streaming.response_builder import ResponseBuilder

# The name of each setting inside the request's `options` object.
OPTION_NAMES = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "stop": "stop",
    "max_tokens": "num_predict",
}
CLIENT_ARGUMENTS = frozenset({"temperature", "top_p", "top_k", "seed", "stop", "num_predict", "num_ctx"})
MIN_CONTEXT_SIZE = 4096
TOKENS_PER_IMAGE = 2048
TOKENS_PER_MESSAGE = 16
RESERVED_OUTPUT_TOKENS = 2048
RESERVED_REASONING_OUTPUT_TOKENS = 8192


def get_api_url(provider: Provider, operation: str) -> str:
    return re.sub(r"/(v1|api)$", "", provider.base_url) + f"/api/{operation}"


class OllamaProtocol(ApiProtocol):
    client_class_path = "langchain_ollama.ChatOllama"
    client_headers_path = ("client_kwargs", "headers")
    option_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{setting: (f"options.{name}",) for setting, name in OPTION_NAMES.items()},
        "reasoning": ("think",),
        "response_format": ("format",),
    }
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        **LOGPROBS_FIELD_REASONS,
        "think": "Requests the reasoning separately from the answer.",
        "options.num_ctx": "A context window that holds this input and a reply.",
        "truncate": "Makes an oversized input an error. By default the server drops its start.",
        "shift": "Makes a full context window an error. By default the server drops its start.",
    }

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return get_api_url(request.spec.provider, "chat")

    @override
    def get_unsupported_options(self, request: ModelRequest) -> dict[str, str]:
        reasons_by_option = dict.fromkeys(("strict", "parallel_tool_calls"), "Ollama has no such setting.")
        if request.options.get("tool_choice") not in ("auto", "none"):
            reasons_by_option["tool_choice"] = "Ollama cannot force a tool call."
        return reasons_by_option

    @override
    def convert_tool_options(self, options: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name != "tool_choice"}

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        effort, supported_efforts = options.pop("reasoning", None), request.capabilities.reasoning_efforts
        if supported_efforts and "none" not in supported_efforts:
            options["reasoning"] = effort or "medium"
        elif effort or supported_efforts:
            options["reasoning"] = effort != "none"
        model_options, logprobs_fields = pop_model_options(options), convert_logprobs_option(options)
        parameters = client._chat_params(request.messages, options=model_options, **options)
        body = {name: value for name, value in parameters.items() if value is not None}

        tool_names_by_id: dict[str, str] = {}
        for message in body["messages"]:
            tool_names_by_id |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls", ())}
            if message.get("tool_call_id") in tool_names_by_id:
                message["tool_name"] = tool_names_by_id[message["tool_call_id"]]
            if not message["images"]:
                del message["images"]
        return add_context_limits(body | logprobs_fields, body["messages"], request)

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        step, message = builder.step, event.get("message") or {}
        step.served_model = parse_optional_string(event.get("model")) or step.served_model
        if message.get("thinking"):
            builder.add_reasoning(parse_optional_string(message["thinking"]))
        if message.get("content"):
            builder.add_text(message["content"])
        for call in message.get("tool_calls") or ():  # each call arrives complete
            function = call["function"]
            name = parse_optional_string(function["name"])
            builder.add_tool_call_delta(len(step.calls), call.get("id"), name, function.get("arguments"))
        parse_logprobs(event.get("logprobs"), builder)
        if event.get("done"):
            step.finish_reason = parse_optional_string(event.get("done_reason")) or "stop"
            builder.has_final_event = True
            step.load_seconds = (event.get("load_duration") or 0) / 1e9
            builder.update_usage(parse_token_counts(event, "prompt_eval_count", "eval_count"))

    @override
    def get_models_url(self, provider: Provider) -> str:
        return get_api_url(provider, "tags")

    @override
    def get_embeddings_url(self, spec: ModelSpec) -> str:
        return get_api_url(spec.provider, "embed")

    @override
    def build_embeddings_body(self, spec: ModelSpec, texts: list[str], dimensions: int | None) -> JsonObject:
        return super().build_embeddings_body(spec, texts, dimensions) | {"truncate": False}

    @override
    def build_message_expressions(self, history: Sequence[JsonObject]) -> list[CallExpression] | None:
        expressions = [expression for message in history if (expression := _build_ollama_message_expression(message))]
        return expressions if len(expressions) == len(history) else None

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        arguments, model_options = snippet.client_arguments, dict(fields.pop("options", {}))
        arguments |= pop_fields(fields, ("model",)) | {"base_url": endpoint.url.removesuffix("/api/chat")}
        if model_options.keys() <= CLIENT_ARGUMENTS:
            arguments |= model_options
        else:
            snippet.bound_arguments["options"] = model_options
        arguments |= pop_fields(fields, ("format", "keep_alive", "logprobs", "top_logprobs"))
        if "think" in fields:
            arguments["reasoning"] = fields.pop("think")
        if not snippet.is_streaming:
            snippet.bound_arguments["stream"] = False
        if endpoint.key_variable:
            arguments["client_kwargs"] = {
                "headers": {"Authorization": RawCode(f'"Bearer " + {endpoint.key_expression}')}
            }
        if fields:
            field_names = ", ".join(map(json.dumps, fields))  # escaped, since a line break would end the comment
            snippet.comments.append(
                f"{snippet.client_class_name} cannot send these fields, which curl does: {field_names}."
            )
        if snippet.tools:
            snippet.comments.append("It also drops the names and ids in tool results, and some schema keywords.")


def pop_model_options(options: JsonObject) -> JsonObject:
    """Remove the settings that belong in the request's `options` object, and return them under their names there."""
    return {name: options.pop(setting) for setting, name in OPTION_NAMES.items() if setting in options}


def add_context_limits(body: JsonObject, messages: list[JsonObject], request: ModelRequest) -> JsonObject:
    """Size the context window for `messages`. By default the server silently drops the start of a longer input."""
    body["options"]["num_ctx"] = _choose_context_size(body, messages, request.capabilities.context_size)
    return body | {"truncate": False, "shift": False}


def _choose_context_size(body: JsonObject, messages: list[JsonObject], max_context_size: int | None) -> int:
    """Return a `num_ctx` that holds the input and a reply: a power of two, since each new size reloads the model."""
    tool_data = [body.get("tools", []), *(message["tool_calls"] for message in messages if "tool_calls" in message)]
    text = " ".join([json.dumps(tool_data, ensure_ascii=False), *(message["content"] for message in messages)])
    if max_context_size and len(text.split()) > max_context_size:  # every word is at least one token
        raise ContextWindowExceededError(f"{CONTEXT_WINDOW_MESSAGE} This model holds {max_context_size:,} tokens.")
    # An overestimate: one token for every three bytes of ASCII words, and one for every other byte.
    encoded_text = text.encode(errors="replace")
    word_byte_count = sum(map(len, re.findall(rb" ?[A-Za-z]+", encoded_text)))
    input_tokens = word_byte_count // 3 + len(encoded_text) - word_byte_count + TOKENS_PER_MESSAGE * len(messages)
    input_tokens += TOKENS_PER_IMAGE * sum(len(message.get("images", ())) for message in messages)
    reserved_tokens = RESERVED_REASONING_OUTPUT_TOKENS if body.get("think") else RESERVED_OUTPUT_TOKENS
    required_tokens = input_tokens + body["options"].get("num_predict", reserved_tokens)
    context_size = max(MIN_CONTEXT_SIZE, 1 << (required_tokens - 1).bit_length())
    return min(context_size, max_context_size or context_size)


def _build_ollama_message_expression(message: JsonObject) -> CallExpression | None:
    common_fields = {name: value for name, value in message.items() if name not in ("images", "thinking", "tool_name")}
    if images := message.get("images"):
        # ChatOllama adds a line break before each text block.
        text = message.get("content")
        text_blocks = [{"type": "text", "text": text.removeprefix("\n")}] if text else []
        common_fields["content"] = text_blocks + [{"type": "image_url", "image_url": image} for image in images]
    expression = build_message_expression(common_fields)
    if expression and "thinking" in message:
        expression.keywords["additional_kwargs"] = {"reasoning_content": message["thinking"]}
    return expression
