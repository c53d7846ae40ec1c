"""A packed copy of each user's ratings and events, which list requests read.

Reading the source rows costs about a microsecond each, which is too slow for a list. The copy is
an append-only log of fixed-size records. Its tail is in `users.recent` and the rest is in a few
segments of `histories`, so a write rewrites few bytes however long the history is. A deletion
appends a tombstone record, which stays until the log is compacted.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import sqlalchemy as sa

from app.storage.engine.transaction import Transaction, to_columns
from app.storage.event_types import mark_effective
from app.storage.interaction_columns import InteractionColumns, mark_run_starts
from app.storage.projections.counted_events import Roles
from app.storage.projections.merge_policy import find_merge_start
from app.storage.records import RATING_CODE
from app.storage.schema.tables import histories

# A NaN value is a tombstone, which deletes the earlier records of the same item and type.
RECORD_DTYPE = np.dtype([("time", "<i8"), ("item", "<i4"), ("value", "<f4"), ("type", "<i2")])
MAX_RECENT_BYTES = 48 * RECORD_DTYPE.itemsize  # the capacity of `users.recent`
MIN_SEGMENT_BYTES = 192 * RECORD_DTYPE.itemsize
EXACT_EVENT_COUNT = 4096  # a user's older events are aggregated by item and type

_MAX_ITEM_KEY = np.int32(2**31 - 1)
_PRIMARY_KEY = histories.c.user_key, histories.c.position
_SEGMENT_SIZES = sa.select(*_PRIMARY_KEY, sa.func.length(histories.c.entries))
_SEGMENTS = histories.select()


def pack_interactions(interactions: InteractionColumns) -> bytes:
    records = np.empty(interactions.row_count, RECORD_DTYPE)
    records["time"], records["item"] = interactions.times, interactions.item_keys
    records["value"], records["type"] = interactions.values, interactions.types
    return records.tobytes()


def unpack_history(packed: bytes, roles: Roles) -> np.ndarray:
    """Return the records of a complete log that no tombstone deletes, oldest first.

    At equal times, ratings come first by item key, and then events in order of arrival. Old
    events are aggregated, so that the result does not depend on when the log was last compacted.
    """
    records = np.frombuffer(packed, RECORD_DTYPE)
    tiebreakers = np.where(records["type"] == RATING_CODE, records["item"], _MAX_ITEM_KEY)
    order = np.lexsort((tiebreakers, records["time"]))
    [tombstones] = np.isnan(records["value"]).nonzero()
    if len(tombstones):
        keys = _compute_record_keys(records)
        tombstones = tombstones[keys[tombstones].argsort(kind="stable")]
        last_tombstone = tombstones[keys[tombstones].searchsorted(keys, "right") - 1]
        is_live = (keys[last_tombstone] != keys) | (last_tombstone < np.arange(len(records)))
        order = order[is_live[order]]
    records = records.take(order)
    return records if len(records) <= EXACT_EVENT_COUNT else _aggregate_old_events(records, roles)


def append_segments(tx: Transaction, new_segments: Mapping[int, bytes], roles: Roles) -> None:
    """Append one segment to each user's log, by user key, merging it with older segments."""
    stored_sizes: dict[int, dict[int, int]] = defaultdict(dict)
    rows = tx.fetch_rows(_SEGMENT_SIZES, {histories.c.user_key: list(new_segments)})
    for user_key, position, size in sorted(rows):
        stored_sizes[user_key][position] = size

    merge_starts, merged_keys = {}, []
    for user_key, packed in new_segments.items():
        sizes = stored_sizes[user_key]
        start = find_merge_start([*sizes.values(), len(packed)], min_size=MIN_SEGMENT_BYTES)
        merge_starts[user_key] = start
        merged_keys += [(user_key, position) for position in list(sizes)[start:]]

    old_segments: dict[int, list[bytes]] = defaultdict(list)
    rows = tx.delete_returning(_SEGMENTS, to_columns(_PRIMARY_KEY, merged_keys))
    for user_key, _, packed in sorted(rows):
        old_segments[user_key].append(packed)

    new_rows = []
    for user_key, position in merge_starts.items():
        packed = b"".join([*old_segments[user_key], new_segments[user_key]])
        if position == 0 and len(packed) > 2 * MIN_SEGMENT_BYTES:
            packed = unpack_history(packed, roles).tobytes()  # compaction
        new_rows.append((user_key, position, packed))
    tx.insert_rows(histories, to_columns(histories.c.keys(), new_rows))


def _aggregate_old_events(records: np.ndarray, roles: Roles) -> np.ndarray:
    """Sum the values of all but the latest EXACT_EVENT_COUNT events by item and type.

    An aggregate has the latest time of its events. Cancelled events are aggregated separately, so
    `mark_effective` selects the same total values.
    """
    [event_indices] = (records["type"] != RATING_CODE).nonzero()
    if len(old := event_indices[:-EXACT_EVENT_COUNT]):
        is_effective = mark_effective(records["item"], records["time"], roles[records["type"]])
        keys = 2 * _compute_record_keys(records) + is_effective
        old = old[keys[old].argsort(kind="stable")][::-1]  # each key's latest event comes first
        is_latest = mark_run_starts(keys[old])
        sums = np.add.reduceat(records["value"][old], np.flatnonzero(is_latest))
        records["value"][old[is_latest]] = sums
        records = np.delete(records, old[~is_latest])
    return records


def _compute_record_keys(records: np.ndarray) -> np.ndarray:
    """Return each record's item and type as one integer."""
    keys: np.ndarray = (records["item"].astype(np.int64) << 16) + records["type"]
    return keys
