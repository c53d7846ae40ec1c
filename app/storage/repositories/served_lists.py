"""Counts of the lists that scenarios have served. A user is stored only as a keyed hash."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from app.storage.engine.database import Database
from app.storage.engine.transaction import Row, Transaction, to_columns
from app.storage.ingestion.retired_users import fetch_retirements
from app.storage.repositories.buckets import inherit_buckets
from app.storage.repositories.list_ids import ListIdPrefix, hash_user_id
from app.storage.schema.scenario_tables import comparisons, impression_writers, impressions
from app.storage.schema.tables import state

RETENTION_DAYS = 90
MAX_ROWS = 10_000_000
PRUNE_BATCH_SIZE = 20_000
MICROSECONDS_PER_DAY = 86_400 * 10**6

# The list id's prefix, the user's id, and `time.monotonic()` when the list was served.
type ServedList = tuple[str, str | None, float]

_SECRET = sa.select(state.c.viewer_secret)
_FIRST_TIMES = sa.select(*impressions.c["stem", "first_time"])
_VIEWER_ROWS = sa.select(*impressions.c["stem", "viewer", "day", "first_time"])
_LAST_BATCH_NUMBER = sa.select(impression_writers.c.batch_number)
_CURRENT_SCENARIOS = sa.select(comparisons.c.key, comparisons.c.scenario).where(
    comparisons.c.ended_at.is_(None)
)
_SET_VIEWER = impressions.update().values(viewer=sa.bindparam("target"))


class BatchId(NamedTuple):
    """A writer numbers its batches in increasing order, and sends one at a time."""

    writer: str
    number: int


class ServedListRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_viewer_secret(self) -> bytes:
        [(secret,)] = self._database.fetch_rows(_SECRET)
        return bytes.fromhex(secret)

    def add_many(self, batch: Sequence[ServedList], batch_id: BatchId | None = None) -> None:
        """Count the lists, unless a batch with this `batch_id` has been committed already."""
        with self._database.begin_write() as tx:
            if batch_id is None or _claim_batch(tx, batch_id):
                columns = to_columns(impressions.c.keys(), _build_rows(tx, batch))
                tx.insert_rows(impressions, columns, add=("lists",), replace=("first_time",))

    def prune_batch(self) -> bool:
        """Delete one batch of expired rows, or of rows beyond MAX_ROWS. Returns True when done."""
        oldest_first = sa.select(impressions.c.stem).order_by(impressions.c.day)
        with self._database.begin_read() as tx:
            execute, first_day = tx.connection.execute, get_first_retained_day(tx)
            expired = oldest_first.where(impressions.c.day < first_day)
            prefixes = execute(expired.limit(PRUNE_BATCH_SIZE)).scalars().all()
            if not prefixes:
                count = execute(sa.select(sa.func.count()).select_from(impressions)).scalar_one()
                excess_count = min(max(0, count - MAX_ROWS), PRUNE_BATCH_SIZE)
                prefixes = execute(oldest_first.limit(excess_count)).scalars().all()
            deletions = [
                table.delete().where(is_expired)
                for table, is_expired in (
                    (impressions, impressions.c.stem.in_(prefixes)),
                    (impression_writers, impression_writers.c.day < first_day),
                    (comparisons, build_expiry_condition(tx)),
                )
                if execute(sa.select(sa.exists().select_from(table).where(is_expired))).scalar()
            ]
        if deletions:
            with self._database.begin_write() as tx:
                for statement in deletions:
                    tx.connection.execute(statement)
        return not prefixes


def get_first_retained_day(tx: Transaction) -> int:
    """Return the first day of the retention period, in days since 1970."""
    return tx.timestamp // MICROSECONDS_PER_DAY - RETENTION_DAYS


def build_expiry_condition(tx: Transaction) -> sa.ColumnElement[bool]:
    """Match the comparisons that ended before the retention period."""
    first_time = get_first_retained_day(tx) * MICROSECONDS_PER_DAY
    ended_at = sa.type_coerce(comparisons.c.ended_at, sa.BigInteger)
    return sa.and_(ended_at.is_not(None), ended_at < first_time)


def read_viewer_secret(tx: Transaction) -> bytes:
    [(secret,)] = tx.fetch_rows(_SECRET)
    return bytes.fromhex(secret)


def delete_served_lists(tx: Transaction, user_id: str) -> bool:
    """Delete a user's served lists, and return whether there were any.

    The caller must hold the state lock and retire the id, so that a concurrent `add_many` either
    commits first or sees the deletion.
    """
    viewer = hash_user_id(read_viewer_secret(tx), user_id)
    return bool(tx.delete_returning(_VIEWER_ROWS, {impressions.c.viewer: [viewer]}))


def has_served_lists(tx: Transaction, user_id: str) -> bool:
    viewer = hash_user_id(read_viewer_secret(tx), user_id)
    return bool(tx.fetch_rows(_VIEWER_ROWS, {impressions.c.viewer: [viewer]}))


def move_served_lists(tx: Transaction, source_id: str, target_id: str) -> None:
    """Reassign a merged user's served lists, so that both count, and are deleted, as one user.

    Results count that user in the variant of their first list. Where the source saw that list, the
    target inherits the source's bucket, and so continues in the variant. The caller must hold the
    state lock, and both users must be stored and locked.
    """
    secret = read_viewer_secret(tx)
    source, target = hash_user_id(secret, source_id), hash_user_id(secret, target_id)
    rows = tx.fetch_rows(_VIEWER_ROWS, {impressions.c.viewer: [source, target]})
    first_viewers: dict[int, str] = {}
    for prefix, viewer, *_ in sorted(rows, key=lambda row: row[2:]):
        first_viewers.setdefault(ListIdPrefix.from_string(prefix).comparison, viewer)
    keys = [key for key, viewer in first_viewers.items() if viewer == source]
    if scenarios := tx.fetch_rows(_CURRENT_SCENARIOS, {comparisons.c.key: keys}):
        inherit_buckets(tx, source_id, target_id, [name for _, name in scenarios])
    tx.execute(_SET_VIEWER, {impressions.c.viewer: [source]}, target=target)


def _claim_batch(tx: Transaction, batch_id: BatchId) -> bool:
    """Record the batch in this transaction, or return False if an earlier one did."""
    rows = tx.fetch_rows(_LAST_BATCH_NUMBER, {impression_writers.c.id: [batch_id.writer]})
    if rows and rows[0][0] >= batch_id.number:
        return False
    row = *batch_id, tx.timestamp // MICROSECONDS_PER_DAY
    columns = to_columns(impression_writers.c.keys(), [row])
    tx.insert_rows(impression_writers, columns, replace=("batch_number", "day"))
    return True


def _build_rows(tx: Transaction, batch: Sequence[ServedList]) -> list[Row]:
    """Aggregate `batch` into rows of `impressions`.

    A user may have been retired since a list was served. A deleted user's lists are dropped, and
    a merged user's go to the account.
    """
    # Events are stamped by the database's clock. It is read first, so that no time is too late.
    clock_offset = tx.timestamp - round(time.monotonic() * 1e6)
    retirements = fetch_retirements(tx, {user_id for _, user_id, _ in batch if user_id is not None})
    prefixes = list({prefix for prefix, _, _ in batch})
    first_times: dict[str, int] = dict(tx.fetch_rows(_FIRST_TIMES, {impressions.c.stem: prefixes}))
    counts, account_ids = Counter[str](), dict[str, str]()
    for prefix, user_id, monotonic_time in batch:
        served_at = round(monotonic_time * 1e6) + clock_offset
        if user_id is not None and (retirement := retirements.get(user_id)):
            if served_at <= retirement.deleted_at:
                continue
            if retirement.account_id:
                account_ids[prefix] = retirement.account_id
        counts[prefix] += 1
        first_times[prefix] = min(served_at, first_times.get(prefix, served_at))

    secret, rows = read_viewer_secret(tx) if account_ids else b"", list[Row]()
    for prefix, count in counts.items():
        _, day, variant, viewer = ListIdPrefix.from_string(prefix)
        if prefix in account_ids:
            viewer = hash_user_id(secret, account_ids[prefix])
        rows.append((prefix, day, variant, viewer, count, first_times[prefix]))
    return rows
