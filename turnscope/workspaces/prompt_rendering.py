"""Asks the server that answered a call for its prompt after the chat template."""

from collections.abc import Callable
from typing import Any, NamedTuple

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models import http_client
from turnscope.models.errors import InvalidResponseError, ProviderError
from turnscope.models.model_request import ModelCapabilities, ModelRequest
from turnscope.models.model_step import ModelStep
from turnscope.models.protocols.ollama import get_api_url
from turnscope.models.providers import get_adapter
from turnscope.models.spec import ModelSpec, Provider
from turnscope.storage.records import Run
from turnscope.workspaces.workspace import Workspace

RENDER_TIMEOUT_SECONDS = 120  # Ollama loads the model first
NO_PROMPT_MESSAGE = "This server did not return the prompt. The built-in models, llama-server and a recent Ollama do."


class RenderRequest(NamedTuple):
    url: str
    body: JsonObject


def _build_llama_cpp_request(provider: Provider, body: JsonObject) -> RenderRequest:
    return RenderRequest(f"{provider.base_url.removesuffix('/v1')}/apply-template", body)


def _build_ollama_request(provider: Provider, body: JsonObject) -> RenderRequest:
    options = body.get("options")
    # A version that ignores `_debug_render_only` generates a reply, so it is limited to one token.
    limited_options = (options if isinstance(options, dict) else {}) | {"num_predict": 1}
    overrides = {"_debug_render_only": True, "stream": False, "options": limited_options}
    return RenderRequest(get_api_url(provider, "chat"), body | overrides)


REQUEST_BUILDERS: dict[str, Callable[[Provider, JsonObject], RenderRequest]] = {
    "builtin": _build_llama_cpp_request,
    "compatible": _build_llama_cpp_request,
    "ollama": _build_ollama_request,
}


def resolve_step_model(workspace: Workspace, run: Run, step: ModelStep) -> ModelSpec:
    """Return the model whose server can render the prompt of `step`, or raise UserError. This sends no request."""
    if not step.url:
        raise UserError("Nothing was sent, so there is no prompt.")
    if run.recorded:
        raise UserError("This is a recording, so no server is asked. Choose Open in Chat to send it to your own model.")
    if step.provider_kind not in REQUEST_BUILDERS:
        raise UserError(
            "This provider does not disclose the prompt after its chat template. "
            "The built-in models, llama-server and Ollama do."
        )
    spec = workspace.resolve_model(step.model, step.settings)
    if spec.needs_download:
        raise UserError(f"{spec.name} has been removed. Download it again on the Models page.")
    if spec.provider.kind != step.provider_kind or not _has_same_endpoint(spec, step):
        raise UserError(f"The provider {spec.provider.name} has another URL now. Send the message again.")
    return spec


def _has_same_endpoint(spec: ModelSpec, step: ModelStep) -> bool:
    if spec.provider.kind == "builtin":  # its port changes with each start
        return True
    request = ModelRequest(spec, ModelCapabilities(), [], {"stream": step.settings.stream})
    return get_adapter(spec.provider).protocol.get_request_url(request) == step.url


def fetch_rendered_prompt(workspace: Workspace, run: Run, step: ModelStep) -> str:
    """Send the step's request body to the configured provider, never to `step.url`, and return the prompt."""
    spec = resolve_step_model(workspace, run, step)
    # A stored history is a lazy sequence, which json.dumps rejects.
    body = step.body | {"messages": list(step.body.get("messages") or ())}
    try:
        response = event_loop.run_blocking(_send_render_request(workspace, run, spec, body))
    except (ProviderError, InvalidResponseError) as error:
        raise UserError(f"{NO_PROMPT_MESSAGE} Its error: {error}") from None
    match response:
        case {"prompt": str(prompt)} | {"_debug_info": {"rendered_template": str(prompt)}}:
            return prompt
    raise UserError(NO_PROMPT_MESSAGE)


async def _send_render_request(workspace: Workspace, run: Run, spec: ModelSpec, body: JsonObject) -> Any:
    adapter = get_adapter(spec.provider)
    async with workspace.acquire_call_slot(run, spec, None):  # visitor quotas apply
        provider = await adapter.resolve_endpoint(spec)
        request = REQUEST_BUILDERS[provider.kind](provider, body)
        headers = adapter.protocol.build_headers(provider) | {"Content-Type": "application/json"}
        return await http_client.fetch_json(
            request.url, headers, provider.secrets, request.body, RENDER_TIMEOUT_SECONDS
        )
