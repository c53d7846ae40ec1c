"""Adds a request id, converts errors to problem documents, and records each request."""

import logging
import random
import re
import time
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import Problem, to_problem
from app.api.server.access_log import LOGGER_NAME, AccessLog

_VALID_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

log = logging.getLogger(LOGGER_NAME)


class ObservabilityMiddleware:
    def __init__(self, app: ASGIApp, access_log: AccessLog) -> None:
        self._app, self._access_log = app, access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, request_id = time.perf_counter(), 0, _get_request_id(scope)

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            return send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            problem = to_problem(error)
            if problem is None:
                log.exception("request failed", extra={"fields": {"request_id": request_id}})
                problem = Problem(500, "the service failed; its log has this request's id")
            # The traceback forms a cycle through an executor's future, which would retain the body.
            error.__traceback__ = error.__context__ = None
            if not status:
                await problem.to_response(request_id)(scope, receive, send_with_id)
        # Record the route template: a path would leak user ids and make metric labels unbounded.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._access_log.record_request(
            request_id, method, route, status, time.perf_counter() - started
        )


def _get_request_id(scope: Scope) -> str:
    """Return the client's `X-Request-Id`, which allows tracing across services, or a new id."""
    for name, value in scope["headers"]:
        if name == b"x-request-id" and _VALID_REQUEST_ID.fullmatch(value):
            return str(value.decode())
    return f"{random.getrandbits(64):016x}"
