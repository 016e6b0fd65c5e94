"""Normalizes and hashes requests for comparison, without the IDs that differ from one run to the next."""

import hashlib
import json
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from turnscope.json_values import JsonObject
from turnscope.request_parsing.parsed_request import ParsedRequest
from turnscope.tool_loop.message_state import get_tool_calls


def normalize_message(message: BaseMessage) -> JsonObject:
    content = message.text.strip() if message.type == "ai" else message.content
    fields: JsonObject = {"role": message.type, "content": content}
    if calls := get_tool_calls(message):
        fields["tool_calls"] = [{"name": call.name, "arguments": call.args} for call in calls]
    return fields


def normalize_parameters(request: ParsedRequest) -> JsonObject:
    """Return everything in `request` except its messages and options."""
    settings = request.settings.get_request_options()
    return {"model": request.model} | settings | request.sampling | request.unsupported_fields


def normalize_request(parameters: JsonObject, options: JsonObject, messages: Sequence[BaseMessage]) -> JsonObject:
    return parameters | options | {"messages": [*map(normalize_message, messages)]}


def compute_digest(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).digest()


def compute_message_digests(messages: Sequence[BaseMessage]) -> list[bytes]:
    return [compute_digest(normalize_message(message)) for message in messages]


def compute_fingerprint(path: str, request: ParsedRequest, message_digests: list[bytes]) -> str:
    return compute_digest([path, normalize_parameters(request), request.options, b"".join(message_digests).hex()]).hex()
