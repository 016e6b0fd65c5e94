"""Read plain text and Markdown files."""

from turnscope.files.readers.document_text import DocumentText, normalize_lines
from turnscope.files.readers.text_decoding import decode_text


def read_plain_text(data: bytes, encoding: str | None) -> DocumentText:
    return DocumentText(normalize_lines(decode_text(data, encoding).strip()))
