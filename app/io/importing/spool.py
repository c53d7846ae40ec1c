"""Disk-backed batch sequences, which keep memory independent of file size, and prefetching."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import polars as pl


class Spool[Batch]:
    """An append-only sequence of batches, pickled in the process's private scratch directory."""

    def __init__(self, scratch_directory: Path) -> None:
        self._path = scratch_directory / uuid4().hex
        self._path.touch()

    def append(self, batch: Batch) -> None:
        with self._path.open("ab") as file:
            pickle.dump(batch, file)

    def __iter__(self) -> Iterator[Batch]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


class FrameSpool:
    """A spool of data frames. With LZ4 they take a quarter of the space and half the time."""

    def __init__(self, scratch_directory: Path) -> None:
        self._compressed = Spool[bytes](scratch_directory)

    def append(self, frame: pl.DataFrame) -> None:
        self._compressed.append(frame.write_ipc_stream(None, compression="lz4").getvalue())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(pl.read_ipc_stream, self._compressed)


def prefetch_batches[Batch](batches: Iterator[Batch]) -> Iterator[Batch]:
    """Compute the next batch on a thread while the caller processes the current one.

    The two overlap because Polars and the database drivers release the GIL.
    """
    with ThreadPoolExecutor(1, "prefetch") as executor:
        future = executor.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = executor.submit(next, batches, None)
            yield batch
