"""Maps variants to their groups, so that a click on any member matches an impression of another."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from app.storage.engine.transaction import Transaction
from app.storage.schema.tables import items

_OTHER = items.alias()
_ANY_VARIANT = sa.select(items.c.key).where(items.c.parent_id.is_not(None))
_ANY_VARIANT = _ANY_VARIANT.order_by(items.c.parent_id).limit(1)  # the order forces the index
_PARENT_KEYS = sa.select(items.c.key, _OTHER.c.key).where(_OTHER.c.id == items.c.parent_id)
_VARIANT_KEYS = sa.select(items.c.key, _OTHER.c.key).where(_OTHER.c.parent_id == items.c.id)


def has_variants(tx: Transaction) -> bool:
    return bool(tx.fetch_rows(_ANY_VARIANT))


class ItemGroups:
    def __init__(self, tx: Transaction) -> None:
        self._tx, self._has_variants = tx, has_variants(tx)

    def fetch_parent_keys(self, item_keys: Iterable[int]) -> dict[int, int]:
        """Return the parent's key for each of `item_keys` that is a variant."""
        if not self._has_variants:
            return {}
        return dict(self._tx.fetch_rows(_PARENT_KEYS, {items.c.key: [*{*item_keys}]}))

    def fetch_variant_keys(self, group_keys: Collection[int]) -> dict[int, list[int]]:
        """Return the variants of each of `group_keys` that has any."""
        variant_keys = defaultdict(list)
        if self._has_variants:
            for parent, key in self._tx.fetch_rows(_VARIANT_KEYS, {items.c.key: [*group_keys]}):
                variant_keys[parent].append(key)
        return variant_keys
