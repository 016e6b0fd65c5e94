"""Converts the keyword arguments of Pydantic's `Field(...)` to JSON Schema keywords."""

import ast
from collections.abc import Callable
from typing import Any

from turnscope.json_values import JsonSchema
from turnscope.python_source.parser import create_source_error
from turnscope.python_source.type_mappings import ANNOTATION_KEYWORDS, CONSTRAINT_KEYWORDS, DEPRECATED_OPTIONS

type LiteralEvaluator = Callable[[ast.expr], Any]

# Options that change Pydantic's behaviour, or are read elsewhere, but add nothing to a type.
_IGNORED_OPTIONS = {
    *("default", "default_factory", "alias", "validation_alias", "serialization_alias", "discriminator"),
    *("strict", "frozen", "repr", "exclude", "validate_default", "kw_only", "init", "deprecated", "union_mode"),
}
# Not options of Field, but Pydantic copies them into the schema. Any other unknown option is probably a typo.
_EXTRA_OPTIONS = ("example", "enum", "format", "nullable", "unit", "units", "placeholder")
_DECIMAL_OPTIONS = ("max_digits", "decimal_places")


def apply_field_options(
    schema: JsonSchema, options: dict[str, ast.expr], evaluate_literal: LiteralEvaluator
) -> JsonSchema:
    """Add the keyword arguments of `Field(...)` to `schema`."""
    for option, node in options.items():
        if option in ANNOTATION_KEYWORDS:
            if (annotation_value := evaluate_literal(node)) is not None:
                schema[option] = annotation_value
        elif option in _EXTRA_OPTIONS:
            schema[option] = evaluate_literal(node)
        elif option not in _IGNORED_OPTIONS and option not in ("json_schema_extra", *_DECIMAL_OPTIONS):
            _apply_constraint(schema, DEPRECATED_OPTIONS.get(option, option), node, evaluate_literal)
    _apply_decimal_options(schema, options, evaluate_literal)
    if "json_schema_extra" in options:
        extra_keywords = evaluate_literal(options["json_schema_extra"])
        if not isinstance(extra_keywords, dict):
            raise create_source_error(options["json_schema_extra"], "json_schema_extra should be a dict.")
        schema |= extra_keywords
    return schema


def _apply_decimal_options(
    schema: JsonSchema, options: dict[str, ast.expr], evaluate_literal: LiteralEvaluator
) -> None:
    """Express `decimal_places` as a step, and `max_digits` as bounds on the integer part."""
    limits = {name: evaluate_literal(options[name]) for name in _DECIMAL_OPTIONS if name in options}
    for name, limit in limits.items():
        if not isinstance(limit, int) or not 0 <= limit <= 300:
            raise create_source_error(options[name], f"`{name}` must be an integer from 0 to 300.")
    constraints = {"multiple_of": float(f"1e-{limits['decimal_places']}")} if "decimal_places" in limits else {}
    if "max_digits" in limits:
        bound = 10 ** (limits["max_digits"] - limits.get("decimal_places", 0))
        constraints |= {"gt": -bound, "lt": bound}
    for option, limit in constraints.items():
        if option not in options:
            _apply_constraint(
                schema, option, ast.copy_location(ast.Constant(limit), options[min(limits)]), evaluate_literal
            )


def _apply_constraint(schema: JsonSchema, option: str, node: ast.expr, evaluate_literal: LiteralEvaluator) -> None:
    branches = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else [schema]
    targets = [
        (branch, keyword)
        for branch in branches
        if isinstance(branch, dict) and (keyword := CONSTRAINT_KEYWORDS.get(str(branch.get("type")), {}).get(option))
    ]
    if not targets:
        raise create_source_error(
            node, f"`{option}` is not supported on this type. Remove it, or put it in json_schema_extra."
        )
    if (limit := evaluate_literal(node)) is not None:
        for branch, keyword in targets:
            branch[keyword] = limit
