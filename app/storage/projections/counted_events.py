"""Which interactions are in the counts, and how a write changes them.

A user counts once for an item, a type and a UTC day: at the earliest time and with the largest
value of that day's effective events. The counts are therefore a sum over user and item pairs, and
a write changes them by the contribution of its pairs after it, minus their contribution before it.
"""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from app.event_roles import NEUTRAL_ROLES, ROLES, Role
from app.model.data import HOUR, UNDATED
from app.numerics.types import Ints, Mask
from app.storage.engine.transaction import Row, Transaction
from app.storage.event_types import mark_effective
from app.storage.interaction_columns import (
    EVENT_COLUMNS,
    NO_INTERACTIONS,
    InteractionColumns,
    mark_run_starts,
    match_pair_key,
)
from app.storage.records import RATING_CODE
from app.storage.schema.tables import event_types, events, users

DAY = 24 * HOUR
# An event's `time` can exceed its indexed `stated_time` by a microsecond per row of its batch.
MAX_TIME_EXCESS = 10_000_000
# From this many events on, a user's lookups are narrowed first, at the cost of another query.
HEAVY_USER_EVENT_COUNT = 500
# From this many rows on, one cheap query first finds the pairs that need the other lookups.
MIN_PREFILTER_ROWS = 100

type Roles = NDArray[np.int8]  # by type code

_NEUTRAL = frozenset(ROLES[role] for role in NEUTRAL_ROLES)
_ONE = sa.literal_column("1", sa.Integer)  # a generic plan would not see a bound limit
_PAIR_COLUMNS = tuple(events.c["user_key", "item_key", "stated_time", "serial"])
_PROBE_COLUMNS = *_PAIR_COLUMNS, *events.c["type", "time", "value"], users.c.key


class EventBounds(NamedTuple):
    """The users' events before a change, as arrays `[user_count]` in key order."""

    user_keys: Ints
    event_counts: Ints
    max_stated_times: Ints
    max_serials: Ints  # the events that the change adds have higher serials
    stored_pair_keys: Ints | None = None  # the changed pairs that may have had events, if known

    def mark_related(self, changed: InteractionColumns, first_times: Ints) -> Mask:
        """Mark the events whose pair may have had other events from `first_times` on."""
        indices = self.user_keys.searchsorted(changed.user_keys)
        is_related: Mask = (
            (self.event_counts[indices] > 0)
            & (first_times <= self.max_stated_times[indices])
            & (changed.types != RATING_CODE)
        )
        if self.stored_pair_keys is not None:
            is_related &= np.isin(changed.pair_keys, self.stored_pair_keys)
        return is_related


def find_stored_pairs(tx: Transaction, bounds: EventBounds, new: InteractionColumns) -> Ints | None:
    """Return `stored_pair_keys` for events that are not inserted yet, or None for a few."""
    if new.row_count < MIN_PREFILTER_ROWS:
        return None
    has_events = bounds.event_counts[bounds.user_keys.searchsorted(new.user_keys)] > 0
    pairs = {events.c.user_key: new.pair_keys[has_events].tolist()}
    return np.array(tx.fetch_joined(_build_stored_pairs_query, pairs), np.int64).ravel()


def select_counted(interactions: InteractionColumns, roles: Roles) -> InteractionColumns:
    """Return one row for each user, item, type and day that has an effective interaction."""
    if not interactions.row_count:
        return interactions
    row_roles = roles[interactions.types]
    effective = interactions
    if not _NEUTRAL.isdisjoint(row_roles.tobytes()):
        is_effective = mark_effective(interactions.pair_keys, interactions.times, row_roles)
        effective = interactions.take_rows(is_effective)
    if effective.row_count < 2:
        return effective
    pair_keys, types, times = effective.pair_keys, effective.types, effective.times
    order = np.lexsort((times, types, pair_keys))
    [starts] = mark_run_starts(pair_keys[order], types[order], times[order] // DAY).nonzero()
    max_values = np.maximum.reduceat(effective.values[order], starts)
    return effective.take_rows(order[starts])._replace(values=max_values)


def compute_counted_change(
    tx: Transaction,
    roles: Roles,
    bounds: EventBounds,
    added: InteractionColumns,
    removed: InteractionColumns,
) -> tuple[InteractionColumns, InteractionColumns]:
    """Return the counted interactions before and after a change that is already in the tables.

    Both omit most of the interactions that the change does not affect.
    """
    has_neutral = not _NEUTRAL.isdisjoint(roles[added.types].tobytes())
    if has_neutral:
        added = added.filter_rows(roles[added.types] != Role.IMPRESSION)
    changed = InteractionColumns.concatenate(added, removed) if removed.row_count else added
    # A change depends on its day's events and on later ones, which may cancel it.
    first_times = _compute_day_starts(changed.times)
    if has_neutral or removed.row_count:
        first_times[roles[changed.types] == Role.UNDO] = UNDATED
    if not removed.row_count and max(bounds.event_counts.tolist()) >= HEAVY_USER_EVENT_COUNT:
        changed, first_times = _narrow_heavy_lookups(tx, roles, bounds, added, first_times)
        added = changed
    retained = _fetch_related_events(tx, bounds, changed, first_times)
    if retained.row_count:
        removed = InteractionColumns.concatenate(retained, removed)
        added = InteractionColumns.concatenate(retained, added)
    return select_counted(removed, roles), select_counted(added, roles)


def _fetch_related_events(
    tx: Transaction, bounds: EventBounds, changed: InteractionColumns, first_times: Ints
) -> InteractionColumns:
    """Return at least the unchanged events of each changed event's pair, from its first time on."""
    first_times = np.maximum(first_times, UNDATED + MAX_TIME_EXCESS) - MAX_TIME_EXCESS
    [indices] = bounds.mark_related(changed, first_times).nonzero()
    if not len(indices):
        return NO_INTERACTIONS
    if len(indices) > 1:  # keep each pair's earliest
        pair_keys = changed.pair_keys
        indices = indices[np.lexsort((first_times[indices], pair_keys[indices]))]
        indices = indices[mark_run_starts(pair_keys[indices])]
    max_serials = bounds.max_serials[bounds.user_keys.searchsorted(changed.user_keys)]
    arrays = changed.user_keys, changed.item_keys, first_times, max_serials
    columns = dict(zip(_PAIR_COLUMNS, (array[indices].tolist() for array in arrays), strict=True))
    rows = tx.fetch_joined(_build_related_query, columns)
    return InteractionColumns.from_rows(rows) if rows else NO_INTERACTIONS


def _narrow_heavy_lookups(
    tx: Transaction, roles: Roles, bounds: EventBounds, added: InteractionColumns, first_times: Ints
) -> tuple[InteractionColumns, Ints]:
    """Return `added` without repeats, and its `first_times` raised to skip cancelled events.

    A repeat follows a stored event of the same day and type with at least its value, and its pair
    has no undo event from that day on. Thus a client that loops does not reread its whole day.
    """
    user_indices, added_roles = bounds.user_keys.searchsorted(added.user_keys), roles[added.types]
    is_heavy = bounds.event_counts[user_indices] >= HEAVY_USER_EVENT_COUNT
    [indices] = (is_heavy & bounds.mark_related(added, first_times)).nonzero()
    if not len(indices):
        return added, first_times
    max_serials = bounds.max_serials[user_indices]
    arrays = *added[:2], first_times, max_serials, added.types, added.times, added.values
    values = *(array[indices].tolist() for array in arrays), indices.tolist()
    columns = dict(zip(_PROBE_COLUMNS, values, strict=True))
    rows = np.array(tx.fetch_joined(_build_probe_query, columns), np.int64)
    indices, has_earlier_event, max_undo_stated_times, stored_undo_times = rows.T
    added_roles, day_starts = added_roles[indices], first_times[indices]

    is_repeat = np.zeros(added.row_count, np.bool_)
    is_repeat[indices] = (
        (has_earlier_event > 0)
        & (added_roles != Role.UNDO)
        & (max_undo_stated_times + MAX_TIME_EXCESS < day_starts)
    )
    first_times[indices] = np.where(
        added_roles == Role.CONVERSION, day_starts, np.maximum(day_starts, stored_undo_times)
    )
    return added.filter_rows(~is_repeat), first_times[~is_repeat]


def _compute_day_starts(times: Ints) -> Ints:
    day_starts: Ints = times - times % DAY * (times != UNDATED)
    return day_starts


def _build_stored_pairs_query(pairs: sa.Subquery) -> sa.Select[*Row]:
    [pair_key] = pairs.c
    return sa.select(pair_key).where(sa.exists().where(match_pair_key(events, pair_key)))


def _build_related_query(pairs: sa.Subquery) -> sa.Select[*Row]:
    user_key, item_key, first_time, max_serial = pairs.c
    is_related = sa.and_(
        events.c.user_key == user_key,
        events.c.item_key == item_key,
        events.c.stated_time >= first_time,
        events.c.serial <= max_serial,
    )
    return sa.select(*EVENT_COLUMNS).select_from(pairs.join(events, is_related))


def _build_probe_query(added: sa.Subquery) -> sa.Select[*Row]:
    user_key, item_key, day_start, max_serial, type_code, time, value, index = added.c
    same_pair = events.c.user_key == user_key, events.c.item_key == item_key
    earlier_event = sa.select(events.c.serial).where(
        *same_pair,
        events.c.type == type_code,
        events.c.stated_time.between(day_start, time),
        events.c.time.between(day_start, time),
        events.c.serial <= max_serial,
        sa.func.coalesce(events.c.value, 1.0) >= value,
    )
    same_undo_type = *same_pair, events.c.type == event_types.c.code
    max_undo_stated_time = sa.select(events.c.stated_time).where(*same_undo_type)
    stored_undo_time = sa.select(events.c.time).where(
        *same_undo_type, events.c.serial <= max_serial
    )

    # Scalar subqueries, which neither database turns into a join that scans the whole pair.
    def select_latest(query: sa.Select[int]) -> sa.ColumnElement[int]:
        query = query.order_by(events.c.stated_time.desc()).limit(_ONE).correlate_except(events)
        latest = sa.select(sa.func.max(query.scalar_subquery())).select_from(event_types)
        latest = latest.where(event_types.c.role == "undo")
        return sa.func.coalesce(latest.scalar_subquery(), sa.literal(UNDATED, sa.BigInteger))

    return sa.select(
        index,
        earlier_event.limit(_ONE).scalar_subquery().is_not(None),
        select_latest(max_undo_stated_time),
        select_latest(stored_undo_time),
    )
