"""Adds a variant's count deltas to its group, so that live statistics see one item."""

from collections.abc import Callable
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from app.model.data import Scale
from app.model.history import compute_rating_popularity
from app.numerics.types import Ints
from app.serving.catalogue.snapshot import NO_PARENT_KEYS
from app.serving.statistics.item_counts import ItemCounts
from app.storage.records import RATING_CODE, ActivityChanges, Revisions

type GetParentKeys = Callable[[], Ints]  # returns `parent_keys` of the latest catalogue


class DeltaGrouper:
    """Maps item keys to group keys for one set of sums. A change needs the lock of those sums."""

    def __init__(self, parent_keys: Ints) -> None:
        self.parent_keys = parent_keys
        self._net_counts = np.zeros(0, np.int32)  # by item key

    def map_keys(self, item_keys: Ints) -> NDArray[Any]:
        if self.parent_keys is NO_PARENT_KEYS:
            return item_keys
        parent_keys = self.parent_keys.take(item_keys, mode="clip")
        return np.where(parent_keys > 0, parent_keys, item_keys)

    def add_counts(self, item_keys: Ints, counts: Ints) -> None:
        """Record deltas that were added to the sums."""
        self._net_counts = _add_by_key(self._net_counts, item_keys, counts)

    def switch_grouping(self, parent_keys: Ints) -> bool:
        """Adopt `parent_keys`, or return False if an item that has counts changed its group."""
        if parent_keys is not self.parent_keys:
            [keys] = self._net_counts.nonzero()
            old, new = (array.take(keys, mode="clip") for array in (self.parent_keys, parent_keys))
            if (old != new).any():
                return False
            self.parent_keys = parent_keys
        return True


class GroupCounts(ItemCounts):
    """`ItemCounts` by group key, which also know the popularity of each variant."""

    def __init__(
        self, revisions: Revisions, initial_counts: ActivityChanges, parent_keys: Ints
    ) -> None:
        self.grouper = DeltaGrouper(parent_keys)
        self.variant_popularity = np.zeros(0)  # by item key; it may be short
        super().__init__(revisions, initial_counts)

    @override
    def apply_changes(self, changes: ActivityChanges) -> None:
        self.grouper.add_counts(changes.item_keys, changes.counts)
        if self.grouper.parent_keys is not NO_PARENT_KEYS:
            from_ratings = compute_rating_popularity(changes.counts, changes.totals, self.scale)
            from_events = self._event_types.weights[changes.types] * changes.totals
            popularity = np.where(changes.types == RATING_CODE, from_ratings, from_events)
            popularity *= self.grouper.map_keys(changes.item_keys) != changes.item_keys
            self.variant_popularity = _add_by_key(
                self.variant_popularity, changes.item_keys, popularity
            )
        super().apply_changes(self._group_changes(changes))

    @override
    def _compute_scale(self, changes: ActivityChanges) -> Scale:
        item_keys = self.grouper.map_keys(changes.item_keys)
        return super()._compute_scale(changes._replace(item_keys=item_keys))

    def _group_changes(self, changes: ActivityChanges) -> ActivityChanges:
        if self.grouper.parent_keys is NO_PARENT_KEYS:
            return changes
        recent = changes.recent.copy()
        recent["item"] = self.grouper.map_keys(recent["item"])
        return changes._replace(item_keys=self.grouper.map_keys(changes.item_keys), recent=recent)


def _add_by_key(sums: NDArray[Any], item_keys: Ints, values: NDArray[Any]) -> NDArray[Any]:
    """Add `values` to `sums`, or to a larger copy, and return it."""
    if (length := int(item_keys.max(initial=0)) + 1) > len(sums):
        sums = np.pad(sums, (0, length + length // 8 - len(sums)))
    np.add.at(sums, item_keys, values)
    return sums
