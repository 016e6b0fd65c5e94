"""A provider's custom HTTP headers. A value is a template, in which `${NAME}` is an environment variable."""

import os
import re
from typing import Any

from turnscope.environment import VARIABLE_PATTERN, expand_variables
from turnscope.errors import UserError

type HeaderTemplates = tuple[tuple[str, str], ...]

HEADER_NAME_PATTERN = re.compile(r"[A-Za-z0-9_.-]+")
RESERVED_HEADERS = frozenset({"host", "content-length", "content-type", "transfer-encoding", "connection"})
# The literal values of these headers, such as a site's URL or title, are not secrets and may occur in a reply.
PUBLIC_HEADERS = frozenset(
    {"http-referer", "referer", "origin", "x-title", "x-openrouter-title", "user-agent", "accept"}
    | {"anthropic-beta", "anthropic-version", "openai-beta"}
)
# A template with no literal text that could be a secret. The groups are its scheme and its variable.
PUBLIC_TEMPLATE_PATTERN = re.compile(r"(Bearer |Basic |)\$\{([A-Za-z_]\w*)\}", re.ASCII)


def parse_headers(headers: Any) -> HeaderTemplates:
    """Validate a table of headers. An error message never quotes a value."""
    table = dict(headers) if isinstance(headers, tuple) else headers
    if not isinstance(table, dict):
        raise ValueError('write a table, such as { X-Team = "${TEAM_ID}" }')
    for name, value in table.items():
        if not HEADER_NAME_PATTERN.fullmatch(name):
            raise ValueError("a header name may have only letters, digits, hyphens, underscores and dots")
        if name.lower() in RESERVED_HEADERS:
            raise ValueError(f"Turnscope sets {name} itself, so remove it")
        if not isinstance(value, str) or not value.isprintable():
            raise ValueError(f"the value of {name} must be one line of text, in quotes")
    return tuple(table.items())


def expand_headers(templates: HeaderTemplates, provider_name: str) -> dict[str, str]:
    """Return the values to send. Raise UserError if a variable is not set, or has a control character."""
    headers = {}
    for name, template in templates:
        location = f"The header {name} of provider {provider_name}"
        headers[name] = expand_variables({name: template}, location)[name].strip()
        if not headers[name].isprintable():
            raise UserError(f"{location} has a line break or a control character. Correct its variable and restart.")
    return headers


def list_header_secrets(templates: HeaderTemplates) -> list[str]:
    """Return the value of each variable and, except for PUBLIC_HEADERS, each header's value and its last word."""
    secrets = []
    for header_name, template in templates:
        value = VARIABLE_PATTERN.sub(lambda match: os.environ.get(match[1], ""), template).strip()
        secrets += [] if header_name.lower() in PUBLIC_HEADERS else [value, *value.split()[-1:]]
        secrets += [os.environ.get(name, "").strip() for name in VARIABLE_PATTERN.findall(template)]
    return secrets


def build_public_templates(templates: HeaderTemplates) -> dict[str, str]:
    """Return templates that are safe to store. One with literal text becomes the variable HEADER_NAME."""
    return {
        name: template
        if PUBLIC_TEMPLATE_PATTERN.fullmatch(template)
        else f"${{HEADER_{re.sub(r'[.-]', '_', name).upper()}}}"
        for name, template in templates
    }
