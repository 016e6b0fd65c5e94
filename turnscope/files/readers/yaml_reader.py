"""Read YAML as JSON values, in which `no`, `007`, `12:30` and `2024-03-01` remain strings."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import yaml

from turnscope.errors import UserError
from turnscope.files.readers.json_reader import MAX_DEPTH_MESSAGE, validate_unique_keys
from turnscope.files.readers.limits import MAX_DEPTH, MAX_FILE_BYTES, check_limit
from turnscope.files.readers.text_decoding import decode_text, strip_code_fence
from turnscope.json_schema.validation import get_nesting_depth

type TextPredicate = Callable[[tuple[str | int, ...]], bool]

MAX_EXPANDED_VALUES = 1_000_000

_LINE_BREAK_PATTERN = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
# YAML reads this as a comment, although in `Issue #42` it is part of the text.
_AMBIGUOUS_COMMENT_PATTERN = re.compile(r"[ \t]+(#[^\s#].*)")

_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


@dataclass(frozen=True)
class _Scalar:
    """A number, boolean or null, or any unquoted scalar before an ambiguous comment, and its source text."""

    value: Any
    text: str
    ambiguous_comment: str
    line_number: int


class _JsonCompatibleLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$")) for tag, pattern in _SCALAR_PATTERNS.items()]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._lines = _LINE_BREAK_PATTERN.split(text)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        validate_unique_keys([str(key.value) for key, _ in node.value])
        return super().construct_mapping(node, deep)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        comment_match = None
        if isinstance(node, yaml.ScalarNode) and not node.style and node.end_mark.line < len(self._lines):
            comment_match = _AMBIGUOUS_COMMENT_PATTERN.match(self._lines[node.end_mark.line], node.end_mark.column)
        if comment_match or value is None or isinstance(value, int | float):
            return _Scalar(value, node.value, comment_match[1] if comment_match else "", node.end_mark.line + 1)
        return value


def read_yaml(data: bytes, encoding: str | None, is_text_path: TextPredicate = lambda _path: False) -> Any:
    """Return the JSON value of `data`. Where `is_text_path`, a scalar such as 3.10 keeps its spelling as a string."""
    text = strip_code_fence(decode_text(data, encoding))
    try:
        _check_expanded_size(text)
        values = [
            value for value in yaml.load_all(text, _JsonCompatibleLoader) if getattr(value, "value", value) is not None
        ]
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"It is not valid YAML: {reason}.") from None
    if get_nesting_depth(values) - 1 > MAX_DEPTH:
        raise UserError(MAX_DEPTH_MESSAGE)
    return _convert_to_json(values[0] if len(values) == 1 else values, (), is_text_path)


def _convert_to_json(value: Any, path: tuple[str | int, ...], is_text_path: TextPredicate) -> Any:
    """Return a copy of `value` in which each alias is separate and every key is a string."""
    match value:
        case dict():
            items = ((key.text if isinstance(key, _Scalar) else str(key), child) for key, child in value.items())
            return {key: _convert_to_json(child, (*path, key), is_text_path) for key, child in items}
        case list() | tuple():
            return [_convert_to_json(child, (*path, index), is_text_path) for index, child in enumerate(value)]
        case _Scalar() if value.ambiguous_comment and is_text_path(path):
            raise UserError(
                f"Line {value.line_number}: YAML reads “{value.ambiguous_comment[:60]}” as a comment, which leaves "
                f"the value “{value.text[-60:]}”{'' if value.text else ' empty'}. "
                "Put the whole value in quotes or, if it is a comment, add a space after the #."
            )
        case _Scalar():
            is_lossless = json.dumps(value.value) == value.text or (value.value is None and value.text)
            return value.value if is_lossless or not is_text_path(path) else value.text
    return str(value)


def _check_expanded_size(text: str) -> None:
    """Raise UserError, without constructing values, if `text` is too deep or too large with its aliases expanded."""
    sizes_by_anchor: dict[str | None, tuple[int, int]] = {}
    open_collections: list[tuple[str | None, int, int]] = []
    value_count = character_count = 0
    for event in yaml.parse(text, _JsonCompatibleLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count, character_count))
            value_count += 1
            if len(open_collections) > MAX_DEPTH:
                raise UserError(MAX_DEPTH_MESSAGE)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = open_collections.pop()
            sizes_by_anchor[anchor] = (value_count - values_before, character_count - characters_before)
        elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.ScalarEvent):
                sizes_by_anchor[event.anchor] = (1, len(event.value))
            elif event.anchor not in sizes_by_anchor:
                raise UserError(f"The alias *{event.anchor} does not refer to a preceding, complete anchor. Quote it.")
            value_count, character_count = (
                value_count + sizes_by_anchor[event.anchor][0],
                character_count + sizes_by_anchor[event.anchor][1],
            )
        check_limit(value_count, MAX_EXPANDED_VALUES, "values with its aliases expanded")
        check_limit(character_count, MAX_FILE_BYTES, "characters with its aliases expanded")
