"""Read a PDF: its text layer and form values, and OCR text for the pages that are scans."""

import hashlib
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pypdfium2  # type: ignore[import-untyped]
from pypdfium2 import raw
lazy from PIL import Image

from turnscope.errors import UserError
from turnscope.files.readers.document_text import Box, DocumentText, join_sections
from turnscope.files.readers.embedded_images import MAX_CAPTION_CHARACTERS, format_unread_image_note
from turnscope.files.readers.limits import MAX_FILE_BYTES, MAX_PAGES, PASSWORD_PROTECTED_MESSAGE, check_limit
from turnscope.files.readers.page_layout import PageLayout, Segment
from turnscope.files.readers.pdf_segments import RIGHT_TO_LEFT_LETTER_PATTERN
from turnscope.files.readers.pdf_text import PageTextReader, rotate_rectangle
from turnscope.files.readers.progress import report_progress
from turnscope.files.readers.text_decoding import normalize_text
lazy from turnscope.files.readers import scan_reader

MIN_SCAN_AREA_FRACTION = 0.2
PROGRESS_INTERVAL_PAGES = 20

# PDFium is not thread safe, even across documents; so everything is also closed inside the lock.
_PDFIUM_LOCK = threading.Lock()


@dataclass
class _Page:
    segment_groups: list[list[Segment]]  # one for each text direction
    is_scan: bool = False
    has_ocr_layer: bool = False
    has_unread_image: bool = False


def read_pdf(data: bytes) -> DocumentText:
    with _open_pdf(data) as document:
        with _PDFIUM_LOCK:
            page_count = len(document)
        check_limit(page_count, MAX_PAGES, "pages")
        sections, scanned_pages, layout, character_count = list[DocumentText](), dict[int, _Page](), PageLayout(), 0
        unread_image_count = 0
        for page_index in range(page_count):
            if page_index and page_index % PROGRESS_INTERVAL_PAGES == 0:
                report_progress(f"Reading page {page_index:,} of {page_count:,}", page_index / page_count)
            if (page := _read_page(document, page_index)).is_scan:
                scanned_pages[page_index] = page
            unread_image_count += page.has_unread_image
            texts = [] if page.is_scan else [layout.format_page(segments)[0] for segments in page.segment_groups]
            sections.append(DocumentText("\n\n".join(filter(None, texts))))
            character_count += len(sections[-1].text)
            check_limit(character_count, MAX_FILE_BYTES, "characters")
        if unread_image_count:
            sections.append(DocumentText("", notes=(format_unread_image_note(unread_image_count),)))
        if not scanned_pages:
            return join_sections(sections)
        file_hash = hashlib.sha256(data).digest()
        scan_sources = [
            scan_reader.ScanSource(
                f"Page {page_index + 1}",
                (file_hash, page_index),
                partial(_render_page, document, page_index),
                [segment for segments in page.segment_groups for segment in segments],
                page.has_ocr_layer,
            )
            for page_index, page in scanned_pages.items()
        ]
        try:
            scan_sections = list(scan_reader.read_scans(scan_sources))
        except UserError as error:
            scan_sections = [DocumentText(layout.format_page(source.text_layer_segments)[0]) for source in scan_sources]
            if not any(section.text for section in [*sections, *scan_sections]):
                raise
            sections.append(DocumentText("", f"Only its text layer was read. {error}"))
        for page_index, section in zip(scanned_pages, scan_sections, strict=True):
            sections[page_index] = section
        return join_sections(sections)


@contextmanager
def _open_pdf(data: bytes) -> Iterator[Any]:
    with _PDFIUM_LOCK:
        try:
            document = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise UserError(PASSWORD_PROTECTED_MESSAGE) from None
            raise
        document.init_forms()
    try:
        yield document
    finally:
        with _PDFIUM_LOCK:
            document.close()


@contextmanager
def _open_page(document: Any, page_index: int) -> Iterator[Any]:
    with _PDFIUM_LOCK:
        page = document[page_index]
        try:
            yield page
        finally:
            page.close()


def _read_page(document: Any, page_index: int) -> _Page:
    with _open_page(document, page_index) as page:
        reader = PageTextReader(page, text_page := page.get_textpage(), document.formenv)
        page_text, rotation, page_rectangle = reader.read_text(), page.get_rotation(), page.get_bbox()
        image_area = sum((right - left) * (top - bottom) for left, bottom, right, top in reader.image_rectangles)
        has_large_image = image_area > MIN_SCAN_AREA_FRACTION * page.get_width() * page.get_height()
        has_graphics = reader.has_graphics
        if page_text.visible_segments and (lines := _split_right_to_left_lines(text_page.get_text_range())):
            return _Page([lines], has_unread_image=has_large_image)
    segment_groups = sorted(page_text.visible_segments.values(), key=len, reverse=True)
    text = "".join(segment.text for segments in segment_groups for segment in segments)
    if _has_unmapped_glyphs(text):
        return _Page([], is_scan=True)
    if not ((has_large_image and len(text) <= MAX_CAPTION_CHARACTERS) or (has_graphics and not text)):
        return _Page(segment_groups, has_unread_image=has_large_image)
    ocr_segments = page_text.invisible_segments.get(rotation, [])
    segments = [*page_text.visible_segments.get(rotation, []), *ocr_segments]
    left, top, right, bottom = rotate_rectangle(page_rectangle, rotation)
    for segment in segments:
        segment.box = Box(
            (segment.left - left) / (right - left),
            (segment.baseline - 0.9 * segment.font_size - top) / (bottom - top),
            (segment.right - left) / (right - left),
            (segment.baseline + 0.25 * segment.font_size - top) / (bottom - top),
        )
    return _Page([segments], is_scan=True, has_ocr_layer=bool(ocr_segments))


def _split_right_to_left_lines(text: str) -> list[Segment]:
    """Return PDFium's own lines if `text` has much Hebrew or Arabic, because PageLayout orders text left to right."""
    if text.isascii() or len(RIGHT_TO_LEFT_LETTER_PATTERN.findall(text)) <= len(text) / 10:
        return []
    lines = filter(None, map(normalize_text, text.splitlines()))
    return [Segment(line, 0, 1, index, 1) for index, line in enumerate(lines)]


def _has_unmapped_glyphs(text: str) -> bool:
    """Return whether most of `text` is in a font without a Unicode mapping, which only OCR can read."""
    sample = "" if text.isascii() else text[:1_000]
    unmapped_count = sum(character == "\ufffd" or unicodedata.category(character)[0] == "C" for character in sample)
    return unmapped_count > len(sample) / 2


def _render_page(document: Any, page_index: int) -> Image.Image:
    with _open_page(document, page_index) as page:
        bitmap = page.render(scale=scan_reader.OCR_IMAGE_SIDE_PIXELS / max(page.get_size()))
        image: Image.Image = bitmap.to_pil().convert("RGB")
        bitmap.close()
        return image
