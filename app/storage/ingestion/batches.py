"""Write batches of ratings and events: resolve ids, deduplicate rows and count the outcomes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import chain, compress
from typing import Any

import numpy as np

from app.model.data import UNDATED
from app.numerics.types import Ints, Mask
from app.storage.engine.transaction import Transaction
from app.storage.errors import ContentionError, RatingOutOfScaleError
from app.storage.ingestion.encoded_ids import get_distinct_ids, map_ids
from app.storage.ingestion.event_rules import EventDetails, write_events
from app.storage.ingestion.event_type_codes import (
    REJECTED_CODE,
    describe_type_limit,
    get_or_create_type_codes,
)
from app.storage.ingestion.identity import ResolvedUsers
from app.storage.ingestion.item_keys import DELETED_KEY, ItemKeyCache, get_or_create_item_keys
from app.storage.ingestion.rating_rules import write_ratings
from app.storage.ingestion.user_limit import OVER_LIMIT, describe_user_limit
from app.storage.interaction_columns import IGNORED, InteractionColumns
from app.storage.records import (
    INTERACTION_CODE,
    RATING_CODE,
    EventRows,
    IngestionCounts,
    RatingRows,
)

type Batch = RatingRows | EventRows

_OVER_TYPE_LIMIT = OVER_LIMIT + 1  # another outcome that is reported as ignored


def write_batches(
    tx: Transaction,
    batches: Sequence[Batch],
    key_cache: ItemKeyCache | None = None,
    *,
    stamp_undated: bool,
    lock_first: bool = False,
    known_types: set[str] | None = None,
) -> list[IngestionCounts]:
    """Write the batches, creating unknown users, items and types. Each user's stay in order.

    A row that exceeds a limit is ignored. For `lock_first`, see `ResolvedUsers`.
    `known_types` caches the names of stored types between calls, which saves a query. If it is out
    of date, it is cleared and ContentionError is raised.
    """
    known_types = set() if known_types is None else known_types
    writer = _BatchWriter(tx, batches, key_cache, known_types, lock_first=lock_first)
    outcomes: dict[int, Ints] = {}
    row_count = 0
    for indices in _partition_batches(batches, writer.users):
        if row_count:  # a pass stamps its rows with at most this many consecutive microseconds
            tx.timestamp += row_count
        rows = _concatenate_batches([batches[index] for index in indices])
        pass_outcomes, row_count = writer.write_rows(rows, stamp_undated=stamp_undated), 0
        for index in indices:
            outcomes[index] = pass_outcomes[row_count : row_count + len(batches[index])]
            row_count += len(batches[index])
    writer.users.validate_created_users(writer.users.locked.created_ids)
    return [writer.count_outcomes(batch, outcomes[index]) for index, batch in enumerate(batches)]


class _BatchWriter:
    """The type codes, item keys and locked users of all the batches of one transaction."""

    def __init__(
        self,
        tx: Transaction,
        batches: Sequence[Batch],
        key_cache: ItemKeyCache | None,
        known_types: set[str],
        *,
        lock_first: bool,
    ) -> None:
        # Creating an item or a type takes the state lock, which precedes users in the lock order.
        self._tx = tx
        type_names = _collect_distinct_ids(
            batch.types for batch in batches if isinstance(batch, EventRows)
        )
        are_types_known = known_types.issuperset(type_names)
        self._type_codes, self._new_types = get_or_create_type_codes(
            tx, () if are_types_known else type_names
        )
        known_types.update(name for name, code in self._type_codes.items() if code != REJECTED_CODE)
        item_ids = _collect_distinct_ids(batch.item_ids for batch in batches)
        self._item_keys, self._new_item_ids = get_or_create_item_keys(tx, item_ids, key_cache)
        user_ids = _collect_distinct_ids(batch.user_ids for batch in batches)
        self.users = ResolvedUsers(tx, user_ids, lock_first=lock_first)
        if type_names:
            # The projections need the types too, and a later query would wait for the bulk insert.
            self._type_codes |= self.users.locked.event_types.codes
            if not self._type_codes.keys() >= set(type_names):
                known_types.clear()
                raise ContentionError("an event type was deleted, or its creation was rolled back")

    def write_rows(self, rows: Batch, *, stamp_undated: bool) -> Ints:
        """Return the outcome of each row."""
        tx, locked = self._tx, self.users.locked
        if isinstance(rows, RatingRows):
            _validate_ratings(tx, rows)
            values = rows.ratings
            types = np.where(np.isnan(values), np.int16(INTERACTION_CODE), np.int16(RATING_CODE))
        else:
            values, types = rows.values, map_ids(self._type_codes, rows.types).astype(np.int16)
        user_keys = locked.get_keys(self.users.resolve_ids(rows.user_ids))
        item_keys = map_ids(self._item_keys, rows.item_ids)

        is_deleted = rows.times < self.users.get_deletion_times(rows.user_ids, user_keys)
        if stamp_undated:
            is_deleted &= rows.times != UNDATED
        is_deleted |= item_keys == DELETED_KEY
        is_live = ~is_deleted & (types != REJECTED_CODE)
        outcomes = np.where(is_deleted, IGNORED, _OVER_TYPE_LIMIT)
        live = InteractionColumns(user_keys, item_keys, types, values, rows.times)
        live = live.filter_rows(is_live)
        if isinstance(rows, RatingRows):
            outcomes[is_live] = write_ratings(tx, locked, live, stamp_undated=stamp_undated)
        else:
            details = _select_details(rows, is_live)
            outcomes[is_live] = write_events(tx, locked, live, details, stamp_undated=stamp_undated)
        return outcomes

    def count_outcomes(self, batch: Batch, outcomes: Ints) -> IngestionCounts:
        """A new user, item or type counts only for the first batch that names it."""
        counts = np.bincount(outcomes, minlength=_OVER_TYPE_LIMIT + 1).tolist()
        user_ids = self.users.resolve_ids(batch.user_ids)
        limit_errors: dict[str, int] = {}
        if counts[OVER_LIMIT]:
            rejected = Counter(compress(user_ids, outcomes == OVER_LIMIT))
            limit_errors = {describe_user_limit(user_id): n for user_id, n in rejected.items()}
        new_types = {}
        if isinstance(batch, EventRows):
            if counts[_OVER_TYPE_LIMIT]:
                first_name = batch.types[int(np.argmax(outcomes == _OVER_TYPE_LIMIT))]
                limit_errors[describe_type_limit(first_name)] = counts[_OVER_TYPE_LIMIT]
            if self._new_types:
                names = filter(self._new_types.__contains__, get_distinct_ids(batch.types))
                new_types = {name: self._new_types.pop(name).role for name in names}
        created, updated, unchanged, *ignored_counts = counts
        return IngestionCounts(
            created,
            updated,
            unchanged,
            sum(ignored_counts),
            _claim_new_ids(self.users.locked.created_ids, user_ids),
            _claim_new_ids(self._new_item_ids, batch.item_ids),
            new_types,
            limit_errors,
        )


def _collect_distinct_ids(columns: Iterable[Sequence[str]]) -> list[str]:
    first, *others = [*map(get_distinct_ids, columns)] or [[]]
    return list(dict.fromkeys(chain(first, *others))) if others else first


def _partition_batches(batches: Sequence[Batch], users: ResolvedUsers) -> list[list[int]]:
    """Return the batch indices of each pass. A pass's batches have one class and share no user."""
    if len(batches) == 1:
        return [[0]]
    passes: dict[tuple[int, str], list[int]] = {}
    last_levels: dict[str, int] = {}  # by user id
    for index, batch in enumerate(batches):
        user_ids = users.resolve_ids(batch.user_ids)
        level = max((last_levels.get(user_id, 0) for user_id in user_ids), default=0) + 1
        last_levels |= dict.fromkeys(user_ids, level)
        passes.setdefault((level, type(batch).__name__), []).append(index)
    return [passes[key] for key in sorted(passes)]


def _concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """An optional column may be None in some of the batches. An export is never concatenated."""
    if len(batches) == 1:
        return batches[0]
    columns: dict[str, Any] = {}
    for name in (field.name for field in fields(batches[0]) if field.name != "is_export"):
        parts = [(getattr(batch, name), len(batch)) for batch in batches]
        if any(isinstance(part, np.ndarray) for part, _ in parts):
            arrays = [np.full(size, np.nan) if part is None else part for part, size in parts]
            columns[name] = np.concatenate(arrays)
        elif any(part is not None for part, _ in parts):
            columns[name] = [value for part, size in parts for value in part or [None] * size]
    return type(batches[0])(**columns)


def _validate_ratings(tx: Transaction, rows: RatingRows) -> None:
    scale = tx.state.scale
    [invalid] = ((rows.ratings < scale.low) | (rows.ratings > scale.high)).nonzero()
    if len(invalid):
        position = int(invalid[0])
        raise RatingOutOfScaleError(position, float(rows.ratings[position]), scale)


def _select_details(rows: EventRows, mask: Mask) -> EventDetails:
    ids, list_ids = (
        [*compress(column, mask)] if column and any(column) else None
        for column in (rows.ids, rows.list_ids)
    )
    revenues = None if rows.revenues is None else rows.revenues[mask]
    return EventDetails(ids, list_ids, revenues, rows.is_export)


def _claim_new_ids(new_ids: set[str], batch_ids: Sequence[str]) -> int:
    """Remove `batch_ids` from `new_ids`, and return how many were removed."""
    initial_count = len(new_ids)
    if initial_count:
        new_ids.difference_update(get_distinct_ids(batch_ids))
    return initial_count - len(new_ids)
