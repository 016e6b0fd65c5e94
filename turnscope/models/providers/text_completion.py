"""The text completion API of each kind of provider that has one."""

from dataclasses import replace
from typing import override

from turnscope.errors import UserError
from turnscope.models.error_classification import ErrorRule
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.protocols.completions import CompletionsProtocol, OllamaGenerateProtocol
from turnscope.models.protocols.snippet import Snippet
from turnscope.models.providers import azure
from turnscope.models.providers.base import ProviderAdapter

USE_CHAT_ADVICE = "Choose another model, or set Model to Chat under Chain."
MISSING_ENDPOINT_RULE = ErrorRule(
    f"The server has no text completion endpoint for this model. {USE_CHAT_ADVICE}",
    (404, 405, 501),
    "OperationNotSupported",  # Azure's HTTP 400 for a chat deployment
)


class AzureCompletionsProtocol(azure.AzureProtocol, CompletionsProtocol):
    client_class_path = "langchain_openai.AzureOpenAI"

    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return azure.get_operation_url(request.spec, "completions")

    @override
    def configure_snippet_url(self, snippet: Snippet, url: str) -> None:
        if deployment_arguments := azure.parse_deployment_url(url):
            snippet.client_arguments |= deployment_arguments
        else:
            super().configure_snippet_url(snippet, url)
            azure.use_openai_client(snippet, CompletionsProtocol.client_class_path)


class DeepSeekCompletionsProtocol(CompletionsProtocol):
    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return f"{request.spec.provider.base_url.removesuffix('/v1').removesuffix('/beta')}/beta/completions"


COMPLETION_PROTOCOLS: dict[str, ApiProtocol] = {
    **dict.fromkeys(("builtin", "openai", "compatible"), CompletionsProtocol()),
    "azure": AzureCompletionsProtocol(),
    "deepseek": DeepSeekCompletionsProtocol(),
    "ollama": OllamaGenerateProtocol(),
}


def build_completion_adapter(kind: str, chat_adapter: ProviderAdapter) -> ProviderAdapter:
    """Return `chat_adapter` with the completion protocol of `kind`, and without its rules for chat requests."""
    if kind not in COMPLETION_PROTOCOLS:
        raise UserError(f"{chat_adapter.title} has no text completion endpoint. {USE_CHAT_ADVICE}")
    return replace(
        chat_adapter,
        protocol=COMPLETION_PROTOCOLS[kind],
        error_rules=(MISSING_ENDPOINT_RULE, *chat_adapter.error_rules),
        get_unsupported_options=lambda request: {},
        adjust_request=lambda request: None,
        adjust_body=lambda request, body: None,
    )
