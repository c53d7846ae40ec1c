"""Routes for events."""

from typing import Annotated, cast

from fastapi import APIRouter, Body, Query

from app.api.event_rows import to_event_rows
from app.api.routes.writes import EventCounts, serialize_counts, write_rows
from app.api.schemas.events import (
    Event,
    EventPage,
    EventPageQuery,
    NewEvent,
    format_cursor,
    parse_cursor,
)
from app.api.schemas.items import ItemId
from app.api.schemas.users import UserId
from app.api.server.authorization import TokenHolder
from app.api.server.routing import BATCH_LIMIT, Route, as_list, use_fast_path
from app.api.server.service import Reader, Service, Writer, WriterOrToken
from app.api.tokens.write_access import authorize_writes, sanitize_events

router = APIRouter(route_class=Route, tags=["Events"])

UNKNOWN_PAIR_ERROR = "a token cannot create an item or an event type"
EXAMPLE_PAIR = {"user_id": "u1", "item_id": "heat"}
EXAMPLES = [
    {**EXAMPLE_PAIR, "type": "view"},
    [
        {
            **EXAMPLE_PAIR,
            "type": "purchase",
            "value": 2,
            "revenue": 19.98,
            "timestamp": "2024-03-01T10:00:00Z",
            "id": "o7-1",
        }
    ],
]


@router.post("/events")
@use_fast_path
async def add_events(
    service: WriterOrToken,
    body: Annotated[NewEvent | Annotated[list[NewEvent], BATCH_LIMIT], Body(examples=EXAMPLES)],
) -> EventCounts:
    """Store one event or a list atomically, creating unknown users, items and types.

    An event with an `id` or a `timestamp` is stored once, however often it is sent.
    A token creates no item or type: such an event is `ignored`.
    """
    events = as_list(body)
    if service.token:
        authorize_writes(service, service.token, events=events)
    return await write_events(service, events, service.token)


async def write_events(
    service: Service, events: list[NewEvent], token: TokenHolder | None
) -> EventCounts:
    allowed = await sanitize_events(service, events) if token else events
    counts = await write_rows(service, service.store.events, to_event_rows, allowed)
    if unknown_count := len(events) - len(allowed):
        counts = counts._replace(
            ignored=counts.ignored + unknown_count,
            limit_errors={**counts.limit_errors, UNKNOWN_PAIR_ERROR: unknown_count},
        )
    return {**serialize_counts(counts), "new_types": dict(counts.new_types)}


@router.get("/users/{user_id}/events")
def list_events(
    service: Reader, user_id: UserId, query: Annotated[EventPageQuery, Query()]
) -> EventPage:
    """The user's events, newest first."""
    cursor = None if query.cursor is None else parse_cursor(query.cursor)
    page = service.store.events.get_page(user_id, cursor, query.limit, query.type)
    events = [cast(Event, event._asdict()) for event in page.entries]
    return {
        "items": events,
        "next_cursor": format_cursor(*page.next_cursor) if page.next_cursor else None,
    }


@router.delete("/users/{user_id}/events/{item_id}", status_code=204)
def delete_events(service: Writer, user_id: UserId, item_id: ItemId) -> None:
    """Forget the user's events with the item. Their rating of it stays."""
    service.store.events.delete_pair(user_id, item_id)
