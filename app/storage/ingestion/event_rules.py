"""Event deduplication. HTTP requests and file imports both follow these rules.

- An event that has an id is stored once for each item and type, as the lines of an order are.
- Otherwise its user, item, type and stated time identify it. Rows of one batch that have the same
  identity become one event, whose value and revenue are their sums.
- An event that has neither an id nor a time is always new if it gets a timestamp on arrival. If it
  stays undated, as in a file, only the occurrences beyond those already stored are new, which makes
  importing a file idempotent.
- The same goes for every row of an export that has no id, because a store may hold events that
  have one identity, as after a merge of two users.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from app.field_types import MAX_MAGNITUDE
from app.model.data import HOUR, UNDATED
from app.numerics.types import Ints, Mask
from app.storage.engine.transaction import Row, Transaction
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.ingestion.user_limit import (
    OVER_LIMIT,
    count_free_rows,
    count_preceding_repeats,
    mark_over_limit,
)
from app.storage.interaction_columns import (
    CREATED,
    UNCHANGED,
    UPDATED,
    InteractionColumns,
    mark_run_starts,
)
from app.storage.projections.counted_events import find_stored_pairs
from app.storage.records import INTERACTION_CODE
from app.storage.schema.tables import events

MAX_CLOCK_SKEW = HOUR // 60  # a stored time that is further ahead came from a faulty clock
RETRY_WINDOW = HOUR  # for an undated `rating: null` row

_USER_ITEM_TYPE = events.c["user_key", "item_key", "type"]
_IDENTITY = *_USER_ITEM_TYPE, events.c.stated_time
_STORED_IDENTITIES = sa.select(*_IDENTITY)
_STORED_EVENTS = sa.select(*_USER_ITEM_TYPE, sa.func.coalesce(events.c.value, 1.0), events.c.time)
_STORED_UNDATED = _STORED_EVENTS.where(events.c.stated_time == UNDATED)
_STORED_WITHOUT_ID = _STORED_EVENTS.where(events.c.id.is_(None))
_STORED_IDS = sa.select(*events.c["id", "item_key", "type"])
_STORED_NULL_RATINGS = sa.select(events.c.user_key, events.c.item_key).where(
    events.c.type == INTERACTION_CODE,
    events.c.stated_time >= sa.bindparam("first"),
    events.c.time.between(sa.bindparam("first"), sa.bindparam("last")),
)


class EventDetails(NamedTuple):
    """The fields of `EventRows` that `InteractionColumns` lacks."""

    ids: Sequence[str | None] | None = None
    list_ids: Sequence[str | None] | None = None
    revenues: NDArray[np.float64] | None = None
    is_export: bool = False


def write_events(
    tx: Transaction,
    locked: LockedUsers,
    batch: InteractionColumns,
    details: EventDetails,
    *,
    stamp_undated: bool,
) -> Ints:
    """Insert the new events of `batch`, and return each row's outcome: `[row_count]`."""
    positions = np.lexsort((batch.times, batch.types, batch.pair_keys))
    outcomes = np.full(batch.row_count, CREATED)
    has_no_id = np.ones(batch.row_count, np.bool_)
    if details.ids:
        outcomes[_find_duplicate_ids(tx, batch, details.ids)[positions]] = UNCHANGED
        has_no_id = np.array([event_id is None for event_id in details.ids])[positions]
    batch = batch.take_rows(positions)  # in primary key order
    revenues = None if details.revenues is None else details.revenues[positions]
    is_dated = batch.times != UNDATED
    if details.is_export:
        _deduplicate_repeats(tx, locked, batch, has_no_id, outcomes, _STORED_WITHOUT_ID)
    else:
        if len(indices := (has_no_id & is_dated).nonzero()[0]):
            _deduplicate_dated(tx, locked, batch, revenues, indices, outcomes)
        if not stamp_undated:
            mask = has_no_id & ~is_dated
            _deduplicate_repeats(tx, locked, batch, mask, outcomes, _STORED_UNDATED)
    if batch.row_count > min(count_free_rows(locked).tolist(), default=batch.row_count):
        _reject_over_limit(locked, batch, positions, has_no_id, outcomes)

    [new_indices] = (outcomes == CREATED).nonzero()
    new, new_positions = batch.take_rows(new_indices), positions[new_indices]
    is_dated = is_dated[new_indices]
    times = new.times.copy()
    [stamped] = ((times > tx.timestamp) | (~is_dated & stamp_undated)).nonzero()
    # A pair's events get timestamps one microsecond apart, because their order has a meaning.
    if len(stamped) > 1:
        pair_keys = new.pair_keys[stamped]
        stamped = stamped[np.lexsort((new_positions[stamped], times[stamped], pair_keys))]
        times[stamped] = tx.timestamp + count_preceding_repeats(pair_keys)
    else:
        times[stamped] = tx.timestamp
    stated_times = np.where(is_dated, new.times, times)
    user_indices = locked.get_indices(new.user_keys)
    arrays = {
        "user_key": new.user_keys,
        "item_key": new.item_keys,
        "type": new.types,
        "stated_time": stated_times,
        "serial": locked.max_serials[user_indices] + new_positions + 1,
        "time": times,
    }
    columns = {name: array.tolist() for name, array in arrays.items()}
    new_revenues = None if revenues is None else revenues[new_indices]
    for name, amounts in (("value", new.values), ("revenue", new_revenues)):
        if amounts is not None and np.count_nonzero(is_null := np.isnan(amounts)) < len(amounts):
            columns[name] = np.where(is_null, np.array(None), amounts).tolist()
    for name, column in (("id", details.ids), ("list_id", details.list_ids)):
        if column:
            columns[name] = [column[position] for position in new_positions.tolist()]
    stored_pair_keys = find_stored_pairs(tx, locked.bounds, new)
    tx.insert_rows(events, columns)

    np.maximum.at(locked.max_stated_times, user_indices, stated_times)
    locked.max_serials[user_indices] += batch.row_count
    new.values[np.isnan(new.values)] = 1
    new = in_arrival_order = new._replace(times=times)
    if new.row_count > 1:
        in_arrival_order = new.take_rows((new.user_keys << 32 | new_positions).argsort())
    locked.apply_changes(added=in_arrival_order, stored_pair_keys=stored_pair_keys)
    if new.row_count:
        locked.apply_to_impressions(new, columns.get("list_id"))
    outcomes[positions] = outcomes.copy()
    return outcomes


def write_null_ratings(
    tx: Transaction, locked: LockedUsers, batch: InteractionColumns, *, stamp_undated: bool
) -> Ints:
    """Store `rating: null` rows as `interaction` events, and return each row's outcome.

    An undated row is a retry if its user and item have such an event within RETRY_WINDOW or,
    without `stamp_undated`, at any time.
    """
    user_keys, item_keys = batch.user_keys, batch.item_keys
    identities = zip(user_keys.tolist(), item_keys.tolist(), batch.times.tolist(), strict=True)
    last_indices = {identity: index for index, identity in enumerate(identities)}
    has_null_ratings = locked.null_rating_counts[locked.get_indices(user_keys)] > 0
    may_be_retry = (batch.times == UNDATED) & has_null_ratings
    key_filter = {
        events.c.user_key: user_keys[may_be_retry].tolist(),
        events.c.item_key: item_keys[may_be_retry].tolist(),
    }
    first = tx.timestamp - RETRY_WINDOW if stamp_undated else UNDATED
    last = tx.timestamp + MAX_CLOCK_SKEW
    stored_pairs = tx.fetch_rows(_STORED_NULL_RATINGS, key_filter, first=first, last=last)
    for user_key, item_key in stored_pairs:
        last_indices.pop((user_key, item_key, UNDATED), None)
    indices = np.array([*last_indices.values()], np.int64)
    outcomes = np.full(batch.row_count, UNCHANGED)
    new = batch.take_rows(indices)
    outcomes[indices] = write_events(tx, locked, new, EventDetails(), stamp_undated=stamp_undated)
    return outcomes


def _find_duplicate_ids(
    tx: Transaction, batch: InteractionColumns, event_ids: Sequence[str | None]
) -> Mask:
    """Mark the rows whose id, item and type are stored, or occur earlier in the batch."""
    seen = set(tx.fetch_rows(_STORED_IDS, {events.c.id: [*filter(None, event_ids)]}))
    identities = zip(event_ids, batch.item_keys.tolist(), batch.types.tolist(), strict=True)
    is_duplicate = np.zeros(len(event_ids), np.bool_)
    for index, identity in enumerate(identities):
        if identity in seen:
            is_duplicate[index] = True
        elif identity[0] is not None:
            seen.add(identity)
    return is_duplicate


def _deduplicate_dated(
    tx: Transaction,
    locked: LockedUsers,
    batch: InteractionColumns,
    revenues: NDArray[np.float64] | None,
    indices: Ints,
    outcomes: Ints,
) -> None:
    """Deduplicate the sorted rows at `indices`. Updates `outcomes`, `revenues` and the values."""
    dated = batch.take_rows(indices)
    is_first = mark_run_starts(dated.pair_keys, dated.types, dated.times)
    distinct = dated.filter_rows(is_first)
    if distinct.row_count < dated.row_count:
        outcomes[indices[~is_first]] = UPDATED
        [starts] = is_first.nonzero()
        has_repeats = np.diff(starts, append=len(indices)) > 1
        for amounts, default in ((batch.values, 1), (revenues, np.nan)):
            if amounts is not None:
                sums = _sum_runs(np.nan_to_num(amounts[indices], nan=default), starts)
                amounts[indices[starts[has_repeats]]] = sums[has_repeats]

    # An event that is later than all of its user's stored events needs no lookup.
    max_stated_times = locked.max_stated_times[locked.get_indices(distinct.user_keys)]
    [candidates] = (distinct.times <= max_stated_times).nonzero()
    arrays = distinct.user_keys, distinct.item_keys, distinct.types, distinct.times
    columns = [array[candidates].tolist() for array in arrays]
    key_filter = dict(zip(_IDENTITY, columns, strict=True))
    if stored := set(tx.fetch_rows(_STORED_IDENTITIES, key_filter)):
        is_retry = np.zeros(distinct.row_count, np.bool_)
        is_retry[candidates] = [identity in stored for identity in zip(*columns, strict=True)]
        outcomes[indices[is_retry[is_first.cumsum() - 1]]] = UNCHANGED


def _sum_runs(amounts: NDArray[np.float64], starts: Ints) -> NDArray[np.float64]:
    """Sum each run's numbers. A run that has only NaN gives NaN."""
    sums: NDArray[np.float64] = np.add.reduceat(np.nan_to_num(amounts), starts)
    sums[np.logical_and.reduceat(np.isnan(amounts), starts)] = np.nan
    return sums.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)  # or the store's export would not import


def _deduplicate_repeats(
    tx: Transaction,
    locked: LockedUsers,
    batch: InteractionColumns,
    mask: Mask,
    outcomes: Ints,
    stored_query: sa.Select[*Row],
) -> None:
    """Mark one row of `mask` as UNCHANGED for each equal event that `stored_query` selects."""
    [indices] = mask.nonzero()
    indices = indices[locked.event_counts[locked.get_indices(batch.user_keys[indices])] > 0]
    rows = batch.take_rows(indices)
    columns = [array.tolist() for array in (rows.user_keys, rows.item_keys, rows.types)]
    key_filter = dict(zip(_USER_ITEM_TYPE, columns, strict=True))
    stored_counts = Counter(tx.fetch_rows(stored_query, key_filter))
    columns += np.nan_to_num(rows.values, nan=1).tolist(), rows.times.tolist()
    for index, row in zip(indices.tolist(), zip(*columns, strict=True), strict=True):
        if stored_counts[row]:
            stored_counts[row] -= 1
            outcomes[index] = UNCHANGED


def _reject_over_limit(
    locked: LockedUsers, batch: InteractionColumns, positions: Ints, has_no_id: Mask, outcomes: Ints
) -> None:
    """Mark the last new rows of each user as OVER_LIMIT, with the rows that were added to them."""
    [new] = (outcomes == CREATED).nonzero()
    new = new[positions[new].argsort()]
    outcomes[new[mark_over_limit(locked, batch.user_keys[new])]] = OVER_LIMIT
    [indices] = has_no_id.nonzero()
    run_starts = np.maximum.accumulate(np.where(outcomes[indices] == UPDATED, 0, indices))
    outcomes[indices[outcomes[run_starts] == OVER_LIMIT]] = OVER_LIMIT
