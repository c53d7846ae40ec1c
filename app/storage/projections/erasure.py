"""Erase the traces of deleted users from the count deltas and the histogram.

Deleting a user only appends negative deltas, which is fast and lets every worker follow the change
incrementally. A delta and its negation still reveal the rating, so a background sweep then sums
each such pair to zero and drops it. The sweep runs in short transactions, each of which preserves
every sum. It also moves old deltas to the merged counts: see `merged_counts.py`.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.model.data import UNDATED
from app.model.ranking.clock import Timeline
from app.numerics.types import Ints
from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Transaction, to_columns
from app.storage.errors import UnavailableError
from app.storage.projections import item_users, merged_counts
from app.storage.projections.activity import scan_deltas
from app.storage.projections.change_log import LOCK_SHARDS, MAX_SEGMENT_BYTES
from app.storage.projections.count_deltas import (
    DELTA_DTYPE,
    aggregate_deltas,
    compute_delta_keys,
    to_user_activity,
)
from app.storage.schema.tables import activity, change_logs, histogram

# A worker that has not read a deletion's deltas within this delay has to reload all counts.
SWEEP_DELAY_SECONDS = 5
STEP_BYTES = MAX_SEGMENT_BYTES
# The pause after a step or a sweep, as a multiple of its duration.
STEP_PAUSE_FACTOR, SWEEP_PAUSE_FACTOR = 4, 10
ACCUMULATOR_REVISION = -1  # the segment of shard 0 in which a sweep sums the deltas

logger = logging.getLogger(__name__)

_SHARD_REVISIONS = sa.select(change_logs.c.revision).order_by(change_logs.c.id)
# The segments that workers no longer need to read individually.
_SWEEPABLE_SIZES = sa.select(activity.c.revision, sa.func.length(activity.c.cells)).where(
    activity.c.ledger == sa.bindparam("shard"),
    activity.c.revision >= sa.bindparam("first"),
    activity.c.merged | (activity.c.revision <= sa.bindparam("last")),
)
_SEGMENTS = sa.select(activity.c.revision, activity.c.cells).where(
    activity.c.ledger == sa.bindparam("shard")
)
_BIN_KEY = histogram.c.type, histogram.c.rating
_NEGATIVE_BINS = sa.select(*_BIN_KEY).where(histogram.c.count < 0).distinct()
_BIN_COUNTS = sa.select(*_BIN_KEY, histogram.c.count)


type RebuildCounts = Callable[[Transaction], None]


class _Segment(NamedTuple):
    revision: int
    deltas: bytes


class Eraser:
    """Runs sweeps on a background thread."""

    def __init__(self, database: Database, rebuild_counts: RebuildCounts) -> None:
        self._database, self._rebuild_counts = database, rebuild_counts
        self._executor = ThreadPoolExecutor(1, "erasure")
        self._requested, self._closing = threading.Event(), threading.Event()

    def request_sweep(self) -> None:
        """Schedule a sweep of all deletions so far. It finishes before `close` returns."""
        if not (self._requested.is_set() or self._closing.is_set()):
            self._requested.set()
            self._executor.submit(self._run_sweep)

    def close(self) -> None:
        self._closing.set()
        self._executor.shutdown()

    def _run_sweep(self) -> None:
        self._requested.clear()
        try:
            revisions = [revision for (revision,) in self._database.fetch_rows(_SHARD_REVISIONS)]
            self._closing.wait(SWEEP_DELAY_SECONDS)
            sweep_start = step_start = time.monotonic()
            for _ in sweep_deltas(self._database, revisions, self._rebuild_counts):
                self._closing.wait(STEP_PAUSE_FACTOR * (time.monotonic() - step_start))
                step_start = time.monotonic()
            self._closing.wait(SWEEP_PAUSE_FACTOR * (time.monotonic() - sweep_start))
        except UnavailableError:
            self._closing.wait(SWEEP_DELAY_SECONDS)
            self.request_sweep()
        except Exception:
            logger.exception("failed to sweep the count deltas")


def sweep_deltas(
    database: Database, revisions: Sequence[int], rebuild_counts: RebuildCounts
) -> Iterator[None]:
    """Cancel or merge the deltas up to each shard's revision. Yields after each transaction."""
    yield from _sweep_item_users(database)
    with database.begin_read() as tx:
        state = merged_counts.read_merge_state(tx)
        keys, timeline = _summarize_deltas(tx)
    if state.cutoff > 0 and state.cutoff > merged_counts.find_cutoff(timeline, has_margin=False):
        # So much was deleted that the statistics need the times of merged interactions again.
        with database.begin_write(LockMode.EXCLUSIVE) as tx:
            if merged_counts.read_merge_state(tx) == state:  # no other worker has rebuilt them
                rebuild_counts(tx)
        return
    cutoff = max(merged_counts.find_cutoff(timeline, has_margin=True), state.cutoff)
    if is_merge_due := merged_counts.is_merge_due(timeline, cutoff):
        _update_merge_state(database, cutoff, 0)
    elif not len(keys):
        return
    for shard, last in reversed([*enumerate(revisions)]):
        first: int | None = 0
        while first is not None:
            with database.begin_write(LockMode.ROWS) as tx:
                # A concurrent merge moves deltas only to later revisions, so the scan misses none.
                tx.fetch_rows(LOCK_SHARDS, {change_logs.c.id: [0, shard]})
                segments, first = _read_next_segments(tx, shard, first, last)
                is_last_step = shard == 0 and first is None
                _accumulate_deltas(tx, keys, shard, segments, is_last_step=is_last_step)
            yield
    with database.begin_write(LockMode.ROWS) as tx:
        _cancel_negative_bins(tx)
    if is_merge_due:
        _update_merge_state(database, UNDATED, 1)


def _sweep_item_users(database: Database) -> Iterator[None]:
    with database.begin_write(LockMode.ROWS) as tx:
        tx.fetch_rows(LOCK_SHARDS)
        buckets = item_users.flush_pending_pairs(tx)
    for bucket in buckets:
        with database.begin_write(LockMode.ROWS) as tx:
            tx.fetch_rows(LOCK_SHARDS)
            item_users.cancel_pairs(tx, bucket)
        yield


def _summarize_deltas(tx: Transaction) -> tuple[Ints, Timeline]:
    """Return the sorted, distinct keys of the negative deltas, and the timeline of all."""
    keys: list[Ints] = [np.zeros(0, np.int64)]
    timeline = Timeline()
    for deltas in scan_deltas(tx):
        keys.append(compute_delta_keys(deltas[deltas["count"] < 0]))
        timeline.add_activity(to_user_activity(deltas))
    return np.unique(np.concatenate(keys)), timeline


def _update_merge_state(database: Database, min_cutoff: int, revision_delta: int) -> None:
    with database.begin_write(LockMode.ROWS) as tx:
        tx.fetch_rows(LOCK_SHARDS, {change_logs.c.id: [0]})  # as each step of a sweep does
        cutoff, revision = merged_counts.read_merge_state(tx)
        state = merged_counts.MergeState(max(cutoff, min_cutoff), revision + revision_delta)
        merged_counts.save_merge_state(tx, state)


def _read_next_segments(
    tx: Transaction, shard: int, first: int, last: int
) -> tuple[list[_Segment], int | None]:
    """Return up to STEP_BYTES of segments, and the revision of the next step or None."""
    size_rows = tx.fetch_rows(_SWEEPABLE_SIZES, shard=shard, first=first, last=last)
    sizes: dict[int, int] = dict(sorted(size_rows))
    revisions = list(sizes)
    count = max(1, sum(total <= STEP_BYTES for total in accumulate(sizes.values())))
    rows = tx.fetch_rows(_SEGMENTS, {activity.c.revision: revisions[:count]}, shard=shard)
    return sorted(map(_Segment._make, rows)), revisions[count] if count < len(revisions) else None


def _accumulate_deltas(
    tx: Transaction, keys: Ints, shard: int, segments: list[_Segment], *, is_last_step: bool
) -> None:
    """Merge the old deltas of `segments`, and move those with one of `keys` to the accumulator."""
    cutoff = merged_counts.read_merge_state(tx).cutoff
    updated: dict[tuple[int, int], bytes] = {}  # by shard and revision
    moved = []
    for segment in segments:
        deltas = np.frombuffer(segment.deltas, DELTA_DTYPE)
        delta_keys = compute_delta_keys(deltas)
        is_moved = deltas["time"] < cutoff
        if len(keys):
            is_moved |= keys.take(keys.searchsorted(delta_keys), mode="clip") == delta_keys
        if is_moved.any():
            updated[shard, segment.revision] = deltas[~is_moved].tobytes()
            moved.append(deltas[is_moved].tobytes())
    rows = tx.delete_returning(_SEGMENTS, {activity.c.revision: [ACCUMULATOR_REVISION]}, shard=0)
    deltas = np.frombuffer(b"".join([*moved, *(packed for _, packed in rows)]), DELTA_DTYPE)
    is_old = deltas["time"] < cutoff
    merged_counts.merge_deltas(tx, deltas[is_old])
    # The final remainder is not deleted. It goes back into an ordinary segment, because
    # the accumulator would otherwise grow with every sweep.
    target = segments[-1] if is_last_step and segments else _Segment(ACCUMULATOR_REVISION, b"")
    if remainder := aggregate_deltas(deltas[~is_old].tobytes()):
        target_key = 0, target.revision
        updated[target_key] = updated.get(target_key, bytes(target.deltas)) + remainder
    rows = [(*segment_key, True, packed) for segment_key, packed in updated.items()]
    tx.insert_rows(activity, to_columns(activity.c.keys(), rows), replace=("merged", "cells"))


def _cancel_negative_bins(tx: Transaction) -> None:
    """Sum the histogram bins that one shard incremented and another decremented into shard 0."""
    tx.fetch_rows(LOCK_SHARDS)
    negative_bins = to_columns(_BIN_KEY, tx.fetch_rows(_NEGATIVE_BINS))
    sums: Counter[tuple[int, float]] = Counter()
    for code, rating, count in tx.delete_returning(_BIN_COUNTS, negative_bins):
        sums[code, rating] += count
    bins = [(code, rating, 0, count) for (code, rating), count in sums.items() if count]
    tx.insert_rows(histogram, to_columns(histogram.c.keys(), bins))
