"""Signed amounts by item and hour, from which decayed sums and windows can be recomputed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.model.ranking.clock import NO_HOUR
from app.numerics.jit.kernels import kernel
from app.numerics.types import Ints

MAX_PENDING_CHUNKS = 256
# Sums are rounded to a multiple of this, which removes the errors that depend on their order.
RESOLUTION = 2.0**-20
# Not 0.5, because sums of powers of two would then fall exactly on a rounding boundary.
_ROUNDING_OFFSET = 0.5 + np.pi / 100


class HourlyChunk(NamedTuple):
    """Parallel arrays `[delta_count]`. An item and hour may repeat."""

    items: NDArray[np.int32]
    hours: NDArray[np.int32]
    amounts: NDArray[np.float64]


class HourlySums:
    def __init__(self) -> None:
        # Each chunk is stored with its latest hour. Those from `_pending_start` on are unmerged.
        self._chunks: list[tuple[int, HourlyChunk]] = []
        self._pending_start = 0

    def add_chunk(self, chunk: HourlyChunk) -> None:
        """Keep a reference to `chunk`, whose arrays must not change afterwards."""
        self._chunks.append((int(chunk.hours.max(initial=NO_HOUR)), chunk))
        if len(self._chunks) == 1:  # the initial counts, which may be too many to sort
            self._pending_start = 1
        elif len(self._chunks) - self._pending_start == MAX_PENDING_CHUNKS:
            max_hours, chunks = zip(*self._chunks[self._pending_start :], strict=True)
            self._chunks[self._pending_start :] = [(max(max_hours), _merge_chunks(chunks))]
            self._pending_start += 1

    def select_since(self, first_hour: int) -> HourlyChunk:
        """Return a copy of the amounts from `first_hour` on."""
        parts = [_EMPTY_CHUNK]
        for max_hour, chunk in self._chunks:
            if max_hour >= first_hour:
                [indices] = (chunk.hours >= first_hour).nonzero()
                parts.append(HourlyChunk._make(column[indices] for column in chunk))
        return HourlyChunk._make(map(np.concatenate, zip(*parts, strict=True)))


_EMPTY_CHUNK = HourlyChunk(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))


@kernel
def round_sum(value: float) -> float:
    return float(np.floor(value / RESOLUTION + _ROUNDING_OFFSET) * RESOLUTION)


def round_sums(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.floor(values / RESOLUTION + _ROUNDING_OFFSET) * RESOLUTION


def _merge_chunks(chunks: tuple[HourlyChunk, ...]) -> HourlyChunk:
    """Sum the amounts that have the same item and hour."""
    items, hours, amounts = map(np.concatenate, zip(*chunks, strict=True))
    keys: Ints = (hours.astype(np.int64) << 32) + items
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    sums = np.bincount(inverse, amounts).astype(np.float64, copy=False)
    return HourlyChunk(items[first_indices], hours[first_indices], sums)
