"""Month names and magnitude words of the major languages, from the Unicode CLDR.

`scripts.generate_locale_data` writes the file, because Babel takes half a second to load all these languages.
"""

import json
from functools import cache
from pathlib import Path

LOCALE_DATA_PATH = Path(__file__).with_suffix(".json")


def get_month_numbers() -> dict[str, list[int]]:
    """Return the months that each folded name, without a final period, denotes in any language."""
    return _load_tables()["months"]


def get_magnitudes() -> dict[str, list[int]]:
    """Return the multipliers that each folded word, such as "millionen", denotes in any language."""
    return _load_tables()["magnitudes"]


@cache
def _load_tables() -> dict[str, dict[str, list[int]]]:
    tables: dict[str, dict[str, list[int]]] = json.loads(LOCALE_DATA_PATH.read_bytes())
    return tables
