"""Calls the busiest handlers directly, since FastAPI's routing adds about 40% to a list request.

These routes are mounted and checked like any other. A handler with a parameter other than
`service`, `query`, `body` or a path parameter, such as a dependency, stays with FastAPI.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.problems import from_validation_error
from app.api.server.routing import ParsedRequest, Route

_JSON = b"content-type", b"application/json"


class FastPathMiddleware:
    def __init__(self, app: ASGIApp, routes: Sequence[Route]) -> None:
        self._app = app
        self._calls: dict[str, list[_DirectCall]] = {}
        for route in filter(_supports_fast_path, routes):
            for method in route.methods or ():
                self._calls.setdefault(method, []).append(_DirectCall(route))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for call in self._calls.get(scope.get("method", ""), ()):
            if match := (route := call.route).path_regex.match(scope["path"]):
                scope["route"], scope["path_params"] = route, match.groupdict()
                result = await route.handle_request(
                    ParsedRequest(scope, receive), call.call_handler
                )
                body, status = to_json(result, inf_nan_mode="null"), route.status_code or 200
                headers = [(b"content-length", b"%d" % len(body)), _JSON]
                await send({"type": "http.response.start", "status": status, "headers": headers})
                return await send({"type": "http.response.body", "body": body})
        return await self._app(scope, receive, send)


def _supports_fast_path(route: Route) -> bool:
    supported_names = {"service", "query", "body", "return", *route.param_convertors}
    return (
        "fast_path" in vars(route.endpoint)
        and not route.dependencies
        and supported_names >= {*route.hints}
    )


class _DirectCall:
    def __init__(self, route: Route) -> None:
        self.route = route
        self._path_validators = [
            (name, TypeAdapter(route.hints[name]).validator) for name in route.param_convertors
        ]

    def call_handler(self, request: ParsedRequest) -> Any:
        """Validate the path parameters and return the handler's coroutine."""
        scope, hints = request.scope, self.route.hints
        arguments: dict[str, Any] = {"service": scope["state"]["service"]}
        for name, validator in self._path_validators:
            try:
                arguments[name] = validator.validate_python(scope["path_params"][name])
            except ValidationError as error:
                raise from_validation_error(f"path.{name}", error) from None
        if "query" in hints:
            arguments["query"] = request.query
        if "body" in hints:
            arguments["body"] = request.parsed
        return self.route.endpoint(**arguments)
