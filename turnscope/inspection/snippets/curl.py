"""Formats a recorded call as a curl command for a POSIX shell."""

import json
import shlex

from turnscope.inspection.snippets.endpoint import get_endpoint
from turnscope.inspection.step_protocol import get_step_protocol
from turnscope.json_values import replace_surrogates
from turnscope.models.model_step import ModelStep


def build_command(step: ModelStep) -> str:
    protocol, endpoint = get_step_protocol(step), get_endpoint(step)
    quoted_headers = [shlex.quote("Content-Type: application/json")]
    if endpoint.key_variable:
        quoted_headers.append(f'"{protocol.auth_header}: {protocol.auth_prefix}${endpoint.key_variable}"')
    quoted_headers += [shlex.quote(f"{name}: {value}") for name, value in endpoint.headers.items()]
    quoted_headers += [f'"{header.name}: {header.prefix}${header.variable}"' for header in endpoint.custom_headers]
    body = replace_surrogates(json.dumps(step.body, ensure_ascii=False, indent=2, default=list))
    lines = [
        f"curl --no-buffer --globoff --url {shlex.quote(endpoint.url)}",
        *(f"--header {header}" for header in quoted_headers),
        # The shell does not expand a quoted here-document, and no line of JSON can equal its delimiter.
        f"--data-binary @- <<'REQUEST'\n{body}\nREQUEST\n",
    ]
    return " \\\n  ".join(lines)
