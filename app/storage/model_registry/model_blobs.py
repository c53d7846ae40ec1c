"""A serialized model in the database: chunks keyed by run id, with one SHA-256 checksum."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

import numpy as np
import sqlalchemy as sa

from app.storage.engine.transaction import Transaction
from app.storage.model_registry.array_file import encode_arrays
from app.storage.schema.tables import model_chunks

CHUNK_BYTES = 4 * 2**20
CHECKSUM_MISMATCH = "its bytes do not match their checksum"


class CorruptModelError(Exception):
    """The stored chunks do not match the model's checksum."""


def compute_checksum_and_size(arrays: Mapping[str, np.ndarray]) -> tuple[str, int]:
    """Return the hex digest and the byte count of the serialized arrays."""
    digest, size = hashlib.sha256(), 0
    for buffer in encode_arrays(arrays):
        digest.update(buffer)
        size += len(buffer)
    return digest.hexdigest(), size


def iter_chunk_rows(run_id: int, arrays: Mapping[str, np.ndarray]) -> Iterator[dict[str, object]]:
    """Serialize the arrays lazily, as rows of `model_chunks`."""
    for position, data in enumerate(_split_into_chunks(encode_arrays(arrays))):
        yield {"run_id": run_id, "position": position, "data": data}


def read_chunks(tx: Transaction, run_id: int, checksum: str) -> Iterator[bytes]:
    """Yield the run's chunks, then raise `CorruptModelError` if they do not match `checksum`."""
    query = sa.select(model_chunks.c.data).where(model_chunks.c.run_id == run_id)
    digest = hashlib.sha256()
    for position in count():
        data = tx.connection.scalar(query.where(model_chunks.c.position == position))
        # None follows the last chunk. Text is corruption, which SQLite allows in any column.
        if not isinstance(data, bytes):
            break
        digest.update(data)
        yield data
    if digest.hexdigest() != checksum:
        raise CorruptModelError(CHECKSUM_MISMATCH)


def _split_into_chunks(buffers: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    pending = bytearray()
    for buffer in buffers:
        for start in range(0, len(buffer), CHUNK_BYTES):
            pending += buffer[start : start + CHUNK_BYTES]
            if len(pending) >= CHUNK_BYTES:
                yield bytes(pending[:CHUNK_BYTES])
                del pending[:CHUNK_BYTES]
    if pending:
        yield bytes(pending)
