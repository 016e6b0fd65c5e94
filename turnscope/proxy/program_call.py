"""One call of a program, from its request to the response that it receives."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import Provider
from turnscope.proxy.http_messages import HttpRequest, HttpResponse
from turnscope.proxy.operations import Operation, decode_body
from turnscope.request_parsing.parsed_request import ParsedRequest


@dataclass(eq=False)
class Exchange:
    """One response to a call, which is stored as a model step. A breakpoint can replace it with another."""

    source: Literal["forwarded", "translated", "replayed", "manual", "rejected"]
    response: HttpResponse = field(default_factory=HttpResponse)
    model: str = ""  # `provider:model`. If empty, the step takes its model from the request body
    provider: Provider | None = None  # set if forwarded
    url: str = ""
    sent_body: bytes = b""  # set if it differs from the program's request body
    error: str | None = None  # why the connection to the provider failed
    step: ModelStep | None = None  # set by the model call if translated, and otherwise parsed from `response`


@dataclass(eq=False)
class ProgramCall:
    request: HttpRequest
    operation: Operation
    started: float = field(default_factory=time.time)
    edited_body: bytes | None = None
    edited_model: str | None = None  # `provider:model`
    exchanges: list[Exchange] = field(default_factory=list)  # the last one is delivered
    parsed_request: ParsedRequest | None = None  # the parsed `body`, cached by RequestReader
    is_finished: bool = False

    @cached_property
    def original_body(self) -> JsonObject:
        """The program's request, with its API key masked. Raise UserError if it is not a JSON object."""
        return self.decode_masked_body(self.request.body)

    @cached_property
    def body(self) -> JsonObject:
        """The request after any edit. Read it only after the request breakpoint."""
        return self.decode_masked_body(self.edited_body) if self.edited_body else self.original_body

    def decode_masked_body(self, data: bytes) -> JsonObject:
        return decode_body(self.request.mask_keys(data.decode(errors="replace")))

    def add_exchange(self, exchange: Exchange) -> Exchange:
        self.exchanges.append(exchange)
        return exchange
