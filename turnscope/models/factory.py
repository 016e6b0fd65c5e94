"""Builds and caches the LangChain chat or completion model for a ModelSpec."""

import asyncio
import functools
import pkgutil
import threading
from typing import Any, cast

from cachetools import LRUCache, cached
lazy from langchain_core.language_models import BaseChatModel, BaseLLM

from turnscope.models.providers import get_model_adapter
from turnscope.models.spec import ModelSpec
lazy from turnscope.models.recording_chat_model import RecordingChatModel
lazy from turnscope.models.recording_llm import RecordingLLM

MAX_CACHED_MODELS = 256

_model_cache: LRUCache[ModelSpec, Any] = LRUCache(MAX_CACHED_MODELS)
# The event loop takes only the cache lock, since the build lock is held during slow imports.
_cache_lock = threading.Lock()
_build_lock = threading.Lock()


def get_chat_model(spec: ModelSpec) -> BaseChatModel:
    """Return the protocol's LangChain class with RecordingChatModel mixed in. Equal specs give the same instance."""
    with _build_lock:
        return cast("BaseChatModel", _build_model(spec))


def get_completion_model(spec: ModelSpec) -> BaseLLM:
    """Return the provider's text completion class, such as `OpenAI`, with RecordingLLM mixed in."""
    with _build_lock:
        return cast("BaseLLM", _build_model(spec.with_completion_api()))


async def load_chat_model(spec: ModelSpec) -> BaseChatModel:
    """Like `get_chat_model`, but build in a thread: a first import would block the event loop for a second or more."""
    with _cache_lock:
        model = _model_cache.get(spec)
    return model or await asyncio.to_thread(get_chat_model, spec)


@cached(_model_cache, key=lambda spec: spec, lock=_cache_lock)
def _build_model(spec: ModelSpec) -> Any:
    protocol = get_model_adapter(spec).protocol
    # The API key stays in the spec, so it cannot reach LangChain's traces. LangChain would read an empty `api_key` or
    # `base_url` from the environment, so both get a placeholder.
    arguments = {"model": spec.model, "base_url": spec.provider.base_url or "http://127.0.0.1", "api_key": "unused"}
    model_class = _get_recording_class(protocol.client_class_path, spec.is_completion)
    model = model_class(**arguments | protocol.get_client_arguments(spec))
    model._spec = spec
    return model


@functools.cache
def _get_recording_class(client_class_path: str, is_completion: bool) -> Any:
    # Imported in this thread, so that the first call does not import it on the event loop.
    import aiohttp  # noqa: F401

    client_class = pkgutil.resolve_name(client_class_path)
    mixin = RecordingLLM if is_completion else RecordingChatModel
    return type(client_class.__name__, (mixin, client_class), {"__module__": __name__})
