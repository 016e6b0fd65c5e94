"""Validation and encoding of image and PDF attachments."""

import base64
import io
from collections.abc import Sequence

lazy from PIL import Image

from turnscope.errors import UserError

MAX_ATTACHMENT_MB = 10
MAX_ATTACHMENTS = 8
MAX_PIXELS = 64_000_000
PDF_MIME_TYPE = "application/pdf"
SUPPORTED_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


def encode_data_urls(files: Sequence[tuple[str, bytes]]) -> tuple[str, ...]:
    """Encode (file name, bytes) pairs as data URLs, with the bytes unchanged and the MIME type detected from them."""
    if len(files) > MAX_ATTACHMENTS:
        raise UserError(
            f"A message can have at most {MAX_ATTACHMENTS} files, got {len(files)}. Send the rest separately."
        )
    return tuple(
        f"data:{_detect_mime_type(file_name, data)};base64,{base64.b64encode(data).decode()}"
        for file_name, data in files
    )


def _detect_mime_type(file_name: str, data: bytes) -> str:
    if not data.startswith(b"%PDF-"):
        return f"image/{_detect_image_format(file_name, data)}"
    if len(data) > MAX_ATTACHMENT_MB * 2**20:
        raise UserError(f"{file_name} is over {MAX_ATTACHMENT_MB} MB. Split it, or use the Extract page.")
    return PDF_MIME_TYPE


def _detect_image_format(file_name: str, data: bytes) -> str:
    size_error = UserError(
        f"{file_name} is over {MAX_ATTACHMENT_MB} MB or {MAX_PIXELS // 10**6} megapixels. Scale it down."
    )
    if len(data) > MAX_ATTACHMENT_MB * 2**20:
        raise size_error
    try:
        with Image.open(io.BytesIO(data), formats=SUPPORTED_IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise size_error
            image.load()
            # MPO is the JPEG variant that many phones write.
            return "jpeg" if image.format == "MPO" else str(image.format).lower()
    except Image.DecompressionBombError:
        raise size_error from None
    except OSError, SyntaxError, ValueError:
        raise UserError(f"{file_name} is not a valid PNG, JPEG, WebP, GIF or PDF file. Convert it first.") from None
