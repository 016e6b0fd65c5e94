"""Converts a response that follows an adapted schema back to the user's schema."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

from turnscope.json_schema.normalization import ANY_SCHEMA, NormalizedSchema, SchemaVariant
from turnscope.json_schema.validation import get_validation_errors


def is_array_schema(normalized_schema: NormalizedSchema) -> bool:
    return all(variant.type == "array" for variant in normalized_schema.variants)


def is_pair_list(variant: SchemaVariant, normalized_schema: NormalizedSchema) -> bool:
    """Return whether the strict dialect encodes this map as a bare pair list, as it does if no variant is an array."""
    is_map = variant.type == "object" and variant.element_schema is not None and not variant.fields
    return is_map and all(other_variant.type != "array" for other_variant in normalized_schema.variants)


def get_entries_key(variant: SchemaVariant) -> str:
    """Return the field in which the strict dialect encodes an object's undeclared fields as key-value pairs."""
    key = "entries"
    while key in variant.fields:
        key = f"other_{key}"
    return key


def decode_response(response: Any, normalized_schema: NormalizedSchema, is_strict: bool) -> Any:
    """Convert `response` to the user's schema. Nonconforming values are unchanged, so that validation reports them."""
    with suppress(RecursionError):
        return _decode_value(response, normalized_schema, is_strict)
    return response


def _decode_value(response: Any, normalized_schema: NormalizedSchema, is_strict: bool) -> Any:
    if is_strict and isinstance(response, list):
        map_variants = [variant for variant in normalized_schema.variants if is_pair_list(variant, normalized_schema)]
        if map_variants and (entries := _convert_pairs_to_dict(response)) is not None:
            return {
                key: _decode_value(child, map_variants[0].get_child_schema(key), is_strict)
                for key, child in entries.items()
            }
    if is_strict and isinstance(response, dict):
        for variant in normalized_schema.variants:
            key = get_entries_key(variant)
            if variant.type == "object" and variant.element_schema and response.keys() == {*variant.fields, key}:
                entries = _convert_pairs_to_dict(response[key])
                if entries is not None and all(response.get(name) is None for name in entries.keys() - {key}):
                    response = {name: child for name, child in response.items() if name != key} | entries
                    break
    selected_variant = normalized_schema.select_variant(response)
    if selected_variant and isinstance(response, dict):
        return _decode_object(response, selected_variant, is_strict)
    if selected_variant and isinstance(response, list):
        return [_decode_value(item, selected_variant.get_child_schema(0), is_strict) for item in response]
    return int(response) if selected_variant and selected_variant.type == "integer" else response


def _decode_object(response: dict[str, Any], variant: SchemaVariant, is_strict: bool) -> dict[str, Any]:
    decoded_object = {}
    for name, normalized_schema in variant.fields.items():
        is_required = name in variant.required
        # An untyped field accepts null, but there the model's null only means that the field is absent.
        accepts_null = normalized_schema.nullable and (is_required or normalized_schema.variants != ANY_SCHEMA.variants)
        if response.get(name) is not None and not (
            (normalized_schema.nullable or not is_required) and _is_null_placeholder(response[name], normalized_schema)
        ):
            decoded_object[name] = _decode_value(response[name], normalized_schema, is_strict)
        elif name in response and accepts_null:
            decoded_object[name] = None
        elif normalized_schema.defaults and _is_valid_default(normalized_schema.defaults[0], normalized_schema):
            decoded_object[name] = deepcopy(normalized_schema.defaults[0])
        elif is_required and (accepts_null or is_array_schema(normalized_schema)):
            decoded_object[name] = None if accepts_null else []
    extra_fields = {name: child for name, child in response.items() if name not in variant.fields}
    return decoded_object | {
        name: _decode_value(child, variant.get_child_schema(name), is_strict) for name, child in extra_fields.items()
    }


def _is_null_placeholder(response: Any, normalized_schema: NormalizedSchema) -> bool:
    """Return whether `response` is an all-null object that has required fields, which models use to mean "absent"."""
    if not isinstance(response, dict) or not response or any(child not in (None, []) for child in response.values()):
        return False
    variant = normalized_schema.select_variant(response)
    return bool(variant and variant.required - _decode_object(response, variant, False).keys())


def _convert_pairs_to_dict(pairs: Any) -> dict[str, Any] | None:
    """Return `pairs` as a dict, or None if it is not a list of key-value pairs or has conflicting values for a key."""
    if not isinstance(pairs, list):
        return None
    entries: dict[str, Any] = {}
    for pair in pairs:
        if not (isinstance(pair, dict) and pair.keys() == {"key", "value"} and isinstance(pair["key"], str)):
            return None
        if entries.setdefault(pair["key"], pair["value"]) != pair["value"]:
            return None
    return entries


def _is_valid_default(default: Any, normalized_schema: NormalizedSchema) -> bool:
    """Return whether `default` matches its schema. Many schemas have an invalid one, such as null for a string."""
    variant = normalized_schema.select_variant(default)
    if variant is None or (isinstance(default, dict) and variant.required - default.keys()):
        return False
    return not variant.constraints or not get_validation_errors(default, variant.constraints)
