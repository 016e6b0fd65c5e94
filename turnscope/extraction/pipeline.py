"""The extraction pipeline for one document: extract by chunk, merge, vote, ground and validate."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from turnscope.errors import UserError
from turnscope.extraction import prompts
from turnscope.extraction.chunk_extraction import ChunkedExtraction, ImageLoader
from turnscope.extraction.chunk_merging import merge_chunk_results
from turnscope.extraction.extractor import Extractor, apply_default_limits, validate_with_class
from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.grounding.verification import (
    FieldCandidate,
    find_enclosing_pointers,
    find_span_conflicts,
    ground_values,
)
from turnscope.extraction.job_data import EXTRACT_JOB
from turnscope.extraction.run_data import ChunkCheckpoint, ExtractionResult
from turnscope.extraction.small_models import consensus_voting, repetition_guard
from turnscope.extraction.value_validation import count_filled_values, is_missing_value
from turnscope.jobs import model_calls
from turnscope.json_schema.normalization import normalize_schema
from turnscope.json_schema.pointer import resolve_pointer
from turnscope.json_schema.validation import get_validation_errors, get_validation_issues
from turnscope.json_values import JsonSchema
from turnscope.models import capabilities, structured_output
from turnscope.models.errors import ModelCallError
from turnscope.storage.records import ChainStep, Run

MAX_INLINE_CHARACTERS = 2_000  # a longer text is processed in a thread, so that it does not block the event loop
MAX_TIEBREAKS = 3
VOTING_STEP_NAME = "Second look"


async def extract_document(
    extractor: Extractor,
    run: Run,
    text: str,
    previous_result: ExtractionResult | None = None,
    load_images: ImageLoader | None = None,
) -> None:
    """Store an ExtractionResult in `run.data`, then raise ModelCallError if it is incomplete or invalid.

    For a retry, pass `previous_result`: its successful chunks are reused, and its values are retained if this run
    fails with fewer.
    """
    if not text.strip():
        raise ModelCallError("empty", "The document has no text to extract from.")
    saved_checkpoint = (previous_result and previous_result.checkpoint) or ChunkCheckpoint(
        pending_spans=[(0, len(text))]
    )
    checkpoint = ChunkCheckpoint(results=saved_checkpoint.results, overlap_results=saved_checkpoint.overlap_results)
    extraction = ChunkedExtraction(extractor, run, text, checkpoint, load_images)
    for span in saved_checkpoint.pending_spans:
        await extraction.extract_span(span)
    result = ExtractionResult(
        chunk_count=len(extraction.results) + len(extraction.failed_chunks), method=extractor.method
    )
    if extraction.results:
        await _merge_and_ground(extraction, result)
    result.failed_chunks = extraction.failed_chunks
    if checkpoint.results and (checkpoint.pending_spans or result.failed_chunks):
        result.checkpoint = checkpoint
    error = _build_error(extraction, result) or await _apply_schema_class(extractor, text, result)
    if error and previous_result and count_filled_values(previous_result.values) > count_filled_values(result.values):
        result = previous_result.model_copy(update={"checkpoint": result.checkpoint})
        error = ModelCallError(error.status, f"{error} The values of the earlier attempt are retained.")
    EXTRACT_JOB.write_run_data(run, result)
    if error:
        raise error


def _build_error(extraction: ChunkedExtraction, result: ExtractionResult) -> ModelCallError | None:
    if failed_chunks := result.failed_chunks:
        summary = f"{len(failed_chunks)} of {result.chunk_count} chunks could not be read, so values may be missing. "
        return ModelCallError(failed_chunks[0].status, (summary if extraction.results else "") + failed_chunks[0].error)
    validation_error = _format_validation_error(result.values, extraction.extractor.schema)
    if extraction.truncated_lists:
        cause = repetition_guard.format_repetition_message(extraction.truncated_lists)
        message = f"{cause}, so it was truncated and items may be missing. {repetition_guard.REPETITION_ADVICE}"
        return ModelCallError("cut_off", f"{message} {validation_error}".strip())
    return ModelCallError("error", validation_error) if validation_error else None


async def _apply_schema_class(extractor: Extractor, text: str, result: ExtractionResult) -> ModelCallError | None:
    """Replace the values of `result` with those that the schema class returns, or return its error."""
    values, errors = await validate_with_class(extractor, result.values)
    if errors:
        return ModelCallError("error", f"The values do not match the schema: {'; '.join(errors)}")
    if values != result.values:  # a validator may have sorted or filtered a list, which moves the pointers
        rejected_pointers = [pointer for pointer in result.unsupported if _is_unchanged(pointer, result.values, values)]
        result.values = values
        result.spans, result.unsupported = await asyncio.to_thread(
            ground_values, values, extractor.schema, text, rejected_pointers
        )
    return None


def _is_unchanged(pointer: str, old_values: Any, new_values: Any) -> bool:
    try:
        return bool(resolve_pointer(old_values, pointer) == resolve_pointer(new_values, pointer))
    except LookupError:
        return False


def _format_validation_error(values: Any, schema: JsonSchema) -> str:
    """Return the error message for a document's merged values, or "" if they are valid."""
    if not (issues := get_validation_issues(values, schema)):
        return ""
    details = "; ".join(map(str, issues))
    if all(is_missing_value(issue, values) for issue in issues):
        return f"The model did not find all that is required: {details}. Make a field optional if a text can lack it."
    return f"The merged values of the chunks do not match the schema: {details}"


async def _merge_and_ground(extraction: ChunkedExtraction, result: ExtractionResult) -> None:
    """Set the values, conflicts, spans and unsupported pointers of `result` from the chunk results."""
    extractor, run, text, chunk_results = extraction.extractor, extraction.run, extraction.text, extraction.results

    async def run_cpu_bound[Result](function: Callable[..., Result], *arguments: Any) -> Result:
        if len(text) > MAX_INLINE_CHARACTERS:
            return await asyncio.to_thread(function, *arguments)
        return function(*arguments)

    schema = extractor.schema
    result.values = chunk_results[0].value
    if len(chunk_results) > 1:
        merge_chunks = partial(
            merge_chunk_results, chunk_results, normalize_schema(schema), text, extraction.checkpoint.overlap_results
        )
        merge_result = await run_cpu_bound(merge_chunks)
        for span in merge_result.ambiguous_overlaps:
            await extraction.extract_overlap(span)
        if merge_result.ambiguous_overlaps:
            merge_result = await run_cpu_bound(merge_chunks)
        result.values, result.conflicts = merge_result.values, merge_result.conflicts
    elif vote_result := await _vote_on_values(extractor, run, text, result.values):
        result.values, rejected_pointers = vote_result
        result.spans, result.unsupported = ground_values(result.values, schema, text, rejected_pointers)
        return
    values = result.values
    result.spans, result.unsupported = await run_cpu_bound(ground_values, values, schema, text)
    rejected_pointers = []
    if result.unsupported and (span_conflicts := await run_cpu_bound(find_span_conflicts, values, schema, text)):
        rejected_pointers += await _break_ties(extractor, text, span_conflicts[:MAX_TIEBREAKS])
    # A small model tends to fill a field that the text does not state with the words around another value.
    if (await capabilities.get_capabilities(extractor.spec)).is_small and not extractor.allows_enclosing_values:
        rejected_pointers += await run_cpu_bound(find_enclosing_pointers, values, schema, text)
    if rejected_pointers:
        result.spans, result.unsupported = await run_cpu_bound(ground_values, values, schema, text, rejected_pointers)


async def _vote_on_values(extractor: Extractor, run: Run, text: str, values: Any) -> tuple[Any, list[str]] | None:
    """Return the values after consensus voting and the outvoted pointers, or None if voting is skipped or fails."""
    if not isinstance(values, dict) or len(text) > consensus_voting.MAX_TEXT_CHARACTERS:
        return None
    is_small = (await capabilities.get_capabilities(extractor.spec)).is_small
    if not is_small or not (voting_context := extractor.voting_context):
        return None
    step, vote_result = ChainStep(name=VOTING_STEP_NAME, input=values), None
    try:
        vote_result = await consensus_voting.run_consensus_vote(
            voting_context, partial(_send_query, extractor), text, values
        )
        step.status, step.output = "ok", {"values": vote_result[0], "outvoted": vote_result[1]}
    except UserError as error:
        step.status, step.error = "error", f"{error} The values of the first response are used."
    step.finished = time.time()
    run.steps.append(step)
    return vote_result


async def _send_query(extractor: Extractor, query: prompts.AuxiliaryQuery) -> Any:
    """Return the parsed response to `query`. Raise UserError if the call fails or the response is invalid."""
    options = structured_output.build_options(extractor.method, query.schema)
    spec = await apply_default_limits(extractor, "")
    response = structured_output.parse_reply(await model_calls.invoke_model(spec, query.messages, **options))
    if errors := get_validation_errors(response, query.schema):
        raise structured_output.SchemaMismatchError(
            f"The reply does not match the query's schema: {'; '.join(errors)}."
        )
    return response


async def _break_ties(
    extractor: Extractor, text: str, span_conflicts: list[tuple[Span, list[FieldCandidate]]]
) -> list[str]:
    """Ask the model which field each span belongs to, and return the pointers of the other candidates.

    A small model puts one phrase in many fields, but selects the right one when it is asked to choose.
    """
    rejected_pointers = []
    with suppress(UserError):  # without a response, grounding still assigns each span to only one field
        for span, candidates in span_conflicts:
            response = await _send_query(extractor, prompts.build_tiebreak_query(text, span, candidates))
            rejected_pointers += [candidate.pointer for candidate in candidates if candidate.name != response["field"]]
    return rejected_pointers
