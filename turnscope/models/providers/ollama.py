"""Ollama, through its native API. The server reports each model's capabilities."""

from cachetools import LRUCache, TLRUCache

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models import http_client
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols import OLLAMA
from turnscope.models.protocols.ollama import get_api_url
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec, Provider

MAX_CACHED_MODELS = 1024
SUCCESS_TTL_SECONDS = 60
FAILURE_TTL_SECONDS = 15
MAX_SMALL_MODEL_PARAMETERS = 2e9

type _CacheKey = tuple[Provider, str]

# Capabilities outlive their lookup's TTL, so that they are still available if the next lookup fails.
_capabilities_cache: LRUCache[_CacheKey, ModelCapabilities] = LRUCache(MAX_CACHED_MODELS)
# Each value is the entry's own TTL. A model is not looked up again while it has an entry.
_recent_lookups: TLRUCache[_CacheKey, float] = TLRUCache(
    MAX_CACHED_MODELS, ttu=lambda _key, ttl_seconds, now: now + ttl_seconds
)


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    provider = spec.provider
    cache_key = provider, spec.model
    if cache_key not in _recent_lookups:
        try:
            response = await http_client.fetch_json(
                get_api_url(provider, "show"), OLLAMA.build_headers(provider), provider.secrets, {"model": spec.model}
            )
            _capabilities_cache[cache_key] = _parse_capabilities(response, spec.model)
            _recent_lookups[cache_key] = SUCCESS_TTL_SECONDS
        except UserError, AttributeError, TypeError:
            _recent_lookups[cache_key] = FAILURE_TTL_SECONDS  # if the server is down, the model call reports it
    return _capabilities_cache.get(cache_key) or ModelCapabilities()


def _parse_capabilities(response: JsonObject, model: str) -> ModelCapabilities:
    model_info = response.get("model_info") or {}
    context_sizes = (size for name, size in model_info.items() if name.endswith(".context_length"))
    context_size = next((size for size in context_sizes if isinstance(size, int)), None)
    if not (features := response.get("capabilities")):
        return ModelCapabilities(context_size)
    can_reason = "thinking" in features
    efforts = ("low", "medium", "high") if "gpt-oss" in model else ("none", "high")
    parameter_count = model_info.get("general.parameter_count") or 0
    return ModelCapabilities(
        context_size,
        reasoning_efforts=efforts if can_reason else (),
        supports_images="vision" in features,
        is_small=not can_reason and 0 < parameter_count < MAX_SMALL_MODEL_PARAMETERS,
    )


def adjust_request(request: ModelRequest) -> None:
    request.add_json_instruction()
    request.remove_disabled_tools()


ADAPTER = ProviderAdapter(
    "Ollama",
    protocol=OLLAMA,
    base_url="http://127.0.0.1:11434",
    url_env="OLLAMA_HOST",
    get_capabilities=get_capabilities,
    structured_output_methods=("json_schema", "json_mode"),
    supports_pdfs=False,
    is_sequential=True,
    adjust_request=adjust_request,
)
