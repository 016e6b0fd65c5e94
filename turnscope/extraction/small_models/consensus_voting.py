"""Consensus voting on the values that a small model extracts from a short text.

Asked for every field at once, a small model misses phrases and puts phrases in the wrong field. A second request
therefore lists the text's phrases with their fields. A value is accepted if both responses agree. Otherwise one more
request asks for the field of that phrase alone.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from turnscope.extraction import prompts
from turnscope.extraction.config import Example
from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.grounding.span_index import SpanIndex
from turnscope.extraction.grounding.verification import ground_values
from turnscope.extraction.record_matching import is_overlapping
from turnscope.json_schema.normalization import NormalizedSchema, SchemaVariant, normalize_schema
from turnscope.json_schema.pointer import format_pointer_segment, parse_pointer
from turnscope.json_schema.request_adapter import MAX_REQUIRED_FIELDS
from turnscope.json_schema.validation import get_validation_errors
from turnscope.json_values import JsonSchema

MIN_VOTING_EXAMPLES, MAX_VOTING_EXAMPLES = 4, 8
MAX_TEXT_CHARACTERS = 400
NUMBER_VOTE_WEIGHT = 1.5  # an agreed number outranks a phrase from one response, but not from both

type QueryFunction = Callable[[prompts.AuxiliaryQuery], Awaitable[Any]]
type Votes = dict[Span, list[str]]


@dataclass(frozen=True)
class VotingContext:
    schema: JsonSchema
    record_schema: SchemaVariant
    votable_fields: list[str]  # the fields that the vote may set or reject
    allows_overlap: bool  # whether any two values overlap in an example, even partly or in a required field
    few_shot_context: prompts.FewShotContext


def create_voting_context(schema: JsonSchema, examples: list[Example]) -> VotingContext | None:
    """Return None if the schema is unsuitable for voting, or if there are too few short examples for the prompts."""
    root_schema = normalize_schema(schema)
    record_schema, *other_variants = root_schema.non_null_variants
    short_examples = [example for example in examples if len(example.text) <= MAX_TEXT_CHARACTERS][:MAX_VOTING_EXAMPLES]
    votable_fields = [
        name
        for name, field_schema in record_schema.fields.items()
        if _is_votable(field_schema, name in record_schema.required)
    ]
    if (
        other_variants
        or len(short_examples) < MIN_VOTING_EXAMPLES
        or len(votable_fields) < 2
        or len(record_schema.fields) > MAX_REQUIRED_FIELDS
    ):
        return None
    field_descriptions = {
        name: " ".join(field_schema.description.split()) for name, field_schema in record_schema.fields.items()
    }
    example_spans = {example.text: _find_example_spans(example, schema, record_schema) for example in short_examples}
    labelled_examples = [
        (text, [(text[slice(*span)], name) for span, name in spans]) for text, spans in example_spans.items()
    ]
    allows_overlap = any(
        is_overlapping(first[0], second[0]) for spans in example_spans.values() for first, second in pairwise(spans)
    )
    few_shot_context = prompts.FewShotContext(root_schema.description, field_descriptions, labelled_examples)
    return VotingContext(schema, record_schema, votable_fields, allows_overlap, few_shot_context)


def _is_votable(field_schema: NormalizedSchema, is_required: bool) -> bool:
    """Return whether a field is optional and holds a string or a number copied from the text."""
    scalar_types, format_keywords = ("string", "integer", "number"), {"enum", "format", "pattern"}
    extractive_flags = [
        variant.type in scalar_types and format_keywords.isdisjoint(variant.constraints)
        for variant in field_schema.non_null_variants
    ]
    return extractive_flags == [True] and not field_schema.is_judgement and (field_schema.nullable or not is_required)


def _find_example_spans(example: Example, schema: JsonSchema, record_schema: SchemaVariant) -> list[tuple[Span, str]]:
    """Return the (span, field name) pairs of an example, in text order."""
    spans, _ = ground_values(example.values, schema, example.text)
    field_spans = [(span, parse_pointer(pointer)[0]) for pointer, span in spans.items()]
    return sorted((span, name) for span, name in field_spans if name and name in record_schema.fields)


async def run_consensus_vote(
    context: VotingContext, send_query: QueryFunction, text: str, initial_values: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Return the values after the vote, and the pointers of the outvoted values."""
    span_index = SpanIndex(text)
    contested_fields = [
        name for name in context.votable_fields if not _is_exempt_from_vote(initial_values.get(name), span_index)
    ]
    if not contested_fields:
        return initial_values, []
    response = await send_query(prompts.build_phrase_list_query(context.few_shot_context, text))
    listed_phrases = _parse_listed_phrases(response["details"], span_index)
    initial_votes = _collect_votes(initial_values.items(), contested_fields, span_index)
    listed_votes = _collect_votes(listed_phrases, contested_fields, span_index)

    # Sort order: most model votes, then spans from the initial response (longest first), then the earliest span.
    weighted_candidates = [
        (-NUMBER_VOTE_WEIGHT, 0, span, name)
        for name, span in _find_agreed_numbers(initial_values, listed_phrases, span_index)
    ]
    for span in initial_votes | listed_votes:
        vote_counts = Counter(listed_votes[span] + initial_votes[span])
        ((name, vote_count),) = vote_counts.most_common(1)
        if vote_count == 1:
            query = prompts.build_field_name_query(context.few_shot_context, text, text[slice(*span)])
            name = (await send_query(query))["field"]
        if name in vote_counts:
            initial_length = span[1] - span[0] if name in initial_votes[span] else 0
            weighted_candidates.append((-vote_counts[name], -initial_length, span, name))
    candidates = [(name, span) for *_, span, name in sorted(weighted_candidates)]

    values, accepted_fields = dict(initial_values), set[str]()
    initial_error_count = len(get_validation_errors(initial_values, context.schema))
    for name, span in _assign_spans(candidates, context.allows_overlap).items():
        value = initial_values.get(name)
        if value is None or span not in span_index.find_spans(value):
            if len({other_span for other_name, other_span in candidates if other_name == name}) > 1:
                continue  # each of these phrases may be only a part of the value
            value = _convert_phrase(context.record_schema.fields[name], text[slice(*span)])
        if value is None:
            continue
        if len(get_validation_errors(values | {name: value}, context.schema)) <= initial_error_count:
            values[name] = value
            accepted_fields.add(name)
    outvoted_fields = [name for names in initial_votes.values() for name in names if name not in accepted_fields]
    return values, [format_pointer_segment(name) for name in outvoted_fields]


def _is_exempt_from_vote(value: Any, span_index: SpanIndex) -> bool:
    """Exempt numbers, which may have been converted, and repeated phrases, which can fill two fields."""
    return value not in (None, "") and (not isinstance(value, str) or len(span_index.find_spans(value)) > 1)


def _parse_listed_phrases(items: list[dict[str, str]], span_index: SpanIndex) -> list[tuple[str, str]]:
    """Return (field name, phrase) pairs, rejoining a number and a unit that the model listed separately."""
    listed_phrases: list[tuple[str, str]] = []
    for name, phrase in ((item["field"], item["text"]) for item in items):
        previous_name, previous_phrase = listed_phrases[-1] if listed_phrases else (None, "")
        if (
            previous_name == name
            and " " not in previous_phrase
            and _parse_single_number(previous_phrase) is not None
            and span_index.find_spans(f"{previous_phrase} {phrase}")
        ):
            listed_phrases[-1] = name, f"{previous_phrase} {phrase}"
        else:
            listed_phrases.append((name, phrase))
    return listed_phrases


def _find_agreed_numbers(
    initial_values: dict[str, Any], listed_phrases: list[tuple[str, str]], span_index: SpanIndex
) -> list[tuple[str, Span]]:
    """Return the field name and span of each number on which both responses agree."""
    agreed_fields = [
        name
        for name, phrase in listed_phrases
        if type(initial_values.get(name)) in (int, float) and initial_values[name] == _parse_single_number(phrase)
    ]
    return [
        (name, matches[0]) for name in agreed_fields if len(matches := span_index.find_spans(initial_values[name])) == 1
    ]


def _collect_votes(
    field_phrase_pairs: Iterable[tuple[str, Any]], field_names: list[str], span_index: SpanIndex
) -> Votes:
    """Return the fields that `field_phrase_pairs` assigns to each span."""
    votes: Votes = defaultdict(list)
    for name, phrase in field_phrase_pairs:
        if name in field_names and isinstance(phrase, str) and phrase.strip():
            for span in span_index.find_spans(phrase)[:1]:
                if name not in votes[span]:
                    votes[span].append(name)
    return votes


def _assign_spans(candidates: list[tuple[str, Span]], allows_overlap: bool) -> dict[str, Span]:
    """Assign each field its first span that is not yet assigned."""
    spans: dict[str, Span] = {}
    for name, span in candidates:
        if allows_overlap or not any(is_overlapping(span, assigned_span) for assigned_span in spans.values()):
            spans.setdefault(name, span)
    return spans


def _convert_phrase(field_schema: NormalizedSchema, phrase: str) -> str | float | None:
    return phrase if field_schema.non_null_variants[0].type == "string" else _parse_single_number(phrase)


def _parse_single_number(phrase: str) -> float | None:
    if len(numbers := list(SpanIndex(phrase).number_spans)) != 1:
        return None
    return int(numbers[0]) if numbers[0] == int(numbers[0]) else float(numbers[0])
