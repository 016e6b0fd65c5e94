"""Fetches and caches the list of models that each provider serves."""

import asyncio
import re
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.models import capabilities, http_client
from turnscope.models.errors import create_invalid_response_error
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.providers import get_adapter
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec, Provider

CACHE_TTL_SECONDS = 60
CONTEXT_SIZE_TIMEOUT_SECONDS = 3
MAX_MODEL_LIST_PAGES = 200


@dataclass(frozen=True)
class ModelList:
    """`context_sizes` has every model name, with None for an unreported size. `error` is set if the request failed."""

    context_sizes: dict[str, int | None] = field(default_factory=dict)
    error: str | None = None
    fetched_at: float = field(default_factory=time.monotonic)


# An expired list is still served while it is refreshed, so this is not a TTL cache.
_cached_lists: dict[Provider, ModelList] = {}
_refresh_futures: dict[Provider, Future[ModelList]] = {}


def get_model_list(provider: Provider, timeout: float = 0) -> ModelList | None:
    """Return the cached list, refreshing it in the background. If none is cached, wait up to `timeout` seconds."""
    if list_local_models := get_adapter(provider).list_local_models:
        return ModelList(dict.fromkeys(list_local_models()))
    cached_list, refresh_future = _cached_lists.get(provider), _refresh_futures.get(provider)
    is_expired = cached_list is None or time.monotonic() - cached_list.fetched_at > CACHE_TTL_SECONDS
    if is_expired and (refresh_future is None or refresh_future.done()):
        refresh_future = _refresh_futures[provider] = event_loop.schedule_coroutine(_refresh_model_list(provider))
    if cached_list or not refresh_future:
        return cached_list
    try:
        return refresh_future.result(timeout)
    except TimeoutError:
        return None


def invalidate_model_list(provider: Provider) -> None:
    _cached_lists.pop(provider, None)


async def get_context_size(spec: ModelSpec) -> int | None:
    """Return the model's context size in tokens, if the provider or the configuration states it."""
    if context_size := (await capabilities.get_capabilities(spec)).context_size:
        return context_size
    model_list = await asyncio.to_thread(get_model_list, spec.provider, CONTEXT_SIZE_TIMEOUT_SECONDS)
    return model_list.context_sizes.get(spec.model) if model_list else None


async def _refresh_model_list(provider: Provider) -> ModelList:
    adapter = get_adapter(provider)
    try:
        model_list = ModelList(_select_chat_models(await _fetch_all_pages(provider, adapter.protocol), adapter))
    except UserError as error:
        model_list = ModelList(error=str(error))
    _cached_lists[provider] = model_list
    return model_list


async def _fetch_all_pages(provider: Provider, protocol: ApiProtocol) -> dict[str, int | None]:
    context_sizes: dict[str, int | None] = {}
    fetched_urls: set[str] = set()
    url: str | None = protocol.get_models_url(provider)
    while url and url not in fetched_urls:
        if len(fetched_urls) == MAX_MODEL_LIST_PAGES:
            raise UserError(
                f"The model list has more than {MAX_MODEL_LIST_PAGES} pages. Type the model's name instead."
            )
        fetched_urls.add(url)
        response = await http_client.fetch_json(url, protocol.build_headers(provider), provider.secrets)
        try:
            context_sizes |= protocol.parse_model_list(response)
            url = protocol.get_next_models_url(provider, response)
        except LookupError, TypeError, AttributeError:
            raise create_invalid_response_error(response) from None
    return context_sizes


def _select_chat_models(context_sizes: dict[str, int | None], adapter: ProviderAdapter) -> dict[str, int | None]:
    names = sorted(context_sizes, key=lambda name: (name != adapter.preferred_model, name))
    return {name: context_sizes[name] for name in names if not re.search(adapter.excluded_models_pattern, name)}
