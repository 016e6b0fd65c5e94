"""Writes the month names and magnitude words that grounding uses, from the Unicode CLDR data in Babel.

python -m scripts.generate_locale_data
"""

import datetime
import json
from collections import defaultdict
from collections.abc import Iterator

from babel import Locale
from babel.dates import format_date

from turnscope.extraction.grounding.locale_data import LOCALE_DATA_PATH
from turnscope.extraction.grounding.text_folding import fold_text

LANGUAGES = (
    *("en", "ar", "bg", "bn", "cs", "da", "de", "el", "es", "fa", "fi", "fr", "he", "hi", "hu", "id", "it"),
    *("ko", "ms", "nb", "nl", "pl", "pt", "ro", "ru", "sv", "sw", "ta", "th", "tr", "uk", "ur", "vi"),
)


def collect_month_numbers() -> dict[str, set[int]]:
    """Return the months that each folded name, without a final period, denotes in any of `LANGUAGES`."""
    month_numbers = defaultdict(set, {"sept": {9}})
    for locale in map(Locale, LANGUAGES):
        for month, name in _iter_month_names(locale):
            month_numbers[fold_text(name).rstrip(".")].add(month)
    return dict(month_numbers)


def collect_magnitudes() -> dict[str, set[int]]:
    """Return the multipliers that each folded word, such as "millionen", denotes in any of `LANGUAGES`."""
    magnitudes = defaultdict(set)
    for locale in map(Locale, LANGUAGES):
        for width in ("long", "short"):
            for patterns in locale.compact_decimal_formats[width].values():
                for threshold, pattern in patterns.items():
                    word = fold_text(pattern.suffix[0]).strip(" .'")
                    # A short Latin abbreviation, such as "t" or "mi", is also a unit.
                    if word and "0" in pattern.pattern and (len(word) > 2 or not word.isascii()):
                        magnitudes[word].add(int(threshold) // 10 ** (pattern.int_prec[0] - 1))
    return dict(magnitudes)


def _iter_month_names(locale: Locale) -> Iterator[tuple[int, str]]:
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            yield from locale.months[context][width].items()
    for month, name in locale.months["format"]["wide"].items():
        # In a full date, some languages attach a preposition to the name.
        words = format_date(datetime.date(2000, month, 1), "long", locale).split()
        yield from ((month, word.rstrip(",،")) for word in words if name in word)


if __name__ == "__main__":
    tables = {"months": collect_month_numbers(), "magnitudes": collect_magnitudes()}
    json_text = json.dumps(tables, default=sorted, ensure_ascii=False, sort_keys=True)
    LOCALE_DATA_PATH.write_text(json_text.replace("], ", "],\n") + "\n", encoding="utf-8")
