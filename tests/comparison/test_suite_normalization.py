import pytest

from turnscope.comparison.suite import Column
from turnscope.comparison.suite_normalization import normalize_suite
from turnscope.errors import UserError


def test_string_cases_become_objects_and_columns_are_parsed():
    suite_source, columns = normalize_suite(
        {"name": "Sample", "cases": ["a", {"id": "incomplete"}], "columns": ["lab:m"]}
    )
    assert suite_source == {"name": "Sample", "cases": [{"prompt": "a"}, {"id": "incomplete"}]}
    assert columns == [Column(model="lab:m")]


@pytest.mark.parametrize(
    ("suite_source", "invalid_key"),
    [
        ({"cases": "a"}, "cases"),
        ({"cases": [1]}, "cases"),
        ({"cases": [{"vars": ["a"]}]}, "vars"),
        ({"columns": "lab:m"}, "columns"),
    ],
)
def test_a_value_of_the_wrong_type_is_reported_with_its_key(suite_source, invalid_key):
    with pytest.raises(UserError, match=f'"{invalid_key}" must'):
        normalize_suite(suite_source)
