"""Splits model output into segments, each of which becomes one element on the page.

A boundary depends only on the text up to the start of the next segment, so appending text keeps earlier segments.
"""

import re
from dataclasses import dataclass

from markdown_it.token import Token

from components.markdown.parser import MAX_NESTING, parse_blocks
from components.markdown.sanitizer import parse_fence_language, serialize_tokens
from turnscope.json_values import replace_surrogates

# In characters. Blocks are merged until a segment reaches the target length. A long block is its own segment.
TARGET_SEGMENT_LENGTH = 400
LONG_BLOCK_LENGTH = 800
# Matches the start of a block once the rest of its first line cannot change the block's type.
UNAMBIGUOUS_BLOCK_START_PATTERN = re.compile(r".*\n|(?! *(?:```|\$\$|\\\[)).*[^\W\d_]")


@dataclass(frozen=True)
class Element:
    """Markdown that is safe for st.markdown or, if it has a language, text for st.code."""

    body: str
    language: str | None = None


@dataclass(frozen=True)
class Segment:
    start: int
    source: str
    tokens: list[Token]

    def build_element(self) -> Element:
        first_token = self.tokens[0]
        if first_token.type == "fence":
            return Element(first_token.content, parse_fence_language(first_token.info))
        if any(_needs_verbatim_display(token) for token in self.tokens):
            return Element(self.source, "")
        return Element(serialize_tokens(self.tokens))


def normalize_markdown(text: str) -> str:
    return replace_surrogates(text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def split_segments(text: str) -> list[Segment]:
    """Split normalized text into segments."""
    offsets = get_line_offsets(text)
    blocks: list[tuple[int, list[Token]]] = []
    for token in parse_blocks(text):
        if token.level == 0 and token.map:
            blocks.append((offsets[token.map[0]], []))
        blocks[-1][1].append(token)

    segments: list[Segment] = []
    can_merge = False
    for index, (start, tokens) in enumerate(blocks):
        end = blocks[index + 1][0] if index + 1 < len(blocks) else len(text)
        is_standalone = end - start > LONG_BLOCK_LENGTH or tokens[0].type == "fence"
        if can_merge and not is_standalone:
            previous_segment = segments.pop()
            start, tokens = previous_segment.start, previous_segment.tokens + tokens
        segments.append(Segment(start, text[start:end], tokens))
        can_merge = not is_standalone and end - start < TARGET_SEGMENT_LENGTH
    return segments


def count_final_segments(segments: list[Segment]) -> int:
    """Return the number of leading segments that appended text cannot change."""
    # A partial line is ambiguous: "2" after a list starts a paragraph, but "2. " continues the list.
    return max(0, len(segments) - (1 if segments and UNAMBIGUOUS_BLOCK_START_PATTERN.match(segments[-1].source) else 2))


def get_line_offsets(text: str) -> list[int]:
    offsets = [0]
    for line in text.split("\n"):
        offsets.append(offsets[-1] + len(line) + 1)
    return offsets


def _needs_verbatim_display(token: Token) -> bool:
    """The parser drops content that is nested too deeply, and Streamlit rewrites icon codes in a code block."""
    return token.level >= MAX_NESTING - 1 or (token.tag == "code" and ":material/" in token.content)
