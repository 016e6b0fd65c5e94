"""Rewrite the Office markup that anydoc ignores as plain text runs, before anydoc reads the file.

That is superscripts, subscripts, hidden text and slides, form fields, symbols, tabs, headers and footers.
"""

import re
from collections.abc import Callable, Iterable
from io import BytesIO
from itertools import groupby
from typing import Any
from zipfile import ZipFile

from lxml import etree

from turnscope.files.readers.document_text import CHECKED_BOX, UNCHECKED_BOX, format_subscript, format_superscript

TAB_PLACEHOLDER = "\U000f0009"  # a private-use character, because anydoc converts a tab to a space

_WORD_TEXT_PART_PATTERN = re.compile(r"word/(document|footnotes|endnotes)\d*\.xml")
_WORD_MARKUP_PATTERN = re.compile(
    rb"vertAlign|vanish|ffData|:sym |noBreakHyphen|tab ?/>|:ptab|Style |:position |showingPlcHdr"
)
_SLIDE_PART_PATTERN = re.compile(r"ppt/(slides/slide|notesSlides/notesSlide)\d+\.xml")
_MEDIA_PART_PATTERN = re.compile(r"/(media|fonts)/")
_FALSE_VALUES = ("0", "false", "off")
_RUN_CHARACTERS = {"tab": TAB_PLACEHOLDER, "ptab": TAB_PLACEHOLDER, "noBreakHyphen": "-"}
_SYMBOL_FONTS = {
    "Symbol": dict(
        zip(
            "abcdefghijklmnpqrstuwxyzDFGLPQSW\xa3\xb3\xb4\xb8\xb9\xbb\xae\xa5\xb7",
            "αβχδεφγηιϕκλμνπθρστυωξψζΔΦΓΛΠΘΣΩ≤≥×÷≠≈→∞•",
            strict=True,
        )
    ),
    "Wingdings": dict.fromkeys("opqr\xa8", UNCHECKED_BOX)
    | dict.fromkeys("x\xfd\xfe", CHECKED_BOX)
    | {"\xfb": "✗", "\xfc": "✓", "\xe0": "→"},
    "Wingdings 2": dict.fromkeys("\xa3*", UNCHECKED_BOX) | dict.fromkeys("QRST", CHECKED_BOX) | {"O": "✗", "P": "✓"},
}


def preprocess_docx(archive: ZipFile) -> bytes:
    parts = _read_parts(archive)
    headers, footers = _parse_distinct_parts(parts, "header"), _parse_distinct_parts(parts, "footer")
    part_names = [
        name
        for name in filter(_WORD_TEXT_PART_PATTERN.fullmatch, parts)
        if headers or footers or _WORD_MARKUP_PATTERN.search(parts[name])
    ]
    styles = _RunStyles(parts.get("word/styles.xml", b"<styles/>") if part_names else b"<styles/>")
    for name in part_names:
        root = _parse_xml(parts[name])
        if (body := root.find("{*}body")) is not None:
            body[:0] = [block for header in headers for block in header]
            body.extend([block for footer in footers for block in footer])
        _rewrite_word_part(root, styles)
        parts[name] = etree.tostring(root, encoding="utf-8")
    return _write_archive(parts)


def preprocess_pptx(archive: ZipFile) -> bytes:
    parts = _read_parts(archive)
    for name in list(filter(_SLIDE_PART_PATTERN.fullmatch, parts)):
        if not re.search(rb"baseline=|show=|hidden=", parts[name]):
            continue
        root = _parse_xml(parts[name])
        if root.get("show") in _FALSE_VALUES:
            root.find("{*}cSld/{*}spTree").clear()
            parts.pop(name.replace("slides/", "slides/_rels/") + ".rels", None)  # the link to its notes
        for properties in root.xpath("//*[local-name()='cNvPr'][@hidden='1' or @hidden='true']"):
            properties.getparent().getparent().clear()
        for paragraph in root.iter("{*}p"):
            _mark_super_and_subscripts(paragraph.findall("{*}r"), _get_slide_run_alignment)
        parts[name] = etree.tostring(root, encoding="utf-8")
    return _write_archive(parts)


def _parse_distinct_parts(parts: dict[str, bytes], base_name: str) -> list[Any]:
    """Return the root elements of the numbered Word parts named `base_name`, one for each distinct text."""
    roots = (_parse_xml(parts[name]) for name in sorted(parts) if re.fullmatch(rf"word/{base_name}\d*\.xml", name))
    return list({"".join(root.itertext()): root for root in roots}.values())


def _read_parts(archive: ZipFile) -> dict[str, bytes]:
    return {name: b"" if _MEDIA_PART_PATTERN.search(name) else archive.read(name) for name in archive.namelist()}


def _write_archive(parts: dict[str, bytes]) -> bytes:
    with ZipFile(output := BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return output.getvalue()


def _parse_xml(content: bytes) -> Any:
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def _get_attribute(element: Any, name: str = "val", default: str = "") -> str:
    """Return the attribute `name`, in the namespace of `element`."""
    return default if element is None else str(element.get(element.tag.rpartition("}")[0] + "}" + name, default))


class _RunStyles:
    """Resolves the run properties that affect the text, through character and paragraph styles."""

    def __init__(self, styles_xml: bytes) -> None:
        self._properties_by_style: dict[str, dict[str, str]] = {}
        if b"vanish" not in styles_xml and b"vertAlign" not in styles_xml:
            return
        styles = {_get_attribute(style, "styleId"): style for style in _parse_xml(styles_xml).iter("{*}style")}
        for style_id, style in styles.items():
            properties: dict[str, str] = {}
            for _ in range(20):  # bounds a cycle of basedOn references
                properties = self._read_properties(style.find("{*}rPr")) | properties
                if (style := styles.get(_get_attribute(style.find("{*}basedOn")))) is None:
                    break
            if properties:
                self._properties_by_style[style_id] = properties

    def get_properties(self, run: Any, paragraph_style: str) -> dict[str, str]:
        properties = self._read_properties(run[0] if len(run) and run[0].tag.endswith("}rPr") else None)
        character_properties = self._properties_by_style.get(properties.get("rStyle", ""), {})
        return self._properties_by_style.get(paragraph_style, {}) | character_properties | properties

    @staticmethod
    def _read_properties(properties: Any) -> dict[str, str]:
        if properties is None:
            return {}
        children = properties.iterchildren("{*}vanish", "{*}vertAlign", "{*}position", "{*}rStyle")
        return {etree.QName(child).localname: _get_attribute(child, default="true") for child in children}


def _rewrite_word_part(root: Any, styles: _RunStyles) -> None:
    for element in list(root.iter("{*}tab", "{*}ptab", "{*}noBreakHyphen", "{*}sym")):
        if element.getparent().tag.endswith("}r"):
            namespace, _, tag = element.tag.rpartition("}")
            element.text = _RUN_CHARACTERS.get(tag) or _decode_symbol(element)
            element.tag = namespace + "}t"
    for form_field in list(root.iter("{*}ffData")):
        if text := _format_form_field(form_field):
            run = form_field.getparent().getparent()
            run.addprevious(value_run := etree.Element(run.tag))
            etree.SubElement(value_run, run.tag[:-1] + "t").text = text
    for placeholder_flag in list(root.iter("{*}showingPlcHdr")):  # the prompt of an empty control is not its value
        for text_element in placeholder_flag.getparent().getparent().iter("{*}t"):
            text_element.text = ""
    runs_by_paragraph: dict[Any, list[Any]] = {}
    for run in root.iter(root.tag.rpartition("}")[0] + "}r"):
        runs_by_paragraph.setdefault(next(run.iterancestors("{*}p"), root), []).append(run)
    for paragraph, runs in runs_by_paragraph.items():
        paragraph_style = _get_attribute(next(paragraph[0].iterchildren("{*}pStyle"), None))
        alignments = {}
        for run in runs:
            properties = styles.get_properties(run, paragraph_style)
            if properties.get("vanish", "0") not in _FALSE_VALUES:
                etree.strip_elements(run, "{*}t", "{*}br", "{*}drawing", "{*}pict", "{*}footnoteReference")
            else:
                is_raised = properties.get("position", "0")[:1] not in "-0"
                alignments[run] = properties.get("vertAlign", "superscript" if is_raised else "baseline")
        if set(alignments.values()) - {"baseline"}:
            _mark_super_and_subscripts(alignments, alignments.__getitem__)


def _decode_symbol(symbol: Any) -> str:
    code_point = int(_get_attribute(symbol, "char", "20"), 16)
    if (font := _get_attribute(symbol, "font")) not in _SYMBOL_FONTS:
        return chr(code_point)
    character = chr(code_point & 0xFF)
    return _SYMBOL_FONTS[font].get(character, character if font == "Symbol" else "•")


def _format_form_field(form_field: Any) -> str:
    """Return the displayed value of a legacy check box or drop-down list. A text field's value is an ordinary run."""
    if (check_box := form_field.find("{*}checkBox")) is not None:
        state_elements = [*check_box.iterchildren("{*}checked"), *check_box.iterchildren("{*}default")]
        is_checked = bool(state_elements) and _get_attribute(state_elements[0], default="1") not in _FALSE_VALUES
        return CHECKED_BOX if is_checked else UNCHECKED_BOX
    if (drop_down := form_field.find("{*}ddList")) is not None:
        index_elements = [*drop_down.iterchildren("{*}result"), *drop_down.iterchildren("{*}default"), None]
        selected_index = int(_get_attribute(index_elements[0], default="0"))
        return "".join(map(_get_attribute, drop_down.findall("{*}listEntry")[selected_index : selected_index + 1]))
    return ""


def _get_slide_run_alignment(run: Any) -> str:
    properties = run.find("{*}rPr")
    offset = 0 if properties is None else float(properties.get("baseline", "0").removesuffix("%"))
    return "superscript" if offset > 0 else "subscript" if offset < 0 else "baseline"


def _mark_super_and_subscripts(runs: Iterable[Any], get_alignment: Callable[[Any], str]) -> None:
    """Rewrite each sequence of superscript or subscript `runs` of one paragraph in the plain-text notation."""
    preceding_text = ""
    for alignment, group in groupby(runs, get_alignment):
        elements = [element for run in group for element in run.iterchildren("{*}t")]
        text = "".join(element.text or "" for element in elements)
        if text and alignment in ("superscript", "subscript"):
            for element in elements:
                element.text = ""
            is_superscript = alignment == "superscript"
            elements[0].text = format_superscript(text) if is_superscript else format_subscript(text, preceding_text)
            elements[0].set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        preceding_text = text or preceding_text
