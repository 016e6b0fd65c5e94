"""Parses each API's log probabilities. A malformed entry is skipped, since the reply is valid without it."""

from itertools import zip_longest
from typing import Any

from turnscope.json_values import JsonObject
from turnscope.models.streaming.response_builder import ResponseBuilder
from turnscope.models.streaming.token_collector import RawToken

MAX_BYTE = 255
LOGPROBS_FIELD_REASONS = {"top_logprobs": "The number of alternatives to report for each token."}


def convert_logprobs_option(options: JsonObject) -> JsonObject:
    """Remove the option `logprobs`, and return the flag and the count that Chat Completions and Ollama take for it."""
    alternative_count = options.pop("logprobs", None)
    return {"logprobs": True, "top_logprobs": alternative_count} if alternative_count else {}


def parse_logprobs(logprobs: object, builder: ResponseBuilder) -> None:
    """Add the tokens in a `logprobs` field of Chat Completions, Completions, Responses or Ollama."""
    match logprobs:
        case list(entries) | {"content": list(entries)}:
            for entry in entries:
                if token := _parse_entry(entry):
                    builder.token_collector.add_token(token, _parse_entries(entry.get("top_logprobs")))
        case {
            "tokens": list(texts),
            "token_logprobs": list(token_logprobs),
            **other_fields,
        }:  # Completions has parallel arrays
            for text, token_logprob, top_logprobs in zip_longest(
                texts, token_logprobs, _as_list(other_fields.get("top_logprobs"))
            ):
                logprob_items = top_logprobs.items() if isinstance(top_logprobs, dict) else ()
                alternatives = [
                    {"token": alternative_text, "logprob": logprob} for alternative_text, logprob in logprob_items
                ]
                parse_logprobs([{"token": text, "logprob": token_logprob, "top_logprobs": alternatives}], builder)


def parse_gemini_logprobs(result: object, builder: ResponseBuilder) -> None:
    """Add the tokens in a candidate's `logprobsResult`."""
    if not isinstance(result, dict):
        return
    for chosen_candidate, top_candidates in zip_longest(
        _as_list(result.get("chosenCandidates")), _as_list(result.get("topCandidates"))
    ):
        candidates = _as_list(top_candidates.get("candidates")) if isinstance(top_candidates, dict) else []
        alternatives = [_convert_gemini_candidate(candidate) for candidate in candidates]
        parse_logprobs([_convert_gemini_candidate(chosen_candidate) | {"top_logprobs": alternatives}], builder)


def _convert_gemini_candidate(candidate: object) -> JsonObject:
    """Gemini omits a field that is zero or empty."""
    if not isinstance(candidate, dict):
        return {}
    return {"token": candidate.get("token", ""), "logprob": candidate.get("logProbability", 0)}


def _parse_entries(entries: object) -> list[RawToken]:
    return [token for entry in _as_list(entries) if (token := _parse_entry(entry))]


def _parse_entry(entry: object) -> RawToken | None:
    if not isinstance(entry, dict) or not isinstance(text := entry.get("token"), str):
        return None
    # `token` cannot represent part of a character, so `bytes` has precedence.
    byte_values = _as_list(entry.get("bytes"))
    has_bytes = byte_values and all(isinstance(value, int) and 0 <= value <= MAX_BYTE for value in byte_values)
    logprob = entry.get("logprob")
    return RawToken(
        bytes(byte_values) if has_bytes else text.encode(errors="replace"),
        logprob if isinstance(logprob, int | float) else None,
    )


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
