"""Split a long text into chunks that fit a model's context window."""

import re

from turnscope.extraction.grounding.number_parser import Span

OVERLAP_CHARACTERS = 200
_WORD_PATTERN = re.compile(r" ?[A-Za-z]+")
_SEPARATORS = ("\n\n", "\n", "。", ". ", "；", "; ", "，", ", ", " ")  # in priority order


def estimate_tokens(text: str) -> int:
    """Estimate the token count, erring high for most tokenizers. A chunk that the server rejects is split again."""
    non_word_text = _WORD_PATTERN.sub("", text)
    word_character_count = len(text) - len(non_word_text)
    non_word_byte_count = len(non_word_text.encode(errors="replace"))
    return word_character_count // 3 + (len(non_word_text) + non_word_byte_count) // 2


def find_chunk_span(text: str, span: Span, max_tokens: int) -> Span:
    """Return the first chunk of `span`. It has at most `max_tokens`, and ends at a separator if possible."""
    start, span_end = span
    end = min(span_end, start + 3 * max_tokens)
    while (token_count := estimate_tokens(text[start:end])) > max_tokens and end > start + 1:
        end = start + max(1, (end - start) * max_tokens // token_count - 1)
    return start, end if end == span_end else _find_chunk_end(text, (start + end) // 2, end)


def find_next_chunk_start(text: str, chunk_span: Span, record_offset: int | None = None) -> int:
    """Return the start of the chunk after `chunk_span`. They overlap, so a value on the border is intact in one.

    The overlap also covers the record at `record_offset`, which must lie in the second half of `chunk_span`.
    """
    start, end = chunk_span
    overlap_length = min(OVERLAP_CHARACTERS, (end - start) // 4)
    next_start = _find_chunk_start(text, end - overlap_length, end)
    if record_offset is None:
        return next_start
    # A record can begin before its first value, with a heading or a label.
    min_offset = record_offset - overlap_length
    line_start = text.rfind("\n", min_offset, record_offset) + 1
    return min(next_start, _find_chunk_start(text, min_offset, line_start or record_offset))


def _find_chunk_end(text: str, min_offset: int, max_offset: int) -> int:
    """Return the offset after the last occurrence in range of the highest-priority separator, or `max_offset`."""
    for separator in _SEPARATORS:
        if (offset := text.rfind(separator, min_offset, max_offset)) > 0:
            return offset + len(separator)
    return max_offset


def _find_chunk_start(text: str, min_offset: int, max_offset: int) -> int:
    """Return the offset after the first occurrence in range of the highest-priority separator, or `max_offset`."""
    for separator in _SEPARATORS:
        if (offset := text.find(separator, min_offset, max_offset - len(separator))) > 0:
            return offset + len(separator)
    return max_offset
