"""Read the text segments of one PDF page from PDFium's characters, form fields and annotations.

The caller holds the PDFium lock.
"""

import ctypes
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from pypdfium2 import raw  # type: ignore[import-untyped]

from turnscope.files.readers.document_text import CHECKED_BOX, UNCHECKED_BOX
from turnscope.files.readers.page_layout import Segment
from turnscope.files.readers.pdf_segments import MAX_WORD_GAP, SegmentBuilder
from turnscope.files.readers.text_decoding import normalize_text

MAX_MEAN_CHARACTER_WIDTH = 0.6  # in units of the font size

_WORD_PATTERN = re.compile(r"[^\s\ufffe\x02]+[\ufffe\x02]?")

type Rectangle = tuple[float, float, float, float]  # left, bottom, right and top, in PDF coordinates


class _TextStyle(NamedTuple):
    angle: int  # of the baseline, counterclockwise in degrees
    font_size: float
    is_invisible: bool
    is_white: bool


@dataclass
class PageText:
    """Segments by the angle of their baseline. Invisible segments over an image are the OCR layer of a scan."""

    visible_segments: dict[int, list[Segment]] = field(default_factory=dict)
    invisible_segments: dict[int, list[Segment]] = field(default_factory=dict)


def rotate_rectangle(rectangle: Rectangle, angle: int) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of `rectangle` in the reading direction `angle`, with y downwards."""
    left, bottom, right, top = rectangle
    if not angle:
        return left, -top, right, -bottom
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    x_values = [x * cosine + y * sine for x in (left, right) for y in (bottom, top)]
    y_values = [x * sine - y * cosine for x in (left, right) for y in (bottom, top)]
    return min(x_values), min(y_values), max(x_values), max(y_values)


class PageTextReader:
    def __init__(self, page: Any, text_page: Any, form_environment: Any) -> None:
        self._page, self._text_page, self._form_environment = page, text_page, form_environment
        self._page_rectangle = page.get_bbox()
        self._styles_by_address: dict[bytes, _TextStyle] = {}
        self._character_box, self._origin_x, self._origin_y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
        self._strike_rectangles: list[Rectangle] = []

    def read_text(self) -> PageText:
        annotation_segments = list(self._iter_annotation_segments())
        page_text = PageText()
        builders: dict[tuple[int, bool], SegmentBuilder] = {}
        for text, first_index, style, follows_space in self._iter_words():
            if (key := (style.angle, style.is_invisible)) not in builders:
                strike_rectangles = [*self._strike_rectangles, *self._path_rectangles]
                builders[key] = SegmentBuilder(
                    [rotate_rectangle(rectangle, style.angle) for rectangle in strike_rectangles]
                )
            for word in self._locate_word(text, first_index, style):
                builders[key].add_word(word, follows_space)
                follows_space = False
        for (angle, is_invisible), builder in builders.items():
            segments_by_angle = page_text.invisible_segments if is_invisible else page_text.visible_segments
            segments_by_angle[angle] = builder.build_segments()
        if annotation_segments:
            page_text.visible_segments.setdefault(self._page.get_rotation(), []).extend(annotation_segments)
        return page_text

    def _locate_word(self, text: str, first_index: int, style: _TextStyle) -> list[Segment]:
        """Return the word with its position, or nothing if it is off the page or white on white."""
        text_page_handle, box, font_size = self._text_page.raw, self._character_box, style.font_size
        raw.FPDFText_GetCharOrigin(text_page_handle, first_index, self._origin_x, self._origin_y)
        x, y = self._origin_x.value, self._origin_y.value
        page_left, page_bottom, page_right, page_top = self._page_rectangle
        if not (page_left - font_size <= x <= page_right and page_bottom - 1 <= y <= page_top):
            return []
        if style.is_white and not self._has_background(x, y):
            return []
        left, baseline, _, _ = rotate_rectangle((x, y, x, y), style.angle)
        raw.FPDFText_GetLooseCharBox(text_page_handle, first_index + len(text) - 1, box)
        last_left, _, right, _ = rotate_rectangle((box.left, box.bottom, box.right, box.top), style.angle)
        if len(text) > 1 and last_left < left - font_size / 10:  # right-to-left text
            left, right = last_left, left + font_size / 2
        elif len(text) > 1 and right - left > font_size * (MAX_MEAN_CHARACTER_WIDTH * len(text) + 0.3):
            # Some writers reach the next table cell by character spacing, for which PDFium generates no space.
            words: list[Segment] = []
            for index, character in enumerate(text, first_index):
                for segment in self._locate_word(character, index, style):
                    if words and segment.left - words[-1].right < MAX_WORD_GAP * font_size:
                        words[-1].text, words[-1].right = words[-1].text + character, segment.right
                    else:
                        words.append(segment)
            return words
        return [Segment(text, left, right, baseline, font_size)]

    @cached_property
    def image_rectangles(self) -> list[Rectangle]:
        return self._get_object_rectangles(raw.FPDF_PAGEOBJ_IMAGE)

    @cached_property
    def _path_rectangles(self) -> list[Rectangle]:
        return self._get_object_rectangles(raw.FPDF_PAGEOBJ_PATH)

    @property
    def has_graphics(self) -> bool:
        return bool(self.image_rectangles or self._path_rectangles)

    @cached_property
    def _graphics(self) -> list[tuple[int, Rectangle]]:
        return list(
            _iter_graphics(self._page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, (1, 0, 0, 1, 0, 0))
        )

    def _get_object_rectangles(self, object_type: int) -> list[Rectangle]:
        return [rectangle for graphic_type, rectangle in self._graphics if graphic_type == object_type]

    def _has_background(self, x: float, y: float) -> bool:
        return any(
            left <= x + 1 <= right and bottom <= y + 1 <= top for _, (left, bottom, right, top) in self._graphics
        )

    def _iter_words(self) -> Iterator[tuple[str, int, _TextStyle, bool]]:
        """Yield each word's text, character index, style, and whether a space of the same object precedes it.

        A word that spans text objects is split between them, since a superscript starts a new object.
        """
        text_page_handle, character_count = self._text_page.raw, self._text_page.count_chars()
        page_text = self._text_page.get_text_range()
        if len(page_text) != character_count:  # PDFium omitted characters, so offsets are not character indexes
            code_points = (raw.FPDFText_GetUnicode(text_page_handle, index) for index in range(character_count))
            page_text = "".join(chr(code_point if code_point <= 0x10FFFF else 0xFFFD) for code_point in code_points)
        get_object, previous_object, previous_end = raw.FPDFText_GetTextObject, b"", 0
        for match in _WORD_PATTERN.finditer(page_text):
            start, end = match.span()
            text_object, last_object = (
                bytes(get_object(text_page_handle, start)),
                bytes(get_object(text_page_handle, end - 1)),
            )
            follows_space = text_object == previous_object and start == previous_end + 1
            follows_space = follows_space and not raw.FPDFText_IsGenerated(text_page_handle, previous_end)
            for index in range(start + 1, end) if text_object != last_object else ():
                if (next_object := bytes(get_object(text_page_handle, index))) != text_object:
                    yield page_text[start:index], start, self._get_style(text_object, start), follows_space
                    start, text_object, follows_space = index, next_object, False
            yield page_text[start:end], start, self._get_style(text_object, start), follows_space
            previous_object, previous_end = text_object, end

    def _get_style(self, object_address: bytes, character_index: int) -> _TextStyle:
        if style := self._styles_by_address.get(object_address):
            return style
        text_page_handle, matrix = self._text_page.raw, raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(text_page_handle, character_index, matrix)
        angle = math.degrees(math.atan2(matrix.b, matrix.a))
        angle_step = 90 if abs((angle + 45) % 90 - 45) < 8 else 1
        font_size = abs(raw.FPDFText_GetFontSize(text_page_handle, character_index)) * math.hypot(matrix.c, matrix.d)
        red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
        has_color = raw.FPDFText_GetFillColor(text_page_handle, character_index, red, green, blue, alpha)
        render_mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(text_page_handle, character_index))
        is_filled = has_color and render_mode == raw.FPDF_TEXTRENDERMODE_FILL
        self._styles_by_address[object_address] = style = _TextStyle(
            round(angle / angle_step) * angle_step % 360,
            font_size or 1,
            render_mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or (is_filled and not alpha.value),
            is_filled and min(red.value, green.value, blue.value) >= 250,
        )
        return style

    def _iter_annotation_segments(self) -> Iterator[Segment]:
        """Yield the lines of form values and text box annotations, and collect the strikeout annotations."""
        for index in range(raw.FPDFPage_GetAnnotCount(self._page)):
            annotation, box = raw.FPDFPage_GetAnnot(self._page, index), raw.FS_RECTF()
            raw.FPDFAnnot_GetRect(annotation, box)
            is_hidden = raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW)
            subtype, text = None if is_hidden else raw.FPDFAnnot_GetSubtype(annotation), ""
            if subtype == raw.FPDF_ANNOT_WIDGET and self._form_environment:
                text = self._get_field_value(annotation)
            elif subtype == raw.FPDF_ANNOT_FREETEXT:
                text = _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            elif subtype == raw.FPDF_ANNOT_STRIKEOUT:
                for quad_index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                    raw.FPDFAnnot_GetAttachmentPoints(annotation, quad_index, quad := raw.FS_QUADPOINTSF())
                    x_values, y = (quad.x1, quad.x2, quad.x3), (quad.y1 + quad.y2 + quad.y3 + quad.y4) / 4
                    self._strike_rectangles.append((min(x_values), y, max(x_values), y))
            raw.FPDFPage_CloseAnnot(annotation)
            if text := " ".join(normalize_text(text).split()):
                (left, right), (bottom, top) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
                left, top, right, bottom = rotate_rectangle((left, bottom, right, top), self._page.get_rotation())
                font_size = 11
                baseline = min((top + bottom) / 2, top + font_size) + font_size / 3
                yield Segment(text, left, min(right, left + len(text) * font_size), baseline, font_size)

    def _get_field_value(self, widget: Any) -> str:
        form_environment = self._form_environment
        field_type = raw.FPDFAnnot_GetFormFieldType(form_environment, widget)
        if field_type in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            state = _read_string(raw.FPDFAnnot_GetStringValue, widget, b"AS")
            is_checked = state != "Off" if state else raw.FPDFAnnot_IsChecked(form_environment, widget)
            return CHECKED_BOX if is_checked else UNCHECKED_BOX
        flags = raw.FPDFAnnot_GetFormFieldFlags(form_environment, widget)
        if field_type == raw.FPDF_FORMFIELD_TEXTFIELD and flags & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
            return ""
        if field_type in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
            labels = [
                _read_string(raw.FPDFAnnot_GetOptionLabel, form_environment, widget, index)
                for index in range(raw.FPDFAnnot_GetOptionCount(form_environment, widget))
                if raw.FPDFAnnot_IsOptionSelected(form_environment, widget, index)
            ]
            if labels:
                return ", ".join(labels)
        return _read_string(raw.FPDFAnnot_GetFormFieldValue, form_environment, widget)


def _read_string(function: Any, *arguments: Any) -> str:
    """Call a PDFium function that writes UTF-16 to a buffer, and returns the required size if given none."""
    buffer = ctypes.create_string_buffer(byte_count := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), byte_count)
    return buffer.raw[:-2].decode("utf-16-le", errors="replace")


def _iter_graphics(
    parent: Any, count_objects: Any, get_object: Any, matrix: tuple[float, ...]
) -> Iterator[tuple[int, Rectangle]]:
    """Yield the type and page rectangle of each object other than text, including those in form XObjects."""
    a, b, c, d, e, f = matrix
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for index in range(count_objects(parent)):
        object_type = raw.FPDFPageObj_GetType(page_object := get_object(parent, index))
        if object_type == raw.FPDF_PAGEOBJ_FORM:
            raw.FPDFPageObj_GetMatrix(page_object, form_matrix := raw.FS_MATRIX())
            points = (
                (form_matrix.a, form_matrix.b, 0),
                (form_matrix.c, form_matrix.d, 0),
                (form_matrix.e, form_matrix.f, 1),
            )
            combined_matrix = tuple(
                value for x, y, w in points for value in (x * a + y * c + w * e, x * b + y * d + w * f)
            )
            yield from _iter_graphics(
                page_object, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, combined_matrix
            )
        elif object_type != raw.FPDF_PAGEOBJ_TEXT and raw.FPDFPageObj_GetBounds(page_object, left, bottom, right, top):
            corners = ((left.value, bottom.value), (right.value, top.value))
            (x1, y1), (x2, y2) = ((x * a + y * c + e, x * b + y * d + f) for x, y in corners)
            yield object_type, (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
