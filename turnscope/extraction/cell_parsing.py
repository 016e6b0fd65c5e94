"""Parse a cell as a person types it: 1,070.70, €12,50, 4 March 2026, 7:30 pm or yes."""

import re
from decimal import Decimal

lazy import regex
lazy from babel.numbers import is_currency

from turnscope.extraction.grounding.date_parser import parse_dates
from turnscope.extraction.grounding.number_parser import parse_numbers
from turnscope.extraction.grounding.text_folding import fold_text
from turnscope.json_schema.formats import matches_format
from turnscope.json_schema.normalization import SchemaVariant

MAX_CELL_CHARACTERS = 100
_BOOLEANS_BY_TEXT = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DATE_PATTERN, _TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d\d:\d\d:\d\d")


def parse_typed_cell(cell: str, variant: SchemaVariant) -> str | float | bool | None:
    """Return the value of type `variant` that `cell` denotes, or None unless it denotes exactly one."""
    if len(cell) > MAX_CELL_CHARACTERS:
        return None
    text, format_name = fold_text(cell).strip(), variant.constraints.get("format")
    if variant.type in ("number", "integer"):
        return _parse_number(text)
    if variant.type == "boolean":
        return _BOOLEANS_BY_TEXT.get(text)
    if variant.type != "string" or not format_name:
        return None
    if matches_format(cell.strip(), format_name):
        return cell.strip()
    patterns = {"date": [_DATE_PATTERN], "time": [_TIME_PATTERN], "date-time": [_DATE_PATTERN, _TIME_PATTERN]}.get(
        format_name
    )
    return _parse_date_or_time(text, patterns) if patterns else None


def _parse_number(text: str) -> float | None:
    text = regex.sub(r"(?:^[a-z]{1,2})?\p{Sc} ?|^\+|\b[a-z]{3}\b ?", _remove_currency, text).strip()
    if parentheses_match := re.fullmatch(r"\((.+)\)", text):
        text = f"-{parentheses_match[1]}"
    numbers = {number for number, span in parse_numbers(text) if span == (0, len(text))}
    if text.endswith("%") or len(numbers) != 1:  # 15% could be stored as 15 or as 0.15
        return None
    number: Decimal = numbers.pop()
    return int(number) if number == number.to_integral_value() else float(number)


def _remove_currency(match: regex.Match[str]) -> str:
    """Return "" for a symbol or a currency code, and any other word unchanged."""
    word = match[0].strip()
    return match[0] if word.isalpha() and not is_currency(word.upper()) else ""


def _parse_date_or_time(text: str, patterns: list[re.Pattern[str]]) -> str | None:
    """Return the one date or time for each of `patterns`, joined by "T", if they account for every digit in `text`."""
    parts, uncovered_offsets = [], {offset for offset, character in enumerate(text) if character.isalnum()}
    for pattern in patterns:
        matches = [
            (value, span)
            for value, span in parse_dates(text)
            if pattern.fullmatch(value) and matches_format(value, "date" if pattern is _DATE_PATTERN else "time")
            if span[0] in uncovered_offsets
        ]
        values = {value for value, _ in matches}
        if pattern is _TIME_PATTERN and len({value[:5] for value in values}) == 1:
            values = {max(values)}  # the one with the seconds
        if len(values) != 1:
            return None
        parts.append(values.pop())
        uncovered_offsets -= {offset for _, span in matches for offset in range(*span)}
    # Remaining text, such as a time zone, could change the value. A connector such as "at" or "T" cannot.
    last_offset = max(span[1] for _, span in matches)
    has_remainder = any(text[offset].isdigit() or offset >= last_offset for offset in uncovered_offsets)
    return None if has_remainder else "T".join(parts)
