"""Rewrites a JSON Schema in the keywords that Anthropic or Gemini accepts. Values keep their form.

A constraint that the vendor cannot enforce moves to the description, so validate the reply against the original schema.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

lazy import jsonpointer

from turnscope.json_values import JsonSchema

# Anthropic's limits apply to all the enforced schemas of a request together. It documents 16 unions, but can reject a
# schema with that many as too complex.
ANTHROPIC_MAX_UNIONS = 12
ANTHROPIC_MAX_OPTIONAL_FIELDS = 24
ANTHROPIC_MAX_SCHEMAS = 20

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_COMMON_KEYWORDS = {"type", "title", "description", "properties", "required", "additionalProperties", "items"}
_COMMON_KEYWORDS |= {"anyOf", "$ref", "$defs"}
_IGNORED_KEYWORDS = {"$schema", "$id", "$comment", "discriminator"}
_GEMINI_KEYWORDS = {"format", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
_ANTHROPIC_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")

type _KeywordFilter = Callable[[str, Any], bool]


def convert_to_anthropic_schema(schema: JsonSchema) -> JsonSchema:
    converted_schema = _rewrite_schema(schema, _is_anthropic_keyword)
    for subschema in _iter_subschemas(converted_schema):
        if "properties" in subschema:
            subschema.setdefault("additionalProperties", False)
    return converted_schema


def can_anthropic_enforce(schemas: Sequence[JsonSchema]) -> bool:
    """Return whether Anthropic can compile all of `schemas`, once converted, for one request."""
    converted_schemas = [convert_to_anthropic_schema(schema) for schema in schemas]
    if len(schemas) > ANTHROPIC_MAX_SCHEMAS or any(map(_find_recursive_targets, converted_schemas)):
        return False
    union_count = optional_count = 0
    for subschema in (subschema for schema in converted_schemas for subschema in _iter_subschemas(schema)):
        types = subschema.get("type") or []
        is_open_object = "object" in types and subschema.get("additionalProperties") is not False
        if is_open_object or subschema.keys().isdisjoint(("type", "anyOf", "enum", "$ref")):
            return False
        union_count += "anyOf" in subschema or isinstance(subschema.get("type"), list)
        optional_count += len(subschema.get("properties", {}).keys() - set(subschema.get("required", ())))
    return union_count <= ANTHROPIC_MAX_UNIONS and optional_count <= ANTHROPIC_MAX_OPTIONAL_FIELDS


def flatten_root_combinators(schema: JsonSchema) -> JsonSchema:
    """Return a tool's schema as one object type, since Anthropic rejects anyOf, oneOf and allOf at its root."""
    flat_schema = {keyword: value for keyword, value in schema.items() if keyword not in _COMBINATORS}
    combinators = {keyword: schema[keyword] for keyword in _COMBINATORS if keyword in schema}
    properties = {
        name: child
        for branches in combinators.values()
        for branch in branches
        if isinstance(branch, dict)
        for name, child in branch.get("properties", {}).items()
    }
    flat_schema |= {"type": "object", "properties": properties | schema.get("properties", {})}
    return _describe_constraints(flat_schema, combinators)


def convert_to_gemini_schema(schema: JsonSchema) -> JsonSchema:
    converted_schema = _rewrite_schema(schema, _is_gemini_keyword)
    for subschema in list(_iter_subschemas(converted_schema)):
        if "$ref" in subschema and any(not keyword.startswith("$") for keyword in subschema):
            subschema["anyOf"] = [{"$ref": subschema.pop("$ref")}]  # a $ref can have no siblings
    recursive_targets = _find_recursive_targets(converted_schema)
    for target in recursive_targets.values():  # a cycle must pass through an optional field
        for subschema in _iter_subschemas(target):
            if "required" in subschema:
                properties = subschema.get("properties", {})
                subschema["required"] = [
                    name
                    for name in subschema["required"]
                    if _find_references(properties.get(name, {})).isdisjoint(recursive_targets)
                ]
    return converted_schema


def _is_anthropic_keyword(keyword: str, value: Any) -> bool:
    if keyword == "enum":
        return not any(isinstance(choice, dict | list) for choice in value)
    return (keyword == "format" and value in _ANTHROPIC_FORMATS) or (keyword == "minItems" and value in (0, 1))


def _is_gemini_keyword(keyword: str, value: Any) -> bool:
    if keyword == "enum":
        return all(type(choice) in (str, int, float) for choice in value)
    return keyword in _GEMINI_KEYWORDS


def _rewrite_schema(schema: Any, is_supported: _KeywordFilter) -> JsonSchema:
    """Return a copy of `schema` that has only the common keywords and those that `is_supported` accepts."""
    if not isinstance(schema, dict):
        return {}
    schema = _merge_all_of(schema)
    for keyword, replacement_keyword in (("oneOf", "anyOf"), ("definitions", "$defs")):
        if keyword in schema and replacement_keyword not in schema:
            schema[replacement_keyword] = schema.pop(keyword)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if isinstance(schema.get("items"), list):  # a tuple, before draft 2020-12
        schema["prefixItems"] = schema.pop("items")

    rewritten_schema, unenforced_constraints = dict[str, Any](), dict[str, Any]()
    for keyword, value in schema.items():
        if keyword not in _COMMON_KEYWORDS and not is_supported(keyword, value):
            if keyword not in _IGNORED_KEYWORDS:
                unenforced_constraints[keyword] = value
        elif keyword in ("properties", "$defs"):
            rewritten_schema[keyword] = {name: _rewrite_schema(child, is_supported) for name, child in value.items()}
        elif keyword in ("anyOf", "prefixItems"):
            rewritten_schema[keyword] = [_rewrite_schema(child, is_supported) for child in value]
        elif keyword in ("items", "additionalProperties") and isinstance(value, dict):
            rewritten_schema[keyword] = _rewrite_schema(value, is_supported)
        elif keyword == "$ref":
            rewritten_schema[keyword] = value.replace("#/definitions/", "#/$defs/", 1)
        elif keyword != "required" or isinstance(value, list):  # draft 3 has `"required": true`
            rewritten_schema[keyword] = value
    return _describe_constraints(rewritten_schema, unenforced_constraints)


def _merge_all_of(schema: JsonSchema) -> JsonSchema:
    """Return a copy of `schema` with its allOf merged into it, unless one of several branches is a reference."""
    branches = [branch for branch in schema.get("allOf", ()) if isinstance(branch, dict)]
    if not branches or (len(branches) > 1 and any("$ref" in branch for branch in branches)):
        return dict(schema)
    merged_schema: JsonSchema = {}
    for branch in (*map(_merge_all_of, branches), {name: value for name, value in schema.items() if name != "allOf"}):
        properties = merged_schema.get("properties", {}) | branch.get("properties", {})
        required_names = list(dict.fromkeys([*merged_schema.get("required", ()), *branch.get("required", ())]))
        merged_schema |= branch | {
            name: value for name, value in (("properties", properties), ("required", required_names)) if value
        }
    return merged_schema


def _describe_constraints(schema: JsonSchema, constraints: dict[str, Any]) -> JsonSchema:
    if not constraints:
        return schema
    text = "; ".join(f"{keyword}: {json.dumps(value, ensure_ascii=False)}" for keyword, value in constraints.items())
    return schema | {"description": f"{schema.get('description') or ''} ({text})".lstrip()}


def _iter_subschemas(schema: JsonSchema) -> Iterator[JsonSchema]:
    """Yield a rewritten `schema` and all the schemas inside it, without following references."""
    stack = [schema]
    while stack:
        yield (subschema := stack.pop())
        children = [
            *subschema.get("properties", {}).values(),
            *subschema.get("$defs", {}).values(),
            *subschema.get("anyOf", ()),
            *subschema.get("prefixItems", ()),
            subschema.get("items"),
            subschema.get("additionalProperties"),
        ]
        stack += [child for child in children if isinstance(child, dict)]


def _find_references(schema: JsonSchema) -> set[str]:
    return {subschema["$ref"] for subschema in _iter_subschemas(schema) if "$ref" in subschema}


def _find_recursive_targets(schema: JsonSchema) -> dict[str, JsonSchema]:
    """Return the target of each local reference that is part of a cycle, or leads to one."""
    targets = {
        reference: target
        for reference in _find_references(schema)
        if reference == "#" or reference.startswith("#/")
        if isinstance(target := jsonpointer.resolve_pointer(schema, unquote(reference[1:]), None), dict)
    }
    dependencies = {reference: _find_references(target) for reference, target in targets.items()}
    while acyclic_references := [
        reference for reference in targets if targets.keys().isdisjoint(dependencies[reference])
    ]:
        for reference in acyclic_references:
            del targets[reference]
    return targets
