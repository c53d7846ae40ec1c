"""Item-to-item counts from the recent log: what an item's latest users chose next, or with it.

They are counted for each request, so a write stores no item pairs.
"""

from typing import NamedTuple

import numpy as np

from app.model.ranking.recent_log import (
    FULL_WEIGHT,
    ITEM,
    MINUTE,
    NEXT_OF_USER,
    PREVIOUS_OF_ITEM,
    PREVIOUS_OF_USER,
    TIME,
    USER,
    WEIGHT,
    RecentLog,
    Table,
    find_time,
)
from app.numerics.jit.kernels import kernel
from app.numerics.jit.prefetch import prefetch_range
from app.numerics.types import Floats, Ints

# The columns of `LiveNeighbours.counts`. A user adds at most 1 to each.
TRANSITIONS, RECENT_TRANSITIONS, COOCCURRENCES, USER_COUNT = range(COUNT_COLUMNS := 4)
MAX_STEPS = 6  # how many of a user's interactions are read before an occurrence, and after it
STEP_DECAY = 0.5  # of a transition, for each interaction between its two items
RECENT_MINUTES = 30  # the age at which a recent transition counts half
MAX_COOCCURRENCE_GAP = 30 * MINUTE
MAX_OCCURRENCES_PER_USER = 4  # bounds the scan of an item that few users choose repeatedly
MIN_WEIGHT = FULL_WEIGHT // 2  # a positive event, or a rating in the top half of the scale


class LiveNeighbours(NamedTuple):
    """For each source item, the items that its sampled users also chose, in CSR layout."""

    indptr: Ints  # [source_count + 1]
    rows: Ints  # [entry_count]: model rows, distinct within a source
    counts: Floats  # [entry_count, COUNT_COLUMNS]
    sample_sizes: Ints  # [source_count]: the number of users


def count_neighbours(
    log: RecentLog,
    ordered_since: int,
    sources: Ints,
    max_users: Ints,
    item_rows: Ints,
    scratch: Ints,
) -> LiveNeighbours:
    """Sample the latest `max_users` users of each of `sources`, which are items of `log`.

    `item_rows` maps those items to model rows, and ends with a sentinel -1. Entries up to
    the time `ordered_since` are from a bulk load, whose order means nothing, and are ignored.
    """
    with log.lock:
        arrays = log.entries[: log.stop], log.last_by_item, log.start, log.minute, ordered_since
        return count_in_entries(*arrays, sources, max_users, item_rows, scratch)


@kernel
def count_in_entries(
    entries: Table,
    last_by_item: Ints,
    start: int,
    minute: int,
    ordered_since: int,
    sources: Ints,
    max_users: Ints,
    item_rows: Ints,
    scratch: Ints,
) -> LiveNeighbours:
    """As `count_neighbours`. It checks each link, so it is safe in `read_optimistically`."""
    start = find_time(entries, start, len(entries), ordered_since + 1)
    capacity, length = 2 * MAX_STEPS * max_users.sum(), 0
    indptr, sample_sizes = np.zeros(len(sources) + 1, np.int32), np.zeros(len(sources), np.int32)
    rows, counts = np.empty(capacity, np.int32), np.empty((capacity, COUNT_COLUMNS), np.float32)
    last_samples = np.empty(capacity, np.int32)  # the last sample that counted for each neighbour
    for source_index, source in enumerate(sources):
        occurrences = _sample_occurrences(
            entries, last_by_item, start, source, max_users[source_index]
        )
        _prefetch_linked_entries(entries, start, occurrences)
        for sample, occurrence in enumerate(occurrences):
            time = entries[occurrence, TIME]
            for link in (NEXT_OF_USER, PREVIOUS_OF_USER):
                index, transition = occurrence, 1.0
                for _ in range(MAX_STEPS):
                    index = entries[index, link]
                    if not start <= index < len(entries):
                        break
                    gap, item = entries[index, TIME] - time, entries[index, ITEM]
                    if gap < -MAX_COOCCURRENCE_GAP:
                        break
                    row = item_rows[min(item, len(item_rows) - 1)]
                    if item == source or row < 0 or entries[index, WEIGHT] < MIN_WEIGHT:
                        continue
                    if not scratch[row]:
                        rows[length], counts[length], last_samples[length] = row, 0, -1
                        length += 1
                        scratch[row] = length
                    slot = scratch[row] - 1
                    if last_samples[slot] == sample:
                        continue
                    last_samples[slot] = sample
                    counts[slot, USER_COUNT] += 1
                    counts[slot, COOCCURRENCES] += gap <= MAX_COOCCURRENCE_GAP
                    if gap > 0:
                        age = max(minute - entries[index, TIME] // MINUTE, 0) / RECENT_MINUTES
                        counts[slot, TRANSITIONS] += transition
                        counts[slot, RECENT_TRANSITIONS] += transition / (1 + age * age)
                        transition *= STEP_DECAY
        for slot in range(indptr[source_index], length):
            scratch[rows[slot]] = 0
        indptr[source_index + 1], sample_sizes[source_index] = length, len(occurrences)
    return LiveNeighbours(indptr, rows[:length], counts[:length], sample_sizes)


@kernel
def _prefetch_linked_entries(entries: Table, start: int, occurrences: Ints) -> None:
    """Follow all users' links one step at a time, so that their cache misses overlap."""
    width = entries.shape[1]
    for link, step_count in ((PREVIOUS_OF_USER, 1), (NEXT_OF_USER, MAX_STEPS)):
        indices, count = occurrences.copy(), len(occurrences)
        for _ in range(step_count):
            active_count, count = count, 0
            for position in range(active_count):
                indices[count] = index = entries[indices[position], link]
                prefetch_range(entries, index * width, 1)
                prefetch_range(entries, index * width + link, 1)
                count += start <= index < len(entries)


@kernel
def _sample_occurrences(
    entries: Table, last_by_item: Ints, start: int, item: int, max_users: int
) -> Ints:
    """Return the latest positive entry of `item` for each of its latest users."""
    capacity, index = 4, last_by_item[item] if item < len(last_by_item) else -1
    while capacity < 2 * max_users:
        capacity *= 2
    users, occurrences, count = np.full(capacity, -1, np.int64), np.empty(max_users, np.int64), 0
    for _ in range(MAX_OCCURRENCES_PER_USER * max_users):
        if not start <= index < len(entries) or count == max_users:
            break
        user = entries[index, USER]
        slot = user & (capacity - 1)
        while users[slot] >= 0 and users[slot] != user:
            slot = (slot + 1) & (capacity - 1)
        if users[slot] < 0 and entries[index, WEIGHT] >= MIN_WEIGHT:
            users[slot], occurrences[count], count = user, index, count + 1
        index = entries[index, PREVIOUS_OF_ITEM]
    return occurrences[:count]
