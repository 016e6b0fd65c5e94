"""Extraction of the JSON value, option or number that a reply gives as its answer."""

import re
import string
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

lazy import regex

from turnscope.comparison.text_matching import (
    build_words_pattern,
    find_connector_offsets,
    is_inside_number,
    normalize_for_matching,
    normalize_typography,
)
from turnscope.json_values import parse_strict_json
from turnscope.models.structured_output import SchemaMismatchError

# A closing fence starts or ends its line, which a fence inside a JSON string cannot.
FENCE_PATTERN = re.compile(
    r"(?<![`~])(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<language>[A-Za-z][\w+-]*+)?(?:[ \t]+\w[^\n`]*+(?=\n))?"
    r"(?P<body>.*?)(?:(?<![`~])(?P=fence)[`~]*+[ \t.]*+\r?$|^(?P=fence) |\Z)",
    re.DOTALL | re.MULTILINE,
)
OPTION_FAMILIES = (["yes", "no"], ["true", "false"], list("ABCDEFGH"), list(string.ascii_uppercase))
# Options that are also common words before a noun or verb: "a good guess", "no idea", "I think".
AMBIGUOUS_OPTIONS = ("a", "i", "no")
MARKUP_CHARACTERS = '*_`"$#'
ANSWER_PREFIX_REGEX = (
    r"(?i:\banswer(?: is| would be|:| =)[:\s]*(?:option |choice )?|<answer>\s*|\\boxed\{(?:\\text(?:bf)?\{)?)[(\[']?"
)
# A mention inside a sentence counts only in these English contexts. In any other, it could be negated.
AFFIRMATIVE_PREFIX_PATTERN = re.compile(
    r"(?i)(?:^|[.,:;!?\n\u3002\uff0c\uff1a]|\b(?:is|it's|that's|be|say|think|choose|pick|select|with|as|so|but|therefore)\b)"
    r"(?:\s*\b(?:actually|probably|definitely|clearly|likely|mostly|very|option|choice))*(?P<article>\s+an?)?[^\w.,:;!?]*$"
)
AFFIRMATIVE_SUFFIX_PATTERN = re.compile(
    r"(?i)[)\]' ]*+(?:$|[^\w?]|(?:because|since|overall|it|I|we|you|they|the|this|that|there)\b"
    r"|(?:is (?:the |my )?(?:correct|right|best|answer))\b)"
)
NEGATED_CLAUSE_PATTERN = re.compile(
    r"(?i)(?:\b(?:not|never|cannot|neither|nor|doubt)|n't)\b(?:(?!\bbut\b)[^.,:;!?\n])*$"
)
CONTEXT_CHARACTERS = 80
NUMBER_REGEX = r"(?:(?<![0-9A-Za-z)%-])-)?(?<![0-9A-Za-z.^])[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3}(?![0-9]))?"
# A range, or a number with a decimal comma, is not one unambiguous number.
NUMBER_SEPARATOR_PATTERN = re.compile(r"(?<=[0-9])[,-](?=[0-9])")


def parse_json_answer(text: str) -> Any:
    """Parse `text`, or else its last code fence that holds JSON. Fences labelled json have precedence."""
    try:
        return parse_strict_json(text)
    except ValueError as error:
        parse_error = error
    fence_matches = list(FENCE_PATTERN.finditer(text))
    json_fence_matches = [
        fence_match for fence_match in fence_matches if (fence_match["language"] or "").lower() == "json"
    ]
    for fence_match in reversed(json_fence_matches or fence_matches):
        try:
            return parse_strict_json(fence_match["body"])
        except ValueError as error:
            parse_error = error
    raise SchemaMismatchError(f"The reply is not valid JSON: {parse_error}.")


def get_default_options(answer: str) -> list[str]:
    answer = normalize_for_matching(answer)
    return next((options for options in OPTION_FAMILIES if answer in map(str.casefold, options)), [])


def find_choice(text: str, options: list[str]) -> str | None:
    """Return the one option that `text` declares as its answer, starts with or mentions, in that order."""
    # A character that an option contains, such as the # of C#, is not markup.
    markup_characters = set(MARKUP_CHARACTERS).difference(*map(normalize_typography, options))
    text = normalize_typography(text).translate(dict.fromkeys(map(ord, markup_characters))).strip()
    mentions = list(_iter_mentions(text, options))
    declared_offsets = {
        match.end()
        for match in re.finditer(ANSWER_PREFIX_REGEX, text)
        if not NEGATED_CLAUSE_PATTERN.search(text, max(0, match.start() - CONTEXT_CHARACTERS), match.start())
    }
    # Several lines that start with options are a list of them, not an answer.
    line_offsets = {match.end() for match in re.finditer(r"^[ \t(\['-]*", text, re.MULTILINE)}
    line_start_indexes = [index for index, (_, match) in enumerate(mentions) if match.start() in line_offsets]
    selected_indexes = [index for index, (_, match) in enumerate(mentions) if match.start() in declared_offsets][-1:]
    if not selected_indexes and len({mentions[index][0] for index in line_start_indexes}) == 1:
        match = mentions[line_start_indexes[0]][1]
        is_standalone = not re.match(r" *\w", text[match.end() : match.end() + 20])
        selected_indexes = line_start_indexes[:1] if is_standalone and match.start() == min(line_offsets) else []
        last_option, last_match = mentions[-1]
        is_at_end = not text[last_match.end() :].strip(".! ")
        if last_option != mentions[0][0] and is_at_end and _is_affirmed(text, last_match):  # a retraction
            return None
    if not selected_indexes:
        mentioned_options = {option for option, _ in mentions}
        is_chosen = len(mentioned_options) == 1 and any(_is_affirmed(text, match) for _, match in mentions)
        return mentioned_options.pop() if is_chosen else None
    (option, match), *later_mentions = mentions[selected_indexes[0] :]
    for other_option, other_match in later_mentions[:1]:
        separator = text[match.end() : other_match.start()]
        if other_option != option and re.fullmatch(r"[ ,/&()]*+(?i:or|and)?[ (]*+", separator):
            return None
    return option


def _is_affirmed(text: str, mention: regex.Match[str]) -> bool:
    """Return whether `mention` is a clause of its own, or is in an affirmative English phrase."""
    text_before = text[max(0, mention.start() - CONTEXT_CHARACTERS) : mention.start()]
    if NEGATED_CLAUSE_PATTERN.search(text_before) or not (
        prefix_match := AFFIRMATIVE_PREFIX_PATTERN.search(text_before)
    ):
        return False
    return bool(prefix_match["article"] or AFFIRMATIVE_SUFFIX_PATTERN.match(text, mention.end()))


def _iter_mentions(text: str, options: list[str]) -> Iterator[tuple[str, regex.Match[str]]]:
    """Yield each option that `text` names without negating it, in order."""
    sorted_options = sorted(options, key=len, reverse=True)
    patterns = (build_words_pattern(normalize_for_matching(option)) for option in sorted_options)
    connector_offsets = find_connector_offsets(text)
    for match in regex.finditer("|".join(f"({pattern})" for pattern in patterns), text, regex.VERSION1 | regex.I):
        if is_inside_number(text, *match.span(), connector_offsets):
            continue
        option = sorted_options[(match.lastindex or 1) - 1]
        text_before, text_after = text[max(0, match.start() - 20) : match.start()], text[match.end() : match.end() + 20]
        if re.search(r"(?i)(?:\bnot|n't) \(?$", text_before) or re.match(
            r"(?i)\)? is(?:n't| not| wrong| incorrect)", text_after
        ):
            continue
        if len(option) == 1 and re.match(r"[-'.]\w", text_after):  # e.g., B-grade, I'm
            continue
        is_before_word = re.match(r" +(?!(?:is|or|and|because|it|the|this|that|there|I)\b)\w", text_after)
        is_capital_in_sentence = match[0] == "A" and re.search(r"[a-z] $", text_before)
        if match[0].casefold() in AMBIGUOUS_OPTIONS and is_before_word and not is_capital_in_sentence:
            continue
        yield option, match


def find_number(text: str) -> Decimal | None:
    """Return the last number that `text` declares as its answer, or else its last number.

    Return None if that number is part of a larger one, such as 3,5, 1/2 or 10^2.
    """
    text = normalize_typography(re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text))
    text = re.sub(r"(?<=[0-9])\*+(?=[0-9])", lambda operator: "^" if operator[0] == "**" else " x ", text)
    text = re.sub(r"[*`$€£¥]", "", text)
    for pattern in (f"{ANSWER_PREFIX_REGEX}({NUMBER_REGEX})(?![0-9.]* ?[-+x\u00d7/=] ?[0-9])", f"({NUMBER_REGEX})"):
        if matches := list(re.finditer(pattern, text)):
            start, end = matches[-1].span(1)
            is_partial = is_inside_number(text, start, end, find_connector_offsets(text)) or any(
                NUMBER_SEPARATOR_PATTERN.match(text, offset) for offset in (start - 1, end)
            )
            return None if is_partial else Decimal(matches[-1][1])
    return None
