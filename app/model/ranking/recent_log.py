"""The store's latest counted interactions, in time order, linked by item and by user.

Minute trends and live item-to-item counts are read from it. Its order is canonical, and its sums
are integers, so it is a function of the current interactions and not of their order of arrival.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.model.data import HOUR, UNDATED
from app.numerics.jit.kernels import kernel
from app.numerics.types import Floats, Ints

MINUTE = HOUR // 60
MAX_VISIBLE_ENTRIES = 250_000
# Older entries are retained to replace deleted ones. Without enough, the log must be reloaded.
MIN_RETAINED_ENTRIES, MAX_RETAINED_ENTRIES = 300_000, 350_000
FULL_WEIGHT = 1024  # of a positive event, or of the highest rating
MINUTE_HALF_LIVES = {"five_minutes": 5, "half_an_hour": 30, "three_hours": 180}
MIN_CLOCK_USERS = 3  # this many users must have reached a minute for the clock to advance to it

# The columns of `RecentLog.entries`. The first four are the sort key. The others are indices of
# entries, or -1. A bucket holds the users whose hashes have the same low bits.
TIME, USER, ITEM, WEIGHT = range(_KEY_LENGTH := 4)
PREVIOUS_OF_ITEM, PREVIOUS_OF_USER, NEXT_OF_USER, _PREVIOUS_OF_BUCKET = range(4, _COLUMN_COUNT := 8)

_TREND_COUNT, _DECAY_UNIT = len(MINUTE_HALF_LIVES), 2**20
_MAX_AGE = 12 * max(MINUTE_HALF_LIVES.values())  # an entry of this age or more adds nothing
_AGES = np.append(np.arange(_MAX_AGE), np.inf)
_DECAYS = (_DECAY_UNIT * 0.5 ** (_AGES[:, None] / [*MINUTE_HALF_LIVES.values()])).astype(np.int64)
_EXCLUDED = 2**40  # a minute at which every entry has exceeded _MAX_AGE
TREND_UNIT = FULL_WEIGHT * _DECAY_UNIT  # what one new event adds to `RecentLog.trend_sums`

type Table = NDArray[np.int64]


class LogChanges(NamedTuple):
    """Interactions to add or remove, in the order of the log."""

    keys: Table  # [change_count, 4]: TIME, USER, ITEM and WEIGHT
    counts: Table  # [change_count]: negative for a removal

    @classmethod
    def from_columns(
        cls, times: Ints, users: Ints, items: Ints, positive_counts: Floats, counts: Ints
    ) -> Self:
        """`positive_counts` is 1 for a positive event, and from 0 to 1 for a rating."""
        keys = np.empty((_KEY_LENGTH, len(times)), np.int64)
        keys[TIME], keys[USER], keys[ITEM] = times, users, items
        keys[WEIGHT] = np.rint(positive_counts * FULL_WEIGHT)
        order = np.lexsort(keys[::-1])
        return cls(keys.T.take(order, axis=0), counts[order].astype(np.int64))


class RecentLog:
    """Updates change the arrays in place, so readers hold `lock` or use `read_optimistically`."""

    def __init__(self, first_time: int = UNDATED) -> None:
        """Changes before `first_time`, and undated ones, are ignored."""
        self.lock = threading.Lock()
        self.entries: Table = np.zeros((0, _COLUMN_COUNT), np.int64)
        self.start = self.stop = 0  # the visible range of `entries`
        self.last_by_item: Ints = np.zeros(0, np.int32)  # an index of `entries`, or -1
        self.trend_sums: Table = np.zeros((0, len(MINUTE_HALF_LIVES)), np.int64)  # by item
        self.minute = 0  # the clock, since 1970
        self._last_by_bucket = np.full(1, -1, np.int32)
        self._update_count = 0
        self._is_truncated = first_time != UNDATED
        self._min_key = np.array([max(first_time, UNDATED + 1), 0, 0, 0])

    @property
    def needs_reload(self) -> bool:
        """Whether removals have made entries visible that the log no longer has."""
        return self._is_truncated and self.stop < MAX_VISIBLE_ENTRIES

    def apply_changes(self, changes: LogChanges, clock_hour: int) -> None:
        """Apply `changes`, and move the clock to a minute of `clock_hour`.

        The cost is proportional to the number of entries after the earliest change.
        """
        with self.lock:
            self._update_count += 1
            position, tail = _merge_tail(self.entries, self.stop, *changes, self._min_key)
            stop = position + len(tail)
            self._ensure_item_capacity(_count_items(tail))
            if stop > len(self.entries):
                self._reallocate(np.concatenate([self.entries[:position, :_KEY_LENGTH], tail]))
                position, tail, stop = self.stop, tail[:0], self.stop
            links = self.entries, self.last_by_item, self._last_by_bucket
            start = max(stop - MAX_VISIBLE_ENTRIES, 0)
            old_state = self.start, self.stop, self.minute
            self.minute = _replace_tail(
                *links, self.trend_sums, *old_state, position, tail, start, clock_hour
            )
            self.start, self.stop = start, stop

    def read_optimistically[*Arguments, Result](
        self, read: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call `read` without the lock, and again with it if an update overlapped the call.

        `read` must have no side effect, and must check the range of any link that it follows.
        """
        with self.lock:
            update_count = self._update_count
        result = read(*arguments)
        with self.lock:
            return result if update_count == self._update_count else read(*arguments)

    def count_between(self, start_time: int, stop_time: int) -> NDArray[np.float64] | None:
        """Return positive counts by item, or None if the visible entries begin too late."""
        with self.lock:
            entries = self.entries[self.start : self.stop]
            start, stop = (find_time(entries, 0, len(entries), t) for t in (start_time, stop_time))
            if start == 0 and len(entries) == MAX_VISIBLE_ENTRIES:
                return None
            items, weights = entries[start:stop, ITEM], entries[start:stop, WEIGHT]
            return np.bincount(items, weights, minlength=1) / FULL_WEIGHT

    def get_time_of_latest(self, count: int) -> int:
        """Return the time of the `count`th latest entry, or UNDATED if there are fewer."""
        with self.lock:
            return int(self.entries[self.stop - count, TIME]) if self.stop >= count else UNDATED

    def _ensure_item_capacity(self, item_count: int) -> None:
        if item_count > len(self.last_by_item):
            padding = 0, item_count + item_count // 8 - len(self.last_by_item)
            self.last_by_item = np.pad(self.last_by_item, padding, constant_values=-1)
            self.trend_sums = np.pad(self.trend_sums, (padding, (0, 0)))

    def _reallocate(self, keys: Table) -> None:
        """Link `keys` in new arrays, without the oldest ones if there are too many."""
        if len(keys) > MAX_RETAINED_ENTRIES:
            self._min_key, self._is_truncated = keys[-MIN_RETAINED_ENTRIES].copy(), True
            first = len(keys) - MIN_RETAINED_ENTRIES
            while first and (keys[first - 1] == self._min_key).all():
                first -= 1
            keys = keys[first:]
        capacity = max(min(2 * len(keys) + 64, MAX_RETAINED_ENTRIES), len(keys))
        self.entries = np.zeros((capacity, _COLUMN_COUNT), np.int64)
        self._last_by_bucket = np.full(1 << capacity.bit_length(), -1, np.int32)
        self.last_by_item[:], self.trend_sums[:] = -1, 0
        _append_entries(self.entries, self.last_by_item, self._last_by_bucket, 0, keys)
        self.start = self.stop = len(keys)  # the sums cover this range, which is empty


@kernel
def find_time(entries: Table, start: int, stop: int, time: int) -> int:
    """Return the first index from `start` to `stop` whose entry is not before `time`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if entries[middle, TIME] < time else (start, middle)
    return start


@kernel
def _count_items(keys: Table) -> int:
    item_count = 0
    for index in range(len(keys)):
        item_count = max(item_count, keys[index, ITEM] + 1)
    return item_count


@kernel
def _compare_keys(left: Table, right: Table) -> int:
    for column in range(_KEY_LENGTH):
        if left[column] != right[column]:
            return -1 if left[column] < right[column] else 1
    return 0


@kernel
def _merge_tail(
    entries: Table, stop: int, keys: Table, counts: Table, min_key: Table
) -> tuple[int, Table]:
    """Return the first index that the changes affect, and the new keys from that index on."""
    change, capacity = 0, 0
    while change < len(keys) and _compare_keys(keys[change], min_key) < 0:
        change += 1
    position = find_time(entries, 0, stop, keys[change, TIME]) if change < len(keys) else stop
    for count in counts[change:]:
        capacity += max(count, 0)
    tail, length = np.empty((stop - position + capacity, _KEY_LENGTH), np.int64), 0
    index = position
    while index < stop or change < len(keys):
        is_stored = change == len(keys) or (
            index < stop and _compare_keys(entries[index], keys[change]) < 0
        )
        key, count = entries[index] if is_stored else keys[change], 0
        while index < stop and _compare_keys(entries[index], key) == 0:
            index, count = index + 1, count + 1
        while change < len(keys) and _compare_keys(keys[change], key) == 0:
            change, count = change + 1, count + counts[change]
        for _ in range(count):
            for column in range(_KEY_LENGTH):
                tail[length, column] = key[column]
            length += 1
    return position, tail[:length]


@kernel
def _replace_tail(
    entries: Table,
    last_by_item: Ints,
    last_by_bucket: Ints,
    sums: Table,
    old_start: int,
    old_stop: int,
    old_minute: int,
    position: int,
    tail: Table,
    start: int,
    clock_hour: int,
) -> int:
    """Replace the entries from `position` on, update `sums`, and return the clock's minute."""
    _update_trends(sums, entries, max(position, old_start), old_stop, old_minute, _EXCLUDED)
    _remove_entries(entries, last_by_item, last_by_bucket, position, old_stop)
    _append_entries(entries, last_by_item, last_by_bucket, position, tail)
    stop = position + len(tail)
    minute = min(max(_find_minute(entries, start, stop), 60 * clock_hour), 60 * clock_hour + 59)
    # Of the entries before `position`, some become invisible, some visible, and some stay so.
    _update_trends(sums, entries, old_start, min(start, position), old_minute, _EXCLUDED)
    _update_trends(sums, entries, start, min(old_start, position), _EXCLUDED, minute)
    if minute != old_minute:
        _update_trends(sums, entries, max(start, old_start), position, old_minute, minute)
    _update_trends(sums, entries, max(start, position), stop, _EXCLUDED, minute)
    return minute


@kernel
def _update_trends(
    sums: Table, entries: Table, start: int, stop: int, old_minute: int, minute: int
) -> None:
    """Replace a range of entries' decayed weights at `old_minute` with those at `minute`.

    An entry that is ahead of a minute has the age 0.
    """
    index = find_time(entries, start, stop, (min(old_minute, minute) - _MAX_AGE) * MINUTE)
    changes = np.empty(_TREND_COUNT, np.int64)
    while index < stop:
        entry_minute = entries[index, TIME] // MINUTE
        old_age = min(max(old_minute - entry_minute, 0), _MAX_AGE)
        age = min(max(minute - entry_minute, 0), _MAX_AGE)
        for column in range(_TREND_COUNT):
            changes[column] = _DECAYS[age, column] - _DECAYS[old_age, column]
        while index < stop and entries[index, TIME] < (entry_minute + 1) * MINUTE:
            item, weight = np.uint64(entries[index, ITEM]), entries[index, WEIGHT]
            for column in range(_TREND_COUNT):
                sums[item, column] += weight * changes[column]
            index += 1


@kernel
def _find_minute(entries: Table, start: int, stop: int) -> int:
    """Return the latest minute that MIN_CLOCK_USERS users have reached, or else 0."""
    users, user_count = np.empty(MIN_CLOCK_USERS, np.int64), 0
    for index in range(stop - 1, start - 1, -1):
        is_new = True
        for user in users[:user_count]:
            is_new &= user != entries[index, USER]
        if is_new:
            users[user_count], user_count = entries[index, USER], user_count + 1
            if user_count == MIN_CLOCK_USERS:
                return int(entries[index, TIME] // MINUTE)
    return 0


@kernel
def _append_entries(
    entries: Table, last_by_item: Ints, last_by_bucket: Ints, position: int, keys: Table
) -> None:
    for offset in range(len(keys)):
        index, user, item = position + offset, keys[offset, USER], keys[offset, ITEM]
        for column in range(_KEY_LENGTH):
            entries[index, column] = keys[offset, column]
        bucket = user & (len(last_by_bucket) - 1)
        previous = entries[index, _PREVIOUS_OF_BUCKET] = np.int64(last_by_bucket[bucket])
        while previous >= 0 and entries[previous, USER] != user:
            previous = entries[previous, _PREVIOUS_OF_BUCKET]
        if previous >= 0:
            entries[previous, NEXT_OF_USER] = index
        entries[index, PREVIOUS_OF_USER], entries[index, NEXT_OF_USER] = previous, -1
        entries[index, PREVIOUS_OF_ITEM] = last_by_item[item]
        last_by_item[item] = last_by_bucket[bucket] = index


@kernel
def _remove_entries(
    entries: Table, last_by_item: Ints, last_by_bucket: Ints, position: int, stop: int
) -> None:
    """Unlink and erase the entries from `position` to `stop`, which are the last ones."""
    for index in range(stop - 1, position - 1, -1):
        bucket = entries[index, USER] & (len(last_by_bucket) - 1)
        last_by_bucket[bucket] = entries[index, _PREVIOUS_OF_BUCKET]
        last_by_item[entries[index, ITEM]] = entries[index, PREVIOUS_OF_ITEM]
        if entries[index, PREVIOUS_OF_USER] >= 0:
            entries[entries[index, PREVIOUS_OF_USER], NEXT_OF_USER] = -1
        entries[index] = 0
