"""Adapts a user's JSON Schema to a provider's dialect, with converters between the two forms of a value."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnscope.errors import UserError
from turnscope.json_schema.dialects import STRICT_LIMITS, Dialect, get_enforceable_value
from turnscope.json_schema.normalization import MAX_TOTAL_VARIANTS, NormalizedSchema, SchemaVariant, normalize_schema
from turnscope.json_schema.response_adapter import decode_response, get_entries_key, is_array_schema, is_pair_list
from turnscope.json_values import JsonSchema

_NULL_SCHEMA = {"type": "null"}
# A small model extracts more when every field is required. Above this field count, the nulls cost too many tokens.
MAX_REQUIRED_FIELDS = 40
MAX_INLINE_DEPTH = 50


@dataclass(frozen=True)
class AdaptedSchema:
    """The schema to send to the provider, with converters for values.

    `decode_response` converts a parsed response to the user's schema. It never raises, so validate its result.
    `encode_example` converts a value of the user's schema to the response form, for a few-shot example.
    """

    schema: JsonSchema
    decode_response: Callable[[Any], Any]
    encode_example: Callable[[Any], Any]


def adapt_schema(schema: JsonSchema, dialect: Dialect) -> AdaptedSchema:
    """Adapt `schema` to `dialect`. Raise UserError, with the reason, if the dialect cannot represent it."""
    normalized_schema = normalize_schema(schema)
    if not normalized_schema.non_null_variants:
        raise UserError(
            "No value can match this schema, because its constraints contradict each other. Check its types."
        )
    builder, first_variant = _RequestSchemaBuilder(dialect), normalized_schema.non_null_variants[0]
    is_strict = dialect == "strict"
    if len(normalized_schema.non_null_variants) == 1 and first_variant.fields:
        request_schema = _add_description(
            builder.build_variant(first_variant, normalized_schema, 0), normalized_schema.description
        )
        return AdaptedSchema(
            builder.finalize_schema(request_schema),
            lambda response: decode_response(response, normalized_schema, is_strict),
            lambda values: _encode_value(values, normalized_schema, is_strict),
        )

    wrapper_key = "items" if is_array_schema(normalized_schema) else "value"

    def unwrap_response(response: Any) -> Any:
        if (
            isinstance(response, dict)
            and response.keys() <= {wrapper_key}
            and (response or not normalized_schema.select_variant(response))
        ):
            response = response.get(wrapper_key)
        return (
            []
            if response is None and is_array_schema(normalized_schema)
            else decode_response(response, normalized_schema, is_strict)
        )

    request_schema = builder.finalize_schema(
        build_closed_object({wrapper_key: builder.build_field(normalized_schema, True, 1)}, [wrapper_key])
    )
    return AdaptedSchema(
        request_schema,
        unwrap_response,
        lambda values: {wrapper_key: _encode_value(values, normalized_schema, is_strict)},
    )


def _encode_value(value: Any, normalized_schema: NormalizedSchema, is_strict: bool) -> Any:
    variant = normalized_schema.select_variant(value)
    if variant and isinstance(value, list):
        return [_encode_value(item, variant.get_child_schema(0), is_strict) for item in value]
    if not variant or not isinstance(value, dict):
        return value
    encoded_fields = {
        name: _encode_value(child, variant.get_child_schema(name), is_strict) for name, child in value.items()
    }
    extra_fields = {name: child for name, child in encoded_fields.items() if name not in variant.fields}
    if not is_strict:
        # A grammar expects the required fields first.
        required_fields = {
            name: encoded_fields.get(name, [] if is_array_schema(variant.fields[name]) else None)
            for name in _get_required_fields(variant)
        }
        return (
            required_fields
            | {name: encoded_fields[name] for name in variant.fields if encoded_fields.get(name) not in (None, [])}
            | extra_fields
        )
    pairs = [{"key": name, "value": child} for name, child in extra_fields.items()]
    if is_pair_list(variant, normalized_schema):
        return pairs
    declared_fields = {name: encoded_fields.get(name) for name, child in variant.fields.items() if child.variants}
    return declared_fields | {get_entries_key(variant): pairs} if variant.element_schema else declared_fields


class _RequestSchemaBuilder:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.is_strict = dialect == "strict"
        self.ancestors: set[SchemaVariant] = set()
        self.definition_names: dict[SchemaVariant, str] = {}
        self.definitions: dict[str, JsonSchema] = {}
        self.variant_count = 0

    def finalize_schema(self, request_schema: JsonSchema) -> JsonSchema:
        request_schema = request_schema | {"$defs": self.definitions} if self.definitions else request_schema
        if self.is_strict:
            sizes: Counter[str] = Counter()
            _measure_schema(request_schema, sizes, 0)
            for unit, limit in STRICT_LIMITS.items():
                if sizes[unit] > limit:
                    raise UserError(
                        f"The schema has {sizes[unit]:,} {unit}, and this provider's native schema mode allows at most "
                        f"{limit:,}. Make it smaller, or use tool calling or JSON mode."
                    )
        return request_schema

    def build_field(self, normalized_schema: NormalizedSchema, is_required: bool, depth: int) -> JsonSchema:
        """Build a field's schema, allowing null wherever the model would otherwise have to invent a value."""
        constraints = normalized_schema.variants[0].constraints
        is_discriminator = (
            is_required and len(normalized_schema.variants) == 1 and len(constraints.get("enum", ())) == 1
        )
        can_be_empty = (
            is_array_schema(normalized_schema)
            and not constraints.get("minItems")
            and (is_required or not self.is_strict)
        )
        return self.build_value(normalized_schema, depth, nullable=not (is_discriminator or can_be_empty))

    def build_value(self, normalized_schema: NormalizedSchema, depth: int, *, nullable: bool = False) -> JsonSchema:
        branches = [
            self.build_inline_or_reference(variant, normalized_schema, depth)
            for variant in normalized_schema.non_null_variants
        ]
        branches = list({json.dumps(branch): branch for branch in branches}.values()) if len(branches) > 1 else branches
        if nullable or normalized_schema.nullable or not branches:
            branches.append(dict(_NULL_SCHEMA))
        # OpenAI allows nothing beside a $ref, not even a description.
        is_single_branch = len(branches) == 1 and not ("$ref" in branches[0] and normalized_schema.description)
        return _add_description(branches[0] if is_single_branch else {"anyOf": branches}, normalized_schema.description)

    def build_inline_or_reference(
        self, variant: SchemaVariant, normalized_schema: NormalizedSchema, depth: int
    ) -> JsonSchema:
        """Inline `variant`, which small models follow best, or return a `$ref` if it is recursive."""
        if variant in self.ancestors:
            self.definition_names.setdefault(variant, f"part{len(self.definition_names) + 1}")
        elif variant not in self.definition_names:
            self.ancestors.add(variant)
            request_schema = self.build_variant(variant, normalized_schema, depth)
            self.ancestors.remove(variant)
            if variant not in self.definition_names:
                return request_schema
            self.definitions[self.definition_names[variant]] = request_schema
        return {"$ref": f"#/$defs/{self.definition_names[variant]}"}

    def build_variant(self, variant: SchemaVariant, normalized_schema: NormalizedSchema, depth: int) -> JsonSchema:
        self.variant_count += 1
        if self.variant_count > MAX_TOTAL_VARIANTS or depth > MAX_INLINE_DEPTH:
            raise UserError("The schema is too large once its references are inlined. Keep only what you need.")
        request_schema: JsonSchema = {"type": variant.type}
        if variant.type == "array":
            request_schema["items"] = self.build_value(variant.get_child_schema(0), depth + 1)
        elif variant.type == "object":
            request_schema = self.build_object(variant, normalized_schema, depth + 1)
        unenforced_constraints = [f"keys match {pattern}" for pattern in variant.key_patterns]
        for keyword, value in variant.constraints.items():
            if (enforceable_value := get_enforceable_value(self.dialect, variant.type, keyword, value)) is None:
                unenforced_constraints.append(f"{keyword}: {value}")
            else:
                request_schema[keyword] = enforceable_value
        return _add_description(
            request_schema,
            variant.description,
            f"({'; '.join(unenforced_constraints)})" if unenforced_constraints else "",
        )

    def build_object(self, variant: SchemaVariant, normalized_schema: NormalizedSchema, depth: int) -> JsonSchema:
        fields = {name: child for name, child in variant.fields.items() if child.variants}
        properties = {name: self.build_field(child, name in variant.required, depth) for name, child in fields.items()}
        if not self.is_strict:
            additional_properties = self.build_value(variant.element_schema, depth) if variant.element_schema else False
            return build_closed_object(properties, _get_required_fields(variant)) | {
                "additionalProperties": additional_properties
            }
        if variant.element_schema:
            pair_schema = build_closed_object(
                {"key": {"type": "string"}, "value": self.build_value(variant.element_schema, depth)}, ["key", "value"]
            )
            pair_list_schema = {"type": "array", "items": pair_schema}
            if is_pair_list(variant, normalized_schema):
                return pair_list_schema
            properties[get_entries_key(variant)] = _add_description(
                pair_list_schema, "Any other fields." if properties else ""
            )
        return build_closed_object(properties, list(properties))


def _get_required_fields(variant: SchemaVariant) -> list[str]:
    """Return the fields that a response must include. An omitted field means null or an empty list."""
    if len(variant.fields) <= MAX_REQUIRED_FIELDS:
        return [name for name, child in variant.fields.items() if child.variants]
    required_fields = {name: child for name, child in variant.fields.items() if name in variant.required}
    return [name for name, child in required_fields.items() if not (child.nullable or is_array_schema(child))]


def build_closed_object(properties: dict[str, JsonSchema], required_names: list[str]) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": required_names, "additionalProperties": False}


def _add_description(request_schema: JsonSchema, *texts: str) -> JsonSchema:
    description = " ".join(filter(None, [*texts, request_schema.get("description")]))
    return request_schema | {"description": description} if description else request_schema


def _measure_schema(request_schema: JsonSchema, sizes: Counter[str], depth: int) -> None:
    fields, enum_values = request_schema.get("properties", {}), request_schema.get("enum", ())
    depth += request_schema.get("type") == "object"
    sizes["levels of nested objects"] = max(depth, sizes["levels of nested objects"])
    sizes["fields"] += len(fields)
    sizes["choices"] += len(enum_values)
    sizes["characters in names"] += sum(len(str(name)) for name in [*fields, *enum_values])
    for subschema in filter(None, [*fields.values(), *request_schema.get("anyOf", ()), request_schema.get("items")]):
        _measure_schema(subschema, sizes, depth)
    for definition in request_schema.get("$defs", {}).values():
        _measure_schema(definition, sizes, 0)
