"""Validation of the `format` keyword. A format that is not listed in `FORMATS` is only an annotation."""

import datetime
import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

lazy import idna
lazy from jsonschema import ValidationError

from turnscope.json_schema.pointer import parse_pointer

_DATE_REGEX = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
# RFC 3339 requires the UTC offset. Here it is optional, because a model would have to invent one for most texts.
_TIME_REGEX = (
    r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:(?:[0-5][0-9]|60)(?:\.[0-9]+)?(?:[Zz]|[-+](?:[01][0-9]|2[0-3]):[0-5][0-9])?"
)
_DURATION_REGEX = r"P(?!$)(?:\d+Y)?(?:\d+M)?(?:\d+W)?(?:\d+D)?(?:T(?!$)(?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?)?"
_EMAIL_ATOM_REGEX = r"[\w!#$%&'*+/=?^`{|}~-]++"
_HOST_LABEL_REGEX = r"(?!-)[A-Za-z0-9-]{1,63}+(?<!-)"
_URI_REFERENCE_REGEX = r"""(?:[^\s<>"\\^`{|}%\0-\x1f]|%[0-9A-Fa-f]{2})*+"""
_URI_REGEX = rf"[A-Za-z][A-Za-z0-9+.-]*+:{_URI_REFERENCE_REGEX}"


class Format(NamedTuple):
    check: Callable[[str], object]  # returns a false value, or raises ValueError, for an invalid string
    example: str


def _build_pattern_check(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text)


def _is_date(text: str) -> bool:
    return bool(re.fullmatch(_DATE_REGEX, text) and datetime.date.fromisoformat(text))


def _is_date_time(text: str) -> bool:
    return bool(re.fullmatch(f"{_DATE_REGEX}[Tt]{_TIME_REGEX}", text)) and _is_date(text[:10])


def _is_hostname(text: str) -> bool:
    return len(text) <= 254 and bool(re.fullmatch(rf"{_HOST_LABEL_REGEX}(?:\.{_HOST_LABEL_REGEX})*+\.?", text))


def _is_international_hostname(text: str) -> bool:
    return bool(idna.encode(text, uts46=True, std3_rules=True))


def _is_email(text: str) -> bool:
    local_part, _, domain = text.rpartition("@")
    is_local_part_valid = re.fullmatch(rf'{_EMAIL_ATOM_REGEX}(?:\.{_EMAIL_ATOM_REGEX})*+|"[^"\r\n]+"', local_part)
    return bool(is_local_part_valid) and not domain.endswith(".") and _is_international_hostname(domain)


def _is_json_pointer(text: str) -> bool:
    return parse_pointer(text) is not None


FORMATS = {
    "date": Format(_is_date, "2026-03-04"),
    "time": Format(_build_pattern_check(_TIME_REGEX), "19:30:00"),
    "date-time": Format(_is_date_time, "2026-03-04T19:30:00"),
    "duration": Format(_build_pattern_check(_DURATION_REGEX), "P1DT2H30M"),
    **dict.fromkeys(("email", "idn-email"), Format(_is_email, "name@example.com")),
    "hostname": Format(_is_hostname, "example.com"),
    "idn-hostname": Format(_is_international_hostname, "example.com"),
    "ipv4": Format(ipaddress.IPv4Address, "192.0.2.1"),
    "ipv6": Format(ipaddress.IPv6Address, "2001:db8::1"),
    **dict.fromkeys(("uri", "iri"), Format(_build_pattern_check(_URI_REGEX), "https://example.com/a")),
    **dict.fromkeys(("uri-reference", "iri-reference"), Format(_build_pattern_check(_URI_REFERENCE_REGEX), "/a/b")),
    "uuid": Format(
        _build_pattern_check(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "123e4567-e89b-12d3-a456-426614174000"
    ),
    "json-pointer": Format(_is_json_pointer, "/a/0"),
}


def matches_format(text: str, format_name: str) -> bool:
    try:
        return format_name not in FORMATS or bool(FORMATS[format_name].check(text))
    except ValueError:
        return False


def validate_format(validator: Any, format_name: str, value: Any, schema: Any) -> Iterator[Exception]:
    """Implement the `format` keyword for a jsonschema validator."""
    if isinstance(value, str) and not matches_format(value, format_name):
        yield ValidationError(f"{value!r} is not a valid {format_name}, such as {FORMATS[format_name].example}")
