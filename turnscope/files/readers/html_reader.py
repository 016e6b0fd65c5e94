"""Read the text that a browser displays for an HTML file. css-inline resolves the cascade, and lxml parses."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import css_inline
from lxml import etree

from turnscope.files.readers import document_text, html_images
from turnscope.files.readers.document_text import CHECKED_BOX, UNCHECKED_BOX, DocumentText
from turnscope.files.readers.limits import MAX_CELLS, check_limit
from turnscope.files.readers.text_decoding import decode_text

MAX_ELEMENT_DEPTH = 6_000
MAX_COLUMN_SPAN = 1_000  # the limit in the HTML standard

_HIDDEN_TAGS = {"script", "style", "template", "datalist", "annotation", "annotation-xml", "defs", "desc", "rp"}
_BLOCK_TAGS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr"),
    *("legend", "li", "main", "nav", "ol", "p", "pre", "section", "summary", "table", "text", "title", "ul"),
}
_BLOCK_DISPLAYS = {"block", "flex", "grid", "list-item", "table", "table-row"}
_MATHML_TEMPLATES = {
    "mfrac": "{}/{}",
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "munderover": "{}_{}^{}",
    "mroot": "{}^(1/{})",
}
_LIST_STYLES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"} | {
    "lower-roman": "i",
    "upper-roman": "I",
    "none": "none",
}
_ZERO_LENGTH_PATTERN = re.compile(r"0(\.0*)?[a-z%]*")
_STYLESHEET_PATTERN = re.compile("<style", re.IGNORECASE)


def read_html(data: bytes, encoding: str | None) -> DocumentText:
    return convert_html(decode_text(data, encoding, is_html=True))


def convert_html(html: str) -> DocumentText:
    if _STYLESHEET_PATTERN.search(html):
        _parse_html(html, _DepthChecker())  # css-inline takes quadratic time in the nesting depth
        html = css_inline.inline(html, link_tags="remove", media_type="screen", resolve_css_variables=True)
    text = document_text.normalize_lines(_parse_html(html, collector := _TextCollector()))
    return html_images.add_html_images(DocumentText(text), collector.image_urls)


def _parse_html(html: str, target: _TextCollector | _DepthChecker) -> str:
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)  # type: ignore[call-overload]
    parser.feed(html.encode(errors="replace") or b" ")
    return str(parser.close())


class _DepthChecker:
    depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        check_limit(self.depth, MAX_ELEMENT_DEPTH, "levels of nested elements")

    def end(self, tag: str) -> None:
        self.depth -= 1

    def close(self) -> str:
        return ""


@dataclass(slots=True)
class _Element:
    tag: str
    attributes: Mapping[str, str]
    style: Mapping[str, str]
    start_index: int  # of its first fragment
    is_subtree_hidden: bool = False  # hides all its descendants too
    is_invisible: bool = False  # inherited, but a descendant can override it
    has_zero_font_size: bool = False  # inherited, but a descendant can override it
    is_preformatted: bool = False
    item_number: int | None = None  # of the last item, in a list


@dataclass(slots=True)
class _Table:
    rows: list[list[str]] = field(default_factory=list)
    row_spans: dict[int, tuple[int, str]] = field(default_factory=dict)  # the end row and the text, by column index


class _TextCollector:
    """An lxml parser target that collects one line for each block, and tabs between table cells."""

    def __init__(self) -> None:
        self.image_urls: list[str] = []
        self._fragments = [""]
        self._open_elements = [_Element("", {}, {}, 0)]
        self._open_tables: list[_Table] = []
        self._select_options: list[tuple[str, bool]] = []
        self._cell_count = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        parent = self._open_elements[-1]
        style = _parse_style(attributes["style"]) if attributes and "style" in attributes else {}
        element = _Element(
            tag,
            attributes,
            style,
            0,
            parent.is_subtree_hidden
            or tag in _HIDDEN_TAGS
            or (bool(attributes) and _is_subtree_hidden(attributes, style)),
            style["visibility"] in ("hidden", "collapse") if "visibility" in style else parent.is_invisible,
            bool(_ZERO_LENGTH_PATTERN.fullmatch(style["font-size"]))
            if "font-size" in style
            else parent.has_zero_font_size,
            parent.is_preformatted or tag in ("pre", "textarea") or style.get("white-space", "").startswith("pre"),
        )
        self._open_elements.append(element)
        check_limit(len(self._open_elements), MAX_ELEMENT_DEPTH, "levels of nested elements")
        if element.is_subtree_hidden or (tag == "dialog" and "open" not in attributes):
            element.is_subtree_hidden = True
            return
        self._append_separator(element)
        if tag == "table":
            self._open_tables.append(_Table())
        elif tag == "tr" and self._open_tables:
            self._open_tables[-1].rows.append([])
        elif tag == "li" and parent.tag == "ol":
            self._fragments.append(_format_next_item_marker(parent, element))
        elif tag == "input" and not element.is_invisible:
            self.data(_format_input(attributes))
        elif tag == "img" and not element.is_invisible:
            self.image_urls.append(html_images.get_image_url(attributes, style))
        element.start_index = len(self._fragments)

    def data(self, text: str) -> None:
        element = self._open_elements[-1]
        if element.is_subtree_hidden or element.is_invisible or element.has_zero_font_size:
            return
        if not element.is_preformatted:
            words = " ".join(text.split())
            has_leading_space = text[:1].isspace() and not self._fragments[-1][-1:].isspace()
            text = " " * has_leading_space + words + " " * bool(words and text[-1].isspace())
        if text:
            self._fragments.append(text)

    def end(self, tag: str) -> None:
        if (element := self._open_elements.pop()).is_subtree_hidden:
            return
        style, alignment = element.style, element.style.get("vertical-align")
        if tag in ("s", "del", "strike") or (
            style and "line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", "")
        ):
            self._replace_content(element, document_text.format_struck_text(self._get_content(element)) + " ")
        if tag in ("td", "th", "tr", "table") and self._open_tables:
            self._end_table_element(element, self._open_tables[-1])
        elif tag == "sup" or alignment == "super" or self._is_raised_number(element):
            self._replace_content(element, document_text.format_superscript(self._get_content(element)))
        elif tag == "sub" or alignment == "sub":
            preceding_text = self._fragments[element.start_index - 1]
            if preceding_text in ("/", "⁄") and re.fullmatch(r"\^\d+", self._fragments[element.start_index - 2]):
                # A raised numerator is not an exponent.
                self._fragments[element.start_index - 2] = self._fragments[element.start_index - 2].replace("^", " ")
            self._replace_content(element, document_text.format_subscript(self._get_content(element), preceding_text))
        elif tag == "option":
            self._select_options.append((self._get_content(element).strip(), "selected" in element.attributes))
        elif tag == "select":
            selected_texts = [text for text, is_selected in self._select_options if is_selected]
            default_texts = [] if "multiple" in element.attributes else [text for text, _ in self._select_options[:1]]
            self._replace_content(element, f" {', '.join(selected_texts or default_texts)} ")
            self._select_options = []
        elif tag in _MATHML_TEMPLATES or tag == "msqrt":
            self._replace_content(element, _format_mathml(tag, self._fragments[element.start_index :]))
        if self._open_elements[-1].tag in _MATHML_TEMPLATES:
            self._replace_content(element, self._get_content(element))  # one fragment for each operand
        self._append_separator(element)

    def close(self) -> str:
        return _remove_blank_lines("".join(self._fragments))

    def _get_content(self, element: _Element) -> str:
        return "".join(self._fragments[element.start_index :])

    def _replace_content(self, element: _Element, text: str) -> None:
        self._fragments[element.start_index :] = [text]

    def _append_separator(self, element: _Element) -> None:
        display = element.style.get("display")
        if display in _BLOCK_DISPLAYS or (element.tag in _BLOCK_TAGS and display not in ("inline", "table-cell")):
            self._fragments.append("\n")
        elif (
            element.tag in ("button", "img")
            or display in ("inline-block", "table-cell")
            or self._open_elements[-1].style.get("display") in ("flex", "grid")
        ):
            self._fragments.append(" ")

    def _is_raised_number(self, element: _Element) -> bool:
        """Return whether `element` is raised by CSS and directly follows a digit, as the cents of a price do."""
        style = element.style
        is_raised = style.get("vertical-align") in ("top", "text-top") or style.get("top", "").startswith("-")
        return is_raised and self._fragments[element.start_index - 1][-1:].isdigit()

    def _end_table_element(self, element: _Element, table: _Table) -> None:
        if element.tag == "table":
            caption = self._get_content(element)
            self._replace_content(element, f"{caption}\n{document_text.format_table(self._open_tables.pop().rows)}")
            return
        if not table.rows:
            table.rows.append([])
        row, row_count = table.rows[-1], len(table.rows)
        previous_length = len(row)
        while (row_span := table.row_spans.get(len(row))) and row_span[0] >= row_count:
            row.append(row_span[1])
        if element.tag != "tr":
            text = _remove_blank_lines(self._get_content(element))
            self._replace_content(element, "")
            column_span = min(max(1, _parse_integer(element.attributes.get("colspan"), 1)), MAX_COLUMN_SPAN)
            end_row = row_count - 1 + (_parse_integer(element.attributes.get("rowspan"), 1) or MAX_CELLS)
            for cell in [text, *[""] * (column_span - 1)]:
                if end_row > row_count:
                    table.row_spans[len(row)] = (end_row, document_text.get_repeated_cell_text(cell))
                row.append(cell)
        self._cell_count += len(row) - previous_length
        check_limit(self._cell_count, MAX_CELLS, "cells")


def _remove_blank_lines(text: str) -> str:
    return "\n".join([line.strip(" ") for line in text.split("\n") if line and not line.isspace()])


@functools.lru_cache(maxsize=1024)
def _parse_style(style: str) -> dict[str, str]:
    declarations = (declaration.partition(":") for declaration in style.lower().split(";"))
    return {name.strip(): value.partition("!")[0].strip() for name, _, value in declarations}


def _parse_integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"\s*-?\d{1,9}\s*", text) else default


def _is_subtree_hidden(attributes: Mapping[str, str], style: Mapping[str, str]) -> bool:
    if not style:
        return "hidden" in attributes
    is_collapsed = style.get("overflow") == "hidden" and any(
        _ZERO_LENGTH_PATTERN.fullmatch(length) or length == "1px"  # as in the text for screen readers
        for length in (style.get(name, "") for name in ("height", "max-height", "width", "max-width"))
    )
    is_off_screen = any(re.match(r"-\d{4}", style.get(name, "")) for name in ("left", "top", "text-indent"))
    display = style.get("display", "none" if "hidden" in attributes else "")
    # Content that fades in is transparent only until its animation has run.
    is_transparent = bool(_ZERO_LENGTH_PATTERN.fullmatch(style.get("opacity", ""))) and not any(
        name.startswith(("animation", "transition")) for name in style
    )
    return display == "none" or is_collapsed or is_off_screen or is_transparent


def _format_input(attributes: Mapping[str, str]) -> str:
    input_type = attributes.get("type", "").lower()
    if input_type in ("checkbox", "radio"):
        return f" {CHECKED_BOX if 'checked' in attributes else UNCHECKED_BOX} "
    return "" if input_type in ("hidden", "password", "image", "file") else f" {attributes.get('value', '')} "


def _format_next_item_marker(list_element: _Element, item: _Element) -> str:
    """Advance the counter of `list_element`, and return the marker of `item`."""
    attributes, previous_number = list_element.attributes, list_element.item_number
    step = -1 if "reversed" in attributes and "start" in attributes else 1
    number = _parse_integer(attributes.get("start"), 1) if previous_number is None else previous_number + step
    list_element.item_number = number = _parse_integer(item.attributes.get("value"), number)
    css_style = list_element.style.get("list-style-type") or list_element.style.get("list-style", "")
    number_style = _LIST_STYLES.get(css_style) or attributes.get("type", "1")
    return "" if number_style == "none" else f"{document_text.format_list_number(number, number_style)}. "


def _format_mathml(tag: str, fragments: list[str]) -> str:
    if tag == "msqrt":
        return f"√({''.join(fragments).strip()})"
    texts = [fragment.strip() for fragment in fragments if fragment.strip()]
    operands = [text if text.replace(".", "").isalnum() else f"({text})" for text in texts]
    return " " * (tag == "mfrac") + _MATHML_TEMPLATES[tag].format(*operands, "", "", "")
