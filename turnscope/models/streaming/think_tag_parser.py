"""Separates reasoning between <think> tags from the answer in streamed text."""

from collections.abc import Iterator
from typing import Literal

OPENING_TAG, CLOSING_TAG = "<think>", "</think>"

# "reclassify" means that this text, and all the text emitted before it, is reasoning.
type Fragment = tuple[Literal["text", "reasoning", "reclassify"], str]


class ThinkTagParser:
    """The result does not depend on the chunk boundaries.

    An opening tag counts only at the start of the text. A closing tag without one also counts, since some templates
    put the opening tag in the prompt, unless it appears to be quoted.
    """

    def __init__(self) -> None:
        self._state: Literal["start", "reasoning", "undecided", "after_closing_tag", "answer"] = "start"
        self._buffer = ""
        self._leading_whitespace: list[str] = []  # not in the buffer, which each call rescans: it can be very long
        self._emitted_text: list[str] = []

    def feed(self, text: str, is_final: bool = False) -> Iterator[Fragment]:
        text, self._buffer = self._buffer + text, ""
        if self._state == "start":
            stripped_text = text.lstrip()
            self._leading_whitespace.append(text.removesuffix(stripped_text))
            if stripped_text.startswith(OPENING_TAG):
                self._state, text = "reasoning", stripped_text.removeprefix(OPENING_TAG)
            elif OPENING_TAG.startswith(stripped_text) and not is_final:
                self._buffer = stripped_text
                return
            else:
                self._state = "answer" if stripped_text.startswith("{") else "undecided"
                text = "".join(self._leading_whitespace) + stripped_text
        if self._state == "reasoning":
            reasoning, tag, text = text.partition(CLOSING_TAG)
            yield "reasoning", reasoning if tag or is_final else self._buffer_partial_tag(reasoning)
            if tag:
                self._state = "after_closing_tag"
        if self._state == "undecided":
            before_tag, tag, after_tag = text.partition(CLOSING_TAG)
            if not tag or not (after_tag or is_final):  # `_is_tag_quoted` needs the character after the tag
                self._buffer = tag
                self._emitted_text.append(before_tag if tag or is_final else self._buffer_partial_tag(before_tag))
                yield "text", self._emitted_text[-1]
            elif _is_tag_quoted("".join(self._emitted_text) + before_tag, after_tag):
                self._state = "answer"
            else:
                yield "reclassify", before_tag
                self._state, text = "after_closing_tag", after_tag
        if self._state == "after_closing_tag" and (text := text.lstrip()):
            self._state = "answer"
        if self._state == "answer":
            yield "text", text

    def _buffer_partial_tag(self, text: str) -> str:
        """Buffer a suffix of `text` that may be the start of the closing tag, and return the text before it."""
        tag_start = text.rfind("<", -len(CLOSING_TAG))
        if tag_start < 0 or not CLOSING_TAG.startswith(text[tag_start:]):
            return text
        self._buffer = text[tag_start:]
        return text[:tag_start]


def _is_tag_quoted(before_tag: str, after_tag: str) -> bool:
    is_in_code = before_tag.count("```") % 2 or before_tag.rpartition("\n")[2].count("`") % 2
    is_in_quotes = before_tag.endswith(tuple("\"'“‘「(*")) and after_tag.startswith(tuple("\"'”’」)*"))
    follows_word = before_tag.endswith(" ") and not before_tag.rstrip(" ").endswith(tuple(".?!\n"))
    is_in_sentence = follows_word and (not after_tag or after_tag.startswith(tuple(" .,;:?!")))
    return bool(OPENING_TAG in before_tag or is_in_code or is_in_quotes or is_in_sentence)
