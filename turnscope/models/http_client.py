"""The shared HTTP connection pool. It sends only the headers passed to it, and no credentials from the environment."""

import asyncio
import atexit
import functools
import json
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
lazy from urllib.request import getproxies, proxy_bypass

lazy import aiohttp
lazy import truststore

from turnscope import event_loop
from turnscope.json_values import replace_surrogates
from turnscope.models.error_classification import create_provider_error, is_web_page
from turnscope.models.errors import (
    CallTimeoutError,
    ConnectionFailedError,
    ConnectionLostError,
    create_invalid_response_error,
)
from turnscope.network_addresses import is_local_url

KEY_MASK = "********"
MIN_MASKED_KEY_LENGTH = 6  # a shorter key is a placeholder, and would match ordinary text
MIN_KEY_LENGTH_WITH_DIGITS = 8
MIN_KEY_LENGTH_WITHOUT_DIGITS = 16
CONNECT_TIMEOUT_SECONDS = 15
DRAIN_TIMEOUT_SECONDS = 0.05
# A reused connection that fails within this time was already closed by the server.
STALE_CONNECTION_SECONDS = 0.25


def is_distinctive_secret(value: str) -> bool:
    """Return False for a value such as "ollama" or "production", which an answer may contain as an ordinary word."""
    return len(value) >= (MIN_KEY_LENGTH_WITH_DIGITS if any(map(str.isdigit, value)) else MIN_KEY_LENGTH_WITHOUT_DIGITS)


def mask_key(text: str, *keys: str) -> str:
    """Replace each of `keys` in `text`, since servers quote API keys and headers in their error messages."""
    text = replace_surrogates(text)
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= MIN_MASKED_KEY_LENGTH:
            for key_variant in (key, key.replace("/", r"\/"), json.dumps(key)[1:-1]):
                text = text.replace(key_variant, KEY_MASK)
    return text


@functools.cache
def get_session() -> aiohttp.ClientSession:
    async def mark_connection_reused(_session: object, context: Any, _parameters: object) -> None:
        context.trace_request_ctx["is_reused"] = True

    trace_config = aiohttp.TraceConfig()
    trace_config.on_connection_reuseconn.append(mark_connection_reused)
    session = aiohttp.ClientSession(
        trace_configs=[trace_config],
        connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "turnscope"},
    )
    atexit.register(lambda: event_loop.run_blocking(session.close()))
    return session


def _get_proxy_url(url: str) -> str | None:
    url_parts = urlsplit(url)
    if is_local_url(url) or proxy_bypass(url_parts.netloc):
        return None
    return getproxies().get(url_parts.scheme)


async def _send_request(url: str, headers: dict[str, str], body: bytes | None, method: str) -> aiohttp.ClientResponse:
    while True:
        connection_state, start_time = {"is_reused": False}, time.monotonic()
        try:
            return await get_session().request(
                method,
                url,
                headers=headers,
                data=None if body is None else aiohttp.BytesPayload(body),
                allow_redirects=False,
                proxy=_get_proxy_url(url),
                trace_request_ctx=connection_state,
            )
        except aiohttp.ServerDisconnectedError, aiohttp.ClientOSError:
            # llama.cpp closes a connection after a stream without a Connection header. It never got this request.
            if not connection_state["is_reused"] or time.monotonic() - start_time > STALE_CONNECTION_SECONDS:
                raise


@asynccontextmanager
async def open_request(
    url: str, headers: dict[str, str], body: str | bytes | None, method: str | None = None
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Send a request, by default a POST if it has a `body`. Exiting early closes the connection, which stops it."""
    data = body.encode(errors="replace") if isinstance(body, str) else body
    # These error messages are stored, exported and shown to visitors, so they must not contain the URL.
    try:
        async with await _send_request(url, headers, data, method or ("GET" if body is None else "POST")) as response:
            yield response
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise ConnectionFailedError(
            f"Could not connect to the server: {_describe_connection_error(error)}. "
            "Check that it is running, and its base URL on the Models page."
        ) from None
    except aiohttp.ClientError as error:
        raise ConnectionLostError(
            f"The connection closed before the response was complete ({type(error).__name__}). Try again."
        ) from None


def _describe_connection_error(error: Exception) -> str:
    match error:
        case aiohttp.ClientSSLError():
            return "the TLS handshake or certificate verification failed"
        case aiohttp.ClientConnectorDNSError():
            return "its host name could not be resolved"
        case aiohttp.ClientProxyConnectionError():
            return "the proxy did not respond"
        case aiohttp.ConnectionTimeoutError():
            return f"it did not respond within {CONNECT_TIMEOUT_SECONDS} s"
    return "nothing is listening on that port"


async def drain_response(response: aiohttp.ClientResponse) -> None:
    """Wait briefly for the end of a finished stream, so that its connection can be reused."""
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
            await response.content.wait_eof()


async def fetch_json(
    url: str, headers: dict[str, str], secrets: tuple[str, ...], body: object = None, timeout: float = 10
) -> Any:
    """Send a request that is not recorded in any run, such as for the model list, and parse its JSON response."""
    try:
        async with asyncio.timeout(timeout), open_request(url, headers, json.dumps(body) if body else None) as response:
            text = (await response.read()).decode(errors="replace")
    except TimeoutError:
        raise CallTimeoutError(f"The server did not answer within {timeout:g} s.") from None
    if response.status != 200 or is_web_page(text):
        raise create_provider_error(mask_key(text, *secrets), response.status)
    try:
        return json.loads(mask_key(text, *filter(is_distinctive_secret, secrets)))
    except ValueError:
        raise create_invalid_response_error(mask_key(text, *secrets)) from None
