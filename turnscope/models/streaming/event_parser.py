"""Splits a response body into JSON events. It accepts server-sent events, JSON Lines or one JSON document."""

import codecs
import json
from collections.abc import Iterator, Set

from turnscope.json_values import JsonObject
from turnscope.models.error_classification import create_provider_error, is_error_event, is_web_page
from turnscope.models.errors import WEB_PAGE_MESSAGE, InvalidResponseError, create_invalid_response_error


class EventParser:
    """Stricter than a general SSE client, which would skip the malformed lines in which some servers report errors.

    JSON without SSE framing must have at least one of `response_fields` at its top level.
    """

    def __init__(self, response_fields: Set[str]) -> None:
        self.is_done = False  # `data: [DONE]` has arrived
        self._response_fields = response_fields
        self._has_events = False
        self._partial_line: list[bytes] = []
        self._event_name = b""
        self._pending_lines: list[bytes] = []

    def feed(self, data: bytes) -> Iterator[JsonObject]:
        """Yield the events that `data` completes."""
        # Only \n ends a line: text may contain U+0085 or U+2028 unescaped.
        *lines, remainder = data.split(b"\n")
        if lines:
            lines[0], self._partial_line = b"".join([*self._partial_line, lines[0]]), []
        self._partial_line.append(remainder)
        for line in lines:
            if not self.is_done and (event := self._parse_line(line.strip())) is not None:
                yield event

    def finish(self, body: str) -> Iterator[JsonObject]:
        """Yield the remaining events, given the complete response `body`."""
        yield from self.feed(b"\n")
        if self._has_events or self.is_done or body.lstrip().startswith(("data:", "event:")):
            return
        if is_web_page(body):
            raise InvalidResponseError(WEB_PAGE_MESSAGE)
        if all(line.startswith(":") for line in body.split("\n") if line.strip()):
            raise InvalidResponseError("The server closed the connection without sending a reply. Try again.")
        if (event := self._decode_event(body.encode())) is None or self._response_fields.isdisjoint(event):
            raise create_invalid_response_error(body)
        yield event

    def _parse_line(self, line: bytes) -> JsonObject | None:
        field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        if field == b"data":
            return self._parse_data_field(value)
        if field == b"event":
            self._event_name = value.strip()
        elif field == b"error":
            raise create_provider_error(value.decode(errors="replace"))
        elif not line:
            self._event_name = b""
            return self._parse_pending_lines()
        elif line.startswith(b"{") and line.endswith(b"}") and (self._has_events or not self._event_name):
            return self._parse_json_line(line)
        elif self._has_events and line.startswith(b"{"):
            self._pending_lines.append(line)  # a truncated event, which is an error if more lines follow
        elif not self._has_events and line.startswith((b"{", b"[")):
            self._event_name = b"document"  # a multi-line JSON document, whose lines are not events
        return None

    def _parse_data_field(self, value: bytes) -> JsonObject | None:
        if value.strip() == b"[DONE]":
            self.is_done = True
            return self._parse_line(b"")
        if self._event_name == b"error":
            raise create_provider_error(value.decode(errors="replace"))
        if not value.strip() or self._event_name == b"ping":
            return None
        self._pending_lines.append(value)
        # Some servers omit the blank line between events, so only a multi-line event waits for it.
        if (event := self._decode_event(value) if len(self._pending_lines) == 1 else None) is not None:
            self._pending_lines = []
        return event

    def _parse_pending_lines(self) -> JsonObject | None:
        if not self._pending_lines:
            return None
        data, self._pending_lines = b"\n".join(self._pending_lines), []
        if (event := self._decode_event(data)) is None:
            raise create_invalid_response_error(data.decode(errors="replace"))
        return event

    def _parse_json_line(self, line: bytes) -> JsonObject | None:
        event = self._decode_event(line)
        if self._pending_lines or (self._has_events and (event is None or self._response_fields.isdisjoint(event))):
            raise create_invalid_response_error(b"\n".join([*self._pending_lines, line]).decode(errors="replace"))
        return event

    def _decode_event(self, data: bytes) -> JsonObject | None:
        """Return the JSON object in `data`, or None if there is none. Raise if it is an error event."""
        try:
            event = json.loads(data)
        except ValueError, RecursionError:
            return None
        if not isinstance(event, dict):
            return None
        self._has_events = True
        # An error event that has `choices` may carry content too, which the protocol reads before it raises.
        if is_error_event(event) and not event.get("choices"):
            raise create_provider_error(event)
        return event
