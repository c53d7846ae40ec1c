"""Read, lock and save the rows of `users` that a transaction writes to."""

from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from app.model.data import UNDATED
from app.numerics.types import Ints
from app.storage.engine.transaction import KeyFilter, Transaction, to_columns
from app.storage.errors import NotFoundError
from app.storage.ingestion.encoded_ids import get_distinct_ids, map_ids
from app.storage.interaction_columns import InteractionColumns
from app.storage.projections import packed_history
from app.storage.projections.search_text import fold_text
from app.storage.records import INTERACTION_CODE, RATING_CODE
from app.storage.schema.tables import users

_COUNT_COLUMNS = "ratings", "events", "interactions"
_INTEGER_COLUMNS = "key", "deleted_at", "latest", "serial", *_COUNT_COLUMNS, "shown_at"
_COLUMNS = "id", "recent", *_INTEGER_COLUMNS
_LOCK_USERS = sa.select(*users.c[*_COLUMNS]).order_by(users.c.key).with_for_update()


class UserRows:
    """Rows of `users` as arrays `[user_count]` in key order, locked until the transaction ends.

    To avoid deadlocks, a transaction locks all its users at once, and takes the state lock first
    if it needs that too.
    """

    def __init__(self, tx: Transaction, key_filter: KeyFilter) -> None:
        """Unknown ids in `key_filter` get new keys, but are not inserted until they are saved."""
        self._tx = tx
        rows = tx.fetch_rows(_LOCK_USERS, key_filter)
        self._keys_by_id: dict[str, int] = {row[0]: row[2] for row in rows}
        requested_ids = key_filter.get(users.c.id, ())
        new_ids = [user_id for user_id in requested_ids if user_id not in self._keys_by_id]
        if new_ids:
            new_keys = dict(zip(new_ids, tx.allocate_user_keys(len(new_ids)), strict=True))
            self._keys_by_id |= new_keys
            defaults = UNDATED, UNDATED, 0, 0, 0, 0, UNDATED
            rows += [(user_id, None, key, *defaults) for user_id, key in new_keys.items()]
        columns = to_columns(_COLUMNS, rows)
        self._ids, self._recent = columns["id"], list(columns["recent"])
        # One matrix, so that saving a subset of the users takes one NumPy call.
        self._integers = np.array([columns[name] for name in _INTEGER_COLUMNS], np.int64)
        self._saved_integers = self._integers.copy()
        self.keys: Ints
        (
            self.keys,
            self.deletion_times,
            self.max_stated_times,
            self.max_serials,
            self.rating_counts,
            self.event_counts,
            self.null_rating_counts,
            self.shown_times,
        ) = self._integers
        self.created_ids: set[str] = set()
        self.unsaved_ids = set(new_ids)

    @classmethod
    def from_ids(cls, tx: Transaction, user_ids: Sequence[str]) -> Self:
        return cls(tx, {users.c.id: get_distinct_ids(user_ids)})

    def get_keys(self, user_ids: Sequence[str]) -> NDArray[np.int64]:
        return map_ids(self._keys_by_id, user_ids)

    def is_stored(self, user_id: str) -> bool:
        return user_id not in self.unsaved_ids

    def get_existing_key(self, user_id: str) -> int:
        """Raises `NotFoundError` if the user is not stored."""
        if not self.is_stored(user_id):
            raise make_user_not_found_error(user_id)
        return self._keys_by_id[user_id]

    def get_indices(self, user_keys: Ints) -> Ints:
        """Return each user's index in this object's arrays."""
        return self.keys.searchsorted(user_keys)

    def save_shown_times(self, times: Collection[tuple[int, int]]) -> None:
        """Raise `users.shown_at` to each pair of user key and time. It inserts new users."""
        if times:
            user_keys, new_times = np.array([*times]).T
            indices = self.get_indices(user_keys)
            np.maximum.at(self.shown_times, indices, new_times)
            self._save_users([*{*indices.tolist()}])

    def save_new_users(self) -> None:
        self._insert_new_users(range(len(self._ids)))

    def _append_to_histories(self, interactions: InteractionColumns, sign: int) -> list[int]:
        """Update the users' counts and history tails. Returns the indices of the changed users."""
        if len(self._ids) > 1:
            interactions = interactions.take_rows(interactions.user_keys.argsort(kind="stable"))
        indices, user_count = self.get_indices(interactions.user_keys), len(self._ids)
        types = interactions.types
        row_counts = np.bincount(indices, minlength=user_count)
        rating_counts = np.bincount(indices[types == RATING_CODE], minlength=user_count)
        null_rating_counts = np.bincount(indices[types == INTERACTION_CODE], minlength=user_count)
        self.rating_counts += sign * rating_counts
        self.event_counts += sign * (row_counts - rating_counts)
        self.null_rating_counts += sign * null_rating_counts

        if sign < 0:  # NaN values are tombstones
            interactions = interactions._replace(values=np.full(interactions.row_count, np.nan))
        packed, recent, start = packed_history.pack_interactions(interactions), self._recent, 0
        changed = []
        for index, row_count in enumerate(row_counts.tolist()):
            if row_count:
                stop = start + row_count * packed_history.RECORD_DTYPE.itemsize
                recent[index], start = (recent[index] or b"") + packed[start:stop], stop
                changed.append(index)
        return changed

    def _save_users(self, indices: list[int], *, with_tails: bool = False) -> None:
        """Insert the new users, and update only the columns that changed for any of the others."""
        if self.unsaved_ids:
            stored = [index for index in indices if self._ids[index] not in self.unsaved_ids]
            self._insert_new_users(indices)
            indices = stored
        integers = self._integers.take(indices, axis=1)
        is_changed = (integers != self._saved_integers.take(indices, axis=1)).any(axis=1)
        columns = {
            name: values.tolist()
            for name, values, has_changes in zip(
                _INTEGER_COLUMNS, integers, is_changed, strict=True
            )
            if has_changes or name == "key"
        }
        if with_tails:
            columns["recent"] = [self._recent[index] for index in indices]
        self._tx.update_rows(users, columns)
        self._saved_integers[:, indices] = integers

    def _insert_new_users(self, indices: Iterable[int]) -> None:
        indices = [index for index in indices if self._ids[index] in self.unsaved_ids]
        if not indices:
            return
        # In order of id, because writers that insert the same users wait at that unique index.
        indices.sort(key=self._ids.__getitem__)
        user_ids = [self._ids[index] for index in indices]
        integers = self._saved_integers[:, indices] = self._integers.take(indices, axis=1)
        columns = dict(zip(_INTEGER_COLUMNS, integers.tolist(), strict=True))
        columns["id"], columns["search"] = user_ids, [*map(fold_text, user_ids)]
        columns["recent"] = [self._recent[index] for index in indices]
        self._tx.insert_rows(users, columns)
        self._tx.mark_data_changed().user_count_delta += len(user_ids)
        self.unsaved_ids.difference_update(user_ids)
        self.created_ids.update(user_ids)


def make_user_not_found_error(user_id: str) -> NotFoundError:
    return NotFoundError(f"no user has the id {user_id!r}")
