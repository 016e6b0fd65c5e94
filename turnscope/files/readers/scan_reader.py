"""Read photos and scanned pages: their OCR text, a page image, and the position of each text segment on it."""

import base64
import hashlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO

import cachetools
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from turnscope.errors import UserError
from turnscope.files.readers.document_text import Box, DocumentText, ScannedPage, join_sections
from turnscope.files.readers.limits import check_limit
from turnscope.files.readers.page_layout import PageLayout, Segment
from turnscope.files.readers.progress import report_progress
lazy from turnscope.files import ocr

MAX_SCANNED_PAGES = 500
MAX_IMAGE_PIXELS = 80_000_000
# An image is scaled to the area of a square with this side, at most, so that a long receipt stays legible.
OCR_IMAGE_SIDE_PIXELS = 2_200
STORED_IMAGE_SIDE_PIXELS = 1_300
JPEG_QUALITY = 60
PAGE_CACHE_BYTES = 150_000_000
MIN_CONTRAST = 40  # between the darkest and lightest grey level of a page that is not blank
NO_TEXT_PLACEHOLDER = "[image without recognized text]"
_IMAGE_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "HEIF")

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class ScanSource:
    label: str
    cache_key: Hashable
    load_image: Callable[[], Image.Image]
    text_layer_segments: list[Segment] = field(default_factory=list)  # from a PDF's text layer; each has a box
    has_ocr_layer: bool = False  # `text_layer_segments` cover the page, so OCR is skipped


def read_image(data: bytes) -> DocumentText:
    return join_sections(read_scans(open_image(data)))


def open_image(data: bytes, label: str = "") -> list[ScanSource]:
    """Return a source for each page of an image file. Without a `label`, the pages are numbered."""
    try:
        image = Image.open(BytesIO(data), formats=_IMAGE_FORMATS)
    except UnidentifiedImageError:
        raise UserError("It is damaged, or not an image. Save it as PNG or JPEG.") from None
    except Image.DecompressionBombError:
        raise _create_size_error() from None
    file_hash, frame_count = hashlib.sha256(data).digest(), getattr(image, "n_frames", 1)
    return [
        ScanSource(label or f"Page {index + 1}", (file_hash, index), partial(_load_frame, image, index))
        for index in range(frame_count if image.format == "TIFF" else 1)
    ]


def _create_size_error() -> UserError:
    return UserError(f"It has over {MAX_IMAGE_PIXELS // 10**6} megapixels, which is the limit. Scale it down.")


def _load_frame(image: Image.Image, frame_index: int) -> Image.Image:
    image.seek(frame_index)
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise _create_size_error()
    frame = ImageOps.exif_transpose(image)
    if frame.mode.startswith("I;16"):
        frame = frame.point(lambda level: level / 256)
    if frame.has_transparency_data:
        frame = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
    return _limit_size(frame.convert("RGB"), OCR_IMAGE_SIDE_PIXELS)


def _limit_size(image: Image.Image, square_side: int) -> Image.Image:
    scale = square_side / (image.width * image.height) ** 0.5
    return image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale)))) if scale < 1 else image


def read_scans(sources: Sequence[ScanSource]) -> Iterator[DocumentText]:
    """Yield one section for each of `sources`. It is empty for a blank page."""
    check_limit(len(sources), MAX_SCANNED_PAGES, "scanned pages")
    layout = PageLayout()
    for index, source in enumerate(sources):
        report_progress(f"Recognizing text: scanned page {index + 1} of {len(sources)}", index / len(sources))
        segments, image_url = recognize_page(source)
        text, text_boxes = layout.format_page(segments)
        warning = None
        if image_url and not text:
            text = NO_TEXT_PLACEHOLDER
            warning = f"No text was recognized on {source.label.lower()}; only a vision model can read it."
        pages = (ScannedPage(source.label, 0, len(text), image_url, text_boxes),) if image_url else ()
        yield DocumentText(text, warning, pages)


# Cached for each page, because the app reads the files again when one is added, and a rerun interrupts a read.
@cachetools.cached(
    cachetools.LRUCache(PAGE_CACHE_BYTES, getsizeof=lambda result: len(result[1]) + 400 * len(result[0]) + 400),
    key=lambda source: source.cache_key,
    lock=threading.Lock(),
)
def recognize_page(source: ScanSource) -> tuple[list[Segment], str]:
    """Return a page's segments and the data URL of its upright image, which is empty if the page is blank."""
    image, segments = source.load_image(), source.text_layer_segments
    grey_levels = [level for level, count in enumerate(image.convert("L").histogram()) if count]
    if grey_levels[-1] - grey_levels[0] < MIN_CONTRAST and not segments:
        return [], ""
    if not source.has_ocr_layer:
        upright_image, recognized_segments = ocr.recognize_text(image)
        # The text layer is exact, so it replaces the OCR text at the same position.
        text_layer_segments = (
            [_scale_to_image(segment, image) for segment in segments] if upright_image is image else []
        )
        text_layer_boxes = [segment.box for segment in text_layer_segments if segment.box]
        ocr_segments = [
            segment
            for segment in recognized_segments
            if not (segment.box and any(_is_mostly_inside(segment.box, box) for box in text_layer_boxes))
        ]
        ocr_boxes = [segment.box for segment in ocr_segments if segment.box]
        segments = ocr_segments + [
            segment
            for segment in text_layer_segments
            if not (segment.box and any(_is_mostly_inside(segment.box, box) for box in ocr_boxes))
        ]
        image = upright_image
    rounded_segments = [
        replace(segment, box=Box(*(round(value, 4) for value in segment.box))) for segment in segments if segment.box
    ]
    return rounded_segments, encode_image_url(_limit_size(image, STORED_IMAGE_SIDE_PIXELS))


def _scale_to_image(segment: Segment, image: Image.Image) -> Segment:
    assert segment.box
    left, top, right, bottom = segment.box
    height = (bottom - top) * image.height
    baseline = bottom * image.height - 0.2 * height
    return Segment(segment.text, left * image.width, right * image.width, baseline, 0.85 * height, segment.box)


def _is_mostly_inside(inner_box: Box, outer_box: Box) -> bool:
    overlap = min(inner_box.right, outer_box.right) - max(inner_box.left, outer_box.left)
    return outer_box.top <= (inner_box.top + inner_box.bottom) / 2 <= outer_box.bottom and overlap > 0.6 * (
        inner_box.right - inner_box.left
    )


def encode_image_url(image: Image.Image) -> str:
    image.save(output := BytesIO(), "JPEG", quality=JPEG_QUALITY, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(output.getvalue()).decode()}"
