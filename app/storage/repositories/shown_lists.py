"""Reported impressions: writing and expiry."""

from collections.abc import Sequence
from functools import partial

import sqlalchemy as sa

from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Transaction, to_columns
from app.storage.impressions.annotation import DAY
from app.storage.impressions.count_log import record_lists
from app.storage.impressions.packing import LIST_COLUMNS
from app.storage.impressions.retention import RETENTION_DAYS, read_first_retained_time
from app.storage.impressions.user_lists import UserLists
from app.storage.ingestion.group_commit import GroupCommit
from app.storage.ingestion.impression_rules import write_reported_lists
from app.storage.ingestion.item_keys import ItemKeyCache
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.records import ListCounts, ReportedList
from app.storage.schema.impression_tables import ANONYMOUS_KEY, shown_lists
from app.storage.schema.tables import users

EXPIRY_BATCH_SIZE = 200  # lists; their users' other expired lists are deleted with them

_PRIMARY_KEY = LIST_COLUMNS[:3]
_TIME_SPAN = sa.select(
    sa.select(sa.func.max(shown_lists.c.time)).scalar_subquery()
    - sa.select(sa.func.min(shown_lists.c.time)).scalar_subquery()
)
_EXPIRED_KEYS = (
    sa.select(*_PRIMARY_KEY)
    .where(shown_lists.c.time < sa.bindparam("first_time"))
    .order_by(shown_lists.c.time)
    .limit(sa.literal_column(str(EXPIRY_BATCH_SIZE)))
)
_ENTRIES = sa.select(shown_lists.c.entries)


class ShownListRepository:
    def __init__(self, database: Database, key_cache: ItemKeyCache) -> None:
        self._database, self._key_cache = database, key_cache
        self._group_commit = GroupCommit(self._commit_group, self.write_batch)

    def write_batch(self, reports: Sequence[ReportedList]) -> ListCounts:
        """Write the lists atomically, creating unknown users."""
        write = partial(write_reported_lists, batches=[reports], key_cache=self._key_cache)
        return self._database.run_row_transaction(write)[0]

    async def submit_batch(self, reports: Sequence[ReportedList]) -> ListCounts:
        """Write a small batch, in one commit with other pending batches."""
        return await self._group_commit.submit_batch(reports)

    def delete_expired(self) -> None:
        """Delete all expired lists, in several transactions."""
        while self.delete_expired_batch():
            pass

    def delete_expired_batch(self) -> bool:
        """Delete some expired lists, and return whether more may remain."""
        [(time_span,)] = self._database.fetch_rows(_TIME_SPAN)
        if (time_span or 0) <= RETENTION_DAYS * DAY:
            return False
        with self._database.begin_read() as tx:
            first_time = read_first_retained_time(tx)
            if not tx.fetch_rows(_EXPIRED_KEYS, first_time=first_time):
                return False
        with self._database.begin_write(LockMode.ROWS) as tx:
            tx.lock_state()  # anonymous lists have no user to lock
            _delete_expired_lists(tx, first_time)
        return True

    def close(self) -> None:
        self._group_commit.close()

    def _commit_group(self, batches: Sequence[Sequence[ReportedList]]) -> list[ListCounts]:
        with self._database.begin_write(LockMode.ROWS_NOWAIT) as tx:
            return write_reported_lists(tx, batches, self._key_cache, lock_first=True)


def _delete_expired_lists(tx: Transaction, first_time: int) -> None:
    keys = tx.fetch_rows(_EXPIRED_KEYS, first_time=first_time)
    anonymous_keys = [key for key in keys if key[0] == ANONYMOUS_KEY]
    rows = tx.delete_returning(_ENTRIES, to_columns(_PRIMARY_KEY, anonymous_keys))
    record_lists(tx, [entries for (entries,) in rows], -1, has_user=False)
    if user_keys := list({user_key for user_key, _, _ in keys} - {ANONYMOUS_KEY}):
        LockedUsers(tx, {users.c.key: user_keys})
        lists = UserLists(tx, [(user_key, 0) for user_key in user_keys])
        lists.remove_lists(lambda row: row.time < first_time)
        lists.save_changes()
