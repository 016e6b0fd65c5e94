"""The record of one model call, which is filled in while the response streams."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from langchain_core.messages import AIMessage, BaseMessage, InvalidToolCall, ToolCall
from langchain_core.messages.ai import UsageMetadata
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, SkipValidation, computed_field

from turnscope.base_model import map_stored_keys
from turnscope.models.adjustments import RequestAdjustment, upgrade_legacy_note
from turnscope.models.spec import ModelSpec, Settings
from turnscope.models.token_logprobs import Token
from turnscope.status import Status

Channel = Literal["text", "reasoning", "call"]

SERVER_HASH_KEY = "server_hash"  # in a reply's `response_metadata`


class Chunk(NamedTuple):
    """One streamed fragment. It is stored as a JSON array, so the order of the fields must not change."""

    elapsed_seconds: float  # since the request was sent
    channel: Channel
    text: str


class Usage(BaseModel):
    """Token counts. None means that the server did not report the count."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None  # read from the cache. Like `cache_write_tokens`, part of `input_tokens`
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    reported_cost: float | None = Field(default=None, exclude_if=lambda value: value is None)  # in US dollars


class ToolCallRecord(BaseModel):
    """A tool call. `args` is None, and `error` gives the reason, unless `raw_arguments` is a complete JSON object."""

    model_config = map_stored_keys(fragments="pieces", error="problem")

    id: str = ""
    name: str = ""
    fragments: list[str] = Field(default_factory=list)
    args: dict[str, Any] | None = None
    error: str | None = None

    @property
    def raw_arguments(self) -> str:
        return "".join(self.fragments)


class Attempt(BaseModel):
    """One HTTP request and its response. `retry_delay_seconds` is set if it failed and a retry follows."""

    model_config = map_stored_keys(raw_response="raw", retry_delay_seconds="retry_in")

    started: float = Field(default_factory=time.time)
    seconds: float | None = None
    http_status: int | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    raw_response: str = ""
    error: str | None = None
    retry_delay_seconds: float | None = None


class ModelStep(BaseModel):
    model_config = map_stored_keys(
        ignored_options="ignored", provider_metadata="echo", context_size="context", load_seconds="load_s"
    )

    kind: Literal["model"] = "model"
    status: Status = "queued"
    error: str | None = None
    # The status is "error" because the provider rejected what the model generated.
    is_model_failure: bool = Field(default=False, exclude_if=lambda value: not value)
    started: float = Field(default_factory=time.time)
    finished: float | None = None

    # The caller's arguments
    model: str
    provider_kind: str
    key_env: str | None = None
    # For each custom header, the environment variable that snippets read it from, as "${NAME}".
    header_templates: dict[str, str] = Field(default_factory=dict, exclude_if=lambda value: not value)
    settings: Settings = Settings()
    is_completion: bool = Field(default=False, exclude_if=lambda value: not value)  # its one message is the prompt
    messages: SkipValidation[Sequence[BaseMessage]] = ()
    options: dict[str, Any] = Field(default_factory=dict)  # such as tools, tool_choice and response_format

    # The HTTP request
    url: str = ""
    server_hash: str = Field(default="", exclude_if=lambda value: not value)  # see Provider.server_hash
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Any] = Field(default_factory=dict)
    ignored_options: dict[str, str] = Field(default_factory=dict)  # each option that had no effect, with the reason
    adjustments: list[Annotated[RequestAdjustment, BeforeValidator(upgrade_legacy_note)]] = Field(
        default_factory=list, validation_alias=AliasChoices("adjustments", "notes")
    )
    attempts: list[Attempt] = Field(default_factory=list)

    # The response
    chunks: list[Chunk] = Field(default_factory=list)
    tokens: list[Token] = Field(default_factory=list, exclude_if=lambda value: not value)  # set when the response ends
    calls: list[ToolCallRecord] = Field(default_factory=list)
    provider_metadata: dict[str, Any] = Field(default_factory=dict)  # to be sent back with the reply on later turns
    served_model: str | None = None
    finish_reason: str | None = None
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = None
    reserved_cost: float | None = Field(default=None, exclude_if=lambda value: value is None)  # under a spending cap
    context_size: int | None = None
    load_seconds: float = 0  # the model's load time, as the server reports it

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        """The messages of `adjustments`. They are serialized because version 1 of the recording format has this key."""
        return [adjustment.message for adjustment in self.adjustments]

    @property
    def text(self) -> str:
        return "".join([chunk.text for chunk in self.chunks if chunk.channel == "text"])

    @property
    def reasoning(self) -> str:
        return "".join([chunk.text for chunk in self.chunks if chunk.channel == "reasoning"])

    @property
    def request_text(self) -> str:
        """The request body, exactly as sent."""
        return json.dumps(self.body, ensure_ascii=False, separators=(",", ":"), default=list)

    @property
    def first_token_seconds(self) -> float | None:
        """Like `total_seconds`, this excludes queueing, failed attempts and the model's load time."""
        return max(self.chunks[0].elapsed_seconds - self.load_seconds, 0) if self.chunks else None

    @property
    def total_seconds(self) -> float | None:
        seconds = self.attempts[-1].seconds if self.attempts else None
        return None if seconds is None else max(seconds - self.load_seconds, 0)

    @property
    def tokens_per_second(self) -> float | None:
        """None for a response that arrived all at once."""
        if not self.usage.output_tokens or not self.chunks:
            return None
        generation_seconds = self.chunks[-1].elapsed_seconds - self.chunks[0].elapsed_seconds
        # Reasoning tokens that the server did not stream were generated before the first chunk.
        unstreamed_token_count = 0 if self.chunks[0].channel == "reasoning" else self.usage.reasoning_tokens or 0
        return (
            (self.usage.output_tokens - unstreamed_token_count - 1) / generation_seconds
            if generation_seconds > 0
            else None
        )

    @property
    def reply(self) -> AIMessage:
        """The reply so far, in a form that any provider accepts as history. It has tool calls only if status is ok."""
        calls = self.calls if self.status == "ok" else []
        return AIMessage(
            self.text,
            additional_kwargs={"reasoning_content": reasoning} if (reasoning := self.reasoning) else {},
            tool_calls=[
                ToolCall(name=call.name, args=call.args, id=call.id) for call in calls if call.args is not None
            ],
            invalid_tool_calls=[
                InvalidToolCall(
                    type="invalid_tool_call", name=call.name, args=call.raw_arguments, id=call.id, error=call.error
                )
                for call in calls
                if call.args is None
            ],
            response_metadata={
                "model": self.model,
                "model_name": self.served_model,
                "finish_reason": self.finish_reason,
                SERVER_HASH_KEY: self.server_hash,
                **self.provider_metadata,
            },
            usage_metadata=_build_usage_metadata(self.usage),
        )


def _build_usage_metadata(usage: Usage) -> UsageMetadata | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    metadata = UsageMetadata(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
    )
    if usage.cached_tokens is not None:
        metadata["input_token_details"] = {"cache_read": usage.cached_tokens}
    if usage.cache_write_tokens is not None:
        metadata.setdefault("input_token_details", {})["cache_creation"] = usage.cache_write_tokens
    if usage.reasoning_tokens is not None:
        metadata["output_token_details"] = {"reasoning": usage.reasoning_tokens}
    return metadata


class CallObserver(Protocol):
    """Is notified of every model call made in its context, at any depth in a chain or agent."""

    def on_call_start(self, step: ModelStep) -> None: ...
    def acquire_call_slot(self, spec: ModelSpec) -> AbstractAsyncContextManager[object]:
        """Return a context manager that is held during the call. Entering it may wait, or raise to reject the call."""

    def on_call_update(self) -> None: ...
    def on_call_end(self, spec: ModelSpec, step: ModelStep) -> None: ...


CALL_OBSERVER: ContextVar[CallObserver | None] = ContextVar("call_observer", default=None)

# Called with the step whenever response data arrives. It can raise ModelCallError to close the connection.
type StreamCallback = Callable[[ModelStep], None]
STREAM_CALLBACK: ContextVar[StreamCallback | None] = ContextVar("stream_callback", default=None)
