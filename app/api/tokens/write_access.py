"""What a token may write: its own user's events and impressions, as they happen."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import compress

from app.api.problems import Problem
from app.api.schemas.events import NewEvent
from app.api.schemas.impressions import NewImpression
from app.api.server.authorization import TokenHolder
from app.api.server.service import Service
from app.field_types import MAX_ID_LENGTH

MAX_RECORDS = 100  # of each kind, in one request
MAX_VALUE = 100
MAX_AGE_SECONDS = 300
# Event ids are unique across users, so without a prefix a page could preempt a server's order id.
EVENT_ID_PREFIX = "token:"


def authorize_writes(
    service: Service,
    token: TokenHolder,
    events: Sequence[NewEvent] = (),
    impressions: Sequence[NewImpression] = (),
) -> None:
    """Raise a 403, 413 or 429 problem unless `token` may write all of these records now."""
    if max(len(events), len(impressions)) > MAX_RECORDS:
        raise Problem(413, f"a token can send at most {MAX_RECORDS} records: split the batch")
    for impression in impressions:
        token.require_user(impression.get("user_id"))
    for event in events:
        token.require_user(event["user_id"])
        if event.get("revenue") is not None:
            raise Problem(403, "a token cannot send `revenue`: send it with the write key")
        if (event.get("value") or 0) > MAX_VALUE:
            raise Problem(403, f"a token cannot send a `value` over {MAX_VALUE}")
    record_count = max(len(events) + len(impressions), 1)
    service.rate_limits.consume_write_quota(token.claims, token.client_network, record_count)


async def sanitize_events(service: Service, events: list[NewEvent]) -> list[NewEvent]:
    """Return the events whose item and type exist, with restricted ids and timestamps."""
    pairs = [(event["item_id"], event["type"]) for event in events]
    # "writing" is not cancelled when the client disconnects, as a page that is closing does.
    is_known = await service.executors.run(
        "writing", partial(service.store.events.mark_known_pairs, pairs)
    )
    return [
        {**event, "id": _prefix_event_id(event), "timestamp": _clamp_time(event.get("timestamp"))}
        for event in compress(events, is_known)
    ]


def sanitize_impressions(
    token: TokenHolder, impressions: list[NewImpression]
) -> list[NewImpression]:
    user_id = token.claims.user_id
    return [
        {**impression, "user_id": user_id, "timestamp": _clamp_time(impression.get("timestamp"))}
        for impression in impressions
    ]


def _prefix_event_id(event: NewEvent) -> str | None:
    """A dated event gets an id too, because equal events without one add up their values."""
    event_id, timestamp = event.get("id"), event.get("timestamp")
    if event_id is None and timestamp is not None:
        event_id = f"{timestamp}:{event['user_id']}"
    return event_id and (EVENT_ID_PREFIX + event_id)[:MAX_ID_LENGTH]


def _clamp_time(timestamp: float | None) -> float | None:
    """A browser's clock may be wrong, so a time out of range is corrected and not rejected."""
    now = time.time()
    return None if timestamp is None else min(max(timestamp, now - MAX_AGE_SECONDS), now)
