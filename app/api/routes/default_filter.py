"""Routes for the default filter, which applies to every list."""

from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.responses import JSONResponse

from app.api.preconditions import IfMatch, IfNoneMatch, Preconditions
from app.api.server.routing import Route
from app.api.server.service import Admin
from app.etags import compute_etag
from app.serving.schemas.filter_syntax import ItemFilter, JsonFilter, serialize_filter

router = APIRouter(route_class=Route, prefix="/admin", tags=["Store"])

EXAMPLE_FILTER = {"$or": [{"expires": {"gte": "now"}}, {"expires": {"exists": False}}]}


@router.get(
    "/default-filter",
    response_model=ItemFilter,
    responses={304: {"description": "`If-None-Match` has the current ETag."}},
)
def get_default_filter(
    service: Admin, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Response:
    """The filter that applies to every list. It is `{}` until one is set."""
    definition = service.store.default_filter.get_definition()
    etag = compute_etag(definition)
    if Preconditions(if_match, if_none_match).is_not_modified(etag):
        return Response(status_code=304, headers={"ETag": etag})
    return JSONResponse(definition, headers={"ETag": etag})


@router.put("/default-filter", response_model=ItemFilter)
def set_default_filter(
    service: Admin,
    body: Annotated[JsonFilter, Body(examples=[EXAMPLE_FILTER])],
    if_match: IfMatch = None,
    if_none_match: IfNoneMatch = None,
) -> Response:
    """It applies at once on every worker, and no request can override it. `{}` removes it."""
    definition = serialize_filter(body)
    precondition = Preconditions(if_match, if_none_match).validate_write
    service.store.default_filter.save_definition(definition, precondition)
    return JSONResponse(definition, headers={"ETag": compute_etag(definition)})
