"""Stores a batch of Segment messages. Every step is idempotent, so a client can retry a batch."""

import logging
from collections.abc import Mapping
from typing import Any, TypedDict

from app.api.event_rows import to_event_rows
from app.api.problems import MAX_CAUSES, Cause
from app.api.segment.messages import Tracking, translate_message
from app.api.server.service import Service
from app.io.segment.identities import write_identities
from app.io.segment.message_fields import InvalidMessageError
from app.storage import LimitExceededError, Store

log = logging.getLogger(__name__)


class SegmentResult(TypedDict):
    """`accepted`, `skipped` and `invalid` count messages, and add up to the number sent.

    `errors` describes the first 20 invalid ones. `limit_errors` names each limit of the store that
    kept an accepted message's events out.
    """

    success: bool
    accepted: int
    skipped: int
    invalid: int
    errors: list[Cause]
    limit_errors: list[str]


def ingest_messages(service: Service, messages: Mapping[str, Any]) -> SegmentResult:
    """`messages` are keyed by their paths in the request. An invalid one affects no other."""
    event_types = service.store.event_types.get_all()
    tracking, identities, errors, skipped_count = Tracking(), [], [], 0
    for path, message in messages.items():
        try:
            records = translate_message(message, path, event_types)
        except InvalidMessageError as error:
            errors.append(error)
            continue
        if isinstance(records, Tracking):
            tracking.events.extend(records.events)
            tracking.shown_lists.extend(records.shown_lists)
        elif records:
            identities.append(records)
        else:
            skipped_count += 1
    limit_errors = _write_tracking(service.store, tracking)
    if identities:
        service.recommender.flush_recorders()  # a guest may have only queued lists
        errors += write_identities(service.store, identities)
    causes = [Cause(field=error.field, message=error.reason) for error in errors[:MAX_CAUSES]]

    result: SegmentResult = {
        "success": True,
        "accepted": len(messages) - skipped_count - len(errors),
        "skipped": skipped_count,
        "invalid": len(errors),
        "errors": causes,
        "limit_errors": limit_errors,
    }
    for outcome in ("accepted", "skipped", "invalid"):
        service.access_log.record_segment_messages(outcome, result[outcome])
    if errors:  # Segment's clients discard the response
        fields = {"count": len(errors), "first_error": causes[0]}
        log.warning("invalid Segment messages", extra={"fields": fields})
    return result


def _write_tracking(store: Store, tracking: Tracking) -> list[str]:
    """Return the limit errors. Events go first, because they create the items of shown lists."""
    limit_errors: list[str] = []
    if tracking.events:
        try:
            counts = store.events.write_batch(to_event_rows(tracking.events), stamp_undated=True)
            limit_errors += counts.limit_errors
        except LimitExceededError as error:
            limit_errors.append(str(error))
    if tracking.shown_lists:
        store.shown_lists.write_batch(tracking.shown_lists)
    return limit_errors
