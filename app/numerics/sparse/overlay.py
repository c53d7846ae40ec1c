"""A sparse matrix in which some rows can be replaced without copying the others."""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.jit.prefetch import CACHE_LINE_LENGTH
from app.numerics.sparse.csr import CsrMatrix, prefetch_row
from app.numerics.types import Ints


class OverlayCsrMatrix(NamedTuple):
    """Rows that were added or changed after training are stored in `overlay`.

    `trained` therefore remains one read-only copy that all worker processes of a host share.
    """

    trained: CsrMatrix
    overlay: CsrMatrix
    slots: Ints  # [row_count]: the row's index in `overlay`, or -1

    @classmethod
    def from_trained(cls, trained: CsrMatrix) -> OverlayCsrMatrix:
        empty = CsrMatrix(np.zeros(1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))
        return cls(trained, empty, np.full(trained.row_count, -1, np.int32))

    def with_rows(self, rows: Ints, replacements: CsrMatrix, row_count: int) -> OverlayCsrMatrix:
        """Return a matrix of `row_count` rows. `rows` must include every row that is new."""
        slots = np.pad(self.slots, (0, row_count - len(self.slots)), constant_values=-1)
        slots[rows] = -1
        retained_rows = np.flatnonzero(slots >= 0).astype(np.int32)
        retained = gather_sparse_rows(self, retained_rows)
        slots[np.append(retained_rows, rows)] = np.arange(len(retained_rows) + len(rows))
        overlay = CsrMatrix(
            np.append(retained.indptr, retained.indptr[-1] + replacements.indptr[1:]),
            np.append(retained.indices, replacements.indices),
            np.append(retained.data, replacements.data),
        )
        return OverlayCsrMatrix(self.trained, overlay, slots)

    @property
    def overlay_rows(self) -> Ints:
        return np.flatnonzero(self.slots >= 0).astype(np.int32)

    def build_inverted_index(self, rows: Ints, column_count: int) -> CsrMatrix:
        """Return, for each column, those of `rows` that have it, in the order of `rows`."""
        index = CsrMatrix.from_scipy(gather_sparse_rows(self, rows).to_scipy(column_count).T)
        return index._replace(indices=rows[index.indices])

    def to_csr(self) -> CsrMatrix:
        """Return all rows. The result is a copy only if the overlay has any."""
        if not self.overlay.row_count:
            return self.trained
        return gather_sparse_rows(self, np.arange(len(self.slots), dtype=np.int32))


@kernel
def gather_sparse_rows(matrix: OverlayCsrMatrix, rows: Ints) -> CsrMatrix:
    (indptr, indices, data), (overlay_indptr, overlay_indices, overlay_data), slots = matrix
    offsets = np.zeros(len(rows) + 1, np.int32)
    for index, row in enumerate(rows):
        slot = slots[row]
        if slot < 0:
            offsets[index + 1] = offsets[index] + indptr[row + 1] - indptr[row]
            prefetch_row(indptr, indices, data, row, 2 * CACHE_LINE_LENGTH)
        else:
            offsets[index + 1] = offsets[index] + overlay_indptr[slot + 1] - overlay_indptr[slot]
    columns, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for index, row in enumerate(rows):
        target, length = np.uint64(offsets[index]), np.uint64(offsets[index + 1] - offsets[index])
        if slots[row] < 0:
            source = np.uint64(indptr[row])
            for k in range(length):
                columns[target + k], values[target + k] = indices[source + k], data[source + k]
        else:
            source = np.uint64(overlay_indptr[slots[row]])
            for k in range(length):
                columns[target + k] = overlay_indices[source + k]
                values[target + k] = overlay_data[source + k]
    return CsrMatrix(offsets, columns, values)
