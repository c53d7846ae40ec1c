"""The interface for running a function on partitions of data, and its local implementations.

The Dask implementation is in `app.training.scheduler.cluster`.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Protocol, Self, cast

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits


class Handle[T = Any]:
    """An opaque reference to a `T` that the workers hold. It exists only for type checking.

    Where a handle is passed to `submit` or `map`, the function receives the value instead.
    """


class Workers(Protocol):
    def scatter[T](self, value: T) -> Handle[T]:
        """Send a value to the workers once, for use in many calls."""

    def submit[R](
        self, function: Callable[..., R], partitions: Iterable[object], /, *shared: object
    ) -> list[Handle[R]]:
        """Call `function(partition, *shared)` for each partition. The workers keep the results."""

    def fetch[T](self, handles: list[Handle[T]]) -> list[T]:
        """Transfer the results of one `submit` call to this process."""

    def map[R](
        self, function: Callable[..., R], partitions: Iterable[object], /, *shared: object
    ) -> list[R]:
        return self.fetch(self.submit(function, partitions, *shared))

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as a thread pool, so that a remote task uses the cores of its own machine."""
        return ThreadWorkers, ()


class InlineWorkers(Workers):
    """Runs every call in the calling thread. A handle is the value itself."""

    def scatter[T](self, value: T) -> Handle[T]:
        return cast(Handle[T], value)

    def submit[R](
        self, function: Callable[..., R], partitions: Iterable[object], /, *shared: object
    ) -> list[Handle[R]]:
        return [self.scatter(function(partition, *shared)) for partition in partitions]

    def fetch[T](self, handles: list[Handle[T]]) -> list[T]:
        return cast(list[T], handles)


class ThreadWorkers(InlineWorkers):
    """Runs calls in a thread pool of this process. Use it as a context manager."""

    def __init__(self, thread_count: int | None = None) -> None:
        # joblib's cpu_count respects a container's CPU quota.
        self._pool = ThreadPoolExecutor(thread_count or cpu_count())

    def __enter__(self) -> Self:
        # Partitions already use every core, and threaded BLAS would make sums depend on the
        # number of cores.
        self._blas_limit = threadpool_limits(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._blas_limit.restore_original_limits()

    def submit[R](
        self, function: Callable[..., R], partitions: Iterable[object], /, *shared: object
    ) -> list[Handle[R]]:
        partitions = list(partitions)
        if len(partitions) == 1:  # switching threads costs more than a small partition does
            return super().submit(function, partitions, *shared)
        results = self._pool.map(lambda partition: function(partition, *shared), partitions)
        return [self.scatter(result) for result in results]


def split_by_cost(costs: np.ndarray, cost_per_range: float) -> list[slice]:
    """Split rows into one or more ranges of about equal total cost, given `costs` `[row_count]`.

    The ranges depend only on the data, so results are the same for any number of workers.
    """
    cumulative = np.cumsum(costs, dtype=np.float64)
    total_cost = cumulative[-1] if len(cumulative) else 0.0
    range_count = int(np.ceil(total_cost / cost_per_range))
    thresholds = np.linspace(0, total_cost, range_count + 1)[1:-1]
    splits = np.unique(np.searchsorted(cumulative, thresholds, side="right"))
    edges = [0, *splits[(splits > 0) & (splits < len(costs))].tolist(), len(costs)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
