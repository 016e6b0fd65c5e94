"""Normalizes a JSON Schema into the variants that each value can take, resolving `$ref`, `allOf` and unions.

A normalized schema may accept more values than the original (it ignores `not`, for example), so always validate too.
"""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any

from turnscope.errors import UserError
from turnscope.json_schema.validation import resolve_references, validate_schema
from turnscope.json_values import JsonSchema

MAX_VARIANTS_PER_VALUE = 1_000
MAX_TOTAL_VARIANTS = 20_000

_CONSTRAINT_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties"),
}
_TYPE_IMPLYING_KEYWORDS = {
    "object": ("properties", "additionalProperties", "patternProperties", "required"),
    "array": ("items", "prefixItems", "minItems"),
    "string": _CONSTRAINT_KEYWORDS["string"],
    "number": _CONSTRAINT_KEYWORDS["number"],
}
_JSON_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@dataclass(eq=False)
class SchemaVariant:
    """One JSON type that a value can have, with its constraints.

    `element_schema` applies to an array's items, or to an object's undeclared fields.
    """

    type: str
    constraints: dict[str, Any] = field(default_factory=dict)
    description: str = ""
    fields: dict[str, NormalizedSchema] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    element_schema: NormalizedSchema | None = None
    key_patterns: tuple[str, ...] = ()

    def get_child_schema(self, key: str | int) -> NormalizedSchema:
        return (self.fields.get(key) if isinstance(key, str) else None) or self.element_schema or ANY_SCHEMA

    def accepts_value(self, value: Any) -> bool:
        type_name = get_json_type(value)
        has_matching_type = type_name == self.type or (type_name, self.type) == ("integer", "number")
        return has_matching_type and value in self.constraints.get("enum", [value])


@dataclass(eq=False)
class NormalizedSchema:
    """The variants that a value can take. A recursive schema produces cyclic references between instances."""

    variants: list[SchemaVariant] = field(default_factory=list)
    description: str = ""
    defaults: list[Any] = field(default_factory=list)
    is_judgement: bool = False

    @property
    def nullable(self) -> bool:
        return any(variant.type == "null" for variant in self.variants)

    @property
    def non_null_variants(self) -> list[SchemaVariant]:
        return [variant for variant in self.variants if variant.type != "null"]

    def select_variant(self, value: Any) -> SchemaVariant | None:
        candidates = [variant for variant in self.variants if variant.accepts_value(value)]
        if len(candidates) > 1 and isinstance(value, dict):
            return min(candidates, key=lambda variant: _score_mismatch(variant, value))
        if len(candidates) > 1 and isinstance(value, list) and value:
            return min(candidates, key=lambda variant: variant.get_child_schema(0).select_variant(value[0]) is None)
        return candidates[0] if candidates else None


ANY_SCHEMA = NormalizedSchema([SchemaVariant(type_name) for type_name in ("string", "number", "boolean", "null")])
ANY_SCHEMA.variants += [
    SchemaVariant("array", element_schema=ANY_SCHEMA),
    SchemaVariant("object", element_schema=ANY_SCHEMA),
]


def get_json_type(value: Any) -> str:
    return "integer" if isinstance(value, float) and value.is_integer() else _JSON_TYPES.get(type(value), "string")


def normalize_schema(schema: JsonSchema) -> NormalizedSchema:
    """Normalize `schema`. Raise UserError if it is invalid or exceeds the size limits."""
    validate_schema(schema)
    return _normalize_serialized_schema(json.dumps(schema))


@lru_cache(maxsize=32)
def _normalize_serialized_schema(schema_json: str) -> NormalizedSchema:
    schema = json.loads(schema_json)
    try:
        return _SchemaNormalizer(resolve_references(schema)).normalize([schema])
    except RecursionError:
        raise UserError("The schema's references are nested too deeply. Flatten it.") from None


def _score_mismatch(variant: SchemaVariant, value: dict[str, Any]) -> tuple[int, int, int]:
    non_null_fields = {key: field_value for key, field_value in value.items() if field_value is not None}
    mistyped_count = sum(
        not isinstance(field_value, list | dict)
        and not any(
            field_variant.accepts_value(field_value) for field_variant in variant.get_child_schema(key).variants
        )
        for key, field_value in non_null_fields.items()
    )
    return mistyped_count, len(value.keys() - variant.fields.keys()), len(variant.required - non_null_fields.keys())


class _SchemaNormalizer:
    def __init__(self, reference_targets: dict[int, Any]) -> None:
        self.reference_targets = reference_targets
        self.cache: dict[frozenset[int], NormalizedSchema] = {}
        self.unions: dict[tuple[int, ...], JsonSchema] = {}
        self.variant_count = 0

    def normalize(self, schemas: list[Any]) -> NormalizedSchema:
        """Return the normalized schema of a value that must match all of `schemas`."""
        key = frozenset(map(id, schemas))
        if key in self.cache:
            return self.cache[key]
        alternatives = self.expand_alternatives(schemas)
        common_subschemas = _find_common_subschemas(alternatives)
        normalized_schema = self.cache[key] = NormalizedSchema(
            description=_join_descriptions(common_subschemas),
            defaults=[subschema["default"] for subschema in common_subschemas if "default" in subschema],
            is_judgement=any(
                subschema.get("x-judgement") is True for alternative in alternatives for subschema in alternative
            ),
        )
        for alternative in alternatives:
            variant_description = _join_descriptions(
                [
                    subschema
                    for subschema in alternative
                    if not any(subschema is common_subschema for common_subschema in common_subschemas)
                ]
            )
            type_names = _get_allowed_types(alternative)
            normalized_schema.variants += (
                ANY_SCHEMA.variants
                if type_names is None
                else [self.build_variant(type_name, alternative, variant_description) for type_name in type_names]
            )
        return normalized_schema

    def expand_alternatives(self, schemas: list[Any]) -> list[list[JsonSchema]]:
        """Return `schemas` in disjunctive normal form: each alternative lists the subschemas that apply together."""
        alternatives: list[list[JsonSchema]] = [[]]
        for schema in schemas:
            if schema is False or (isinstance(schema, dict) and schema.get("not") in ({}, True)):
                return []
            if not isinstance(schema, dict):
                continue
            factors = [
                [[schema]],
                self.expand_alternatives([self.reference_targets.get(id(schema)), *schema.get("allOf", ())]),
            ]
            for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
                factors.append(
                    [alternative for branch in branches for alternative in self.expand_alternatives([branch])]
                )
            for factor in factors:
                if len(alternatives) * len(factor) > MAX_VARIANTS_PER_VALUE:
                    raise UserError(
                        f"The schema has over {MAX_VARIANTS_PER_VALUE:,} variants for one value. Simplify its unions."
                    )
                alternatives = [alternative + extension for alternative in alternatives for extension in factor]
        return alternatives

    def build_variant(self, type_name: str, subschemas: list[JsonSchema], description: str) -> SchemaVariant:
        self.variant_count += 1
        if self.variant_count > MAX_TOTAL_VARIANTS:
            raise UserError(f"The schema has over {MAX_TOTAL_VARIANTS:,} subschemas. Keep only the fields you need.")
        variant = SchemaVariant(type_name, _collect_constraints(type_name, subschemas), description)
        if type_name == "array":
            prefix_items = [
                subschema[key]
                for subschema in subschemas
                for key in ("prefixItems", "items")
                if type(subschema.get(key)) is list
            ]
            item_schemas = [subschema["items"] for subschema in subschemas if isinstance(subschema.get("items"), dict)]
            variant.element_schema = (
                self.normalize_union([*prefix_items[0], *item_schemas])
                if prefix_items
                else self.normalize(item_schemas)
            )
        elif type_name == "object":
            self.add_fields(variant, subschemas)
        return variant

    def normalize_union(self, schemas: list[Any]) -> NormalizedSchema:
        # The union must stay alive, because its id() becomes a key of `cache`.
        union = self.unions.setdefault(tuple(map(id, schemas)), {"anyOf": schemas})
        return self.normalize([union])

    def add_fields(self, variant: SchemaVariant, subschemas: list[JsonSchema]) -> None:
        schemas_by_field: dict[str, list[Any]] = {}
        for subschema in subschemas:
            for name, schema in subschema.get("properties", {}).items():
                schemas_by_field.setdefault(name, []).append(schema)
        for subschema in subschemas:
            dependent_schemas = [
                *subschema.get("dependentSchemas", {}).values(),
                *subschema.get("dependencies", {}).values(),
            ]
            for conditional_schema in [subschema.get("then"), subschema.get("else"), *dependent_schemas]:
                for branch in chain.from_iterable(self.expand_alternatives([conditional_schema])):
                    for name, schema in branch.get("properties", {}).items():
                        schemas_by_field.setdefault(name, [schema])
        required_names = [name for subschema in subschemas for name in subschema.get("required", ())]
        schemas_by_pattern = {
            pattern: child
            for subschema in subschemas
            for pattern, child in subschema.get("patternProperties", {}).items()
        }
        additional_schemas = [
            subschema["additionalProperties"] for subschema in subschemas if "additionalProperties" in subschema
        ]
        element_schemas = [
            *schemas_by_pattern.values(),
            *(schema for schema in additional_schemas if isinstance(schema, dict) and schema),
        ]
        if element_schemas or (not schemas_by_field and False not in additional_schemas):
            variant.element_schema = self.normalize_union(element_schemas) if element_schemas else ANY_SCHEMA
        closed_subschemas = [
            subschema
            for subschema in subschemas
            if subschema.get("additionalProperties") is False and not schemas_by_pattern
        ]
        for name in dict.fromkeys([*schemas_by_field, *required_names]):
            is_allowed = all(name in subschema.get("properties", ()) for subschema in closed_subschemas)
            if is_allowed and False not in schemas_by_field.get(name, ()):
                variant.fields[name] = (
                    self.normalize(schemas_by_field[name])
                    if name in schemas_by_field
                    else variant.get_child_schema(name)
                )
        variant.required, variant.key_patterns = frozenset(required_names), tuple(schemas_by_pattern)


def _find_common_subschemas(alternatives: list[list[JsonSchema]]) -> list[JsonSchema]:
    """Return the subschemas that occur, by identity, in every alternative."""
    if not alternatives:
        return []
    common_ids = set.intersection(*(set(map(id, alternative)) for alternative in alternatives))
    return [subschema for subschema in alternatives[0] if id(subschema) in common_ids]


def _join_descriptions(subschemas: list[JsonSchema]) -> str:
    return " ".join(dict.fromkeys(subschema["description"] for subschema in subschemas if subschema.get("description")))


def _get_enum_values(subschemas: list[JsonSchema]) -> list[Any] | None:
    enums = [
        [subschema["const"]] if "const" in subschema else subschema["enum"]
        for subschema in subschemas
        if {"const", "enum"} & subschema.keys()
    ]
    return (
        [enum_value for enum_value in enums[0] if all(enum_value in other_enum for other_enum in enums[1:])]
        if enums
        else None
    )


def _get_allowed_types(subschemas: list[JsonSchema]) -> list[str] | None:
    """Return the JSON types that all `subschemas` allow or imply, or None if they do not restrict the type."""
    type_lists = [
        [subschema["type"]] if isinstance(subschema["type"], str) else subschema["type"]
        for subschema in subschemas
        if "type" in subschema
    ]
    if (enum_values := _get_enum_values(subschemas)) is not None:
        type_lists.insert(0, list(map(get_json_type, enum_values)))
    if not type_lists:
        for type_name, keywords in _TYPE_IMPLYING_KEYWORDS.items():
            if any(keyword in subschema for subschema in subschemas for keyword in keywords):
                return [type_name]
        return None
    declared_types = dict.fromkeys(type_name for type_names in type_lists for type_name in type_names)
    allowed_types = [
        type_name
        for type_name in declared_types
        if all(
            type_name in type_names or (type_name == "integer" and "number" in type_names) for type_names in type_lists
        )
    ]
    return [type_name for type_name in allowed_types if type_name != "integer" or "number" not in allowed_types]


def _collect_constraints(type_name: str, subschemas: list[JsonSchema]) -> dict[str, Any]:
    if (enum_values := _get_enum_values(subschemas)) is not None and type_name not in ("null", "array", "object"):
        return {
            "enum": [enum_value for enum_value in enum_values if SchemaVariant(type_name).accepts_value(enum_value)]
        }
    keywords = _CONSTRAINT_KEYWORDS.get("number" if type_name == "integer" else type_name, ())
    constraints = {key: subschema[key] for subschema in reversed(subschemas) for key in keywords if key in subschema}
    for bound, exclusive_bound in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        # Draft 4 marks a bound as exclusive with a separate boolean keyword.
        if (
            isinstance(constraints.get(exclusive_bound), bool)
            and constraints.pop(exclusive_bound)
            and bound in constraints
        ):
            constraints[exclusive_bound] = constraints.pop(bound)
    return constraints
