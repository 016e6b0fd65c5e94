"""Find the spans at which a value occurs in a text, as offsets into the original text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from decimal import Decimal
from functools import cached_property

import regex

from turnscope.extraction.grounding.date_parser import parse_dates
from turnscope.extraction.grounding.number_parser import Span, parse_numbers
from turnscope.extraction.grounding.text_folding import fold_text

MAX_TAG_CHARACTERS = 100

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_HAN_DIGIT_REGEX = "[一二两三四五六七八九]"
# 千 and 万 also begin many names, so they count only where the number continues.
_HAN_NUMBER_REGEX = (
    rf"(?:{_HAN_DIGIT_REGEX}?[十百]|{_HAN_DIGIT_REGEX}[千万](?={_HAN_DIGIT_REGEX}|[零元块人]))+{_HAN_DIGIT_REGEX}?"
)
# A span starts and ends on a token boundary. A token is a word, a complete number or one Chinese character.
_TOKEN_PATTERN = regex.compile(
    rf"[0-9]+(?:[.,][0-9]+)*|{_HAN_NUMBER_REGEX}|[{_UNSPACED_SCRIPTS}]\p{{M}}*"
    rf"|[[\p{{L}}\p{{M}}\p{{N}}]--[0-9{_UNSPACED_SCRIPTS}]]+(?:\+\+|#(?![\w ]?[0-9]))?",
    regex.V1,
)
_UNIT_SYMBOLS_PATTERN = regex.compile(r"[\p{Sc}%]")
_PLAIN_NUMBER_PATTERN = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?")
_NEGATIVE_PATTERN = re.compile(r"-\D?[0-9]")
_COMPARISON_SIGNS_PATTERN = re.compile(r"[<>≤≥](?==? ?[0-9])")
_COMPARISON_CHARACTERS = frozenset("<>≤≥")
# Not an arrow, the end of a tag, or a quotation marker at the start of a line.
_COMPARISON_PREFIX_PATTERN = regex.compile(
    r"([<≤≥]=?|(?<![-=]|</?[a-z][^<>]*)(?!(?<=^[> ]*)> )>=?) ?[$€£¥]?\Z", regex.MULTILINE
)
_COMPARISON_SYNONYMS = {"<=": "≤", ">=": "≥"}
_SIGN_SUFFIX_PATTERN = re.compile(r"[-+](?![\w+-])")
# A value whose meaning a final sign changes, as in A- or BB+.
_GRADE_PATTERN = re.compile(r"(?:.* )?(?:[A-Z]{1,3}[0-9]?|Rh)")
_FRACTION_PATTERN = re.compile(r"(?:[0-9]+ ?)?(?:[0-9]+/[0-9]+|[¼-¾⅐-⅞])")
_ADDRESS_PATTERN = re.compile(r"[^\s@]+@[^\s@]+|[a-z]+://\S+|www\.\S+")
# A character that continues an address; punctuation does so only between other such characters.
_ADDRESS_PREFIX_PATTERN = re.compile(r"[a-z0-9_][.+'-]?\Z")
_ADDRESS_END_PATTERN = re.compile(r"/?(?![a-z0-9_/]|[.@?#=&%+-][a-z0-9_])")
_PHONE_PATTERN = re.compile(r"\+?(?:[ ()-]{0,2}[0-9]){7,20}")
_ISO_DATETIME_PATTERN = re.compile(
    r"(\d{4}-\d\d(?:-\d\d)?)?(?:(?:^|[t ])(\d\d:\d\d)(:\d\d)?(?:\.0+)?(?:z|[-+]\d\d:?\d\d)?)?"
)
_AFFIX_LENGTHS = (32, 16, 8, 4, 2, 1)


class SpanIndex:
    """Finds values in one text. Its indexes are built on first use, so the total time is linear in the input."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded_text = fold_text(text)
        self._spans_by_value: dict[str, list[Span]] = {}

    def find_spans(self, value: str | float) -> list[Span]:
        """Return every span at which `value` occurs, in order."""
        if not isinstance(value, str):
            return self._exact_number_spans.get(Decimal(str(value)), [])
        if value not in self._spans_by_value:
            self._spans_by_value[value] = self._find_text(fold_text(value).strip())
        return self._spans_by_value[value]

    def _find_text(self, value: str) -> list[Span]:
        if _ADDRESS_PATTERN.fullmatch(value):
            return self._find_address(value)
        if _PLAIN_NUMBER_PATTERN.fullmatch(value):
            spans = self._exact_number_spans.get(Decimal(value), [])
            if spans := [span for span in spans if not re.match(r"0[0-9]", self.folded_text[slice(*span)])]:
                return spans
        if not _TOKEN_PATTERN.search(value):
            return [match.span() for match in re.finditer(re.escape(value), self.folded_text)]
        spans = self._token_index.find_spans(value)
        if _PHONE_PATTERN.fullmatch(value) and not _ISO_DATETIME_PATTERN.fullmatch(value):
            spans = spans or self._concatenated_token_index.find_spans(value)
        spans = [self._extend_over_punctuation(span, value) for span in spans if self._has_matching_signs(span, value)]
        spans = [span for span in spans if self._has_matching_symbols(span, value)]
        if not spans and _FRACTION_PATTERN.fullmatch(value) and len({span for _, span in parse_numbers(value)}) == 1:
            return next(filter(None, (self.number_spans.get(number) for number, _ in parse_numbers(value))), [])
        return spans or self._find_datetime(value)

    def _find_address(self, value: str) -> list[Span]:
        """Match an e-mail address or a URL exactly, and never as part of a longer one."""
        text, address = self.folded_text, value.removesuffix("/")
        if not _TOKEN_PATTERN.search(address):
            return []
        spans = [self._extend_over_punctuation(span, address) for span in self._token_index.find_spans(address)]
        return [
            (start, end)
            for start, end in spans
            if text[start:end] == address
            and not _ADDRESS_PREFIX_PATTERN.search(text, max(start - 2, 0), start)
            and _ADDRESS_END_PATTERN.match(text, end)
        ]

    def _has_matching_signs(self, span: Span, value: str) -> bool:
        """Return whether the signs and the magnitude around the tokens at `span` are those of `value`."""
        (start, end), text = span, self.folded_text
        token_matches = list(_TOKEN_PATTERN.finditer(value))
        prefix, suffix = value[: token_matches[0].start()], value[token_matches[-1].end() :].strip()
        text_sign = sign_match[0] if (sign_match := _SIGN_SUFFIX_PATTERN.match(text, end)) else ""
        if suffix in ("+", "-") and not text[end : end + 2].lstrip().startswith(suffix):
            return False
        if text_sign and not suffix and _GRADE_PATTERN.fullmatch(self.text[start:end]):
            return False
        if _COMPARISON_SIGNS_PATTERN.findall(value[len(prefix) :]) != _COMPARISON_SIGNS_PATTERN.findall(
            text, start, end
        ):
            return False
        starts_with_digit = text[start].isdigit()
        if starts_with_digit and _get_comparison_sign(f"x {prefix}", len(prefix) + 2) != _get_comparison_sign(
            text, start
        ):
            return False
        # A value that begins or ends inside a number omits its sign, its magnitude or a part of its fraction.
        if not (starts_with_digit or text[end - 1].isdigit()):
            return True
        invalid_starts, invalid_ends = self._offsets_inside_numbers
        if starts_with_digit and start in invalid_starts and "-" not in prefix:
            return False
        return not (text[end - 1].isdigit() and end in invalid_ends and suffix != "-")

    def _find_datetime(self, value: str) -> list[Span]:
        if not (iso_match := _ISO_DATETIME_PATTERN.fullmatch(value)):
            return []
        iso_date, iso_time = iso_match[1], iso_match[2] and iso_match[2] + (iso_match[3] or ":00")
        if iso_date and iso_time not in (None, "00:00:00") and iso_time not in self.date_spans:
            return []
        return self.date_spans.get(iso_date or iso_time, [])

    def _extend_over_punctuation(self, span: Span, value: str) -> Span:
        """Extend `span` over the leading and trailing punctuation of `value`, where the text has it too."""
        token_matches = list(_TOKEN_PATTERN.finditer(value))
        prefix, suffix = value[: token_matches[0].start()], value[token_matches[-1].end() :]
        start, end = span
        return (
            start - len(prefix) * self.folded_text.endswith(prefix, 0, start),
            end + len(suffix) * self.folded_text.startswith(suffix, end),
        )

    def _has_matching_symbols(self, span: Span, value: str) -> bool:
        """Return whether the text at `span` has the minus sign and unit symbols of `value`: $5 is not €5."""
        context = self.folded_text[max(span[0] - 2, 0) : span[1] + 2]
        if _NEGATIVE_PATTERN.match(value) and self.folded_text[span[0]] != "-":
            return False
        return all(unit in context for unit in _UNIT_SYMBOLS_PATTERN.findall(value))

    @cached_property
    def _token_index(self) -> _TokenIndex:
        return _TokenIndex(self.folded_text, "|")

    @cached_property
    def _concatenated_token_index(self) -> _TokenIndex:
        return _TokenIndex(self.folded_text, "")

    @cached_property
    def number_spans(self) -> dict[Decimal, list[Span]]:
        return _group_spans_by_key(parse_numbers(self.folded_text))

    @cached_property
    def _exact_number_spans(self) -> dict[Decimal, list[Span]]:
        """The numbers that follow no comparison sign: "<5" does not state 5."""
        return {
            number: [span for span in spans if not _get_comparison_sign(self.folded_text, span[0])]
            for number, spans in self.number_spans.items()
        }

    @cached_property
    def _offsets_inside_numbers(self) -> tuple[set[int], set[int]]:
        """The offsets inside a number at which none of its interpretations starts, and those at which none ends."""
        spans = [span for spans in self.number_spans.values() for span in spans]
        offsets = {offset for start, end in spans for offset in range(start + 1, end)}
        return offsets - {start for start, _ in spans}, offsets - {end for _, end in spans}

    @cached_property
    def date_spans(self) -> dict[str, list[Span]]:
        return _group_spans_by_key(parse_dates(self.folded_text))


class _TokenIndex:
    """An index of a text's concatenated tokens, with `number_separator` between numbers so that 1 2 is not 12."""

    def __init__(self, text: str, number_separator: str) -> None:
        self.number_separator = number_separator
        self.concatenated_text, self.start_offsets, self.end_offsets = _concatenate_tokens(text, number_separator)
        self.affix_indexes: dict[int, tuple[dict[str, list[int]], dict[str, list[int]]]] = {}

    def find_spans(self, value: str) -> list[Span]:
        query = _concatenate_tokens(value, self.number_separator)[0]
        length = next(length for length in _AFFIX_LENGTHS if length <= len(query))
        starts_by_prefix, ends_by_suffix = self._get_affix_indexes(length)
        # Values often share a prefix or a suffix, but seldom both.
        starts, ends = starts_by_prefix.get(query[:length], []), ends_by_suffix.get(query[-length:], [])
        candidate_starts = starts if len(starts) <= len(ends) else [end - len(query) for end in ends]
        return [
            (self.start_offsets[start], self.end_offsets[start + len(query)])
            for start in candidate_starts
            if start in self.start_offsets
            and start + len(query) in self.end_offsets
            and self.concatenated_text.startswith(query, start)
        ]

    def _get_affix_indexes(self, length: int) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        if length not in self.affix_indexes:
            starts_by_prefix, ends_by_suffix = self.affix_indexes[length] = defaultdict(list), defaultdict(list)
            for start, end in zip(self.start_offsets, self.end_offsets, strict=True):
                starts_by_prefix[self.concatenated_text[start : start + length]].append(start)
                ends_by_suffix[self.concatenated_text[max(end - length, 0) : end]].append(end)
        return self.affix_indexes[length]


def _concatenate_tokens(text: str, number_separator: str) -> tuple[str, dict[int, int], dict[int, int]]:
    """Return the concatenated tokens, and maps from their start and end offsets to the offsets in `text`."""
    fragments, start_offsets, end_offsets = [], {}, {}
    offset, follows_number = 0, False
    for match in _TOKEN_PATTERN.finditer(text):
        token = match[0]
        is_number = "0" <= token[0] <= "9"
        if is_number:
            token = token.replace(".", number_separator) if token.count(".") > 1 else token
            token = re.sub(r",(?=[0-9]{3}\b)", "", token).replace(",", "|") if "," in token else token
            if follows_number:
                fragments.append(number_separator)
                offset += len(number_separator)
        elif not token.isascii():
            token = unicodedata.normalize("NFKC", token).casefold()
        fragments.append(token)
        start_offsets[offset], end_offsets[offset + len(token)] = match.span()
        offset, follows_number = offset + len(token), is_number
    return "".join(fragments), start_offsets, end_offsets


def _get_comparison_sign(text: str, offset: int) -> str:
    """Return the comparison sign that precedes `offset`, or an empty string."""
    if _COMPARISON_CHARACTERS.isdisjoint(text[max(offset - 4, 0) : offset]):
        return ""
    context_start = max(offset - MAX_TAG_CHARACTERS, 0)
    match = _COMPARISON_PREFIX_PATTERN.search(text[context_start:offset])
    return _COMPARISON_SYNONYMS.get(match[1], match[1]) if match else ""


def _group_spans_by_key[Key: Hashable](matches: Iterable[tuple[Key, Span]]) -> dict[Key, list[Span]]:
    spans_by_key: dict[Key, list[Span]] = {}
    for key, span in sorted(matches, key=lambda item: item[1]):
        spans = spans_by_key.setdefault(key, [])
        if not spans or spans[-1][1] <= span[0]:  # overlapping interpretations are one occurrence
            spans.append(span)
    return spans_by_key
