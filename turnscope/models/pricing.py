"""Calculates the cost of a model call."""

from datetime import UTC, datetime

lazy import genai_prices

from turnscope.models.concurrency import is_local_provider
from turnscope.models.model_step import Usage
from turnscope.models.providers import get_adapter
from turnscope.models.spec import ModelSpec


def is_free(spec: ModelSpec) -> bool:
    """Return whether the model runs on this machine and has no configured price."""
    is_cloud_model = spec.provider.kind == "ollama" and spec.model.endswith((":cloud", "-cloud"))
    has_price = any(price.model == spec.model for price in spec.provider.prices)
    return is_local_provider(spec.provider) and not is_cloud_model and not has_price


def calculate_cost(spec: ModelSpec, served_model: str | None, usage: Usage) -> float | None:
    """Return US dollars by the configured price, else as reported, else by the published price, else None."""
    if is_free(spec):
        return 0
    if usage.input_tokens is None or usage.output_tokens is None:
        return usage.reported_cost
    cached_tokens = min(usage.cached_tokens or 0, usage.input_tokens)
    for price in spec.provider.prices:
        if price.model == spec.model:
            cached_price = price.input if price.cached is None else price.cached
            input_cost = (usage.input_tokens - cached_tokens) * price.input + cached_tokens * cached_price
            return (input_cost + usage.output_tokens * price.output) / 1e6
    if usage.reported_cost is not None:
        return usage.reported_cost
    if not (price_list_id := get_adapter(spec.provider).price_list_id):
        return None
    billed_usage = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=cached_tokens,
        cache_write_tokens=min(usage.cache_write_tokens or 0, usage.input_tokens - cached_tokens),
        output_tokens=usage.output_tokens,
    )
    # `served_model` has precedence, since an Azure deployment or an alias can refer to any model.
    for model_name in filter(None, (served_model, spec.model)):
        try:
            calculation = genai_prices.calc_price(
                billed_usage, model_name, provider_id=price_list_id, genai_request_timestamp=datetime.now(UTC)
            )
        except LookupError:
            continue
        return float(calculation.total_price)
    return None
