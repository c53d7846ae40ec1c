"""The top-k columns of a weighted sum of sparse rows, estimated from a prefix of each row."""

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.jit.prefetch import CACHE_LINE_LENGTH
from app.numerics.sparse.csr import CsrMatrix, prefetch_row
from app.numerics.top_k import select_top_k_unordered
from app.numerics.types import Floats, Ints, Mask


@kernel
def mark_top_k_of_row_sum(
    matrix: CsrMatrix,
    rows: Ints,
    weights: Floats,
    eligible: Mask,
    count: int,
    prefix_length: int,
    scratch_index: Ints,
    selected: Mask,
) -> None:
    """Set the top `count` eligible columns in `selected`, reading `prefix_length` entries a row.

    A row is skipped if it is beyond the matrix or its weight is not positive.
    """
    (indptr, indices, data), totals, touched_count = matrix, scratch_index.view(np.float32), 0
    touched = np.empty(min(len(eligible), len(rows) * prefix_length) + 1, np.uint32)
    for row in rows:
        prefetch_row(indptr, indices, data, row, 2 * CACHE_LINE_LENGTH)
    for index, row in enumerate(rows):
        if row < len(indptr) - 1 and weights[index] > 0:
            stop = min(indptr[row + 1], indptr[row] + prefix_length)
            for entry in range(np.uint32(indptr[row]), np.uint32(stop)):
                column = np.uint32(indices[entry])
                touched[np.uint32(touched_count)] = column
                touched_count += totals[column] == 0
                totals[column] += max(weights[index] * data[entry], np.float32(1e-20))
    columns, sums = np.empty(touched_count + 1, np.int32), np.empty(touched_count + 1, np.float32)
    eligible_count = 0
    for column in touched[:touched_count]:
        columns[eligible_count], sums[eligible_count], totals[column] = column, totals[column], 0
        eligible_count += eligible[column]
    for index in select_top_k_unordered(sums[:eligible_count], count):
        selected[columns[index]] = True
