"""The JSON Schema constraints that each dialect can enforce. The others are added to the field's description."""

import re
from typing import Any, Literal

type Dialect = Literal["strict", "grammar"]

STRICT_LIMITS = {"levels of nested objects": 10, "fields": 5_000, "choices": 1_000, "characters in names": 120_000}
# A grammar has one rule for each repetition, and llama.cpp rejects a few thousand rules.
MAX_GRAMMAR_REPETITIONS = 256

_GRAMMAR_FORMATS = {"date", "time", "date-time", "uuid"}
_STRICT_FORMATS = _GRAMMAR_FORMATS | {"duration", "email", "hostname", "ipv4", "ipv6"}
_UNSUPPORTED_REGEX_SYNTAX_PATTERN = re.compile(r"\(\?[^:]|\\[1-9bBpPkAZz]")
# Anchored, and unable to match a quotation mark or a backslash, which would end the JSON string early.
_CHARACTER_ATOM_REGEX = r"(?:\[(?:[a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d|[\w .:/@+])++-?\]|[\w :/@-]|\\\.)"
_QUANTIFIER_REGEX = r"(?:[*+?]|\{\d\d?(?:,\d?\d?)?\})?"
_GRAMMAR_SAFE_PATTERN = re.compile(rf"\^(?:{_CHARACTER_ATOM_REGEX}{_QUANTIFIER_REGEX})++\$", re.ASCII)


def get_enforceable_value(dialect: Dialect, json_type: str, keyword: str, value: Any) -> Any:
    """Return `value` in the form that `dialect` accepts for `keyword`, or None if the dialect cannot enforce it."""
    if keyword in ("uniqueItems", "minProperties", "maxProperties"):
        return None
    if keyword == "format":
        return value if value in (_STRICT_FORMATS if dialect == "strict" else _GRAMMAR_FORMATS) else None
    if dialect == "strict":
        return None if keyword == "pattern" and _UNSUPPORTED_REGEX_SYNTAX_PATTERN.search(value) else value
    if keyword == "pattern":
        expanded_pattern = value.replace(r"\d", "[0-9]")
        return expanded_pattern if _GRAMMAR_SAFE_PATTERN.fullmatch(expanded_pattern) else None
    if keyword.endswith(("Length", "Items")):
        return value if value <= MAX_GRAMMAR_REPETITIONS else None
    if keyword == "enum":
        return value
    is_int32_bound = keyword != "multipleOf" and type(value) is int and abs(value) < 2**31
    return value if json_type == "integer" and is_int32_bound else None
