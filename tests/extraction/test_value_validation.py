import pytest

from turnscope.extraction.value_validation import get_value_errors

TAGS_SCHEMA = {"type": "array", "items": {"type": "string"}, "minItems": 2}
PERSON_SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "tags": TAGS_SCHEMA, "a/b": {"anyOf": [TAGS_SCHEMA, {"type": "null"}]}},
    "required": ["name"],
}


@pytest.mark.parametrize("values", [{}, {"name": "Ada", "tags": []}, {"name": "Ada", "a/b": []}])
def test_missing_property_or_empty_list_is_not_a_value_error(values):
    assert get_value_errors(values, PERSON_SCHEMA) == []


@pytest.mark.parametrize("values", [{"name": 7}, {"tags": ["x"]}, {"a/b": ["x"]}])
def test_wrong_type_or_short_list_is_a_value_error(values):
    assert len(get_value_errors(values, PERSON_SCHEMA)) == 1
