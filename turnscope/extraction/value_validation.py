"""Distinguish values that a text does not state from values that violate the schema."""

from typing import Any

from turnscope.json_schema.pointer import resolve_pointer
from turnscope.json_schema.validation import ValidationIssue, get_validation_issues
from turnscope.json_values import JsonSchema


def is_missing_value(issue: ValidationIssue, values: Any) -> bool:
    """Return whether `issue` only reports that `values` lacks a required property, or has an empty required list."""
    if issue.keyword == "minItems":
        return not resolve_pointer(values, issue.pointer)
    return issue.keyword == "required"


def count_filled_values(value: Any) -> int:
    """Return the number of scalars in `value` that are neither null nor an empty string."""
    if isinstance(value, dict | list):
        return sum(map(count_filled_values, value.values() if isinstance(value, dict) else value))
    return value not in (None, "")


def get_value_errors(values: Any, schema: JsonSchema) -> list[str]:
    """Return the validation errors of `values`, except those that only report a missing value."""
    return [str(issue) for issue in get_validation_issues(values, schema) if not is_missing_value(issue, values)]
