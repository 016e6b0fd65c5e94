"""Finds the API protocol of a recorded step."""

from turnscope.models.model_step import ModelStep
from turnscope.models.protocols import detect_protocol
from turnscope.models.protocols.base import ApiProtocol
from turnscope.models.providers import PROVIDER_ADAPTERS, azure
from turnscope.models.providers.text_completion import COMPLETION_PROTOCOLS


def get_step_protocol(step: ModelStep) -> ApiProtocol:
    """Return the provider's protocol. If an imported step has an unknown `provider_kind`, infer it from the body."""
    if step.is_completion:
        return COMPLETION_PROTOCOLS.get(step.provider_kind, COMPLETION_PROTOCOLS["compatible"])
    if step.provider_kind == "azure" and "messages" in step.body:
        return azure.CHAT_COMPLETIONS_ADAPTER.protocol
    adapter = PROVIDER_ADAPTERS.get(step.provider_kind)
    return adapter.protocol if adapter else detect_protocol(step.body)
