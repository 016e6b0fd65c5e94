"""Validates users' JSON Schemas, and values against them. Remote references are never fetched."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any

lazy from jsonschema import (
    Draft4Validator,
    Draft7Validator,
    Draft202012Validator,
    ValidationError,
)
lazy from jsonschema.validators import extend
lazy from referencing import Registry
lazy from referencing.exceptions import Unresolvable
lazy from referencing.jsonschema import specification_with

from turnscope.errors import UserError
from turnscope.formatting import format_json_preview
from turnscope.json_schema.formats import validate_format
from turnscope.json_schema.patterns import compile_pattern, install_pattern_timeout
from turnscope.json_schema.pointer import format_pointer, parse_pointer
from turnscope.json_values import JsonSchema

MAX_SCHEMA_CHARACTERS = 500_000
MAX_DEPTH = 64
MAX_BRANCHES = 10_000
MAX_ISSUES = 10
MAX_ISSUE_CHARACTERS = 300

_IN_PLACE_KEYWORDS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_CHILD_KEYWORDS = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "definitions", "$defs"),
)
_MAPPING_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "definitions", "$defs"}


@dataclass(frozen=True)
class ValidationIssue:
    """One violation of a schema. `str(issue)` is the line that users and models are shown.

    `pointer` locates the invalid value (for `required`, the object that lacks the property). `keyword` is the JSON
    Schema keyword that failed, or None if there is none: a `false` schema, or validation that could not complete.
    """

    pointer: str
    keyword: str | None
    message: str

    def __str__(self) -> str:
        # Keys are shown unescaped, as they appear in the value.
        location = "".join(f"/{key}" for key in parse_pointer(self.pointer))
        return (f"{location}: {self.message}" if location else self.message)[:MAX_ISSUE_CHARACTERS]


def validate_schema(schema: Any) -> None:
    """Raise UserError, with the reason, unless values can be validated against `schema`."""
    _get_validator(_serialize_schema(schema))


def get_validation_issues(value: Any, schema: Any) -> list[ValidationIssue]:
    """Return up to MAX_ISSUES distinct violations of `schema` by `value`. The list is empty if `value` is valid."""
    validator = _get_validator(_serialize_schema(schema))
    try:
        issues = map(_build_issue, islice(validator.iter_errors(value), MAX_ISSUES))
        return list({str(issue): issue for issue in issues}.values())
    except TimeoutError as error:
        return [ValidationIssue("", None, str(error))]
    except RecursionError:
        return [ValidationIssue("", None, "The value is nested too deeply to check.")]


def get_validation_errors(value: Any, schema: Any) -> list[str]:
    """Return the result of `get_validation_issues` as display text, one line for each issue."""
    return [str(issue) for issue in get_validation_issues(value, schema)]


def resolve_references(schema: JsonSchema) -> dict[int, Any]:
    """Return the target of each `$ref`, keyed by the `id()` of the subschema that contains it."""
    return {
        id(subschema): target
        for subschema, target in _iter_subschemas(schema, _detect_draft(schema))
        if target is not None
    }


def _serialize_schema(schema: Any) -> str:
    if not isinstance(schema, dict):
        raise UserError('A JSON Schema must be an object, such as {"type": "object", "properties": {}}.')
    try:
        schema_json = json.dumps(schema, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise UserError(f"The schema is not plain JSON: {error}.") from None
    if len(schema_json) > MAX_SCHEMA_CHARACTERS:
        raise UserError(f"The schema is over {MAX_SCHEMA_CHARACTERS:,} characters long. Keep only the fields you need.")
    return schema_json


@lru_cache(maxsize=128)
def _get_validator(schema_json: str) -> Any:
    install_pattern_timeout()
    schema = json.loads(schema_json)
    if get_nesting_depth(schema) > MAX_DEPTH:
        raise UserError(f"The schema is nested over {MAX_DEPTH} levels deep. Flatten it.")
    draft = _detect_draft(schema)
    subschemas = list(_iter_subschemas(schema, draft))
    reference_targets = {id(subschema): target for subschema, target in subschemas}
    branch_counts: dict[int, int] = {}
    for subschema, _ in subschemas:
        _count_branches(subschema, reference_targets, branch_counts, 0)
        for pattern in [subschema.get("pattern", ""), *subschema.get("patternProperties", ())]:
            compile_pattern(pattern)
        # jsonschema would replace the extended validator with its default one on reaching this keyword.
        subschema.pop("$schema", None)
    keyword_validators = {"multipleOf": _validate_multiple_of, "format": validate_format}
    return extend(draft, keyword_validators)(schema, registry=Registry())  # type: ignore[no-untyped-call]


def get_nesting_depth(value: Any) -> int:
    """Return the number of nested list and object levels in a JSON value."""
    depth, containers = 0, [value]
    while containers := [item for item in containers if isinstance(item, dict | list)]:
        depth += 1
        containers = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _detect_draft(schema: JsonSchema) -> Any:
    """Return the validator class of the declared draft or, if none is recognized, of the newest draft that matches."""
    drafts_by_name = {"draft-04": Draft4Validator, "draft-06": Draft7Validator, "draft-07": Draft7Validator}
    declared_drafts = [draft for name, draft in drafts_by_name.items() if name in str(schema.get("$schema"))]
    schema_errors = []
    for draft in declared_drafts or [Draft202012Validator, Draft7Validator, Draft4Validator]:
        if (schema_error := _get_metaschema_error(schema, draft)) is None:
            return draft
        schema_errors.append(schema_error)
    raise UserError(f"The schema is not valid JSON Schema. {schema_errors[0]}")


def _get_metaschema_error(schema: Any, draft: Any) -> ValidationIssue | None:
    return next(map(_build_issue, draft(draft.META_SCHEMA).iter_errors(schema)), None)


def _iter_subschemas(schema: JsonSchema, draft: Any) -> Iterator[tuple[JsonSchema, Any]]:
    """Yield each subschema once, with the target of its `$ref` or None."""

    specification = specification_with(draft.META_SCHEMA["$schema"])
    registry: Any = Registry()
    stack = [(schema, registry.resolver_with_root(specification.create_resource(schema)))]
    reference_targets: list[tuple[Any, Any]] = []
    visited_ids = set()
    while stack or reference_targets:
        is_reference_target = not stack
        subschema, resolver = (stack or reference_targets).pop()
        if id(subschema) in visited_ids or isinstance(subschema, bool):
            continue
        visited_ids.add(id(subschema))
        # A reference can point to a location that the metaschema did not validate.
        if is_reference_target and (schema_error := _get_metaschema_error(subschema, draft)):
            raise UserError(f"A $ref in the schema points at something that is not valid JSON Schema. {schema_error}")
        target = None
        if "$ref" in subschema:
            try:
                resolved_reference = resolver.lookup(subschema["$ref"])
            except Unresolvable, ValueError, TypeError, AttributeError:
                raise UserError(
                    f"The schema refers to {format_json_preview(subschema['$ref'])}, which is not inside it. "
                    "External files and URLs are never read: copy the referenced schema into $defs."
                ) from None
            target = resolved_reference.contents
            reference_targets.append((target, resolved_reference.resolver))
        yield subschema, target
        for child in _iter_children(subschema, _IN_PLACE_KEYWORDS + _CHILD_KEYWORDS):
            stack.append((child, resolver.in_subresource(specification.create_resource(child))))


def _iter_children(subschema: JsonSchema, keywords: tuple[str, ...]) -> Iterator[JsonSchema]:
    for keyword in keywords:
        value = subschema.get(keyword)
        if keyword in _MAPPING_KEYWORDS and isinstance(value, dict):
            value = list(value.values())
        yield from (child for child in (value if isinstance(value, list) else [value]) if isinstance(child, dict))


def _count_branches(
    subschema: Any, reference_targets: dict[int, Any], branch_counts: dict[int, int], depth: int
) -> int:
    """Count the subschemas that apply to one value. References can make the count infinite or exponential."""
    if not isinstance(subschema, dict):
        return 0
    if depth > MAX_DEPTH:
        raise UserError("The schema's references form a cycle that reaches no field. Remove the circular $ref.")
    if id(subschema) not in branch_counts:
        branches = [reference_targets.get(id(subschema)), *_iter_children(subschema, _IN_PLACE_KEYWORDS)]
        branch_counts[id(subschema)] = 1 + sum(
            _count_branches(branch, reference_targets, branch_counts, depth + 1) for branch in branches
        )
    if branch_counts[id(subschema)] > MAX_BRANCHES:
        raise UserError(f"The schema has over {MAX_BRANCHES:,} alternatives for one value. Simplify its unions.")
    return branch_counts[id(subschema)]


def _validate_multiple_of(validator: Any, divisor: float, value: Any, _: Any) -> Iterator[Exception]:
    """Validate `multipleOf` with exact fractions, because in floating point 19.99 is not a multiple of 0.01."""

    if validator.is_type(value, "number") and (
        not abs(value) < math.inf or Fraction(str(value)) % Fraction(str(divisor))
    ):
        yield ValidationError(f"{value!r} is not a multiple of {divisor}")


def _build_issue(error: Any) -> ValidationIssue:
    """Convert a jsonschema error. For a union, use the first error of the branch that matches most closely."""
    while error.context:
        errors_by_branch: dict[Any, list[Any]] = {}
        for branch_error in error.context:
            errors_by_branch.setdefault(next(iter(branch_error.relative_schema_path), None), []).append(branch_error)
        error = min(errors_by_branch.values(), key=_score_branch_errors)[0]
    message = error.message.replace(repr(error.instance), format_json_preview(error.instance), 1)
    return ValidationIssue(format_pointer(error.absolute_path), error.validator, message)


def _score_branch_errors(errors: list[Any]) -> tuple[bool, bool, int]:
    """Rank a union branch, closest match first: by type mismatch, then discriminator mismatch, then error count."""
    has_type_mismatch = any(error.validator == "type" and not error.relative_path for error in errors)
    return has_type_mismatch, any(error.validator in ("const", "enum") for error in errors), len(errors)
