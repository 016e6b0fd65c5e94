"""One adapter for each `kind` of provider. To add one, write its module and list it in PROVIDER_ADAPTERS."""

from urllib.parse import urlsplit

from turnscope.models.providers import anthropic, azure, builtin, deepseek, gemini, ollama, openai, openai_compatible
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.providers.preset_adapter import build_adapter
from turnscope.models.providers.presets import PRESETS
from turnscope.models.providers.text_completion import build_completion_adapter
from turnscope.models.spec import ModelSpec, Provider

# The keys are stored, and are the values of `kind` in config.toml.
PROVIDER_ADAPTERS: dict[str, ProviderAdapter] = {
    "builtin": builtin.ADAPTER,
    "openai": openai.ADAPTER,
    "anthropic": anthropic.ADAPTER,
    "gemini": gemini.ADAPTER,
    "azure": azure.ADAPTER,
    "deepseek": deepseek.ADAPTER,
    "ollama": ollama.ADAPTER,
    "compatible": openai_compatible.ADAPTER,
}
PRESET_ADAPTERS = {name: build_adapter(preset) for name, preset in PRESETS.items()}
HOSTED_PRESET_ADAPTERS = {
    urlsplit(adapter.base_url).netloc: adapter for adapter in PRESET_ADAPTERS.values() if adapter.key_env
}


def get_adapter(provider: Provider) -> ProviderAdapter:
    """Return the adapter of the provider's preset or kind. A vendor's own host implies that vendor's preset."""
    if provider.preset:
        return PRESET_ADAPTERS[provider.preset]
    if provider.kind == "compatible":
        return HOSTED_PRESET_ADAPTERS.get(urlsplit(provider.base_url).netloc, PROVIDER_ADAPTERS["compatible"])
    if provider.kind == "azure" and provider.api_version:
        return azure.CHAT_COMPLETIONS_ADAPTER
    return PROVIDER_ADAPTERS[provider.kind]


def get_model_adapter(spec: ModelSpec) -> ProviderAdapter:
    """Return the adapter for a call to `spec`: the provider's own, or its variant for text completion."""
    adapter = get_adapter(spec.provider)
    return build_completion_adapter(spec.provider.kind, adapter) if spec.is_completion else adapter
