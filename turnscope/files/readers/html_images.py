"""The pictures in HTML. An embedded one is read like one in a DOCX file; a linked one is never fetched."""

import base64
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from turnscope.files.readers import embedded_images
from turnscope.files.readers.document_text import DocumentText
from turnscope.formatting import format_count_with_noun

MAX_ICON_SIDE_PIXELS = 100  # a picture whose declared width or height is at most this is an icon, a logo or a spacer

_PIXEL_LENGTH_PATTERN = re.compile(r"\s*(\d{1,6})(?:\.\d+)?(?:px)?\s*")


def get_image_url(attributes: Mapping[str, str], style: Mapping[str, str]) -> str:
    """Return the URL of an `img` element, or "" if it is a linked icon."""
    url = (attributes.get("src") or attributes.get("srcset") or attributes.get("data-src") or "").strip()
    length_matches = (
        _PIXEL_LENGTH_PATTERN.fullmatch(style.get(name) or attributes.get(name, "")) for name in ("width", "height")
    )
    is_icon = any(length_match and int(length_match[1]) <= MAX_ICON_SIDE_PIXELS for length_match in length_matches)
    return "" if is_icon and not url.startswith("data:") else url


def add_html_images(document: DocumentText, image_urls: Sequence[str]) -> DocumentText:
    """Add the text of the embedded pictures to `document`, and a note that counts the linked ones."""
    images, linked_count = [], 0
    for url in filter(None, dict.fromkeys(image_urls)):
        if url.startswith("data:"):
            with suppress(ValueError):  # a browser displays no picture for invalid base64 either
                images.append(base64.b64decode(unquote(url.partition(",")[2]) + "=="))
        elif not url.startswith("cid:"):  # a part of an e-mail, which is read as an attachment
            linked_count += 1
    document = embedded_images.add_image_text(document, [*filter(embedded_images.is_large_image, images)])
    if not linked_count:
        return document
    note = (
        f"Left out {format_count_with_noun(linked_count, 'linked picture')}, because links are never fetched. "
        f"{embedded_images.IMAGE_FILE_ADVICE}"
    )
    return replace(document, notes=(*document.notes, note))
