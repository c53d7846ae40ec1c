"""An in-memory snapshot of all items at one catalogue revision, indexed by item key."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat

import numpy as np
from pydantic_core import from_json, to_json

from app.model.data import UNDATED, Attributes
from app.numerics.types import Ints, Mask
from app.serving.catalogue.attribute_column import AttributeColumn, ColumnUpdate
from app.serving.catalogue.vocabulary import normalize_values
from app.storage import CatalogueChanges, Item

CREATION_TIME_ATTRIBUTE = "created_at"
_NO_ATTRIBUTES = b"{}"
NO_PARENT_KEYS: Ints = np.zeros(1, np.int32)  # of every catalogue that has no variants

# The names of the changed attributes by item key, or None if an id, title or embedding changed.
type ChangedAttributes = dict[int, set[str] | None]


@dataclass(frozen=True)
class Catalogue:
    """A request uses one snapshot from start to finish. No item has the key 0.

    A variant has its inherited fields here, and a parent has those of its whole group.

    The arrays and `columns` decide which items a list contains, and never change. The other
    fields are shared with later snapshots and mutated: copying them would dominate an update.
    """

    revision: int = 0
    keys: dict[str, int] = field(default_factory=dict)
    ids: list[str] = field(default_factory=lambda: [""])
    titles: list[str | None] = field(default_factory=lambda: [None])
    packed_attributes: list[bytes] = field(default_factory=lambda: [_NO_ATTRIBUTES])  # JSON
    embedding_checksums: dict[int, int] = field(default_factory=dict)
    visible: Mask = field(default_factory=lambda: np.zeros(1, np.bool_))  # not deleted or hidden
    posted: Mask = field(default_factory=lambda: np.zeros(1, np.bool_))
    columns: dict[str, AttributeColumn] = field(default_factory=dict)
    creation_times: AttributeColumn = field(default_factory=AttributeColumn)
    # 0 unless the item is a variant. It may be short, ends with 0, and is copied only on a change.
    parent_keys: Ints = field(default_factory=lambda: NO_PARENT_KEYS)

    def __len__(self) -> int:
        return len(self.visible)

    @cached_property
    def has_variants(self) -> bool:
        return self.parent_keys is not NO_PARENT_KEYS

    def get_column(self, name: str) -> AttributeColumn | None:
        """Return the column that a filter or a boost reads under `name`, if there is one."""
        return self.creation_times if name == CREATION_TIME_ATTRIBUTE else self.columns.get(name)

    def get_keys(self, item_ids: Iterable[str]) -> Ints:
        """Return each item's key, or 0 for an unknown id."""
        return np.array([self.keys.get(item_id, 0) for item_id in item_ids], np.int32)

    def get_attributes(self, key: int) -> Attributes:
        attributes: Attributes = from_json(self.packed_attributes[key])
        return attributes

    def has_attributes(self, key: int) -> bool:
        return self.packed_attributes[key] != _NO_ATTRIBUTES

    def apply_changes(self, changes: CatalogueChanges) -> tuple[Catalogue, ChangedAttributes]:
        """Return the next snapshot, and what changed in each item.

        This mutates the shared fields, so call it at most once on a snapshot. Changes that the
        snapshot already includes are skipped.
        """
        items = [item for item in changes.items if item.revision > self.revision]
        deleted_keys = [
            key
            for key in changes.deleted_keys
            if key < len(self) and self.keys.get(self.ids[key]) == key
        ]
        new_key_count = max(0, max((item.key for item in items), default=0) + 1 - len(self))
        visible = np.append(self.visible, np.zeros(new_key_count, np.bool_))
        posted = np.append(self.posted, np.zeros(new_key_count, np.bool_))
        self.ids.extend(repeat("", new_key_count))
        self.titles.extend(repeat(None, new_key_count))
        self.packed_attributes.extend(repeat(_NO_ATTRIBUTES, new_key_count))

        updates: dict[str, ColumnUpdate] = defaultdict(lambda: ColumnUpdate([], [], []))
        changed: ChangedAttributes = {}
        for key in deleted_keys:
            self._collect_updates(key, {}, updates)
            del self.keys[self.ids[key]]
            self.packed_attributes[key], visible[key] = _NO_ATTRIBUTES, False
        for item in items:
            key, names = item.key, self._collect_updates(item.key, item.attributes, updates)
            checksum = None if item.embedding is None else zlib.crc32(item.embedding.tobytes())
            old_fields = self.ids[key], self.titles[key], self.embedding_checksums.pop(key, None)
            changed[key] = names if old_fields == (item.id, item.title, checksum) else None
            self.ids[key], self.titles[key], self.keys[item.id] = item.id, item.title, key
            self.packed_attributes[key], visible[key] = to_json(item.attributes), not item.hidden
            posted[key] = item.posted
            if checksum is not None:
                self.embedding_checksums[key] = checksum

        columns = dict(self.columns)
        for name, update in updates.items():
            columns[name] = (columns.get(name) or AttributeColumn()).apply_update(update)
            if not columns[name].item_count:
                del columns[name]
        snapshot = replace(
            self,
            revision=changes.revision,
            visible=visible,
            posted=posted,
            columns=columns,
            creation_times=self._update_creation_times(items),
            parent_keys=self._update_parent_keys(items, deleted_keys),
        )
        return snapshot, changed

    def _update_creation_times(self, items: list[Item]) -> AttributeColumn:
        """An item's own `created_at` attribute takes precedence over its stored creation time."""
        update = ColumnUpdate([], [], [])
        for item in items:
            seconds = () if item.created_at == UNDATED else item.created_at / 1e6
            value = item.attributes.get(CREATION_TIME_ATTRIBUTE, seconds)
            update.add_item(item.key, [*normalize_values(value)])
        column = self.creation_times
        return column if column.includes_update(update) else column.apply_update(update)

    def _update_parent_keys(self, items: list[Item], deleted_keys: list[int]) -> Ints:
        keys = np.array([*(item.key for item in items), *deleted_keys], np.int64)
        new_values = [item.parent_key for item in items] + [0] * len(deleted_keys)
        if np.array_equal(self.parent_keys.take(keys, mode="clip"), new_values):
            return self.parent_keys
        padding = max(0, int(keys.max()) + 2 - len(self.parent_keys))
        parent_keys = np.pad(self.parent_keys, (0, padding))
        parent_keys[keys] = new_values
        return parent_keys if parent_keys.any() else NO_PARENT_KEYS

    def _collect_updates(
        self, key: int, attributes: Attributes, updates: dict[str, ColumnUpdate]
    ) -> set[str]:
        """Add the item's changed attributes to `updates`, and return their names."""
        previous = self.get_attributes(key) if self.has_attributes(key) else {}
        changed_names = set()
        for name in {**previous, **attributes}:
            values = list(normalize_values(attributes.get(name, ())))
            if name not in previous or values != list(normalize_values(previous[name])):
                updates[name].add_item(key, values)
                changed_names.add(name)
        return changed_names
