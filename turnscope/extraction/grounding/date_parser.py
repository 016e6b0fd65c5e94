"""Find the dates and times of day in a text, and convert them to ISO 8601."""

import re
from collections.abc import Collection, Iterator
from itertools import product

import regex

from turnscope.extraction.grounding.locale_data import get_month_numbers
from turnscope.extraction.grounding.number_parser import HAN_NUMBER_REGEX, Span, parse_han_integer

BUDDHIST_ERA_OFFSET = 543  # Thai dates use this era
MIN_BUDDHIST_YEAR = 2400

_DAY_REGEX = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th|er|\.?[o°])?"
_MONTH_REGEX = r"(?P<month>[01]?[0-9])"
_WORD_REGEX = r"[\p{L}\p{M}]{1,20}+(?:\.[\p{L}\p{M}]\b)?"
# Any word matches, and is then looked up. A Vietnamese name ends in a number.
_MONTH_NAME_REGEX = rf"(?<![\p{{L}}\p{{M}}])(?P<month>{_WORD_REGEX})"
_NUMBERED_MONTH_NAME_REGEX = rf"(?P<month>{_WORD_REGEX} [01]?[0-9])"
_YEAR_REGEX = r"(?P<year>[0-9]{4}|[0-9]{2}(?![:.][0-9]))"
_FULL_YEAR_REGEX = r"(?P<year>[0-9]{4})"
_SEPARATOR_REGEX = r"[\s,،./'-]{0,3}"
_CONNECTOR_REGEX = r"(?: day)? \p{L}{1,3} "  # such as "of" or "de"
_INTEGER_REGEX = rf"(?:[0-9]{{1,4}}|{HAN_NUMBER_REGEX})"
_DATE_PATTERNS = [
    regex.compile(rf"(?<![0-9]){pattern}(?![0-9])")
    for pattern in (
        rf"{_FULL_YEAR_REGEX}(?P<separator>[-/.]) ?{_MONTH_REGEX}(?P=separator) ?{_DAY_REGEX}",
        rf"{_DAY_REGEX}(?P<separator>[-/.]) ?{_MONTH_REGEX}(?P=separator) ?{_YEAR_REGEX}",
        rf"{_MONTH_REGEX}(?P<separator>[-/]){_DAY_REGEX}(?P=separator){_YEAR_REGEX}",
        rf"{_FULL_YEAR_REGEX}(?P<month>[01][0-9])(?P<day>[0-3][0-9])",
        rf"{_DAY_REGEX}(?:{_SEPARATOR_REGEX}|{_CONNECTOR_REGEX}){_MONTH_NAME_REGEX}(?:{_SEPARATOR_REGEX}|{_CONNECTOR_REGEX}){_YEAR_REGEX}",
        rf"{_DAY_REGEX} {_NUMBERED_MONTH_NAME_REGEX}(?:, ?| |{_CONNECTOR_REGEX}){_FULL_YEAR_REGEX}",
        rf"{_MONTH_NAME_REGEX}(?:{_SEPARATOR_REGEX}|{_CONNECTOR_REGEX}){_DAY_REGEX}(?![0-9])(?:{_SEPARATOR_REGEX}|{_CONNECTOR_REGEX}){_YEAR_REGEX}",
        rf"{_FULL_YEAR_REGEX}{_SEPARATOR_REGEX}{_MONTH_NAME_REGEX}{_SEPARATOR_REGEX}{_DAY_REGEX}",
        rf"{_MONTH_NAME_REGEX}(?:{_SEPARATOR_REGEX}|{_CONNECTOR_REGEX}){_FULL_YEAR_REGEX}",
    )
] + [
    regex.compile(
        rf"(?<![0-9]|{HAN_NUMBER_REGEX})(?P<year>{_INTEGER_REGEX}) ?[年년] ?(?P<month>{_INTEGER_REGEX}) ?[月월]"
        rf"(?: ?(?P<day>{_INTEGER_REGEX}) ?[日号號일]?)?"
    )
]
_TIME_PATTERNS = [
    re.compile(
        r"(?<![0-9:.午晚])(?<!晚上)(?P<hour>[0-2]?[0-9])(?:[:.h](?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]))?)?(?![0-9])"
        r"(?: ?(?P<meridiem>[ap]\.?m|o'clock|uhr|h)(?![a-z]))?"
    ),
    re.compile(
        rf"(?P<meridiem>[上下中]午|[早晚]上?|凌晨|傍晚)? ?(?P<hour>{_INTEGER_REGEX})(?(meridiem)[点點时時:]|[点點时時])"
        rf"(?P<minute>半|{_INTEGER_REGEX})?(?P<second>)"
    ),
]


def parse_dates(text: str) -> Iterator[tuple[str, Span]]:
    """Yield each date (2024-03-01), month (2024-03) and time (19:30:00) in a folded `text`.

    An ambiguous one, such as 03/05/2018, is yielded once for each interpretation.
    """
    for date_match in (match for pattern in _DATE_PATTERNS for match in pattern.finditer(text, overlapped=True)):
        for year, month in product(_parse_year(date_match["year"]), _parse_month(date_match["month"])):
            yield f"{year:04}-{month:02}", date_match.span()
            if day := date_match.groupdict().get("day"):
                yield f"{year:04}-{month:02}-{parse_han_integer(day):02}", date_match.span()
    for match in (match for pattern in _TIME_PATTERNS for match in pattern.finditer(text)):
        if match["minute"] or match["meridiem"] or not match[0].isascii():
            minute = 30 if match["minute"] == "半" else parse_han_integer(match["minute"] or "0")
            for hour in _convert_to_24_hour(parse_han_integer(match["hour"]), match["meridiem"] or ""):
                yield f"{hour:02}:{minute:02}:00", match.span()
                if match["second"]:
                    yield f"{hour:02}:{minute:02}:{match['second']}", match.span()
    for match in re.finditer(r"\b(?:noon|midday|(midnight))\b", text):
        yield "00:00:00" if match[1] else "12:00:00", match.span()


def _parse_year(numeral: str) -> list[int]:
    year = parse_han_integer(numeral)
    if year >= MIN_BUDDHIST_YEAR:
        return [year, year - BUDDHIST_ERA_OFFSET]
    return [year] if year > 99 else [2000 + year, 1900 + year]


def _parse_month(name: str) -> Collection[int]:
    if re.fullmatch(_INTEGER_REGEX, name):
        return [parse_han_integer(name)]
    return get_month_numbers().get(re.sub(" 0", " ", name), ())


def _convert_to_24_hour(hour: int, meridiem: str) -> list[int]:
    if meridiem.startswith(("p", "下", "晚", "傍")):
        return [hour % 12 + 12]
    if meridiem.startswith(("a", "上", "早", "凌")):
        return [hour % 12]
    return [hour, hour + 12] if meridiem in ("o'clock", "中午") else [hour]
