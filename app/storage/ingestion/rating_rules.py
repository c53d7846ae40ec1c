"""Conflict resolution for ratings. HTTP requests and file imports both follow these rules.

For each user and item, the rating with the latest time wins, and the last to arrive wins a tie.
A time in the future is clamped to the time of arrival.
"""

import numpy as np
import sqlalchemy as sa

from app.model.data import UNDATED
from app.numerics.types import Ints
from app.storage.engine.transaction import Row, Transaction
from app.storage.ingestion.event_rules import MAX_CLOCK_SKEW, write_null_ratings
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.ingestion.user_limit import OVER_LIMIT, mark_over_limit
from app.storage.interaction_columns import (
    CREATED,
    RATING_COLUMNS,
    UNCHANGED,
    UPDATED,
    InteractionColumns,
    mark_run_starts,
    match_pair_key,
)
from app.storage.records import RATING_CODE
from app.storage.schema.tables import ratings


def write_ratings(
    tx: Transaction, locked: LockedUsers, batch: InteractionColumns, *, stamp_undated: bool
) -> Ints:
    """Store ratings and `rating: null` rows, and return each row's outcome: `[row_count]`."""
    outcomes = np.empty(batch.row_count, np.int64)
    is_rating = batch.types == RATING_CODE
    for mask, write in ((is_rating, _upsert_ratings), (~is_rating, write_null_ratings)):
        if np.count_nonzero(mask):
            outcomes[mask] = write(tx, locked, batch.filter_rows(mask), stamp_undated=stamp_undated)
    return outcomes


def _upsert_ratings(
    tx: Transaction, locked: LockedUsers, batch: InteractionColumns, *, stamp_undated: bool
) -> Ints:
    now, pair_keys = tx.timestamp, batch.pair_keys
    times = np.minimum(batch.times, now)
    if stamp_undated:
        times[times == UNDATED] = now
    # In descending order, each pair's winner within the batch starts its run.
    order = np.lexsort((times, pair_keys))[::-1]
    winners = order[mark_run_starts(pair_keys[order])][::-1]
    new = batch._replace(times=times).take_rows(winners)

    outcomes = np.full(batch.row_count, UNCHANGED)
    outcomes[winners] = CREATED
    old = _fetch_stored_ratings(tx, locked, new)
    if old.row_count:
        conflicts = winners[pair_keys[winners].searchsorted(old.pair_keys)]  # aligned with `old`
        stated_times, new_times = batch.times[conflicts], times[conflicts]
        is_from_fast_clock = old.times > now + MAX_CLOCK_SKEW
        replaces = (new_times >= old.times) | (new_times == now) | is_from_fast_clock
        may_be_retry = (stated_times == UNDATED) | (stated_times > now) | (new_times == old.times)
        replaces &= ~(may_be_retry & (batch.values[conflicts] == old.values))
        outcomes[conflicts] = np.where(replaces, UPDATED, UNCHANGED)
        new, old = new.take_rows(outcomes[winners] != UNCHANGED), old.take_rows(replaces)
    created = winners[outcomes[winners] == CREATED]
    if len(rejected := created[mark_over_limit(locked, batch.user_keys[created])]):
        outcomes[rejected] = OVER_LIMIT
        new = new.take_rows(~np.isin(new.pair_keys, pair_keys[rejected]))
    columns = {
        "user_key": new.user_keys.tolist(),
        "item_key": new.item_keys.tolist(),
        "rating": new.values.tolist(),
        "time": new.times.tolist(),
    }
    tx.insert_rows(ratings, columns, replace=("rating", "time") if old.row_count else ())
    locked.apply_changes(added=new, removed=old)
    return outcomes


def _fetch_stored_ratings(
    tx: Transaction, locked: LockedUsers, batch: InteractionColumns
) -> InteractionColumns:
    """Return the stored ratings of the user and item pairs in `batch`."""
    has_ratings = locked.rating_counts[locked.get_indices(batch.user_keys)] > 0
    pairs = {ratings.c.user_key: batch.pair_keys[has_ratings].tolist()}
    return InteractionColumns.from_rows(tx.fetch_joined(_build_stored_query, pairs))


def _build_stored_query(pairs: sa.Subquery) -> sa.Select[*Row]:
    is_pair = match_pair_key(ratings, *pairs.c)
    return sa.select(*RATING_COLUMNS).select_from(pairs.join(ratings, is_pair))
