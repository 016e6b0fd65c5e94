"""The pictures in a document that are large enough to be a scan or a screenshot."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

lazy from lxml import etree
lazy from PIL import Image

from turnscope.errors import UserError
from turnscope.files.readers.document_text import DocumentText, join_sections
from turnscope.formatting import format_count_with_noun
lazy from turnscope.files.readers import scan_reader

# A large image with less text than this beside it is a scan with a stamp, or a screenshot under a heading.
MAX_CAPTION_CHARACTERS = 400
MIN_IMAGE_PIXELS = 250_000  # a smaller image is a logo or an icon
IMAGE_FILE_ADVICE = "To read the text in a picture, add it as an image file."

_IMAGE_REFERENCE_PATTERN = re.compile(rb'<\w+:(?:blip|imagedata)\s[^<>]*?:(?:embed|id)="([^"]+)"')


def format_unread_image_note(image_count: int) -> str:
    return f"Left out {format_count_with_noun(image_count, 'large picture')} beside its text. {IMAGE_FILE_ADVICE}"


def find_large_images(archive: ZipFile, part_pattern: str) -> list[bytes]:
    """Return the large images in the Office parts that match `part_pattern`, in content order."""
    member_names, image_names = dict.fromkeys(archive.namelist()), list[str]()
    for part_name in filter(re.compile(part_pattern).fullmatch, member_names):
        directory, base_name = posixpath.split(part_name)
        if (relationships_name := f"{directory}/_rels/{base_name}.rels") not in member_names:
            continue
        relationships = etree.fromstring(archive.read(relationships_name), etree.XMLParser(resolve_entities=False))
        names_by_id = {
            element.get("Id", ""): posixpath.normpath(posixpath.join(directory, element.get("Target", ""))).lstrip("/")
            for element in relationships
            if element.get("Type", "").endswith("/image")
        }
        relationship_ids = _IMAGE_REFERENCE_PATTERN.findall(archive.read(part_name)) if names_by_id else []
        image_names += [names_by_id.get(relationship_id.decode(), "") for relationship_id in relationship_ids]
    return [
        *filter(is_large_image, (archive.read(name) for name in dict.fromkeys(image_names) if name in member_names))
    ]


def add_image_note(document: DocumentText, image_count: int) -> DocumentText:
    return replace(document, notes=(format_unread_image_note(image_count),)) if image_count else document


def add_image_text(document: DocumentText, images: Sequence[bytes]) -> DocumentText:
    """Append the OCR text of the large `images` or, if `document` has much text of its own, a note that counts them."""
    if not images or len(document.text) > MAX_CAPTION_CHARACTERS:
        return add_image_note(document, len(images))
    try:
        sources = [
            source
            for number, image in enumerate(images, 1)
            for source in scan_reader.open_image(image, f"Picture {number}")
        ]
        scanned_document = join_sections(scan_reader.read_scans(sources))
    except UserError as error:
        if not document.text:
            raise
        return replace(document, warning=f"Its pictures were not read. {error}")
    # Beside typed text, a picture without text is an illustration rather than an unread page.
    return replace(join_sections([document, scanned_document]), warning=None) if document.text else scanned_document


def is_large_image(data: bytes) -> bool:
    try:
        image = Image.open(BytesIO(data), formats=("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP"))
    except OSError, Image.DecompressionBombError:  # a vector drawing, or an image that OCR would refuse
        return False
    return image.width * image.height >= MIN_IMAGE_PIXELS
