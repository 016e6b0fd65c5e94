"""OpenAI's Responses API."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override

from langchain_core.messages import AIMessage, BaseMessage

from turnscope.json_values import JsonObject
from turnscope.models.error_classification import create_provider_error
from turnscope.models.model_request import ModelRequest
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.base import (
    PLACEHOLDER_SDK_CLIENTS,
    ApiProtocol,
    parse_optional_string,
    parse_token_counts,
)
from turnscope.models.protocols.logprobs import parse_logprobs
from turnscope.models.protocols.reply_layout import is_generated_by
from turnscope.models.protocols.snippet import (
    ORGANIZATION_HEADER,
    CallExpression,
    Endpoint,
    Snippet,
    add_openai_client_arguments,
    build_message_expression,
    build_tool_call,
    pop_fields,
)
from turnscope.models.spec import ModelSpec, Provider
from turnscope.models.streaming.response_builder import ResponseBuilder

CLIENT_ARGUMENTS = ("temperature", "top_p", "reasoning", "include", "store")


class ResponsesProtocol(ApiProtocol):
    """The provider adapter sets the option `reasoning_summary` if the model will reason."""

    client_class_path = "langchain_openai.ChatOpenAI"
    history_field = "input"
    option_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "max_tokens": ("max_output_tokens",),
        "reasoning": ("reasoning.effort",),
        "response_format": ("text.format",),
        "logprobs": ("top_logprobs",),
    }
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        "store": "Keeps the conversation off the provider's servers.",
        "include": "Requests optional output: encrypted reasoning to send back on the next turn, or log probabilities.",
        "reasoning.summary": "Requests a summary of the reasoning, which is otherwise hidden.",
    }
    snippet_headers = (ORGANIZATION_HEADER,)

    @override
    def get_client_arguments(self, spec: ModelSpec) -> dict[str, Any]:
        return {"use_responses_api": True} | PLACEHOLDER_SDK_CLIENTS

    @override
    def build_api_headers(self, provider: Provider) -> dict[str, str]:
        organization_header = {ORGANIZATION_HEADER: provider.organization} if provider.organization else {}
        return super().build_api_headers(provider) | organization_header

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return f"{request.spec.provider.base_url}/responses"

    @override
    def get_unsupported_options(self, request: ModelRequest) -> dict[str, str]:
        return dict.fromkeys(("seed", "stop"), "The Responses API has no such setting.")

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        options["store"] = False
        reasoning = {"effort": options.pop("reasoning")} if "reasoning" in options else {}
        if summary := options.pop("reasoning_summary", None):
            reasoning["summary"] = summary
            options["include"] = ["reasoning.encrypted_content"]
        if alternative_count := options.pop("logprobs", None):
            options["top_logprobs"] = alternative_count
            options["include"] = [*options.get("include", ()), "message.output_text.logprobs"]
        if reasoning:
            options["reasoning"] = reasoning
        messages = [part for message in request.messages for part in _restore_output_items(message, request.spec.name)]
        body: JsonObject = client._get_request_payload(messages, **options)
        return body

    @override
    def get_output_limit(self, step: ModelStep) -> int | None:
        return step.body.get("max_output_tokens") or step.settings.max_tokens

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        output_index, chunks = event.get("output_index", event.get("item_id")), builder.step.chunks
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta":
                builder.streamed_fields.add("message")
                _add_message_text(event["delta"], builder)
                parse_logprobs(event.get("logprobs"), builder)
            case "output_item.added" if (item := event["item"])["type"] == "message":
                _start_message(item, builder)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                builder.streamed_fields.add("reasoning")
                builder.add_reasoning(parse_optional_string(event["delta"]))
            case "reasoning_summary_part.added" if chunks and chunks[-1].channel == "reasoning":
                builder.add_reasoning("\n\n")
            case "refusal.delta":
                builder.refusal += event["delta"]
            case "output_item.added" if (item := event["item"])["type"] == "function_call":
                builder.add_tool_call_delta(
                    item.get("id") if output_index is None else output_index, *_parse_function_call(item)
                )
            case "function_call_arguments.delta":
                builder.add_tool_call_delta(output_index, None, None, event["delta"])
            case "output_item.done" if (item := event["item"])["type"] == "function_call":
                builder.add_complete_tool_call("output_item.done", *_parse_function_call(item))
            case "completed" | "incomplete" | "failed" | "cancelled":
                _parse_final_response(event["response"], builder)
            case "" if "output" in event:
                _parse_final_response(event, builder)

    @override
    def build_message_expressions(self, history: Sequence[JsonObject]) -> list[CallExpression] | None:
        expressions: list[CallExpression] = []
        for item in history:
            if item.get("type") == "function_call":
                if not expressions or expressions[-1].name != "AIMessage":
                    expressions.append(CallExpression("AIMessage", ([],)))
                expressions[-1].keywords.setdefault("tool_calls", []).append(build_tool_call(item, item["call_id"]))
            elif expression := _build_item_expression(item):
                expressions.append(expression)
            else:
                return None
        return expressions

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        snippet.client_arguments |= pop_fields(fields, ("model",))
        snippet.client_arguments |= {"base_url": endpoint.url.removesuffix("/responses"), "use_responses_api": True}
        if "max_output_tokens" in fields:
            snippet.client_arguments["max_tokens"] = fields.pop("max_output_tokens")
        snippet.client_arguments |= pop_fields(fields, CLIENT_ARGUMENTS)
        snippet.bound_arguments |= pop_fields(fields, ("text",))
        add_openai_client_arguments(snippet, fields, endpoint, self.history_field)


def _restore_output_items(message: BaseMessage, model_name: str) -> list[BaseMessage]:
    """Return an AI message with its encrypted reasoning, commentary and phase, if `model_name` generated it."""
    if not isinstance(message, AIMessage):
        return [message]
    metadata = message.response_metadata if is_generated_by(message, model_name) else {}
    if message.text and not metadata.get("reasoning_items") and not metadata.get("phase"):
        return [AIMessage(message.text, tool_calls=message.tool_calls)]
    text_blocks = [{"type": "text", "text": message.text, "phase": metadata.get("phase")}] if message.text else []
    # LangChain would merge the text blocks of one message into one item.
    contents = [[{"type": "text", "text": text, "phase": "commentary"}] for text in metadata.get("commentary", ())]
    contents.append(text_blocks)
    contents[0][:0] = metadata.get("reasoning_items", ())
    replies: list[BaseMessage] = [AIMessage([*content]) for content in contents[:-1]]
    return [*replies, AIMessage([*contents[-1]], tool_calls=message.tool_calls)]


def _start_message(item: JsonObject, builder: ResponseBuilder) -> None:
    """Start a message item. Commentary is the reply's text only until a final answer starts."""
    state, phase = builder.parser_state, item.get("phase")
    if phase == "final_answer" and state.get("phase") == "commentary" and not state.get("has_final_answer"):
        builder.move_text_to_reasoning()
    state["phase"], state["has_final_answer"] = phase, state.get("has_final_answer") or phase == "final_answer"


def _add_message_text(text: str, builder: ResponseBuilder) -> None:
    if builder.parser_state.get("phase") == "commentary" and builder.parser_state["has_final_answer"]:
        builder.add_reasoning(parse_optional_string(text))
    else:
        builder.add_text(text)


def _parse_final_response(response: JsonObject, builder: ResponseBuilder) -> None:
    """Parse the response object that ends a stream, adding any content that did not arrive as deltas."""
    step = builder.step
    step.served_model = parse_optional_string(response.get("model")) or step.served_model
    builder.has_final_event = True
    if usage := response.get("usage"):
        builder.update_usage(parse_token_counts(usage, "input_tokens", "output_tokens"))
    has_streamed_logprobs = bool(builder.token_collector.tokens)
    for item in response.get("output") or ():
        _parse_output_item(item, builder)
        for part in () if has_streamed_logprobs else item.get("content") or ():
            parse_logprobs(part.get("logprobs"), builder)
    if error := response.get("error"):
        raise create_provider_error(error)
    if builder.parser_state.get("has_final_answer"):
        step.provider_metadata["phase"] = "final_answer"
        if commentary_items := [item for item in response.get("output") or () if item.get("phase") == "commentary"]:
            step.provider_metadata["commentary"] = [
                builder.redact_text(_get_item_text(item)) for item in commentary_items
            ]
    finish_reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    step.finish_reason = parse_optional_string(finish_reason) or None


def _parse_output_item(item: JsonObject, builder: ResponseBuilder) -> None:
    step, summary = builder.step, item.get("summary") or ()
    parts = [*summary, *(item.get("content") or ())]
    if item["type"] == "reasoning":
        if item.get("encrypted_content"):
            reasoning_item = {name: item.get(name) for name in ("type", "id", "encrypted_content")}
            reasoning_item["summary"] = [part | {"text": builder.redact_text(part["text"])} for part in summary]
            step.provider_metadata.setdefault("reasoning_items", []).append(reasoning_item)
        if "reasoning" not in builder.streamed_fields:
            for part in parts:
                builder.add_reasoning(("\n\n" if step.chunks else "") + part["text"])
    elif item["type"] == "message":
        if item.get("phase"):
            step.provider_metadata["phase"] = item["phase"]
        builder.refusal = builder.refusal or "".join(part.get("refusal", "") for part in parts)
        if "message" not in builder.streamed_fields:
            _start_message(item, builder)
            _add_message_text(_get_item_text(item), builder)
    elif item["type"] == "function_call":
        builder.add_complete_tool_call("response.completed", *_parse_function_call(item))


def _get_item_text(item: JsonObject) -> str:
    return "".join(part.get("text", "") for part in item.get("content") or ())


def _parse_function_call(item: JsonObject) -> tuple[str | None, str, object]:
    """Return the call's id, name and arguments."""
    return item.get("call_id") or item.get("id"), parse_optional_string(item["name"]), item.get("arguments")


def _build_item_expression(item: JsonObject) -> CallExpression | None:
    """Return the message constructor call for an input item other than a function call."""
    if item.get("type") == "reasoning":
        return CallExpression("AIMessage", ([item],))
    if item.get("type") == "function_call_output":
        return CallExpression("ToolMessage", (item["output"],), {"tool_call_id": item["call_id"]})
    message = dict(item)
    phase, content = message.pop("phase", None), message.get("content") or ""
    if isinstance(content, list) and all(part.get("type") == "output_text" for part in content):
        content = "".join(part["text"] for part in content)
    if phase:
        content = [{"type": "text", "text": content, "phase": phase}]
    return build_message_expression(message | {"content": content})
