"""Resolves `$ref` within one schema."""

from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import unquote

from turnscope.errors import UserError
from turnscope.json_schema.pointer import resolve_pointer
from turnscope.json_values import JsonSchema
from turnscope.python_source.annotation_converter import MAX_TYPE_COUNT, MAX_TYPE_DEPTH


def resolve_reference(root_schema: JsonSchema, reference: str) -> Any:
    """Return the target of a `$ref` that is a JSON Pointer fragment, such as `#/$defs/Address`."""
    if reference.startswith("#"):
        with suppress(LookupError):
            return resolve_pointer(root_schema, unquote(reference.removeprefix("#")))
    raise UserError(f"The $ref {reference} is not a JSON Pointer into this schema. Use its JSON form.")


def inline_references(root_schema: JsonSchema, subschema: JsonSchema) -> JsonSchema:
    """Return `subschema` with each reference replaced by its target in `root_schema`."""
    visit_counter = count()

    def expand_value(value: Any, depth: int) -> Any:
        if not isinstance(value, list | dict):
            return value
        if depth > 2 * MAX_TYPE_DEPTH or next(visit_counter) > MAX_TYPE_COUNT:
            raise UserError("This schema is recursive, or too large to inline its references. Use its JSON form.")
        if isinstance(value, list):
            return [expand_value(item, depth + 1) for item in value]
        if isinstance(value.get("$ref"), str):
            target = resolve_reference(root_schema, value["$ref"])
            sibling_keywords = {key: item for key, item in value.items() if key != "$ref"}
            return expand_value(target | sibling_keywords if isinstance(target, dict) else target, depth + 1)
        return {key: expand_value(item, depth + 1) for key, item in value.items()}

    return dict(expand_value(subschema, 0))
