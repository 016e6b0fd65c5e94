"""Collects a response's tokens and their log probabilities."""

import codecs
from collections.abc import Iterable
from typing import NamedTuple

from turnscope.models.token_logprobs import Alternative, Token

MIN_LOGPROB = -9999.0  # OpenAI's value for a very unlikely token. JSON cannot store negative infinity.


class RawToken(NamedTuple):
    data: bytes
    logprob: float | None


class TokenCollector:
    """A character whose bytes span several tokens becomes the text of the last one."""

    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def add_token(self, token: RawToken, alternatives: Iterable[RawToken]) -> None:
        decoded_alternatives = [
            Alternative(data.decode(errors="backslashreplace"), _clamp_logprob(logprob))
            for data, logprob in alternatives
            if logprob is not None
        ]
        self.tokens.append(
            Token(
                self._decoder.decode(token.data),
                None if token.logprob is None else _clamp_logprob(token.logprob),
                tuple(sorted(decoded_alternatives, key=lambda alternative: -alternative.logprob)),
            )
        )

    def get_all_text(self) -> str:
        """Return the text of the tokens, followed by that of their alternatives."""
        alternative_texts = (alternative.text for token in self.tokens for alternative in token.alternatives)
        return "".join([*(token.text for token in self.tokens), *alternative_texts])


def _clamp_logprob(logprob: float) -> float:
    """Return `logprob` between MIN_LOGPROB and 0. NaN fails the comparison, and becomes MIN_LOGPROB."""
    return round(float(min(logprob, 0)), 5) if logprob > MIN_LOGPROB else MIN_LOGPROB
