"""Reads the ratings and events of all users, one range of user keys at a time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.storage.engine.transaction import Row, Transaction
from app.storage.interaction_columns import (
    EVENT_COLUMNS,
    RATING_COLUMNS,
    ROW_DTYPE,
    InteractionColumns,
)
from app.storage.projections.packed_history import RECORD_DTYPE
from app.storage.records import RATING_CODE
from app.storage.schema.tables import events, histories, ratings, users

CHUNK_ROWS = 250_000
USERS_PER_READ = 20_000


def is_in_range(user_key: sa.Column[int]) -> sa.ColumnElement[bool]:
    return user_key.between(sa.bindparam("first"), sa.bindparam("last"))


SELECT_RATINGS = sa.select(*RATING_COLUMNS).where(is_in_range(ratings.c.user_key))
_EVENTS = sa.select(*EVENT_COLUMNS, events.c.serial).where(is_in_range(events.c.user_key))
_EVENT_DTYPE = np.dtype([*ROW_DTYPE.descr, ("serial", "i8")])
_ROW_COUNTS = sa.select(users.c.key, users.c.ratings + users.c.events).order_by(users.c.key)
_LOG_TAILS = _ROW_COUNTS.add_columns(users.c.recent).where(is_in_range(users.c.key))
_SEGMENTS = histories.select().where(is_in_range(histories.c.user_key))


class UserKeyRange(NamedTuple):
    """An inclusive range of user keys."""

    first: int
    last: int

    def fetch_rows(self, tx: Transaction, query: sa.Select[*Row]) -> list[Row]:
        """Run a query that has the parameters `first` and `last`."""
        return tx.fetch_rows(query, first=self.first, last=self.last)


def iter_user_ranges(tx: Transaction) -> Iterator[UserKeyRange]:
    """Partition the users into consecutive ranges of about CHUNK_ROWS ratings and events."""
    last_key = 0
    while rows := tx.connection.execute(
        _ROW_COUNTS.where(users.c.key > last_key).limit(USERS_PER_READ)
    ).all():
        keys, row_counts = zip(*rows, strict=True)
        boundaries = np.flatnonzero(np.diff(np.cumsum(row_counts) // CHUNK_ROWS)) + 1
        for start, stop in pairwise([0, *boundaries.tolist(), len(keys)]):
            yield UserKeyRange(keys[start], keys[stop - 1])
        last_key = keys[-1]


def read_interactions(tx: Transaction, key_range: UserKeyRange) -> InteractionColumns:
    """Return the users' source rows, sorted by user, time and order of arrival."""
    return _sort_interactions(
        _to_columns(key_range.fetch_rows(tx, SELECT_RATINGS), key_range.fetch_rows(tx, _EVENTS))
    )


def read_packed_interactions(tx: Transaction, key_range: UserKeyRange) -> InteractionColumns:
    """Return `read_interactions` several times faster, with values rounded to single precision.

    A user's simultaneous events are in the order that lists see. Only a user whose packed history
    has tombstones or aggregates is read from the source tables.
    """
    segments: dict[int, bytes] = defaultdict(bytes)
    for user_key, _, segment in sorted(key_range.fetch_rows(tx, _SEGMENTS)):
        segments[user_key] += segment
    keys, row_counts, tails = zip(*key_range.fetch_rows(tx, _LOG_TAILS), strict=True)
    logs = [segments.get(key, b"") + (tail or b"") for key, tail in zip(keys, tails, strict=True)]
    record_counts = np.array([*map(len, logs)]) // RECORD_DTYPE.itemsize
    records, user_keys = np.frombuffer(b"".join(logs), RECORD_DTYPE), np.repeat(keys, record_counts)
    inexact_keys = np.union1d(
        np.compress(record_counts != row_counts, keys), user_keys[np.isnan(records["value"])]
    ).tolist()
    source = _to_columns(
        tx.fetch_rows(SELECT_RATINGS, {ratings.c.user_key: inexact_keys}, **key_range._asdict()),
        tx.fetch_rows(_EVENTS, {events.c.user_key: inexact_keys}, **key_range._asdict()),
    )
    packed = InteractionColumns(
        user_keys, records["item"], records["type"], records["value"], records["time"]
    ).filter_rows(~np.isin(user_keys, inexact_keys))
    return _sort_interactions(InteractionColumns.concatenate(packed, source))


def _to_columns(rating_rows: list[Row], event_rows: list[Row]) -> InteractionColumns:
    """Return the ratings, and then the events in each user's order of arrival."""
    event_records = np.array(event_rows, _EVENT_DTYPE)
    return InteractionColumns.concatenate(
        InteractionColumns.from_rows(rating_rows),
        InteractionColumns.from_records(event_records[event_records["serial"].argsort()]),
    )


def _sort_interactions(columns: InteractionColumns) -> InteractionColumns:
    """At equal times, ratings come first by item key, and events keep their order."""
    tiebreakers = np.where(columns.types == RATING_CODE, columns.item_keys, np.iinfo(np.int32).max)
    return columns.take_rows(np.lexsort((tiebreakers, columns.times, columns.user_keys)))
