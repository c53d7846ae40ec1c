"""Per-user biases for single features, such as an author or brand, that low-rank factors miss.

A user's bias for a feature is the mean residual of their rated items that have it, shrunk
towards zero. The shrinkage is learned for each field.
"""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.optimization.bounded import minimize_bounded
from app.numerics.scratch_index import clear_scratch_index, fill_scratch_index
from app.numerics.sparse.overlay import OverlayCsrMatrix, gather_sparse_rows
from app.numerics.types import Floats, Ints

DEFAULT_SHRINKAGE = 50.0  # in ratings
SHRINKAGE_RANGE = (0.5, 1e4)


class FeatureMatches(NamedTuple):
    """One element for each feature that a requested item shares with the user's rated items."""

    positions: Ints  # the item's position among the requested rows
    fields: Ints
    residuals: Floats  # summed over the rated items that have the feature
    support: Floats  # the weighted count of those items


@kernel
def match_features(
    features: OverlayCsrMatrix,
    column_fields: Ints,
    rated_rows: Ints,
    residuals: Floats,
    rows: Ints,
    scratch_index: Ints,
) -> FeatureMatches:
    indptr, indices, data = gather_sparse_rows(features, rows)
    rated_indptr, rated_indices, rated_data = gather_sparse_rows(features, rated_rows)
    # By slot: residual and support. Slot 0 collects the features that no requested item has.
    sums = np.zeros((1 + len(indices), 2), np.float32)
    fill_scratch_index(scratch_index, indices)
    for index, residual in enumerate(residuals):
        for entry in range(np.uint32(rated_indptr[index]), np.uint32(rated_indptr[index + 1])):
            slot = np.uint32(scratch_index[np.uint32(rated_indices[entry])])
            sums[slot, 0] += rated_data[entry] * residual
            sums[slot, 1] += rated_data[entry] * rated_data[entry]
    positions, fields = np.empty(len(indices), np.int32), np.empty(len(indices), np.int32)
    totals, support = np.empty(len(indices), np.float32), np.empty(len(indices), np.float32)
    count = 0
    for position in range(len(rows)):
        for entry in range(indptr[position], indptr[position + 1]):
            slot = np.uint32(scratch_index[indices[entry]])
            positions[count], fields[count] = position, column_fields[indices[entry]]
            totals[count], support[count] = data[entry] * sums[slot, 0], sums[slot, 1]
            count += sums[slot, 1] > 0
    clear_scratch_index(scratch_index, indices)
    return FeatureMatches(positions[:count], fields[:count], totals[:count], support[:count])


@kernel
def compute_attribute_biases(matches: FeatureMatches, shrinkage: Floats, item_count: int) -> Floats:
    """Return the bias `[item_count]` to add to each requested item's predicted rating."""
    biases = np.zeros(item_count, np.float32)
    for index, position in enumerate(matches.positions):
        denominator = matches.support[index] + shrinkage[matches.fields[index]]
        biases[position] += matches.residuals[index] / denominator
    return biases


def fit_shrinkage(matches: FeatureMatches, errors: Floats, field_count: int) -> Floats:
    """Return the shrinkage `[field_count]` whose biases best explain the held-out `errors`.

    The logarithm of the shrinkage has a unit normal prior around the default.
    """
    if not (len(matches.positions) and errors.any()):
        return np.full(field_count, DEFAULT_SHRINKAGE, np.float32)
    prior_mean = np.full(field_count, np.log(DEFAULT_SHRINKAGE))
    noise_variance = float(np.mean(np.square(errors)))

    def compute_loss(log_shrinkage: np.ndarray) -> tuple[float, np.ndarray]:
        shrinkage = np.exp(log_shrinkage, dtype=np.float32)
        remaining = errors - compute_attribute_biases(matches, shrinkage, len(errors))
        slopes = remaining[matches.positions] * matches.residuals
        slopes /= (matches.support + shrinkage[matches.fields]) ** 2
        gradient = np.bincount(matches.fields, slopes, field_count) * shrinkage / noise_variance
        deviation = log_shrinkage - prior_mean
        data_loss = np.sum(np.square(remaining), dtype=np.float64) / noise_variance
        return (data_loss + deviation @ deviation) / 2, gradient + deviation

    optimum = minimize_bounded(compute_loss, prior_mean, [np.log(SHRINKAGE_RANGE)] * field_count)
    return np.asarray(np.exp(optimum), np.float32)
