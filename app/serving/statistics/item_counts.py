"""Interaction counts for each item. They come from the store, so they do not need a model.

They hold only effective interactions, and count a user once for an item, a type and a UTC day.
"""

import threading
import time
from collections import OrderedDict
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.event_roles import Role
from app.model.data import HOUR, Scale
from app.model.history import compute_rating_popularity
from app.model.ranking.clock import to_hours
from app.model.ranking.hourly_sums import HourlyChunk, HourlySums, round_sums
from app.model.ranking.recent_log import MINUTE, LogChanges
from app.model.ranking.trends import Trends
from app.numerics.jit.kernels import kernel
from app.numerics.types import Floats, Ints
from app.serving.statistics.daily_counts import DailyCounts
from app.storage.event_types import is_browsing_consumption
from app.storage.projections.count_deltas import TYPE_CODE_COUNT
from app.storage.records import RATING_CODE, ActivityChanges, Revisions

PRIOR_RATING_COUNT = 5  # each item's average is damped by this many ratings at the global mean
MAX_CACHED_WINDOWS = 8
MAX_MINUTE_WINDOW = 24 * HOUR
# The columns of the per-item totals. Readers ignore the last, which is 0 outside `_sum_deltas`.
INTERACTION_COUNT, RATING_COUNT, RATING_SUM, _PENDING_RATING_COUNT = range(4)

type Doubles = NDArray[np.float64]

_CONVERSION = int(Role.CONVERSION)
_compute_rating_popularity = kernel(compute_rating_popularity)


class _Totals(NamedTuple):
    """Sums over all items."""

    interaction_count: int = 0
    conversion_count: int = 0
    rating_count: int = 0
    rating_sum: float = 0.0
    rated_item_count: int = 0


class ItemCounts:
    """Each query takes item keys and returns `[len(keys)]`.

    One thread may apply changes while any number of threads read.
    """

    def __init__(self, revisions: Revisions, initial_counts: ActivityChanges) -> None:
        self._declared_scale, self._event_types = revisions.scale, revisions.event_types
        self._is_counted_type = np.zeros(TYPE_CODE_COUNT, np.bool_)  # RATING_CODE is the last
        self.trends = Trends(initial_counts.recent_since)
        self.daily = DailyCounts()
        self._item_totals = np.zeros((1, 4))  # [key capacity, 4]
        self._totals = _Totals()
        self.browsing_consumes = True
        self._positive_counts = HourlySums()
        # An LRU cache of positive counts by item key, keyed by the first hour of the window.
        self._windows: OrderedDict[int, Doubles] = OrderedDict()
        self._window_lock = threading.Lock()
        self.scale = self._compute_scale(initial_counts)
        self.apply_changes(initial_counts)

    @property
    def interaction_count(self) -> int:
        return self._totals.interaction_count

    def switch_settings(self, revisions: Revisions) -> bool:
        """Adopt the settings, or return False if they change what has been counted."""
        old, new = self._event_types, revisions.event_types
        if revisions.scale != self._declared_scale or any(
            code >= len(new.names)
            or (old.roles[code], old.weights[code]) != (new.roles[code], new.weights[code])
            for code in np.flatnonzero(self._is_counted_type[:RATING_CODE])
        ):
            return False
        self._event_types = new
        return True

    def can_apply(self, changes: ActivityChanges) -> bool:
        """Return False if `changes` has an unknown event type, or changes the effective scale."""
        return (
            int(changes.types.max(initial=0)) < len(self._event_types.names)
            and self._compute_scale(changes) == self.scale
        )

    def apply_changes(self, changes: ActivityChanges) -> None:
        _, keys, times, types, counts, totals, user_activity, recent, _ = changes
        if not len(keys):
            return
        store_totals, weights = self._compute_totals(changes), self._event_types.weights
        popularity, positive_counts = _accumulate_deltas(
            keys, types, counts, totals, weights, self.scale, self._item_totals
        )
        self._is_counted_type[types] = True
        self.trends.add_counts(keys, times, counts, popularity, user_activity)
        self.trends.add_recent(self._to_log_changes(recent))
        self.daily.add_counts(times // (24 * HOUR), types, counts)
        self._totals = store_totals
        event_count = store_totals.interaction_count - store_totals.rating_count
        self.browsing_consumes = is_browsing_consumption(store_totals.conversion_count, event_count)
        hours = to_hours(times).astype(np.int32)
        with self._window_lock:
            self._positive_counts.add_chunk(HourlyChunk(keys, hours, positive_counts))
            for start, window in self._windows.items():
                self._windows[start] = window = _ensure_capacity(window, len(self._item_totals))
                np.add.at(window, keys, positive_counts * (hours >= start))

    def get_interaction_counts(self, keys: Ints) -> Doubles:
        return _get_or_zero(self._item_totals[:, INTERACTION_COUNT], keys)

    def get_popularity(self, keys: Ints) -> Floats:
        return _get_or_zero(self.trends.table[:, 0], keys).astype(np.float32)

    def count_recent_interactions(self, keys: Ints, days: float) -> Doubles:
        """Return the positive counts of the last `days`.

        If the data's clock is before that window, the window ends at the clock instead of now.
        """
        duration, now = int(days * 24 * HOUR), time.time_ns() // 1000
        is_current = self.trends.now + min(duration, HOUR) >= now - duration
        return self.count_window(keys, duration, now if is_current else self.trends.now)

    def count_window(self, keys: Ints, duration: int, now: int) -> Doubles:
        """Return the positive counts from `duration` microseconds before `now` on.

        The window starts at a whole minute if it is short and `trends.recent` covers it, and
        otherwise at a whole hour. If it starts before the horizon, it covers all earlier times.
        """
        start = now - duration
        start = start // MINUTE * MINUTE if start >= self.trends.horizon * HOUR else 0
        if duration <= MAX_MINUTE_WINDOW and start % HOUR:
            next_hour = start // HOUR + 1
            if (counts := self.trends.recent.count_between(start, next_hour * HOUR)) is not None:
                return _get_or_zero(counts, keys) + self._count_hours(keys, next_hour)
        return self._count_hours(keys, start // HOUR)

    def _count_hours(self, keys: Ints, start: int) -> Doubles:
        with self._window_lock:
            if start not in self._windows:
                self._windows[start] = self._count_since(start)
                if len(self._windows) > MAX_CACHED_WINDOWS:
                    self._windows.popitem(last=False)
            self._windows.move_to_end(start)
            window = self._windows[start]
        return round_sums(_get_or_zero(window, keys))

    def compute_average_ratings(self, keys: Ints) -> tuple[Doubles, Ints] | None:
        """Return damped average ratings and rating counts, or None if the store has no ratings."""
        if not (totals := self._totals).rating_count:
            return None
        counts = _get_or_zero(self._item_totals[:, RATING_COUNT], keys)
        sums = _get_or_zero(self._item_totals[:, RATING_SUM], keys)
        prior_sum = PRIOR_RATING_COUNT * totals.rating_sum / totals.rating_count
        return (sums + prior_sum) / (counts + PRIOR_RATING_COUNT), counts.astype(np.int64)

    def _to_log_changes(self, deltas: np.ndarray) -> LogChanges:
        types = deltas["type"]
        from_ratings = compute_rating_popularity(1, deltas["value"], self.scale)
        from_events = self._event_types.weights[types] > 0
        positive_counts = np.where(types == RATING_CODE, from_ratings, from_events)
        return LogChanges.from_columns(
            deltas["time"], deltas["user"], deltas["item"], positive_counts, deltas["count"]
        )

    def _count_since(self, start: int) -> Doubles:
        keys, _, positive_counts = self._positive_counts.select_since(start)
        return np.bincount(keys, positive_counts, minlength=1).astype(float)

    def _compute_scale(self, changes: ActivityChanges) -> Scale:
        """Return the effective rating scale, as it is once `changes` is applied."""
        interaction_count, _, count, total, rated_item_count = self._compute_totals(changes)
        return self._declared_scale.get_effective_scale(
            total / count if count else None, rated_item_count, interaction_count > count
        )

    def _compute_totals(self, changes: ActivityChanges) -> _Totals:
        """Return the totals as they are once `changes` is applied, and make room for its items."""
        _, keys, _, types, counts, totals, *_ = changes
        self._item_totals = _ensure_capacity(self._item_totals, int(keys.max(initial=0)) + 1)
        sums = _sum_deltas(keys, types, counts, totals, self._event_types.roles, self._item_totals)
        return _Totals._make(map(add, self._totals, sums, strict=True))


@kernel
def _sum_deltas(
    keys: Ints, types: Ints, counts: Ints, totals: Doubles, type_roles: Ints, item_totals: Doubles
) -> tuple[int, int, int, float, int]:
    """Return what count deltas would add to each field of `_Totals`."""
    interaction_count = conversion_count = rating_count = rated_item_count = 0
    rating_sum = 0.0
    for index, key in enumerate(keys):
        count = counts[index]
        interaction_count += count
        if types[index] == RATING_CODE:
            rating_count, rating_sum = rating_count + count, rating_sum + totals[index]
            previous_count = (
                item_totals[key, RATING_COUNT] + item_totals[key, _PENDING_RATING_COUNT]
            )
            rated_item_count += int(previous_count + count != 0) - int(previous_count != 0)
            item_totals[key, _PENDING_RATING_COUNT] += count
        elif type_roles[types[index]] == _CONVERSION:
            conversion_count += count
    for key in keys:
        item_totals[key, _PENDING_RATING_COUNT] = 0
    return interaction_count, conversion_count, rating_count, rating_sum, rated_item_count


@kernel
def _accumulate_deltas(
    keys: Ints,
    types: Ints,
    counts: Ints,
    totals: Doubles,
    type_weights: Floats,
    scale: Scale,
    item_totals: Doubles,
) -> tuple[Doubles, Doubles]:
    """Add count deltas to `item_totals`.

    Returns their popularity and their positive counts, both `[delta_count]`. A positive event has
    a positive count of 1, and a rating from 0 (lowest) to 1 (highest).
    """
    popularity, positive_counts = np.empty_like(totals), np.empty_like(totals)
    for index, key in enumerate(keys):
        type_code, count, total = types[index], counts[index], totals[index]
        item_totals[key, INTERACTION_COUNT] += count
        if type_code == RATING_CODE:
            item_totals[key, RATING_COUNT] += count
            item_totals[key, RATING_SUM] += total
            popularity[index] = _compute_rating_popularity(count, total, scale)
            positive_counts[index] = popularity[index]
        else:
            popularity[index] = type_weights[type_code] * total
            positive_counts[index] = count if type_weights[type_code] > 0 else 0
    return popularity, positive_counts


def _ensure_capacity(table: Doubles, row_count: int) -> Doubles:
    """Return `table`, or a zero-padded copy with spare rows if it has fewer than `row_count`."""
    if len(table) >= row_count:
        return table
    padding = np.zeros((row_count + row_count // 8 - len(table), *table.shape[1:]))
    return np.concatenate([table, padding])


def _get_or_zero(values: Doubles, keys: Ints) -> Doubles:
    """Return `values[keys]`, with 0 for an item that was created after the array."""
    return np.where(keys < len(values), values[np.minimum(keys, len(values) - 1)], 0)
