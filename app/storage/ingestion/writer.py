"""Write ratings and events: a large batch in its own transaction, and small ones together."""

from collections.abc import Sequence
from functools import partial

from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Transaction
from app.storage.errors import LimitExceededError
from app.storage.ingestion.batches import Batch, write_batches
from app.storage.ingestion.group_commit import GroupCommit
from app.storage.ingestion.item_keys import ItemKeyCache
from app.storage.records import IngestionCounts


def create_interaction_commit(
    database: Database, key_cache: ItemKeyCache
) -> GroupCommit[Batch, IngestionCounts]:
    """Return the group commit that ratings and events share."""
    commit_batch = partial(_commit_batch, database, key_cache, stamp_undated=True)
    return GroupCommit(partial(_commit_group, database, key_cache, set()), commit_batch)


class InteractionWriter[Rows: Batch]:
    """The write methods that the rating and event repositories share."""

    def __init__(
        self,
        database: Database,
        key_cache: ItemKeyCache,
        group_commit: GroupCommit[Batch, IngestionCounts],
    ) -> None:
        self._database, self._key_cache, self._group_commit = database, key_cache, group_commit

    def write_batch(self, rows: Rows, *, stamp_undated: bool) -> IngestionCounts:
        """Write a batch atomically, creating unknown users, items and event types.

        With `stamp_undated`, a row that has no time gets the transaction's timestamp, and a batch
        in which every row exceeds a limit raises LimitExceededError, as a request must.
        """
        return _commit_batch(self._database, self._key_cache, rows, stamp_undated=stamp_undated)

    async def submit_batch(self, rows: Rows) -> IngestionCounts:
        """Write a small batch, with `stamp_undated`, in one commit with other pending batches."""
        counts = await self._group_commit.submit_batch(rows)
        _raise_if_rejected(rows, counts)
        return counts


def _commit_group(
    database: Database, key_cache: ItemKeyCache, known_types: set[str], batches: Sequence[Batch]
) -> list[IngestionCounts]:
    with database.begin_write(LockMode.ROWS_NOWAIT) as tx:
        results = write_batches(
            tx, batches, key_cache, stamp_undated=True, lock_first=True, known_types=known_types
        )
        for rows, counts in zip(batches, results, strict=True):
            if counts.items_created or counts.new_types:  # otherwise it needs no rollback
                _raise_if_rejected(rows, counts)
        return results


def _commit_batch(
    database: Database, key_cache: ItemKeyCache, rows: Batch, *, stamp_undated: bool
) -> IngestionCounts:
    def write_rows(tx: Transaction) -> IngestionCounts:
        [counts] = write_batches(tx, [rows], key_cache, stamp_undated=stamp_undated)
        if stamp_undated:
            _raise_if_rejected(rows, counts)
        return counts

    return database.run_row_transaction(write_rows)


def _raise_if_rejected(rows: Batch, counts: IngestionCounts) -> None:
    if counts.limit_errors and sum(counts.limit_errors.values()) == len(rows):
        raise LimitExceededError(next(iter(counts.limit_errors)))
