"""Approximate maximum inner product search, which scans a small fraction of the vectors."""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.top_k import select_top_k_unordered
from app.numerics.types import Floats, Ints, Mask

QUANTIZATION_LEVELS = 127


class InnerProductIndex(NamedTuple):
    """Vectors in descending order of norm, since the norms bound an inner product.

    A scan is memory-bound, so it reads this sequential copy, with one byte per coordinate.
    """

    rows: Ints  # [vector_count]
    norms: Floats  # [vector_count]
    directions: Ints  # [vector_count, rank], int8: unit vectors times QUANTIZATION_LEVELS

    @classmethod
    def from_vectors(
        cls, rows: Ints, table: Floats, first_column: int, table_rows: Ints, norms: Floats
    ) -> InnerProductIndex:
        """Index the vectors `table[table_rows, first_column:-1]`, which belong to `rows`."""
        order = np.argsort(-norms, kind="stable")
        directions = _quantize_directions(table, first_column, table_rows[order], norms[order])
        return cls(rows[order], norms[order], directions)


@kernel
def _quantize_directions(table: Floats, first_column: int, table_rows: Ints, norms: Floats) -> Ints:
    directions = np.empty((len(table_rows), table.shape[1] - first_column - 1), np.int8)
    for position, row in enumerate(table_rows):
        for k in range(directions.shape[1]):
            directions[position, k] = np.rint(
                table[row, first_column + k] * (QUANTIZATION_LEVELS / norms[position])
            )
    return directions


@kernel
def mark_top_k_inner_products(
    index: InnerProductIndex,
    query: Floats,
    eligible: Mask,
    count: int,
    max_scanned: int,
    selected: Mask,
) -> int:
    """Set the approximate top `count` rows for `query` `[rank]` in `selected`; return their number.

    Only the `max_scanned` eligible vectors with the largest norms are scored.
    """
    rows, norms, directions = index
    positions, scanned_count = np.empty(min(max_scanned, len(rows)) + 1, np.int32), 0
    for position in range(len(rows)):
        positions[np.uint32(scanned_count)] = position
        scanned_count += eligible[np.uint32(rows[position])]
        if scanned_count == max_scanned:
            break
    products = np.empty(scanned_count, np.float32)
    for candidate in range(scanned_count):
        source, total = np.uint32(positions[candidate]), np.float32(0)
        for k in range(len(query)):
            total += directions[source, k] * query[k]
        products[candidate] = total * norms[source]
    for candidate in select_top_k_unordered(products, count):
        selected[rows[positions[candidate]]] = True
    return min(scanned_count, count)
