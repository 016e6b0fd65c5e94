"""Anthropic, through the Messages API."""

import asyncio
import functools
import re
from dataclasses import dataclass

lazy from langchain_anthropic.chat_models import (
    _get_default_model_profile,
    _has_always_on_thinking,
    _supports_forced_tool_choice,
)

from turnscope.json_schema import vendor_schemas
from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.protocols import ANTHROPIC_MESSAGES
from turnscope.models.protocols.anthropic_events import THINKING_BLOCK_TYPES
from turnscope.models.protocols.reply_layout import is_generated_by
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.spec import ModelSpec
from turnscope.models.turn_normalization import normalize_turns

MODEL_VERSION_PATTERN = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")
THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384}  # in tokens, for models without adaptive thinking
MIN_THINKING_BUDGET = 1024
DEFAULT_MAX_TOKENS = 32_000  # for a model that has no profile in langchain-anthropic
FALLBACK_MAX_TOKENS = 4096  # the lowest maximum of any Claude model
DEFAULT_EFFORTS = ("low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class ClaudeProfile:
    capabilities: ModelCapabilities
    max_output_tokens: int
    uses_thinking_budget: bool  # as opposed to adaptive thinking
    thinks_by_default: bool
    always_thinks: bool
    supports_sampling: bool
    supports_forced_tool_choice: bool


@functools.lru_cache(maxsize=256)
def _read_profile(model: str) -> ClaudeProfile:
    """Combine LangChain's profile with the version in the name. A name without one is given no defaults."""
    profile = _get_default_model_profile(re.sub(r"-\d{8}$", "", model))
    match = MODEL_VERSION_PATTERN.search(model)
    version = (int(match[1]), int(match[2] or 0)) if match else (4, 6)
    supports_forced_tool_choice = _supports_forced_tool_choice(model)
    # The models that reject a forced tool choice do so because their thinking cannot be disabled.
    always_thinks = _has_always_on_thinking(model) or not supports_forced_tool_choice
    levels = THINKING_BUDGETS if version < (4, 6) else profile.get("reasoning_effort_levels") or DEFAULT_EFFORTS
    efforts = tuple(levels) if always_thinks else ("none", *levels)
    return ClaudeProfile(
        ModelCapabilities(profile.get("max_input_tokens"), efforts, profile.get("image_inputs")),
        profile.get("max_output_tokens") or DEFAULT_MAX_TOKENS,
        uses_thinking_budget=version < (4, 6),
        thinks_by_default=version >= (5, 0),
        always_thinks=always_thinks,
        supports_sampling=version < (4, 7),
        supports_forced_tool_choice=supports_forced_tool_choice,
    )


async def get_capabilities(spec: ModelSpec) -> ModelCapabilities:
    return (await asyncio.to_thread(_read_profile, spec.model)).capabilities  # the first call imports the SDK


def get_unsupported_options(request: ModelRequest) -> dict[str, str]:
    profile, options, reasons_by_option = _read_profile(request.spec.model), request.options, dict[str, str]()
    if not profile.supports_forced_tool_choice and options.get("tool_choice") not in ("auto", "none"):
        reasons_by_option["tool_choice"] = "This model rejects a forced tool choice."
    max_tokens = options.get("max_tokens", profile.max_output_tokens)
    requests_thinking = options.get("reasoning", "none") != "none"
    if request.forces_tool_call and not profile.always_thinks and options.get("reasoning") != "none":
        reasons_by_option["reasoning"] = "Anthropic rejects a forced tool choice while the model thinks."
    elif requests_thinking and profile.uses_thinking_budget and max_tokens <= MIN_THINKING_BUDGET:
        reasons_by_option["reasoning"] = f"This model thinks only if max_tokens is above {MIN_THINKING_BUDGET}."

    if not profile.supports_sampling:
        return reasons_by_option | dict.fromkeys(("temperature", "top_p"), "This model takes no sampling settings.")
    if requests_thinking and "reasoning" not in reasons_by_option:
        reason = "This model takes sampling settings only with reasoning set to none."
        return reasons_by_option | dict.fromkeys(("temperature", "top_p"), reason)
    if options.get("temperature", 0) > 1:
        reasons_by_option["temperature"] = "Anthropic takes a temperature from 0 to 1."
    elif "temperature" in options and "top_p" in options:
        reasons_by_option["top_p"] = "Anthropic takes temperature or top_p, not both."
    return reasons_by_option


def adjust_request(request: ModelRequest) -> None:
    profile, options = _read_profile(request.spec.model), request.options
    # A cache write costs more than plain input, so only a conversation that is being continued is cached.
    if any(is_generated_by(message, request.spec.name) for message in request.messages):
        options["cache_control"] = {"type": "ephemeral"}
    options.setdefault("max_tokens", profile.max_output_tokens)
    _configure_thinking(request, profile)
    is_plain_reply = "thinking" not in options and "response_format" not in options
    normalize_turns(request, supports_prefill=profile.uses_thinking_budget and is_plain_reply)
    enforced_schemas = _configure_response_format(request)
    if "tools" in options:
        _configure_tools(request, enforced_schemas)


def _configure_thinking(request: ModelRequest, profile: ClaudeProfile) -> None:
    options = request.options
    effort = options.pop("reasoning", None)
    if effort is None and request.forces_tool_call and profile.thinks_by_default and not profile.always_thinks:
        effort = "none"
        request.record_adjustment(
            "reasoning", "reasoning_disabled", "Thinking was turned off, since Anthropic rejects a forced tool with it."
        )
    if effort == "none":
        options["thinking"] = {"type": "disabled"}
    elif effort and profile.uses_thinking_budget:
        budget = max(MIN_THINKING_BUDGET, min(THINKING_BUDGETS[effort], options["max_tokens"] // 2))
        options["thinking"] = {"type": "enabled", "budget_tokens": budget}
    elif effort or profile.thinks_by_default:
        options["thinking"] = None if request.forces_tool_call else {"type": "adaptive", "display": "summarized"}
        if effort:
            options["output_config"] = {"effort": effort}


def _configure_response_format(request: ModelRequest) -> list[JsonObject]:
    """Move `response_format` to `output_config`, or else to the system message. Return the schemas to be enforced."""
    options = request.options
    if not (response_format := options.get("response_format")):
        return []
    schema = response_format.get("json_schema", {}).get("schema")
    if schema and vendor_schemas.can_anthropic_enforce([schema]):
        output_format = {"type": "json_schema", "schema": vendor_schemas.convert_to_anthropic_schema(schema)}
        options["output_config"] = options.get("output_config", {}) | {"format": output_format}
        del options["response_format"]
        return [schema]
    if response_format["type"] != "text":
        request.add_json_instruction(force=True)
        cause = "The schema exceeds what Anthropic can enforce" if schema else "Anthropic has no JSON mode"
        request.record_adjustment(
            "response_format", "format_instruction_substituted", f"{cause}, so the system message requests the format."
        )
    del options["response_format"]
    return []


def _configure_tools(request: ModelRequest, enforced_schemas: list[JsonObject]) -> None:
    functions = [dict(tool["function"]) for tool in request.options["tools"]]
    for function in functions:
        function["parameters"] = vendor_schemas.flatten_root_combinators(function.get("parameters") or {})
    strict_functions = [function for function in functions if function.get("strict")]
    schemas = [*enforced_schemas, *(function["parameters"] for function in strict_functions)]
    if vendor_schemas.can_anthropic_enforce(schemas):
        for function in strict_functions:
            function["parameters"] = vendor_schemas.convert_to_anthropic_schema(function["parameters"])
    else:
        for function in strict_functions:
            del function["strict"]
        request.record_adjustment(
            "strict", "strict_mode_removed", "The schemas exceed what Anthropic can enforce, so strict was not sent."
        )
    request.options["tools"] = [{"type": "function", "function": function} for function in functions]


def adjust_body(request: ModelRequest, body: JsonObject) -> None:
    """Disable a thinking budget inside a turn that did not start with thinking, which Anthropic rejects."""
    if body.get("thinking", {}).get("type") != "enabled":
        return
    first_block_type = None  # of the current turn's first assistant message
    for message in body["messages"]:
        block_types = [block["type"] for block in message["content"]] if isinstance(message["content"], list) else []
        if message["role"] == "assistant":
            first_block_type = first_block_type or block_types[0]
        elif "tool_result" not in block_types:
            first_block_type = None
    if first_block_type not in (None, *THINKING_BLOCK_TYPES):
        body["thinking"] = {"type": "disabled"}
        request.record_adjustment(
            "reasoning",
            "reasoning_disabled",
            "Thinking is off until the next user message, since this tool loop did not start with it.",
        )


ADAPTER = ProviderAdapter(
    "Anthropic",
    protocol=ANTHROPIC_MESSAGES,
    base_url="https://api.anthropic.com",
    url_env="ANTHROPIC_BASE_URL",
    key_env="ANTHROPIC_API_KEY",
    preferred_model="claude-sonnet-5-6",
    get_capabilities=get_capabilities,
    get_unsupported_options=get_unsupported_options,
    schema_dialect="strict",
    can_enforce_schema=lambda schema: vendor_schemas.can_anthropic_enforce([schema]),
    fallback_max_tokens=FALLBACK_MAX_TOKENS,
    price_list_id="anthropic",
    adjust_request=adjust_request,
    adjust_body=adjust_body,
)
