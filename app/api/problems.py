"""Maps errors to RFC 9457 problem documents. Input values are never echoed."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from app.field_types import describe_error, format_location
from app.serving.cancellation import RequestCancelledError
from app.storage import ConflictError, LimitExceededError, NotFoundError, UnavailableError

MEDIA_TYPE = "application/problem+json"
RETRY_HEADERS = {"Retry-After": "1"}
MAX_CAUSES = 20
MAX_FIELD_LENGTH = 300
CLIENT_CLOSED_REQUEST = 499  # nginx's code; it appears only in the access log and the metrics

_STATUS_BY_ERROR = {
    NotFoundError: 404,
    ConflictError: 409,
    LimitExceededError: 422,
    RequestCancelledError: CLIENT_CLOSED_REQUEST,
    UnavailableError: 503,
}


class Cause(TypedDict):
    field: str
    message: str


class ProblemDocument(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    errors: NotRequired[list[Cause]]
    request_id: str


class Problem(Exception):
    def __init__(
        self,
        status: int,
        detail: str,
        *,
        errors: Sequence[Cause] = (),
        headers: Mapping[str, str] | None = None,
        type: str = "about:blank",
    ) -> None:
        super().__init__(detail)
        self.type = type
        self.status, self.detail, self.errors, self.headers = status, detail, errors, headers

    def to_response(self, request_id: str) -> Response:
        document: ProblemDocument = {
            "type": self.type,
            "title": "Client Closed Request"
            if self.status == CLIENT_CLOSED_REQUEST
            else HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail,
            "request_id": request_id,
        }
        if self.errors:
            document["errors"] = list(self.errors)
        return Response(to_json(document), self.status, self.headers, MEDIA_TYPE)


def make_overload_problem() -> Problem:
    return Problem(503, "the service is overloaded: try again shortly", headers=RETRY_HEADERS)


def make_unauthorized_problem(detail: str) -> Problem:
    return Problem(401, detail, headers={"WWW-Authenticate": "Bearer"})


def make_field_problem(field: str, message: str) -> Problem:
    return _make_validation_problem([{"field": field[:MAX_FIELD_LENGTH], "message": message}])


def from_validation_error(location: str, error: ValidationError) -> Problem:
    """Build a 422 problem. `location` is "path", "query" or "body"."""
    if error.error_count() > 100 * MAX_CAUSES:  # formatting costs more than validating
        return make_field_problem(
            location, f"has {error.error_count():,} unknown or invalid fields"
        )
    errors = error.errors(include_url=False, include_input=False)[:MAX_CAUSES]
    return _make_validation_problem(
        [_make_cause(location, *detail["loc"], detail=detail) for detail in errors]
    )


def _make_cause(location: str, *path: str | int, detail: Mapping[str, Any]) -> Cause:
    field = format_location(location, *path)
    return {"field": field[:MAX_FIELD_LENGTH], "message": describe_error(detail)}


def _make_validation_problem(causes: Sequence[Cause]) -> Problem:
    detail = "; ".join(f"{cause['field']}: {cause['message']}" for cause in causes)
    return Problem(422, detail, errors=causes)


def to_problem(error: Exception) -> Problem | None:
    """Return the problem for an expected error, or None for an internal one."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return _make_validation_problem(
            [_make_cause(*detail["loc"], detail=detail) for detail in error.errors()[:MAX_CAUSES]]
        )
    if isinstance(error, HTTPException):
        return Problem(error.status_code, error.detail, headers=error.headers)
    for error_class, status in _STATUS_BY_ERROR.items():
        if isinstance(error, error_class):
            return Problem(status, str(error), headers=RETRY_HEADERS if status == 503 else None)
    return None
