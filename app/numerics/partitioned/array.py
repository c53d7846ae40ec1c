"""Arrays with one row per user. The workers hold the rows, and only reductions are transferred.

A `PartitionedArray` supports NumPy's operators and ufuncs. The functions here accept it and plain
arrays alike, so the same mathematics is written once for users and for items.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self, cast, overload

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from app.numerics.types import Floats, Ints
from app.numerics.workers import Handle, Workers

SUM_FAN_IN = 8  # the number of partial sums that one task adds

type RowArray[T = Any] = T | PartitionedArray[T]
type DeferredCall = tuple[Callable[..., Any], list[Any]]  # a function and its operands
# Maps one partition of each input to the corresponding partition of the result.
type PartitionFunction = Callable[[Sequence[Any]], Any]


class PartitionedArray[T = Any](NDArrayOperatorsMixin):
    """Immutable row partitions, each of type `T`: an array, a sparse matrix or any other value.

    On a cluster, scheduling a task costs more than arithmetic on a partition. An operation is
    therefore deferred and fused into the task that uses it. A second use persists its result.
    """

    def __init__(self, workers: Workers, partition_count: int, call: DeferredCall | None) -> None:
        self.workers = workers
        self._partition_count = partition_count
        self._deferred_call = call
        self._is_used = False
        self._partitions: list[Handle[T]] = []

    @classmethod
    def from_partitions(cls, workers: Workers, partitions: list[Handle[T]]) -> Self:
        array = cls(workers, len(partitions), None)
        array._partitions = partitions
        return array

    @classmethod
    def from_local_values(cls, workers: Workers, values: list[T]) -> Self:
        """Wrap one value per partition. Each is sent with every task that reads it."""
        return cls.from_partitions(workers, cast(list[Handle[T]], values))

    @property
    def partitions(self) -> list[Handle[T]]:
        return self.persist()._partitions

    def persist(self) -> Self:
        """Run the deferred operation now, so that an expensive result is computed only once."""
        if self._deferred_call:
            inputs: list[list[Handle]] = []
            function = self._fuse_calls(inputs)
            self._partitions = self.workers.submit(function, zip(*inputs, strict=True))
            self._deferred_call = None
        return self

    def broadcast[V](self, value: RowArray[V]) -> PartitionedArray[V]:
        """Return an operand that gives the whole of a large `value` to each partition."""
        if isinstance(value, PartitionedArray):
            handles: list[Handle] = self.workers.submit(np.concatenate, [value.partitions])
        else:
            handles = [self.workers.scatter(value)]
        return PartitionedArray.from_partitions(self.workers, handles * self._partition_count)

    def to_numpy(self) -> T:
        """Concatenate the partitions in this process. Use it only where the rows are items."""
        partitions: list[Any] = self.workers.fetch(self.partitions)
        return cast(T, np.concatenate(partitions))

    def take_rows(self, rows: Ints) -> Floats:
        """Return a few rows as a plain array `[len(rows), ...]`."""
        unique_rows, inverse = np.unique(rows, return_inverse=True)
        edges = np.cumsum([0, *self.workers.map(len, self.partitions)])
        groups = np.split(unique_rows, unique_rows.searchsorted(edges[1:-1]))
        offsets = [group - start for group, start in zip(groups, edges, strict=False)]
        local_rows = PartitionedArray.from_local_values(self.workers, offsets)
        selected: Floats = map_partitions(_select_rows, self, local_rows).to_numpy()
        return selected[inverse]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Any:
        return map_partitions(ufunc, *inputs) if method == "__call__" else NotImplemented

    if TYPE_CHECKING:  # the mixin implements these, but its stubs return Any

        def __add__(self, other: object, /) -> PartitionedArray[Floats]: ...

        __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __add__

    def _build_operand[V](self, for_first: V, for_others: V) -> PartitionedArray[V]:
        """Return an operand that has one value in the first partition and another in the rest."""
        values = [for_first, *[for_others] * (self._partition_count - 1)]
        return PartitionedArray.from_local_values(self.workers, values)

    def _fuse_calls(self, inputs: list[list[Handle]]) -> PartitionFunction:
        """Compose the deferred calls into one function. Appends what it reads to `inputs`."""
        if self._deferred_call is None:
            inputs.append(self._partitions)
            return itemgetter(len(inputs) - 1)
        function, operands = self._deferred_call
        operand_functions = [
            operand._fuse_calls(inputs)
            if isinstance(operand, PartitionedArray)
            else partial(_get_constant, operand)
            for operand in operands
        ]
        return partial(_apply_fused, function, operand_functions)

    def _mark_used(self) -> Self:
        if self._is_used:
            self.persist()
        self._is_used = True
        return self


@overload
def map_partitions[R](
    function: Callable[..., R], first: PartitionedArray, /, *arguments: object
) -> PartitionedArray[R]: ...
@overload
def map_partitions[R](function: Callable[..., R], /, *arguments: object) -> RowArray[R]: ...
def map_partitions[R](function: Callable[..., R], /, *arguments: object) -> RowArray[R]:
    """Apply a function that treats rows independently.

    If any argument is partitioned, so is the result, and each plain argument is passed whole to
    every partition.
    """
    for argument in arguments:
        if isinstance(argument, PartitionedArray):
            call = function, [*map(_capture_operand, arguments)]
            return PartitionedArray(argument.workers, argument._partition_count, call)
    return function(*arguments)


def sum_partitions[R](function: Callable[..., R], *arguments: object) -> R:
    """Apply a function that sums over rows, and add its results across partitions.

    The order of addition depends only on the partitioning, not on the number of workers.
    """
    partial_sums = map_partitions(function, *arguments)
    if not isinstance(partial_sums, PartitionedArray):
        return partial_sums
    workers = partial_sums.workers
    handles: list[Handle] = partial_sums.partitions
    while len(handles) > SUM_FAN_IN:
        starts = range(0, len(handles), SUM_FAN_IN)
        handles = workers.submit(sum, [handles[start : start + SUM_FAN_IN] for start in starts])
    return cast(R, sum(workers.fetch(handles)))


def to_numpy[T](rows: RowArray[T]) -> T:
    """Return a plain array, concatenating the partitions if there are any."""
    return rows.to_numpy() if isinstance(rows, PartitionedArray) else rows


def compute_moments(values: RowArray[Floats]) -> tuple[Floats, Floats]:
    """Return the mean and the variance of each column, both `[column_count]`."""
    row_count, sums, squares = sum_partitions(_compute_power_sums, values)
    variance = np.maximum(squares / row_count - (sums / row_count) ** 2, 0)
    return np.asarray(sums / row_count, np.float32), np.asarray(variance, np.float32)


def prepend_rows[T: np.ndarray](leading: T, rest: RowArray[T]) -> RowArray[T]:
    """Concatenate a plain array and `rest`. The leading rows join the first partition."""
    if not isinstance(rest, PartitionedArray):
        return cast(T, np.concatenate([leading, rest]))
    operand = rest._build_operand(leading, leading[:0])
    return cast(PartitionedArray[T], map_partitions(np.append, operand, rest, 0))


def split_leading_rows(rows: RowArray[Floats], count: int) -> tuple[Floats, RowArray[Floats]]:
    """Invert `prepend_rows`, whose plain array had `count` rows."""
    if not isinstance(rows, PartitionedArray):
        return rows[:count], rows[count:]
    head = rows._build_operand(slice(count), slice(0))
    tail = rows._build_operand(slice(count, None), slice(None))
    leading = map_partitions(_select_rows, rows.persist(), head).to_numpy()
    return leading, map_partitions(_select_rows, rows, tail)


def _select_rows(array: Floats, rows: Ints | slice) -> Floats:
    return array[rows]


def _capture_operand(value: object) -> object:
    if isinstance(value, PartitionedArray):
        return value._mark_used()
    # The caller may modify an array before the deferred call runs.
    return value.copy() if isinstance(value, np.ndarray) else value


def _apply_fused(
    function: Callable[..., Any], operands: list[PartitionFunction], inputs: Sequence[Any]
) -> Any:
    return function(*(operand(inputs) for operand in operands))


def _get_constant(value: object, _: Sequence[Any]) -> object:
    return value


def _compute_power_sums(values: Floats) -> np.ndarray:
    sums = values.sum(axis=0, dtype=np.float64)
    squares = np.square(values, dtype=np.float64).sum(axis=0)
    return np.array([np.full_like(sums, len(values)), sums, squares])
