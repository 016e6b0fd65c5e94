"""Fold a text for matching, without changing its offsets."""

import re
import unicodedata
from functools import cache

# The Chinese comma separates two numbers; it is never a decimal or thousands separator.
_FOLDING_OVERRIDES = {"，": ";", "−": "-", "–": "-", "‑": "-", "İ": "i", "⁄": "/", "⁻": "⁻", "٫": ".", "٬": ","}
_FOLDING_OVERRIDES |= {"‒": "-", "‐": "-", "≦": "≤", "⩽": "≤", "≧": "≥", "⩾": "≥"}
# The notation of the document readers and of Markdown, or a combining long stroke. A longer run of tildes is a rule.
_STRUCK_TEXT_PATTERN = re.compile(r"(?<!~)(?:~~(?![\s~])(?:(?!~~)[^\n\t])+(?<!\s)~~)+|.\u0336")


def mask_struck_text(text: str) -> str:
    """Replace each character of struck-through text with a space."""
    return (
        _STRUCK_TEXT_PATTERN.sub(lambda match: " " * len(match[0]), text) if "~~" in text or "\u0336" in text else text
    )


def fold_text(text: str) -> str:
    """Convert to lowercase, half width and ASCII digits, character by character."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


@cache
def _fold_character(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    folded_character = _FOLDING_OVERRIDES.get(character) or unicodedata.normalize("NFKC", character).lower()
    is_other_number = unicodedata.category(character) == "No"
    return folded_character if len(folded_character) == 1 and not is_other_number else character
