"""Converts validated records to the columns that storage takes."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.api.schemas.events import NewEvent
from app.storage import UNDATED, EventRows


def extract_timestamps(records: Sequence[Mapping[str, Any]]) -> NDArray[np.int64]:
    """Return Unix microseconds `[record_count]`, with UNDATED where a record has no timestamp."""
    microseconds = np.rint(_extract_numbers(records, "timestamp") * 1e6)
    return np.where(np.isnan(microseconds), UNDATED, microseconds).astype(np.int64)


def _extract_numbers(records: Sequence[Mapping[str, Any]], field: str) -> NDArray[np.float64]:
    """Return `[record_count]`, with NaN for None. NumPy's own conversion of None is slow."""
    numbers = [nan if (number := record.get(field)) is None else number for record in records]
    return np.fromiter(numbers, np.float64, len(numbers))


def to_event_rows(events: list[NewEvent]) -> EventRows:
    fields = set[str]().union(*events)  # most batches omit most of the optional fields
    return EventRows(
        [event["user_id"] for event in events],
        [event["item_id"] for event in events],
        [event["type"] for event in events],
        _extract_numbers(events, "value") if "value" in fields else np.full(len(events), nan),
        extract_timestamps(events),
        [event.get("id") for event in events] if "id" in fields else None,
        [event.get("list_id") for event in events] if "list_id" in fields else None,
        _extract_numbers(events, "revenue") if "revenue" in fields else None,
    )
