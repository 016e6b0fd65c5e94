"""The options that a model supports. Both the request builder and the pages' controls use these functions."""

from dataclasses import replace
from typing import Any

from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.providers import get_model_adapter
from turnscope.models.spec import ModelSpec


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    """Return the capabilities that the provider reports, with the configured `context` and `vision` applied."""
    capabilities = await get_model_adapter(spec).get_capabilities(spec)
    context_sizes = [size for size in (spec.provider.context, capabilities.context_size) if size]
    supports_images = capabilities.supports_images if spec.provider.vision is None else spec.provider.vision
    return replace(capabilities, context_size=min(context_sizes, default=None), supports_images=supports_images)


def get_unsupported_options(
    spec: ModelSpec, capabilities: ModelCapabilities, options: dict[str, Any]
) -> dict[str, str]:
    """Return the name of each option that the model does not support together with `options`, and the reason."""
    reasons_by_option, supported_efforts = {}, capabilities.reasoning_efforts
    if supported_efforts == ():
        reasons_by_option["reasoning"] = "This model does not reason."
    elif supported_efforts and options.get("reasoning", supported_efforts[0]) not in supported_efforts:
        reasons_by_option["reasoning"] = f"This model takes only {', '.join(supported_efforts)}."
    remaining_options = {name: value for name, value in options.items() if name not in reasons_by_option}
    request = ModelRequest(spec, capabilities, [], remaining_options)
    adapter = get_model_adapter(spec)
    return (
        reasons_by_option | adapter.get_unsupported_options(request) | adapter.protocol.get_unsupported_options(request)
    )
