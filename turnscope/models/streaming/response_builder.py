"""Assembles a model step's response from the deltas of any protocol, and determines its terminal status."""

import json
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Literal

from turnscope.json_values import JsonObject
from turnscope.models.errors import (
    EmptyResponseError,
    IncompleteResponseError,
    InvalidGenerationError,
    OutputLimitError,
    ProviderError,
    RefusalError,
)
from turnscope.models.model_step import Channel, Chunk, ModelStep, ToolCallRecord, Usage
from turnscope.models.streaming import tool_call_deltas
from turnscope.models.streaming.finish_reasons import COMMON_FINISH_REASONS, FinishCategory, FinishReasons
from turnscope.models.streaming.key_redactor import StreamingKeyRedactor
from turnscope.models.streaming.think_tag_parser import ThinkTagParser
from turnscope.models.streaming.token_collector import TokenCollector

MAX_TOKEN_COUNT = 10**12

# For each tool whose schema was adapted, a function that converts its arguments back to the original schema.
type ArgumentDecoders = dict[str, Callable[[Any], Any]]
type ReasoningSource = Literal["field", "tags"]


class ResponseBuilder:
    """`original_names` maps each tool's API name to the caller's name. `secret_values` are redacted."""

    def __init__(
        self,
        step: ModelStep,
        original_names: dict[str, str],
        argument_decoders: ArgumentDecoders,
        secret_values: tuple[str, ...] = (),
        finish_reasons: FinishReasons = COMMON_FINISH_REASONS,
    ) -> None:
        self.step = step
        self.elapsed_seconds = 0.0
        self.refusal = ""
        self.has_final_event = False
        self.streamed_fields: set[str] = set()  # fields that arrived as deltas, which a final event only repeats
        self.parser_state: dict[object, Any] = {}  # what the protocol needs to keep between events
        self.token_collector = TokenCollector()
        self._original_names = original_names
        self._argument_decoders = argument_decoders
        self._finish_reasons = finish_reasons
        self._tag_parser = ThinkTagParser()
        # Reasoning can arrive in a field, between tags, or both. Only the first source is streamed.
        self._reasoning_by_source: dict[ReasoningSource, list[str]] = {}
        self._calls_by_index: dict[object, ToolCallRecord] = {}
        self._calls_by_id: dict[str, ToolCallRecord] = {}
        self._repeated_names_by_index: dict[object, str] = {}
        self._complete_call_counts: Counter[tuple[str, str | None]] = Counter()
        self._redactors: dict[object, StreamingKeyRedactor] = defaultdict(lambda: StreamingKeyRedactor(*secret_values))

    @property
    def has_redacted_key(self) -> bool:
        return any(redactor.has_redacted_key for redactor in self._redactors.values())

    @property
    def finish_category(self) -> FinishCategory | None:
        """None if the finish reason is missing or unknown."""
        return self._finish_reasons.get(self.step.finish_reason or "")

    def add_text(self, text: str, is_final: bool = False) -> None:
        for kind, fragment in self._tag_parser.feed(text, is_final):
            if kind == "text":
                self._append_chunk("text", fragment)
            elif kind == "reasoning":
                self.add_reasoning(fragment, "tags")
            else:
                self._append_chunk("text", fragment, is_final=True)
                self._reclassify_text_as_reasoning()

    def _reclassify_text_as_reasoning(self) -> None:
        """Handle a closing tag without an opening one. No chunk is removed, since stream readers keep an index."""
        self._reasoning_by_source["tags"] = [self.step.text]
        chunk_updates: dict[str, Any] = {"text": ""} if len(self._reasoning_by_source) > 1 else {}
        self.step.chunks = [
            chunk._replace(channel="reasoning", **chunk_updates) if chunk.channel == "text" else chunk
            for chunk in self.step.chunks
        ]

    def move_text_to_reasoning(self) -> None:
        """Move the text so far to the reasoning channel, as a new paragraph. Later text starts a new answer."""
        self.add_text("", is_final=True)
        self._append_chunk("text", "", is_final=True)
        self._tag_parser = ThinkTagParser()
        chunks = self.step.chunks
        for index, chunk in enumerate(chunks):
            if chunk.channel == "text":
                chunks[index] = chunk._replace(text=f"\n\n{chunk.text}") if index else chunk
                break
        self.step.chunks = [
            chunk._replace(channel="reasoning") if chunk.channel == "text" else chunk for chunk in chunks
        ]

    def add_reasoning(self, text: str, source: ReasoningSource = "field") -> None:
        self._reasoning_by_source.setdefault(source, []).append(text)
        if source == next(iter(self._reasoning_by_source)):
            self._append_chunk("reasoning", text)

    def add_tool_call_delta(
        self, index: object, call_id: str | None, name: str | None, arguments: object, is_new_call: bool = False
    ) -> ToolCallRecord:
        """Add one fragment, and return its call. Servers differ in which of `index`, `call_id` and `name` they repeat.

        Pass `is_new_call` if the API marks the start of each call, so that it need not be inferred.
        """
        fragment = _serialize_arguments(arguments)
        name = name or self._repeated_names_by_index.pop(index, None)
        call, original_names = self._calls_by_index.get(index), self._original_names
        if call and name and call.name + name in original_names and call.name not in original_names.values():
            name, call.name = call.name + name, ""  # the name itself was split across deltas
        name = name and original_names.get(name, name)
        if call_id in self._calls_by_id and (index is None or call or not name):
            call = call if call and call.id == call_id else self._calls_by_id[call_id]
        elif call is None and not name and self.step.calls and (index is None or not call_id):
            call = self.step.calls[-1]
        if is_new_call or call is None or tool_call_deltas.starts_new_call(call, call_id, name, fragment):
            call = ToolCallRecord()
            self.step.calls.append(call)
        elif name and call.name and not fragment:  # the next delta determines whether this one started a new call
            self._repeated_names_by_index[index] = name
        call.id, call.name = call.id or call_id or "", call.name or name or ""
        self._calls_by_index[index] = call
        if call.id:
            self._calls_by_id[call.id] = call
        if fragment or (name and not call.fragments):
            self._append_arguments(call, fragment)
        return call

    def _append_arguments(self, call: ToolCallRecord, fragment: str) -> None:
        redactor = self._get_call_redactor(call)
        buffered_text = redactor.buffer
        fragment = redactor.feed(fragment)
        self.step.chunks.append(Chunk(self.elapsed_seconds, "call", fragment))
        # Restore the server's fragment boundaries, which distinguish cumulative snapshots from deltas.
        if buffered_text and fragment.startswith(buffered_text):
            call.fragments[-1] += buffered_text
            fragment = fragment.removeprefix(buffered_text)
        call.fragments.append(fragment)

    def add_complete_tool_call(self, event_type: str, call_id: str | None, name: str, arguments: object) -> None:
        """Add the next call from an event that repeats it in full, overriding its deltas.

        Each `event_type` repeats every call once, in order. `call_id` may be missing or not unique.
        """
        matching_calls = [call for call in self.step.calls if call.id == (call_id or "")]
        match_index = self._complete_call_counts[event_type, call_id]
        self._complete_call_counts[event_type, call_id] += 1
        if match_index >= len(matching_calls):
            self.add_tool_call_delta(object(), call_id, name, arguments)
        elif arguments:
            call = matching_calls[match_index]
            self._flush_arguments(call)
            text = self._get_call_redactor(call).feed(_serialize_arguments(arguments), is_final=True)
            if text != call.raw_arguments:
                call.fragments = [text]

    def _flush_arguments(self, call: ToolCallRecord) -> None:
        if buffered_text := self._get_call_redactor(call).feed("", is_final=True):
            call.fragments[-1] += buffered_text

    def update_usage(self, token_counts: JsonObject) -> None:
        """Set the Usage fields in `token_counts`. A missing or impossible count, such as -1, is ignored."""
        valid_counts = {
            name: count for name, count in Usage(**token_counts) if count is not None and 0 <= count <= MAX_TOKEN_COUNT
        }
        self.step.usage = self.step.usage.model_copy(update=valid_counts)

    def redact_text(self, text: str) -> str:
        """Mask the API key in a text that is not streamed."""
        return self._redactors["unstreamed"].feed(text, is_final=True)

    def _get_call_redactor(self, call: ToolCallRecord) -> StreamingKeyRedactor:
        return self._redactors[id(call)]

    def _append_chunk(self, channel: Channel, text: str, is_final: bool = False) -> None:
        if text := self._redactors[channel].feed(text, is_final):
            self.step.chunks.append(Chunk(self.elapsed_seconds, channel, text))

    def flush(self) -> None:
        """Emit all buffered text and parse the tool calls, whether or not the stream was complete."""
        step = self.step
        self.add_text("", is_final=True)
        self._tag_parser = ThinkTagParser()  # a response that failed before any content may be retried
        streamed_text, unstreamed_text, *_ = *map("".join, self._reasoning_by_source.values()), "", ""
        remainder = "" if unstreamed_text.strip() in streamed_text else unstreamed_text.removeprefix(streamed_text)
        self._append_chunk("reasoning", remainder, is_final=True)
        self._append_chunk("text", "", is_final=True)
        step.served_model = step.served_model and self.redact_text(str(step.served_model))
        self._finalize_tool_calls()
        # A key cannot be masked inside tokens, so they are dropped if they contain one.
        self.redact_text(self.token_collector.get_all_text())
        step.tokens = [] if self.has_redacted_key else self.token_collector.tokens

    def _finalize_tool_calls(self) -> None:
        step = self.step
        for call in step.calls:
            self._flush_arguments(call)
            call.id, call.name = self.redact_text(str(call.id)), self.redact_text(call.name)
        step.calls = tool_call_deltas.parse_tool_calls(step.calls, is_complete=self.finish_category == "complete")
        used_ids = set()
        for call in step.calls:
            if not call.id or call.id in used_ids:
                call.id = f"call_{secrets.token_hex(6)}"
            used_ids.add(call.id)
            if call.args is not None and call.name in self._argument_decoders:
                decoded_arguments = self._argument_decoders[call.name](call.args)
                call.args = decoded_arguments if isinstance(decoded_arguments, dict) else call.args

    def raise_for_finish_reason(self) -> None:
        """Raise a ModelCallError unless the response is complete and has text or a tool call."""
        reason, category = self.step.finish_reason, self.finish_category
        has_answer = bool(self.step.calls or self.step.text.strip())
        if self.refusal or category == "filtered":
            raise RefusalError(
                self.refusal or f"The provider's content filter stopped the reply (finish reason: {reason})."
            )
        if reason is None:
            raise IncompleteResponseError("The stream stopped before the server sent a finish reason. Try again.")
        if category == "output_limit":
            position_text = "in mid-reply" if has_answer else "before any answer"
            raise OutputLimitError(f"The token limit was reached {position_text}. Raise max_tokens or ask for less.")
        if category == "invalid_generation":
            raise InvalidGenerationError(
                f"The server aborted the reply for an invalid tool call or JSON (finish reason: {reason}). Try again."
            )
        if category != "complete":
            raise ProviderError(f"The server aborted the reply (finish reason: {reason}). Try again.")
        if not has_answer:
            raise EmptyResponseError("The reply is empty. Check that the input fits the model's context size.")


def _serialize_arguments(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
