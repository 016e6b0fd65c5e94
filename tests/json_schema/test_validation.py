import pytest

from turnscope.errors import UserError
from turnscope.json_schema.validation import (
    ValidationIssue,
    get_validation_errors,
    get_validation_issues,
    validate_schema,
)

BACKTRACKING_PATTERN = "^(a|a)+$"
EXPONENTIAL_DEFINITIONS = {f"d{index}": {"anyOf": [{"$ref": f"#/$defs/d{index + 1}"}] * 2} for index in range(30)} | {
    "d30": {}
}


def build_nested_schema(depth):
    return {"items": build_nested_schema(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("schema", "expected_reason"),
    [
        ([], "must be an object"),
        ({"type": "text"}, "not valid JSON Schema. /type"),
        ({"$ref": "other.json"}, "never read"),
        ({"$ref": "#/$defs/missing"}, "not inside it"),
        ({"$ref": "#/title", "title": "x"}, "not valid JSON Schema"),
        ({"$ref": "#"}, "cycle"),
        ({"$defs": EXPONENTIAL_DEFINITIONS}, "alternatives"),
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": "(a{60000}){60000}"}, "repeats"),
        (build_nested_schema(70), "nested"),
        ({"description": "x" * 600_000}, "characters long"),
    ],
)
def test_unusable_schema_is_rejected_with_the_reason(schema, expected_reason):
    with pytest.raises(UserError, match=expected_reason):
        validate_schema(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"pattern": BACKTRACKING_PATTERN}},
        {"patternProperties": {BACKTRACKING_PATTERN: {}}},
        {"additionalProperties": False, "patternProperties": {BACKTRACKING_PATTERN: {}}},
        {"unevaluatedProperties": False, "patternProperties": {BACKTRACKING_PATTERN: {}}},
    ],
)
def test_catastrophic_backtracking_times_out_as_a_validation_error(schema):
    text = "a" * 60 + "!"
    assert "takes too long" in get_validation_errors({text: text}, schema)[0]


def test_validation_error_is_short_and_includes_the_pointer():
    schema = {"items": {"properties": {"age": {"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 0}]}}}}
    assert get_validation_errors([{"age": -1}], schema) == ["/0/age: -1 is less than the minimum of 0"]
    assert len(get_validation_errors("x" * 10_000, {"type": "number"})[0]) < 100


def test_issue_has_an_escaped_pointer_and_the_failed_keyword():
    [issue] = get_validation_issues({"a/b": {}}, {"properties": {"a/b": {"required": ["c"]}}})
    assert issue == ValidationIssue("/a~1b", "required", "'c' is a required property")
    assert str(issue) == "/a/b: 'c' is a required property"


def test_union_error_comes_from_the_branch_with_the_matching_discriminator():
    schema = {"oneOf": [{"properties": {"kind": {"const": kind}}, "required": [kind]} for kind in ("cat", "dog")]}
    assert get_validation_errors({"kind": "dog"}, schema) == ["'dog' is a required property"]


def test_undeclared_draft_is_detected_from_the_keywords():
    assert get_validation_errors(0, {"minimum": 0, "exclusiveMinimum": True})


def test_multiple_of_uses_exact_decimal_arithmetic():
    assert get_validation_errors(19.99, {"multipleOf": 0.01}) == []
    assert get_validation_errors(19.995, {"multipleOf": 0.01})
