"""A reusable array that maps rows or features to their positions in a short list.

Filling and clearing it costs time proportional to the list, not to the number of rows.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.types import Ints

_EMPTY = np.zeros(0, np.int32)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.scratch_index: Ints = _EMPTY
        self.spare_indexes: list[Ints] = []


_thread_state = _ThreadState()


def get_scratch_index(min_size: int) -> Ints:
    """Return this thread's array of zeros. A kernel that writes to it must restore the zeros."""
    if len(_thread_state.scratch_index) < min_size:
        _thread_state.scratch_index = np.zeros(min_size + min_size // 8, np.int32)
    return _thread_state.scratch_index


@contextmanager
def lend_scratch_index() -> Iterator[None]:
    """Let another thread use this thread's array. Meanwhile `get_scratch_index` returns another.

    After an exception the other thread may still be using the array, so it is not reused.
    """
    state = _thread_state
    lent_index, spares = state.scratch_index, state.spare_indexes
    state.scratch_index = spares.pop() if spares else _EMPTY
    yield
    spares.append(lent_index)


@kernel
def fill_scratch_index(scratch_index: Ints, keys: Ints) -> None:
    """Store each key's position in `keys`, counted from 1."""
    for position in range(len(keys)):
        scratch_index[np.uint32(keys[position])] = position + 1


@kernel
def clear_scratch_index(scratch_index: Ints, keys: Ints) -> None:
    for position in range(len(keys)):
        scratch_index[np.uint32(keys[position])] = 0


@kernel
def find_positions(keys: Ints, queries: Ints, scratch_index: Ints) -> Ints:
    """Return the last position in `keys` of each of `queries`, or -1 where it is absent."""
    positions = np.empty(len(queries), np.int32)
    fill_scratch_index(scratch_index, keys)
    for index in range(len(queries)):
        positions[index] = scratch_index[np.uint32(queries[index])] - 1
    clear_scratch_index(scratch_index, keys)
    return positions
