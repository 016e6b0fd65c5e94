"""Find the numbers in a text, written in digits, English words or Chinese characters."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal

import regex

from turnscope.extraction.grounding.locale_data import get_magnitudes

type Span = tuple[int, int]  # (start, end) character offsets

_CARDINALS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORD_VALUES = {
    **{word: value for value, word in enumerate(_CARDINALS)},
    **{word: value for value, word in enumerate(_ORDINALS, 1)},
    **{word: 10 * value for value, word in enumerate(_TENS, 2)},
    **{"once": 1, "twice": 2, "single": 1, "couple": 2, "pair": 2},
}
_SCALE_WORDS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_HAN_DIGITS = {
    **{
        character: value
        for characters in ("零一二三四五六七八九", "〇壹贰叁肆伍陆柒捌玖")
        for value, character in enumerate(characters)
    },
    **dict.fromkeys("两兩俩", 2),
}
_HAN_SCALES = {
    character: 10**power
    for power, characters in ((1, "十拾"), (2, "百佰"), (3, "千仟"), (4, "万萬"), (8, "亿億"))
    for character in characters
}
_SUFFIX_MULTIPLIERS: dict[str, int | Decimal] = {
    **_SCALE_WORDS,
    **_HAN_SCALES,
    **{"百万": 10**6, "千万": 10**7, "万亿": 10**12, "k": 10**3, "m": 10**6, "mn": 10**6, "bn": 10**9, "b": 10**9},
    **{"lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7},
    **dict.fromkeys(("%", "percent", "per cent"), Decimal("0.01")),
}
HAN_NUMBER_REGEX = f"[{''.join(_HAN_DIGITS | _HAN_SCALES)}]{{1,30}}"

_DIGITS_PATTERN = re.compile(r"(?:(?<![\w.])\.)?[0-9]+(?:[.,'’][0-9]+)*(?:e[-+]?[0-9]{1,2}\b)?")
# The first group is not the end of a date, a time or a decimal.
_SPACE_GROUPED_DIGITS_PATTERN = re.compile(
    r"(?<![0-9])(?<![0-9][.,:/])(?<![0-9]-(?=[0-9]{2} (?!0)))[1-9][0-9]{0,2}(?: [0-9]{3}){1,6}(?:[.,][0-9]+)?(?![0-9])"
)
# A list such as 120 135 150, or a quantity and a price such as 2 150.00.
_SEPARATE_NUMBERS_PATTERN = re.compile(r"[0-9]{3}(?: [1-9][0-9]{2})+|[0-9]+ [1-9][0-9]{2}\.[0-9]+")
_DECIMAL_POINT_NUMBER_PATTERN = re.compile(r"([0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(\.[0-9]+)?(e.+)?")
_DECIMAL_COMMA_NUMBER_PATTERN = re.compile(r"([0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(,[0-9]+)?")
_ZERO_PADDED_CODE_PATTERN = re.compile(r"0[0-9]{2,}")  # as a number, 02134 would lose its zero
_DECIMAL_COMMA_HINT_PATTERN = re.compile(
    r"(?<![0-9,])[0-9.]{1,20},[0-9]{1,2}(?![0-9]|,[0-9])|[0-9]\.[0-9]{3} ?(?:€|eur)"
)
# 千 and 百 are also the prefixes of units, as in 千克.
_SUFFIX_PATTERN = re.compile(
    rf" ?(?![千百][克米瓦卡帕分])({'|'.join(sorted(_SUFFIX_MULTIPLIERS, key=len, reverse=True))})(?![^\W0-9一-鿿])"
)
_NEXT_WORD_PATTERN = regex.compile(r" ?(\p{Hangul}|[\p{L}\p{M}]{2,20}+)")
# These suffixes are also units or ordinary words, so the number may stand without their multiplier.
_AMBIGUOUS_SUFFIXES = {"m", "b", " m", " b", " k"}  # unless a currency symbol precedes the number
_AMBIGUOUS_WORDS = {"bil", "bill", "bin", "bio", "mia", "mie", "mil", "mill", "tis", "tri"}
_CURRENCY_PREFIX_PATTERN = regex.compile(r"\p{Sc} ?$")
_CURRENCY_SUFFIX_PATTERN = regex.compile(r" ?\p{Sc}(?! ?[0-9])")
_MONEY_SUFFIX_PATTERN = re.compile(r"(?:(?P<million>mm)|(?P<trillion>tn?))\b")  # without a currency, these are units
_VULGAR_FRACTIONS = "¼-¾⅐-⅞"
_FRACTION_PATTERN = re.compile(
    r"(?<![0-9/.,])(?:(?P<whole>[0-9]{1,9})[ -](?=[0-9]))?(?P<numerator>[0-9]{1,3})/(?P<denominator>[1-9][0-9]{0,2})"
    rf"(?![0-9]|[/.,][0-9])|(?<![0-9])(?:(?P<vulgar_whole>[0-9]{{1,9}}) ?)?(?P<vulgar>[{_VULGAR_FRACTIONS}])"
)
_COMMON_DENOMINATORS = (2, 3, 4, 8, 16)  # others, as in 4/5 or 9/10, are usually a score or a date
_POWER_PATTERN = re.compile(
    r"(?<![0-9.])(?:(?P<factor>[0-9]{1,9}(?:\.[0-9]{1,9})?) ?[x×*·] ?)?(?P<base>[1-9][0-9,]{0,8})"
    r"(?P<exponent>\^\(?-?[0-9]{1,2}\)?|⁻?[⁰¹²³⁴-⁹]{1,2})(?![0-9])"
)
_CURRENCY_REGEX = r"(?:[a-z]{0,3}\p{Sc}|rm|rs\.?|kr\.?|usd|eur|gbp|chf|cad|aud|nzd|jpy|cny|inr|brl|mxn|sek|nok|dkk|pln)"
_MINUS_PATTERN = regex.compile(rf"(?:(?<![a-z0-9%)\-])-{_CURRENCY_REGEX}? ?(?<!- )|\b(?:minus|negative) |负|零下)$")
_NUMBER_WORD_REGEX = "|".join(_WORD_VALUES | _SCALE_WORDS)
_NUMBER_WORD_SEQUENCE_PATTERN = re.compile(
    rf"(?<![a-z])(?:{_NUMBER_WORD_REGEX})(?![a-z])(?:(?:[ -]| and )(?:{_NUMBER_WORD_REGEX})(?![a-z])){{0,30}}"
)
_WORD_EXCEPT_AND_PATTERN = re.compile(r"(?<![a-z])(?!and )[a-z]+")
_HAN_DIGIT_REGEX, _HAN_SCALE_REGEX = f"[{''.join(_HAN_DIGITS)}]", f"[{''.join(_HAN_SCALES)}]"
_HAN_NUMBER_SEQUENCE_PATTERN = re.compile(
    rf"((?:零?{_HAN_DIGIT_REGEX}?{_HAN_SCALE_REGEX}){{1,15}}(?:零?{_HAN_DIGIT_REGEX})?|{_HAN_DIGIT_REGEX}{{1,30}}(?!{_HAN_SCALE_REGEX}))"
    rf"(?:点({_HAN_DIGIT_REGEX}{{1,9}})(?![十拾]))?"
)
_HALF_SUFFIX_PATTERN = re.compile(r" and a half|个?半")


def parse_numbers(text: str) -> Iterator[tuple[Decimal, Span]]:
    """Yield each number in a folded `text`; an ambiguous one once for each interpretation.

    A number includes its sign and magnitude: "-3 million" yields neither 3 nor -3.
    """
    for value, (start, end) in _parse_unsigned_numbers(text):
        signs = [1]
        if minus_match := _MINUS_PATTERN.search(text, max(start - 10, 0), start):
            signs, start = [-1], minus_match.start()
        elif not text[end + 1 : end + 2].isalnum():
            if text[end : end + 1] == "-":  # an amount such as 45.00- is negative; "10- or 20-year" is not
                signs = [-1] if re.search(r"[.,][0-9]{2}$", text[start:end]) else [1, -1]
            elif re.fullmatch(r"\([$€£¥]?", text[max(start - 2, 0) : start].lstrip()) or text[start - 1 : start] == "(":
                signs = [1, -1] if text[end : end + 1] == ")" else [1]
        for scaled_value, scaled_end in _apply_suffix(text, value, start, end):
            yield from ((sign * scaled_value, (start, scaled_end)) for sign in signs)


def _apply_suffix(text: str, value: Decimal, start: int, end: int) -> Iterator[tuple[Decimal, int]]:
    """Yield each value of the number at `start`, given the word after it, with the offset at which it ends."""
    suffix_match: re.Match[str] | regex.Match[str] | None
    multipliers: Iterable[int | Decimal] = ()
    if half_match := _HALF_SUFFIX_PATTERN.match(text, end):
        yield value + Decimal("0.5"), half_match.end()
    if (suffix_match := _MONEY_SUFFIX_PATTERN.match(text, end)) and _follows_currency_symbol(text, start):
        yield value * _SCALE_WORDS[str(suffix_match.lastgroup)], suffix_match.end()
        return
    if suffix_match := _SUFFIX_PATTERN.match(text, end):
        multipliers = [_SUFFIX_MULTIPLIERS[suffix_match[1]]]
    elif text[end - 1].isdigit() and (suffix_match := _NEXT_WORD_PATTERN.match(text, end)):
        multipliers = get_magnitudes().get(suffix_match[1], ())
    if not (suffix_match and multipliers):
        yield value, end
        return
    is_ambiguous = suffix_match[0] in _AMBIGUOUS_SUFFIXES and not _follows_currency_symbol(text, start)
    if is_ambiguous or suffix_match[1] in _AMBIGUOUS_WORDS or min(multipliers) < 1:
        yield value, end
    yield from ((value * multiplier, suffix_match.end()) for multiplier in multipliers)


def _follows_currency_symbol(text: str, offset: int) -> bool:
    return bool(_CURRENCY_PREFIX_PATTERN.search(text, max(offset - 2, 0), offset))


def _parse_unsigned_numbers(text: str) -> Iterator[tuple[Decimal, Span]]:
    compound_offsets: set[int] = set()  # of the fractions and powers, whose parts are not numbers of their own
    for value, span, is_certain in (*_parse_fractions(text), *_parse_powers(text)):
        yield value, span
        compound_offsets.update(range(*span) if is_certain else ())
    yield from (number for number in _parse_digit_numbers(text) if number[1][0] not in compound_offsets)
    yield from (*_parse_english_numbers(text), *_parse_han_numbers(text))


def _parse_fractions(text: str) -> Iterator[tuple[Decimal, Span, bool]]:
    """Yield the exact and rounded values of each fraction, and whether it is certainly a fraction."""
    for match in _FRACTION_PATTERN.finditer(text):
        terms = unicodedata.normalize("NFKC", match["vulgar"]).split("⁄") if match["vulgar"] else None
        numerator, denominator = map(int, terms or match.group("numerator", "denominator"))
        is_certain = bool(terms) or (numerator < denominator and denominator in _COMMON_DENOMINATORS)
        value = Decimal(str(int(match["whole"] or match["vulgar_whole"] or 0) * is_certain + numerator / denominator))
        span = match.span() if is_certain else (match.start("numerator"), match.end())
        yield from (
            (rounded, span, is_certain)
            for rounded in {value, *(round(value, digit_count) for digit_count in range(2, 7))}
        )


def _parse_powers(text: str) -> Iterator[tuple[Decimal, Span, bool]]:
    """Yield each power, such as 2.5 × 10⁶, and each price with superscript cents. Other superscripts are footnotes."""
    for match in _POWER_PATTERN.finditer(text):
        base, start = Decimal(match["base"].replace(",", "")), match.start()
        exponent = unicodedata.normalize("NFKC", match["exponent"]).replace("−", "-").strip("^()")
        if len(exponent) == 2 and exponent.isdigit() and _follows_currency_symbol(text, start):
            yield base + Decimal(exponent) / 100, match.span(), True
        elif base <= 10:
            yield Decimal(match["factor"] or 1) * base ** int(exponent), match.span(), True


def parse_han_integer(numeral: str) -> int:
    """Parse an integer written in Chinese characters or in digits."""
    if not any(character in _HAN_SCALES for character in numeral):
        return int("".join(str(_HAN_DIGITS.get(character, character)) for character in numeral))
    terms = [_HAN_DIGITS.get(character, _HAN_SCALES.get(character, 0)) for character in numeral]
    if len(terms) > 1 and terms[-1] < 10 and terms[-2] > 10:
        terms[-1] *= terms[-2] // 10  # 一百五 is 150.
    return _sum_terms(
        [(term, character in _HAN_SCALES) for term, character in zip(terms, numeral, strict=True) if term]
    )


def _sum_terms(terms: list[tuple[int, bool]]) -> int:
    """Sum (value, is_scale) terms. A scale multiplies the smaller amounts before it: two hundred five thousand."""
    amounts: list[int] = []
    for value, is_scale in terms:
        multiplicand = 0
        while is_scale and amounts and amounts[-1] < value:
            multiplicand += amounts.pop()
        amounts.append((multiplicand or 1) * value)
    return sum(amounts)


def _parse_digit_numbers(text: str) -> Iterator[tuple[Decimal, Span]]:
    uses_decimal_comma = bool(_DECIMAL_COMMA_HINT_PATTERN.search(text))
    grouped_matches = list(_SPACE_GROUPED_DIGITS_PATTERN.finditer(text))
    grouped_offsets = {offset for match in grouped_matches if _is_one_number(match) for offset in range(*match.span())}
    for match in (
        *(match for match in _DIGITS_PATTERN.finditer(text) if match.start() not in grouped_offsets),
        *grouped_matches,
    ):
        numeral = re.sub(r"[ '’](?=[0-9]{3})", "", match[0])
        point_match, comma_match = (
            _DECIMAL_POINT_NUMBER_PATTERN.fullmatch(numeral),
            _DECIMAL_COMMA_NUMBER_PATTERN.fullmatch(numeral),
        )
        if _ZERO_PADDED_CODE_PATTERN.fullmatch(numeral):
            continue
        if point_match:
            yield Decimal(numeral.replace(",", "")), match.span()
        # Read 1.234 as 1234 only if the text uses a decimal comma elsewhere.
        if comma_match and (not point_match or (uses_decimal_comma and not numeral.isdigit())):
            yield Decimal(numeral.replace(".", "").replace(",", ".")), match.span()
        if not point_match and not comma_match:
            part_matches = re.finditer(
                r"[0-9]+" if numeral.count(".") > 1 and "," not in numeral else r"[0-9]+(\.[0-9]+)?", match[0]
            )
            yield from (
                (Decimal(part_match[0]), (match.start() + part_match.start(), match.start() + part_match.end()))
                for part_match in part_matches
            )


def _is_one_number(grouped_match: re.Match[str]) -> bool:
    """Return whether the spaces in `grouped_match` only separate thousands, so that no group is a number by itself."""
    text, (start, end) = grouped_match.string, grouped_match.span()
    if re.match("[a-z]", text[start - 1 : start]):  # the first group may end a code, as in A4 250,00
        return False
    has_currency = _follows_currency_symbol(text, start) or _CURRENCY_SUFFIX_PATTERN.match(text, end)
    return bool(has_currency) or not _SEPARATE_NUMBERS_PATTERN.fullmatch(grouped_match[0])


def _parse_english_numbers(text: str) -> Iterator[tuple[Decimal, Span]]:
    for sequence_match in _NUMBER_WORD_SEQUENCE_PATTERN.finditer(text):
        groups: list[list[re.Match[str]]] = []
        for word_match in _WORD_EXCEPT_AND_PATTERN.finditer(text, *sequence_match.span()):
            if groups and _is_same_number(
                groups[-1][-1][0], text[groups[-1][-1].end() : word_match.start()], word_match[0]
            ):
                groups[-1].append(word_match)
            else:
                groups.append([word_match])
        for word_matches in groups:
            start = word_matches[0].start()
            if word_matches[0][0] in _WORD_VALUES or not text[max(start - 2, 0) : start].strip().isdigit():
                terms = [
                    (_SCALE_WORDS.get(word_match[0]) or _WORD_VALUES[word_match[0]], word_match[0] in _SCALE_WORDS)
                    for word_match in word_matches
                ]
                yield Decimal(_sum_terms(terms) if terms[0][0] else 0), (start, word_matches[-1].end())


def _is_same_number(previous_word: str, separator: str, word: str) -> bool:
    """Return whether two words form one number (twenty one) rather than two (seven thirty, two and three)."""
    if previous_word in _SCALE_WORDS:
        return True
    return "and" not in separator and (word in _SCALE_WORDS or (previous_word in _TENS and 0 < _WORD_VALUES[word] < 10))


def _parse_han_numbers(text: str) -> Iterator[tuple[Decimal, Span]]:
    for match in _HAN_NUMBER_SEQUENCE_PATTERN.finditer(text):
        integer_part, start = match[1], match.start()
        if integer_part[0] in _HAN_SCALES and text[max(start - 2, 0) : start].strip()[-1:].isdigit():
            continue
        if text.startswith(("百分之", "零下"), start):
            continue
        if len(integer_part) == 2 and all(character in _HAN_DIGITS for character in integer_part):
            # 两三个 is "two or three", and 周五八点 is "Friday at eight".
            yield from (
                (Decimal(_HAN_DIGITS[character]), (offset, offset + 1))
                for offset, character in enumerate(integer_part, start)
            )
            continue
        fraction = "".join(str(_HAN_DIGITS[character]) for character in match[2] or "")
        value = Decimal(f"{parse_han_integer(integer_part)}.{fraction or 0}")
        yield value, match.span()
        if text.endswith("百分之", 0, start):
            yield value / 100, (start - 3, match.end())
        if fraction and not text.startswith(("分", "元", "米"), match.end()):
            yield Decimal(parse_han_integer(integer_part)), match.span(1)
