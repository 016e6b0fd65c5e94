"""Executes one model call: its concurrency slot, timeout, retries and terminal status."""

import asyncio
import itertools
import random
import re
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.messages import BaseMessage

from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models import capabilities, concurrency, http_client, pricing, request_builder
from turnscope.models.automatic_defaults import AutomaticDefaults
from turnscope.models.error_classification import create_provider_error
from turnscope.models.errors import (
    CallTimeoutError,
    ConnectionLostError,
    InvalidGenerationError,
    InvalidResponseError,
    ModelCallError,
    ProviderError,
    create_invalid_response_error,
)
from turnscope.models.http_client import mask_key
from turnscope.models.image_conversion import convert_images
from turnscope.models.model_step import CALL_OBSERVER, STREAM_CALLBACK, Attempt, ModelStep
from turnscope.models.providers import get_model_adapter
from turnscope.models.spec import ModelSpec
from turnscope.models.streaming.event_parser import EventParser
from turnscope.models.streaming.response_builder import ResponseBuilder

MAX_RETRY_DELAY_SECONDS = 120
# A gateway reports a rejected request inside a 200 or as a 404, and llama.cpp as a 500.
REJECTION_STATUSES = (200, 400, 404, 422, 500, 501)
MAX_RESPONSE_BYTES = 256 * 2**20
REDACTED_RESPONSE_NOTICE = (
    "The response contained the API key or a header, possibly across chunks, so its raw body is not stored."
)
RECORDED_HEADER_PREFIXES = (
    "content-type",
    "retry-after",
    "x-request-id",
    "x-ratelimit",
    "apim-request-id",
    "openai-processing",
    "request-id",
    "anthropic-ratelimit",
    "x-should-retry",
)
RETRY_DELAY_PATTERN = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')  # in the body of Gemini's errors


def create_step(spec: ModelSpec, messages: Iterable[BaseMessage], options: dict[str, Any]) -> ModelStep:
    """Return the step of a call that has not been sent. An option that is None is omitted."""
    return ModelStep(
        model=spec.name,
        provider_kind=spec.provider.kind,
        key_env=spec.provider.api_key_env,
        settings=spec.settings,
        is_completion=spec.is_completion,
        messages=list(messages),
        options={name: value for name, value in options.items() if value is not None},
    )


async def execute_model_call(client: Any, spec: ModelSpec, step: ModelStep, on_update: Callable[[], object]) -> None:
    """Fill in `step`, calling `on_update` after each change. Raise ModelCallError unless its status is `ok`."""
    observer, adapter = CALL_OBSERVER.get(), get_model_adapter(spec)
    try:
        async with (
            observer.acquire_call_slot(spec) if observer else nullcontext(),
            concurrency.get_semaphore(concurrency.get_concurrency_limit(spec.provider)),
        ):
            resolved_spec = spec.model_copy(update={"provider": await adapter.resolve_endpoint(spec)})
            step.status = "running"
            on_update()
            try:
                async with asyncio.timeout(spec.settings.timeout) as deadline:
                    await _send_with_fallbacks(client, resolved_spec, step, deadline, on_update)
            except TimeoutError:
                raise CallTimeoutError(
                    f"The call timed out after {spec.settings.timeout:g} s. Try again, or raise the timeout setting."
                ) from None
    except UserError as error:
        call_error = error if isinstance(error, ModelCallError) else ModelCallError("error", str(error))
        step.error, step.status = str(call_error), call_error.status
        step.is_model_failure = isinstance(error, InvalidGenerationError)
        raise call_error from None
    except BaseException as error:
        step.status = "stopped" if isinstance(error, asyncio.CancelledError) else "error"
        raise
    else:
        _record_options_ignored_by_server(step, adapter.protocol.get_output_limit(step))
        step.status = "ok"
    finally:
        step.finished = time.time()
        step.cost = pricing.calculate_cost(spec, step.served_model, step.usage)


async def _send_with_fallbacks(
    client: Any, spec: ModelSpec, step: ModelStep, deadline: asyncio.Timeout, on_update: Callable[[], object]
) -> None:
    """Send the request, and build it again whenever the server rejects a default that Turnscope chose."""
    model_capabilities, defaults = await capabilities.get_capabilities(spec), AutomaticDefaults(spec, step)
    messages = await convert_images(step, get_model_adapter(spec).unsupported_image_formats)
    initial_adjustments = step.adjustments
    while True:
        step.adjustments = list(initial_adjustments)
        builder = request_builder.prepare_request(client, spec, model_capabilities, step, messages, defaults)
        try:
            return await _send_with_retries(spec, builder, deadline, on_update)
        except ProviderError as error:
            attempt = step.attempts[-1]
            error_text = str(error) if attempt.http_status == 200 else attempt.raw_response
            is_rejection = attempt.http_status in REJECTION_STATUSES and not error.is_retryable
            if not is_rejection or _has_content(step) or not defaults.reject_named_default(error_text):
                raise
            attempt.retry_delay_seconds = 0
        finally:
            if _has_content(step):
                defaults.cache_rejections()


def _has_content(step: ModelStep) -> bool:
    return bool(step.chunks or step.provider_metadata or step.finish_reason)


async def _send_with_retries(
    spec: ModelSpec, builder: ResponseBuilder, deadline: asyncio.Timeout, on_update: Callable[[], object]
) -> None:
    step = builder.step
    for attempt_count in itertools.count(1):
        step.attempts.append(attempt := Attempt())
        try:
            await _send_attempt(spec, builder, attempt, on_update)
            builder.raise_for_finish_reason()
            return
        except ModelCallError as error:
            attempt.error = mask_key(str(error), *spec.provider.secrets)
            if not _is_retryable(error, attempt, step) or attempt_count > spec.settings.retries:
                error.args = (attempt.error,)  # the same type, with the API key masked
                raise error from None
        delay_seconds = _get_retry_delay(attempt, attempt_count)
        remaining_seconds = (deadline.when() or 0) - asyncio.get_running_loop().time()
        if delay_seconds > min(MAX_RETRY_DELAY_SECONDS, remaining_seconds):
            message = f"{attempt.error} (Not retried: the delay would be {delay_seconds:.0f} s.)"
            raise ProviderError(message, is_retryable=True)
        attempt.retry_delay_seconds = delay_seconds
        on_update()
        await asyncio.sleep(delay_seconds)


def _is_retryable(error: ModelCallError, attempt: Attempt, step: ModelStep) -> bool:
    is_transient = isinstance(error, ProviderError) and error.is_retryable
    if attempt.http_status == 200:  # a response with content is already billed, and that content is kept
        return is_transient and not _has_content(step)
    if (should_retry_header := attempt.headers.get("x-should-retry")) in ("true", "false"):
        return should_retry_header == "true"
    return is_transient or isinstance(error, ConnectionLostError)


async def _send_attempt(
    spec: ModelSpec, builder: ResponseBuilder, attempt: Attempt, on_update: Callable[[], object]
) -> None:
    adapter, step, secrets = get_model_adapter(spec), builder.step, spec.provider.secrets
    protocol, builder.has_final_event = adapter.protocol, False
    event_parser, received_chunks, byte_count = EventParser(protocol.response_fields), list[bytes](), 0

    def parse_events(events: Iterable[JsonObject]) -> None:
        for event in events:
            try:
                protocol.parse_event(event, builder)
            except LookupError, TypeError, AttributeError, ValueError:
                raise create_invalid_response_error(event) from None

    def decode_body() -> str:
        return b"".join(received_chunks).decode("utf-8-sig", errors="replace")

    http_client.get_session()  # creating the session is slow, and must not count as the provider's latency
    headers = step.headers | protocol.build_headers(spec.provider)
    body, start_time = step.request_text, time.perf_counter()
    try:
        async with http_client.open_request(step.url, headers, body) as response:
            attempt.http_status = response.status
            attempt.headers = {
                name.lower(): mask_key(value, *secrets)
                for name, value in response.headers.items()
                if name.lower().startswith(RECORDED_HEADER_PREFIXES)
            }
            async for data in response.content.iter_any():
                builder.elapsed_seconds = round(time.perf_counter() - start_time, 4)
                received_chunks.append(data)
                if (byte_count := byte_count + len(data)) > MAX_RESPONSE_BYTES:
                    raise InvalidResponseError(f"The response exceeded {MAX_RESPONSE_BYTES >> 20} MB. Set max_tokens.")
                if response.status == 200:
                    parse_events(event_parser.feed(data))
                    on_update()
                    if stream_callback := STREAM_CALLBACK.get():
                        stream_callback(step)
                if event_parser.is_done or builder.has_final_event:
                    await http_client.drain_response(response)
                    break
        if attempt.http_status != 200:
            raise create_provider_error(mask_key(decode_body(), *secrets), attempt.http_status, adapter.error_rules)
        parse_events(event_parser.finish(decode_body()))
    except ConnectionLostError:
        if step.finish_reason is None:
            raise
    finally:
        attempt.seconds = round(time.perf_counter() - start_time, 4)
        if attempt.http_status == 200:
            builder.flush()
        attempt.raw_response = (
            REDACTED_RESPONSE_NOTICE if builder.has_redacted_key else mask_key(decode_body(), *secrets)
        )


def _get_retry_delay(attempt: Attempt, attempt_count: int) -> float:
    """Return the seconds that the response requests, or else an exponential backoff with jitter."""
    if delay_match := RETRY_DELAY_PATTERN.search(attempt.raw_response):
        return float(delay_match[1])
    retry_after = attempt.headers.get("retry-after", "")
    try:
        if milliseconds := attempt.headers.get("retry-after-ms"):
            return max(0, float(milliseconds) / 1000)
        if retry_after[:1].isdigit():
            return max(0, float(retry_after))
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return round(2.0 ** (attempt_count - 2) * random.uniform(1, 1.25), 2)


def _record_options_ignored_by_server(step: ModelStep, output_limit: int | None) -> None:
    tool_choice, called_names = step.options.get("tool_choice"), {call.name for call in step.calls}
    if isinstance(tool_choice, dict):
        is_tool_choice_ignored = called_names != {tool_choice["function"]["name"]}
    else:
        is_tool_choice_ignored = (tool_choice == "required" and not called_names) or (
            tool_choice == "none" and bool(called_names)
        )
    if is_tool_choice_ignored:
        step.ignored_options.setdefault("tool_choice", "The server did not follow it.")
    if step.options.get("parallel_tool_calls") is False and len(step.calls) > 1:
        step.ignored_options.setdefault("parallel_tool_calls", f"The server returned {len(step.calls)} tool calls.")
    if output_limit and (step.usage.output_tokens or 0) - (step.usage.reasoning_tokens or 0) > output_limit:
        step.ignored_options["max_tokens"] = f"The server generated {step.usage.output_tokens} tokens."
