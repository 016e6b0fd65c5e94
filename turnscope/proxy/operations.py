"""The API operations that the endpoint records, by path."""

from typing import NamedTuple

from pydantic_core import from_json

from turnscope.errors import UserError
from turnscope.json_values import JsonObject, NestingDepthError, validate_nesting_depth
from turnscope.request_parsing.parsed_request import ApiName


class Operation(NamedTuple):
    path: str  # without /v1, which some clients have in their base URL
    api: ApiName  # for embeddings, the chat API with the same error format
    provider_kind: str  # a kind of provider whose protocol is `api`
    is_embeddings: bool = False


OPERATIONS = {
    operation.path: operation
    for operation in (
        Operation("/chat/completions", "chat_completions", "compatible"),
        Operation("/responses", "responses", "openai"),
        Operation("/messages", "messages", "anthropic"),
        Operation("/api/chat", "ollama", "ollama"),
        Operation("/embeddings", "chat_completions", "compatible", is_embeddings=True),
        Operation("/api/embed", "ollama", "ollama", is_embeddings=True),
        Operation("/api/embeddings", "ollama", "ollama", is_embeddings=True),
    )
}


def normalize_path(path: str) -> str:
    return "/" + path.strip("/").removeprefix("v1/")


def find_operation(method: str, path: str) -> Operation | None:
    return OPERATIONS.get(normalize_path(path)) if method == "POST" else None


def get_error_api(path: str) -> ApiName:
    """Return the API whose error format the client of `path` reads."""
    if (path := normalize_path(path)).startswith("/api/"):
        return "ollama"
    return "messages" if path.startswith("/messages") else "chat_completions"


def decode_body(text: str) -> JsonObject:
    try:
        validate_nesting_depth(text)
        body = from_json(text, allow_inf_nan=False)
    except NestingDepthError as error:
        raise UserError(f"The request body is refused because {error}. Flatten it.") from None
    except ValueError as error:
        raise UserError(f"The request body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise UserError(f"The request body must be a JSON object, not {type(body).__name__}.")
    return body
