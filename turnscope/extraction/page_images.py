"""The images of scanned pages: those that accompany a chunk's text, and the position of a span on them."""

import asyncio
import base64
from collections.abc import Iterable, Sequence
from io import BytesIO

lazy from PIL import Image

from turnscope.extraction.grounding.number_parser import Span
from turnscope.files.readers.document_text import Box, ScannedPage
from turnscope.json_values import JsonObject
from turnscope.models import capabilities
from turnscope.models.spec import ModelSpec
lazy from turnscope.files.readers.scan_reader import encode_image_url

CROP_MARGIN = 0.002  # as a fraction of the page's height


async def load_image_blocks(spec: ModelSpec, pages: Sequence[ScannedPage], span: Span) -> list[JsonObject]:
    """Return a content block for each page that `span` overlaps, or none unless the model is known to accept images."""
    if not (pages := find_pages(pages, span)) or not (await capabilities.get_capabilities(spec)).supports_images:
        return []
    urls = await asyncio.to_thread(lambda: [crop_to_span(page, span) for page in pages])
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def find_pages(pages: Iterable[ScannedPage], span: Span) -> list[ScannedPage]:
    return [page for page in pages if page.start < span[1] and span[0] < page.end]


def find_boxes(page: ScannedPage, span: Span) -> list[Box]:
    """Return the rectangles that cover `span` on `page`. Positions inside a text segment are interpolated."""
    start, end, boxes = span[0] - page.start, span[1] - page.start, []
    for box_start, box_end, box in page.text_boxes:
        if box_start < end and start < box_end:
            character_width = (box.right - box.left) / (box_end - box_start)
            left = box.left + character_width * max(0, start - box_start - 1)
            right = box.right - character_width * max(0, box_end - end - 1)
            boxes.append(box._replace(left=left, right=right))
    return boxes


def crop_to_span(page: ScannedPage, span: Span) -> str:
    """Return the image URL of the rows in `span`, so that the model extracts no record of another chunk."""
    if (span[0] <= page.start and page.end <= span[1]) or not (boxes := find_boxes(page, span)):
        return page.image_url
    top = 0 if span[0] <= page.start else max(0, min(box.top for box in boxes) - CROP_MARGIN)
    bottom = 1 if page.end <= span[1] else min(1, max(box.bottom for box in boxes) + CROP_MARGIN)
    image = Image.open(BytesIO(base64.b64decode(page.image_url.partition(",")[2])), formats=["JPEG"])
    return encode_image_url(image.crop((0, int(top * image.height), image.width, int(bottom * image.height) + 1)))
