"""Escaping that makes Streamlit's Markdown display text verbatim."""

import re

from turnscope.json_values import replace_surrogates

# Streamlit replaces arrows and emoji codes, and links e-mail addresses, after resolving backslash escapes. An empty
# coloured span prevents that: it splits the text node without changing the visible or copied text.
EMPTY_SPAN = ":red[]"

SPECIAL_SYNTAX_PATTERN = re.compile(
    r"(?P<symbol>(?<!\S)(?:<->|->|<-|--|>=|<=|~=)(?:(?!\S)|(?=www|http)))"
    r"|(?P<code>:(?=[\w+-]+:)|@)"
    r"|[\\`*_\[\]<>&$~|:{#!]|^[-+=]|(?<=www)\.|(?<=:material)/|(?<=\d)[.)](?!\S)",
    re.IGNORECASE,
)
LINE_BREAK = "\\\n"


def escape_markdown(text: str) -> str:
    """Escape `text` for any element that takes Markdown: labels, captions, toasts, st.error, st.table cells."""
    lines = replace_surrogates(text).strip().splitlines()
    return LINE_BREAK.join(escape_inline(line.strip()) for line in lines)


def escape_inline(line: str) -> str:
    """Escape all Markdown syntax in a line or a fragment of a line."""
    return SPECIAL_SYNTAX_PATTERN.sub(_escape_match, line)


def _escape_match(match: re.Match[str]) -> str:
    return EMPTY_SPAN.join("\\" + character for character in match[0]) + (EMPTY_SPAN if match["code"] else "")
