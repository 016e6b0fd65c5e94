"""Builds the provider adapter that applies a preset's rules to Chat Completions requests."""

import hashlib
import re
from functools import partial

from turnscope.json_values import JsonObject
from turnscope.models.model_request import ModelRequest
from turnscope.models.protocols import CHAT_COMPLETIONS
from turnscope.models.providers import openai_compatible
from turnscope.models.providers.base import ProviderAdapter
from turnscope.models.providers.presets import Preset
from turnscope.models.turn_normalization import normalize_turns, separate_tool_results

ANY_OBJECT_FORMAT = {"type": "json_schema", "json_schema": {"name": "object", "schema": {"type": "object"}}}


def build_adapter(preset: Preset) -> ProviderAdapter:
    return ProviderAdapter(
        preset.title,
        protocol=CHAT_COMPLETIONS,
        base_url=preset.base_url,
        key_env=preset.key_env,
        alternative_key_env=preset.alternative_key_env,
        excluded_models_pattern=preset.excluded_models_pattern,
        get_unsupported_options=partial(_get_unsupported_options, preset),
        structured_output_methods=preset.structured_output_methods,
        unsupported_image_formats=preset.unsupported_image_formats,
        price_list_id=preset.price_list_id,
        error_rules=preset.error_rules,
        adjust_request=partial(_adjust_request, preset),
        adjust_body=partial(_adjust_body, preset),
    )


def _get_unsupported_options(preset: Preset, request: ModelRequest) -> dict[str, str]:
    reasons_by_option: dict[str, str] = {}
    if preset.fixed_sampling_pattern and re.search(preset.fixed_sampling_pattern, request.spec.model):
        reasons_by_option |= dict.fromkeys(("temperature", "top_p"), "This model takes no sampling settings.")
    if not preset.supports_forced_tool_choice and request.options.get("tool_choice") not in ("auto", "none"):
        reasons_by_option["tool_choice"] = f"{preset.title} cannot force a tool call."
    if _must_disable_thinking(preset, request) and request.options.get("reasoning") != "none":
        reasons_by_option["reasoning"] = f"{preset.title} thinks only in a streamed call with no forced tool choice."
    return reasons_by_option


def _must_disable_thinking(preset: Preset, request: ModelRequest) -> bool:
    return bool(preset.thinking_flag_field) and (request.forces_tool_call or not request.options.get("stream", True))


def _adjust_request(preset: Preset, request: ModelRequest) -> None:
    options = request.options
    if not preset.supports_named_tool_choice:
        request.filter_to_named_tool(preset.title)
    openai_compatible.adjust_request(request)
    if not preset.supports_json_mode and options.get("response_format", {}).get("type") == "json_object":
        options["response_format"] = ANY_OBJECT_FORMAT
        request.record_adjustment(
            "response_format",
            "object_schema_substituted",
            f"{preset.title} has no JSON mode, so a schema that allows any object was sent.",
        )
    if preset.requires_strict_turns:
        normalize_turns(request, supports_prefill=False)
        separate_tool_results(request)


def _adjust_body(preset: Preset, request: ModelRequest, body: JsonObject) -> None:
    openai_compatible.adjust_body(request, body)
    for name in preset.removed_fields:
        body.pop(name, None)
    for name, vendor_name in preset.renamed_fields.items():
        if name in body:
            body[vendor_name] = body.pop(name)
    if preset.thinking_flag_field and (effort := body.pop("reasoning_effort", None)):
        body[preset.thinking_flag_field] = effort != "none"
    elif preset.thinking_flag_field and _must_disable_thinking(preset, request):
        body[preset.thinking_flag_field] = False
    if preset.requires_reasoning_content:
        for message in body["messages"]:
            if message.get("tool_calls"):
                message.setdefault("reasoning_content", " ")  # an empty string counts as missing
    if preset.tool_call_id_length:
        _rewrite_call_ids(request, body["messages"], preset.tool_call_id_length)


def _rewrite_call_ids(request: ModelRequest, messages: list[JsonObject], id_length: int) -> None:
    """Replace each tool call id that is not `id_length` letters and digits with a hash of that length."""
    id_fields = [(call, "id") for message in messages for call in message.get("tool_calls", ())]
    id_fields += [(message, "tool_call_id") for message in messages if "tool_call_id" in message]
    valid_id_pattern = re.compile(f"[a-zA-Z0-9]{{{id_length}}}")
    invalid_id_fields = [
        (item, field_name) for item, field_name in id_fields if not valid_id_pattern.fullmatch(item[field_name] or "")
    ]
    for item, field_name in invalid_id_fields:
        item[field_name] = hashlib.sha256(str(item[field_name]).encode(errors="replace")).hexdigest()[:id_length]
    if invalid_id_fields:
        request.record_adjustment(
            "messages",
            "call_ids_rewritten",
            f"Tool call ids were sent as {id_length} characters, as this API requires.",
        )
