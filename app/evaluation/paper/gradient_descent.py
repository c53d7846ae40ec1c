"""Gradient descent on equation 8 of the CIMF paper.

Equation 9 is equation 10 with no neighbours, so one kernel serves users and items. With raw coupled
item similarity (CIS), the curvature differs between rows by a factor of thousands, so no single
learning rate works. Rows are updated one at a time by exact line search, so the loss never rises.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from app.numerics.jit.kernels import dot, kernel
from app.numerics.sparse.csr import CsrMatrix, multiply_dense
from app.numerics.types import Floats

STEPS_PER_ROW = 3
MAX_SWEEPS = 30
TOLERANCE = 1e-3  # a sweep's decrease in loss, relative to the loss of predicting the mean


class LossTerms(NamedTuple):
    """The terms of equation 8 that contain one side's vectors (the users' or the items')."""

    centered_ratings: CsrMatrix  # R - r_m: [row_count, other_row_count]
    penalties: Floats  # lambda: [row_count]
    alpha: np.float32
    neighbours: CsrMatrix  # row i, column j: CIS(i, j), for j in N(i)
    reverse_neighbours: CsrMatrix  # the transpose of `neighbours`

    @classmethod
    def from_matrices(
        cls, centered_ratings: csr_array, penalties: Floats, alpha: float, graph: csr_array
    ) -> LossTerms:
        graphs = CsrMatrix.from_scipy(graph), CsrMatrix.from_scipy(graph.T)
        return cls(CsrMatrix.from_scipy(centered_ratings), penalties, np.float32(alpha), *graphs)


def minimize_loss(
    users: LossTerms, items: LossTerms, rank: int, seed: int
) -> tuple[Floats, Floats]:
    """Return P `[user_count, rank]` and Q `[item_count, rank]` at convergence."""
    ratings = users.centered_ratings
    initial_loss = float(np.square(ratings.data, dtype=np.float64).sum()) / 2
    p = np.random.default_rng(seed).standard_normal((ratings.row_count, rank), np.float32)
    p *= np.sqrt(ratings.data.std() / rank) * (np.diff(ratings.indptr) > 0)[:, None]
    q = np.zeros((items.centered_ratings.row_count, rank), np.float32)
    user_residuals = compute_coupling_residuals(users, p)
    item_residuals = compute_coupling_residuals(items, q)
    for _ in range(MAX_SWEEPS):
        decrease = run_sweep(items, q, p, item_residuals) + run_sweep(users, p, q, user_residuals)
        if decrease <= TOLERANCE * initial_loss:
            break
    return p, q


def compute_coupling_residuals(side: LossTerms, vectors: Floats) -> Floats:
    """Return `[row_count, rank]`: each vector minus the weighted sum of its neighbours' vectors.

    The last term of equation 8 is the sum of their squares.
    """
    return vectors - multiply_dense(side.neighbours, vectors)


@kernel
def compute_gradient(
    side: LossTerms,
    row: int,
    vectors: Floats,
    other_vectors: Floats,
    residuals: Floats,
    gradient: Floats,
) -> None:
    """Write equation 9 or 10 for one row into `gradient` `[rank]`."""
    for k in range(len(gradient)):
        gradient[k] = side.penalties[row] * vectors[row, k] + side.alpha * residuals[row, k]
    indptr, reverse_neighbours, weights = side.reverse_neighbours
    for index in range(indptr[row], indptr[row + 1]):
        neighbour, weight = np.uint32(reverse_neighbours[index]), side.alpha * weights[index]
        for k in range(len(gradient)):
            gradient[k] -= weight * residuals[neighbour, k]
    _add_error_gradient(
        side.centered_ratings, row, vectors[row], other_vectors, np.float32(1), gradient
    )


@kernel
def run_sweep(side: LossTerms, vectors: Floats, other_vectors: Floats, residuals: Floats) -> float:
    """Update each row by conjugate gradients, and return the decrease in the loss.

    Modifies `vectors` and their coupling `residuals`, both `[row_count, rank]`, in place.
    """
    scratch = np.empty((4, vectors.shape[1]), np.float32)
    gradient, direction, hessian_product, update = scratch[0], scratch[1], scratch[2], scratch[3]
    indptr, reverse_neighbours, weights = side.reverse_neighbours
    decrease = 0.0
    for row in range(len(vectors)):
        compute_gradient(side, row, vectors, other_vectors, residuals, gradient)
        diagonal = side.penalties[row] + side.alpha
        for index in range(indptr[row], indptr[row + 1]):
            diagonal += side.alpha * weights[index] * weights[index]
        for k in range(len(gradient)):
            direction[k], update[k] = -gradient[k], 0
        squared_norm = dot(gradient, gradient)
        tolerance = squared_norm * 1e-4 + 1e-20
        for _ in range(STEPS_PER_ROW):
            if squared_norm <= tolerance:
                break
            for k in range(len(gradient)):
                hessian_product[k] = diagonal * direction[k]
            _add_error_gradient(
                side.centered_ratings, row, direction, other_vectors, np.float32(0), hessian_product
            )
            step = squared_norm / dot(direction, hessian_product)
            decrease += float(step * squared_norm) / 2
            for k in range(len(gradient)):
                update[k] += step * direction[k]
                gradient[k] += step * hessian_product[k]
            previous_norm, squared_norm = squared_norm, dot(gradient, gradient)
            for k in range(len(gradient)):
                direction[k] = squared_norm / previous_norm * direction[k] - gradient[k]
        for k in range(len(gradient)):
            vectors[row, k] += update[k]
            residuals[row, k] += update[k]
        for index in range(indptr[row], indptr[row + 1]):
            neighbour, weight = np.uint32(reverse_neighbours[index]), weights[index]
            for k in range(len(gradient)):
                residuals[neighbour, k] -= weight * update[k]
    return decrease


@kernel
def _add_error_gradient(
    centered_ratings: CsrMatrix,
    row: int,
    vector: Floats,
    other_vectors: Floats,
    rating_weight: np.float32,
    output: Floats,
) -> None:
    """Add `(vector . other - rating_weight * rating) * other` to `output`, over `row`.

    A `rating_weight` of 1 gives the gradient, and 0 gives the Hessian-vector product.
    """
    indptr, columns, values = centered_ratings
    for index in range(indptr[row], indptr[row + 1]):
        other, error = np.uint32(columns[index]), -rating_weight * values[index]
        for k in range(len(output)):
            error += vector[k] * other_vectors[other, k]
        for k in range(len(output)):
            output[k] += error * other_vectors[other, k]
