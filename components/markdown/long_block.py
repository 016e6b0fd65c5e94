"""Incremental rendering of one long code block, table, list or paragraph, as parts that are styled as one element."""

import re
import uuid

from streamlit.delta_generator import DeltaGenerator

from components.markdown.placeholders import PlaceholderList, reset_placeholder
from components.markdown.segments import (
    LONG_BLOCK_LENGTH,
    Segment,
    count_final_segments,
    get_line_offsets,
    split_segments,
)

HEADER_LINE_COUNTS = {"fence": 1, "table_open": 2}
LAST_TEXT_BOUNDARY_PATTERN = re.compile(r".*[。！？.!?](?![\w.])|.*[\s，、]", re.DOTALL | re.ASCII)


class LongBlock:
    """Each part is parsed separately, after a copy of the block's header: its opening fence or table header.

    The result is approximate. When the block ends, StreamingText replaces the parts with a single element.
    """

    def __init__(self, placeholder: DeltaGenerator) -> None:
        self._placeholders = PlaceholderList(
            reset_placeholder(placeholder).container(gap=None, key=f"parts-{uuid.uuid4().hex}")
        )
        self._frozen_count = 0
        self._tail_offset = 0
        self._header = ""

    def update(self, source: str) -> bool:
        """Render the block so far. Return False if another block has started after it."""
        text = self._header + source[self._tail_offset :]
        segments = split_segments(text)
        if segments and _has_block_ended(segments):
            return False
        if segments and len(text) > len(self._header) + LONG_BLOCK_LENGTH:
            split_offset, header = (
                _find_split_point(text, segments[0])
                if len(segments) == 1
                else (segments[count_final_segments(segments)].start, "")
            )
            if split_offset > len(self._header):
                self._frozen_count += self._show_segments(split_segments(text[:split_offset]))
                self._tail_offset += split_offset - len(self._header)
                self._header = header
                segments = split_segments(header + text[split_offset:])
        self._placeholders.clear_from(self._frozen_count + self._show_segments(segments))
        return True

    def _show_segments(self, segments: list[Segment]) -> int:
        for index, segment in enumerate(segments, self._frozen_count):
            self._placeholders.set_element(index, segment.build_element())
        return len(segments)


def _has_block_ended(segments: list[Segment]) -> bool:
    # An indented segment is the content of a list item whose marker is in an earlier part.
    return any(
        not segment.source.startswith((" ", "\t")) for segment in segments[1 : count_final_segments(segments) + 1]
    )


def _find_split_point(source: str, segment: Segment) -> tuple[int, str]:
    """Return the offset at which the next part starts, and the header to prepend to it."""
    offsets = get_line_offsets(source)
    spans = [(token, token.map[0], token.map[1]) for token in segment.tokens if token.map]
    item_start_lines = [
        start_line for token, start_line, _ in spans if token.type == "list_item_open" and token.level == 1
    ]
    if item_start_lines and item_start_lines[-1] and len(source) - offsets[item_start_lines[-1]] < LONG_BLOCK_LENGTH:
        return offsets[item_start_lines[-1]], ""
    last_line = len(offsets) - 2
    header, header_end = "", 0
    for token, start_line, end_line in spans:
        if token.type in HEADER_LINE_COUNTS and end_line >= last_line:
            header_end = min(offsets[start_line + HEADER_LINE_COUNTS[token.type]], len(source))
            header = _replace_indent_with_bullets(source[offsets[start_line] : header_end])
    # The last complete line goes into the next part too, because it may be the closing fence.
    previous_line_offset = offsets[max(0, last_line - 1)]
    if previous_line_offset > header_end and len(source) - previous_line_offset < LONG_BLOCK_LENGTH:
        return previous_line_offset, header
    if offsets[last_line] > header_end and len(source) - offsets[last_line] < LONG_BLOCK_LENGTH:
        return offsets[last_line], header
    boundary = LAST_TEXT_BOUNDARY_PATTERN.match(
        source, max(header_end, len(source) - LONG_BLOCK_LENGTH // 2), len(source) - 1
    )
    return (boundary.end() if boundary else len(source) - 1), header


def _replace_indent_with_bullets(header: str) -> str:
    """Replace the indent of a header inside a list with bullets, so that the following lines parse the same."""
    depth = (len(header) - len(header.lstrip(" "))) // 2
    return "- " * depth + header[2 * depth :]
