"""OpenAI's Chat Completions API, which most other servers implement too."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

from turnscope.json_values import JsonObject
from turnscope.models.error_classification import create_provider_error
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols.base import (
    PLACEHOLDER_SDK_CLIENTS,
    ApiProtocol,
    parse_optional_string,
    parse_token_counts,
)
from turnscope.models.protocols.chat_reasoning_state import REASONING_STATE_KEY, ReasoningState
from turnscope.models.protocols.logprobs import LOGPROBS_FIELD_REASONS, convert_logprobs_option, parse_logprobs
from turnscope.models.protocols.snippet import Endpoint, Snippet, add_openai_client_arguments, pop_fields
from turnscope.models.spec import ModelSpec
from turnscope.models.streaming.response_builder import ResponseBuilder

REASONING_FIELDS = ("reasoning_content", "reasoning")
CLIENT_ARGUMENTS = (
    "temperature",
    "top_p",
    "seed",
    "stop",
    "reasoning_effort",
    "max_completion_tokens",
    "logprobs",
    "top_logprobs",
)


class ChatCompletionsProtocol(ApiProtocol):
    client_class_path = "langchain_openai.ChatOpenAI"
    option_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "max_tokens": ("max_completion_tokens",),
        "reasoning": ("reasoning_effort", "reasoning.effort", "thinking.type", "enable_thinking"),
        "seed": ("random_seed",),
    }
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        **LOGPROBS_FIELD_REASONS,
        "stream_options": "Requests the token counts, which a stream otherwise omits.",
        "enable_thinking": "This provider thinks only in a streamed call with no forced tool choice.",
    }

    @override
    def get_client_arguments(self, spec: ModelSpec) -> dict[str, Any]:
        return {"use_responses_api": False} | PLACEHOLDER_SDK_CLIENTS

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return f"{request.spec.provider.base_url}/chat/completions"

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        if effort := options.pop("reasoning", None):
            options["reasoning_effort"] = effort
        options |= convert_logprobs_option(options)
        if options["stream"]:
            options["stream_options"] = {"include_usage": True}
        body: JsonObject = client._get_request_payload(request.messages, **options)
        return body

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        step = builder.step
        step.served_model = parse_optional_string(event.get("model")) or step.served_model
        reasoning_state = builder.parser_state.get(REASONING_STATE_KEY) or builder.parser_state.setdefault(
            REASONING_STATE_KEY, ReasoningState()
        )
        if usage := _find_usage(event):  # the last report wins, since some servers send running totals
            builder.update_usage(parse_token_counts(usage, "prompt_tokens", "completion_tokens"))
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            _parse_choice(choice, builder, reasoning_state)
            parse_logprobs(choice.get("logprobs"), builder)
            if error := choice.get("error") or event.get("error"):
                raise create_provider_error(error)
            # A later "stop" must not replace an earlier "length".
            is_replaceable = step.finish_reason is None or builder.finish_category == "complete"
            if is_replaceable and (finish_reason := choice.get("finish_reason")):
                step.finish_reason = finish_reason.lower()
            elif is_replaceable and finish_reason == "" and "message" in choice and "delta" not in choice:
                # An unstreamed response that parses is complete, even if its `finish_reason` is an empty string.
                output_limit = step.options.get("max_tokens") or step.settings.max_tokens
                step.finish_reason = (
                    "length" if output_limit and (step.usage.output_tokens or 0) >= output_limit else "stop"
                )
            if step.finish_reason:
                reasoning_state.save(builder)

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        snippet.client_arguments |= pop_fields(fields, ("model",))
        self.configure_snippet_url(snippet, endpoint.url)
        snippet.client_arguments |= {"use_responses_api": False} | pop_fields(fields, CLIENT_ARGUMENTS)
        if fields.get("stream_options") == {"include_usage": True}:
            del fields["stream_options"]
            snippet.client_arguments["stream_usage"] = True
        if "max_tokens" in fields:
            snippet.comments.append("max_tokens is in extra_body, where LangChain cannot rename it.")
        if "response_format" in fields:
            snippet.comments.append("response_format is in extra_body, so the OpenAI client does not parse the reply.")
        add_openai_client_arguments(snippet, fields, endpoint, self.history_field)

    def configure_snippet_url(self, snippet: Snippet, url: str) -> None:
        """Add the client arguments that make the script post to `url`."""
        snippet.client_arguments["base_url"] = url.partition("?")[0].removesuffix("/chat/completions")


def _find_usage(event: JsonObject) -> JsonObject | None:
    """Return the event's usage. In a stream, Groq nests it in `x_groq` and Moonshot in the choice."""
    match event:
        case {"x_groq": {"usage": dict(usage)}} | {"choices": [{"usage": dict(usage)}, *_]} if not event.get("usage"):
            return usage
    return event.get("usage")


def _parse_choice(choice: JsonObject, builder: ResponseBuilder, reasoning_state: ReasoningState) -> None:
    """Add the choice's `delta`, and those fields of its `message` that were not streamed."""
    delta = {name: value for name, value in (choice.get("delta") or {}).items() if value}
    builder.streamed_fields.update(delta)
    message = choice.get("message") or {}
    fields = {name: value for name, value in message.items() if name not in builder.streamed_fields} | delta
    detail_text = "".join([reasoning_state.add_detail(detail) for detail in fields.get("reasoning_details") or ()])
    if detail_text and not any(fields.get(name) or name in builder.streamed_fields for name in REASONING_FIELDS):
        builder.add_reasoning(detail_text)
    reasoning_state.message_extra = fields.get("extra_content") or reasoning_state.message_extra
    for name in REASONING_FIELDS:
        if fields.get(name):
            builder.add_reasoning(parse_optional_string(fields[name]))
            builder.step.provider_metadata["reasoning_field"] = name
            break
    if content := fields.get("content"):
        _parse_content(content, builder, reasoning_state)
    builder.refusal += fields.get("refusal") or ""
    if function := fields.get("function_call"):  # the deprecated format, from before parallel tool calls
        fields["tool_calls"] = fields.get("tool_calls") or [{"function": function}]
    for list_index, call in enumerate(fields.get("tool_calls") or ()):
        function = call.get("function") or {}
        call_index = list_index if message.get("tool_calls") and "tool_calls" not in delta else call.get("index")
        name = parse_optional_string(function.get("name"))
        call_record = builder.add_tool_call_delta(call_index, call.get("id"), name, function.get("arguments"))
        if extra_content := call.get("extra_content"):
            reasoning_state.add_call_extra(call_record, extra_content)


def _parse_content(content: str | list[JsonObject], builder: ResponseBuilder, reasoning_state: ReasoningState) -> None:
    if isinstance(content, str):
        builder.add_text(content)
        return
    for block in content:
        if block["type"] == "thinking":
            builder.add_reasoning(reasoning_state.add_thinking_block(block))
        elif block["type"] == "text" or "text" in block:  # other blocks, such as a citation, have nothing to show
            builder.add_text(block["text"])
