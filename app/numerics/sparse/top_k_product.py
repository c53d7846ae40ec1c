"""The top-k entries in each row of a sparse matrix product, without forming the whole product."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from app.numerics.jit.kernels import kernel
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.top_k import create_heap, replace_heap_root, sort_heap
from app.numerics.types import Floats, Ints
from app.numerics.workers import Workers, split_by_cost

PRODUCTS_PER_PARTITION = 2e7
ROWS_PER_PARTITION = 5000


class SimilarityKind(IntEnum):
    PRODUCT = 0
    COSINE = 1  # the norms, too, cover only the entries that both vectors have
    JACCARD = 2  # of two sets, so the matrices must be binary
    PEARSON = 3  # also of two sets


class SimilarityConfig(NamedTuple):
    """A similarity with a support of n common entries is scaled by n / (n + shrinkage).

    It is 0 if n is below `min_support`.
    """

    kind: int = SimilarityKind.PRODUCT
    min_support: int = 0
    shrinkage: float = 0.0


PLAIN_PRODUCT = SimilarityConfig()


def compute_top_k_product(
    left: ScipyMatrix,
    right: ScipyMatrix,
    count: int,
    workers: Workers,
    similarity: SimilarityConfig = PLAIN_PRODUCT,
    *,
    diagonal: bool = False,
) -> ScipyMatrix:
    """Return each row's `count` largest positive entries of `left @ right`, in descending order.

    The diagonal is excluded unless `diagonal` is true.
    """
    return compute_top_k_product_with_support(
        left, right, count, workers, similarity, diagonal=diagonal
    )[0]


def compute_top_k_product_with_support(
    left: ScipyMatrix,
    right: ScipyMatrix,
    count: int,
    workers: Workers,
    similarity: SimilarityConfig,
    *,
    diagonal: bool = False,
) -> tuple[ScipyMatrix, Ints]:
    """Return `compute_top_k_product` and the number of terms in each entry, `[entry_count]`."""
    left_csr, right_csr = CsrMatrix.from_scipy(left), CsrMatrix.from_scipy(right)
    column_count = right.shape[1]
    entry_costs = np.diff(right_csr.indptr)[left_csr.indices]
    costs = np.bincount(left_csr.get_entry_rows(), entry_costs, left_csr.row_count)
    row_overhead = PRODUCTS_PER_PARTITION / ROWS_PER_PARTITION
    # An offset beyond the last column excludes no entry.
    partitions = [
        (left_csr.slice_rows(rows), column_count if diagonal else rows.start)
        for rows in split_by_cost(costs + row_overhead, PRODUCTS_PER_PARTITION)
    ]
    column_sizes = np.bincount(right_csr.indices, minlength=column_count).astype(np.float32)
    kind, min_support, shrinkage = similarity
    # With fixed field types, the kernel has only one signature.
    similarity = SimilarityConfig(int(kind), int(min_support), float(shrinkage))
    shared = workers.scatter((right_csr, column_sizes))
    results = workers.map(_multiply_partition, partitions, shared, count, similarity)
    matrices, supports = zip(*results, strict=True)
    return sp.vstack(matrices, format="csr"), np.concatenate(supports)


def select_top_k_per_row(matrix: ScipyMatrix, count: int, workers: Workers) -> ScipyMatrix:
    """Keep the `count` largest positive entries of each row."""
    identity = sp.eye_array(matrix.shape[1], dtype=np.float32, format="csr")
    return compute_top_k_product(matrix, identity, count, workers, diagonal=True)


def _multiply_partition(
    partition: tuple[CsrMatrix, int],
    shared: tuple[CsrMatrix, Floats],
    count: int,
    similarity: SimilarityConfig,
) -> tuple[ScipyMatrix, Ints]:
    columns, scores, support = _multiply_top_k(*partition, *shared, count, similarity)
    return CsrMatrix.from_padded(columns, scores).to_scipy(len(shared[1])), support[columns >= 0]


@kernel
def _multiply_top_k(
    left: CsrMatrix,
    diagonal_offset: int,
    right: CsrMatrix,
    column_sizes: Floats,
    count: int,
    similarity: SimilarityConfig,
) -> tuple[Ints, Floats, Ints]:
    """Return columns (padded with -1), scores and supports, each `[row_count, count]`."""
    row_count, (kind, min_support, shrinkage) = len(left.indptr) - 1, similarity
    top_columns = np.full((row_count, count), -1, np.int32)
    top_scores = np.zeros((row_count, count), np.float32)
    top_support = np.zeros((row_count, count), np.int32)
    # For each column: the support, the product, and the sums of squares of left and right.
    sums = np.zeros((len(column_sizes), 4), np.float32)
    touched = np.empty(len(column_sizes) + 1, np.uint32)
    indptr, indices, data = right
    for row in range(row_count):
        touched_count, row_size = 0, left.indptr[row + 1] - left.indptr[row]
        for left_entry in range(left.indptr[row], left.indptr[row + 1]):
            inner, left_value = left.indices[left_entry], left.data[left_entry]
            for entry in range(np.uint32(indptr[inner]), np.uint32(indptr[inner + 1])):
                column, value = np.uint32(indices[entry]), data[entry]
                touched[np.uint32(touched_count)] = column
                touched_count += sums[column, 0] == 0
                sums[column, 0] += np.float32(1)
                sums[column, 1] += left_value * value
                if kind == SimilarityKind.COSINE:
                    sums[column, 2] += left_value * left_value
                    sums[column, 3] += value * value
        columns, scores = create_heap(np.int64(min(count, touched_count)))
        for column in touched[:touched_count]:
            support, value = sums[column, 0], float(sums[column, 1])
            if kind == SimilarityKind.COSINE:
                value = min(value / np.sqrt(float(sums[column, 2]) * sums[column, 3] + 1e-30), 1.0)
            elif kind != SimilarityKind.PRODUCT:
                value = _compare_sets(kind, value, row_size, column_sizes[column], len(indptr) - 1)
            value *= (support >= min_support) * support / (support + shrinkage)
            score = np.float32(value)
            is_better = score > scores[0] or (score == scores[0] and column < columns[0])
            if is_better and score > 0 and column != diagonal_offset + row:
                replace_heap_root(columns, scores, np.int64(column), score)
        columns, scores = sort_heap(columns, scores)
        for rank in range(len(scores)):
            top_columns[row, rank], top_scores[row, rank] = columns[rank], scores[rank]
            top_support[row, rank] = sums[columns[rank], 0]
        for column in touched[:touched_count]:
            for k in range(4):
                sums[column, k] = 0
    return top_columns, top_scores, top_support


@kernel
def _compare_sets(kind: int, common: float, left: float, right: float, universe: int) -> float:
    """Return the Jaccard or Pearson similarity of two sets. The other arguments are set sizes."""
    if kind == SimilarityKind.JACCARD:
        return common / (left + right - common)
    variances = (left - left * left / universe) * (right - right * right / universe)
    return float((common - left * right / universe) / np.sqrt(variances))
