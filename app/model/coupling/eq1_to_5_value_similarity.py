"""Equations 1-5: the coupled similarity of two values, x and y, of one field.

As in the paper, g(x) is the set of items that have x, and w is a value of another field.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from app.numerics.jit.kernels import kernel
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.types import Floats, Ints


class ValueStatistics(NamedTuple):
    inverse_counts: Floats  # [value_count]: 1 / |g(x)|
    contexts: CsrMatrix  # [value_count, value_count]: gamma times P(w | x), in row x and column w


def compute_value_statistics(
    items: ScipyMatrix, column_fields: Ints, field_weights: Floats
) -> ValueStatistics:
    """Summarize `items` `[item_count, value_count]`, which holds a distribution in each field."""
    cooccurrence = (items.T @ items).tocoo()
    x_fields, w_fields = column_fields[cooccurrence.row], column_fields[cooccurrence.col]
    gamma = compute_gamma_weights(x_fields, w_fields, field_weights)
    weighted = compute_conditional_probabilities(cooccurrence, w_fields, len(field_weights), gamma)
    contexts = sp.csr_array((weighted, cooccurrence.coords), cooccurrence.shape)
    contexts.eliminate_zeros()
    item_counts = np.bincount(items.indices, minlength=items.shape[1])
    inverse_counts = (1 / np.maximum(item_counts, 1)).astype(np.float32)
    return ValueStatistics(inverse_counts, CsrMatrix.from_scipy(contexts))


@kernel
def compute_intra_coupled_similarity(inverse_count_x: float, inverse_count_y: float) -> float:
    """Equation 1 (IaAVS), with its numerator and denominator divided by |g(x)| |g(y)|."""
    return 1 / (1 + inverse_count_x + inverse_count_y)


def compute_conditional_probabilities(
    cooccurrence: ScipyMatrix, w_fields: Ints, field_count: int, gamma: np.ndarray
) -> np.ndarray:
    """Equation 2: return P(w | x), times `gamma`, for each entry (x, w) of a COO matrix.

    An item that lacks the field of w counts in neither the numerator nor the denominator.
    """
    groups = cooccurrence.row.astype(np.int64) * field_count + w_fields
    return np.asarray(gamma * cooccurrence.data / np.bincount(groups, cooccurrence.data)[groups])


def compute_gamma_weights(x_fields: Ints, w_fields: Ints, field_weights: Floats) -> np.ndarray:
    """Equation 4's gamma, for each co-occurring pair of values (x, w).

    `field_weights` are normalized over the other fields that co-occur with the field of x. A field
    that always occurs alone is its own context.
    """
    gamma = np.zeros((len(field_weights), len(field_weights)))
    gamma[x_fields, w_fields] = field_weights[w_fields]
    np.fill_diagonal(gamma, 0)
    np.fill_diagonal(gamma, ~gamma.any(axis=1))
    return np.asarray((gamma / gamma.sum(axis=1, keepdims=True))[x_fields, w_fields])


@kernel
def compute_inter_coupled_similarity(
    x_context: Floats, y_columns: Ints, y_context: Floats
) -> np.float32:
    """Equations 3 (IRS) and 4 (IeAVS), from the dense context of x and the sparse context of y.

    The contexts already include gamma, so one sum covers every other field.
    """
    total = np.float32(0)
    for entry in range(len(y_columns)):
        total += min(x_context[np.uint32(y_columns[entry])], y_context[entry])
    return total


@kernel
def compute_coupled_value_similarity(
    statistics: ValueStatistics, x: int, other_values: Ints, scratch: Floats
) -> Floats:
    """Equation 5 (CAVS) between `x` and each of `other_values`, which are in the same field.

    `scratch` `[value_count]` must be zero on entry, and is zero on return.
    """
    (indptr, columns, weights), inverse_counts = statistics.contexts, statistics.inverse_counts
    for entry in range(indptr[x], indptr[x + 1]):
        scratch[columns[entry]] = weights[entry]
    similarity = np.empty(len(other_values), np.float32)
    for index, y in enumerate(other_values):
        inter = np.float32(1)
        if y != x:
            start, stop = indptr[y], indptr[y + 1]
            inter = compute_inter_coupled_similarity(
                scratch, columns[start:stop], weights[start:stop]
            )
        intra = compute_intra_coupled_similarity(inverse_counts[x], inverse_counts[y])
        similarity[index] = intra * inter
    for entry in range(indptr[x], indptr[x + 1]):
        scratch[columns[entry]] = 0
    return similarity
