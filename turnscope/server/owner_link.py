"""The one-time link and the cookie that identify the owner's browser.

Any local process can reach a loopback port, but only the user who started the app can read its terminal.
"""

import secrets
from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from turnscope.server.session_cookie import MAX_AGE_SECONDS, generate_token

TOKEN_QUERY_PARAMETER = "token"


class OwnerCredentials:
    """The current link token and the cookie that it grants. Both expire with the process."""

    def __init__(self) -> None:
        self._app_url = ""
        self._link_token = generate_token()
        self._cookie_value = generate_token()

    @property
    def link(self) -> str:
        return f"{self._app_url}?{TOKEN_QUERY_PARAMETER}={self._link_token}"

    def publish_link(self, app_url: str) -> None:
        """Print the owner link of the app at `app_url`."""
        self._app_url = app_url
        print(f"Owner link, valid once: {self.link}", flush=True)

    def redeem_token(self, token: str) -> str | None:
        """Return the cookie value if `token` is the current link token, and print a new link for another browser."""
        if not secrets.compare_digest(token.encode(), self._link_token.encode()):
            return None
        self._link_token = generate_token()
        self.publish_link(self._app_url)
        return self._cookie_value

    def has_owner_cookie(self, cookies: Mapping[str, str]) -> bool:
        return any(secrets.compare_digest(value.encode(), self._cookie_value.encode()) for value in cookies.values())


OWNER_CREDENTIALS = OwnerCredentials()


class OwnerLinkMiddleware:
    """ASGI middleware that exchanges the link's token for the cookie, and removes the token from the URL."""

    def __init__(self, app: ASGIApp, credentials: OwnerCredentials = OWNER_CREDENTIALS) -> None:
        self._app = app
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] != "http"
            or scope["method"] != "GET"
            or TOKEN_QUERY_PARAMETER not in Request(scope).query_params
        ):
            return await self._app(scope, receive, send)
        request = Request(scope)
        url = request.url.remove_query_params(TOKEN_QUERY_PARAMETER)
        # A path that starts with two slashes would redirect to another host.
        location = "/" + url.path.lstrip("/\\") + (f"?{url.query}" if url.query else "")
        response = RedirectResponse(location, status_code=303, headers={"Cache-Control": "no-store"})
        if cookie_value := self._credentials.redeem_token(request.query_params[TOKEN_QUERY_PARAMETER]):
            # Cookies ignore ports, so the name keeps two apps on one host from overwriting each other's.
            response.set_cookie(
                f"turnscope_owner_{url.port or 0}",
                cookie_value,
                max_age=MAX_AGE_SECONDS,
                httponly=True,
                secure=url.scheme == "https",
            )
        return await response(scope, receive, send)
