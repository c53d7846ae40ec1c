"""Checks that apply to every request before routing: its origin and its URL length."""

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.problems import Problem
from app.api.server.http_protocol import MAX_URL_BYTES


class RequestCheckMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["state"]["service"].authorizer.check_origin(scope)
            if len(scope["raw_path"]) + len(scope["query_string"]) >= MAX_URL_BYTES:
                detail = f"the URL is longer than {MAX_URL_BYTES:,} bytes: POST the same as JSON"
                raise Problem(414, detail)
            # Route on the raw path, where `AC%2FDC` is one segment. Route decodes the parameters.
            scope["path"] = scope["raw_path"].decode("latin-1")
        await self._app(scope, receive, send)
