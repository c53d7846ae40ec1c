"""The user x item matrix, which the workers hold as row partitions in both orientations."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import getitem, itemgetter
from typing import Self, override

import numpy as np
import scipy.sparse as sp

from app.numerics.jit.kernels import kernel
from app.numerics.linalg.solver import RidgeSolution, solve_ridge_rows
from app.numerics.partitioned.array import (
    PartitionedArray,
    RowArray,
    map_partitions,
    sum_partitions,
    to_numpy,
)
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.types import Floats, Ints
from app.numerics.workers import split_by_cost

ENTRIES_PER_PARTITION = 250_000
MAX_ITEM_PARTITIONS = 64  # the transpose creates one piece for each pair of partitions

# Maps the values of some entries to their targets and weights in the solver. This is where the
# rating head and the ranking head differ.
type WeightingFunction = Callable[..., tuple[Floats, Floats]]


@dataclass(frozen=True)
class MatrixSide[Rows: RowArray[Floats] = RowArray[Floats]](ABC):
    """One orientation of a matrix of ratings or preferences. `Rows` is the type of its results."""

    matrix: PartitionedArray[CsrMatrix]
    entry_counts: RowArray[Ints]  # [row_count]

    @cached_property
    def entry_count(self) -> int:
        return int(sum_partitions(np.sum, self.entry_counts))

    @cached_property
    def nonempty_row_count(self) -> int:
        return int(sum_partitions(np.count_nonzero, self.entry_counts))

    @cached_property
    def row_lengths(self) -> RowArray[Floats]:
        """The entry counts as `[row_count, 1]`, with a minimum of 1."""
        return map_partitions(_to_row_lengths, self.entry_counts)

    def sum_linked_rows(self, dense: RowArray[Floats]) -> Rows:
        """Multiply the sparsity pattern by `dense` `[column_count, k]`, giving `[row_count, k]`."""
        sums = map_partitions(_sum_linked_rows, self.matrix, self.matrix.broadcast(dense))
        return self._to_result(sums.persist())

    def solve_rows(
        self,
        weighting: WeightingFunction,
        column_arrays: tuple[RowArray[Floats], ...],
        row_arrays: tuple[RowArray[Floats], ...],
        steps: int,
    ) -> tuple[Rows, Rows, Rows]:
        """Run the ridge solver on every row, and return the fields of its `RidgeSolution`.

        `row_arrays` holds the prior mean, the prior precision and the initial value of each row.
        `column_arrays` holds the other side's means and variances, followed by any arrays that
        `weighting` takes after the entries' values.
        """
        arrays = *map(self._to_operand, row_arrays), *map(self.matrix.broadcast, column_arrays)
        solution = map_partitions(_solve_partition, self.matrix, weighting, steps, *arrays)
        solution.persist()
        means, data_precision, errors = (
            self._to_result(map_partitions(itemgetter(index), solution)) for index in range(3)
        )
        return means, data_precision, errors

    @abstractmethod
    def _to_operand(self, array: RowArray[Floats]) -> RowArray[Floats]:
        """Partition an array `[row_count, ...]` in the same way as the matrix."""

    @abstractmethod
    def _to_result(self, array: PartitionedArray[Floats]) -> Rows: ...


@dataclass(frozen=True)
class UserSide(MatrixSide[PartitionedArray[Floats]]):
    """The orientation with one row per user. Its arrays stay with the workers."""

    entry_counts: PartitionedArray[Ints]

    @override
    def _to_operand(self, array: RowArray[Floats]) -> RowArray[Floats]:
        return array

    @override
    def _to_result(self, array: PartitionedArray[Floats]) -> PartitionedArray[Floats]:
        return array


@dataclass(frozen=True)
class ItemSide(MatrixSide[Floats]):
    """The orientation with one row per item. Its arrays are plain, since the model stores them."""

    entry_counts: Ints
    row_ranges: list[slice]  # the rows of each partition

    @override
    def _to_operand(self, array: RowArray[Floats]) -> RowArray[Floats]:
        partitions = [to_numpy(array)[rows] for rows in self.row_ranges]
        return PartitionedArray.from_local_values(self.matrix.workers, partitions)

    @override
    def _to_result(self, array: PartitionedArray[Floats]) -> Floats:
        return array.to_numpy()


@dataclass(frozen=True)
class PartitionedMatrix:
    users: UserSide
    items: ItemSide

    @classmethod
    def from_user_rows(cls, by_user: PartitionedArray[CsrMatrix], item_count: int) -> Self:
        """Transpose `by_user` `[user_count, item_count]` on the workers, and keep both forms."""
        workers = by_user.persist().workers
        item_counts = sum_partitions(_count_column_entries, by_user, item_count)
        partition_size = max(ENTRIES_PER_PARTITION, item_counts.sum() / MAX_ITEM_PARTITIONS)
        item_ranges = split_by_cost(item_counts, partition_size)
        transposed = map_partitions(_transpose_partition, by_user, item_count).partitions
        pieces = [workers.submit(getitem, transposed, rows) for rows in item_ranges]
        by_item = workers.submit(_concatenate_columns, pieces)
        return cls(
            UserSide(by_user, map_partitions(_count_row_entries, by_user)),
            ItemSide(PartitionedArray.from_partitions(workers, by_item), item_counts, item_ranges),
        )

    @property
    def entry_count(self) -> int:
        return self.items.entry_count


def _count_row_entries(partition: CsrMatrix) -> Ints:
    return np.diff(partition.indptr)


def _count_column_entries(partition: CsrMatrix, column_count: int) -> Ints:
    return np.bincount(partition.indices, minlength=column_count)


def _to_row_lengths(entry_counts: Ints) -> Floats:
    return np.maximum(entry_counts, 1).astype(np.float32)[:, None]


def _transpose_partition(partition: CsrMatrix, column_count: int) -> ScipyMatrix:
    return partition.to_scipy(column_count).T.tocsr()


def _concatenate_columns(pieces: list[ScipyMatrix]) -> CsrMatrix:
    return CsrMatrix.from_scipy(sp.hstack(pieces, format="csr"))


def _solve_partition(
    partition: CsrMatrix, weighting: WeightingFunction, steps: int, *arrays: Floats
) -> RidgeSolution:
    prior, precision, initial, other_means, other_variance, *extra_arrays = arrays
    values, weights = weighting(partition.data, *(a[partition.indices] for a in extra_arrays))
    targets = partition._replace(data=values)
    return solve_ridge_rows(
        targets, weights, other_means, other_variance, prior, precision, initial, steps
    )


@kernel
def _sum_linked_rows(partition: CsrMatrix, dense: Floats) -> Floats:
    indptr, indices, _ = partition
    sums = np.zeros((len(indptr) - 1, dense.shape[1]), np.float32)
    for row in range(len(sums)):
        for entry in range(indptr[row], indptr[row + 1]):
            column = np.uint32(indices[entry])
            for k in range(dense.shape[1]):
                sums[row, k] += dense[column, k]
    return sums
