"""The item catalogue."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sqlalchemy as sa
from pydantic_core import from_json

from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Row, Transaction
from app.storage.errors import InvalidRecordError, NotFoundError
from app.storage.impressions.item_groups import has_variants
from app.storage.ingestion.attributes import apply_attribute_changes
from app.storage.ingestion.deletion import delete_item_interactions
from app.storage.ingestion.item_keys import get_or_create_item_keys
from app.storage.ingestion.item_rows import ItemRow, allocate_item_row, save_item_rows
from app.storage.ingestion.variant_rules import mark_groups_changed, validate_parents
from app.storage.records import (
    CatalogueChanges,
    DeletionCounts,
    Item,
    ItemChange,
    Page,
    UpsertCounts,
)
from app.storage.repositories.creation_times import backdate_items
from app.storage.repositories.search import search_page
from app.storage.schema.tables import items
from app.storage.variant_groups import resolve_group

ROWS_PER_READ = 10_000
EMBEDDING_DTYPE = np.dtype("<f4")

_ALL_ROWS = sa.select(*items.c[*ItemRow._fields])
_LIVE_ROWS = _ALL_ROWS.where(~items.c.deleted)
_CHANGED_ROWS = _ALL_ROWS.where(items.c.revision > sa.bindparam("since"))
_ROWS_IN_RANGE = _ALL_ROWS.where(items.c.key.between(sa.bindparam("first"), sa.bindparam("last")))
_LIVE_ROWS_IN_RANGE = _ROWS_IN_RANGE.where(~items.c.deleted)
_UNPOSTED_COUNT = sa.select(sa.func.count()).where(~items.c.posted, ~items.c.deleted)
_EMBEDDING_SIZES = sa.select(items.c.id, sa.func.length(items.c.embedding).label("size")).where(
    items.c.embedding.is_not(None)
)


class ItemRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def upsert_many(self, changes: Sequence[ItemChange], merge: bool = False) -> UpsertCounts:
        """With `merge`, attributes that a change omits keep their stored values."""
        with self._database.begin_write() as tx:
            return _apply_changes(tx, changes, merge=merge)

    def patch_many(self, changes: Sequence[ItemChange]) -> UpsertCounts:
        """Merge the changes into existing items. An unknown id rejects the whole batch."""
        with self._database.begin_write() as tx:
            return _apply_changes(tx, changes, merge=True, create=False)

    def apply_change(self, change: ItemChange, *, create: bool) -> Item:
        """Upsert one item if `create` is true, or else patch it. Returns the stored item."""
        with self._database.begin_write() as tx:
            _apply_changes(tx, [change], merge=not create, create=create)
            return get_item(tx, change["id"])

    def get_by_id(self, item_id: str) -> Item:
        with self._database.begin_read() as tx:
            return get_item(tx, item_id)

    def delete_by_id(self, item_id: str) -> Item:
        """Replace the item with a tombstone, and delete its ratings and events."""
        with self._database.begin_write(LockMode.EXCLUSIVE) as tx:
            item = get_item(tx, item_id)
            _delete_items(tx, [item_id])
        return item

    def delete_many(self, item_ids: Sequence[str]) -> DeletionCounts:
        """As `delete_by_id`, in one transaction. Unknown ids are only counted."""
        with self._database.begin_write(LockMode.EXCLUSIVE) as tx:
            return _delete_items(tx, list(set(item_ids)))

    def backdate_many(self, times: Mapping[str, int], *, fill_undated: bool) -> None:
        with self._database.begin_write() as tx:
            backdate_items(tx, times, fill_undated=fill_undated)

    def get_embedding_length(self) -> int | None:
        """Return the dimension of the stored embeddings, or None if no item has one."""
        with self._database.begin_read() as tx:
            row = tx.connection.execute(_EMBEDDING_SIZES.limit(1)).first()
        return row.size // EMBEDDING_DTYPE.itemsize if row else None

    def count_unposted(self) -> int:
        """Return the number of items that only ratings or events have named."""
        return int(self._database.fetch_rows(_UNPOSTED_COUNT)[0][0])

    def restore_tombstones(self, item_ids: Sequence[str]) -> None:
        """Create a tombstone for each unknown id. Existing items are unchanged."""
        with self._database.begin_write() as tx:
            get_or_create_item_keys(tx, item_ids, deleted=True)

    def get_page(
        self,
        cursor: int | None,
        limit: int,
        search: str | None = None,
        parent_id: str | None = None,
    ) -> Page[Item]:
        query = _LIVE_ROWS.where(items.c.parent_id == parent_id) if parent_id else _LIVE_ROWS
        return search_page(self._database, query, items, search, cursor, limit, _to_item)

    def get_changes(self, since: int) -> CatalogueChanges:
        """Return the changes after catalogue revision `since`. 0 gives the whole catalogue."""
        with self._database.begin_read() as tx:
            return _resolve_rows(tx, tx.fetch_rows(_CHANGED_ROWS, since=since))


def get_item(tx: Transaction, item_id: str) -> Item:
    for row in tx.fetch_rows(_LIVE_ROWS, {items.c.id: [item_id]}):
        return _to_item(row)
    raise _make_not_found_error(item_id)


def scan_items(tx: Transaction) -> Iterator[Item]:
    """Yield every item that is not deleted, in key order."""
    return (_to_item(row) for rows in scan_item_rows(tx) for row in rows)


def scan_item_rows(tx: Transaction) -> Iterator[list[Row]]:
    """Yield the same items as `scan_items`, in chunks of rows that have `ItemRow`'s columns."""
    return _scan_rows(tx, _LIVE_ROWS_IN_RANGE)


def scan_resolved_items(tx: Transaction) -> Iterator[Item]:
    """Yield the ordinary items and the groups in key order, each group before its variants."""
    return (
        item for rows in _scan_rows(tx, _ROWS_IN_RANGE) for item in _resolve_rows(tx, rows).items
    )


def _scan_rows(tx: Transaction, query: sa.Select[*Row]) -> Iterator[list[Row]]:
    for first in range(1, tx.state.last_item_key + 1, ROWS_PER_READ):
        yield sorted(tx.fetch_rows(query, first=first, last=first + ROWS_PER_READ - 1))


def _resolve_rows(tx: Transaction, rows: list[Row]) -> CatalogueChanges:
    """Replace each parent, even a deleted one, by its whole resolved group."""
    top_rows = [row for row in map(ItemRow._make, sorted(rows)) if row.parent_id is None]
    variants: dict[str | None, list[Item]] = defaultdict(list)  # by parent id
    if has_variants(tx):
        key_filter = {items.c.parent_id: [row.id for row in top_rows if row.id]}
        for variant in map(_to_item, sorted(tx.fetch_rows(_ALL_ROWS, key_filter))):
            variants[variant.parent_id].append(variant)
    changes = CatalogueChanges(tx.state.catalogue_revision, [], [])
    for row in top_rows:
        if row.id in variants:
            changes.items.extend(resolve_group(_to_item(row), variants[row.id]))
        elif row.deleted:
            changes.deleted_keys.append(row.key)
        else:
            changes.items.append(_to_item(row))
    return changes


def _make_not_found_error(item_id: str) -> NotFoundError:
    return NotFoundError(f"no item has the id {item_id!r}")


def _to_item(row: Row) -> Item:
    key, item_id, _, hidden, revision, title, attributes_json, packed, posted, *rest = row
    embedding = None if packed is None else np.frombuffer(packed, EMBEDDING_DTYPE)
    attributes = from_json(attributes_json)
    return Item(
        key, item_id, title, attributes, bool(hidden), revision, embedding, bool(posted), *rest
    )


def _apply_changes(
    tx: Transaction, changes: Sequence[ItemChange], *, merge: bool, create: bool = True
) -> UpsertCounts:
    _validate_embeddings(tx, changes)
    item_ids = list({change["id"] for change in changes})
    stored = [*map(ItemRow.from_row, tx.fetch_rows(_ALL_ROWS, {items.c.id: item_ids}))]
    old_rows = {row.id: row for row in stored if not row.deleted}
    # A tombstone releases its id. The new item gets a new key, so it inherits nothing from a model.
    tombstones = [row._replace(id=None) for row in stored if row.deleted]
    save_item_rows(tx, [row._replace(revision=tx.mark_catalogue_changed()) for row in tombstones])

    rows = old_rows.copy()
    for position, change in enumerate(changes):
        item_id = change["id"]
        if not create and item_id not in old_rows:
            raise _make_not_found_error(item_id)
        row = rows.get(item_id) or allocate_item_row(
            tx, item_id, created_at=change.get("created_at")
        )
        is_posted = change.get("posted", True)
        rows[item_id] = _update_row(row, change, position, merge=merge) if is_posted else row
    changed = [row for item_id, row in rows.items() if row != old_rows.get(item_id)]
    save_item_rows(tx, [row._replace(revision=tx.mark_catalogue_changed()) for row in changed])
    validate_parents(tx, changes)
    replaced = [old_rows.get(row.id, row) for row in changed]
    mark_groups_changed(tx, [row.parent_id for row in (*changed, *replaced)])
    created_count = len(rows) - len(old_rows)
    return UpsertCounts(created_count, len(changed) - created_count, len(changes) - len(changed))


def _delete_items(tx: Transaction, item_ids: list[str]) -> DeletionCounts:
    rows = [*map(ItemRow.from_row, tx.fetch_rows(_LIVE_ROWS, {items.c.id: item_ids}))]
    save_item_rows(
        tx,
        [
            ItemRow(row.key, row.id, deleted=True, revision=tx.mark_catalogue_changed())
            for row in rows
        ],
    )
    mark_groups_changed(tx, [row.parent_id for row in rows])
    tx.state.items -= len(rows)
    interaction_counts = delete_item_interactions(tx, [row.key for row in rows])
    return DeletionCounts(len(rows), len(item_ids) - len(rows), *interaction_counts)


def _update_row(row: ItemRow, change: ItemChange, position: int, *, merge: bool) -> ItemRow:
    attributes, embedding = row.attributes, row.embedding
    if "attributes" in change:
        attributes = apply_attribute_changes(
            attributes, change["attributes"], position, "attributes", merge=merge
        )
    if "embedding" in change:
        vector = change["embedding"]
        embedding = None if vector is None else np.asarray(vector, EMBEDDING_DTYPE).tobytes()
    return row._replace(
        hidden=change.get("hidden", row.hidden),
        title=change.get("title", row.title),
        attributes=attributes,
        embedding=embedding,
        posted=True,
        parent_id=change.get("parent_id", row.parent_id),
    )


def _validate_embeddings(tx: Transaction, changes: Sequence[ItemChange]) -> None:
    """Require one length for all embeddings. A batch can change it only by replacing them all."""
    if not (replaced_ids := {change["id"] for change in changes if "embedding" in change}):
        return
    stored = tx.connection.execute(_EMBEDDING_SIZES.limit(len(replaced_ids) + 1))
    references = [
        (item_id, size // EMBEDDING_DTYPE.itemsize)
        for item_id, size in stored
        if item_id not in replaced_ids
    ]
    for position, change in enumerate(changes):
        if (vector := change.get("embedding")) is None:
            continue
        references = references or [(change["id"], len(vector))]
        reference_id, expected_length = references[0]
        if len(vector) != expected_length:
            message = (
                f"has {len(vector)} numbers, "
                f"but the embedding of item {reference_id!r} has {expected_length}"
            )
            raise InvalidRecordError(position, "embedding", message)
