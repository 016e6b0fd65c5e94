"""Parses a program's calls, and supplies the history that `previous_response_id` refers to."""

import re

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, HumanMessage

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.proxy.embeddings import parse_embeddings_request
from turnscope.proxy.operations import Operation
from turnscope.proxy.program_call import ProgramCall
from turnscope.request_parsing import parse_request
from turnscope.request_parsing.parsed_request import ParsedRequest

MAX_STORED_RESPONSES = 4096
RESPONSE_ID_PATTERN = re.compile(rb'"id":\s*"(resp[\w=-]*)"')


class RequestReader:
    def __init__(self) -> None:
        self._histories_by_response_id: LRUCache[str, list[BaseMessage]] = LRUCache(MAX_STORED_RESPONSES)

    def parse_call(self, call: ProgramCall, is_original: bool = False) -> ParsedRequest:
        """Return the request with its complete history, or raise UserError. `is_original` ignores any edit."""
        if is_original and call.edited_body:
            return self._parse_body(call.operation, call.original_body)
        call.parsed_request = call.parsed_request or self._parse_body(call.operation, call.body)
        return call.parsed_request

    def _parse_body(self, operation: Operation, body: JsonObject) -> ParsedRequest:
        if operation.is_embeddings:
            return parse_embeddings_request(operation, body)
        request = parse_request(operation.api, body)
        if response_id := request.previous_response_id:
            start_index = _count_instruction_messages(body)
            request.messages[start_index:start_index] = self._histories_by_response_id.get(response_id, [])
            if response_id not in self._histories_by_response_id:
                request.unsupported_fields["previous_response_id (not a response from this run)"] = response_id
        return request

    def parse_call_or_wrap_body(self, call: ProgramCall, is_original: bool = False) -> ParsedRequest:
        """Like `parse_call`, but a malformed body, which a provider may still accept, becomes the only message."""
        try:
            return self.parse_call(call, is_original)
        except UserError:
            text = call.request.mask_keys(call.request.body.decode(errors="replace"))
            return ParsedRequest(call.operation.api, "", [HumanMessage(text)])

    def store_history(self, call: ProgramCall, messages: list[BaseMessage]) -> None:
        """Store `messages`, which end with the reply, under the ID of the response to `call`."""
        if call.operation.api == "responses" and (
            match := RESPONSE_ID_PATTERN.search(call.exchanges[-1].response.body)
        ):
            self._histories_by_response_id[match[1].decode()] = messages[
                _count_instruction_messages(call.original_body) :
            ]


def _count_instruction_messages(body: JsonObject) -> int:
    """Count the leading messages that come from `instructions`, which a later request does not inherit."""
    return 1 if body.get("instructions") else 0
