"""Decode bytes to text, and normalize line endings, control characters and Unicode forms."""

import itertools
import re
import unicodedata

lazy import chardet

from turnscope.files.read_options import ReadOptionError

UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
AMBIGUOUS_CONFIDENCE_GAP = 0.02  # between chardet's first two candidates
MAX_DECLARATION_OFFSET = 4096  # chardet searches no further

_ENCODING_DECLARATION_PATTERN = re.compile(rb"(?i)\A(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)|charset\s*=|coding\s*[=:]")
_LONG_ASCII_RUN_PATTERN = re.compile(rb"(?<![\t-\r -~])([\t-\r -~]{20})[\t-\r -~]+([\t-\r -~]{20})")

# A control character, and the rest of the ANSI colour code that it starts.
_CONTROL_SEQUENCE_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufeff](?:(?<=\x1b)\[[0-9;]*m)?")
SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")
_PLAIN_BYTES = b"\t\n" + bytes(range(32, 127))
_CODE_FENCE_PATTERN = re.compile(r"\s*```\w*[ \r]*\n(.*\n)```\s*", re.DOTALL)


def decode_text(data: bytes, encoding: str | None = None, is_html: bool = False) -> str:
    """Decode `data` as `encoding`, which is detected if it is None."""
    encoding = encoding or detect_encoding(data, is_html)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ReadOptionError(
            f"It is not text in the encoding {encoding}. Set the encoding (--encoding), "
            "or save it as UTF-8 (in Excel, as CSV UTF-8).",
            "encoding",
        ) from None


def detect_encoding(data: bytes, is_html: bool = False) -> str:
    """Return the encoding that chardet detects. Raise ReadOptionError if a close runner-up decodes `data` differently.

    The ISO 8859 encodings are candidates only if `is_html`, since a page can declare one.
    """
    era = chardet.EncodingEra
    candidates = chardet.detect_all(
        _shorten_ascii_runs(data),
        ignore_threshold=True,
        encoding_era=era.MODERN_WEB | era.LEGACY_ISO if is_html else era.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=True,
        compat_names=False,
    )
    # chardet classifies a log with ANSI colour codes as binary, with no encoding.
    encodings = [candidate["encoding"] or "utf-8" for candidate in candidates[:2]]
    if len(candidates) > 1 and candidates[0]["confidence"] - candidates[1]["confidence"] < AMBIGUOUS_CONFIDENCE_GAP:
        _require_same_text(data, *encodings)
    return encodings[0]


def _shorten_ascii_runs(data: bytes) -> bytes:
    """Return `data` with only the ends of each long ASCII run, unless it is all ASCII or declares its encoding.

    ASCII is the same in every code page, but chardet scores it, so English text would outweigh a few Greek words.
    """
    if data.isascii() or _ENCODING_DECLARATION_PATTERN.search(data, 0, MAX_DECLARATION_OFFSET):
        return data
    return _LONG_ASCII_RUN_PATTERN.sub(rb"\1\n\2", data)


def _require_same_text(data: bytes, first_encoding: str, second_encoding: str) -> None:
    """Raise ReadOptionError with both readings of the first word that the two encodings decode differently."""
    for word in itertools.filterfalse(bytes.isascii, dict.fromkeys(data.split())):
        first_text, second_text = word.decode(first_encoding, "replace"), word.decode(second_encoding, "replace")
        if first_text != second_text:
            raise ReadOptionError(
                f'It is not UTF-8, and its encoding is ambiguous. Does it contain "{first_text[:40]}" '
                f'({first_encoding}) or "{second_text[:40]}" ({second_encoding})? '
                "Set the encoding (--encoding), or save it as UTF-8.",
                "encoding",
            )


def strip_code_fence(text: str) -> str:
    """Remove the Markdown code fence around data that was copied from a chat."""
    match = _CODE_FENCE_PATTERN.fullmatch(text)
    return match[1] if match else text


def is_plain_ascii(text: str) -> bool:
    """Return whether `text` has only printable ASCII, tabs and line feeds, so `normalize_text` would only strip it."""
    return text.isascii() and (text.isprintable() or not text.encode().translate(None, _PLAIN_BYTES))


def normalize_text(text: str) -> str:
    if is_plain_ascii(text):
        return text.strip()
    text = SURROGATE_PATTERN.sub("\ufffd", _CONTROL_SEQUENCE_PATTERN.sub("", text)).replace("\xa0", " ")
    for line_ending in ("\r\n", "\r", "\x0b", "\x0c"):
        text = text.replace(line_ending, "\n")
    return unicodedata.normalize("NFC", text).strip()
