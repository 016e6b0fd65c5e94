"""Extract a text's values chunk by chunk, retrying each response that fails validation."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from turnscope.extraction import chunking, prompts
from turnscope.extraction.chunk_values import build_value_tree, find_last_record_offset
from turnscope.extraction.extractor import (
    MAX_CHUNK_TOKENS,
    MIN_CHUNK_TOKENS,
    Extractor,
    apply_default_limits,
    compute_chunk_token_limit,
    validate_with_class,
)
from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.run_data import ChunkCheckpoint, ChunkResult, FailedChunk
from turnscope.extraction.small_models.repetition_guard import RepetitionGuard
from turnscope.extraction.value_validation import is_missing_value
from turnscope.json_schema.normalization import normalize_schema
from turnscope.json_schema.validation import get_validation_issues
from turnscope.json_values import JsonObject
from turnscope.models import structured_output
from turnscope.models.errors import ContextWindowExceededError, ModelCallError
from turnscope.storage.records import ChainStep, Run

PAGE_IMAGE_TOKENS = 1_600  # an estimate, since each provider counts them differently
MIN_RESPLIT_TOKENS = 1_000
MAX_CONSECUTIVE_RESPLITS = 2  # limited, because the model may never stop
VALIDATION_STEP_NAME = "Parse and validate"

# Returns the image content blocks to send with the chunk at a span.
type ImageLoader = Callable[[Span], Awaitable[list[JsonObject]]]


@dataclass
class ChunkedExtraction:
    """Extracts the chunks of one document. Successes go to `checkpoint`, and failures to `failed_chunks`."""

    extractor: Extractor
    run: Run
    text: str
    checkpoint: ChunkCheckpoint
    load_images: ImageLoader | None = None
    failed_chunks: list[FailedChunk] = field(default_factory=list)
    truncated_results: list[ChunkResult] = field(default_factory=list)  # these are used, but a retry redoes them
    truncated_lists: list[str] = field(default_factory=list)  # names of the lists that the repetition guard limited
    _max_tokens: int = MAX_CHUNK_TOKENS  # lowered when a response reaches the output limit

    @property
    def results(self) -> list[ChunkResult]:
        return [*self.checkpoint.results, *self.truncated_results]

    async def extract_span(self, span: Span) -> None:
        """Cover `span` with chunks, reducing their size if one exceeds the context window or the output limit."""
        extractor, (start, span_end), resplit_count = self.extractor, span, 0
        if extractor.chunk_token_limit is None:
            extractor.chunk_token_limit = await compute_chunk_token_limit(extractor)
        while True:
            max_tokens = min(self._max_tokens, extractor.chunk_token_limit)
            chunk_span, result = await self._find_chunk_span((start, span_end), max_tokens), None
            try:
                result, truncated_lists = await self._request_values(chunk_span)
                resplit_count = 0
                self.truncated_lists += truncated_lists
                (self.truncated_results if truncated_lists else self.checkpoint.results).append(result)
                self.checkpoint.pending_spans += [chunk_span] if truncated_lists else []
            except ModelCallError as error:
                token_count = chunking.estimate_tokens(self.text[slice(*chunk_span)])
                reduced_limit = token_count * 3 // 5
                if isinstance(error, ContextWindowExceededError) and reduced_limit >= MIN_CHUNK_TOKENS:
                    extractor.chunk_token_limit = min(reduced_limit, extractor.chunk_token_limit)
                    continue
                is_output_too_long = error.status == "cut_off" and self.run.model_steps[-1].finish_reason
                can_resplit = resplit_count < MAX_CONSECUTIVE_RESPLITS and token_count > MIN_RESPLIT_TOKENS
                if is_output_too_long and can_resplit and extractor.has_lists:  # a shorter chunk has a shorter list
                    self._max_tokens, resplit_count = reduced_limit, resplit_count + 1
                    continue
                self.failed_chunks.append(FailedChunk(span=chunk_span, status=error.status, error=str(error)))
                self.checkpoint.pending_spans.append(chunk_span)
            if chunk_span[1] == span_end:
                return
            record_offset = await asyncio.to_thread(self._find_record_offset, result) if result else None
            start = chunking.find_next_chunk_start(self.text, chunk_span, record_offset)

    async def extract_overlap(self, span: Span) -> None:
        """Extract the overlap of two chunks alone, which shows how many records they have in common."""
        if any(result.span == span for result in self.checkpoint.overlap_results):
            return
        try:
            self.checkpoint.overlap_results.append((await self._request_values(span))[0])
        except ModelCallError as error:
            self.failed_chunks.append(FailedChunk(span=span, status=error.status, error=str(error)))

    async def _find_chunk_span(self, span: Span, max_tokens: int) -> Span:
        """Return the first chunk of `span`. Its page images count towards `max_tokens`, but one page always fits."""
        chunk_span = chunking.find_chunk_span(self.text, span, max_tokens)
        image_count = len(await self.load_images(chunk_span)) if self.load_images else 0
        if image_count < 2:
            return chunk_span
        text_tokens = chunking.estimate_tokens(self.text[slice(*chunk_span)])
        if (total_tokens := text_tokens + image_count * PAGE_IMAGE_TOKENS) <= max_tokens:
            return chunk_span
        reduced_limit = max(1, text_tokens // image_count, text_tokens * max_tokens // total_tokens)
        return chunking.find_chunk_span(self.text, span, reduced_limit)

    def _find_record_offset(self, result: ChunkResult) -> int | None:
        """Return the offset of the chunk's last record, which may continue in the next chunk."""
        if not self.extractor.has_lists:
            return None
        tree = build_value_tree(result, normalize_schema(self.extractor.schema), self.text)
        return find_last_record_offset(tree, sum(result.span) // 2 + 1)

    async def _request_values(self, span: Span) -> tuple[ChunkResult, list[str]]:
        """Return the result for the text at `span`, and the names of the lists that were truncated."""
        chunk = self.text[slice(*span)]
        repetition_guard = RepetitionGuard(self.extractor, self.run, chunk)
        message = prompts.build_document_message(chunk, await self.load_images(span) if self.load_images else ())
        values = await _extract_chunk(self.extractor, self.run, repetition_guard, message, len(chunk) == len(self.text))
        return ChunkResult(value=values, span=span), repetition_guard.truncated_lists


async def _extract_chunk(
    extractor: Extractor,
    run: Run,
    repetition_guard: RepetitionGuard,
    document_message: HumanMessage,
    is_full_text: bool,
) -> Any:
    """Return one chunk's values, which are valid except that required values may be missing."""
    spec = await apply_default_limits(extractor, document_message.text)
    initial_messages = [*extractor.prefix_messages, document_message]
    messages, incomplete_values = initial_messages, list[Any]()
    for attempt_index in range(1 + extractor.config.max_retries):
        try:
            reply = await repetition_guard.invoke_model(spec, messages)
        except ContextWindowExceededError:
            if attempt_index == 0:
                raise
            break  # only the retry messages exceed the context window, so report the previous attempt
        raw_reply = "\n".join(call.raw_arguments for call in run.model_steps[-1].calls) or reply.text
        step = ChainStep(name=VALIDATION_STEP_NAME, role="validation", input=raw_reply)
        try:
            step.output = _parse_response(extractor, reply)
            if issues := get_validation_issues(step.output, extractor.schema):
                is_only_incomplete = all(
                    is_missing_value(issue, step.output) or (issue.keyword == "minItems" and not is_full_text)
                    for issue in issues
                )
                if is_only_incomplete:
                    incomplete_values.append(step.output)
                # A value that one chunk lacks may be in another, so only the full text is retried for it.
                if is_full_text or not is_only_incomplete:
                    step.error = f"The reply does not match the schema: {'; '.join(map(str, issues))}"
            elif is_full_text and (errors := (await validate_with_class(extractor, step.output))[1]):
                step.error = f"The reply does not match the schema: {'; '.join(errors)}"
        except structured_output.SchemaMismatchError as error:
            step.error = str(error)
        step.status, step.finished = "error" if step.error else "ok", time.time()
        run.steps.append(step)
        run.messages = [*messages, reply]
        if not step.error:
            return step.output
        messages = [*initial_messages, AIMessage(raw_reply), prompts.build_retry_message(step.error)]
    if incomplete_values:
        return incomplete_values[-1]
    raise ModelCallError("error", step.error or "")


def _parse_response(extractor: Extractor, reply: AIMessage) -> Any:
    """Return the values in `reply`, converted from the request schema back to the user's schema."""
    payload = structured_output.parse_reply(reply)
    values = extractor.adapted_schema.decode_response(payload)
    if not (isinstance(payload, dict) and payload):
        return values
    # If every field is optional, a reply such as {"error": "..."} would validate, and look like a text with no values.
    variant = normalize_schema(extractor.schema).select_variant(values)
    if variant and variant.fields and not variant.element_schema:
        known_keys = {*variant.fields, *extractor.adapted_schema.schema["properties"]}
        if known_keys.isdisjoint(payload):
            field_list = ", ".join(variant.fields)[:300]
            raise structured_output.SchemaMismatchError(f"The reply has none of the schema's fields: {field_list}.")
    return values
