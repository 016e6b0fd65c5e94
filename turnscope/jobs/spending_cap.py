"""Enforcement of a spending cap on each model call, by reserving its worst case and limiting its output."""

import asyncio
import json
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from turnscope.errors import UserError
from turnscope.jobs.cost_bounds import (
    OutputTokenBounds,
    calculate_token_cost,
    count_max_input_tokens,
    get_requested_output_limit,
)
from turnscope.models import capabilities
from turnscope.models.adjustments import RequestAdjustment
from turnscope.models.errors import ModelCallError, OutputLimitError, ProviderError
from turnscope.models.model_step import STREAM_CALLBACK, ModelStep, StreamCallback, Usage
from turnscope.models.spec import ModelSpec

# Absorbs floating-point error in sums of costs.
COST_TOLERANCE = 1e-12
# OpenAI rejects a lower limit.
MIN_OUTPUT_TOKENS = 16
# For a call without max_tokens. Providers reject a limit above the model's own, which few of them publish.
DEFAULT_OUTPUT_LIMIT, DEFAULT_REASONING_OUTPUT_LIMIT = 8_192, 32_768
# Assumed for a model's chat template, until its first usage report.
DEFAULT_TEMPLATE_TOKENS = 24
# A default limit that a provider rejects is halved, down to this.
MIN_DEFAULT_OUTPUT_LIMIT = 1_024
MAX_EMBEDDING_TOKENS = 8_192
OUTPUT_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
OUTPUT_SIZE_FIELDS = (*OUTPUT_LIMIT_FIELDS, "n", "best_of")


class BudgetExceededError(ModelCallError):
    """A call that a spending cap rejected or truncated. Its status is `stopped`, so it counts against no model."""

    def __init__(self, message: str) -> None:
        super().__init__("stopped", message)


class RetryableBudgetError(BudgetExceededError):
    """A call to repeat, because the cap can cover another output limit or a larger reservation."""


@dataclass(eq=False)
class _Reservation:
    input_cost: float
    token_price: float = 0  # of one output token
    output_tokens: int = 0
    output_limit: int | None = None  # the max_tokens to send, or None if the call's output is free

    @property
    def cost(self) -> float:
        return self.input_cost + self.output_tokens * self.token_price


@dataclass
class _ModelProfile:
    """What a model's earlier calls have shown about its billing and its handling of max_tokens."""

    template_tokens: int | None = None  # the most by which reported input tokens have exceeded the input's size
    max_overrun_tokens: int = 0  # the largest reported output that exceeded its limit
    ignores_output_limit: bool = False
    max_output_bytes: int = 0  # since it first ignored the limit
    min_input_tokens_by_rejected_limit: dict[int, int] = field(default_factory=dict)

    def get_max_default_limit(self, input_tokens: int) -> int:
        """Return half of the lowest limit that was rejected for an input of at most `input_tokens`."""
        limits = (
            limit // 2
            for limit, rejected_input_tokens in self.min_input_tokens_by_rejected_limit.items()
            if rejected_input_tokens <= input_tokens
        )
        return min(limits, default=sys.maxsize)

    def record_usage(self, usage: Usage, bounds: OutputTokenBounds, input_tokens: int, output_limit: int) -> None:
        if usage.input_tokens is not None:
            self.template_tokens = max(usage.input_tokens - input_tokens, self.template_tokens or 0)
        output_tokens = usage.output_tokens or 0
        if output_tokens > output_limit:
            self.max_overrun_tokens = max(output_tokens, self.max_overrun_tokens)
        # Some servers apply the limit only to the answer, or exceed it by their end-of-turn tokens.
        if output_tokens - (usage.reasoning_tokens or 0) > output_limit + MIN_OUTPUT_TOKENS:
            self.ignores_output_limit = True
        if self.ignores_output_limit:
            self.max_output_bytes = max(bounds.max_tokens, self.max_output_bytes)


class SpendingCap:
    """Keeps the total of `get_total_spent()` and the worst cases of all active calls within a cap.

    The caller must add a call's cost to that total without awaiting anything after `reserve_call` exits.
    `on_reserved_cost_change` receives the total of the reservations whenever a call starts or ends.
    """

    def __init__(
        self,
        get_total_spent: Callable[[], float],
        create_error: Callable[[], UserError],
        on_reserved_cost_change: Callable[[float], object] = lambda cost: None,
    ) -> None:
        self._get_total_spent, self._create_error = get_total_spent, create_error
        self._on_reserved_cost_change = on_reserved_cost_change
        self._reservations: list[_Reservation] = []
        self._call_ended_event = asyncio.Event()
        self._profiles: defaultdict[str, _ModelProfile] = defaultdict(_ModelProfile)  # by model name

    @asynccontextmanager
    async def reserve_call(
        self, max_cost: float, spec: ModelSpec, step: ModelStep | None, default_limit_factor: int = 1
    ) -> AsyncIterator[None]:
        """Wait until the call's worst case fits, and set its output limit. An embeddings call has no messages."""
        _validate_extra_body(spec)
        profile = self._profiles[spec.name]
        input_tokens = count_max_input_tokens(step.messages, step.options) if step else MAX_EMBEDDING_TOKENS
        if not step or not step.messages:
            async with self._hold_reservation(max_cost, spec, input_tokens, 0):
                yield
            return
        requested_limit = get_requested_output_limit(step)
        max_default_limit = profile.get_max_default_limit(input_tokens)
        output_limit = requested_limit or min(
            await _get_default_limit(spec, input_tokens) * default_limit_factor, max_default_limit
        )
        async with self._hold_reservation(max_cost, spec, input_tokens, output_limit) as reservation:
            step.reserved_cost, bounds = reservation.cost, OutputTokenBounds()
            if imposed_limit := None if reservation.output_limit == requested_limit else reservation.output_limit:
                _set_output_limit(step, imposed_limit)
            elif reservation.output_limit and "max_tokens" in spec.automatic_options:
                step.options["max_tokens"] = reservation.output_limit  # or a rejection would remove the limit
            try:
                with STREAM_CALLBACK.set(self._create_stream_monitor(max_cost, spec, reservation, bounds)):
                    yield
            except OutputLimitError:
                if not imposed_limit or _is_context_window_full(step, imposed_limit):
                    raise
                message = f"The spending cap cut the reply short at {imposed_limit:,} tokens."
                if imposed_limit == max_default_limit:
                    raise BudgetExceededError(f"{message} Set max_tokens to the model's own limit.") from None
                if imposed_limit == output_limit:
                    raise RetryableBudgetError(f"{message} Set max_tokens to allow a longer one.") from None
                raise BudgetExceededError(f"{message} It needs a cap above ${max_cost:g}.") from None
            except ProviderError as error:
                if not (imposed_limit and step.attempts and step.attempts[-1].http_status == 400):
                    raise
                is_limit_named = any(text in str(error) for text in (*OUTPUT_LIMIT_FIELDS, str(imposed_limit)))
                if is_limit_named and not requested_limit and imposed_limit >= 2 * MIN_DEFAULT_OUTPUT_LIMIT:
                    previous_tokens = profile.min_input_tokens_by_rejected_limit.get(imposed_limit, input_tokens)
                    profile.min_input_tokens_by_rejected_limit[imposed_limit] = min(input_tokens, previous_tokens)
                    raise RetryableBudgetError(
                        f"{spec.name} rejected the spending cap's output limit of {imposed_limit:,} tokens. "
                        "The next attempt uses half of it."
                    ) from None
                advice = f"The spending cap set max_tokens to {imposed_limit:,}. If that is the cause, set a lower one."
                error.args = (f"{error} {advice}",)
                raise
            finally:
                bounds.add_new_chunks(step)
                profile.record_usage(step.usage, bounds, input_tokens, reservation.output_limit or sys.maxsize)

    def _get_reserved_cost(self) -> float:
        return sum(reservation.cost for reservation in self._reservations)

    def _can_reserve(self, cost: float, max_cost: float) -> bool:
        return self._get_total_spent() + self._get_reserved_cost() + cost <= max_cost + COST_TOLERANCE

    @asynccontextmanager
    async def _hold_reservation(
        self, max_cost: float, spec: ModelSpec, input_tokens: int, output_limit: int
    ) -> AsyncIterator[_Reservation]:
        while True:
            reservation = self._plan_reservation(max_cost, spec, input_tokens, output_limit)
            if not self._reservations or self._can_reserve(reservation.cost, max_cost):
                break
            self._call_ended_event.clear()
            await self._call_ended_event.wait()
        self._reservations.append(reservation)
        try:
            self._on_reserved_cost_change(self._get_reserved_cost())
            yield reservation
        finally:
            self._reservations.remove(reservation)
            self._call_ended_event.set()
            self._on_reserved_cost_change(self._get_reserved_cost())

    def _plan_reservation(self, max_cost: float, spec: ModelSpec, input_tokens: int, output_limit: int) -> _Reservation:
        """Return the worst case of a call, with as much of `output_limit` as `max_cost` still covers, or raise."""
        profile, remaining_cost = self._profiles[spec.name], max_cost - self._get_total_spent() + COST_TOLERANCE
        if output_limit:
            input_tokens += DEFAULT_TEMPLATE_TOKENS if profile.template_tokens is None else profile.template_tokens
        input_cost = calculate_token_cost(spec, input_tokens, 0) or 0
        token_price = ((calculate_token_cost(spec, input_tokens, 1_000) or 0) - input_cost) / 1_000
        min_tokens = max(MIN_OUTPUT_TOKENS, profile.max_overrun_tokens) if output_limit else 0
        if input_cost + min_tokens * token_price > remaining_cost:
            raise self._create_error()
        if not token_price or not output_limit:
            return _Reservation(input_cost)
        if profile.ignores_output_limit and not spec.settings.stream:
            raise UserError(
                f"{spec.name} ignores max_tokens, so the spending cap can only be enforced on a streamed reply. "
                "Set stream to true, or remove the cap."
            )
        affordable_tokens = int((remaining_cost - input_cost) / token_price)
        output_tokens = max(min_tokens, min(max(output_limit, profile.max_output_bytes), affordable_tokens))
        return _Reservation(input_cost, token_price, output_tokens, min(output_limit, affordable_tokens))

    def _create_stream_monitor(
        self, max_cost: float, spec: ModelSpec, reservation: _Reservation, bounds: OutputTokenBounds
    ) -> StreamCallback:
        """Return a callback that extends `reservation` for a server that ignores max_tokens, or closes the stream."""
        profile, next_callback = self._profiles[spec.name], STREAM_CALLBACK.get()

        def monitor_stream(step: ModelStep) -> None:
            if next_callback:
                next_callback(step)
            if not reservation.output_limit or step.finish_reason:
                return
            bounds.add_new_chunks(step)
            if not profile.ignores_output_limit and bounds.min_tokens <= max(
                reservation.output_limit, MIN_OUTPUT_TOKENS
            ):
                return
            if (extra_tokens := bounds.max_tokens - reservation.output_tokens) <= 0:
                return
            if self._can_reserve(extra_tokens * reservation.token_price, max_cost):
                reservation.output_tokens += extra_tokens
                step.reserved_cost = reservation.cost
                return
            profile.ignores_output_limit = True
            message = f"{spec.name} ignores max_tokens, so the spending cap closed its stream."
            if len(self._reservations) > 1:
                profile.max_output_bytes = max(2 * bounds.max_tokens, profile.max_output_bytes)
                raise RetryableBudgetError(f"{message} The next attempt reserves more.")
            raise BudgetExceededError(f"{message} It needs a cap above ${max_cost:g}.")

        return monitor_stream


async def _get_default_limit(spec: ModelSpec, input_tokens: int) -> int:
    model_capabilities = await capabilities.get_capabilities(spec)
    limit = DEFAULT_REASONING_OUTPUT_LIMIT if model_capabilities.reasoning_efforts else DEFAULT_OUTPUT_LIMIT
    if context_size := model_capabilities.context_size:  # some servers reject a limit that the window cannot hold
        return min(limit, max(context_size - input_tokens - DEFAULT_TEMPLATE_TOKENS, context_size // 8))
    return limit


def _is_context_window_full(step: ModelStep, output_limit: int) -> bool:
    """Return whether a truncated reply ended well before `output_limit`, so that the limit is not the cause."""
    return step.usage.output_tokens is not None and step.usage.output_tokens < output_limit * 0.9


def _set_output_limit(step: ModelStep, output_limit: int) -> None:
    step.options["max_tokens"] = output_limit
    message = f"The output was limited to {output_limit:,} tokens, to stay within the spending cap."
    step.adjustments.append(RequestAdjustment(option="max_tokens", code="max_tokens_capped", message=message))


def _validate_extra_body(spec: ModelSpec) -> None:
    if field_names := [name for name in json.loads(spec.settings.extra_body or "{}") if name in OUTPUT_SIZE_FIELDS]:
        raise UserError(
            f"extra_body sets {field_names[0]}, so the spending cap cannot be enforced. "
            "Use the max_tokens setting instead."
        )
