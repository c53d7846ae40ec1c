"""The invariants of variant groups, which every write of items maintains.

A group is one level deep. Its parent always has a row, whose key is the group's key: an unposted
item if only variants have named it, or a tombstone if it was deleted. A change to any member
gives the parent a new revision, so that workers read the whole group again.
"""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from app.storage.engine.transaction import Transaction
from app.storage.errors import InvalidRecordError
from app.storage.ingestion.item_keys import get_or_create_item_keys
from app.storage.records import ItemChange
from app.storage.schema.tables import items

_PARENT_IDS = sa.select(items.c.id, items.c.parent_id)
_SET_REVISION = items.update().values(revision=sa.bindparam("new_revision"))


def validate_parents(tx: Transaction, changes: Sequence[ItemChange]) -> None:
    """Reject a second level. `changes` must be saved, because only their result has to be valid."""
    requested = {
        change["id"]: (position, change["parent_id"])
        for position, change in enumerate(changes)
        if "parent_id" in change
    }
    links = {item_id: link for item_id, link in requested.items() if link[1] is not None}
    parent_ids = list({parent_id for _, parent_id in links.values()})
    parent_rows = tx.fetch_rows(_PARENT_IDS, {items.c.id: parent_ids})
    grandparents = {item_id: parent_id for item_id, parent_id in parent_rows if parent_id}
    child_rows = tx.fetch_rows(_PARENT_IDS, {items.c.parent_id: list(links)})
    children = {parent_id: child_id for child_id, parent_id in child_rows}
    for item_id, (position, parent_id) in links.items():
        if parent_id == item_id:
            cause = f"item {item_id!r} cannot be its own parent"
        elif parent_id in grandparents:
            cause = f"{parent_id!r} is itself a variant of {grandparents[parent_id]!r}"
        elif item_id in children:
            cause = f"item {item_id!r} is itself the parent of {children[item_id]!r}"
        else:
            continue
        raise InvalidRecordError(position, "parent_id", f"{cause}; variants are one level deep")


def mark_groups_changed(tx: Transaction, parent_ids: Iterable[str | None]) -> None:
    """Give the parents a new revision, and create those that do not exist. None is skipped."""
    if distinct_ids := list(dict.fromkeys(filter(None, parent_ids))):
        get_or_create_item_keys(tx, distinct_ids)
        revision = tx.mark_catalogue_changed()
        tx.execute(_SET_REVISION, {items.c.id: distinct_ids}, new_revision=revision)
