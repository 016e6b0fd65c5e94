"""Comparison of texts, ignoring case, whitespace, typographic punctuation and thousands separators."""

import functools
import re
import unicodedata
from collections.abc import Iterator

lazy import regex

# The em dash is not a hyphen, so that `excludes` can forbid it alone.
PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\uff07", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033\uff02", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | {"\u2026": "..."}
)
THOUSANDS_SEPARATOR_REGEX = r"(?:[,\u00a0\u2009\u202f]|\{,\}|\\,)"  # the last two are LaTeX
GROUPED_NUMBER_PATTERN = re.compile(
    rf"(?<![0-9])(?<![0-9][.,])[1-9](?:[0-9]{{0,2}}(?:{THOUSANDS_SEPARATOR_REGEX}[0-9]{{3}})+|[0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
    r"(?![0-9]|,[0-9])"
)
LEADING_POINT_PATTERN = re.compile(r"(?<![0-9A-Za-z.)\]])\.(?=[0-9])")
SIGN_BEFORE_CURRENCY_PATTERN = re.compile(r"(?<![\w)%-])-([$€£¥])(?=[0-9])")
# A dash after a digit, a letter or another dash is not a minus sign: 50-54, A-54.
NUMBER_START_REGEX = r"(?<![0-9])(?<![0-9]\.)(?!(?<=[0-9],)[0-9]{3}(?![0-9]))(?<!(?<![0-9a-z)%-])-)"
NUMBER_END_REGEX = r"(?![0-9]|\.0*[1-9]|,[0-9]{3}(?![0-9]))"
# 3,5 is one number with a decimal comma, but 1,3,5 and [3,5] are lists.
DECIMAL_COMMA_INTEGER_REGEX = r"(?<![0-9,\[(])[0-9]+"
NOT_AFTER_DECIMAL_COMMA_REGEX = rf"(?!(?<={DECIMAL_COMMA_INTEGER_REGEX},)[0-9]++(?!,[0-9]))"
NOT_BEFORE_DECIMAL_COMMA_REGEX = rf"(?!(?<={DECIMAL_COMMA_INTEGER_REGEX}),0*[1-9][0-9]*+(?!,[0-9]))"
# The notation that makes the digits on either side part of a larger number. One dash does not: 3-5 is a range.
NUMBER_CONNECTOR_REGEX = r"""(?x)
    (?<=[0-9]) (?:
        (?: \ ?[/\u2044\u2215]\ ? | [:'] | \*\* | [eE]\+? ) -? (?=[0-9])  # 1/5, 5:30, 5'000, 2**5, 5e3
        | \ ?(?: [x*\u00d7] | \\times )\ ? (?=10[\^\u00b2\u00b3\u00b9\u2070-\u207b])  # 5 x 10^3
        | (?= [\u00b2\u00b3\u00b9\u2070\u2074-\u207b] )                   # a superscript exponent
        | \ ? (?= [\u00bc-\u00be\u2150-\u215e] )                          # a vulgar fraction
        | \ (?= [0-9]{1,2}/[0-9]{1,2} (?![0-9/]) )                        # 5 1/2
        | \ (?= [0-9]{3} (?![0-9]) ) (?<= (?<![0-9.:/]) [0-9]{1,3}\ )     # 5 000
        | \. (?= [0-9]++\.[0-9] ) | \. (?=[0-9]) (?<= [0-9]\.[0-9]+\. )   # 5.0.1
        | - (?= [0-9]++-[0-9] ) | - (?=[0-9]) (?<= [0-9]-[0-9]+- )        # 5-3-2024
        | - (?= (?:0[1-9]|1[0-2]) (?![0-9]) ) (?<= [0-9]{4}- )            # 2024-12
    )
    | \^ (?! \{?\\circ ) [{(]? -?                                         # 2^5, but not LaTeX degrees
    | \}\{ | \\sqrt\{ | \u221a\(?                                         # a LaTeX fraction, or a root
"""
FULL_SCORE_PATTERN = re.compile(r"(?<![0-9./:])([0-9]+) ?/ ?\1(?![0-9]|[./:][0-9])")
# A letter or mark of a script that separates its words. Korean attaches particles to them.
WORD_LETTER_REGEX = (
    r"[[\p{L}\p{M}]--[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}\p{Variation_Selector}]]"
)


def normalize_typography(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(PLAIN_PUNCTUATION)
    text = GROUPED_NUMBER_PATTERN.sub(lambda match: re.sub(THOUSANDS_SEPARATOR_REGEX, "", match[0]), text)
    return SIGN_BEFORE_CURRENCY_PATTERN.sub(r"\1-", LEADING_POINT_PATTERN.sub("0.", text))


def normalize_for_matching(text: str) -> str:
    return " ".join(normalize_typography(text).casefold().split())


def contains_substring(text: str, substring: str) -> bool:
    """Return whether `substring` is in `text`, even inside a word. A number alone must be whole: 54 is not in 154."""
    normalized_substring, normalized_text = normalize_for_matching(substring), normalize_for_matching(text)
    if re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?", normalized_substring):
        boundaries = _build_number_boundaries(normalized_substring)
        return next(_iter_occurrences(normalized_text, normalized_substring, *boundaries), None) is not None
    return normalized_substring in normalized_text or substring in text  # normalizing can remove a comma


def contains_words(text: str, words: str) -> bool:
    """Return whether `words` is in `text`, neither starting nor ending inside a word or a number.

    A fraction, time, date or power is one number, but a full score such as 5/5 contains 5.
    """
    words = normalize_for_matching(words)
    # Other whitespace than one space separates numbers. `spaced_text` has the same offsets as `normalized_text`.
    spaced_text = re.sub(r"\s{2,}|[^\S ]", "\n", normalize_typography(text).casefold().strip())
    normalized_text = spaced_text.replace("\n", " ")
    connector_offsets = find_connector_offsets(spaced_text) if re.search("[0-9]", words) else set()
    if connector_offsets:
        connector_offsets -= {match.end(1) for match in FULL_SCORE_PATTERN.finditer(spaced_text)}
    return any(
        not is_inside_number(normalized_text, start, start + len(words), connector_offsets)
        for start in _iter_occurrences(normalized_text, words, *_build_word_boundaries(words))
    )


def find_connector_offsets(text: str) -> set[int]:
    """Return the offsets in `text` from the start to the end of each match of NUMBER_CONNECTOR_REGEX."""
    matches = _compile_pattern(NUMBER_CONNECTOR_REGEX).finditer(text)
    return {offset for match in matches for offset in range(match.start(), match.end() + 1)}


def is_inside_number(text: str, start: int, end: int, connector_offsets: set[int]) -> bool:
    """Return whether `text[start:end]` starts or ends with a number that is part of a larger one."""
    starts_with_number = text[start:end].removeprefix("-")[:1].isdigit()
    return (starts_with_number and start in connector_offsets) or (text[end - 1].isdigit() and end in connector_offsets)


def build_words_pattern(words: str) -> str:
    """Return a `regex.VERSION1` pattern for `words` as whole words."""
    start_pattern, end_pattern = _build_word_boundaries(words)
    return start_pattern + re.escape(words) + end_pattern


def _iter_occurrences(text: str, substring: str, start_pattern: str, end_pattern: str) -> Iterator[int]:
    """Yield each offset of `substring` around which the zero-width `start_pattern` and `end_pattern` match.

    There are few such patterns, so they stay compiled. Compiling one for each `substring` would take milliseconds.
    """
    start = -1
    while (start := text.find(substring, start + 1)) >= 0:
        if _compile_pattern(start_pattern).match(text, start) and _compile_pattern(end_pattern).match(
            text, start + len(substring)
        ):
            yield start


@functools.cache
def _compile_pattern(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERSION1)


def _build_word_boundaries(words: str) -> tuple[str, str]:
    """Return the patterns that must match before and after `words`. A number can be followed by its unit."""
    start_pattern, end_pattern = _build_number_boundaries(words)
    start_pattern += NOT_AFTER_DECIMAL_COMMA_REGEX if words[:1].isdigit() else ""
    end_pattern += NOT_BEFORE_DECIMAL_COMMA_REGEX if words[-1:].isdigit() else ""
    is_word_letter = _compile_pattern(WORD_LETTER_REGEX).match
    if words[:1].isdigit() or is_word_letter(words[:1]):
        start_pattern += f"(?<!{WORD_LETTER_REGEX})"
        if len(words) <= 2 and words.isalpha():  # the end of a contraction: the d of I'd
            start_pattern += f"(?<!{WORD_LETTER_REGEX}')"
    if is_word_letter(words[-1:]):
        end_pattern += rf"(?!{WORD_LETTER_REGEX}|[0-9]|'t\b)"  # can't is the opposite of can
    return start_pattern, end_pattern


def _build_number_boundaries(substring: str) -> tuple[str, str]:
    start_pattern = NUMBER_START_REGEX if substring[:1].isdigit() else ""
    if re.match("-[0-9]", substring):  # -8 is not in the range 5-8
        start_pattern = "(?<![0-9])"
    return start_pattern, NUMBER_END_REGEX if substring[-1:].isdigit() else ""
