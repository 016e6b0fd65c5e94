"""Chooses what answers a call: a recording, a configured model, or the upstream provider."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from cachetools.func import ttl_cache

from turnscope.errors import UserError
from turnscope.models.model_list import get_model_list
from turnscope.models.rejection_cache import REJECTION_CACHE
from turnscope.models.spec import ModelSpec
from turnscope.proxy import embeddings, forwarding, translation
from turnscope.proxy.http_messages import HttpRequest
from turnscope.proxy.operations import OPERATIONS, normalize_path
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.proxy.recorder import Recorder
from turnscope.proxy.replay import Replay
from turnscope.proxy.request_reader import RequestReader
from turnscope.workspaces.workspace import Workspace, is_missing_api_key

# Resolving a model reads the configuration, which takes longer than the rest of a forwarded call.
CONFIG_TTL_SECONDS = 1
MODEL_LIST_TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class Routing:
    """The options of `turnscope run`. Models are named `provider:model`."""

    model: str | None = None
    embedding_model: str | None = None
    replay: Replay | None = None
    on_replay_difference: Callable[[str], object] = lambda difference: None
    # A blocking function. The default embedding model is downloaded only if the program requests embeddings.
    download_models: Callable[[list[ModelSpec]], object] = lambda specs: None


class Responder:
    def __init__(self, workspace: Workspace, recorder: Recorder, routing: Routing) -> None:
        self._workspace, self._recorder, self._routing = workspace, recorder, routing
        self._resolve_model = ttl_cache(ttl=CONFIG_TTL_SECONDS)(workspace.resolve_model)
        self._download_lock = asyncio.Lock()

    def get_model_name(self, call: ProgramCall) -> str | None:
        """Return the configured model that answers `call`, or None if the upstream provider does."""
        model = self._routing.embedding_model if call.operation.is_embeddings else self._routing.model
        if model := call.edited_model or model:
            return model
        return None if call.request.upstream else str(call.original_body.get("model", ""))

    async def answer_call(self, call: ProgramCall, exchange: Exchange) -> None:
        """Write the response to `exchange`, or raise UserError before any of it is written."""
        if self._routing.replay and self._replay_call(self._routing.replay, call, exchange):
            return
        if (model_name := self.get_model_name(call)) is None:
            assert call.request.upstream
            exchange.source, exchange.sent_body = "forwarded", call.edited_body or b""
            await forwarding.forward_to_upstream(call.request, call.request.upstream, exchange)
            return
        spec = await self._resolve_callable_model(model_name)
        exchange.model = spec.name
        # A program that names the model itself has written its request for that model.
        if not call.request.upstream and forwarding.is_native_provider(spec.provider, call.operation):
            exchange.source = "forwarded"
            await forwarding.forward_to_provider(call, spec, exchange)
            return
        exchange.source = "translated"
        REJECTION_CACHE.set(self._workspace.worker.rejection_cache)
        translate = embeddings.translate_embeddings if call.operation.is_embeddings else translation.translate_chat
        await translate(call, self._get_reader(call).parse_call(call), spec, exchange)

    async def answer_other_request(self, request: HttpRequest, exchange: Exchange) -> None:
        """Answer a request that is not a model call, and is not recorded."""
        if request.upstream and not (self._routing.model or self._routing.replay):
            await forwarding.forward_to_upstream(request, request.upstream, exchange)
            return
        path = normalize_path(request.path)
        if request.method != "GET" or path not in ("/models", "/api/tags"):
            raise UserError(
                f"Turnscope cannot translate or replay {request.method} {request.path}. "
                f"It answers POST {', '.join(OPERATIONS)}, and GET /models and /api/tags."
            )
        model_names = await asyncio.to_thread(self._list_model_names)
        if path == "/models":
            entries = [{"id": name, "object": "model", "created": 0, "owned_by": "turnscope"} for name in model_names]
            exchange.response.send_json(200, {"object": "list", "data": entries})
        else:
            exchange.response.send_json(200, {"models": [{"name": name, "model": name} for name in model_names]})

    async def _resolve_callable_model(self, name: str) -> ModelSpec:
        if (spec := self._resolve_model(name)).needs_download and name == self._routing.embedding_model:
            async with self._download_lock:
                await asyncio.to_thread(self._routing.download_models, [spec])
        if spec.needs_download:
            raise UserError(f"{spec.name} is not downloaded. Run `turnscope fetch {spec.model}`.")
        return spec

    def _get_reader(self, call: ProgramCall) -> RequestReader:
        """Return the reader, once it has the history of every response that `call` can refer to."""
        if call.operation.api == "responses":
            self._recorder.flush()
        return self._recorder.reader

    def _replay_call(self, replay: Replay, call: ProgramCall, exchange: Exchange) -> bool:
        had_difference = replay.first_difference is not None
        request = self._get_reader(call).parse_call_or_wrap_body(call)
        if recorded_call := replay.pop_call(call.operation.path, request):
            exchange.source, exchange.model = "replayed", recorded_call.step.model
            exchange.response.start(recorded_call.response.status, recorded_call.response.content_type)
            exchange.response.write(recorded_call.response_body)
            exchange.response.close()
            return True
        if not had_difference:
            self._routing.on_replay_difference(replay.first_difference or "")
        if not self._routing.model:
            raise UserError("This request is not in the recording. Record the run again, or add -m MODEL to go live.")
        return False

    def _list_model_names(self) -> list[str]:
        if self._routing.model or self._routing.replay:
            return [name for name in (self._routing.model, self._routing.embedding_model) if name]
        providers = [
            provider for provider in self._workspace.get_providers().values() if not is_missing_api_key(provider)
        ]
        for provider in providers:
            get_model_list(provider)  # starts all the requests at once
        return [
            f"{provider.name}:{name}"
            for provider in providers
            if (model_list := get_model_list(provider, MODEL_LIST_TIMEOUT_SECONDS))
            for name in model_list.context_sizes
        ]
