"""A response's tokens with their log probabilities. Each is stored as a JSON array, so field order must not change."""

import math
from typing import NamedTuple


class Alternative(NamedTuple):
    text: str
    logprob: float


class Token(NamedTuple):
    text: str
    logprob: float | None  # None if the server reported the token without one
    alternatives: tuple[Alternative, ...]  # the most probable tokens at this position, in descending order


def calculate_probability(logprob: float) -> float:
    return math.exp(min(logprob, 0))
