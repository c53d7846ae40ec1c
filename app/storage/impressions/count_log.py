"""Impression and click counts by item, hour, position and repeats, which workers follow.

A commit appends its signed deltas to `impression_deltas` under the next revision. Compaction later
sums them into `impression_counts`, where those of a deleted user or an expired list cancel. The
counts are the sum of both tables.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.model.data import HOUR
from app.model.impression_log import ImpressionDeltas, Impressions
from app.numerics.jit.kernels import kernel
from app.numerics.types import Ints
from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Row, Transaction, to_columns
from app.storage.impressions.packing import ENTRY_BYTES, MAX_POSITION, to_words, unpack_entries
from app.storage.schema.impression_tables import (
    impression_counts,
    impression_deltas,
    impression_totals,
)

# From the highest bits down, `key` is the hour (21 bits), item (31), position (8) and repeats (3).
DELTA_DTYPE = np.dtype([("key", "<i8"), ("impressions", "<i4"), ("clicks", "<i4")])
STEP_BYTES = 2**23  # of one compaction, and of one chunk of a full read

_HOUR_SHIFT, _ITEM_SHIFT, _POSITION_SHIFT = 42, 11, 3
_POSITION_BOUNDS = np.array([*range(14), 17, 25, 33, 49, 65, 101, MAX_POSITION + 1])
_POSITION_BUCKETS = np.repeat(
    (_POSITION_BOUNDS[:-1] + _POSITION_BOUNDS[1:] - 1) // 2, np.diff(_POSITION_BOUNDS)
)

IMPRESSION_REVISION = sa.select(impression_totals.c.revision).scalar_subquery()
_REVISION = sa.select(impression_totals.c.revision)
_TOTAL_COLUMNS = "revision", "lists", "impressions", "clicks"
_NEW_DELTAS = impression_deltas.select().where(impression_deltas.c.revision > sa.bindparam("last"))
_OLD_DELTAS = sa.select(impression_deltas.c.deltas).where(
    impression_deltas.c.revision <= sa.bindparam("last")
)
_OLD_SIZES = _OLD_DELTAS.with_only_columns(
    impression_deltas.c.revision, sa.func.length(impression_deltas.c.deltas)
)
_HAS_OLD_DELTAS = sa.select(_OLD_DELTAS.exists())
_HOURLY_DELTAS = sa.select(impression_counts.c.deltas)


class ImpressionCursor(NamedTuple):
    epoch: str
    revision: int


def record_lists(tx: Transaction, packed_lists: list[bytes], sign: int, *, has_user: bool) -> None:
    """Add stored lists to the transaction's pending change, or subtract them if `sign` is -1."""
    if not packed_lists:
        return
    change = tx.mark_impressions_changed()
    change.lists += sign * len(packed_lists)
    change.impressions += sign * (sum(map(len, packed_lists)) // ENTRY_BYTES - len(packed_lists))
    if has_user:
        (change.added if sign > 0 else change.removed).extend(packed_lists)


def append_impression_change(tx: Transaction) -> None:
    """Write the pending change, if any. It locks the totals, so call it just before the commit."""
    if (change := tx.impression_change) is None:
        return
    tx.impression_change = None
    entries, list_indices = unpack_entries(to_words(change.added + change.removed))
    keys, counts, click_count = _count_entries(entries, list_indices, len(change.added))
    deltas = _sum_by_key(keys, counts, keys.argsort()).tobytes()
    row = 1, int(bool(deltas)), change.lists, change.impressions, click_count
    tx.insert_rows(
        impression_totals, to_columns(("id", *_TOTAL_COLUMNS), [row]), add=_TOTAL_COLUMNS
    )
    if deltas:
        [(revision,)] = tx.fetch_rows(_REVISION)
        tx.insert_rows(impression_deltas, {"revision": [revision], "deltas": [deltas]})


def clear_counts(tx: Transaction) -> None:
    """Reset the counts and totals, for a rebuild. Needs `LockMode.EXCLUSIVE`."""
    tx.impression_change = None
    execute, revision = tx.connection.execute, impression_totals.c.revision
    execute(impression_deltas.delete())
    execute(impression_counts.delete())
    # A revision without deltas makes every worker reload its counts.
    next_revision = sa.case((revision > 0, revision + 1), else_=0)
    execute(
        impression_totals.update().values(revision=next_revision, lists=0, impressions=0, clicks=0)
    )


class ImpressionCountLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._select_cursor = sa.select(database.epoch, impression_totals.c.revision)

    def get_revision(self) -> int:
        [(revision,)] = self._database.fetch_rows(_REVISION)
        return int(revision)

    def read_all(self, consume: Callable[[ImpressionDeltas], object]) -> ImpressionCursor:
        """Pass all counts to `consume`, in chunks of about STEP_BYTES."""
        with self._database.begin_read() as tx:
            [(epoch, revision)] = tx.fetch_rows(self._select_cursor)
            for table in (impression_counts, impression_deltas):
                key, deltas = table.c
                sizes = tx.connection.execute(sa.select(key, sa.func.length(deltas)).order_by(key))
                remaining = [*map(tuple, sizes)]
                while remaining:
                    count = _count_step_rows(remaining)
                    in_step = key.between(remaining[0][0], remaining[count - 1][0])
                    parts = tx.connection.scalars(sa.select(deltas).where(in_step)).all()
                    consume(_decode_deltas(b"".join(parts)))
                    remaining = remaining[count:]
        return ImpressionCursor(str(epoch), revision)

    def read_since(self, revision: int) -> tuple[int, ImpressionDeltas] | None:
        """Return the latest revision, and the deltas of all commits after `revision`.

        Returns None if there are none, or if compaction or a rebuild has removed any.
        """
        return _parse_new_deltas(revision, self._database.fetch_rows(_NEW_DELTAS, last=revision))

    async def read_since_async(self, revision: int) -> tuple[int, ImpressionDeltas] | None:
        """As `read_since`, for the event loop. `revision` must be only a few commits behind."""
        rows = await self._database.fetch_rows_async(_NEW_DELTAS, last=revision)
        return _parse_new_deltas(revision, rows)

    def compact_deltas(self, last_revision: int) -> bool:
        """Sum up to STEP_BYTES of the deltas up to `last_revision`. Returns whether any remain."""
        if not self._database.fetch_rows(_HAS_OLD_DELTAS, last=last_revision)[0][0]:
            return False
        with self._database.begin_write(LockMode.STATE) as tx:  # excludes other compactions
            if not (sizes := sorted(tx.fetch_rows(_OLD_SIZES, last=last_revision))):
                return False
            count = _count_step_rows(sizes)
            rows = tx.delete_returning(_OLD_DELTAS, last=sizes[count - 1][0])
            deltas = _sum_deltas([packed for (packed,) in rows])
            key_filter = {impression_counts.c.hour: np.unique(_get_hours(deltas)).tolist()}
            rows = tx.delete_returning(_HOURLY_DELTAS, key_filter)
            sums = _sum_deltas([deltas.tobytes(), *(packed for (packed,) in rows)])
            hours, starts = np.unique(_get_hours(sums), return_index=True)
            parts = [part.tobytes() for part in np.split(sums, starts)[1:]]
            tx.insert_rows(impression_counts, {"hour": hours.tolist(), "deltas": parts})
            return count < len(sizes)


def _count_step_rows(sizes: list[Row]) -> int:
    """Return how many `(key, byte count)` rows fit in STEP_BYTES, but at least one."""
    return max(1, sum(total <= STEP_BYTES for total in accumulate(size for _, size in sizes)))


def _get_hours(deltas: np.ndarray) -> np.ndarray:
    hours: np.ndarray = deltas["key"] >> _HOUR_SHIFT
    return hours


def _sum_deltas(parts: list[bytes]) -> np.ndarray:
    """Return the nonzero sums of the deltas by key, sorted."""
    keys, counts = np.frombuffer(b"".join(parts), np.int64).reshape(-1, 2).T.copy()
    sums = _sum_by_key(keys, counts.view(np.int32).reshape(-1, 2), keys.argsort())
    return sums.view(DELTA_DTYPE)


@kernel
def _count_entries(
    entries: Impressions, list_indices: Ints, added_count: int
) -> tuple[Ints, Ints, int]:
    """Return each entry's key, its signed impression and click `[entry_count, 2]`, and all clicks.

    The lists from `added_count` on are subtracted. An entry that is not counted has zeros.
    """
    keys, counts = np.empty_like(list_indices), np.empty((len(list_indices), 2), np.int32)
    click_count = 0
    for index, list_index in enumerate(list_indices):
        keys[index] = (
            entries.times[index] // HOUR << _HOUR_SHIFT
            | np.int64(entries.items[index]) << _ITEM_SHIFT
            | _POSITION_BUCKETS[entries.positions[index]] << _POSITION_SHIFT
            | np.int64(entries.repeats[index])
        )
        sign = 1 if list_index < added_count else -1
        counts[index, 0] = sign * entries.is_counted[index]
        counts[index, 1] = counts[index, 0] * entries.is_clicked[index]
        click_count += sign * entries.is_clicked[index]
    return keys, counts, click_count


@kernel
def _sum_by_key(keys: Ints, counts: Ints, order: Ints) -> Ints:
    """Return the nonzero sums as the 8-byte words of DELTA_DTYPE. `order` sorts `keys`."""
    words, length = np.empty(2 * len(keys), np.int64), 0
    impression_count = click_count = 0
    for rank, index in enumerate(order):
        impression_count += counts[index, 0]
        click_count += counts[index, 1]
        if rank + 1 == len(order) or keys[order[rank + 1]] != keys[index]:
            words[length] = keys[index]
            words[length + 1] = click_count << 32 | impression_count & 2**32 - 1
            length += 2 if impression_count or click_count else 0
            impression_count = click_count = 0
    return words[:length]


def _parse_new_deltas(revision: int, rows: list[Row]) -> tuple[int, ImpressionDeltas] | None:
    if not rows or (latest := max(row[0] for row in rows)) != revision + len(rows):
        return None
    return latest, _decode_deltas(b"".join(packed for _, packed in rows))


def _decode_deltas(packed: bytes) -> ImpressionDeltas:
    deltas = np.frombuffer(packed, DELTA_DTYPE)
    keys = deltas["key"]
    return ImpressionDeltas(
        item_keys=keys >> _ITEM_SHIFT & 2**31 - 1,
        hours=_get_hours(deltas),
        positions=keys >> _POSITION_SHIFT & MAX_POSITION,
        repeats=keys & 2**_POSITION_SHIFT - 1,
        impression_counts=deltas["impressions"].astype(np.int64),
        click_counts=deltas["clicks"].astype(np.int64),
    )
