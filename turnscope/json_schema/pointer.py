"""JSON Pointers (RFC 6901) as plain strings, the form in which they are stored and exported."""

from collections.abc import Iterable
from typing import Any

from jsonpointer import EndOfList, JsonPointer, JsonPointerException, escape


def format_pointer_segment(key: str | int) -> str:
    """Return the escaped segment for `key`, with its leading slash, to append to a pointer."""
    return f"/{escape(str(key))}"


def format_pointer(keys: Iterable[str | int]) -> str:
    return "".join(map(format_pointer_segment, keys))


def parse_pointer(pointer: str) -> list[str]:
    """Return the unescaped keys of `pointer`. Raise ValueError if it is malformed."""
    try:
        return JsonPointer(pointer).get_parts()
    except JsonPointerException as error:
        raise ValueError(f"{pointer!r} is not a JSON Pointer: {error}") from None


def resolve_pointer(document: Any, pointer: str) -> Any:
    """Return the value at `pointer`. Raise LookupError if `pointer` is malformed or `document` has no such value."""
    try:
        value = JsonPointer(pointer).resolve(document)
    except JsonPointerException:
        raise LookupError(pointer) from None
    if isinstance(value, EndOfList):  # the segment "-" refers to the position after an array's last item
        raise LookupError(pointer)
    return value
