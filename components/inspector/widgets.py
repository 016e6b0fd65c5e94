"""Widgets shared by the inspector's tabs. Truncated text is available in full as a download."""

from collections.abc import Callable

import streamlit as st

from components.messages import format_json
from turnscope.json_values import replace_surrogates

MAX_DISPLAY_CHARACTERS = 20_000
MAX_UNSCROLLED_LINES = 22
# The widths of the content and of the column beside it, which holds the legend, the metrics and the actions.
COLUMN_WEIGHTS = (4, 1)


def show_download_button(label: str, file_name: str, get_text: Callable[[], str]) -> None:
    """Show a download button. `get_text` is called only when it is clicked."""
    st.download_button(
        label,
        lambda: replace_surrogates(get_text()),
        file_name,
        "application/octet-stream",
        key=f"download:{file_name}",
        on_click="ignore",
        icon=":material/download:",
        type="tertiary",
    )


def show_text(text: str, language: str | None, wrap: bool = True) -> bool:
    """Show `text`, truncated to MAX_DISPLAY_CHARACTERS. Return True if it was not truncated."""
    displayed_text = replace_surrogates(text[:MAX_DISPLAY_CHARACTERS])
    line_count = displayed_text.count("\n") + (len(displayed_text) // 120 if wrap else 0)
    st.code(
        displayed_text,
        language=language,
        wrap_lines=wrap,
        height=440 if line_count > MAX_UNSCROLLED_LINES else "content",
    )
    if len(text) > MAX_DISPLAY_CHARACTERS:
        st.caption(f"The first {MAX_DISPLAY_CHARACTERS:,} of {len(text):,} characters. The download has them all.")
    return len(text) <= MAX_DISPLAY_CHARACTERS


def show_value(value: object, file_stem: str) -> None:
    text, language = (value, None) if isinstance(value, str) else (format_json(value, compact=True), "json")
    if not show_text(text, language):
        show_download_button("Download", f"{file_stem}.{language or 'txt'}", lambda: text)


def paginate_items(item_count: int, page_size: int, plural_noun: str, from_end: bool = False) -> slice:
    """Return the slice of items to show, with a pagination control if `item_count` exceeds `page_size`."""
    if item_count <= page_size:
        return slice(0, item_count)
    page_count = -(-item_count // page_size)
    with st.container(horizontal=True, vertical_alignment="center"):
        page_number = st.pagination(
            page_count, default=page_count if from_end else 1, key=f"inspect-{plural_noun}-{page_count}"
        )
        # With from_end, the last page is full and the first may be partial.
        stop = (
            item_count - (page_count - page_number) * page_size
            if from_end
            else min(page_number * page_size, item_count)
        )
        start = max(stop - page_size, 0) if from_end else (page_number - 1) * page_size
        st.caption(f"{plural_noun.capitalize()} {start + 1:,} to {stop:,} of {item_count:,}")
    return slice(start, stop)
