"""Join the positioned words of a PDF page into text segments."""

import re
from bisect import bisect_left, bisect_right

from turnscope.files.readers.document_text import RunStyle, format_runs
from turnscope.files.readers.page_layout import Segment
from turnscope.files.readers.text_decoding import normalize_text

# The gaps are in units of the font size.
MIN_WORD_GAP = 0.12
MAX_WORD_GAP = 0.75
MAX_JUSTIFIED_WORD_GAP = 1.5  # for a space inside a phrase

RIGHT_TO_LEFT_LETTER_PATTERN = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# PDFium marks a hyphen at the end of a line with U+FFFE or U+0002.
_CHARACTER_REPLACEMENTS = str.maketrans(
    {"\ufffe": "-", "\x02": "-", "ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"}
)


class SegmentBuilder:
    """Joins words, in content order, into segments with superscripts, subscripts and struck text marked."""

    def __init__(self, graphic_rectangles: list[tuple[float, float, float, float]]) -> None:
        self._horizontal_lines = sorted(
            ((top + bottom) / 2, left, right) for left, top, right, bottom in graphic_rectangles if bottom - top < 3.5
        )
        self._line_positions = [line[0] for line in self._horizontal_lines]
        self._vertical_lines = sorted(
            ((left + right) / 2, top, bottom) for left, top, right, bottom in graphic_rectangles if right - left < 3.5
        )
        self._segments: list[Segment] = []
        self._runs_by_segment: list[list[tuple[RunStyle, str]]] = []

    def add_word(self, word: Segment, follows_space: bool) -> None:
        style: RunStyle = "struck" if self._horizontal_lines and self._is_struck(word) else "plain"
        if self._segments:
            segment, runs = self._segments[-1], self._runs_by_segment[-1]
            font_size, baseline_offset = max(segment.font_size, word.font_size), segment.baseline - word.baseline
            gap = (word.left - segment.right) / font_size
            if word.left < segment.left and RIGHT_TO_LEFT_LETTER_PATTERN.match(word.text):
                gap = (segment.left - word.right) / font_size
            continues_phrase = follows_space or (word.text[0].islower() and not runs[-1][1][-1].isdigit())
            max_gap = MAX_JUSTIFIED_WORD_GAP if continues_phrase else MAX_WORD_GAP
            is_smaller = word.font_size < 0.9 * segment.font_size
            if (
                -1 < gap < max_gap
                and abs(baseline_offset) < (0.7 if is_smaller else 0.5) * font_size
                and not self._has_border(segment, word)
            ):
                if (
                    baseline_offset > (0.12 if is_smaller else 0.25) * font_size
                    and word.font_size < 1.1 * segment.font_size
                ):
                    style = "superscript"
                elif baseline_offset < -0.08 * font_size and is_smaller:
                    style = "subscript"
                else:
                    segment.baseline, segment.font_size = word.baseline, word.font_size
                text = " " + word.text if follows_space or gap >= MIN_WORD_GAP else word.text
                if runs[-1][0] == "superscript" and style == "subscript" and self._has_fraction_bar(segment, word):
                    runs[-1] = ("plain", f" {runs[-1][1].strip()}/{word.text}")
                elif runs[-1][0] == style:
                    runs[-1] = (style, runs[-1][1] + text)
                else:
                    runs.append((style, text))
                segment.left, segment.right = min(segment.left, word.left), max(segment.right, word.right)
                return
        self._segments.append(word)
        self._runs_by_segment.append([(style, word.text)])

    def build_segments(self) -> list[Segment]:
        for segment, runs in zip(self._segments, self._runs_by_segment, strict=True):
            text = format_runs(runs)
            segment.text = normalize_text(
                text if text.isascii() and text.isprintable() else _normalize_pdfium_text(text)
            )
        return [segment for segment in self._segments if segment.text]

    def _has_border(self, segment: Segment, word: Segment) -> bool:
        """Return whether a vertical line, such as a cell border, separates `word` from `segment`."""
        if word.left - segment.right < MIN_WORD_GAP * word.font_size or not self._vertical_lines:
            return False
        vertical_lines = self._vertical_lines[
            bisect_left(self._vertical_lines, (segment.right,)) : bisect_left(self._vertical_lines, (word.left,))
        ]
        return any(
            top < word.baseline - word.font_size / 2 and word.baseline <= bottom for _, top, bottom in vertical_lines
        )

    def _has_fraction_bar(self, segment: Segment, denominator: Segment) -> bool:
        start = bisect_left(self._line_positions, segment.baseline - segment.font_size / 2)
        end = bisect_right(self._line_positions, segment.baseline)
        return any(
            left < (denominator.left + denominator.right) / 2 < right
            for _, left, right in self._horizontal_lines[start:end]
        )

    def _is_struck(self, word: Segment) -> bool:
        """Return whether a thin horizontal line crosses the middle of `word` over most of its width."""
        start = bisect_left(self._line_positions, word.baseline - 0.48 * word.font_size)
        end = bisect_right(self._line_positions, word.baseline - 0.17 * word.font_size)
        min_overlap = 0.6 * (word.right - word.left)
        return any(
            min(right, word.right) - max(left, word.left) > min_overlap
            for _, left, right in self._horizontal_lines[start:end]
        )


def _normalize_pdfium_text(text: str) -> str:
    """Join surrogate pairs, which PDFium returns as two characters, and expand ligatures."""
    text = text.translate(_CHARACTER_REPLACEMENTS)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
