"""Read all shown lists of a snapshot in bounded chunks, for training and export."""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from app.model.impression_log import ImpressionChunk
from app.numerics.types import Ints
from app.storage.engine.transaction import Transaction
from app.storage.impressions.packing import (
    LIST_COLUMNS,
    SELECT_LISTS,
    ShownList,
    to_words,
    unpack_entries,
)
from app.storage.records import ReportedList
from app.storage.schema.impression_tables import ANONYMOUS_KEY, shown_lists
from app.storage.schema.tables import items, users

LISTS_PER_READ = 20_000

_PRIMARY_KEY = LIST_COLUMNS[:3]
_REPORTED_COUNT = sa.select(sa.func.count()).where(~shown_lists.c.is_event)
_USER_IDS = sa.select(users.c.key, users.c.id)
_ITEM_IDS = sa.select(items.c.key, items.c.id).where(~items.c.deleted)


def iter_impression_chunks(tx: Transaction, rows_by_key: Ints) -> Iterator[ImpressionChunk]:
    """Yield the users' impressions, with rows as their items. A key whose row is -1 is skipped."""
    for lists in _scan_lists(tx, ANONYMOUS_KEY + 1):
        entries, list_indices = unpack_entries(to_words(row.entries for row in lists))
        entries.items[:] = rows_by_key[entries.items]
        np.minimum(entries.times, tx.timestamp, out=entries.times)
        if (is_known := entries.items >= 0).any():
            user_keys = np.array([row.user_key for row in lists])[list_indices[is_known]]
            yield ImpressionChunk(user_keys, entries.select_impressions(is_known))


def count_reported_lists(tx: Transaction) -> int:
    [(list_count,)] = tx.fetch_rows(_REPORTED_COUNT)
    return int(list_count)


def iter_reported_lists(tx: Transaction) -> Iterator[list[ReportedList]]:
    """Yield the lists that are not projections of events, without their deleted items."""
    item_ids: dict[int, str] = dict(tx.fetch_rows(_ITEM_IDS))
    for lists in _scan_lists(tx, ANONYMOUS_KEY):
        key_filter = {users.c.key: list({row.user_key for row in lists})}
        user_ids: dict[int, str] = dict(tx.fetch_rows(_USER_IDS, key_filter))
        yield [_to_reported_list(row, user_ids, item_ids) for row in lists if not row.is_event]


def _to_reported_list(
    row: ShownList, user_ids: dict[int, str], item_ids: dict[int, str]
) -> ReportedList:
    entries, _ = unpack_entries(to_words([row.entries]))
    pairs = zip(entries.items.tolist(), entries.positions.tolist(), strict=True)
    positions = {item_ids[key]: position for key, position in pairs if key in item_ids}
    user_id = user_ids.get(row.user_key)
    return ReportedList(
        user_id, [*positions], row.list_id, row.time, [*positions.values()], row.digest
    )


def _scan_lists(tx: Transaction, first_user_key: int) -> Iterator[list[ShownList]]:
    """Yield the lists in primary key order, about LISTS_PER_READ at a time.

    All lists of a user are in one chunk, but anonymous lists may span several.
    """
    execute, key = tx.connection.execute, sa.tuple_(*_PRIMARY_KEY)
    ordered = SELECT_LISTS.order_by(*_PRIMARY_KEY)
    is_next = shown_lists.c.user_key >= first_user_key
    while rows := [*map(ShownList._make, execute(ordered.where(is_next).limit(LISTS_PER_READ)))]:
        last = rows[-1]
        is_next = key > sa.tuple_(*(sa.literal(value, sa.BigInteger) for value in last[:3]))
        if last.user_key != ANONYMOUS_KEY:
            is_last_user = shown_lists.c.user_key == last.user_key
            rows += map(ShownList._make, execute(ordered.where(is_last_user, is_next)))
            is_next = shown_lists.c.user_key > last.user_key
        yield rows
