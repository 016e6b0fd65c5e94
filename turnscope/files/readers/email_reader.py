"""Read an e-mail message, with the text of its attachments, as one document."""

import email
import email.policy
import mimetypes
from collections.abc import Callable, Iterator
from dataclasses import replace
from email.message import EmailMessage
from typing import cast

from turnscope.errors import UserError
from turnscope.files.readers.document_text import DocumentText, join_sections, normalize_lines
from turnscope.files.readers.limits import check_limit
from turnscope.files.readers.text_decoding import decode_text
lazy from turnscope.files.readers.html_reader import convert_html

MAX_MESSAGE_PARTS = 1_000
MAX_LOGO_BYTES = 15_000  # a smaller inline image is a logo or an icon
_DISPLAYED_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURE_TYPES = {"application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature"}
_ENCRYPTED_TYPES = {"multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}

type AttachmentReader = Callable[[str, bytes, str | None], DocumentText]  # takes a file name, data and encoding


def read_email(data: bytes, encoding: str | None, read_attachment: AttachmentReader) -> DocumentText:
    """Read a MIME message. An attachment that `read_attachment` rejects becomes a warning.

    `encoding` applies to each part that is not valid in its declared charset.
    """
    message = _parse_message(data)
    if not any(header in message for header in (*_DISPLAYED_HEADERS, "Content-Type")):
        raise UserError("It is not an e-mail message: it has no From, To or Subject header. Save it as .eml again.")
    if message.get_content_type() in _ENCRYPTED_TYPES:
        raise UserError("It is encrypted or in an S/MIME envelope. Save a decrypted copy.")
    check_limit(sum(1 for _ in message.walk()), MAX_MESSAGE_PARTS, "parts")
    return join_sections(_iter_message_sections(message, encoding, read_attachment))


def _parse_message(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default)


def _iter_message_sections(
    message: EmailMessage, encoding: str | None, read_attachment: AttachmentReader
) -> Iterator[DocumentText]:
    headers = (f"{name}: {value}" for name in _DISPLAYED_HEADERS for value in message.get_all(name, []))
    yield DocumentText(normalize_lines("\n".join(headers)))
    yield from _iter_part_sections(message, encoding, read_attachment)


def _iter_part_sections(
    part: EmailMessage, encoding: str | None, read_attachment: AttachmentReader
) -> Iterator[DocumentText]:
    content_type, file_name = part.get_content_type(), part.get_filename()
    if part.is_multipart():
        children = cast("list[EmailMessage]", part.get_payload())
        if content_type == "multipart/alternative":
            # Alternatives are in increasing order of fidelity, and a mail client displays the last that it supports.
            children = [child for child in children if child.get_body() is not None][-1:] or children
        for child in children:
            if content_type == "message/rfc822":
                yield DocumentText("Attached message:")
                yield from _iter_message_sections(child, encoding, read_attachment)
            else:
                yield from _iter_part_sections(child, encoding, read_attachment)
        return
    data = cast("bytes", part.get_payload(decode=True))
    is_logo = part.get_content_maintype() == "image" and not part.is_attachment() and len(data) <= MAX_LOGO_BYTES
    if content_type in ("text/plain", "text/html") and not (file_name or part.is_attachment()):
        text = decode_text(data, _get_valid_charset(part, data) or encoding, is_html=content_type == "text/html")
        yield convert_html(text) if content_type == "text/html" else DocumentText(normalize_lines(text))
    elif not is_logo and content_type not in _SIGNATURE_TYPES:
        file_name = normalize_lines(file_name or "unnamed")
        if "." not in file_name:
            file_name += mimetypes.guess_extension(content_type) or ""
        yield DocumentText(f"Attachment: {file_name}")
        if file_name.lower().endswith(".eml"):
            yield from _iter_message_sections(_parse_message(data), encoding, read_attachment)
            return
        try:
            attachment = read_attachment(file_name, data, _get_valid_charset(part, data) or encoding)
        except UserError as error:
            yield DocumentText("", f"An attachment was not read. {error}")
        else:
            pages = tuple(replace(page, label=f"{file_name}: {page.label}") for page in attachment.pages)
            yield replace(attachment, pages=pages)


def _get_valid_charset(part: EmailMessage, data: bytes) -> str | None:
    """Return the charset of `part`, which defaults to UTF-8, or None if it cannot decode `data`."""
    try:
        data.decode(charset := part.get_content_charset("utf-8"))
    except LookupError, ValueError:  # senders mislabel the charset
        return None
    return charset
