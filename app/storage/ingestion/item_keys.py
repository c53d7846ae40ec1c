"""Resolve item ids to item keys, creating unknown items."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.storage.engine.database import Database
from app.storage.engine.transaction import Transaction
from app.storage.ingestion.encoded_ids import get_distinct_ids
from app.storage.ingestion.item_rows import allocate_item_row, save_item_rows
from app.storage.schema.tables import items, state

DELETED_KEY = -1  # returned instead of the key of a deleted item
MAX_CACHED_KEYS = 500_000

_KEYS = sa.select(items.c.id, sa.case((items.c.deleted, DELETED_KEY), else_=items.c.key))


def fetch_item_keys(tx: Transaction, item_ids: list[str]) -> dict[str, int]:
    """Return the key (or DELETED_KEY) of each known id. Sorted ids visit the index in order."""
    return dict(tx.fetch_rows(_KEYS, {items.c.id: sorted(item_ids)}))


class ItemKeyCache:
    """The keys of recently written items, which all of a store's writers share.

    A key is valid until its item is deleted, which excludes all other writers, or until the
    database is restored. The cache is cleared when the deletion count or the epoch changes.
    """

    def __init__(self, database: Database) -> None:
        deletion_count = state.c.last_item_key - state.c["items"]
        self._version_query = sa.select(database.epoch, deletion_count)
        self._state: tuple[object, dict[str, int]] = None, {}  # the version, and its keys

    def fetch_keys(self, tx: Transaction, item_ids: list[str]) -> dict[str, int]:
        """As `fetch_item_keys`, in a write transaction that has not created an item."""
        if len(item_ids) <= 1:  # validating the cache takes a query too
            return fetch_item_keys(tx, item_ids)
        version, (cached_version, keys) = tx.fetch_rows(self._version_query), self._state
        if version != cached_version or len(keys) > MAX_CACHED_KEYS:
            self._state = _, keys = version, {}
        cached = {item_id: key for item_id in item_ids if (key := keys.get(item_id))}
        fetched = fetch_item_keys(tx, [item_id for item_id in item_ids if item_id not in cached])
        keys |= {item_id: key for item_id, key in fetched.items() if key != DELETED_KEY}
        return cached | fetched


def get_or_create_item_keys(
    tx: Transaction,
    item_ids: Sequence[str],
    cache: ItemKeyCache | None = None,
    *,
    deleted: bool = False,
) -> tuple[dict[str, int], set[str]]:
    """Return the key (or DELETED_KEY) of each id, and the ids of the items that were created.

    Creating an item takes the state lock. With `deleted`, unknown ids become tombstones.
    """
    distinct_ids = get_distinct_ids(item_ids)
    keys = cache.fetch_keys(tx, distinct_ids) if cache else fetch_item_keys(tx, distinct_ids)
    if len(keys) == len(distinct_ids):
        return keys, set()
    tx.lock_state()
    unknown_ids = [item_id for item_id in distinct_ids if item_id not in keys]
    keys |= fetch_item_keys(tx, unknown_ids)  # the lock's previous holder may have created some
    new_rows = {
        item_id: allocate_item_row(tx, item_id, deleted=deleted)
        for item_id in unknown_ids
        if item_id not in keys
    }
    save_item_rows(tx, new_rows.values())
    return keys | {item_id: row.key for item_id, row in new_rows.items()}, set(new_rows)
