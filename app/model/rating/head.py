"""Inference with the rating head: solve a user's posterior, then predict ratings from it."""

from typing import Any, NamedTuple

import numpy as np

from app.model.coupling.cold_prior import ColdPrior
from app.model.coupling.item_content import ItemContent
from app.model.data import Scale
from app.numerics.jit.kernels import kernel
from app.numerics.jit.structs import Struct
from app.numerics.linalg.solver import CONVERGENCE_STEPS, solve_ridge_row
from app.numerics.linalg.vector_table import (
    VectorTable,
    compute_row_dot,
    gather_vectors,
    sum_weighted_vectors,
)
from app.numerics.types import Floats, Ints

USER_BIAS, ITEM_BIAS = 0, 1  # the first two coordinates of the factors
BIAS_COUNT = 2
PINNED_PRECISION = 1e10  # a prior precision that fixes a coordinate at its prior mean
# Multiplies the other side's posterior variance, which at full strength prunes useful factors.
VARIANCE_TEMPERING = 0.7
NEW_USER_VARIANCE = 0.5  # the relative extra prior variance of a user with very few ratings
USER_NOISE_PRIOR = 10.0  # the gamma prior's strength, in ratings
FOLD_IN_STEPS = 3, CONVERGENCE_STEPS  # the first pass only estimates the user's noise


class RatingHead(NamedTuple):
    """The global parameters of the rating factorisation.

    Its item parameters are the first `3 * rank + 1` columns of `Model.vectors`: posterior means,
    posterior variances, weights of the implicit feedback term (SVD++), and noise precision.
    """

    # Ratings are standardised as (rating - centre) / unit.
    centre: float
    unit: float
    noise_variance: float
    # A user's prior mean is the centred implicit term of their rated items, plus their attributes'
    # weights, plus a curve in their rating count n: a constant and slopes on log(1 + n) and
    # sqrt(n). The curve is valid only over the range of counts that training saw.
    attribute_weights: Floats  # [user_feature_count, rank]
    constant: Floats  # [rank], as are the slopes
    log_count_slope: Floats
    sqrt_count_slope: Floats
    min_rating_count: float
    mean_rating_count: float
    max_rating_count: float
    prior_variance: Floats  # [rank]

    @property
    def rank(self) -> int:
        return len(self.prior_variance)

    @property
    def column_count(self) -> int:
        return 3 * self.rank + 1

    @staticmethod
    def stack_columns(
        means: Floats, variance: Floats, implicit: Floats, precision: Floats
    ) -> Floats:
        return np.column_stack([means, variance, implicit, precision])

    def predict_cold_columns(self, prior: ColdPrior, content: ItemContent) -> Floats:
        """Return item parameters `[cold_item_count, column_count]`."""
        means = prior.predict_vectors(content)
        variance = np.tile(prior.variance, (len(means), 1))
        means[:, USER_BIAS], variance[:, USER_BIAS] = 1, 0
        precision = np.ones(len(means), np.float32)
        return self.stack_columns(means, variance, np.zeros_like(means), precision)


class FittedRatingHead(NamedTuple):
    head: RatingHead
    columns: Floats  # [fitted_item_count, head.column_count]
    cold_prior: ColdPrior

    @classmethod
    def create_constant(cls, item_count: int, user_feature_count: int) -> FittedRatingHead:
        """Return a head that predicts one value for every pair, for data with no ratings."""
        zeros = np.zeros(BIAS_COUNT, np.float32)
        weights = np.zeros((user_feature_count, BIAS_COUNT), np.float32)
        variance = zeros + np.float32(1 / PINNED_PRECISION)
        head = RatingHead(0.0, 1.0, 1.0, weights, zeros, zeros, zeros, 1.0, 1.0, 1.0, variance)
        columns = np.zeros((item_count, head.column_count), np.float32)
        return cls(head, columns, ColdPrior.create_empty(item_count, BIAS_COUNT))


class UserPosterior(Struct):
    means: Floats  # [rank]
    variance: Floats  # [rank]
    noise_precision: float  # relative to the global precision
    rows: Ints  # [rating_count]: the rated items
    residuals: Floats  # [rating_count]: each rating minus the factors' prediction


def estimate_noise_precision(
    squared_error: Any, count: Any, noise_variance: float, noise_prior: float
) -> Any:
    """Return a user's or item's noise precision, relative to the global one, by a gamma prior."""
    return (count + noise_prior) / (squared_error / noise_variance + noise_prior)


_estimate_noise_precision = kernel(estimate_noise_precision)


@kernel
def fold_in_ratings(
    head: RatingHead,
    vectors: VectorTable,
    items: Ints,
    ratings: Floats,
    user_features: Ints,
    feature_values: Floats,
) -> UserPosterior:
    """Run the user step of a training sweep for one user. Events (NaN ratings) are skipped.

    `user_features` and `feature_values` are the sparse encoding of the user's attributes.
    """
    rows, targets, count = np.empty(len(items), np.int32), np.empty(len(items), np.float32), 0
    ones = np.empty(len(items), np.float32)
    for index, rating in enumerate(ratings):
        rows[count], targets[count] = items[index], (rating - head.centre) / head.unit
        ones[index] = 1
        count += not np.isnan(rating)
    rank, rows, targets = len(head.prior_variance), rows[:count], targets[:count]
    item_means = gather_vectors(vectors, rows, 0, rank)
    weights = gather_vectors(vectors, rows, 3 * rank, 1).ravel()
    item_variance = sum_weighted_vectors(vectors, rows, weights, rank, rank)
    prior = sum_weighted_vectors(vectors, rows, ones, 2 * rank, rank)
    # A history shorter than any in training has just begun and may grow to any length, so its
    # count is interpolated towards the mean.
    newness = max(1 - (count + 1) / head.min_rating_count, 0.0)
    clipped_count = min(max(float(count), head.min_rating_count), head.max_rating_count)
    n = clipped_count ** (1 - newness) * head.mean_rating_count**newness
    for k in range(rank):
        curve = head.log_count_slope[k] * np.log1p(n) + head.sqrt_count_slope[k] * np.sqrt(n)
        prior[k] = prior[k] / np.sqrt(max(count, 1)) + head.constant[k] + curve
        for index, feature in enumerate(user_features):
            prior[k] += feature_values[index] * head.attribute_weights[feature, k]
    prior[ITEM_BIAS] = 1

    means, variance, noise_precision = prior.copy(), np.empty(rank, np.float32), 1.0
    precision, data_precision = np.empty(rank, np.float32), np.empty(rank, np.float32)
    for steps in FOLD_IN_STEPS:
        confidence = np.sqrt(noise_precision) / head.noise_variance
        for k in range(rank):
            precision[k] = PINNED_PRECISION if k == ITEM_BIAS else 1 / head.prior_variance[k]
            precision[k] /= confidence * (1 + NEW_USER_VARIANCE * newness)
            data_precision[k] = VARIANCE_TEMPERING * item_variance[k]
        squared_error = solve_ridge_row(
            item_means, targets, weights, prior, precision, means, data_precision, steps
        )
        for k in range(rank):
            variance[k] = 1 / ((data_precision[k] + precision[k]) * confidence)
            squared_error += data_precision[k] * variance[k]
        noise_precision = _estimate_noise_precision(
            squared_error, count, head.noise_variance, USER_NOISE_PRIOR
        )
    for index in range(count):
        targets[index] = head.unit * (targets[index] - compute_row_dot(item_means, index, means))
    return UserPosterior(means, variance, noise_precision, rows, targets)


@kernel
def predict_moments(
    head: RatingHead,
    vectors: VectorTable,
    user: UserPosterior,
    rows: Ints,
    biases: Floats,
    scale: Scale,
) -> tuple[Floats, Floats]:
    """Return the ratings' means, with `biases` added and clipped to `scale`, and deviations."""
    rank, user_means, user_variances = len(head.prior_variance), user.means, user.variance
    items = gather_vectors(vectors, rows, 0, 3 * rank + 1)
    ratings, deviations = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for index in range(len(rows)):
        mean, variance = 0.0, head.noise_variance / (user.noise_precision * items[index, 3 * rank])
        for k in range(rank):
            q, q_variance, p = items[index, k], items[index, rank + k], user_means[k]
            mean += p * q
            variance += user_variances[k] * (q * q + q_variance) + p * p * q_variance
        rating = head.centre + head.unit * mean + biases[index]
        ratings[index] = min(max(rating, scale.low), scale.high)
        deviations[index] = head.unit * np.sqrt(variance)
    return ratings, deviations
