"""The result of reading a document file, and the plain-text notation that all document readers share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple

from turnscope.files.readers.text_decoding import normalize_text

CHECKED_BOX, UNCHECKED_BOX = "☒", "☐"
MAX_REPEATED_CELL_CHARACTERS = 200

_ROMAN_NUMERALS = dict(m=1000, cm=900, d=500, cd=400, c=100, xc=90, l=50, xl=40, x=10, ix=9, v=5, iv=4, i=1)  # noqa: C408


type RunStyle = Literal["plain", "superscript", "subscript", "struck"]


class Box(NamedTuple):
    """A rectangle, in fractions of the page's width and height from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float


class TextBox(NamedTuple):
    """The position on the page of the text from offset `start` to `end`, relative to the start of the page's text."""

    start: int
    end: int
    box: Box


@dataclass(frozen=True, slots=True)
class ScannedPage:
    """A page whose text, from offset `start` to `end` of the document, comes from OCR."""

    label: str
    start: int
    end: int
    image_url: str  # a JPEG data URL
    text_boxes: tuple[TextBox, ...]


@dataclass(frozen=True, slots=True)
class DocumentText:
    text: str
    warning: str | None = None  # set if a part of the file could not be read
    pages: tuple[ScannedPage, ...] = ()
    notes: tuple[str, ...] = ()  # sentences on what was left out by design


def join_sections(sections: Iterable[DocumentText]) -> DocumentText:
    """Concatenate `sections` with blank lines between them, and shift the offsets of their pages."""
    texts, warnings, notes, pages, offset = [], [], list[str](), [], 0
    for section in sections:
        notes += section.notes
        if section.warning:
            warnings.append(section.warning)
        if section.text:
            pages += [replace(page, start=page.start + offset, end=page.end + offset) for page in section.pages]
            texts.append(section.text)
            offset += len(section.text) + 2
    return DocumentText("\n\n".join(texts), " ".join(warnings) or None, tuple(pages), tuple(notes))


def normalize_lines(text: str) -> str:
    """Normalize `text` and strip trailing whitespace. Leading tabs are empty table cells, so they are retained."""
    text = text.lstrip("\n ")
    indent = text[: len(text) - len(text.lstrip("\t"))]
    text = "\n".join([line.rstrip() for line in normalize_text(text).split("\n")])
    return text and indent + text


def format_superscript(text: str) -> str:
    """Return `text` after a caret. Ordinal suffixes and symbols such as ® cannot be misread, and are unchanged."""
    content = text.strip()
    if not any(map(str.isalnum, content)) or (len(content) > 1 and content.isalpha()):
        return text
    return _format_super_or_subscript("^", text)


def format_subscript(text: str, preceding_text: str) -> str:
    """Return `text` after an underscore if its digits would extend the number that ends `preceding_text`."""
    return _format_super_or_subscript("_", text) if text[:1].isdigit() and preceding_text[-1:].isdigit() else text


def _format_super_or_subscript(marker: str, text: str) -> str:
    content = text.strip()
    operand = content if re.fullmatch(r"[-−+]?\w+(?:[.,]\d+)*[-−+]?", content) else f"({content})"
    return text.replace(content, marker + operand, 1)


def format_struck_text(text: str) -> str:
    """Return each line and cell of `text` between double tildes, as in Markdown."""
    return re.sub(r"\S(?:[^\n\t]*\S)?", r"~~\g<0>~~", text.replace("~~", ""))


def format_runs(runs: Iterable[tuple[RunStyle, str]]) -> str:
    """Concatenate (style, text) `runs`, with superscripts, subscripts and struck text marked."""
    text = ""
    for style, group in groupby(runs, lambda run: run[0]):
        run_text = "".join([part for _, part in group])
        if style == "superscript":
            run_text = format_superscript(run_text)
        elif style == "subscript":
            run_text = format_subscript(run_text, text)
        text += format_struck_text(run_text) if style == "struck" else run_text
    return text


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return one line for each row, with tabs between cells.

    A row that has a single cell or contains a table is a layout container, so the lines of its cells are retained.
    """
    lines = []
    for row in rows:
        cells = [cell for cell in row if cell and not cell.isspace()]
        if any("\t" in cell for cell in cells) or (len(cells) == len(row) == 1):
            lines += [cell.strip("\n ") for cell in cells]
        elif cells:
            lines.append("\t".join([" ".join(cell.split()) for cell in row]))
    return "\n".join(lines)


def get_repeated_cell_text(text: str) -> str:
    """Return the text for the other rows of a merged cell. A long cell is a layout column, and is not repeated."""
    return text if len(text) <= MAX_REPEATED_CELL_CHARACTERS and "\t" not in text else ""


def format_list_number(number: int, number_style: str) -> str:
    """Format `number` in `number_style`, which is a value of HTML's `<ol type>`: 1, a, A, i or I."""
    if number_style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    text = ""
    if number_style in "aA":
        while number:
            number, letter_index = divmod(number - 1, 26)
            text = chr(ord("a") + letter_index) + text
    else:
        for numeral, value in _ROMAN_NUMERALS.items():
            count, number = divmod(number, value)
            text += numeral * count
    return text.upper() if number_style.isupper() else text
