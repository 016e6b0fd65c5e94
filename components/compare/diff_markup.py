"""Word diffs as escaped HTML."""

from html import escape

from turnscope.comparison.answer_diff import diff_words
from turnscope.json_values import replace_surrogates

CONTEXT_CHARACTERS = 120


def escape_html(text: str) -> str:
    return escape(replace_surrogates(text))


def format_split_diff(old_text: str, new_text: str) -> list[str]:
    """Return both texts in full, with their changed words marked."""
    segments = diff_words(old_text, new_text)
    return [
        "".join(
            escape_html(segment[side_index]) if segment[0] == segment[1] else _format_change(tag, segment[side_index])
            for segment in segments
        )
        for side_index, tag in enumerate(("del", "ins"))
    ]


def format_inline_diff(old_text: str, new_text: str) -> str:
    """Return one text with deletions and insertions. Long unchanged passages are elided."""
    return "".join(
        escape_html(_elide_middle(old_segment))
        if old_segment == new_segment
        else _format_change("del", old_segment) + _format_change("ins", new_segment)
        for old_segment, new_segment in diff_words(old_text, new_text)
    )


def _format_change(tag: str, text: str) -> str:
    return text and f"<{tag}>{escape_html(text)}</{tag}>"


def _elide_middle(text: str) -> str:
    if len(text) <= 3 * CONTEXT_CHARACTERS:
        return text
    return f"{text[:CONTEXT_CHARACTERS]} […] {text[-CONTEXT_CHARACTERS:]}"
