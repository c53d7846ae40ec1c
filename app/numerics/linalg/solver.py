"""Weighted ridge regression of each row's vector on the vectors of the other side of a matrix.

Both heads use this solver, for users and for items, in training and per request. For a row with
entries j, it finds the x that minimizes

    sum_j w_j ((t_j - x . y_j)^2 + x^2 . v_j)  +  sum_k precision_k (x_k - prior_k)^2

where t_j and w_j are the entry's target and weight, and y_j and v_j are the mean and the variance
of the other side's vector.
"""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats

TOLERANCE = 1e-6  # on the squared gradient norm, relative to its initial value
CONVERGENCE_STEPS = 40


class RidgeSolution(NamedTuple):
    means: Floats  # [row_count, rank]
    data_precision: Floats  # [row_count, rank]: the precision that the entries add to the prior's
    errors: Floats  # [row_count]: the weighted squared error, including the other side's variance


@kernel
def solve_ridge_rows(
    targets: CsrMatrix,
    weights: Floats,
    other_means: Floats,
    other_variance: Floats,
    prior: Floats,
    precision: Floats,
    initial: Floats,
    steps: int,
) -> RidgeSolution:
    """Solve every row of `targets`, whose entries have `weights` `[entry_count]`.

    `prior`, `precision` and `initial` are `[row_count, rank]`. `other_means` and `other_variance`
    are `[column_count, rank]`; an `other_variance` with no rows means zero variance.
    """
    indptr, indices, data = targets
    row_count, rank = prior.shape
    means = np.empty((row_count, rank), np.float32)
    data_precision = np.empty((row_count, rank), np.float32)
    errors, max_row_length = np.empty(row_count, np.float32), 0
    for row in range(row_count):
        max_row_length = max(max_row_length, indptr[row + 1] - indptr[row])
    y = np.empty((max_row_length, rank), np.float32)
    for row in range(row_count):
        start, stop = indptr[row], indptr[row + 1]
        for k in range(rank):
            means[row, k], data_precision[row, k] = initial[row, k], 0
        for j in range(stop - start):
            column, weight = np.uint32(indices[start + j]), weights[start + j]
            for k in range(rank):
                y[j, k] = other_means[column, k]
            for k in range(rank if len(other_variance) else 0):
                data_precision[row, k] += weight * other_variance[column, k]
        inputs = data[start:stop], weights[start:stop], prior[row], precision[row]
        errors[row] = solve_ridge_row(y, *inputs, means[row], data_precision[row], steps)
    return RidgeSolution(means, data_precision, errors)


@kernel
def solve_ridge_row(
    y: Floats,
    targets: Floats,
    weights: Floats,
    prior: Floats,
    precision: Floats,
    means: Floats,
    data_precision: Floats,
    steps: int,
) -> np.float32:
    """Solve one row by conjugate gradients with a diagonal preconditioner, and return its error.

    `y` is `[entry_count, rank]` and may have extra rows; a step costs O(entry_count x rank).
    Updates `means` `[rank]` in place. Adds to `data_precision` `[rank]`, which must hold the sum
    of w_j v_j on entry.
    """
    entry_count, rank = len(targets), len(means)
    by_entry, by_factor = np.empty((2, entry_count), np.float32), np.zeros((5, rank), np.float32)
    errors, projections = by_entry[0], by_entry[1]
    variance, preconditioner, residual = by_factor[0], by_factor[1], by_factor[2]
    direction, curvature = by_factor[3], by_factor[4]
    for j in range(entry_count):
        prediction = np.float32(0)
        for k in range(rank):
            prediction += y[j, k] * means[k]
        errors[j] = targets[j] - prediction
    for j in range(entry_count):
        weight, error = weights[j], errors[j]
        for k in range(rank):
            residual[k] += weight * y[j, k] * error
            preconditioner[k] += weight * y[j, k] * y[j, k]
    norm = np.float32(0)
    for k in range(rank):
        variance[k] = data_precision[k]
        data_precision[k] += preconditioner[k]
        preconditioner[k] = np.float32(1) / (data_precision[k] + precision[k])
        residual[k] += precision[k] * (prior[k] - means[k]) - variance[k] * means[k]
        direction[k] = residual[k] * preconditioner[k]
        norm += residual[k] * direction[k]
    converged_norm = max(norm * np.float32(TOLERANCE), np.float32(1e-20))
    for _ in range(steps):
        if norm <= converged_norm:
            break
        for k in range(rank):
            curvature[k] = (precision[k] + variance[k]) * direction[k]
        for j in range(entry_count):
            projection = np.float32(0)
            for k in range(rank):
                projection += y[j, k] * direction[k]
            projections[j] = projection
        for j in range(entry_count):
            projection = weights[j] * projections[j]
            for k in range(rank):
                curvature[k] += projection * y[j, k]
        denominator = np.float32(0)
        for k in range(rank):
            denominator += curvature[k] * direction[k]
        alpha, previous_norm, norm = norm / denominator, norm, np.float32(0)
        for k in range(rank):
            means[k] += alpha * direction[k]
            residual[k] -= alpha * curvature[k]
            norm += residual[k] * residual[k] * preconditioner[k]
        for k in range(rank):
            direction[k] = residual[k] * preconditioner[k] + norm / previous_norm * direction[k]
        for j in range(entry_count):
            errors[j] -= alpha * projections[j]
    squared_error = np.float32(0)
    for j in range(entry_count):
        squared_error += weights[j] * errors[j] * errors[j]
    for k in range(rank):
        squared_error += variance[k] * means[k] * means[k]
    return squared_error
