"""Removal of API keys and server addresses from the reports that are meant to be shared."""

import re

from turnscope.workspaces.workspace import Workspace

REDACTED = "[hidden]"
# An error message can contain the server's address in a form other than the configured base URL.
ADDRESS_PATTERN = re.compile(
    r"\w+://\S+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?|\b[a-z][\w.-]*:\d{2,5}\b(?![\w.])", re.IGNORECASE
)


def get_private_strings(workspace: Workspace) -> list[str]:
    """Return the API keys, base URLs and hosts that `workspace` uses."""
    base_urls = [provider.base_url for provider in workspace.get_providers().values() if provider.base_url]
    return [*workspace.get_secrets(), *base_urls, *(base_url.split("/")[2] for base_url in base_urls)]


def redact_private_strings(text: str, private_strings: list[str]) -> str:
    for private_string in sorted(private_strings, key=len, reverse=True):
        text = text.replace(private_string, REDACTED)
    return text


def redact_addresses(text: str) -> str:
    return ADDRESS_PATTERN.sub(REDACTED, text)
