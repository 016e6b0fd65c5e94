"""Drops or replaces a default that Turnscope chose by itself, once a server has rejected it.

A default is identified by the name of a setting, the name of a schema method, or a dotted path in the request body.
"""

import hashlib
import json
import re
from collections.abc import Set
from typing import Any

from turnscope.json_values import JsonObject, JsonSchema
from turnscope.models import structured_output
from turnscope.models.adjustments import SCHEMA_METHOD_REPLACED
from turnscope.models.model_request import ModelRequest
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.reply_layout import is_generated_by
from turnscope.models.providers import get_adapter
from turnscope.models.rejection_cache import REJECTION_CACHE
from turnscope.models.spec import SCHEMA_METHOD, ModelSpec

# For each default, a pattern that matches the error messages that reject it.
SETTING_PATTERNS = {"temperature": "temperature|sampling param", "max_tokens": r"max_?\w*tokens|num_predict"}
REQUIRED_MAX_TOKENS = "required_max_tokens"  # the limit that an adapter adds because its API requires one
REASONING_STATE = "reasoning_state"  # the signed or encrypted reasoning of earlier replies, which is sent back
REASONING_STATE_PATTERN = r"signature|thinking\W* block|encrypted.content.{0,200}(verified|decrypted)"
JSON_MODE_PATTERN = r"response.?format|text\.format|json.?(object|mode)|mime.?type"
METHOD_PATTERNS = {
    "json_schema": f"{JSON_MODE_PATTERN}|output_config|schema|structured.?output|grammar|guided",
    "function_calling": "tool|function|schema",
    "json_mode": JSON_MODE_PATTERN,
}
BODY_FIELD_PATTERNS = {
    "reasoning.summary": "summar",
    "include": r"encrypted.content|\binclude\b",
    "stream_options": "stream_options|include_usage",
    "thinking.display": "display",
    "cache_control": "cache_control",
    "generationConfig.thinkingConfig.includeThoughts": "include_?thoughts|thinking",
    "enable_thinking": "enable_thinking",
}
# For a body field's path, the setting whose presence means that the user requested the field.
USER_SETTINGS_BY_PATH = {"enable_thinking": "reasoning", "include": "logprobs"}
# Matches an error that rejects one specific schema, and not the schema method.
SCHEMA_SPECIFIC_PATTERN = re.compile(
    r"invalid (json )?schema|too (complex|many|large)|exceed|keyword|propert", re.IGNORECASE
)
METHOD_TITLES = {
    "json_schema": "a native schema",
    "function_calling": "a forced tool call",
    "json_mode": "JSON mode",
    None: "an instruction in the system message",
}


class AutomaticDefaults:
    """The defaults of one call. Each request calls `adjust_request` and then `adjust_body`."""

    def __init__(self, spec: ModelSpec, step: ModelStep) -> None:
        self._spec, self._cache = spec, REJECTION_CACHE.get()
        self._model_key, self._schema_key = _build_cache_keys(spec, step)
        self._rejected_names: set[str] = set()
        if self._cache:
            self._rejected_names.update(*map(self._cache.get_rejected_names, (self._model_key, self._schema_key)))
        self._pending_cache_keys_by_name: dict[str, str] = {}
        # An option of the call itself, such as the limit that a spending cap sets, is never a default.
        self._default_setting_names = spec.automatic_options - step.options.keys()
        self._sent_patterns: dict[str, str] = {}  # the rejection pattern of each default in the latest request
        self._extra_body = json.loads(spec.settings.extra_body or "{}")

    def adjust_request(self, request: ModelRequest) -> None:
        self._sent_patterns = {}
        for name, pattern in SETTING_PATTERNS.items():
            if name not in self._default_setting_names or name not in request.options:
                continue
            if name in self._rejected_names:
                _record_removal(request, name, request.options.pop(name))
            else:
                self._sent_patterns[name] = pattern
        self._adjust_required_max_tokens(request)
        self._adjust_reasoning_state(request)
        if SCHEMA_METHOD in self._spec.automatic_options and (
            method := _replace_schema_method(request, self._rejected_names)
        ):
            self._sent_patterns[method] = METHOD_PATTERNS[method]

    def _adjust_required_max_tokens(self, request: ModelRequest) -> None:
        fallback_limit = get_adapter(self._spec.provider).fallback_max_tokens
        if not fallback_limit or "max_tokens" in request.options or "max_tokens" in self._extra_body:
            return
        if REQUIRED_MAX_TOKENS not in self._rejected_names:
            self._sent_patterns[REQUIRED_MAX_TOKENS] = SETTING_PATTERNS["max_tokens"]
            return
        request.options["max_tokens"] = fallback_limit
        message = f"This model rejects Turnscope's default max_tokens, so {fallback_limit} was sent."
        request.record_adjustment("max_tokens", "default_replaced", message)

    def _adjust_reasoning_state(self, request: ModelRequest) -> None:
        if REASONING_STATE in self._rejected_names:
            request.messages = [message.model_copy(update={"response_metadata": {}}) for message in request.messages]
            description = "The server rejected the signed reasoning of an earlier reply, so none was sent back."
            request.record_adjustment("messages", "rejected_reasoning_removed", description)
        elif any(is_generated_by(message, self._spec.name) for message in request.messages):
            self._sent_patterns[REASONING_STATE] = REASONING_STATE_PATTERN

    def adjust_body(self, request: ModelRequest, body: JsonObject) -> None:
        for path, pattern in BODY_FIELD_PATTERNS.items():
            parent, name = _find_parent(body, path)
            is_user_setting = USER_SETTINGS_BY_PATH.get(path) in request.options
            if name not in parent or name in _find_parent(self._extra_body, path)[0] or is_user_setting:
                continue
            if path not in self._rejected_names:
                self._sent_patterns[path] = pattern
                continue
            _record_removal(request, path, parent.pop(name))
            if not parent:
                _remove_empty_objects(body, path)

    def reject_named_default(self, error_text: str) -> bool:
        """Mark the default that `error_text` names first as rejected. Return False if it names none."""
        offsets = {
            name: match.start()
            for name, pattern in self._sent_patterns.items()
            if (match := re.search(pattern, error_text, re.IGNORECASE))
        }
        if not offsets:
            return False
        name = min(offsets, key=offsets.__getitem__)
        self._rejected_names.add(name)
        if name != REASONING_STATE:  # that rejection concerns one conversation, not the model
            is_schema_specific = name in METHOD_PATTERNS and SCHEMA_SPECIFIC_PATTERN.search(error_text)
            self._pending_cache_keys_by_name[name] = self._schema_key if is_schema_specific else self._model_key
        return True

    def cache_rejections(self) -> None:
        """Apply the rejections to later calls. Call it once the server has accepted the request without them."""
        if self._cache:
            for name, key in self._pending_cache_keys_by_name.items():
                self._cache.add_rejection(key, name)


def _build_cache_keys(spec: ModelSpec, step: ModelStep) -> tuple[str, str]:
    """Return the key of the rejections that apply to the model, and of those that apply only to this call's schemas."""
    provider = spec.provider
    # The cache keys are stored, so only the last four characters of the API key are hashed.
    account_identity = provider.base_url, provider.api_version, provider.organization, provider.key[-4:]
    schemas = step.options.get("response_format"), step.options.get("tools")
    # A model may reject a default only while it reasons, or a response format only together with tools.
    model_identity = spec.name, account_identity, spec.is_completion, spec.settings.reasoning, all(schemas)
    return _hash_value(model_identity), _hash_value((model_identity, schemas))


def _hash_value(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()


def _record_removal(request: ModelRequest, name: str, value: object) -> None:
    message = f"This model rejects Turnscope's default {name} = {json.dumps(value)}, so it was not sent."
    request.record_adjustment(name, "default_removed", message)


def _find_parent(body: JsonObject, path: str) -> tuple[JsonObject, str]:
    """Return the object that would hold the field at the dotted `path`, or an empty one, and the field's name."""
    *parent_names, name = path.split(".")
    for parent_name in parent_names:
        body = child if isinstance(child := body.get(parent_name), dict) else {}
    return body, name


def _remove_empty_objects(body: JsonObject, path: str) -> None:
    while path := path.rpartition(".")[0]:
        parent, name = _find_parent(body, path)
        if not parent[name]:
            del parent[name]


def _replace_schema_method(request: ModelRequest, rejected_names: Set[str]) -> str | None:
    """Switch `request` to the first schema method that is not in `rejected_names`, and return that method."""
    method, schema, is_strict = _parse_schema_options(request.options)
    if method not in rejected_names:
        return method
    methods = get_adapter(request.spec.provider).structured_output_methods
    if method != "function_calling" and request.options.get("tools"):  # a forced call would replace the caller's tools
        rejected_names = {*rejected_names, "function_calling"}
    candidate_methods = [name for name in methods if name not in rejected_names and (schema or name == "json_mode")]
    replacement_method = next(iter(candidate_methods), None)
    if method == "function_calling":
        del request.options["tools"], request.options["tool_choice"]
    if replacement_method in ("json_mode", None):
        request.options |= structured_output.build_options("json_schema", schema)
        request.add_json_instruction(force=True)
    request.options.pop("response_format", None)
    if replacement_method:
        request.options |= structured_output.build_options(replacement_method, schema, is_strict)
    message = f"This model rejects {METHOD_TITLES[method]}, so {METHOD_TITLES[replacement_method]} was used."
    request.record_adjustment("response_format", SCHEMA_METHOD_REPLACED, message)
    return replacement_method


def _parse_schema_options(options: dict[str, Any]) -> tuple[str | None, JsonSchema, bool]:
    """Return the method, schema and strict flag from which `structured_output.build_options` built `options`."""
    match options:
        case {"response_format": {"json_schema": definition}}:
            return "json_schema", definition["schema"], bool(definition.get("strict"))
        case {"response_format": {"type": "json_object"}}:
            return "json_mode", {}, False
        case {"tools": [{"function": {"name": structured_output.SCHEMA_NAME} as function}], "tool_choice": _}:
            return "function_calling", function["parameters"], bool(function.get("strict"))
    return None, {}, False
