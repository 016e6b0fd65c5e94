"""Verify extracted values against their source text."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.grounding.span_alignment import Location, align_values
from turnscope.extraction.grounding.span_index import SpanIndex
from turnscope.extraction.grounding.text_folding import mask_struck_text
from turnscope.json_schema.normalization import NormalizedSchema, SchemaVariant, normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment
from turnscope.json_values import JsonSchema


class _Leaf(NamedTuple):
    pointer: str
    value: Any
    is_judgement: bool
    optional_field: tuple[str, str] | None  # its name and description


class FieldCandidate(NamedTuple):
    pointer: str
    name: str
    description: str
    is_verbatim: bool


def ground_values(
    values: Any, schema: JsonSchema, text: str, rejected_pointers: Collection[str] = ()
) -> tuple[dict[str, Span], list[str]]:
    """Return the span of each value found in `text` by JSON Pointer, and the pointers of unsupported values.

    A judgement (an enum, a boolean or a field with "x-judgement": true) is never unsupported, and any other value in
    `rejected_pointers` always is. When fields conflict over a span, the last one that copies it verbatim gets it.
    Struck-through text supports no value.
    """
    span_index = SpanIndex(mask_struck_text(text))
    leaves = list(_iter_leaves(values, normalize_schema(schema), "", False, None))
    excluded_pointers = set(rejected_pointers)
    for _, candidates in _group_span_conflicts(leaves, span_index):
        ranked_candidates = sorted(
            candidates, key=lambda candidate: (candidate.pointer not in rejected_pointers, candidate.is_verbatim)
        )
        excluded_pointers.update(candidate.pointer for candidate in ranked_candidates[:-1])
    spans_by_pointer, unsupported_pointers = {}, []
    for pointer, value, is_judgement, _ in leaves:
        unstruck_value = mask_struck_text(value).strip() if isinstance(value, str) else value
        if (
            pointer not in excluded_pointers
            and unstruck_value != ""
            and (matching_spans := span_index.find_spans(unstruck_value))
        ):
            if isinstance(value, str) or not is_judgement:
                spans_by_pointer[pointer] = matching_spans
        elif not is_judgement:
            unsupported_pointers.append(pointer)
    locations = align_values(values, spans_by_pointer, text)
    return {pointer: locations[pointer].span for pointer in spans_by_pointer}, unsupported_pointers


def locate_values(values: Any, schema: NormalizedSchema, text: str) -> dict[str, Location]:
    """Return the location of each value that occurs in `text` and is not a judgement, by JSON Pointer."""
    span_index = SpanIndex(text)
    spans_by_pointer = {
        leaf.pointer: matching_spans
        for leaf in _iter_leaves(values, schema, "", False, None)
        if not leaf.is_judgement and (matching_spans := span_index.find_spans(leaf.value))
    }
    return align_values(values, spans_by_pointer, text)


def find_span_conflicts(values: Any, schema: JsonSchema, text: str) -> list[tuple[Span, list[FieldCandidate]]]:
    """Return each span that several optional fields of one record match, although it can support only one.

    A model that forces a phrase into a field tends to respell it, so verbatim candidates exclude the others.
    """
    leaves = _iter_leaves(values, normalize_schema(schema), "", False, None)
    conflicts = _group_span_conflicts(leaves, SpanIndex(mask_struck_text(text)))
    narrowed_conflicts = [
        (span, [candidate for candidate in candidates if candidate.is_verbatim] or candidates)
        for span, candidates in conflicts
    ]
    return [(span, candidates) for span, candidates in narrowed_conflicts if len(candidates) > 1]


def find_enclosing_pointers(values: Any, schema: JsonSchema, text: str) -> list[str]:
    """Return the pointer of each optional string whose span contains that of another optional field of its record.

    A value with several matches in `text` is ignored. Two strings with the same span are a span conflict instead.
    """
    span_index = SpanIndex(mask_struck_text(text))
    matches_by_record: dict[str, list[tuple[_Leaf, Span]]] = {}
    for leaf in _iter_leaves(values, normalize_schema(schema), "", False, None):
        if (
            leaf.optional_field
            and not leaf.is_judgement
            and len(matching_spans := span_index.find_spans(leaf.value)) == 1
        ):
            matches_by_record.setdefault(leaf.pointer.rpartition("/")[0], []).append((leaf, matching_spans[0]))
    return [
        leaf.pointer
        for record_matches in matches_by_record.values()
        for leaf, span in record_matches
        if isinstance(leaf.value, str)
        and any(
            span[0] <= other_span[0]
            and other_span[1] <= span[1]
            and (span != other_span or type(other_leaf.value) is not str)
            for other_leaf, other_span in record_matches
        )
    ]


def get_extractive_values(value: Any, schema: NormalizedSchema) -> list[Any]:
    """Return the strings and numbers in `value` that are not judgements."""
    return [leaf.value for leaf in _iter_leaves(value, schema, "", False, None) if not leaf.is_judgement]


def _group_span_conflicts(leaves: Iterable[_Leaf], span_index: SpanIndex) -> list[tuple[Span, list[FieldCandidate]]]:
    candidates_by_span: dict[tuple[str, Span], list[FieldCandidate]] = {}
    for pointer, value, is_judgement, optional_field in leaves:
        if (
            optional_field
            and isinstance(value, str)
            and not is_judgement
            and len(matching_spans := span_index.find_spans(value)) == 1
        ):
            candidate = FieldCandidate(pointer, *optional_field, value == span_index.text[slice(*matching_spans[0])])
            candidates_by_span.setdefault((pointer.rpartition("/")[0], matching_spans[0]), []).append(candidate)
    return [(span, candidates) for (_, span), candidates in candidates_by_span.items() if len(candidates) > 1]


def _iter_leaves(
    value: Any, schema: NormalizedSchema, pointer: str, is_judgement: bool, optional_field: tuple[str, str] | None
) -> Iterator[_Leaf]:
    variant = schema.select_variant(value) or SchemaVariant("unknown")
    is_judgement = is_judgement or schema.is_judgement or "enum" in variant.constraints
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            child_schema = variant.get_child_schema(key)
            is_optional = key in variant.fields and (child_schema.nullable or key not in variant.required)
            child_field = (str(key), child_schema.description) if is_optional else None
            yield from _iter_leaves(
                child, child_schema, pointer + format_pointer_segment(key), is_judgement, child_field
            )
    elif value is not None and not isinstance(value, bool) and str(value).strip():
        yield _Leaf(pointer, value, is_judgement, optional_field)
