"""An extraction config bound to one model: the request prefix, and the token limits of a chunk and a response."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from turnscope import model_check
from turnscope.errors import UserError
from turnscope.extraction import chunking, prompts
from turnscope.extraction.config import Example, ExtractionConfig, validate_config
from turnscope.extraction.grounding.verification import find_enclosing_pointers
from turnscope.extraction.small_models import consensus_voting
from turnscope.extraction.value_validation import get_value_errors
from turnscope.json_schema.request_adapter import AdaptedSchema, adapt_schema
from turnscope.json_values import JsonSchema
from turnscope.models import capabilities, model_list, structured_output
from turnscope.models.providers import get_adapter
from turnscope.models.providers.base import StructuredOutputMethod
from turnscope.models.spec import SCHEMA_METHOD, ModelSpec
from turnscope.workspaces.workspace import Workspace
lazy from turnscope.tools.real_python import schema_classes

# Recall drops in longer chunks, even if the context window is larger.
MAX_CHUNK_TOKENS, MIN_CHUNK_TOKENS = 24_000, 128
MIN_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS, REASONING_TOKENS = 512, 16_000, 8_192


@dataclass
class Extractor:
    """An extraction config bound to one model."""

    config: ExtractionConfig
    spec: ModelSpec
    schema: JsonSchema
    method: StructuredOutputMethod
    adapted_schema: AdaptedSchema
    request_options: dict[str, Any]
    prefix_messages: list[BaseMessage]
    has_lists: bool
    complete_examples: list[Example]  # without partial ones, whose omitted fields would count as absent from the text
    chunk_token_limit: int | None = None  # computed on first use, and lowered when the context window is exceeded

    @cached_property
    def voting_context(self) -> consensus_voting.VotingContext | None:
        """Computed on first use, since only a small model votes."""
        if self.config.instructions:  # the vote compares copied phrases, so it would undo what they ask for
            return None
        return consensus_voting.create_voting_context(self.schema, self.complete_examples)

    @cached_property
    def allows_enclosing_values(self) -> bool:
        """Whether an example has one optional value inside another, such as a city in an address."""
        return any(
            find_enclosing_pointers(example.values, self.schema, example.text) for example in self.complete_examples
        )


def create_extractor(workspace: Workspace, config: ExtractionConfig, spec: ModelSpec) -> Extractor:
    """Bind `config` to a model. Raise UserError, before any request, if the schema or an example is unusable."""
    validate_config(config)
    schema = config.document_schema
    if config.method == "auto":
        spec = spec.with_automatic_options(SCHEMA_METHOD)
    method = model_check.select_structured_output_method(workspace, spec) if config.method == "auto" else config.method
    is_strict = get_adapter(spec.provider).schema_dialect == "strict" and method != "json_mode"
    try:
        adapted_schema = adapt_schema(schema, "strict" if is_strict else "grammar")
    except UserError:
        if not is_strict or config.method == "json_schema":
            raise
        adapted_schema, is_strict, method = adapt_schema(schema, "grammar"), False, "function_calling"
    is_enforceable = get_adapter(spec.provider).can_enforce_schema(adapted_schema.schema)
    if config.method == "auto" and method == "json_schema" and not is_enforceable:
        method = "function_calling"
    examples, adapted_examples = [], []
    for example_number, example in enumerate(config.examples, 1):
        values = adapted_schema.decode_response(
            [example.values] if config.multiple_records and isinstance(example.values, dict) else example.values
        )
        if errors := get_value_errors(values, schema):
            raise UserError(
                f"Example {example_number} does not match the schema: {'; '.join(errors)}. Correct it or remove it."
            )
        encoded_values = adapted_schema.encode_example(values)
        if example.is_partial:
            encoded_values = _omit_unknown_fields(encoded_values, example.values)
        else:
            examples.append(Example(text=example.text, values=values))
        adapted_examples.append(example.model_copy(update={"values": encoded_values}))
    request_options = structured_output.build_options(method, adapted_schema.schema, is_strict)
    has_lists = '"type": "array"' in json.dumps(adapted_schema.schema)
    prefix_messages = prompts.build_prefix_messages(adapted_schema.schema, adapted_examples, config.instructions)
    return Extractor(
        config, spec, schema, method, adapted_schema, request_options, prefix_messages, has_lists, examples
    )


def _omit_unknown_fields(encoded_values: Any, known_values: Any) -> Any:
    """Remove the null fields that encoding added to the `known_values` of a partial example."""
    if isinstance(encoded_values, list) and isinstance(known_values, list):
        return [_omit_unknown_fields(*items) for items in zip(encoded_values, known_values, strict=False)]
    if not isinstance(encoded_values, dict):
        return encoded_values
    known_fields = known_values if isinstance(known_values, dict) else {}
    # A non-empty field that is not in `known_values` is the request schema's wrapper around it.
    return {
        name: _omit_unknown_fields(child, known_fields.get(name, known_values))
        for name, child in encoded_values.items()
        if name in known_fields or child
    }


async def validate_with_class(extractor: Extractor, values: Any) -> tuple[Any, list[str]]:
    """Return `values` as the config's schema class converts them, and its errors. Without a class, change nothing."""
    config = extractor.config
    if not config.schema_class_id:
        return values, []
    is_list = config.document_schema is not config.json_schema
    validation_result = await schema_classes.validate_values(config.schema_class_id, values, is_list)
    return validation_result.values, validation_result.errors


async def apply_default_limits(extractor: Extractor, text: str) -> ModelSpec:
    """Default to temperature 0, and to a `max_tokens` that stops a repeating small model. User settings win."""
    spec = extractor.spec
    model_capabilities, overrides = await capabilities.get_capabilities(spec), {}
    if spec.settings.temperature is None and not model_capabilities.reasoning_efforts:
        overrides["temperature"] = 0
    # For other models, neither the reasoning tokens needed nor the limit that the server accepts is known.
    if spec.settings.max_tokens is None and (
        model_capabilities.reasoning_efforts == () or get_adapter(spec.provider).is_sequential
    ):
        document_tokens = chunking.estimate_tokens(text) * (6 if extractor.has_lists else 1)
        estimated_tokens = MIN_OUTPUT_TOKENS + _estimate_prefix_tokens(extractor) + document_tokens
        # Rounded up to a power of two, because the factory caches one chat model for each distinct setting.
        limit = min(MAX_OUTPUT_TOKENS, 1 << (estimated_tokens - 1).bit_length())
        overrides["max_tokens"] = limit + (0 if model_capabilities.reasoning_efforts == () else REASONING_TOKENS)
    return spec.with_settings(**overrides).with_automatic_options(*overrides) if overrides else spec


async def compute_chunk_token_limit(extractor: Extractor) -> int:
    if not (context_window := await model_list.get_context_size(extractor.spec)):
        return MAX_CHUNK_TOKENS
    # A list of records can take more tokens than its source text, and the context must also hold a retry.
    available_tokens = context_window - _estimate_prefix_tokens(extractor)
    return min(MAX_CHUNK_TOKENS, max(MIN_CHUNK_TOKENS, available_tokens // (2 + extractor.has_lists)))


def _estimate_prefix_tokens(extractor: Extractor) -> int:
    tools_json = json.dumps(extractor.request_options.get("tools", ""), ensure_ascii=False)
    message_tokens = sum(chunking.estimate_tokens(message.text) + 8 for message in extractor.prefix_messages)
    return chunking.estimate_tokens(tools_json) + message_tokens
