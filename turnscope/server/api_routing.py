"""Routes the model APIs' paths to their handler, ahead of Streamlit's middleware, which would compress a stream."""

from starlette.types import ASGIApp, Receive, Scope, Send

API_PATH_PREFIXES = ("/v1/", "/api/")


class ApiRoutingMiddleware:
    def __init__(self, app: ASGIApp, api_app: ASGIApp) -> None:
        self._app, self._api_app = app, api_app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api_request = scope["type"] == "http" and scope["path"].startswith(API_PATH_PREFIXES)
        await (self._api_app if is_api_request else self._app)(scope, receive, send)
