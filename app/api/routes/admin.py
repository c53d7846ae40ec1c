"""Routes for the rating scale, the event types and the store's statistics."""

from typing import Annotated, cast

import numpy as np
from fastapi import APIRouter, Body, Query, Response

from app.api.preconditions import IfMatch, require_match
from app.api.problems import Problem
from app.api.routes.writes import translate_invalid_record
from app.api.schemas.admin import (
    Bar,
    ConfirmationQuery,
    EventTypeChanges,
    EventTypeName,
    RatingScale,
    Stats,
    Weighted,
)
from app.api.schemas.training import serialize_model
from app.api.server.routing import Route
from app.api.server.service import Admin
from app.etags import compute_etag
from app.event_roles import is_consuming
from app.model.data import Scale
from app.storage import ConfirmationRequiredError, EventTypeChange

router = APIRouter(route_class=Route, tags=["Store"])

MAX_HISTOGRAM_BARS = 21


@router.get("/admin/scale")
def get_scale(service: Admin, response: Response) -> RatingScale:
    """The rating scale: 1 to 5 until it is set."""
    scale = service.store.scale.get_scale()
    response.headers["ETag"] = compute_etag(scale)
    return _serialize_scale(scale)


@router.put("/admin/scale")
def set_scale(
    service: Admin,
    query: Annotated[ConfirmationQuery, Query()],
    body: Annotated[RatingScale, Body(examples=[{"min": 1, "max": 10}])],
    response: Response,
    if_match: IfMatch = None,
) -> RatingScale:
    """Set the rating scale. It can never leave a stored rating outside."""
    scale, precondition = Scale(float(body["min"]), float(body["max"])), require_match(if_match)
    try:
        with translate_invalid_record(body):
            service.store.scale.set_scale(scale, confirm=query.confirm, precondition=precondition)
    except ConfirmationRequiredError as error:
        raise Problem(409, f"{error.reason}; add ?confirm=true to go ahead") from None
    response.headers["ETag"] = compute_etag(scale)
    return body


@router.get("/admin/event-types")
def get_event_types(service: Admin, response: Response) -> dict[str, Weighted]:
    """The default types and any others that have been used, with their roles and weights."""
    browsing_consumes = service.recommender.is_browsing_consumption()
    event_types = service.store.event_types.get_all()
    response.headers["ETag"] = compute_etag(event_types)
    return {
        name: {"role": role, "weight": weight, "consumes": is_consuming(role, browsing_consumes)}
        for name, (role, weight) in event_types.items()
    }


@router.put("/admin/event-types")
def set_event_types(
    service: Admin,
    body: Annotated[
        EventTypeChanges,
        Body(examples=[{"share": {"weight": 2}, "download": {"role": "conversion"}}]),
    ],
    response: Response,
    if_match: IfMatch = None,
) -> dict[str, Weighted]:
    """Set the roles or weights of these types; others keep theirs. Stored events follow at once.

    A negative weight implies the role `negative`. Naming a type, even with `{}`, confirms it: it
    leaves `new_event_types` in `/admin/stats`.
    """
    changes = cast(dict[str, EventTypeChange], body)
    with translate_invalid_record(body):
        service.store.event_types.upsert_many(changes, require_match(if_match))
    return get_event_types(service, response)


@router.delete("/admin/event-types/{type}", status_code=204)
def delete_event_type(service: Admin, type: EventTypeName) -> None:
    """Delete a type that no event has. `interaction` is built in."""
    service.store.event_types.delete_by_name(type)


@router.get("/admin/stats")
def get_stats(service: Admin) -> Stats:
    """Counts, the spread of the ratings, the serving model and the next training run."""
    store = service.store
    totals, model = store.statistics.get_totals(), store.models.get_serving()
    return {
        "users": totals.users,
        "items": totals.items,
        "unposted_items": store.items.count_unposted(),
        "ratings": totals.ratings,
        "interactions": totals.interactions,
        "events": totals.events,
        "event_types": store.statistics.count_events_by_type(),
        "new_event_types": store.event_types.get_new_names(),
        "shown_lists": totals.shown_lists,
        "impressions": totals.impressions,
        "clicks": totals.clicks,
        "scale": _serialize_scale(store.scale.get_scale()),
        "histogram": _build_histogram(store.statistics.get_rating_histogram()),
        "model": serialize_model(model) if model else None,
        "next_run_at": service.training.get_next_run_time(),
        "last_write_at": totals.written_at,
    }


def _serialize_scale(scale: Scale) -> RatingScale:
    return {"min": scale.low, "max": scale.high}


def _build_histogram(counts: list[tuple[float, int]]) -> list[Bar]:
    """Return one bar per distinct rating, or equal-width bins if there are too many ratings."""
    if len(counts) > MAX_HISTOGRAM_BARS:
        ratings, frequencies = np.array(counts).T
        low, high = ratings[0], ratings[-1]
        bins = np.rint((ratings - low) / (high - low) * (MAX_HISTOGRAM_BARS - 1)).astype(np.int64)
        centres = np.linspace(low, high, MAX_HISTOGRAM_BARS).round(6)
        counts = list(zip(centres.tolist(), np.bincount(bins, frequencies).tolist(), strict=True))
    return [{"rating": rating, "count": int(count)} for rating, count in counts]
