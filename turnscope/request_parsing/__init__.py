"""Converts the request body of a chat API to LangChain messages, tools and settings."""

from collections.abc import Callable

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.request_parsing import anthropic_messages, chat_completions, ollama_chat, responses
from turnscope.request_parsing.parsed_request import ApiName, ParsedRequest, report_errors_at, require_type

API_TITLES: dict[ApiName, str] = {
    "chat_completions": "Chat Completions",
    "responses": "Responses",
    "messages": "Messages",
    "ollama": "Ollama chat",
}
_PARSERS: dict[ApiName, Callable[[JsonObject, ParsedRequest], None]] = {
    "chat_completions": chat_completions.parse_fields,
    "responses": responses.parse_fields,
    "messages": anthropic_messages.parse_fields,
    "ollama": ollama_chat.parse_fields,
}


def parse_request(api: ApiName, body: object) -> ParsedRequest:
    """Parse a decoded JSON `body`, which is not modified. Raise UserError, naming the field, if it is malformed."""
    if not isinstance(body, dict):
        raise UserError(f"A {API_TITLES[api]} request must be a JSON object, not {type(body).__name__}.")
    fields = {name: value for name, value in body.items() if value is not None}
    with report_errors_at("model"):
        request = ParsedRequest(api, require_type(fields.pop("model", ""), str))
    _PARSERS[api](fields, request)
    request.unsupported_fields |= fields
    if not request.messages:
        raise UserError(f"This {API_TITLES[api]} request has no messages. Add at least one.")
    return request
