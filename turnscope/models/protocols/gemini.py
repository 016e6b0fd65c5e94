"""The Gemini API's generateContent method."""

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override
from urllib.parse import quote, unquote

from pydantic.alias_generators import to_snake

from turnscope.json_schema.vendor_schemas import convert_to_gemini_schema
from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols import gemini_contents
from turnscope.models.protocols.base import ApiProtocol, parse_optional_string
from turnscope.models.protocols.logprobs import parse_gemini_logprobs
from turnscope.models.protocols.reply_layout import append_layout_entry
from turnscope.models.protocols.snippet import CallExpression, Endpoint, Snippet, pop_fields
from turnscope.models.spec import ModelSpec, Provider
from turnscope.models.streaming.finish_reasons import FinishReasons
from turnscope.models.streaming.response_builder import ResponseBuilder

# The name of each setting inside the request's `generationConfig` object.
OPTION_NAMES = {
    "temperature": "temperature",
    "top_p": "topP",
    "seed": "seed",
    "stop": "stopSequences",
    "max_tokens": "maxOutputTokens",
    "reasoning": "thinkingConfig",
}
TOOL_CHOICE_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
FILTER_REASONS = ("SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "LANGUAGE", "IMAGE_SAFETY")


class GeminiProtocol(ApiProtocol):
    """The provider adapter converts the option `reasoning` to a `thinkingConfig` object.

    LangChain's serializer is not used: it fetches image URLs, and drops tool call ids and parts of tool schemas.
    """

    client_class_path = "langchain_google_genai.ChatGoogleGenerativeAI"
    history_field = "contents"
    option_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **{setting: (f"generationConfig.{name}",) for setting, name in OPTION_NAMES.items()},
        "response_format": ("generationConfig.responseJsonSchema", "generationConfig.responseMimeType"),
        "tool_choice": ("toolConfig",),
        "logprobs": ("generationConfig.logprobs",),
    }
    url_options = ("model", "stream")
    strict_path = "toolConfig.functionCallingConfig.mode"
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        "systemInstruction": "This API takes the system message outside the conversation.",
        "generationConfig.thinkingConfig": "Requests a summary of the reasoning, which is otherwise hidden.",
        "generationConfig.responseMimeType": "This API requires it beside a schema.",
        "generationConfig.responseLogprobs": "This API requires it beside logprobs.",
        "toolConfig": "The mode VALIDATED is this API's strict mode.",
    }
    reshaped_history_reason = "This API takes the system message separately, and a turn's tool results as one item."
    tool_name_pattern = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")

    auth_header = "x-goog-api-key"
    auth_prefix = ""
    client_headers_path = ("additional_headers",)

    finish_reasons: ClassVar[FinishReasons] = {
        "STOP": "complete",
        "MAX_TOKENS": "output_limit",
        "CONTINUATION": "output_limit",
        "MALFORMED_FUNCTION_CALL": "invalid_generation",
        "UNEXPECTED_TOOL_CALL": "invalid_generation",
        **dict.fromkeys(FILTER_REASONS, "filtered"),
    }
    response_fields = frozenset({"candidates", "promptFeedback", "usageMetadata"})
    max_embeddings_per_request = 100

    @override
    def get_client_arguments(self, spec: ModelSpec) -> dict[str, Any]:
        return {"vertexai": False}  # or else an environment variable can make the client load Google Cloud credentials

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        method = "streamGenerateContent?alt=sse" if request.options["stream"] else "generateContent"
        return _get_method_url(request.spec, method)

    @override
    def get_unsupported_options(self, request: ModelRequest) -> dict[str, str]:
        return {"parallel_tool_calls": "The Gemini API has no such setting."}

    @override
    def convert_tool_options(self, options: dict[str, Any]) -> dict[str, Any]:
        if "tools" not in options:
            return options
        functions = [tool["function"] for tool in options["tools"]]
        options["tools"] = [{"functionDeclarations": [_convert_function(function) for function in functions]}]
        tool_choice, function_calling_config = options.pop("tool_choice", None), dict[str, Any]()
        if isinstance(tool_choice, dict):
            function_calling_config = {"mode": "ANY", "allowedFunctionNames": [tool_choice["function"]["name"]]}
        elif tool_choice in (None, "auto") and any(function.get("strict") for function in functions):
            function_calling_config = {"mode": "VALIDATED"}
        elif tool_choice:
            function_calling_config = {"mode": TOOL_CHOICE_MODES[tool_choice]}
        return (
            options | {"toolConfig": {"functionCallingConfig": function_calling_config}}
            if function_calling_config
            else options
        )

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        body: JsonObject = {"contents": gemini_contents.build_contents(request.messages, request.spec.name)}
        if request.messages[0].type == "system":
            body["systemInstruction"] = {"parts": gemini_contents.build_parts(request.messages[0])}
        generation_config = {name: options.pop(setting) for setting, name in OPTION_NAMES.items() if setting in options}
        if (response_format := options.pop("response_format", {"type": "text"}))["type"] != "text":
            generation_config["responseMimeType"] = "application/json"
            if schema := response_format.get("json_schema", {}).get("schema"):
                generation_config["responseJsonSchema"] = convert_to_gemini_schema(schema)
        if alternative_count := options.pop("logprobs", None):
            generation_config |= {"responseLogprobs": True, "logprobs": alternative_count}
        del options["stream"]
        return body | options | ({"generationConfig": generation_config} if generation_config else {})

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        step = builder.step
        step.served_model = parse_optional_string(event.get("modelVersion")) or step.served_model
        if usage := event.get("usageMetadata"):
            _parse_usage(usage, builder)
        if block_reason := parse_optional_string((event.get("promptFeedback") or {}).get("blockReason")):
            step.finish_reason = builder.redact_text(block_reason)
            builder.refusal = f"The provider's content filter blocked the prompt (reason: {step.finish_reason})."
        for candidate in event.get("candidates") or ():
            if candidate.get("index"):
                continue
            for part in (candidate.get("content") or {}).get("parts") or ():
                _parse_part(part, builder)
            parse_gemini_logprobs(candidate.get("logprobsResult"), builder)
            # More content can follow a first STOP, so no event is final.
            if step.finish_reason in (None, "STOP"):
                step.finish_reason = parse_optional_string(candidate.get("finishReason")) or step.finish_reason

    @override
    def get_models_url(self, provider: Provider) -> str:
        return f"{_get_api_url(provider)}/models?pageSize=1000"

    @override
    def get_next_models_url(self, provider: Provider, response: Any) -> str | None:
        page_token = response.get("nextPageToken")
        return f"{self.get_models_url(provider)}&pageToken={quote(page_token, safe='')}" if page_token else None

    @override
    def parse_model_list(self, response: Any) -> dict[str, int | None]:
        chat_entries = [
            {"name": entry["name"].removeprefix("models/"), "max_input_tokens": entry.get("inputTokenLimit")}
            for entry in response.get("models", ())
            if "generateContent" in entry.get("supportedGenerationMethods", ["generateContent"])
        ]
        return super().parse_model_list(chat_entries)

    @override
    def get_embeddings_url(self, spec: ModelSpec) -> str:
        return _get_method_url(spec, "batchEmbedContents")

    @override
    def build_embeddings_body(self, spec: ModelSpec, texts: list[str], dimensions: int | None) -> JsonObject:
        model = f"models/{spec.model.removeprefix('models/')}"
        options = {"outputDimensionality": dimensions} if dimensions else {}
        return {"requests": [{"model": model, "content": {"parts": [{"text": text}]}} | options for text in texts]}

    @override
    def parse_embeddings(self, response: Any) -> list[Any]:
        return [embedding["values"] for embedding in response["embeddings"]]

    @override
    def build_message_expressions(self, history: Sequence[JsonObject]) -> list[CallExpression]:
        return gemini_contents.build_message_expressions(history)

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        base_url, _, model_and_method = endpoint.url.rpartition("/v1beta/models/")
        model, _, method = model_and_method.rpartition(":")
        snippet.is_streaming = method.startswith("stream")
        if system_instruction := fields.pop("systemInstruction", None):
            system_text = "\n\n".join(part.get("text", "") for part in system_instruction["parts"])
            snippet.message_expressions = [
                CallExpression("SystemMessage", (system_text,)),
                *(snippet.message_expressions or ()),
            ]
        generation_config = dict(fields.pop("generationConfig", {}))
        settings = generation_config.pop("thinkingConfig", {}) | pop_fields(
            generation_config, (*OPTION_NAMES.values(), "responseMimeType")
        )
        snippet.client_arguments |= {
            "model": unquote(model),
            "base_url": base_url,
            # Without `api_key`, the client would send GOOGLE_API_KEY to any base URL.
            "api_key": endpoint.key_expression if endpoint.key_variable else "unused",
            "temperature": None,  # the client's default is not the server's
            **{to_snake(name): value for name, value in settings.items() if name.isidentifier()},
        }
        if "responseJsonSchema" in generation_config:
            snippet.client_arguments["response_schema"] = generation_config.pop("responseJsonSchema")
        if generation_config:
            fields["generationConfig"] = generation_config
        if snippet.tools:
            fields["tools"], snippet.tools = snippet.tools, None
            snippet.comments.append("The tools are in extra_body, since bind_tools would drop parts of their schemas.")
        if fields:
            snippet.bound_arguments["http_options"] = {"extra_body": fields}


def _get_api_url(provider: Provider) -> str:
    return re.sub(r"/v1(beta)?(/openai)?$", "", provider.base_url) + "/v1beta"


def _get_method_url(spec: ModelSpec, method: str) -> str:
    return f"{_get_api_url(spec.provider)}/models/{quote(spec.model.removeprefix('models/'), safe='')}:{method}"


def _convert_function(function: JsonObject) -> JsonObject:
    declaration = {"name": function["name"], "description": function.get("description") or ""}
    if parameters := function.get("parameters"):
        declaration["parametersJsonSchema"] = convert_to_gemini_schema(parameters)
    return declaration


def _parse_part(part: JsonObject, builder: ResponseBuilder) -> None:
    step, text = builder.step, parse_optional_string(part.get("text"))
    signature = builder.redact_text(parse_optional_string(part.get("thoughtSignature")))
    fields: JsonObject = {"thoughtSignature": signature} if signature else {}
    if call := part.get("functionCall"):
        if call_id := builder.redact_text(parse_optional_string(call.get("id"))):
            fields["functionCall"] = {"id": call_id}
        # Each call arrives complete. Without an id of its own, the second of two equal calls would count as a repeat.
        call_id = call_id or f"call_{secrets.token_hex(6)}"
        name = parse_optional_string(call["name"])
        builder.add_tool_call_delta(len(step.calls), call_id, name, call.get("args") or {}, is_new_call=True)
        append_layout_entry(step, {"type": "call", "id": call_id, "fields": fields})
    elif part.get("thought"):
        builder.add_reasoning(text)
        if signature:
            fields |= {"text": builder.redact_text(text), "thought": True}
            append_layout_entry(step, {"type": "reasoning", "fields": fields})
    elif text or signature:
        builder.add_text(text)
        append_layout_entry(step, {"type": "text", "length": len(text), "fields": fields})


def _parse_usage(usage: JsonObject, builder: ResponseBuilder) -> None:
    """`candidatesTokenCount` excludes the reasoning tokens, and a count of zero is omitted."""
    output_counts = [usage[name] for name in ("candidatesTokenCount", "thoughtsTokenCount") if usage.get(name)]
    builder.update_usage(
        {
            "input_tokens": usage.get("promptTokenCount"),
            "output_tokens": sum(output_counts) if output_counts else None,
            "cached_tokens": usage.get("cachedContentTokenCount"),
            "reasoning_tokens": usage.get("thoughtsTokenCount"),
        }
    )
