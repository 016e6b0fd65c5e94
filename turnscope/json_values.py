"""Strict JSON parsing, and the types and text cleanup that JSON data needs."""

import itertools
import json
import re
from typing import Any

from pydantic_core import from_json

type JsonObject = dict[str, Any]
type JsonSchema = dict[str, Any]

# Half of the parser's limit, so that a value still loads from inside a stored step or a recording.
MAX_NESTING_DEPTH = 100
_STRING_OR_BRACKET_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])')


class NestingDepthError(ValueError):
    pass


def validate_nesting_depth(text: str) -> None:
    """Raise NestingDepthError if the arrays and objects in the JSON `text` are nested over MAX_NESTING_DEPTH deep."""
    if text.count("[") + text.count("{") > MAX_NESTING_DEPTH:
        brackets = "".join(_STRING_OR_BRACKET_PATTERN.findall(text))
        if (
            max(itertools.accumulate((1 if bracket in "[{" else -1 for bracket in brackets), initial=0))
            > MAX_NESTING_DEPTH
        ):
            raise NestingDepthError(f"it is nested over {MAX_NESTING_DEPTH} levels deep")


def parse_strict_json(text: str) -> Any:
    """Parse JSON with no repairs, or raise ValueError."""
    validate_nesting_depth(text)
    value = from_json(text, allow_inf_nan=False)
    json.dumps(value, allow_nan=False)  # 1e999 parses as infinity
    return value


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()
