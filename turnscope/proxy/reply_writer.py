"""Writes a reply or an error to an HTTP response, streamed if the request asked for that."""

from collections.abc import Iterable

from turnscope.json_values import JsonObject
from turnscope.proxy.encoders import ENCODERS
from turnscope.proxy.encoders.base import Reply, ReplyEncoder, TextChannel
from turnscope.proxy.http_messages import HttpResponse
from turnscope.request_parsing.parsed_request import ApiName


def send_error(response: HttpResponse, api: ApiName, http_status: int, message: str) -> None:
    response.send_json(http_status, ENCODERS[api].build_error(http_status, message))


class ReplyWriter:
    """The status line is sent with the first delta, so that an earlier failure is an HTTP error."""

    def __init__(self, response: HttpResponse, encoder: ReplyEncoder, is_streaming: bool) -> None:
        self._response, self._encoder, self._is_streaming = response, encoder, is_streaming
        self._start_data = b"".join(map(encoder.frame_event, encoder.build_start_events()))

    def write_deltas(self, deltas: Iterable[tuple[TextChannel, str]]) -> None:
        if self._is_streaming and (
            events := [event for delta in deltas for event in self._encoder.build_delta_events(*delta)]
        ):
            self._write_events(events)

    def finish(self, reply: Reply) -> None:
        """End the response. All of the reply's text must have been passed to `write_deltas`."""
        if self._is_streaming:
            self._write_events(self._encoder.build_end_events(reply), self._encoder.stream_terminator)
            self._response.close()
        else:
            self._response.send_json(200, self._encoder.build_body(reply))

    def write_failure(self, http_status: int, message: str) -> None:
        if self._response.status:
            self._write_events([self._encoder.build_error_event(http_status, message)])
            self._response.close()
        else:
            self._response.send_json(http_status, self._encoder.build_error(http_status, message))

    def _write_events(self, events: Iterable[JsonObject], terminator: bytes = b"") -> None:
        data = b"".join(map(self._encoder.frame_event, events))
        if not self._response.status:
            data = self._start_data + data
            self._response.start(200, self._encoder.stream_content_type)
        self._response.write(data + terminator)
