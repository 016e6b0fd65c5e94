"""A reply coloured and underlined by token probability, with each token's alternatives."""

import math
from html import escape
from typing import NamedTuple

import streamlit as st

from components.styles import add_stylesheet
from turnscope.json_values import replace_surrogates
from turnscope.models.model_step import ModelStep
from turnscope.models.token_logprobs import Token, calculate_probability
from turnscope.status import ACTIVE_STATUSES

TOKENS_PER_PAGE = 500
MAX_TOKEN_CHARACTERS = 200
MAX_ALTERNATIVES = 20
EMPTY_TOKEN_SYMBOL = "∅"
# Newlines become entities, because st.html dedents its input.
LINE_BREAK_SYMBOLS = str.maketrans({"\n": "↵&#10;", "\r": "␍"})
WHITESPACE_SYMBOLS = str.maketrans({" ": "·", "\n": "↵", "\r": "␍", "\t": "→"})


class ProbabilityBand(NamedTuple):
    min_probability: float
    css_class: str
    label: str


PROBABILITY_BANDS = (
    ProbabilityBand(0.9, "very-high", "90% or more"),
    ProbabilityBand(0.5, "high", "50–90%"),
    ProbabilityBand(0.1, "low", "10–50%"),
    ProbabilityBand(0, "very-low", "under 10%"),
)


def describe_missing_tokens(step: ModelStep) -> str:
    """Return the reason why `step` has no tokens."""
    if reason := step.ignored_options.get("logprobs"):
        return f"No log probabilities. {reason}"
    if not step.settings.logprobs:
        return "This call requested no log probabilities. Set Logprobs under Settings to 5, and send it again."
    if step.status in ACTIVE_STATUSES:
        return "The probabilities appear when the reply ends."
    return "No log probabilities were recorded for this call."


def show_token_probabilities(step: ModelStep, key: str) -> None:
    tokens, page_count = step.tokens, math.ceil(len(step.tokens) / TOKENS_PER_PAGE)
    add_stylesheet("token_probabilities.css")
    page_number = st.pagination(page_count, key=f"{key}:{page_count}") if page_count > 1 else 1
    st.html(format_tokens_html(tokens[(page_number - 1) * TOKENS_PER_PAGE : page_number * TOKENS_PER_PAGE]))
    if step.text.strip() not in "".join(token.text for token in tokens):
        st.caption("The tokens that the server reported do not add up to the whole reply.")


def format_tokens_html(tokens: list[Token]) -> str:
    legend_html = "".join(f'<span class="{band.css_class}">{band.label}</span>' for band in PROBABILITY_BANDS)
    return replace_surrogates(
        f'<div class="token-probabilities"><div class="token-legend">{legend_html}</div>'
        f'<p dir="auto">{"".join(map(_format_token, tokens))}</p>'
        '<div class="token-panel">Point at, tap or tab to a token for its probability and alternatives.</div></div>'
    )


def _format_token(token: Token) -> str:
    probability = None if token.logprob is None else calculate_probability(token.logprob)
    matching_bands = (
        band for band in PROBABILITY_BANDS if probability is not None and probability >= band.min_probability
    )
    css_class = next((band.css_class for band in matching_bands), "unknown")
    token_html = escape(token.text[:MAX_TOKEN_CHARACTERS]).translate(LINE_BREAK_SYMBOLS) or EMPTY_TOKEN_SYMBOL
    alternatives_html = "".join(
        _format_candidate(*alternative) for alternative in token.alternatives[:MAX_ALTERNATIVES]
    )
    details_html = f"<b>Chosen</b>{_format_candidate(token.text, token.logprob)}"
    details_html += f"<b>Most probable</b>{alternatives_html}" if alternatives_html else ""
    return (
        f'<span class="token {css_class}" tabindex="0">{token_html}'
        f'<span class="token-details">{details_html}</span></span>'
    )


def _format_candidate(text: str, logprob: float | None) -> str:
    label = escape(text[:MAX_TOKEN_CHARACTERS].translate(WHITESPACE_SYMBOLS)) or EMPTY_TOKEN_SYMBOL
    return f"<span><bdi>{label}</bdi> {_format_probability(logprob)}</span>"


def _format_probability(logprob: float | None) -> str:
    if logprob is None:
        return "unknown"
    probability = calculate_probability(logprob)
    return "under 0.1%" if probability < 0.001 else f"{probability:.1%}"
