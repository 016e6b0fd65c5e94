"""Google's Gemini API, with an API key from AI Studio."""

import asyncio
import functools

lazy from langchain_google_genai.chat_models import (
    _get_default_model_profile,
    _is_gemini_3_or_later,
    _serving_model,
    _uses_fixed_sampling_and_disallows_prefill,
)

from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols import GEMINI
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec
from turnscope.models.turn_normalization import normalize_turns

# In tokens, for the models before Gemini 3, which have no thinking levels.
THINKING_BUDGETS = {"none": 0, "low": 1024, "medium": 8192, "high": 24576}
DEFAULT_THINKING_LEVELS = ("low", "medium", "high")


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    return await asyncio.to_thread(_read_model_profile, spec.model.removeprefix("models/"))  # imports the SDK


@functools.lru_cache(maxsize=256)
def _read_model_profile(model: str) -> ModelCapabilities:
    profile = _get_default_model_profile(model)
    efforts: tuple[str, ...]
    if profile.get("reasoning_output") is False or model.startswith(("gemini-1.", "gemini-2.0")):
        efforts = ()
    elif _is_gemini_3_or_later(model):
        efforts = tuple(profile.get("reasoning_effort_levels") or DEFAULT_THINKING_LEVELS)
    else:
        efforts = DEFAULT_THINKING_LEVELS if "-pro" in model else tuple(THINKING_BUDGETS)
    return ModelCapabilities(profile.get("max_input_tokens"), efforts, profile.get("image_inputs"))


def _has_fixed_sampling(request: ModelRequest) -> bool:
    """Return whether the model takes no sampling settings. Such a model also rejects a final model turn."""
    return _uses_fixed_sampling_and_disallows_prefill(_serving_model(request.spec.model, use_vertexai=False))


def get_unsupported_options(request: ModelRequest) -> dict[str, str]:
    if _has_fixed_sampling(request):
        return dict.fromkeys(("temperature", "top_p"), "This model takes no sampling settings.")
    return {}


def adjust_request(request: ModelRequest) -> None:
    is_alias = request.spec.model.endswith("-latest")  # may resolve to a newer model, which rejects prefill
    normalize_turns(request, supports_prefill=not is_alias and not _has_fixed_sampling(request))
    model, effort = request.spec.model.removeprefix("models/"), request.options.get("reasoning")
    uses_thinking_levels = _is_gemini_3_or_later(model)
    thinks_by_default = uses_thinking_levels or (model.startswith("gemini-") and "-lite" not in model)
    if effort and uses_thinking_levels:
        request.options["reasoning"] = {"includeThoughts": True, "thinkingLevel": effort}
    elif effort:
        request.options["reasoning"] = {"includeThoughts": effort != "none", "thinkingBudget": THINKING_BUDGETS[effort]}
    elif thinks_by_default and request.capabilities.reasoning_efforts:
        request.options["reasoning"] = {"includeThoughts": True}


ADAPTER = ProviderAdapter(
    "Gemini",
    protocol=GEMINI,
    base_url="https://generativelanguage.googleapis.com",
    url_env="GOOGLE_GEMINI_BASE_URL",
    key_env="GEMINI_API_KEY",
    alternative_key_env="GOOGLE_API_KEY",
    excluded_models_pattern="embed|tts|image|audio|live|lyria|banana|deep-research|computer-use",
    preferred_model="gemini-flash-latest",
    get_capabilities=get_capabilities,
    get_unsupported_options=get_unsupported_options,
    unsupported_image_formats=("gif",),
    price_list_id="google",
    adjust_request=adjust_request,
)
