"""A compressed sparse row (CSR) matrix that a kernel can take as one argument."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from app.numerics.jit.kernels import kernel
from app.numerics.jit.prefetch import PREFETCH_ROW_COUNT, prefetch_range
from app.numerics.types import Floats, Ints, Mask

type ScipyMatrix = Any  # a SciPy sparse array, for which SciPy ships no type information


class CsrMatrix(NamedTuple):
    """Row `r` holds the entries from `indptr[r]` to `indptr[r + 1]`, as in SciPy."""

    indptr: Ints  # [row_count + 1]
    indices: Ints  # [entry_count]
    data: Floats  # [entry_count]

    @classmethod
    def from_scipy(cls, matrix: ScipyMatrix) -> CsrMatrix:
        csr = matrix.tocsr()
        return cls(
            csr.indptr.astype(np.int32, copy=False),
            csr.indices.astype(np.int32, copy=False),
            csr.data.astype(np.float32, copy=False),
        )

    @classmethod
    def from_padded(cls, columns: Ints, values: Floats) -> CsrMatrix:
        """Convert two arrays `[row_count, max_row_length]`, in which a column of -1 is padding."""
        indptr = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
        return cls(indptr, columns.ravel(), values.ravel()).filter_entries(columns.ravel() >= 0)

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    def to_scipy(self, column_count: int) -> ScipyMatrix:
        shape = self.row_count, column_count
        return sp.csr_array((self.data, self.indices, self.indptr), shape=shape)

    def slice_rows(self, rows: slice) -> CsrMatrix:
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return CsrMatrix(indptr - indptr[0], self.indices[entries], self.data[entries])

    def filter_entries(self, mask: Mask) -> CsrMatrix:
        """Keep every row, but only the entries for which `mask` `[entry_count]` is true."""
        offsets = np.zeros(len(mask) + 1, np.int32)
        mask.cumsum(out=offsets[1:])
        return CsrMatrix(offsets[self.indptr], self.indices[mask], self.data[mask])

    def take_rows(self, rows: Ints) -> CsrMatrix:
        return CsrMatrix.from_scipy(self.to_scipy(int(self.indices.max(initial=0)) + 1)[rows])

    def sample_entries(self, max_row_length: int, seed: int) -> CsrMatrix:
        """Drop entries at random, so that each longer row keeps about `max_row_length`."""
        lengths = np.diff(self.indptr)
        draws = np.random.default_rng(seed).random(len(self.data)) * np.repeat(lengths, lengths)
        return self.filter_entries(draws < max_row_length)

    def get_entry_rows(self) -> Ints:
        """Return the row of each entry, `[entry_count]`."""
        return np.arange(self.row_count).repeat(self.indptr[1:] - self.indptr[:-1])


@kernel
def get_row_entries(matrix: CsrMatrix, row: int) -> tuple[Ints, Floats]:
    """Return views of a row's columns and values."""
    start, stop = matrix.indptr[row], matrix.indptr[row + 1]
    return matrix.indices[start:stop], matrix.data[start:stop]


@kernel
def prefetch_row(indptr: Ints, indices: Ints, data: Floats, row: int, entry_count: int) -> None:
    """Prefetch the first entries of `row`, which may be beyond the last row."""
    start = indptr[min(row, len(indptr) - 1)]
    prefetch_range(indices, start, entry_count)
    prefetch_range(data, start, entry_count)


@kernel
def multiply_dense(matrix: CsrMatrix, dense: Floats) -> Floats:
    """Return `matrix @ dense`: `[row_count, k]` from `[column_count, k]`."""
    indptr, indices, data = matrix
    product = np.zeros((len(indptr) - 1, dense.shape[1]), np.float32)
    for row in range(len(product)):
        for entry in range(indptr[row], indptr[row + 1]):
            upcoming_column = indices[min(entry + 2 * PREFETCH_ROW_COUNT, len(indices) - 1)]
            prefetch_range(dense, upcoming_column * dense.shape[1], dense.shape[1])
            column, value = np.uint32(indices[entry]), data[entry]
            for k in range(dense.shape[1]):
                product[row, k] += value * dense[column, k]
    return product
