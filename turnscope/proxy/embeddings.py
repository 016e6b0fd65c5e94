"""Parses embeddings requests, and answers them with a configured model."""

import asyncio
import base64
import json
import struct

lazy import tiktoken

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models.embeddings import embed_texts
from turnscope.models.errors import ModelCallError
from turnscope.models.spec import ModelSpec
from turnscope.proxy.operations import Operation
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.proxy.translation import reject_unsupported
from turnscope.request_parsing.parsed_request import ParsedRequest, build_text_block

METADATA_FIELDS = ("model", "input", "prompt", "user", "keep_alive", "truncate", "options")
TOKEN_ENCODING_NAME = "cl100k_base"  # of every OpenAI embedding model
TOKEN_INPUT_ADVICE = "Send text instead: in LangChain, set check_embedding_ctx_length=False."


def parse_embeddings_request(operation: Operation, body: JsonObject) -> ParsedRequest:
    """Return a request whose one message has a block for each input. `sampling` holds the output options."""
    request, inputs = ParsedRequest(operation.api, str(body.get("model", ""))), _list_inputs(body)
    request.unsupported_fields = {name: value for name, value in body.items() if name not in METADATA_FIELDS and value}
    request.sampling = {"encoding_format": request.unsupported_fields.pop("encoding_format", "float")}
    if dimensions := request.unsupported_fields.pop("dimensions", None):
        if type(dimensions) is not int or dimensions < 1:
            raise UserError(f"The request's `dimensions` must be a positive integer, not {dimensions!r:.40}.")
        request.sampling["dimensions"] = dimensions
    texts = [value if isinstance(value, str) else json.dumps(value) for value in inputs]
    request.add_message("user", [build_text_block(f"{text}\n") for text in texts])
    request.set_settings(stream=False)
    return request


def _list_inputs(body: JsonObject) -> list[object]:
    if not (inputs := body.get("input", body.get("prompt"))):
        raise UserError("The embeddings request has no `input`. Add a text, or an array of texts.")
    # A flat array of token IDs is one input.
    return inputs if isinstance(inputs, list) and not isinstance(inputs[0], int) else [inputs]


def _decode_input(value: object) -> str:
    """Return `value` as text. Token IDs need the vocabulary, which the program's tiktoken has cached on disk."""
    if isinstance(value, str):
        return value
    if not isinstance(value, list) or not all(type(token_id) is int for token_id in value):
        raise UserError("Each embeddings `input` must be a text or an array of token IDs.")
    try:
        return tiktoken.get_encoding(TOKEN_ENCODING_NAME).decode(value)
    except OSError, ValueError:
        raise UserError(f"Cannot load {TOKEN_ENCODING_NAME} to decode `input`. {TOKEN_INPUT_ADVICE}") from None
    except KeyError, OverflowError:
        raise UserError(f"`input` has a token ID outside {TOKEN_ENCODING_NAME}. {TOKEN_INPUT_ADVICE}") from None


async def translate_embeddings(call: ProgramCall, request: ParsedRequest, spec: ModelSpec, exchange: Exchange) -> None:
    reject_unsupported(request.unsupported_fields, spec)
    texts = await asyncio.to_thread(list, map(_decode_input, _list_inputs(call.body)))
    dimensions = request.sampling.get("dimensions")
    try:
        vectors = await embed_texts(spec, texts, dimensions)
    except ModelCallError as error:
        raise UserError(f"{spec.name} returned no embeddings; --embedding-model selects another. {error}") from None
    if dimensions and len(vectors[0]) != dimensions:
        raise UserError(
            f"{spec.name} ignored `dimensions` = {dimensions}, and returned {len(vectors[0])}. "
            "Remove that from the request, or select another model with --embedding-model."
        )
    body: JsonObject
    match call.operation.path:
        case "/api/embed":
            body = {"model": spec.name, "embeddings": vectors}
        case "/api/embeddings":
            body = {"embedding": vectors[0]}
        case _:
            is_base64 = request.sampling["encoding_format"] == "base64"
            data = [
                {"object": "embedding", "index": index, "embedding": _encode_base64(vector) if is_base64 else vector}
                for index, vector in enumerate(vectors)
            ]
            body = {
                "object": "list",
                "model": spec.name,
                "data": data,
                "usage": {"prompt_tokens": 0, "total_tokens": 0},
            }
    exchange.response.send_json(200, body)


def _encode_base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
