"""Regular expressions from users, with limits on their compiled size and matching time."""

import math
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

lazy import regex
lazy from jsonschema import (
    _keywords,
    _legacy_keywords,
    _utils,
)

from turnscope.errors import UserError
from turnscope.formatting import format_json_preview

MAX_REPETITIONS = 100_000
PATTERN_TIMEOUT_SECONDS = 0.25


def search_with_timeout(pattern: str, text: str) -> Any:
    """Run `re.search`, raising TimeoutError on catastrophic backtracking."""
    try:
        return compile_pattern(pattern).search(text, timeout=PATTERN_TIMEOUT_SECONDS)
    except TimeoutError:
        raise TimeoutError(
            f"The pattern {format_json_preview(pattern)} takes too long on {format_json_preview(text)}. Simplify it."
        ) from None


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    # Compilation unrolls counted repetitions, and the timeout does not apply to it.
    repetitions = [
        (closing_parenthesis, max(int(count), 1))
        for closing_parenthesis, count in regex.findall(r"(\)?)\{(\d{1,20})", pattern)
    ]
    max_count = max((count for closing_parenthesis, count in repetitions if not closing_parenthesis), default=1)
    if (
        max_count * math.prod(count for closing_parenthesis, count in repetitions if closing_parenthesis)
        > MAX_REPETITIONS
    ):
        raise UserError(
            f"The pattern {format_json_preview(pattern)} repeats more than {MAX_REPETITIONS:,} times. Simplify it."
        )
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise UserError(f"The pattern {format_json_preview(pattern)} is not a regular expression: {error}.") from None


@cache
def install_pattern_timeout() -> None:
    """Patch the `re.search` that jsonschema calls for four keywords, since it has no hook for the regex engine."""
    for module in (_keywords, _legacy_keywords, _utils):
        vars(module)["re"] = SimpleNamespace(search=search_with_timeout)
