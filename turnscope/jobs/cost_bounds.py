"""Bounds on the tokens and cost of a call, for when the provider has not reported them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from turnscope.models import pricing
from turnscope.models.model_step import Attempt, ModelStep, Usage
from turnscope.models.spec import ModelSpec
from turnscope.storage.serialization import encode_json

TOKENS_PER_MESSAGE = 4
TOKENS_PER_IMAGE = 2_000
# Providers describe tools and response formats in a prompt of their own, and bill it.
TOOL_PROMPT_TOKENS = 600
# Text in any script averages fewer bytes a token than this.
MAX_BYTES_PER_TOKEN = 12


class OutputTokenBounds:
    """The bounds on a response's token count. A token is at least one byte, and spans no two chunks or words."""

    def __init__(self) -> None:
        self.min_tokens = self.max_tokens = self._chunk_count = 0

    def add_new_chunks(self, step: ModelStep) -> None:
        for chunk in step.chunks[self._chunk_count :]:
            if byte_count := len(chunk.text.encode(errors="replace")):
                self.min_tokens += max(1, len(chunk.text.split()), byte_count // MAX_BYTES_PER_TOKEN)
                self.max_tokens += byte_count
        self._chunk_count = len(step.chunks)


def count_max_input_tokens(messages: Sequence[BaseMessage], options: dict[str, Any]) -> int:
    """Bound the input by its size, since a token is at least one byte. An image counts as TOKENS_PER_IMAGE."""
    prompt_options = [options[name] for name in ("tools", "response_format") if options.get(name)]
    token_count = len(encode_json(prompt_options)) + TOOL_PROMPT_TOKENS if prompt_options else 0
    for message in messages:
        token_count += TOKENS_PER_MESSAGE
        for block in message.content if isinstance(message.content, list) else [message.content]:
            if isinstance(block, str):
                token_count += len(block.encode(errors="replace"))
            else:
                token_count += TOKENS_PER_IMAGE if "image" in block.get("type", "") else len(encode_json(block))
        other_fields = [getattr(message, "tool_calls", None), message.additional_kwargs]
        token_count += sum(len(encode_json(field_value)) for field_value in other_fields if field_value)
    return token_count + (len(encode_json(options["input"])) if "input" in options else 0)  # of an embeddings call


def calculate_token_cost(spec: ModelSpec, input_tokens: int, output_tokens: int) -> float | None:
    return pricing.calculate_cost(spec, None, Usage(input_tokens=input_tokens, output_tokens=output_tokens))


def get_requested_output_limit(step: ModelStep) -> int | None:
    return step.options.get("max_tokens") or step.settings.max_tokens


def estimate_billed_cost(spec: ModelSpec, step: ModelStep) -> float:
    """Return the cost of a finished call: as reported or, if the provider may still bill it, by its size."""
    if step.status == "interrupted" and step.reserved_cost is not None:  # its output may not have been saved
        return step.reserved_cost
    if step.cost is not None or not step.attempts or not _is_billable(step.attempts[-1]):
        return step.cost or 0
    bounds, output_limit = OutputTokenBounds(), get_requested_output_limit(step)
    bounds.add_new_chunks(step)
    output_tokens = bounds.max_tokens
    if output_limit and bounds.min_tokens <= output_limit:
        is_output_size_unknown = not step.settings.stream and not step.chunks
        output_tokens = output_limit if is_output_size_unknown else min(output_tokens, output_limit)
    input_tokens = count_max_input_tokens(step.messages, step.options)
    cost = calculate_token_cost(spec, input_tokens, output_tokens) or 0
    if not step.reserved_cost or step.finish_reason is not None:
        return cost
    # One read can deliver more tokens than were reserved, before the spending cap closes the stream.
    received_cost = calculate_token_cost(spec, input_tokens, bounds.min_tokens) or 0
    return min(cost, max(step.reserved_cost, received_cost))


def _is_billable(attempt: Attempt) -> bool:
    """Return whether the provider may bill `attempt`, even if it was stopped, timed out or reported no usage."""
    return attempt.http_status == 200 or not (attempt.http_status or attempt.error)
