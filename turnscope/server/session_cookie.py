"""The secret cookie that identifies a browser. In shared mode it selects the visitor's workspace."""

import re
import secrets
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE_NAME = "turnscope_browser"
MAX_AGE_SECONDS = 365 * 24 * 3600


def generate_token() -> str:
    return secrets.token_urlsafe(32)


def get_token(cookies: Mapping[str, str]) -> str | None:
    token = cookies.get(COOKIE_NAME)
    return token if isinstance(token, str) and re.fullmatch(r"[\w-]{43}", token) else None


class SessionCookieMiddleware:
    """ASGI middleware that sets the cookie with the first page, so that the page's WebSocket already carries it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_token(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_https = "https" in (scope["scheme"], request.headers.get("x-forwarded-proto"))
                cookie = f"{COOKIE_NAME}={generate_token()}; Path=/; Max-Age={MAX_AGE_SECONDS}; HttpOnly; SameSite=Lax"
                headers.append("Set-Cookie", cookie + ("; Secure" if is_https else ""))
                headers["Cache-Control"] = "no-store"  # or a cache could hand this cookie to the next visitor
            await send(message)

        if scope["type"] == "http":
            request = HTTPConnection(scope)
            if "text/html" in request.headers.get("accept", "") and not get_token(request.cookies):
                return await self._app(scope, receive, send_with_token)
        return await self._app(scope, receive, send)
