"""Formats values as Python source. Any string that is not RawCode becomes a string literal."""

from typing import Any

from turnscope.models.protocols.snippet import CallExpression, RawCode

MAX_LINE_LENGTH = 100
INDENT = "    "


def format_value(value: Any, depth: int = 0, prefix_length: int = 0) -> str:
    """Format `value` on one line if it fits after `prefix_length` characters, else with one line for each item."""
    if isinstance(value, RawCode):
        return value
    if isinstance(value, str):
        literal = repr(value)
        return literal if '"' in value or "'" in value else f'"{literal[1:-1]}"'
    if isinstance(value, CallExpression):
        opening_text, closing_text = f"{value.name}(", ")"
        items = [("", argument) for argument in value.args]
        items += [(f"{name}=", argument) for name, argument in value.keywords.items()]
    elif isinstance(value, dict):
        opening_text, closing_text, items = "{", "}", [(f"{format_value(key)}: ", item) for key, item in value.items()]
    elif isinstance(value, list):
        opening_text, closing_text, items = "[", "]", [("", item) for item in value]
    else:
        return repr(value)
    formatted_items = [prefix + format_value(item, depth + 1, len(prefix)) for prefix, item in items]
    line = opening_text + ", ".join(formatted_items) + closing_text
    if not items or ("\n" not in line and len(INDENT) * depth + prefix_length + len(line) < MAX_LINE_LENGTH):
        return line
    item_lines = "".join(f"{INDENT * (depth + 1)}{item},\n" for item in formatted_items)
    return f"{opening_text}\n{item_lines}{INDENT * depth}{closing_text}"


def format_assignment(name: str, value: Any) -> str:
    prefix = f"{name} = "
    return prefix + format_value(value, prefix_length=len(prefix))
