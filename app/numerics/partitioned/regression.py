"""The learned prior: a ridge regression from sparse features to vectors that tunes its penalties.

Features come in groups, such as one attribute or the users who rated an item. Each group has its
own penalty, which is re-estimated by evidence maximization (MacKay's rule). The weights of an
uninformative attribute therefore shrink to zero.
"""

from dataclasses import dataclass
from operator import getitem
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from app.numerics.jit.kernels import kernel
from app.numerics.partitioned.array import (
    RowArray,
    map_partitions,
    prepend_rows,
    split_leading_rows,
    sum_partitions,
)
from app.numerics.partitioned.matrix import MatrixSide
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix, multiply_dense
from app.numerics.types import Floats, Ints

CONJUGATE_GRADIENT_STEPS = 3
UNOBSERVED_PRECISION = 1e-6  # the precision of a row that has no data
INTERCEPT_GROUP = 0  # its penalty is small and is never tuned

type FloatRows = RowArray[Floats]


class DesignMatrix(Protocol):
    """A matrix `[row_count, feature_count]`. `power=2` squares its entries before a product."""

    @property
    def groups(self) -> RowArray[Ints]:
        """The group of each feature, `[feature_count]`."""

    @property
    def group_count(self) -> int: ...

    def multiply(self, dense: FloatRows, power: int = 1) -> FloatRows:
        """Map `[feature_count, k]` to `[row_count, k]`."""

    def multiply_transposed(self, dense: FloatRows, power: int = 1) -> FloatRows:
        """Map `[row_count, k]` to `[feature_count, k]`."""


class SparseDesign:
    """An intercept column, followed by the columns of a sparse matrix, grouped by field."""

    def __init__(self, matrix: RowArray[ScipyMatrix], column_fields: Ints) -> None:
        self.groups: Ints = np.append(INTERCEPT_GROUP, column_fields + 1)
        self.group_count = int(self.groups.max()) + 1
        matrix = map_partitions(_prepend_intercept, matrix)
        self._powers: dict[int, RowArray[CsrMatrix]] = {
            power: map_partitions(_raise_entries, matrix, power) for power in (1, 2)
        }
        self._transposed_powers = {
            power: map_partitions(_raise_transposed_entries, matrix, power) for power in (1, 2)
        }

    def multiply(self, dense: FloatRows, power: int = 1) -> FloatRows:
        return map_partitions(multiply_dense, self._powers[power], dense)

    def multiply_transposed(self, dense: FloatRows, power: int = 1) -> Floats:
        return sum_partitions(multiply_dense, self._transposed_powers[power], dense)


@dataclass(frozen=True)
class ImplicitFeedbackDesign:
    """Explicit features, followed by one implicit feature for each row of the other side.

    The implicit features say which items a user rated, or which users rated an item. They are
    scaled to unit norm in each row.
    """

    explicit: SparseDesign
    side: MatrixSide
    other_side: MatrixSide
    other_row_mask: RowArray[np.ndarray]  # [other_row_count, 1]: which implicit features are used

    @property
    def groups(self) -> RowArray[Ints]:
        implicit_group = self.explicit.group_count
        implicit = map_partitions(np.full_like, self.other_side.entry_counts, implicit_group)
        return prepend_rows(self.explicit.groups, implicit)

    @property
    def group_count(self) -> int:
        return self.explicit.group_count + 1

    def multiply(self, dense: FloatRows, power: int = 1) -> FloatRows:
        explicit, implicit = split_leading_rows(dense, len(self.explicit.groups))
        implicit = self.side.sum_linked_rows(implicit * self.other_row_mask)
        return self.explicit.multiply(explicit, power) + implicit * self._compute_row_scales(power)

    def multiply_transposed(self, dense: FloatRows, power: int = 1) -> FloatRows:
        explicit = self.explicit.multiply_transposed(dense, power)
        implicit = self.other_side.sum_linked_rows(dense * self._compute_row_scales(power))
        return prepend_rows(explicit, implicit * self.other_row_mask)

    def _compute_row_scales(self, power: int) -> FloatRows:
        return self.side.row_lengths ** np.float32(-power / 2)


class GroupedRidgeRegression:
    """One regression for each target column. Each `refine_weights` call improves the fit.

    The first `separate_column_count` columns each learn their own penalties, and the remaining
    columns share one set.
    """

    def __init__(self, design: DesignMatrix, variance: Floats, separate_column_count: int) -> None:
        self.design, self.groups = design, design.groups
        self.separate_column_count = separate_column_count
        self.variance = variance  # [column_count]: what the features leave unexplained
        # [feature_count, column_count] and [row_count, column_count]
        self.weights: FloatRows = map_partitions(_create_weights, self.groups, len(variance))
        self.fitted = design.multiply(self.weights)
        group_count = design.group_count
        self._membership = map_partitions(_build_membership, self.groups, group_count)
        # [group_count, column_count]: a weight's prior variance, as a multiple of `variance`.
        self._prior_variance = np.full((group_count, len(variance)), 0.5 / group_count, np.float32)
        self._prior_variance[INTERCEPT_GROUP] = 10

    def refine_weights(
        self, targets: FloatRows, precision: FloatRows, *, retune: bool, step_size: float = 1
    ) -> None:
        """Move the weights towards a fit of `targets` `[row_count, column_count]`.

        `precision` is that of each target around its fitted value, including `variance`.
        `step_size` is the fraction of the update to apply. `retune` also updates the penalties.
        """
        group_penalty = 1 / (self._prior_variance * self.variance)
        penalty: FloatRows = map_partitions(getitem, group_penalty, self.groups)
        data_precision = self.design.multiply_transposed(precision, 2)
        weight_variance = 1 / (data_precision + penalty)
        self._run_conjugate_gradient(targets, precision, penalty, weight_variance, step_size)
        self._weight_variance = weight_variance
        if retune:
            self._update_variances(targets, precision, penalty, data_precision * weight_variance)

    def rotate_basis(self, rotation: Floats) -> None:
        """Apply a change of the targets' basis, `[column_count, column_count]`."""
        self.weights, self.fitted = self.weights @ rotation, self.fitted @ rotation
        self.variance = np.maximum(self.variance @ rotation**2, 1e-6)

    def compute_fitted_variance(self) -> FloatRows:
        """Return the variance of each fitted value. Call `refine_weights` first."""
        return self.design.multiply(self._weight_variance, 2)

    def _run_conjugate_gradient(
        self,
        targets: FloatRows,
        precision: FloatRows,
        penalty: FloatRows,
        preconditioner: FloatRows,
        step_size: float,
    ) -> None:
        """Take preconditioned conjugate gradient steps for all columns at once."""
        design, epsilon = self.design, np.float32(1e-30)
        self.fitted = design.multiply(self.weights)
        residual = design.multiply_transposed(precision * (targets - self.fitted))
        residual -= penalty * self.weights
        direction = residual * preconditioner
        norm = sum_partitions(compute_column_dots, residual, direction)
        for _ in range(CONJUGATE_GRADIENT_STEPS):
            fitted_change = design.multiply(direction)
            curvature = design.multiply_transposed(precision * fitted_change) + penalty * direction
            alpha = norm / (sum_partitions(compute_column_dots, direction, curvature) + epsilon)
            self.weights += step_size * alpha * direction
            self.fitted += step_size * alpha * fitted_change
            residual -= alpha * curvature
            scaled = residual * preconditioner
            previous_norm, norm = norm, sum_partitions(compute_column_dots, residual, scaled)
            direction = scaled + norm / (previous_norm + epsilon) * direction

    def _update_variances(
        self, targets: FloatRows, precision: FloatRows, penalty: FloatRows, freedom: FloatRows
    ) -> None:
        """Scale each variance by the ratio of observed to expected, limited to a factor of 2.

        `freedom` is each weight's share of the effective degrees of freedom, from 0 to 1.
        """
        observed = sum_partitions(multiply_dense, self._membership, self.weights**2 * penalty)
        expected = sum_partitions(multiply_dense, self._membership, freedom)
        model_freedom = expected.sum(axis=0)
        shared = slice(self.separate_column_count, None)
        for sums in (observed, expected):
            sums[:, shared] = sums[:, shared].sum(axis=1, keepdims=True)
        tuned = slice(INTERCEPT_GROUP + 1, None)
        self._prior_variance[tuned] *= np.clip((observed + 1) / (expected + 1), 0.5, 2)[tuned]

        row_count, squared_error, total_precision = sum_partitions(
            _sum_error_statistics, targets - self.fitted, precision
        )
        residual_fraction = np.maximum(1 - model_freedom / np.maximum(row_count, 1), 0.2)
        ratio = squared_error / (total_precision * residual_fraction + 1e-30)
        self.variance = np.clip(self.variance * np.clip(ratio, 0.5, 2), 1e-5, 10)


def _prepend_intercept(matrix: ScipyMatrix) -> ScipyMatrix:
    return sp.hstack([sp.csr_array(np.ones((matrix.shape[0], 1))), matrix], "csr", np.float32)


def _raise_entries(matrix: ScipyMatrix, power: int) -> CsrMatrix:
    return CsrMatrix.from_scipy(matrix.power(power))


def _raise_transposed_entries(matrix: ScipyMatrix, power: int) -> CsrMatrix:
    return _raise_entries(matrix.T, power)


def _create_weights(groups: Ints, column_count: int) -> Floats:
    return np.zeros((len(groups), column_count), np.float32)


def _build_membership(groups: Ints, group_count: int) -> CsrMatrix:
    """Return the indicator matrix `[group_count, feature_count]`."""
    return CsrMatrix.from_scipy(sp.eye_array(group_count, format="csc")[:, groups])


def _sum_error_statistics(errors: Floats, precision: Floats) -> Floats:
    """Return `[3, column_count]`: observed rows, squared weighted errors, and total precision."""
    observed_count = np.count_nonzero(precision[:, 0] > UNOBSERVED_PRECISION)
    row_counts = np.full(precision.shape[1], observed_count)
    weighted = precision * errors
    squared_errors = compute_column_dots(weighted, weighted)
    return np.array([row_counts, squared_errors, precision.sum(axis=0)], np.float32)


@kernel
def compute_column_dots(left: Floats, right: Floats) -> Floats:
    """Return the dot product of each pair of columns, accumulated in float64."""
    sums = np.zeros(left.shape[1], np.float64)
    for row in range(len(left)):
        for k in range(len(sums)):
            sums[k] += left[row, k] * right[row, k]
    return sums.astype(np.float32)
