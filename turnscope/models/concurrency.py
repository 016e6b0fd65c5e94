"""Limits on the number of concurrent calls to a provider."""

import asyncio
import functools
from collections.abc import Hashable
from typing import NamedTuple

from turnscope.models.providers import get_adapter
from turnscope.models.spec import Provider
from turnscope.network_addresses import is_local_url

DEFAULT_MAX_CONCURRENT = 8


class ConcurrencyLimit(NamedTuple):
    key: Hashable
    max_concurrent: int


def is_local_provider(provider: Provider) -> bool:
    """Return whether the provider runs its models on this machine."""
    return get_adapter(provider).is_sequential and (not provider.base_url or is_local_url(provider.base_url))


def get_concurrency_limit(provider: Provider) -> ConcurrencyLimit:
    """Return the provider's limit. Local providers share one, so that they do not distort each other's timings."""
    if is_local_provider(provider) and not provider.concurrency:
        return ConcurrencyLimit("local", 1)
    default_concurrency = 1 if get_adapter(provider).is_sequential else DEFAULT_MAX_CONCURRENT
    return ConcurrencyLimit(
        (provider.name, provider.base_url, provider.api_key), provider.concurrency or default_concurrency
    )


@functools.cache
def get_semaphore(limit: ConcurrencyLimit) -> asyncio.Semaphore:
    """Return the semaphore shared by all calls with the same `limit`."""
    return asyncio.Semaphore(limit.max_concurrent)
