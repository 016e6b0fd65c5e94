"""Text completion APIs, which continue a string and apply no chat template. A request's one message is its prompt."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols import ollama
from turnscope.models.protocols.base import PLACEHOLDER_SDK_CLIENTS, ApiProtocol, parse_optional_string
from turnscope.models.protocols.chat_completions import ChatCompletionsProtocol
from turnscope.models.protocols.logprobs import convert_logprobs_option
from turnscope.models.protocols.responses import ResponsesProtocol
from turnscope.models.protocols.snippet import Endpoint, Snippet, add_openai_client_arguments, pop_fields
from turnscope.models.spec import ModelSpec, Provider
from turnscope.models.streaming.response_builder import ResponseBuilder

CLIENT_ARGUMENTS = (
    "temperature",
    "top_p",
    "max_tokens",
    "frequency_penalty",
    "presence_penalty",
    "n",
    "seed",
    "logprobs",
)
DEFAULT_MAX_TOKENS = 256  # as in LangChain's OpenAI class


class TextCompletionProtocol(ApiProtocol):
    """Base class of the text completion protocols. In a subclass's bases, it must precede the chat protocol."""

    history_field: ClassVar[str] = "prompt"

    @override
    def get_unsupported_options(self, request: ModelRequest) -> dict[str, str]:
        return {"reasoning": "Text completion has no such setting."}

    @override
    def create_snippet(self, fields: JsonObject) -> Snippet:
        is_streaming, prompt = fields.pop("stream", False), fields.pop("prompt")
        return Snippet(self.client_class_path, [], is_streaming, None, message_expressions=[], prompt=prompt)


class CompletionsProtocol(TextCompletionProtocol, ChatCompletionsProtocol):
    """OpenAI's Completions API. Its events are those of Chat Completions, with `text` in place of `delta`."""

    client_class_path = "langchain_openai.OpenAI"
    snippet_headers = ResponsesProtocol.snippet_headers
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        **ChatCompletionsProtocol.added_field_reasons,
        "max_tokens": "LangChain's default limit. A completion model may never stop by itself.",
    }

    @override
    def get_client_arguments(self, spec: ModelSpec) -> dict[str, Any]:
        return dict(PLACEHOLDER_SDK_CLIENTS)

    @override
    def build_api_headers(self, provider: Provider) -> dict[str, str]:
        organization_header = (
            dict.fromkeys(self.snippet_headers, provider.organization) if provider.organization else {}
        )
        return super().build_api_headers(provider) | organization_header

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return f"{request.spec.provider.base_url}/completions"

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        if options["stream"]:
            options["stream_options"] = {"include_usage": True}
        defaults = {name: value for name, value in client._default_params.items() if value is not None}
        return {"model": request.spec.model, "prompt": str(request.messages[0].text)} | defaults | options

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        choices = [
            choice | {"delta": {"content": parse_optional_string(choice.get("text"))}}
            for choice in event.get("choices") or ()
        ]
        super().parse_event(event | {"choices": choices}, builder)

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        snippet.client_arguments |= pop_fields(fields, ("model",))
        self.configure_snippet_url(snippet, endpoint.url)
        snippet.client_arguments |= pop_fields(fields, CLIENT_ARGUMENTS)
        snippet.bound_arguments |= pop_fields(fields, ("stop", "stream_options"))
        add_openai_client_arguments(snippet, fields, endpoint, self.history_field)

    @override
    def configure_snippet_url(self, snippet: Snippet, url: str) -> None:
        snippet.client_arguments["base_url"] = url.removesuffix("/completions")


class OllamaGenerateProtocol(TextCompletionProtocol, ollama.OllamaProtocol):
    """Ollama's native API in raw mode. Its Completions endpoint would apply the chat template."""

    client_class_path = "langchain_ollama.OllamaLLM"
    added_field_reasons: ClassVar[Mapping[str, str]] = {
        **ollama.OllamaProtocol.added_field_reasons,
        "raw": "Sends the prompt to the model without its chat template.",
        "options.num_predict": "A completion model may never stop by itself.",
    }

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return ollama.get_api_url(request.spec.provider, "generate")

    @override
    def serialize_request(self, client: Any, request: ModelRequest, options: dict[str, Any]) -> JsonObject:
        prompt = str(request.messages[0].text)
        model_options = {"num_predict": DEFAULT_MAX_TOKENS} | ollama.pop_model_options(options)
        body: JsonObject = {"model": request.spec.model, "prompt": prompt, "raw": True, "options": model_options}
        body |= {"stream": options["stream"]} | convert_logprobs_option(options)
        return ollama.add_context_limits(body, [{"content": prompt}], request)

    @override
    def parse_event(self, event: JsonObject, builder: ResponseBuilder) -> None:
        message = {"content": parse_optional_string(event.get("response")), "thinking": event.get("thinking")}
        super().parse_event(event | {"message": message}, builder)

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        snippet.bound_arguments |= pop_fields(fields, ("raw", "logprobs", "top_logprobs"))
        super().configure_snippet_client(snippet, fields, endpoint)
        snippet.client_arguments["base_url"] = endpoint.url.removesuffix("/api/generate")
        snippet.bound_arguments.pop("stream", None)  # OllamaLLM can only read a stream
