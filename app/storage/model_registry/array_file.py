"""A memory-mappable format for named arrays.

The first line is a JSON object of each array's dtype and shape. The arrays follow in C order, each
aligned to ALIGNMENT bytes.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

import numpy as np

ALIGNMENT = 64

type Arrays = dict[str, np.ndarray]


def encode_arrays(arrays: Mapping[str, np.ndarray]) -> Iterator[bytes | memoryview]:
    if object_names := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise ValueError(f"arrays of Python objects cannot be stored: {object_names}")
    index = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    header = json.dumps(index).encode() + b"\n"
    yield header + bytes(-len(header) % ALIGNMENT)
    for array in arrays.values():
        yield np.ravel(array).view(np.uint8).data
        yield bytes(-array.nbytes % ALIGNMENT)


def decode_arrays(chunks: Iterable[bytes]) -> Arrays:
    """Copy the arrays into this process's private memory."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
    return _create_views(buffer[: buffer.index(b"\n") + 1], np.frombuffer(buffer, np.uint8))


def map_arrays(file: BinaryIO) -> Arrays:
    """Memory-map the arrays. Processes that map the same file share its pages."""
    file.seek(0)
    # Copy-on-write keeps the arrays writable, which is the type that the kernels are compiled for.
    return _create_views(file.readline(), np.memmap(file, np.uint8, mode="c"))


def _create_views(header: bytes | bytearray, buffer: np.ndarray) -> Arrays:
    arrays, offset = {}, len(header)
    for name, (dtype, shape) in json.loads(header).items():
        offset += -offset % ALIGNMENT
        arrays[name] = np.ndarray(shape, dtype, buffer, offset)
        offset += arrays[name].nbytes
    return arrays
