"""Fitting the implicit factors of users with no history, by ridge regression on attributes."""

import numpy as np

from app.numerics.partitioned.array import (
    PartitionedArray,
    compute_moments,
    map_partitions,
    to_numpy,
)
from app.numerics.partitioned.regression import GroupedRidgeRegression, SparseDesign
from app.numerics.types import Floats, Mask
from app.training.training_data import UserFeatures

ITERATION_COUNT = 10


def fit_user_prior(features: UserFeatures, user_factors: PartitionedArray[Floats]) -> Floats:
    """Return `[column_count, rank]`: what each user feature adds to the mean user's factors.

    `user_factors` is `[user_count, rank]`. Users whose factors are all zero are ignored.
    """
    column_count = len(features.column_fields)
    mean, variance = compute_moments(user_factors)
    if not (column_count and (scale := np.sqrt(variance.mean() + mean.var()))):
        return np.zeros((column_count, len(mean)), np.float32)
    targets, has_factors = user_factors / scale, map_partitions(_find_nonzero_rows, user_factors)
    regression = GroupedRidgeRegression(
        SparseDesign(*features), (variance / scale**2).clip(1e-5), separate_column_count=0
    )
    for _ in range(ITERATION_COUNT):
        regression.refine_weights(targets, has_factors / regression.variance, retune=True)
    return np.asarray(to_numpy(regression.weights)[1:] * scale, np.float32)


def _find_nonzero_rows(factors: Floats) -> Mask:
    """Return a mask `[row_count, 1]`."""
    return np.asarray(factors.any(axis=1, keepdims=True))
