"""Tracks what visitors spend on the host's providers, and enforces the host's spending cap."""

import functools
import logging
from contextlib import AbstractAsyncContextManager, nullcontext

from turnscope.errors import UserError
from turnscope.jobs.cost_bounds import calculate_token_cost, estimate_billed_cost
from turnscope.jobs.spending_cap import SpendingCap
from turnscope.models import pricing
from turnscope.models.model_step import ModelStep
from turnscope.models.providers import get_adapter
from turnscope.models.spec import ModelSpec
from turnscope.storage.errors import StoreError
from turnscope.storage.store import Store

CAP_REACHED_ERROR = "The host's spending cap has been reached. Use your own API key, or ask the host to raise it."

logger = logging.getLogger(__name__)


def get_total_spent(store: Store) -> float:
    return float(store.load_items("spending").get("visitors", 0))


@functools.cache
def _get_spending_cap(store: Store) -> SpendingCap:
    # A stored reservation belongs to calls that were active when an earlier process was killed.
    _add_to_total(store, store.load_items("spending").get("reserved", 0))
    _save_amount(store, "reserved", 0)
    return SpendingCap(
        lambda: get_total_spent(store),
        lambda: UserError(CAP_REACHED_ERROR),
        functools.partial(_save_amount, store, "reserved"),
    )


def reserve_budget(
    max_cost: float | None, store: Store, spec: ModelSpec, step: ModelStep | None
) -> AbstractAsyncContextManager[None]:
    """Return the context that keeps a call within `max_cost`. Raises UserError if a paid model has no known price."""
    if max_cost is None or pricing.is_free(spec):
        return nullcontext()
    if calculate_token_cost(spec, 1, 1) is not None:
        return _get_spending_cap(store).reserve_call(max_cost, spec, step)
    if get_adapter(spec.provider).price_list_id or spec.provider.secrets:
        raise UserError(f"The host caps spending, and {spec.name} has no known price. Choose another model.")
    return nullcontext()


def record_cost(store: Store, spec: ModelSpec, step: ModelStep) -> None:
    _add_to_total(store, estimate_billed_cost(spec, step))


def _add_to_total(store: Store, cost: float) -> None:
    if cost:
        _save_amount(store, "visitors", get_total_spent(store) + cost)


def _save_amount(store: Store, name: str, amount: float) -> None:
    try:
        store.save_item("spending", name, amount)
    except StoreError:
        logger.exception("Could not save the cost of a visitor's call")
