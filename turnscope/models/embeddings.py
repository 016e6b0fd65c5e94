"""Text embeddings, from any provider that serves an embedding model."""

from contextlib import nullcontext
from itertools import batched

from turnscope.json_values import JsonObject
from turnscope.models import concurrency, http_client, pricing
from turnscope.models.errors import create_invalid_response_error
from turnscope.models.model_step import CALL_OBSERVER, Attempt, ModelStep, Usage
from turnscope.models.providers import get_adapter
from turnscope.models.spec import ModelSpec


async def embed_texts(spec: ModelSpec, texts: list[str], dimensions: int | None = None) -> list[list[float]]:
    """Return a vector for each text. A server may ignore `dimensions`, the requested length of each vector."""
    batches = batched(texts, get_adapter(spec.provider).protocol.max_embeddings_per_request, strict=False)
    return [vector for batch in batches for vector in await _embed_batch(spec, list(batch), dimensions)]


async def _embed_batch(spec: ModelSpec, texts: list[str], dimensions: int | None) -> list[list[float]]:
    adapter = get_adapter(spec.provider)
    protocol = adapter.protocol
    observer = CALL_OBSERVER.get()  # visitor quotas apply to embeddings too
    body = protocol.build_embeddings_body(spec, texts, dimensions)
    async with (
        observer.acquire_call_slot(spec) if observer else nullcontext(),
        concurrency.get_semaphore(concurrency.get_concurrency_limit(spec.provider)),
    ):
        provider = await adapter.resolve_endpoint(spec)
        response = await http_client.fetch_json(
            protocol.get_embeddings_url(spec.model_copy(update={"provider": provider})),
            protocol.build_headers(provider) | {"Content-Type": "application/json"},
            provider.secrets,
            body,
            spec.settings.timeout,
        )
    if observer:
        observer.on_call_end(spec, _build_billing_step(spec, body, protocol.parse_embeddings_token_count(response)))
    try:
        vectors = protocol.parse_embeddings(response)
        return [[float(component) for component in vector] for vector, _ in zip(vectors, texts, strict=True)]
    except LookupError, TypeError, AttributeError, ValueError:
        raise create_invalid_response_error(response) from None


def _build_billing_step(spec: ModelSpec, body: JsonObject, token_count: int | None) -> ModelStep:
    """Return the call as a step that belongs to no run, so that it counts towards the spending limit."""
    attempts = [Attempt(http_status=200)]
    step = ModelStep(model=spec.name, provider_kind=spec.provider.kind, options=body, attempts=attempts)
    if token_count:
        step.cost = pricing.calculate_cost(spec, None, Usage(input_tokens=token_count, output_tokens=0))
    return step
