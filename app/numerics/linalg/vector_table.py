"""The table of item vectors that requests read."""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.jit.prefetch import CACHE_LINE_LENGTH, PREFETCH_ROW_COUNT, prefetch_range
from app.numerics.types import Floats, Ints


class VectorTable(NamedTuple):
    """One row per item, with the columns of both heads side by side. Each head knows its range.

    Items that were added or changed after training are stored in `overlay`, so that `trained`
    remains one read-only copy that all worker processes of a host share.
    """

    trained: Floats  # [trained_item_count, column_count]
    overlay: Floats  # [overlay_row_count, column_count]
    slots: Ints  # [item_count]: the item's row in `overlay`, or -1

    @classmethod
    def from_trained(cls, trained: Floats) -> VectorTable:
        return cls(trained, trained[:0].copy(), np.full(len(trained), -1, np.int32))

    def with_rows(self, rows: Ints, vectors: Floats, row_count: int) -> VectorTable:
        """Return a table of `row_count` rows in which `vectors` replace or add `rows`."""
        slots = np.pad(self.slots, (0, row_count - len(self.slots)), constant_values=-1)
        new_rows = rows[slots[rows] < 0]
        slots[new_rows] = len(self.overlay) + np.arange(len(new_rows))
        overlay = np.pad(self.overlay, ((0, len(new_rows)), (0, 0)))
        overlay[slots[rows]] = vectors
        return VectorTable(self.trained, overlay, slots)


@kernel
def gather_vectors(table: VectorTable, rows: Ints, first_column: int, rank: int) -> Floats:
    """Return `rank` consecutive columns of `rows`, as `[len(rows), rank]`."""
    trained, overlay, slots = table
    vectors = np.empty((len(rows), rank), np.float32)
    for index, row in enumerate(rows):
        upcoming_row = rows[min(index + 2 * PREFETCH_ROW_COUNT, len(rows) - 1)]
        offset = upcoming_row * trained.shape[1] + first_column
        prefetch_range(trained, offset, rank + CACHE_LINE_LENGTH - 1)
        if slots[row] < 0:
            for k in range(rank):
                vectors[index, k] = trained[row, np.uint64(first_column + k)]
        else:
            for k in range(rank):
                vectors[index, k] = overlay[slots[row], np.uint64(first_column + k)]
    return vectors


@kernel
def sum_weighted_vectors(
    table: VectorTable, rows: Ints, weights: Floats, first_column: int, rank: int
) -> Floats:
    """Return `weights @ gather_vectors(...)`, `[rank]`, without the intermediate copy."""
    trained, overlay, slots = table
    total = np.zeros(rank, np.float32)
    for index, row in enumerate(rows):
        weight = weights[index]
        if slots[row] < 0:
            for k in range(rank):
                total[k] += weight * trained[row, np.uint64(first_column + k)]
        else:
            for k in range(rank):
                total[k] += weight * overlay[slots[row], np.uint64(first_column + k)]
    return total


@kernel
def compute_row_dot(matrix: Floats, row: int, vector: Floats) -> np.float32:
    """Return the dot product of `vector` and the first `len(vector)` columns of a row."""
    total = np.float32(0)
    for k in range(len(vector)):
        total += matrix[row, k] * vector[k]
    return total
