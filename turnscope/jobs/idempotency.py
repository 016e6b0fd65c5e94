"""Deduplication of repeated submissions, such as the two clicks of a double click."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

DOUBLE_CLICK_SECONDS = 5.0
MAX_CACHED_KEYS = 256


@dataclass
class _Submission:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None
    expires_at: float = -math.inf


class IdempotencyCache:
    """The results of the most recent submissions, by idempotency key. Thread-safe."""

    def __init__(self) -> None:
        self._submissions: LRUCache[Hashable, _Submission] = LRUCache(MAX_CACHED_KEYS)
        self._lock = threading.Lock()

    def call_once[Result](self, key: Hashable, submit: Callable[[], Result], ttl_seconds: float) -> Result:
        """Return `submit()`, or the result that `key` produced within the last `ttl_seconds`.

        A concurrent call with the same key waits for the first. An exception is not cached.
        """
        with self._lock:
            submission = self._submissions.setdefault(key, _Submission())
        with submission.lock:
            if time.monotonic() >= submission.expires_at:
                submission.result = submit()
                submission.expires_at = time.monotonic() + ttl_seconds
            result: Result = submission.result
            return result
