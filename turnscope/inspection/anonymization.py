"""Removes the provider's host and the headers that identify an account from a step."""

import re
from urllib.parse import urlsplit

from turnscope.models.model_step import ModelStep
from turnscope.models.providers import HOSTED_PRESET_ADAPTERS, PROVIDER_ADAPTERS

PLACEHOLDER_HOST = "provider.example"
IDENTIFYING_HEADER_PATTERN = re.compile(
    r"organization|workspace|project|cookie|location|host|origin|link|via|forwarded", re.IGNORECASE
)


def anonymize_step[StepT](step: StepT) -> StepT:
    """Return an anonymized copy of a model step, or any other step unchanged. A vendor's public host is kept."""
    if not isinstance(step, ModelStep):
        return step
    url_parts = urlsplit(step.url)
    adapter = HOSTED_PRESET_ADAPTERS.get(url_parts.netloc) or PROVIDER_ADAPTERS.get(step.provider_kind)
    is_vendor_host = not url_parts.netloc or (adapter and url_parts.netloc == urlsplit(adapter.base_url).netloc)
    url = step.url if is_vendor_host else url_parts._replace(netloc=PLACEHOLDER_HOST).geturl()
    attempts = [attempt.model_copy(update={"headers": _filter_headers(attempt.headers)}) for attempt in step.attempts]
    return step.model_copy(update={"url": url, "headers": _filter_headers(step.headers), "attempts": attempts})


def _filter_headers(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not IDENTIFYING_HEADER_PATTERN.search(name)}
