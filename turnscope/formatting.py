"""Formatting of numbers, timestamps and text previews. None is formatted as "unknown", never as zero."""

import json
import math
import time

UNKNOWN = "unknown"


def format_duration(seconds: float | None, decimals: int = 1) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.{decimals}f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def format_count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def format_count_with_noun(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_cost(cost: float | None) -> str:
    """Format an estimated cost in US dollars. Pass the result through `escape_markdown` before rendering it."""
    if cost is None:
        return UNKNOWN
    if cost <= 0:
        return "free"
    decimals = 2 if cost >= 0.1 else 1 - math.floor(math.log10(cost))  # two significant digits
    return f"≈${cost:,.{decimals}f}"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def truncate_line(text: str, max_length: int) -> str:
    """Collapse the whitespace at the start of `text`, and truncate it."""
    return truncate_text(" ".join(text[: 4 * max_length].split()), max_length)


def format_json_preview(value: object, max_length: int = 60) -> str:
    return truncate_text(json.dumps(value, ensure_ascii=False, default=str), max_length)


def format_timestamp(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))
