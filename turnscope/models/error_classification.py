"""Converts a provider's error responses and events to typed errors with actionable messages."""

import json
import re
from typing import Any, NamedTuple

from turnscope.json_values import JsonObject, replace_surrogates
from turnscope.models.errors import (
    CONTEXT_WINDOW_MESSAGE,
    WEB_PAGE_MESSAGE,
    ContextWindowExceededError,
    FixedStatusError,
    InvalidGenerationError,
    ModelCallError,
    ProviderError,
    RefusalError,
)

MAX_QUOTED_CHARACTERS = 2000
RATE_LIMIT_MESSAGE = "The rate limit was reached. Try again later, or lower the provider's concurrency."
REJECTED_REQUEST_MESSAGE = "The server rejected the request. Change what its message names, then try again."


class ErrorRule(NamedTuple):
    """Classifies a response that has one of `http_statuses`, or whose body matches `body_pattern`."""

    advice: str
    http_statuses: tuple[int, ...] = ()
    body_pattern: str = ""
    is_retryable: bool = False
    error_class: type[FixedStatusError] = ProviderError

    def matches(self, http_status: int | None, body: str) -> bool:
        return http_status in self.http_statuses or bool(
            self.body_pattern and re.search(self.body_pattern, body, re.IGNORECASE)
        )


# The first match wins. The order matters: an empty balance can be HTTP 429, and a context overflow HTTP 500.
ERROR_RULES = (
    # First, because the body quotes the generated text, which any other pattern could match.
    ErrorRule(
        "The model generated an invalid tool call or invalid JSON. Try again, or choose another model.",
        body_pattern=r'"(tool_use_failed|json_validate_failed|output_parse_failed)"',
        error_class=InvalidGenerationError,
    ),
    ErrorRule(
        "The server was started without tool support. Restart it with the option that its message names.",
        body_pattern=r"--jinja|--enable-auto-tool-choice|--tool-call-parser",
    ),
    # llama.cpp reports these as HTTP 500, which would be retried.
    ErrorRule(REJECTED_REQUEST_MESSAGE, body_pattern=r"input is not supported|roles must alternate"),
    # Gemini and DashScope report a per-minute rate limit as an exhausted quota.
    ErrorRule(
        RATE_LIMIT_MESSAGE,
        body_pattern=r"(?s)\A(?!.*(PerDay|free allocated))"
        r".*(retryDelay|PerMinute|#token-limit|allocated quota exceeded)",
        is_retryable=True,
    ),
    ErrorRule(
        "The account has no balance or quota left. Add credit with the provider.",
        (402,),
        r"insufficient[_ ](quota|balance|credit|funds)|exceeded your current quota|credit balance|billing_hard_limit"
        r"|exceeded_current_quota|Arrearage|free allocated quota|used all available credits|have any credits"
        r"|reached your specified API usage limits",
    ),
    ErrorRule(
        CONTEXT_WINDOW_MESSAGE,
        (413,),
        r"context[_ ](length|size|window|limit)|maximum context|prompt is too long|input length exceeds|n_ctx"
        r"|input token count.{0,40}exceeds|range of input length|exceeded model token limit|maximum prompt length"
        r"|maximum model length|tokens\) is too long|reduce the length of the messages|request too large for",
        error_class=ContextWindowExceededError,
    ),
    ErrorRule(
        "The provider's content filter refused the request.",
        body_pattern=r"content[_ ]filter|content_policy|data_inspection_failed|Content Exists Risk"
        r"|(prompt|input) was flagged",
        error_class=RefusalError,
    ),
    ErrorRule(
        "The provider rejected the API key. Set a valid one on the Models page.",
        (401,),
        r"invalid_api_key|API_KEY_INVALID|(incorrect|invalid|pass a valid) API key|API key not valid",
    ),
    ErrorRule("The provider denied access. Check the API key and its permissions, on the Models page.", (403,)),
    ErrorRule(RATE_LIMIT_MESSAGE, (429,), r'"(type|code)":\s*"rate_limit_(error|exceeded)"', is_retryable=True),
    ErrorRule(
        "The provider does not know this model. Select one from its list on the Models page.",
        body_pattern=(
            r"model_not_found|DeploymentNotFound|model\b.{0,80}\b(not found|not exist)|(unknown|invalid) model"
            r'|models/\S{1,80} is not found|"message":\s*"model: (?!Field required)'
            r"|model_decommissioned|not a valid model|not found the model|no endpoints found for"
        ),
    ),
    ErrorRule(REJECTED_REQUEST_MESSAGE, body_pattern="no endpoints found"),  # OpenRouter's 404 for a missing feature
    ErrorRule("The endpoint was not found. Check the model name and the provider's base URL.", (404, 405)),
    ErrorRule(
        "The URL redirects, and API keys never follow a redirect. Correct the base URL.", (301, 302, 303, 307, 308)
    ),
    ErrorRule(
        "The server is down or overloaded. Try again shortly.",
        (408, *range(500, 600)),
        r'"type":\s*"overloaded_error"|"status":\s*"UNAVAILABLE"|"code":\s*"server_(error|is_overloaded)"',
        is_retryable=True,
    ),
    ErrorRule(REJECTED_REQUEST_MESSAGE, (*range(400, 500),)),
)
DEFAULT_RULE = ErrorRule("The server reported an error. Try again.")


def create_provider_error(
    payload: Any, http_status: int | None = None, vendor_rules: tuple[ErrorRule, ...] = ()
) -> ModelCallError:
    """Return the typed error for an error response or event. Its message is advice, then the server's message."""
    body = payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
    is_html = is_web_page(body)
    effective_status = http_status or _find_embedded_status(body)
    matching_rules = (
        rule for rule in (*vendor_rules, *ERROR_RULES) if rule.matches(effective_status, "" if is_html else body)
    )
    rule = next(matching_rules, DEFAULT_RULE)
    status_text = f" (HTTP {http_status})" if http_status else ""
    if is_html and rule.is_retryable:
        return ProviderError(f"{rule.advice} It returned a web page{status_text}.", is_retryable=True)
    if is_html:
        return ProviderError(WEB_PAGE_MESSAGE + status_text)
    server_message = _extract_message(payload)[:MAX_QUOTED_CHARACTERS] or "(empty)"
    message = replace_surrogates(f"{rule.advice} Server message{status_text}: {server_message}")
    return ProviderError(message, is_retryable=True) if rule.is_retryable else rule.error_class(message)


def is_web_page(text: str) -> bool:
    return text.lstrip().startswith("<")


def is_error_event(event: JsonObject) -> bool:
    """Return whether an event inside an HTTP 200 response reports a failure."""
    return bool(event.get("error")) or "error" in (event.get("type"), event.get("object"))


def _find_embedded_status(body: str) -> int | None:
    """Return the HTTP status that an error inside an HTTP 200 response gives as its `code`."""
    match = re.search(r'"code":\s*"?([45]\d\d)\b', body)
    return int(match[1]) if match else None


def _extract_message(payload: Any) -> str:
    """Return the innermost message of an error payload, which may be JSON encoded more than once."""
    if isinstance(payload, str):
        try:
            payload = json.loads(payload)
        except ValueError, RecursionError:
            return str(payload).strip()
    if isinstance(payload, list) and payload:
        return _extract_message(payload[0])
    match payload:
        case {"message": str(message), "metadata": {"raw": cause}} if cause:  # a gateway quotes the upstream error
            return f"{message}: {_extract_message(cause)}"
    if isinstance(payload, dict) and (
        inner_payload := payload.get("error") or payload.get("message") or payload.get("detail")
    ):
        return _extract_message(inner_payload)
    return str(payload)
