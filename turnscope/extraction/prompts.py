"""Extraction prompts. Only the last message varies between documents, so a server can cache the prefix."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from turnscope.extraction.config import Example
from turnscope.extraction.grounding.number_parser import Span
from turnscope.extraction.grounding.verification import FieldCandidate
from turnscope.json_schema.request_adapter import build_closed_object
from turnscope.json_values import JsonObject, JsonSchema

EXTRACTION_INSTRUCTIONS = (
    "Extract data from the user's text as JSON. Copy values from the text exactly. "
    "Use null for every field that the text does not state."
)
PARTIAL_EXAMPLE_NOTE = "For this text only, extract just these fields:"
TIEBREAK_CONTEXT_CHARACTERS = 200
MAX_PHRASES = 10
_CONSTRAINT_KEYWORDS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
# A grammar enforces these layouts, and a model that is told only the format's name fills them with the wrong digits.
_FORMAT_LAYOUTS = {"date": "YYYY-MM-DD", "time": "HH:MM:SS", "date-time": "YYYY-MM-DDTHH:MM:SS"}


class AuxiliaryQuery(NamedTuple):
    """The messages of a follow-up request, and the schema of its response."""

    messages: list[BaseMessage]
    schema: JsonSchema


class FewShotContext(NamedTuple):
    """The schema descriptions and examples used in the consensus voting prompts."""

    schema_description: str
    field_descriptions: dict[str, str]  # by field name
    labelled_examples: list[tuple[str, list[tuple[str, str]]]]  # each example's text and (phrase, field name) pairs


def build_prefix_messages(schema: JsonSchema, examples: list[Example], instructions: str) -> list[BaseMessage]:
    """Build the messages that precede a document. The values of `examples` must already match the request `schema`."""
    sections = [
        EXTRACTION_INSTRUCTIONS,
        schema.get("description"),
        "Fields:\n" + "\n".join(_describe_fields(schema, "")),
    ]
    for name, definition in schema.get("$defs", {}).items():
        sections.append("\n".join([f"A {name} is {_describe_type(definition)}:", *_describe_fields(definition, "")]))
    messages: list[BaseMessage] = [SystemMessage("\n\n".join(filter(None, [*sections, instructions.strip()])))]
    for example in examples:
        messages += build_example_messages(example)
    return messages


def build_example_messages(example: Example) -> list[BaseMessage]:
    """Return the request and reply of `example`. A partial example's request names its fields.

    Otherwise it would teach the model to omit the other fields.
    """
    text = example.text
    if example.is_partial:
        text += f"\n\n{PARTIAL_EXAMPLE_NOTE} {', '.join(dict.fromkeys(_list_field_names(example.values)))}"
    return [build_document_message(text), _build_json_reply(example.values)]


def _list_field_names(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [name for key, child in value.items() for name in [key, *_list_field_names(child)]]
    return [name for item in value for name in _list_field_names(item)] if isinstance(value, list) else []


def build_document_message(text: str, images: Sequence[JsonObject] = ()) -> HumanMessage:
    """Build the message for a text. `images` are LangChain content blocks."""
    return HumanMessage([{"type": "text", "text": text}, *images] if images else text)


def build_retry_message(error_message: str) -> HumanMessage:
    return HumanMessage(
        f"{error_message}\nReply again with the whole JSON, corrected. Do not invent what the text does not state."
    )


def build_tiebreak_query(text: str, span: Span, candidates: list[FieldCandidate]) -> AuxiliaryQuery:
    """Build a query for which of the `candidates` the text at `span` belongs to."""
    context_text = text[max(0, span[0] - TIEBREAK_CONTEXT_CHARACTERS) : span[1] + TIEBREAK_CONTEXT_CHARACTERS]
    field_descriptions = {candidate.name: candidate.description for candidate in candidates}
    question_message = _build_field_question(
        text[slice(*span)], f"Text: {context_text}", _format_field_descriptions(field_descriptions)
    )
    return AuxiliaryQuery(
        [SystemMessage('Answer in JSON: {"field": ...}'), question_message],
        _build_object_schema(field=_build_enum_schema(field_descriptions)),
    )


def build_phrase_list_query(few_shot_context: FewShotContext, text: str) -> AuxiliaryQuery:
    """Build a query for the phrases in `text`, each with its field."""
    instruction = "List every detail in the user's text as JSON, in order. Copy its words exactly, and name its field."
    sections = [
        instruction,
        few_shot_context.schema_description,
        f"Fields:\n{_format_field_descriptions(few_shot_context.field_descriptions)}",
    ]
    messages: list[BaseMessage] = [SystemMessage("\n\n".join(filter(None, sections)))]
    for example_text, phrases in few_shot_context.labelled_examples:
        details = [{"text": phrase, "field": name} for phrase, name in phrases]
        messages += [build_document_message(example_text), _build_json_reply({"details": details})]
    detail_schema = _build_object_schema(
        text={"type": "string"}, field=_build_enum_schema(few_shot_context.field_descriptions)
    )
    return AuxiliaryQuery(
        [*messages, build_document_message(text)],
        _build_object_schema(details={"type": "array", "items": detail_schema, "maxItems": MAX_PHRASES}),
    )


def build_field_name_query(few_shot_context: FewShotContext, text: str, phrase: str) -> AuxiliaryQuery:
    """Build a query for the field that `phrase` belongs to.

    A small model selects only fields that it has seen as answers, so each description is sent as an answered
    question.
    """
    messages: list[BaseMessage] = [SystemMessage("Name the field, in JSON.")]
    for name, description in few_shot_context.field_descriptions.items():
        messages += [_build_field_question(description.rstrip(".") or name), _build_json_reply({"field": name})]
    for example_text, phrases in few_shot_context.labelled_examples:
        for example_phrase, name in phrases:
            messages += [
                _build_field_question(example_phrase, f"Text: {example_text}"),
                _build_json_reply({"field": name}),
            ]
    return AuxiliaryQuery(
        [*messages, _build_field_question(phrase, f"Text: {text}")],
        _build_object_schema(field=_build_enum_schema(few_shot_context.field_descriptions)),
    )


def _build_field_question(phrase: str, *preamble: str) -> HumanMessage:
    return HumanMessage("\n\n".join([*preamble, f'Which field is "{phrase}"?']))


def _build_json_reply(value: Any) -> AIMessage:
    return AIMessage(json.dumps(value, ensure_ascii=False))


def _format_field_descriptions(field_descriptions: dict[str, str]) -> str:
    return "\n".join(f"- {name}: {description}".removesuffix(": ") for name, description in field_descriptions.items())


def _build_enum_schema(names: Iterable[str]) -> JsonSchema:
    return {"type": "string", "enum": list(names)}


def _build_object_schema(**fields: Any) -> JsonSchema:
    return build_closed_object(fields, list(fields))


def _get_non_null_variants(schema: JsonSchema) -> list[JsonSchema]:
    return [variant for variant in schema.get("anyOf", [schema]) if variant.get("type") != "null"]


def _describe_type(schema: JsonSchema) -> str:
    type_descriptions = []
    for variant in _get_non_null_variants(schema):
        if "enum" in variant:
            type_description = " | ".join(json.dumps(choice, ensure_ascii=False) for choice in variant["enum"])
        elif "items" in variant:
            type_description = f"list of {_describe_type(variant['items'])}"
        else:
            type_description = variant.get("type") or variant["$ref"].rpartition("/")[2]
        constraints = [f"{keyword} {variant[keyword]}" for keyword in _CONSTRAINT_KEYWORDS if keyword in variant]
        if layout := _FORMAT_LAYOUTS.get(variant.get("format", "")):
            constraints.append(f"converted to {layout}")
        type_descriptions.append(", ".join([type_description, *constraints]))
    return " or ".join(dict.fromkeys(type_descriptions)) or "null"


def _collect_descriptions(schema: JsonSchema) -> list[str]:
    descriptions = [schema.get("description", "")]
    for variant in _get_non_null_variants(schema):
        descriptions += [
            variant.get("description", ""),
            *(_collect_descriptions(variant["items"]) if "items" in variant else ()),
        ]
    return descriptions


def _describe_fields(schema: JsonSchema, indent: str) -> list[str]:
    lines, variants = [], _get_non_null_variants(schema)
    object_variants = [variant for variant in variants if variant.get("properties")]
    for variant in variants:
        field_indent = indent
        if len(object_variants) > 1 and variant in object_variants:
            lines.append(f"{indent}- {'either' if variant is object_variants[0] else 'or'} an object with:")
            field_indent += "  "
        fields = dict(variant.get("properties", {}))
        if additional_properties := variant.get("additionalProperties"):
            fields["<any name>"] = additional_properties
        for name, field_schema in fields.items():
            type_description = _describe_type(field_schema)
            descriptions = (" ".join(text.split()) for text in _collect_descriptions(field_schema) if text)
            description = " ".join(dict.fromkeys(descriptions))
            lines.append(
                f"{field_indent}- {name}"
                + (f" ({type_description})" if type_description != "string" else "")
                + (f": {description}" if description else "")
            )
            lines += _describe_fields(field_schema, field_indent + "  ")
        if "items" in variant:
            lines += _describe_fields(variant["items"], field_indent)
    return lines
