"""The interface that each HTTP API implements. Its defaults are the conventions of OpenAI-compatible servers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from datetime import date
from typing import Any, ClassVar
from urllib.parse import urlencode

from turnscope.json_values import JsonObject
from turnscope.models.custom_headers import expand_headers
from turnscope.models.model_request import ModelRequest
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CallExpression, Endpoint, Snippet, build_message_expression, pop_fields
from turnscope.models.spec import ModelSpec, Provider
from turnscope.models.streaming.finish_reasons import COMMON_FINISH_REASONS, FinishReasons
from turnscope.models.streaming.response_builder import ResponseBuilder
from turnscope.models.tool_names import ALLOWED_NAME_PATTERN

# Placeholders that keep the LangChain classes based on OpenAI's SDK from importing and building clients of their own.
PLACEHOLDER_SDK_CLIENTS: dict[str, Any] = {"client": "unused", "async_client": "unused"}
CONTEXT_SIZE_FIELDS = ("max_model_len", "context_length", "max_input_tokens", "max_context_length", "context_window")


class ApiProtocol(ABC):
    """Everything that depends on an API's format. Instances have no state, so all calls share one."""

    # The LangChain class that serializes requests, as a path so that it is imported only when it is used.
    client_class_path: ClassVar[str]
    # The field of the request body that holds the conversation. Storage shares its items between steps.
    history_field: ClassVar[str] = "messages"
    # For each option, the dotted paths in the request body where it may be, other than under its own name.
    option_paths: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # For each path that the protocol adds to the request body, the reason to show in the inspector.
    added_field_reasons: ClassVar[Mapping[str, str]] = {}
    # The options that are sent in the URL, and not in the request body.
    url_options: ClassVar[tuple[str, ...]] = ()
    # Where the option `strict` is in the request body.
    strict_path: ClassVar[str] = "tools[].strict"
    # Why the history field can have more or fewer items than there are messages.
    reshaped_history_reason: ClassVar[str] = (
        "This API sends each tool call and each piece of reasoning as an item of its own."
    )
    tool_name_pattern: ClassVar[re.Pattern[str]] = ALLOWED_NAME_PATTERN

    auth_header: ClassVar[str] = "Authorization"
    auth_prefix: ClassVar[str] = "Bearer "
    # The other headers from `build_headers` that snippets must send.
    snippet_headers: ClassVar[tuple[str, ...]] = ()
    # The nested keys under which the client class's constructor takes headers.
    client_headers_path: ClassVar[tuple[str, ...]] = ("default_headers",)

    # A finish reason that is not listed fails the call.
    finish_reasons: ClassVar[FinishReasons] = COMMON_FINISH_REASONS
    # JSON without SSE framing is accepted as a response only if it has one of these top-level fields.
    response_fields: ClassVar[Set[str]] = frozenset({"choices", "output", "message", "done"})
    max_embeddings_per_request: ClassVar[int] = 2048

    # Requests

    def get_client_arguments(self, spec: ModelSpec) -> dict[str, Any]:
        """Return the client class's constructor arguments, in addition to `model`, `base_url` and `api_key`."""
        return {}

    def build_headers(self, provider: Provider) -> dict[str, str]:
        """Return the API's headers and the provider's custom ones, which replace those of the same name."""
        custom_headers = expand_headers(provider.headers, provider.name)
        custom_header_names = {name.lower() for name in custom_headers}
        return {
            name: value
            for name, value in self.build_api_headers(provider).items()
            if name.lower() not in custom_header_names
        } | custom_headers

    def build_api_headers(self, provider: Provider) -> dict[str, str]:
        return {self.auth_header: self.auth_prefix + provider.key} if provider.key else {}

    @abstractmethod
    def get_request_url(self, request: ModelRequest) -> str: ...

    def get_unsupported_options(self, request: ModelRequest) -> dict[str, str]:
        """Return the name of each option that the API lacks, and the reason."""
        return {}

    def build_body(self, client: Any, request: ModelRequest) -> JsonObject:
        return self.serialize_request(client, request, self.convert_tool_options(dict(request.options)))

    def convert_tool_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return `options` with `tools` and `tool_choice` converted from OpenAI's format to the one for this API."""
        return options

    @abstractmethod
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        """Return the request body. `options` is a copy of `request.options` with its tools converted."""

    def get_output_limit(self, step: ModelStep) -> int | None:
        """Return the limit on output tokens that was sent."""
        return step.settings.max_tokens

    # Responses

    @abstractmethod
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        """Add one stream event, or a complete unstreamed response, to `builder`.

        The caller reports LookupError, TypeError, AttributeError and ValueError as an invalid response.
        """

    # Model lists and embeddings

    def get_models_url(self, provider: Provider) -> str:
        return f"{provider.base_url}/models"

    def get_next_models_url(self, provider: Provider, response: Any) -> str | None:
        """Return the URL of the page of the model list that follows `response`, or None if it is the last."""
        match response:
            case {"has_more": True, "last_id": str(last_id)} | {"has_more": True, "data": [*_, {"id": str(last_id)}]}:
                return f"{self.get_models_url(provider)}?{urlencode({'after': last_id})}"
            case {"next_page_token": str(token)} | {"nextPageToken": str(token)} if token:
                parameter = "page_token" if "next_page_token" in response else "pageToken"
                return f"{self.get_models_url(provider)}?{urlencode({parameter: token})}"
        return None

    def parse_model_list(self, response: Any) -> dict[str, int | None]:
        """Return the context size, or None, for the name of each model that has not been shut down."""
        entries = response if isinstance(response, list) else response["data" if "data" in response else "models"] or []
        today = date.today().isoformat()
        return {
            str(entry.get("id") or entry["name"]): _parse_context_size(entry)
            for entry in entries
            if str(entry.get("shutdown_date") or today) >= today
        }

    def get_embeddings_url(self, spec: ModelSpec) -> str:
        return f"{spec.provider.base_url}/embeddings"

    def build_embeddings_body(self, spec: ModelSpec, texts: list[str], dimensions: int | None) -> JsonObject:
        return {"model": spec.model, "input": texts} | ({"dimensions": dimensions} if dimensions else {})

    def parse_embeddings(self, response: Any) -> list[Any]:
        return response.get("embeddings") or [entry["embedding"] for entry in response["data"]]

    def parse_embeddings_token_count(self, response: Any) -> int | None:
        match response:
            case {"usage": {"prompt_tokens": int(count)}} | {"prompt_eval_count": int(count)} if count > 0:
                return count
        return None

    # Snippets

    def build_snippet(self, body: JsonObject, endpoint: Endpoint) -> Snippet:
        """Describe a LangChain script that sends the request `body` to `endpoint`."""
        fields = dict(body)
        snippet = self.create_snippet(fields)
        self.configure_snippet_client(snippet, fields, endpoint)
        if endpoint.custom_headers:
            headers = snippet.client_arguments
            for name in self.client_headers_path:
                headers = headers.setdefault(name, {})
            headers |= {header.name: header.expression for header in endpoint.custom_headers}
        return snippet

    def create_snippet(self, fields: JsonObject) -> Snippet:
        """Move the model's input and tools from `fields` into a new snippet."""
        items = fields.pop(self.history_field)
        history = [{"role": "user", "content": items}] if isinstance(items, str) else list(items)
        snippet = Snippet(self.client_class_path, history, fields.pop("stream", False), fields.pop("tools", None))
        if snippet.tools:
            snippet.tool_options = pop_fields(fields, ("tool_choice", "parallel_tool_calls"))
        snippet.message_expressions = self.build_message_expressions(history)
        return snippet

    def build_message_expressions(self, history: Sequence[JsonObject]) -> list[CallExpression] | None:
        """Return `history` as calls of LangChain's message classes, or None if they cannot represent all of it."""
        expressions = [expression for message in history if (expression := build_message_expression(message))]
        return expressions if len(expressions) == len(history) else None

    @abstractmethod
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        """Move the remaining `fields` of the request body into the snippet's client arguments."""


def _parse_context_size(entry: JsonObject) -> int | None:
    size = next(filter(None, map(entry.get, CONTEXT_SIZE_FIELDS)), None) or (entry.get("meta") or {}).get("n_ctx")
    return size if isinstance(size, int) else None


def parse_optional_string(value: object) -> str:
    """Return `value`, or "" for None. Raise TypeError for any other type, which would make the step unstorable."""
    if not isinstance(value, str | None):
        raise TypeError(f"expected a string, got {type(value).__name__}")
    return value or ""


def parse_token_counts(usage: JsonObject, input_field: str, output_field: str) -> JsonObject:
    """Convert an OpenAI-style usage object to the argument of `ResponseBuilder.update_usage`."""
    input_details = usage.get(f"{input_field}_details") or {}
    output_details = usage.get(f"{output_field}_details") or {}
    output_tokens, reasoning_tokens = usage.get(output_field), output_details.get("reasoning_tokens")
    match usage.get("total_tokens"), usage.get(input_field), output_tokens:
        # Gemini and xAI count reasoning only in the total.
        case int(total_count), int(input_count), int(output_count) if (
            total_count > input_count + output_count and input_count > 0
        ):
            output_tokens = total_count - input_count
            reasoning_tokens = reasoning_tokens or output_tokens - output_count
    cached_tokens = usage.get("prompt_cache_hit_tokens", usage.get("cached_tokens"))
    return {
        "input_tokens": usage.get(input_field),
        "output_tokens": output_tokens,
        "cached_tokens": input_details.get("cached_tokens", cached_tokens),
        "cache_write_tokens": input_details.get("cache_write_tokens", usage.get("cache_creation_input_tokens")),
        "reasoning_tokens": reasoning_tokens,
        "reported_cost": _parse_reported_cost(usage),
    }


def _parse_reported_cost(usage: JsonObject) -> float | None:
    """Return the US dollars that OpenRouter or xAI states. With the user's own upstream key, `cost` is only a fee."""
    match usage:
        case {
            "is_byok": True,
            "cost": int() | float() as fee,
            "cost_details": {"upstream_inference_cost": int() | float() as upstream_cost},
        }:
            return fee + upstream_cost
        case {"cost": int() | float() as cost} if not usage.get("is_byok"):
            return cost
        case {"cost_in_usd_ticks": int(ticks)}:
            return ticks / 1e10
    return None
