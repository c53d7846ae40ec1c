"""The workers of a training run: local threads, or a Dask cluster."""

# Most of the Dask client has no annotations.
# mypy: allow-untyped-calls

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import cast, override
from uuid import uuid4

from threadpoolctl import threadpool_limits

# Dask is an optional dependency.
lazy from distributed import Client, Future, KilledWorker
lazy from distributed.comm.core import CommClosedError

from app.numerics.workers import Handle, ThreadWorkers, Workers

WORKER_STARTUP_TIMEOUT_SECONDS = 60

type Arguments = tuple[object, ...]
type BatchFuture[T] = Future[list[T]]  # a dataclass field that named `Future` would import Dask


class WorkerLostError(Exception):
    """A worker died with partitions that no other worker held. A new attempt sends them again."""


@contextmanager
def open_workers(dask_address: str | None, thread_count: int | None) -> Iterator[Workers]:
    """Yield the Dask cluster at `dask_address`, or local threads if it is None."""
    # ThreadWorkers also limits this process's BLAS threads, so it is entered in both cases.
    with ThreadWorkers(thread_count) as local_workers:
        if dask_address is None:
            yield local_workers
            return
        with Client(dask_address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=WORKER_STARTUP_TIMEOUT_SECONDS)
            try:
                client.run(_limit_blas_threads)
                yield DaskWorkers(client)
            except (CancelledError, CommClosedError, KilledWorker) as error:
                raise WorkerLostError("a Dask worker was lost") from error


@dataclass(frozen=True)
class ResultHandle[T](Handle[T]):
    """One element of the list that a Dask task returns."""

    future: BatchFuture[T]
    index: int


@dataclass(frozen=True)
class _ResultReference:
    """A `ResultHandle` in a task's arguments, where the future is replaced by its key."""

    key: object
    index: int


class DaskWorkers(Workers):
    """Submits one task per thread of the cluster, however many partitions there are.

    Scheduling a task costs more than most operations on a partition do.
    """

    def __init__(self, client: Client) -> None:
        self._client, self._thread_count = client, 1

    @override
    def scatter[T](self, value: T) -> Handle[T]:
        # Workers can join and leave during a run.
        self._thread_count = max(sum(self._client.nthreads().values()), 1)
        # Hashing large partitions would only cost time.
        return ResultHandle(self._client.scatter([[value]], hash=False)[0], 0)

    @override
    def submit[R](
        self, function: Callable[..., R], partitions: Iterable[object], /, *shared: object
    ) -> list[Handle[R]]:
        calls = [(partition, *shared) for partition in partitions]
        task_count = self._thread_count
        edges = sorted({len(calls) * index // task_count for index in range(task_count + 1)})
        batches = [calls[start:stop] for start, stop in pairwise(edges)]
        return [handle for batch in batches for handle in self._submit_batch(function, batch)]

    @override
    def fetch[T](self, handles: list[Handle[T]]) -> list[T]:
        results = cast(list[ResultHandle[T]], handles)
        batches = self._client.gather([result.future for result in results])
        return [batch[result.index] for batch, result in zip(batches, results, strict=True)]

    def _submit_batch[R](
        self, function: Callable[..., R], calls: Sequence[Arguments]
    ) -> list[Handle[R]]:
        dependencies: dict[object, object] = {}

        def to_reference(handle: ResultHandle[object]) -> _ResultReference:
            dependencies[handle.future.key] = handle.future
            return _ResultReference(handle.future.key, handle.index)

        # The calls are bound in a partial, which Dask does not search for futures.
        task = partial(_run_batch, function, _replace_nested(calls, ResultHandle, to_reference))
        future = self._client.submit(task, dependencies, key=f"cimf-{uuid4().hex}")
        return [ResultHandle(future, index) for index in range(len(calls))]


def _run_batch[R](
    function: Callable[..., R],
    calls: Sequence[Arguments],
    dependencies: Mapping[object, Sequence[object]],
) -> list[R]:
    def resolve_reference(reference: _ResultReference) -> object:
        return dependencies[reference.key][reference.index]

    calls = _replace_nested(calls, _ResultReference, resolve_reference)
    return [function(*arguments) for arguments in calls]


def _replace_nested[T, Leaf](
    value: T, leaf_type: type[Leaf], convert: Callable[[Leaf], object]
) -> T:
    """Return `value` with each `leaf_type` converted, at any depth of plain lists and tuples."""
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return cast(T, type(value)(_replace_nested(item, leaf_type, convert) for item in value))
    return cast(T, convert(value)) if isinstance(value, leaf_type) else value


def _limit_blas_threads() -> None:
    threadpool_limits(1)
