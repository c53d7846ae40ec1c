"""The variational posterior of one side (users or items) while the rating head is fitted."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from app.model.rating.head import BIAS_COUNT
from app.numerics.partitioned.array import RowArray, compute_moments, map_partitions, sum_partitions
from app.numerics.partitioned.matrix import MatrixSide
from app.numerics.partitioned.regression import (
    GroupedRidgeRegression,
    ImplicitFeedbackDesign,
    SparseDesign,
)
from app.numerics.sparse.csr import ScipyMatrix
from app.numerics.types import Floats, Ints, Mask

MAX_OVERSHOOT = 1.5


@dataclass
class Posterior:
    """Independent Gaussians for each row and coordinate. Arrays are `[row_count, rank]`."""

    side: MatrixSide
    prior: GroupedRidgeRegression
    pinned_coordinate: int  # fixed at 1, because it multiplies the other side's bias
    noise_prior: float  # the pseudo-count that shrinks a row's noise to the global noise
    min_variance_ratio: float  # of the prior's variance to the variance that it explains

    def __post_init__(self) -> None:
        zeros: RowArray[Floats] = map_partitions(np.zeros_like, self.prior.fitted)
        self.means, self.variance = self.pin_coordinate(zeros, 1), zeros
        # [row_count], relative to the global noise precision.
        self.noise_precision: RowArray[Floats] = map_partitions(
            np.ones_like, self.side.entry_counts, np.float32
        )
        # The part of the prior mean that `prior` does not predict. It comes from an item's coupled
        # neighbours, or from a user's attributes.
        self.prior_offset = zeros
        # Each coordinate's estimate from the ratings alone, and that estimate's precision.
        self.data_estimates = self.data_precision = zeros

    def pin_coordinate(self, values: RowArray[Floats], value: float) -> RowArray[Floats]:
        """Return a copy of `values` that has `value` in the pinned coordinate."""
        is_pinned = np.arange(len(self.prior.variance)) == self.pinned_coordinate
        return map_partitions(_fill_columns, values, is_pinned, np.float32(value))

    def compute_second_moment(self) -> NDArray[np.float64]:
        """Return `E[x x^T]` `[rank, rank]`, with rows weighted by their number of ratings."""
        row_weights = self.side.entry_counts / self.side.entry_count
        moment = sum_partitions(_sum_second_moments, self.means, self.variance, row_weights)
        return moment + 1e-9 * np.eye(len(moment))

    def compute_stable_step_size(self) -> float:
        """Return the step size with which the other side's prior does not diverge.

        That prior's columns are fitted independently, so together they overshoot by as much as
        this side's coordinates are correlated. The error would grow with every sweep.
        """
        moment = self.compute_second_moment()
        scale = np.sqrt(np.diag(moment))
        overshoot = np.linalg.eigvalsh(moment / scale / scale[:, None])[-1]
        return min(1.0, MAX_OVERSHOOT / float(overshoot))

    def rotate_basis(self, rotation: Floats) -> None:
        self.means, self.prior_offset = self.means @ rotation, self.prior_offset @ rotation
        self.variance = self.variance @ rotation**2
        self.prior.rotate_basis(rotation)


def compute_principal_rotations(users: Posterior, items: Posterior) -> tuple[Floats, Floats]:
    """Return each side's transform `[rank, rank]` to the principal axes of the predictions.

    A diagonal covariance loses least in that basis. The bias coordinates do not change.
    """
    factors = np.s_[BIAS_COUNT:, BIAS_COUNT:]
    user_cholesky = np.linalg.cholesky(users.compute_second_moment()[factors])
    item_cholesky = np.linalg.cholesky(items.compute_second_moment()[factors])
    left, singular_values, right = np.linalg.svd(user_cholesky.T @ item_cholesky)
    user_rotation = np.eye(len(singular_values) + BIAS_COUNT, dtype=np.float32)
    item_rotation = user_rotation.copy()
    user_rotation[factors] = np.linalg.solve(user_cholesky.T, left) * np.sqrt(singular_values)
    item_rotation[factors] = np.linalg.solve(item_cholesky.T, right.T) * np.sqrt(singular_values)
    return user_rotation, item_rotation


def build_prior_regression(
    side: MatrixSide,
    other_side: MatrixSide,
    features: RowArray[ScipyMatrix],
    column_fields: Ints,
    rank: int,
    use_features: bool,
) -> GroupedRidgeRegression:
    """Return the regression that predicts the prior means of the rows of `side`.

    Its inputs are an intercept, the row's activity, `features` `[row_count, column_count]`, and
    implicit feedback: the rows of `other_side` that it has ratings with. Without `use_features`,
    the activity and the implicit feedback are zero.
    """
    mean, deviation = compute_activity_moments(side)
    activity = use_features * (_compute_activity(side) - mean) / deviation
    explicit = SparseDesign(
        map_partitions(_prepend_column, activity, features), np.append(0, column_fields + 1)
    )
    is_shared = map_partitions(np.greater, other_side.row_lengths, 1)
    is_used = map_partitions(np.logical_and, is_shared, use_features)
    design = ImplicitFeedbackDesign(explicit, side, other_side, other_row_mask=is_used)
    return GroupedRidgeRegression(design, np.full(rank, rank**-0.5, np.float32), BIAS_COUNT)


def compute_activity_moments(side: MatrixSide) -> tuple[float, float]:
    """Return the mean and the standard deviation (at least 0.1) of the rows' activity."""
    mean, variance = compute_moments(_compute_activity(side))
    return float(mean), max(float(np.sqrt(variance)), 0.1)


def _fill_columns(values: Floats, is_filled: Mask, value: np.float32) -> Floats:
    return np.where(is_filled, value, values)


def _compute_activity(side: MatrixSide) -> RowArray[Floats]:
    """Return `log(1 + rating_count)` `[row_count]`."""
    return map_partitions(np.log1p, side.entry_counts)


def _sum_second_moments(
    means: Floats, variance: Floats, row_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    vectors = means.astype(np.float64)
    return np.asarray((vectors.T * row_weights) @ vectors + np.diag(row_weights @ variance))


def _prepend_column(column: Floats, matrix: ScipyMatrix) -> ScipyMatrix:
    return sp.hstack([sp.csr_array(column[:, None]), matrix], format="csr")
