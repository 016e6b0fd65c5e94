"""Builds the model step of a response whose bytes Turnscope only relayed."""

from collections.abc import Iterable
from contextlib import suppress

from turnscope.errors import UserError
from turnscope.formatting import format_count_with_noun
from turnscope.json_values import JsonObject
from turnscope.models import pricing
from turnscope.models.call_executor import RECORDED_HEADER_PREFIXES, REDACTED_RESPONSE_NOTICE
from turnscope.models.error_classification import create_provider_error
from turnscope.models.errors import InvalidResponseError, ModelCallError
from turnscope.models.http_client import KEY_MASK
from turnscope.models.model_step import Attempt, ModelStep
from turnscope.models.providers import PROVIDER_ADAPTERS
from turnscope.models.spec import ModelSpec
from turnscope.models.streaming.event_parser import EventParser
from turnscope.models.streaming.response_builder import ResponseBuilder
from turnscope.proxy.forwarding import FEATURE_HEADERS
from turnscope.proxy.http_messages import KEY_HEADERS
from turnscope.proxy.operations import decode_body
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.request_parsing.parsed_request import ParsedRequest

DISCONNECTED_MESSAGE = "The program closed the connection, so the call was cancelled."
UNKNOWN_FORMAT_MESSAGE = "Turnscope could not parse the response. The program received it unchanged."


class StepBuilder:
    """Sets `exchange.step`, and brings it up to date with each call of `update`."""

    def __init__(self, call: ProgramCall, exchange: Exchange, request: ParsedRequest) -> None:
        self._call, self._exchange, self._next_chunk_index = call, exchange, 0
        self._protocol = PROVIDER_ADAPTERS[call.operation.provider_kind].protocol
        self._event_parser = EventParser(self._protocol.response_fields)
        self._error: ModelCallError | None = None
        self._step = exchange.step = _create_step(call, exchange, request)
        secrets = (*(exchange.provider.secrets if exchange.provider else ()), *call.request.api_keys)
        self._response_builder = ResponseBuilder(self._step, {}, {}, secrets, self._protocol.finish_reasons)

    def update(self) -> None:
        if self._step.finished:
            return
        response = self._exchange.response
        self._step.attempts[0].http_status = response.status
        if response.status == 200 and not self._call.operation.is_embeddings:
            for timestamp, data in response.chunks[self._next_chunk_index :]:
                self._response_builder.elapsed_seconds = round(timestamp - response.started, 4)
                self._parse_events(self._event_parser.feed(data))
            self._next_chunk_index = len(response.chunks)
        if response.finished:
            self._finish_step(response.finished)

    def _parse_events(self, events: Iterable[JsonObject]) -> None:
        try:
            for event in () if self._error else events:
                self._protocol.parse_event(event, self._response_builder)
        except ModelCallError as error:
            self._error = error
        except LookupError, TypeError, AttributeError, ValueError:
            self._error = InvalidResponseError(UNKNOWN_FORMAT_MESSAGE)

    def _finish_step(self, finish_time: float) -> None:
        step, exchange, mask_keys = self._step, self._exchange, self._call.request.mask_keys
        attempt, response_text = step.attempts[0], exchange.response.body.decode(errors="replace")
        try:
            self._parse_outcome(response_text)
            step.status = "ok"
        except ModelCallError as error:
            step.status, step.error = error.status, mask_keys(str(error))
        step.finished, attempt.seconds, attempt.error = finish_time, round(finish_time - attempt.started, 4), step.error
        attempt.raw_response = (
            REDACTED_RESPONSE_NOTICE if self._response_builder.has_redacted_key else mask_keys(response_text)
        )
        attempt.headers = {
            name: mask_keys(value)
            for name, value in exchange.response.headers
            if name.startswith(RECORDED_HEADER_PREFIXES)
        }
        if exchange.source == "manual":
            step.cost, step.served_model = 0, None
        elif exchange.provider:
            spec = ModelSpec(provider=exchange.provider, model=step.model.partition(":")[2])
            step.cost = pricing.calculate_cost(spec, step.served_model, step.usage)

    def _parse_outcome(self, response_text: str) -> None:
        """Parse the rest of the response. Raise ModelCallError unless it is a complete reply."""
        exchange, response = self._exchange, self._exchange.response
        if response.status == 200 and not self._call.operation.is_embeddings:
            if response.end_state == "complete":
                self._parse_events(self._event_parser.finish(response_text))
            self._response_builder.flush()
        if response.status != 200 and exchange.error:
            raise ModelCallError("error", exchange.error)
        # Clients close the connection after the last event, without waiting for the end of the body.
        if response.end_state == "aborted" and self._step.finish_reason is None:
            raise ModelCallError("cut_off" if exchange.error else "stopped", exchange.error or DISCONNECTED_MESSAGE)
        if response.status != 200:
            raise create_provider_error(self._call.request.mask_keys(response_text), response.status)
        if self._call.operation.is_embeddings:
            return self._parse_embeddings(response_text)
        if self._error:
            raise self._error
        return self._response_builder.raise_for_finish_reason()

    def _parse_embeddings(self, response_text: str) -> None:
        try:
            body = decode_body(response_text)
            vector_count = 1 if "embedding" in body else len(self._protocol.parse_embeddings(body))
        except UserError, LookupError, TypeError:
            raise InvalidResponseError(UNKNOWN_FORMAT_MESSAGE) from None
        self._response_builder.add_text(format_count_with_noun(vector_count, "embedding"))
        self._response_builder.flush()
        token_count = self._protocol.parse_embeddings_token_count(body)
        self._response_builder.update_usage({"input_tokens": token_count, "output_tokens": 0})


def _create_step(call: ProgramCall, exchange: Exchange, request: ParsedRequest) -> ModelStep:
    headers, upstream = call.request.headers, call.request.upstream
    step = ModelStep(
        status="running",
        started=exchange.response.started,
        model=exchange.model or (f"{upstream.name}:{request.model}" if upstream else request.model),
        provider_kind=call.operation.provider_kind,
        key_env=exchange.provider.api_key_env if exchange.provider else None,
        settings=request.settings,
        messages=request.messages,
        options=request.options,
        url=exchange.url,
        server_hash=exchange.provider.server_hash if exchange.provider else "",
        headers={name: headers[name] for name in ("content-type", *FEATURE_HEADERS) if name in headers},
        attempts=[Attempt(started=exchange.response.started)],
    )
    step.headers |= {
        name.title(): f"Bearer {KEY_MASK}" if name == "authorization" else KEY_MASK
        for name in KEY_HEADERS
        if name in headers
    }
    with suppress(UserError):
        step.body = call.decode_masked_body(exchange.sent_body) if exchange.sent_body else call.body
    return step
