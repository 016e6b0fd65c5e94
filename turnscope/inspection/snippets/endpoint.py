"""The URL that a snippet posts to, and the environment variable that it reads the API key from."""

import re
import shlex

from turnscope.inspection.step_protocol import get_step_protocol
from turnscope.models.builtin import catalog
from turnscope.models.custom_headers import HEADER_NAME_PATTERN, PUBLIC_TEMPLATE_PATTERN
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.snippet import CustomHeader, Endpoint

LOCAL_CHAT_URL = "http://127.0.0.1:8080/v1/chat/completions"
LOCAL_COMPLETION_URL = "http://127.0.0.1:8080/v1/completions"
# Not derived from the provider's name, which could give a vendor's default variable and send that key to another host.
DEFAULT_KEY_VARIABLE = "MODEL_API_KEY"
VARIABLE_NAME_PATTERN = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def is_builtin(step: ModelStep) -> bool:
    return step.provider_kind == "builtin"


def get_endpoint(step: ModelStep) -> Endpoint:
    if is_builtin(step):
        return Endpoint(LOCAL_COMPLETION_URL if step.is_completion else LOCAL_CHAT_URL)
    protocol, key_variable = get_step_protocol(step), None
    api_headers = {name: value for name, value in step.headers.items() if name not in step.header_templates}
    if protocol.auth_header in api_headers:
        key_variable = step.key_env if VARIABLE_NAME_PATTERN.fullmatch(step.key_env or "") else DEFAULT_KEY_VARIABLE
    headers = {name: value for name in protocol.snippet_headers if (value := api_headers.get(name))}
    custom_headers = tuple(
        CustomHeader(name, match[1], match[2])
        for name, template in step.header_templates.items()
        # An imported step can hold any text.
        if HEADER_NAME_PATTERN.fullmatch(name) and (match := PUBLIC_TEMPLATE_PATTERN.fullmatch(template))
    )
    return Endpoint(step.url, key_variable, headers, custom_headers)


def build_server_command(step: ModelStep) -> str:
    """Return a llama.cpp command that serves a built-in model's file, since Turnscope's own server is private."""
    model = catalog.get_model(step.model.partition(":")[2])
    template_arguments = ["--chat-template-file", str(model.template)] if model.template else []
    context_arguments = ["--ctx-size", str(step.context_size)] if step.context_size else []
    return shlex.join(
        [
            "llama-server",
            "--model",
            str(model.path),
            *(["--mmproj", str(model.projector_path)] if model.projector_path else []),
            "--jinja",
            *template_arguments,
            *context_arguments,
            "--port",
            "8080",
        ]
    )
