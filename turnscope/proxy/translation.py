"""Answers a call with a configured model, translating between the program's API and the provider's."""

import json

from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage

from turnscope.errors import UserError
from turnscope.json_schema.validation import validate_schema
from turnscope.json_values import JsonObject
from turnscope.models import factory
from turnscope.models.call_executor import create_step, execute_model_call
from turnscope.models.errors import (
    CallTimeoutError,
    ContextWindowExceededError,
    EmptyResponseError,
    ModelCallError,
    OutputLimitError,
    RefusalError,
)
from turnscope.models.model_step import ModelStep
from turnscope.models.providers import PROVIDER_ADAPTERS
from turnscope.models.spec import ModelSpec
from turnscope.proxy.encoders import ENCODERS
from turnscope.proxy.encoders.base import Reply
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.proxy.reply_writer import ReplyWriter
from turnscope.request_parsing.parsed_request import SAMPLING_DEFAULTS, ParsedRequest

MAX_CACHED_REPLIES = 4096
PENALTY_PARAMETERS = ("frequency_penalty", "presence_penalty")
SAMPLING_PARAMETERS_BY_KIND = {
    "builtin": tuple(SAMPLING_DEFAULTS),
    "compatible": tuple(SAMPLING_DEFAULTS),
    "ollama": tuple(SAMPLING_DEFAULTS),
    "azure": PENALTY_PARAMETERS,
    "deepseek": PENALTY_PARAMETERS,
    "anthropic": ("top_k",),
}
# Turnscope rewrites schemas in these providers' dialects. Any other provider receives them as they are.
SCHEMA_REWRITING_KINDS = ("anthropic", "gemini")

# Replies by the ID of their first tool call. Providers need their signed reasoning back, which no other API carries.
_replies_by_call_id: LRUCache[str | None, AIMessage] = LRUCache(MAX_CACHED_REPLIES)


def reject_unsupported(unsupported_fields: JsonObject, spec: ModelSpec) -> None:
    if unsupported_fields:
        names = ", ".join(f"`{name}`" for name in list(unsupported_fields)[:10])
        raise UserError(
            f"Turnscope cannot translate {names} for {spec.name}. "
            "Remove that from the request, or send the request to a provider of its own API."
        )


async def translate_chat(call: ProgramCall, request: ParsedRequest, spec: ModelSpec, exchange: Exchange) -> None:
    """Write the model's reply to `exchange.response`. Raise UserError if the request cannot be translated."""
    spec = _apply_settings(request, spec)
    if spec.provider.kind in SCHEMA_REWRITING_KINDS:
        _validate_schemas(request, spec)
    writer = ReplyWriter(exchange.response, ENCODERS[request.api](spec.name, call.body), request.settings.stream)
    client, next_chunk_index = await factory.load_chat_model(spec), 0
    step = exchange.step = create_step(spec, [*map(_restore_reply, request.messages)], request.options)

    def write_new_chunks() -> None:
        nonlocal next_chunk_index
        chunks, next_chunk_index = step.chunks[next_chunk_index:], len(step.chunks)
        writer.write_deltas((chunk.channel, chunk.text) for chunk in chunks if chunk.channel != "call")

    try:
        # Not `ainvoke`, whose callback managers have no handler here and add a fifth to the latency.
        await execute_model_call(client, spec, step, write_new_chunks)
        if step.calls and (message := step.reply).tool_calls:
            _replies_by_call_id[message.tool_calls[0]["id"]] = message
    except ModelCallError as error:
        # Every API reports these outcomes in a successful response.
        is_reply = isinstance(error, OutputLimitError | EmptyResponseError | RefusalError)
        if not (is_reply and step.attempts[-1].http_status == 200):
            exchange.response.headers += _get_retry_headers(step)
            writer.write_failure(_get_error_status(error, step), f"{spec.name}: {error}")
            return
    write_new_chunks()
    try:
        writer.finish(Reply.from_step(step))
    except UserError as error:
        writer.write_failure(502, f"{spec.name}: {error}")


def _apply_settings(request: ParsedRequest, spec: ModelSpec) -> ModelSpec:
    accepted_names = SAMPLING_PARAMETERS_BY_KIND.get(spec.provider.kind, ())
    rejected_sampling = {name: value for name, value in request.sampling.items() if name not in accepted_names}
    reject_unsupported(request.unsupported_fields | rejected_sampling, spec)
    extra_body = {"options": request.sampling} if spec.provider.kind == "ollama" else request.sampling
    # A local model is slow, and a stream lets the page show its progress. The program's client does the retrying.
    is_streaming = request.settings.stream or PROVIDER_ADAPTERS[spec.provider.kind].is_sequential
    overrides = {
        "stream": is_streaming,
        "retries": 0,
        "extra_body": json.dumps(extra_body) if request.sampling else None,
    }
    return spec.model_copy(update={"settings": request.settings.model_copy(update=overrides)})


def _validate_schemas(request: ParsedRequest, spec: ModelSpec) -> None:
    schemas_by_location = {
        f"tools[{index}]": tool["function"]["parameters"] for index, tool in enumerate(request.tools)
    }
    if request.response_schema is not None:
        schemas_by_location["the response format"] = request.response_schema
    for location, schema in schemas_by_location.items():
        try:
            validate_schema(schema)
        except UserError as error:
            raise UserError(f"Turnscope cannot translate the schema of {location} for {spec.name}. {error}") from None


def _restore_reply(message: BaseMessage) -> BaseMessage:
    if isinstance(message, AIMessage) and message.tool_calls:
        reply = _replies_by_call_id.get(message.tool_calls[0]["id"])
        if reply and (reply.text, reply.tool_calls) == (message.text, message.tool_calls):
            return reply
    return message


def _get_error_status(error: ModelCallError, step: ModelStep) -> int:
    if not step.attempts or isinstance(error, ContextWindowExceededError):
        return 400
    if (http_status := step.attempts[-1].http_status or 0) >= 400:
        return http_status
    return 504 if isinstance(error, CallTimeoutError) else 502


def _get_retry_headers(step: ModelStep) -> list[tuple[str, str]]:
    headers = step.attempts[-1].headers if step.attempts else {}
    return [(name, value) for name, value in headers.items() if name.startswith("retry-after")]
