import pytest

from turnscope.json_schema.pointer import format_pointer, parse_pointer, resolve_pointer

DOCUMENT = {"a/b": [{"~c": "text"}]}


def test_keys_with_special_characters_round_trip():
    pointer = format_pointer(["a/b", 0, "~c"])
    assert pointer == "/a~1b/0/~0c"
    assert parse_pointer(pointer) == ["a/b", "0", "~c"]
    assert resolve_pointer(DOCUMENT, pointer) == "text"


@pytest.mark.parametrize("pointer", ["/missing", "/a~1b/1", "/a~1b/-", "/a~1b/-/0", "/a~1b/0/~0c/0", "a", "/~"])
def test_missing_value_or_malformed_pointer_raises_lookup_error(pointer):
    with pytest.raises(LookupError):
        resolve_pointer(DOCUMENT, pointer)


def test_parsing_a_malformed_pointer_raises_value_error():
    with pytest.raises(ValueError, match="not a JSON Pointer"):
        parse_pointer("name")
