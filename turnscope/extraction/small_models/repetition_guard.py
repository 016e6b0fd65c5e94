"""Retry with `maxItems` a response in which a small model repeated a list's items up to the output limit.

A true list of equal items differs from a repetition loop only in that it ends, so no response is aborted early.
"""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from pydantic_core import from_json

from turnscope.extraction import chunking
from turnscope.extraction.extractor import Extractor
from turnscope.extraction.grounding.span_index import SpanIndex
from turnscope.extraction.grounding.verification import get_extractive_values
from turnscope.jobs import model_calls
from turnscope.json_schema.dialects import MAX_GRAMMAR_REPETITIONS
from turnscope.json_schema.normalization import NormalizedSchema, SchemaVariant, normalize_schema
from turnscope.json_values import JsonSchema
from turnscope.models import capabilities, structured_output
from turnscope.models.errors import ModelCallError
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import ModelSpec
from turnscope.storage.records import Run

MIN_REPEATED_ITEMS = 16  # consecutive items beyond those that the text supports
MAX_TRUNCATED_LISTS = 3  # in one response
REPETITION_ADVICE = "Add examples, or select a larger model."

type ValuePath = tuple[str | int, ...]


class Repetition(NamedTuple):
    list_name: str
    path: ValuePath
    max_items: int  # the list's length before the repetition, or that of the same list in an earlier record


class RepetitionGuard:
    """Invokes the model for one text. `truncated_lists` names the lists that had to be limited with `maxItems`."""

    def __init__(self, extractor: Extractor, run: Run, text: str) -> None:
        self.truncated_lists: list[str] = []
        self._extractor, self._run, self._span_index = extractor, run, SpanIndex(text)
        self._request_schema = extractor.adapted_schema.schema
        self._request_options = extractor.request_options

    async def invoke_model(self, spec: ModelSpec, messages: list[BaseMessage]) -> AIMessage:
        if not (self._extractor.has_lists and (await capabilities.get_capabilities(spec)).is_small):
            return await model_calls.invoke_model(spec, messages, **self._request_options)
        while True:
            try:
                return await model_calls.invoke_model(spec, messages, **self._request_options)
            except ModelCallError as error:
                if error.status != "cut_off" or not (repetition := self._detect_repetition(self._run.model_steps[-1])):
                    raise
            self._request_schema = _set_max_items(self._request_schema, repetition.path, repetition.max_items)
            options = structured_output.build_options(self._extractor.method, self._request_schema)
            # JSON mode sends no schema, and a server may ignore the `maxItems` that it already received.
            if (
                options == self._request_options
                or repetition.max_items > MAX_GRAMMAR_REPETITIONS
                or len(self.truncated_lists) == MAX_TRUNCATED_LISTS
            ):
                message = format_repetition_message([repetition.list_name])
                raise ModelCallError("cut_off", f"{message}, and maxItems could not limit it. {REPETITION_ADVICE}")
            self._request_options = options
            self.truncated_lists.append(repetition.list_name)

    @cached_property
    def _normalized_schema(self) -> NormalizedSchema:
        return normalize_schema(self._extractor.adapted_schema.schema)

    def _detect_repetition(self, step: ModelStep) -> Repetition | None:
        try:
            value = from_json(step.calls[-1].raw_arguments if step.calls else step.text, allow_partial=True)
        except ValueError:
            return None
        for path, items, variant in _iter_unclosed_lists(value, self._normalized_schema, ()):
            complete_items, item_schema = items[:-1], variant.get_child_schema(0)  # the last item may be partial
            allowed_count = max(variant.constraints.get("minItems", 0), variant.constraints.get("maxItems", 0))
            if (
                complete_items
                and complete_items[-1] != ""
                and not get_extractive_values(complete_items[-1], item_schema)
            ):
                # An enum or a boolean could legitimately be given for every token.
                allowed_count = max(allowed_count, chunking.estimate_tokens(self._span_index.text))
            if len(complete_items) <= allowed_count:
                continue
            supported_count = self._count_supported_items(complete_items, item_schema)
            if len(complete_items) - supported_count >= MIN_REPEATED_ITEMS:
                earlier_lengths = [
                    len(other_list) for other_list in _iter_lists_at_path(value, path) if other_list is not items
                ]
                return Repetition(self._format_list_name(path), path, max([supported_count, *earlier_lengths]))
        return None

    def _count_supported_items(self, items: list[Any], item_schema: NormalizedSchema) -> int:
        """Return the length up to the last item that is new, or has a value that the text repeats as often."""
        item_counts, supported_count = Counter[str](), 0
        for item_number, item in enumerate(items, 1):
            item_counts[key := json.dumps(item)] += 1
            match_counts = [
                len(self._span_index.find_spans(value)) for value in get_extractive_values(item, item_schema)
            ]
            if item_counts[key] <= max([1, *match_counts]):
                supported_count = item_number
        return supported_count

    def _format_list_name(self, path: ValuePath) -> str:
        """Format `path`, without the key of the wrapper object in which a non-object schema is sent."""
        top_level_fields = {
            name for variant in normalize_schema(self._extractor.schema).non_null_variants for name in variant.fields
        }
        keys = path if path and path[0] in top_level_fields else path[1:]
        return ".".join(key for key in keys if isinstance(key, str)) or "the list"


def format_repetition_message(list_names: list[str]) -> str:
    return f"The model kept repeating the items of {', '.join(dict.fromkeys(list_names))}"


def _iter_unclosed_lists(
    value: Any, schema: NormalizedSchema, path: ValuePath
) -> Iterator[tuple[ValuePath, list[Any], SchemaVariant]]:
    """Yield the lists that enclose the end of a partial response, outermost first."""
    if isinstance(value, dict | list) and value and (variant := schema.select_variant(value)):
        last_key = next(reversed(value)) if isinstance(value, dict) else len(value) - 1
        if isinstance(value, list):
            yield path, value, variant
        yield from _iter_unclosed_lists(value[last_key], variant.get_child_schema(last_key), (*path, last_key))


def _iter_lists_at_path(value: Any, path: ValuePath) -> Iterator[list[Any]]:
    """Yield the lists that share the schema location of `path`, and therefore one `maxItems`."""
    if isinstance(value, list) and not path:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _iter_lists_at_path(item, path[1:])
    elif isinstance(value, dict) and path:
        yield from _iter_lists_at_path(value.get(path[0]), path[1:])


def _set_max_items(schema: JsonSchema, path: ValuePath, max_items: int) -> JsonSchema:
    """Return a copy of `schema` with `maxItems` set on the list at `path`."""
    if "anyOf" in schema:
        return schema | {"anyOf": [_set_max_items(variant, path, max_items) for variant in schema["anyOf"]]}
    if "items" in schema and not path:
        return schema | {"maxItems": max(max_items, schema.get("minItems", 0))}
    if "items" in schema:
        return schema | {"items": _set_max_items(schema["items"], path[1:], max_items)}
    if path and path[0] in (fields := schema.get("properties", {})):
        return schema | {"properties": fields | {path[0]: _set_max_items(fields[path[0]], path[1:], max_items)}}
    return schema
