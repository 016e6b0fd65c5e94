"""Remembers, across restarts, which of Turnscope's defaults a model has rejected."""

import time
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Protocol

from turnscope.errors import UserError

TTL_SECONDS = 24 * 60 * 60
ITEM_KIND = "rejected_defaults"


class ItemStore(Protocol):
    def save_item(self, kind: str, name: str, value: object) -> None: ...
    def load_items(self, kind: str) -> dict[str, Any]: ...
    def delete_item(self, kind: str, name: str) -> None: ...


class RejectionCache:
    """Each key is one saved item: the expiry time of each rejected default. A failure of `store` never fails a call."""

    def __init__(self, store: ItemStore) -> None:
        self._store = store

    def get_rejected_names(self, key: str) -> list[str]:
        return [name for name, expires_at in self._expiry_times.get(key, {}).items() if expires_at > time.time()]

    def add_rejection(self, key: str, name: str) -> None:
        if name not in self.get_rejected_names(key):
            self._expiry_times.setdefault(key, {})[name] = time.time() + TTL_SECONDS
            with suppress(UserError):
                self._store.save_item(ITEM_KIND, key, self._expiry_times[key])

    @cached_property
    def _expiry_times(self) -> dict[str, dict[str, float]]:
        """The saved items, loaded on first use. Those that have expired are deleted."""
        expiry_times_by_key: dict[str, dict[str, float]] = {}
        with suppress(UserError):
            expiry_times_by_key = self._store.load_items(ITEM_KIND)
            for key, expiry_times in expiry_times_by_key.items():
                if max(expiry_times.values()) <= time.time():
                    self._store.delete_item(ITEM_KIND, key)
        return expiry_times_by_key


# The cache of the workspace that makes the call. Without one, a rejection applies to that call alone.
REJECTION_CACHE: ContextVar[RejectionCache | None] = ContextVar("rejection_cache", default=None)
