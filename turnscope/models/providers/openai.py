"""OpenAI, through the Responses API: the only one on which its newer models both reason and call tools."""

import asyncio
import functools
import re

lazy from langchain_openai.chat_models.base import _get_default_model_profile

from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols import RESPONSES
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec

# Used only for models that have no profile in langchain-openai.
REASONING_MODEL_PATTERN = re.compile(r"o\d|gpt-([5-9]|\d\d(\.|$))(?!.*chat)")
MIN_OUTPUT_TOKENS = 16


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    return await asyncio.to_thread(_read_model_profile, spec.model)  # the first call imports langchain_openai


@functools.lru_cache(maxsize=256)
def _read_model_profile(model: str) -> ModelCapabilities:
    profile = _get_default_model_profile(re.sub(r"-\d{4}-\d\d-\d\d$", "", model))
    levels = profile.get("reasoning_effort_levels")
    efforts = tuple(levels) if levels else () if profile.get("reasoning_output") is False else None
    return ModelCapabilities(profile.get("max_input_tokens"), efforts, profile.get("image_inputs"))


def _uses_reasoning(request: ModelRequest) -> bool:
    efforts, effort = request.capabilities.reasoning_efforts, request.options.get("reasoning")
    if efforts is None:
        return effort != "none" and bool(effort or REASONING_MODEL_PATTERN.match(request.spec.model))
    return bool(efforts) and not (effort == "none" and "none" in efforts)


def get_unsupported_sampling_options(request: ModelRequest) -> dict[str, str]:
    if not _uses_reasoning(request):
        return {}
    efforts = request.capabilities.reasoning_efforts
    if efforts and "none" not in efforts:
        reason = "This model always reasons, and then takes no sampling settings."
    else:
        reason = "This model takes sampling settings only with reasoning set to none."
    return dict.fromkeys(("temperature", "top_p", "logprobs"), reason)


def adjust_request(request: ModelRequest) -> None:
    request.add_json_instruction()
    if request.options.get("max_tokens", MIN_OUTPUT_TOKENS) < MIN_OUTPUT_TOKENS:
        request.options["max_tokens"] = MIN_OUTPUT_TOKENS
        request.record_adjustment(
            "max_tokens",
            "max_tokens_raised",
            f"The output limit was raised to {MIN_OUTPUT_TOKENS} tokens, the least that OpenAI accepts.",
        )
    if _uses_reasoning(request):
        request.options["reasoning_summary"] = "auto"


ADAPTER = ProviderAdapter(
    "OpenAI",
    protocol=RESPONSES,
    base_url="https://api.openai.com/v1",
    url_env="OPENAI_BASE_URL",
    key_env="OPENAI_API_KEY",
    excluded_models_pattern=(
        "embed|whisper|tts|audio|realtime|transcribe|image|dall-e|sora|moderation|babbage|davinci|instruct"
    ),
    preferred_model="gpt-6-luna",
    get_capabilities=get_capabilities,
    get_unsupported_options=get_unsupported_sampling_options,
    schema_dialect="strict",
    price_list_id="openai",
    adjust_request=adjust_request,
)
