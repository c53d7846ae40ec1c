"""Splitting of staged interactions into chunks, each of which is stored in one transaction.

The store is fastest when a user's rows are contiguous, and it sums duplicate events only within
one write. Users are therefore hashed into partitions that fit in memory, and each partition is
split into chunks at user boundaries.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from app.io.importing.spool import FrameSpool, prefetch_batches
from app.io.importing.validation.staging import FILE_INDEX
from app.storage import UNDATED, EncodedIds, EventRows, RatingRows

ROWS_PER_CHUNK = 100_000
ROWS_PER_PARTITION = 1_000_000


class Chunk(NamedTuple):
    input_row_count: int  # before events that occur in several files are deduplicated
    rows: RatingRows | EventRows


def iter_chunks(
    frames: Iterable[pl.DataFrame], row_count: int, scratch_directory: Path
) -> Iterator[Chunk]:
    """Regroup `frames`, which total `row_count` rows. Each (user, item) pair keeps file order."""
    partition_count = row_count // ROWS_PER_PARTITION + 1
    spools: dict[int, FrameSpool] = defaultdict(partial(FrameSpool, scratch_directory))
    partitioned_frames = (_partition_by_user(frame, partition_count) for frame in frames)
    for partitions in prefetch_batches(partitioned_frames):
        for (index,), frame in partitions.items():
            spools[index].append(frame)
    for chunks in prefetch_batches(_split_partition(spools[index]) for index in sorted(spools)):
        yield from chunks


def _partition_by_user(
    frame: pl.DataFrame, partition_count: int
) -> dict[tuple[int, ...], pl.DataFrame]:
    frame = frame.with_columns(partition=pl.col("user").hash() % partition_count)
    return frame.partition_by("partition", as_dict=True, include_key=False)


def _split_partition(partition: FrameSpool) -> list[Chunk]:
    """A chunk that one user's rows make oversized is split again, at item boundaries."""
    chunks = []
    for frame in _split_by_key(pl.concat(partition, rechunk=True), "user"):
        is_oversized = len(frame) > 2 * ROWS_PER_CHUNK
        for rows in _split_by_key(frame, "user", "item") if is_oversized else [frame]:
            chunks.append(Chunk(len(rows), _to_store_rows(rows)))
    return chunks


def _split_by_key(rows: pl.DataFrame, *key: str) -> Iterator[pl.DataFrame]:
    """Yield frames of about ROWS_PER_CHUNK rows, grouped by `key` in order of first occurrence."""
    groups = rows.select(key).with_row_index().group_by(key, maintain_order=True).agg("index")
    group_size = pl.col("index").list.len()
    groups = groups.select("index", chunk=(group_size.cum_sum() - group_size) // ROWS_PER_CHUNK)
    return (rows[chunk["index"].explode()] for chunk in groups.partition_by("chunk"))


def _to_store_rows(frame: pl.DataFrame) -> RatingRows | EventRows:
    is_ratings = "rating" in frame.columns
    rows = frame if is_ratings else _deduplicate_across_files(frame)
    user_ids, item_ids = _encode_ids(rows["user"]), _encode_ids(rows["item"])
    times = rows["time"].fill_null(UNDATED).to_numpy()
    if is_ratings:
        return RatingRows(user_ids, item_ids, rows["rating"].to_numpy(), times)
    event_ids, list_ids = (
        column.to_list() if column.count() else None for column in rows.select("id", "list")
    )
    types, values = _encode_ids(rows["type"]), rows["value"].to_numpy()
    revenues = rows["revenue"].to_numpy() if rows["revenue"].count() else None
    return EventRows(user_ids, item_ids, types, values, times, event_ids, list_ids, revenues)


def _deduplicate_across_files(events: pl.DataFrame) -> pl.DataFrame:
    """Keep a dated event that occurs in several files only from the last of those files."""
    if events[FILE_INDEX].n_unique() == 1:
        return events
    last_file_index = pl.col(FILE_INDEX).max().over("user", "item", "type", "time", "value", "id")
    return events.filter((pl.col(FILE_INDEX) == last_file_index) | pl.col("time").is_null())


def _encode_ids(ids: pl.Series) -> EncodedIds:
    distinct_ids = ids.unique(maintain_order=True)
    codes = ids.cast(pl.Enum(distinct_ids)).to_physical().to_numpy()
    return EncodedIds(distinct_ids.to_list(), codes)
