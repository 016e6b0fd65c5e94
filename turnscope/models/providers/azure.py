"""Azure OpenAI, through the Responses API, or Chat Completions for a dated `api_version`. A model is a deployment."""

import re
from dataclasses import replace
from typing import Any, override
from urllib.parse import parse_qs, quote, unquote, urlsplit

from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.protocols.chat_completions import ChatCompletionsProtocol
from turnscope.models.protocols.responses import ResponsesProtocol
from turnscope.models.protocols.snippet import Endpoint, Snippet
from turnscope.models.providers import openai
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec, Provider

# On Chat Completions, these models accept tools only if reasoning is disabled.
NO_REASONING_WITH_TOOLS_PATTERN = re.compile(r"gpt-(5\.[6-9]|[6-9])")


class AzureProtocol(ApiProtocol):
    """The client class, authentication and URLs that both of Azure's APIs share."""

    client_class_path = "langchain_openai.AzureChatOpenAI"
    auth_header = "api-key"
    auth_prefix = ""

    @override
    def get_client_arguments(self, spec: ModelSpec) -> dict[str, Any]:
        return super().get_client_arguments(spec) | {
            "base_url": None,
            "azure_endpoint": spec.provider.base_url,
            "api_version": spec.provider.api_version or "v1",
        }

    @override
    def get_models_url(self, provider: Provider) -> str:
        return f"{_get_resource_url(provider)}/openai/v1/models"

    @override
    def get_embeddings_url(self, spec: ModelSpec) -> str:
        return get_operation_url(spec, "embeddings")


class AzureResponsesProtocol(AzureProtocol, ResponsesProtocol):
    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return get_operation_url(request.spec, "responses")

    @override
    def configure_snippet_client(self, snippet: Snippet, fields: JsonObject, endpoint: Endpoint) -> None:
        super().configure_snippet_client(snippet, fields, endpoint)
        use_openai_client(snippet, ChatCompletionsProtocol.client_class_path)


class AzureChatCompletionsProtocol(AzureProtocol, ChatCompletionsProtocol):
    @override
    def get_request_url(self, request: ModelRequest) -> str:
        return get_operation_url(request.spec, "chat/completions")

    @override
    def configure_snippet_url(self, snippet: Snippet, url: str) -> None:
        if deployment_arguments := parse_deployment_url(url):
            snippet.client_arguments |= deployment_arguments
        else:
            super().configure_snippet_url(snippet, url)
            use_openai_client(snippet, ChatCompletionsProtocol.client_class_path)


def parse_deployment_url(url: str) -> dict[str, str]:
    """Return the client arguments for a URL with a dated `api-version`, or {} for a URL of the v1 API."""
    if not (api_versions := parse_qs(urlsplit(url).query).get("api-version")):
        return {}
    resource_url, _, path = url.partition("/openai/deployments/")
    deployment = unquote(path.partition("/")[0])
    return {"azure_endpoint": resource_url, "azure_deployment": deployment, "api_version": api_versions[0]}


def use_openai_client(snippet: Snippet, client_class_path: str) -> None:
    snippet.client_class_path = client_class_path
    snippet.comments.append("Azure's v1 API is OpenAI's, and takes its key as a bearer token too.")


def _get_resource_url(provider: Provider) -> str:
    """Return the base URL without its path, since the Azure portal shows it both with and without one."""
    return re.sub(r"/openai(/.*)?$|/v1$", "", provider.base_url)


def get_operation_url(spec: ModelSpec, operation: str) -> str:
    """Return the URL in the v1 API, unless the provider has a dated `api_version`."""
    resource_url = _get_resource_url(spec.provider)
    if api_version := spec.provider.api_version:
        deployment = quote(spec.model, safe="")
        return f"{resource_url}/openai/deployments/{deployment}/{operation}?api-version={quote(api_version)}"
    return f"{resource_url}/openai/v1/{operation}"


def get_unsupported_options(request: ModelRequest) -> dict[str, str]:
    reasons_by_option = openai.get_unsupported_sampling_options(request)
    if reasons_by_option:
        reasons_by_option["stop"] = "Reasoning models take no stop sequences."
    if _must_disable_reasoning(request) and request.options.get("reasoning") != "none":
        reasons_by_option["reasoning"] = "On Chat Completions this model takes tools only with reasoning set to none."
    return reasons_by_option


def adjust_request(request: ModelRequest) -> None:
    request.add_json_instruction()
    if _must_disable_reasoning(request) and "reasoning" not in request.options:
        request.options["reasoning"] = "none"
        request.record_adjustment(
            "reasoning",
            "reasoning_disabled",
            "Reasoning was set to none, which this model needs for tools on Chat Completions.",
        )
    if "max_tokens" in request.options:
        request.options["max_completion_tokens"] = request.options.pop("max_tokens")


def _must_disable_reasoning(request: ModelRequest) -> bool:
    can_disable_reasoning = "none" in (request.capabilities.reasoning_efforts or ())
    is_restricted_model = bool(NO_REASONING_WITH_TOOLS_PATTERN.match(request.spec.model))
    return is_restricted_model and "tools" in request.options and can_disable_reasoning


ADAPTER = ProviderAdapter(
    "Azure OpenAI",
    protocol=AzureResponsesProtocol(),
    url_env="AZURE_OPENAI_ENDPOINT",
    key_env="AZURE_OPENAI_API_KEY",
    excluded_models_pattern=".",  # Azure lists the models that could be deployed, not the deployments
    get_capabilities=openai.get_capabilities,
    get_unsupported_options=openai.get_unsupported_sampling_options,
    schema_dialect="strict",
    price_list_id="azure",
    adjust_request=openai.adjust_request,
)
CHAT_COMPLETIONS_ADAPTER = replace(
    ADAPTER,
    protocol=AzureChatCompletionsProtocol(),
    get_unsupported_options=get_unsupported_options,
    adjust_request=adjust_request,
)
