"""Every change of ratings or events goes through `LockedUsers`, which updates the projections."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from app.event_roles import Role
from app.model.data import UNDATED
from app.model.ranking.user_activity import hash_user_id
from app.numerics.types import Ints, Mask
from app.storage.engine.transaction import KeyFilter, Transaction
from app.storage.event_types import EventTypes
from app.storage.impressions import event_sync
from app.storage.impressions.annotation import IS_CLICK_ROLE, LIST_ID_WINDOW, ItemEvent
from app.storage.impressions.retention import read_first_retained_time
from app.storage.ingestion.event_type_codes import fetch_event_types
from app.storage.ingestion.user_rows import UserRows
from app.storage.interaction_columns import EVENT_COLUMNS, NO_INTERACTIONS, InteractionColumns
from app.storage.projections import packed_history
from app.storage.projections.count_deltas import aggregate_deltas, pack_deltas
from app.storage.projections.counted_events import (
    EventBounds,
    Roles,
    compute_counted_change,
    select_counted,
)
from app.storage.records import RATING_CODE
from app.storage.schema.tables import events

_EVENTS = sa.select(*EVENT_COLUMNS).order_by(events.c.serial)


class LockedUsers(UserRows):
    def __init__(self, tx: Transaction, key_filter: KeyFilter) -> None:
        super().__init__(tx, key_filter)
        self.bounds = self._copy_bounds()

    def apply_changes(
        self,
        added: InteractionColumns = NO_INTERACTIONS,
        removed: InteractionColumns = NO_INTERACTIONS,
        *,
        is_partial: bool = False,
        stored_pair_keys: Ints | None = None,
    ) -> None:
        """Update the projections after rows were inserted or deleted, and save the changed users.

        Unless `is_partial`, `removed` must include all stored rows of each user, item and type in
        it. The `added` events must have serials above their users' previous `max_serials`.
        `stored_pair_keys` is from `find_stored_pairs`.
        """
        before, after = removed, added
        if _has_events(added) or _has_events(removed):
            bounds = self.bounds._replace(stored_pair_keys=stored_pair_keys)
            before, after = compute_counted_change(self._tx, self._roles, bounds, added, removed)
        self._append_count_deltas(before, after)
        changed: set[int] = set()
        for interactions, sign in ((removed, -1), (added, 1)):
            if interactions.row_count:
                self._record_rows(interactions, sign)
                changed.update(self._append_to_histories(interactions, sign))
        self._expand_undone_pairs(added)
        if is_partial:  # a tombstone deletes the remaining events too
            self._repack_pairs(removed)
        self.bounds = self._copy_bounds()
        indices = sorted(changed)
        self._flush_full_tails(indices)
        self._save_users(indices, with_tails=True)
        if _has_events(removed):
            has_lists = self.shown_times[self.get_indices(removed.user_keys)] != UNDATED
            self.resync_impressions({key: key for key in removed.user_keys[has_lists].tolist()})

    def apply_to_impressions(
        self, added: InteractionColumns, list_ids: Sequence[str | None] | None
    ) -> None:
        """Pass new events, which are already in their table, to the impression store."""
        roles = self._roles[added.types]
        if Role.IMPRESSION not in roles.tobytes() and max(self.shown_times.tolist()) == UNDATED:
            return
        list_ids = list_ids or [None] * added.row_count

        def select_events(mask: Mask) -> list[ItemEvent]:
            [indices] = (mask & (added.times != UNDATED)).nonzero()
            columns = (array[indices].tolist() for array in (*added[:2], added.times))
            selected_ids = [list_ids[index] for index in indices.tolist()]
            return [*map(ItemEvent, *columns, selected_ids, strict=True)]

        shown = select_events(roles == Role.IMPRESSION)
        self.save_shown_times([(event.user_key, event.time) for event in shown])
        shown_times = self.shown_times[self.get_indices(added.user_keys)]
        clicks = select_events(IS_CLICK_ROLE[roles] & (shown_times + LIST_ID_WINDOW >= added.times))
        if shown or clicks:
            event_sync.apply_new_events(self._tx, shown, clicks)

    def resync_impressions(self, owner_keys: Mapping[int, int]) -> None:
        """Derive users' shown lists again. `owner_keys` maps each to itself, or to its account."""
        if owner_keys:
            first_time = read_first_retained_time(self._tx)
            self.save_shown_times(event_sync.resync_users(self._tx, owner_keys, first_time).items())

    def subtract_from_totals(self, interactions: InteractionColumns) -> None:
        """Subtract a user's ratings, or all of a user's events, from the store-wide counts."""
        self._append_count_deltas(select_counted(interactions, self._roles), NO_INTERACTIONS)
        self._record_rows(interactions, -1)

    @cached_property
    def event_types(self) -> EventTypes:
        """Read after the users were locked, so it has the type of each of their events."""
        return fetch_event_types(self._tx)

    @cached_property
    def _roles(self) -> Roles:
        return self.event_types.roles

    @cached_property
    def _user_hashes(self) -> Ints:
        return np.array([*map(hash_user_id, self._ids)])

    def _copy_bounds(self) -> EventBounds:
        return EventBounds(
            self.keys,
            self.event_counts.copy(),
            self.max_stated_times.copy(),
            self.max_serials.copy(),
        )

    def _append_count_deltas(self, before: InteractionColumns, after: InteractionColumns) -> None:
        parts = [
            pack_deltas(counted, self._user_hashes[self.get_indices(counted.user_keys)], sign)
            for counted, sign in ((before, -1), (after, 1))
            if counted.row_count
        ]
        if parts:
            deltas = parts[0] if len(parts) == 1 else aggregate_deltas(b"".join(parts))
            self._tx.mark_data_changed().count_deltas.append(deltas)

    def _expand_undone_pairs(self, added: InteractionColumns) -> None:
        """Pack a pair's events again if a back-dated undo event may cancel part of an aggregate."""
        if not (_has_events(added) and Role.UNDO in self._roles[added.types].tobytes()):
            return
        indices = self.get_indices(added.user_keys)
        undo_events = added.take_rows(
            (self._roles[added.types] == Role.UNDO)
            & (self.bounds.max_serials[indices] > packed_history.EXACT_EVENT_COUNT)
            & (added.times <= self.bounds.max_stated_times[indices])
        )
        self._repack_pairs(undo_events)

    def _repack_pairs(self, pairs: InteractionColumns) -> None:
        """Replace the packed events of these users and items with the stored rows."""
        key_filter = {
            events.c.user_key: pairs.user_keys.tolist(),
            events.c.item_key: pairs.item_keys.tolist(),
        }
        if rows := self._tx.fetch_rows(_EVENTS, key_filter):
            for sign in (-1, 1):
                self._append_to_histories(InteractionColumns.from_rows(rows), sign)

    def _record_rows(self, interactions: InteractionColumns, sign: int) -> None:
        """Add the rows to the pending change's item users and histogram, or subtract them."""
        change = self._tx.mark_data_changed()
        change.signed_pairs.append(sign * interactions.pair_keys)
        is_rating = interactions.types == RATING_CODE
        for rating, count in Counter(interactions.values[is_rating].tolist()).items():
            change.histogram_deltas[RATING_CODE, rating] += sign * count
        for code, count in Counter(interactions.types[~is_rating].tolist()).items():
            change.histogram_deltas[code, 0.0] += sign * count

    def reset_projections(self) -> None:
        """Clear each user's counts and history tail, so that a rebuild can add them again."""
        self.rating_counts[:] = self.event_counts[:] = self.null_rating_counts[:] = 0
        self._recent = [None] * len(self._ids)
        self.bounds.event_counts[:] = self.bounds.max_serials[:] = 0
        self._save_users([*range(len(self._ids))], with_tails=True)

    def _flush_full_tails(self, indices: list[int]) -> None:
        """Move each history tail that exceeds MAX_RECENT_BYTES to a segment."""
        segments = {}
        for index in indices:
            if len(self._recent[index]) > packed_history.MAX_RECENT_BYTES:
                segments[int(self.keys[index])], self._recent[index] = self._recent[index], None
        if segments:
            packed_history.append_segments(self._tx, segments, self._roles)


def _has_events(interactions: InteractionColumns) -> bool:
    return interactions.row_count > 0 and (
        interactions.types[0] != RATING_CODE or interactions.types.max() != RATING_CODE
    )
