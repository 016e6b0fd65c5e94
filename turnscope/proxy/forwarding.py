"""Sends a request to a provider that implements the program's API, and relays the bytes of its response."""

from pydantic_core import to_json

from turnscope.errors import UserError
from turnscope.models import http_client
from turnscope.models.call_executor import MAX_RESPONSE_BYTES
from turnscope.models.errors import InvalidResponseError, ModelCallError
from turnscope.models.protocols.ollama import get_api_url
from turnscope.models.providers import get_adapter
from turnscope.models.spec import ModelSpec, Provider
from turnscope.proxy.http_messages import JSON_CONTENT_TYPE, HttpRequest
from turnscope.proxy.operations import Operation, get_error_api
from turnscope.proxy.program_call import Exchange, ProgramCall
from turnscope.proxy.reply_writer import send_error
from turnscope.request_parsing.parsed_request import ApiName

HOP_BY_HOP_HEADERS = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "proxy-authenticate", "te", "transfer-encoding", "upgrade"}
)
EXCLUDED_REQUEST_HEADERS = HOP_BY_HOP_HEADERS | {"host", "content-length", "expect"}
# The client library decompresses the body, and the server adds its own date and name.
EXCLUDED_RESPONSE_HEADERS = HOP_BY_HOP_HEADERS | {"content-encoding", "content-length", "date", "server"}
# The program's headers that a configured provider receives. The program's API key is not forwarded.
FEATURE_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
NATIVE_PROVIDER_KINDS: dict[ApiName, tuple[str, ...]] = {
    "chat_completions": ("compatible", "openai", "deepseek"),
    "responses": ("openai",),
    "messages": ("anthropic",),
    "ollama": ("ollama",),
}


async def forward_to_upstream(request: HttpRequest, upstream: Provider, exchange: Exchange) -> None:
    """Send `request`, with the program's own headers, to the upstream base URL."""
    if request.upstream_error:
        raise UserError(request.upstream_error)
    exchange.provider, exchange.url = upstream, upstream.base_url + request.path
    headers = {name: value for name, value in request.headers.items() if name not in EXCLUDED_REQUEST_HEADERS}
    await _relay_response(request, exchange, headers, request.query, secrets=())


def is_native_provider(provider: Provider, operation: Operation) -> bool:
    return provider.kind in NATIVE_PROVIDER_KINDS[operation.api]


async def forward_to_provider(call: ProgramCall, spec: ModelSpec, exchange: Exchange) -> None:
    """Send the call to a configured provider, with that provider's key and its name for the model."""
    provider, path = spec.provider, call.operation.path
    exchange.provider, exchange.sent_body = provider, to_json(call.body | {"model": spec.model})
    if call.operation.api == "ollama":
        exchange.url = get_api_url(provider, path.removeprefix("/api/"))
    else:
        exchange.url = provider.base_url + ("/v1" if call.operation.api == "messages" else "") + path
    headers = get_adapter(provider).protocol.build_headers(provider)
    headers = {name.lower(): value for name, value in headers.items()} | {"content-type": JSON_CONTENT_TYPE}
    headers |= {name: value for name, value in call.request.headers.items() if name in FEATURE_HEADERS}
    await _relay_response(call.request, exchange, headers, query="", secrets=provider.secrets)


async def _relay_response(
    request: HttpRequest, exchange: Exchange, headers: dict[str, str], query: str, secrets: tuple[str, ...]
) -> None:
    """Relay the response unchanged, except that `secrets`, which the program must not receive, are masked in errors."""
    response, byte_count = exchange.response, 0
    url, body = exchange.url + (f"?{query}" if query else ""), exchange.sent_body or request.body or None
    try:
        async with http_client.open_request(
            url, headers | {"accept-encoding": "identity"}, body, method=request.method
        ) as upstream_response:
            raw_headers = [
                (name.decode("latin-1").lower(), value.decode("latin-1"))
                for name, value in upstream_response.raw_headers
            ]
            response.headers = [header for header in raw_headers if header[0] not in EXCLUDED_RESPONSE_HEADERS]
            response.status = upstream_response.status
            if response.status >= 400 and secrets:
                error_text = (await upstream_response.read()).decode(errors="replace")
                response.write(http_client.mask_key(error_text, *secrets).encode())
            async for data in upstream_response.content.iter_any():
                if (byte_count := byte_count + len(data)) > MAX_RESPONSE_BYTES:
                    raise InvalidResponseError(f"The response exceeded {MAX_RESPONSE_BYTES >> 20} MB. Set max_tokens.")
                response.write(data)
    except ModelCallError as error:
        exchange.error = str(error)
        if response.status:
            response.close("aborted")
        else:
            provider_name = exchange.provider.name if exchange.provider else ""
            send_error(response, get_error_api(request.path), 502, f"Turnscope cannot reach {provider_name}. {error}")
    response.close()
