"""The description of a provider: its protocol, default endpoint, capabilities and request adjustments."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models.error_classification import ErrorRule
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.spec import ModelSpec, Provider

StructuredOutputMethod = Literal["json_schema", "function_calling", "json_mode"]
STRUCTURED_OUTPUT_METHODS: tuple[StructuredOutputMethod, ...] = ("json_schema", "function_calling", "json_mode")


async def _get_configured_provider(spec: ModelSpec) -> Provider:
    return spec.provider


async def _get_unknown_capabilities(spec: ModelSpec) -> ModelCapabilities:
    return ModelCapabilities()


@dataclass(frozen=True)
class ProviderAdapter:
    """For a provider with its own URLs, headers or client class, `protocol` is a subclass of the API's protocol."""

    title: str
    protocol: ApiProtocol

    # Endpoint
    base_url: str = ""
    url_env: str | None = None
    key_env: str | None = None
    alternative_key_env: str | None = None  # used if it is set and `key_env` is not
    # Returns the provider with the base URL and API key for this call, starting its server if necessary.
    resolve_endpoint: Callable[[ModelSpec], Awaitable[Provider]] = _get_configured_provider

    # Model list
    list_local_models: Callable[[], Iterable[str]] | None = None  # for a provider with no base URL
    excluded_models_pattern: str = "embed"  # matches the listed names that are not chat models
    preferred_model: str | None = None  # sorted first, if the server lists it

    # Capabilities
    get_capabilities: Callable[[ModelSpec], Awaitable[ModelCapabilities]] = _get_unknown_capabilities
    # Returns the name of each option to omit, and the reason, in addition to those that the protocol lacks.
    get_unsupported_options: Callable[[ModelRequest], dict[str, str]] = lambda request: {}
    structured_output_methods: tuple[StructuredOutputMethod, ...] = STRUCTURED_OUTPUT_METHODS  # best first
    schema_dialect: Literal["strict", "grammar"] = "grammar"
    # Returns whether the method json_schema can enforce a schema that is already adapted to `schema_dialect`.
    can_enforce_schema: Callable[[JsonSchema], bool] = lambda schema: True
    supports_pdfs: bool = True
    unsupported_image_formats: tuple[str, ...] = ()  # these are converted to PNG
    # For an API that requires `max_tokens`: the value to send if the server rejects the adapter's default.
    fallback_max_tokens: int | None = None
    is_sequential: bool = False  # the server generates one response at a time
    price_list_id: str | None = None  # the provider's id in genai-prices
    error_rules: tuple[ErrorRule, ...] = ()  # tried before the common ones

    # Hooks that edit their argument in place, before and after the protocol builds the request body.
    adjust_request: Callable[[ModelRequest], None] = lambda request: None
    adjust_body: Callable[[ModelRequest, JsonObject], None] = lambda request, body: None
