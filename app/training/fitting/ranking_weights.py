"""Fitting the score weights: first by likelihood, which is stable, and then for NDCG.

A table of weights is `[CONTEXT_COUNT, ITEM_STATE_COUNT, column_count]`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import laplacian
lazy from scipy.optimize import minimize, minimize_scalar

from app.model.parameters.score_weights import (
    CART_CONTEXT,
    ITEM_STATE_COUNT,
    STATE_COLD,
    STATE_UNSEEN,
    ScoreWeights,
    build_context_adjacency,
)
from app.model.ranking.scorer import apply_asinh, build_default_weights
from app.model.ranking.signals.base import SignalColumn
from app.numerics.types import Floats
from app.training.fitting.ranking_losses import (
    RankingExamples,
    compute_approx_ndcg_loss,
    compute_scores,
    compute_softmax_loss,
    sum_terms_by_query,
)

UNIT_FRACTION = 0.25  # a column's unit, as a fraction of the mean magnitude of its non-zero values
MAX_ITERATIONS = 30
MIN_CURVATURE = 10.0
COLD_PRIOR_ITEM_COUNT = 250  # the pseudo-count that shrinks cold items' weights
MIN_SIGNAL_DEVIATION = 0.04  # within a query, in log odds
MIN_PRUNING_QUERIES = 300
EXCLUDED_SCORE = np.float32(-1e4)  # a candidate with this score affects neither loss


class OptimizationStage(NamedTuple):
    """A loss, with the precisions of Gaussian priors on the change from the initial weights."""

    compute_loss: Callable[[RankingExamples, Floats], tuple[float, Floats]]
    precision: float  # of the change that contexts have in common
    context_precision: float  # of the difference between adjacent contexts' changes


LIKELIHOOD_STAGE = OptimizationStage(compute_softmax_loss, 3.0, 3.0)
NDCG_STAGE = OptimizationStage(compute_approx_ndcg_loss, 30.0, 10.0)

_CONTEXT_LAPLACIAN = laplacian(build_context_adjacency())


def standardize_examples(
    examples: RankingExamples, columns: Sequence[SignalColumn]
) -> ScoreWeights:
    """Return the default weights, with units estimated from `examples`.

    Overwrites `examples.values` with `asinh(values / units)`.
    """
    weights, values = build_default_weights(columns), examples.values
    sample = abs(values[:: len(values) // 100_000 + 1])
    for index, column in enumerate(columns):
        if column.unit is None and (nonzero := sample[sample[:, index] > 1e-6, index]).size > 100:
            weights.units[index] = UNIT_FRACTION * column.unit_multiplier * nonzero.mean()
    apply_asinh(values, weights.units)
    return weights


def fit_weights(
    examples: RankingExamples,
    columns: Sequence[SignalColumn],
    initial: ScoreWeights,
    stage: OptimizationStage,
) -> ScoreWeights:
    """Minimize the stage's regularized loss by L-BFGS-B, subject to each column's `min_weight`."""
    shape = initial.table.shape
    # The history contexts share one prior, on their mean change. The cart context has its own.
    prior_shares = np.append(np.full(CART_CONTEXT, 1 / CART_CONTEXT), 1)[:, None, None]
    preconditioner = (_compute_curvature(examples, initial) + MIN_CURVATURE) ** -0.5

    def compute_objective(parameters: Floats) -> tuple[float, Floats]:
        change = parameters.reshape(shape) * preconditioner
        scores = compute_scores(examples, (initial.table + change).astype(np.float32))
        loss, score_gradient = _average_list_losses(examples, scores, stage)
        query_gradients = sum_terms_by_query(examples, score_gradient, ITEM_STATE_COUNT, False)
        loss_gradient = np.tensordot(examples.contexts.T, query_gradients, 1)

        common_change = change.copy()
        common_change[:CART_CONTEXT] = change[:CART_CONTEXT].mean(axis=0)
        penalty_gradient = stage.context_precision * np.tensordot(_CONTEXT_LAPLACIAN, change, 1)
        penalty_gradient += stage.precision * prior_shares * common_change
        penalty = float(np.sum(penalty_gradient * change)) / 2
        return loss + penalty, ((loss_gradient + penalty_gradient) * preconditioner).ravel()

    min_weights = np.array([column.min_weight for column in columns])
    lower_bounds = ((min_weights - initial.table) / preconditioner).ravel().clip(max=0)
    result = minimize(
        compute_objective,
        np.zeros(lower_bounds.size),
        jac=True,
        bounds=np.column_stack([lower_bounds, np.full(lower_bounds.size, np.inf)]),
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS, "maxcor": MAX_ITERATIONS, "ftol": 1e-7},
    )
    table = initial.table + result.x.reshape(shape) * preconditioner
    return replace(initial, table=table.astype(np.float32))


def calibrate_temperature(examples: RankingExamples, weights: ScoreWeights) -> ScoreWeights:
    """Scale `weights` so that scores are calibrated log odds. The ranking does not change."""
    scores = compute_scores(examples, weights.table)
    result = minimize_scalar(
        lambda factor: compute_softmax_loss(examples, scores * np.float32(factor))[0],
        bounds=(0.5, 2),
        options={"xatol": 0.03},
    )
    return replace(weights, table=weights.table * np.float32(result.x))


def shrink_cold_item_weights(weights: ScoreWeights, cold_item_count: int) -> ScoreWeights:
    """Shrink the weights of cold items towards those of unseen warm items, by at most half.

    The interactions with one held-out item are correlated, so weights that were fitted on a small
    `cold_item_count` have a high variance.
    """
    shrinkage = min(COLD_PRIOR_ITEM_COUNT / (COLD_PRIOR_ITEM_COUNT + cold_item_count), 0.5)
    table = weights.table.copy()
    table[:, STATE_COLD] += shrinkage * (table[:, STATE_UNSEEN] - table[:, STATE_COLD])
    return replace(weights, table=table)


def prune_weak_signals(
    examples: RankingExamples, weights: ScoreWeights, column_slices: Iterable[slice]
) -> ScoreWeights:
    """Zero the columns of each signal that barely affects the scores, so that serving skips it.

    Cart queries and other queries are pruned separately.
    """
    table, is_cart = weights.table.copy(), examples.contexts[:, CART_CONTEXT] > 0
    groups = (slice(CART_CONTEXT), ~is_cart), (slice(CART_CONTEXT, None), is_cart)
    starts, candidate_counts = examples.indptr[:-1], np.diff(examples.indptr)
    for columns in column_slices:
        signal_table = np.zeros_like(table)
        signal_table[:, :, columns] = weights.table[:, :, columns]
        scores = compute_scores(examples, signal_table)
        means = np.add.reduceat(scores, starts) / candidate_counts
        mean_squares = np.add.reduceat(scores**2, starts) / candidate_counts
        deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
        for contexts, is_member in groups:
            has_evidence = is_member.sum() >= MIN_PRUNING_QUERIES
            if has_evidence and deviations[is_member].mean() < MIN_SIGNAL_DEVIATION:
                table[contexts, :, columns] = 0
    return replace(weights, table=table)


def _average_list_losses(
    examples: RankingExamples, scores: Floats, stage: OptimizationStage
) -> tuple[float, Floats]:
    """Return the mean loss of the default lists and those with `include_rated`, and its gradient.

    Only the latter have consumed items, whose weights `/again` needs too.
    """
    loss, gradient = stage.compute_loss(examples, scores)
    default_loss, default_gradient = stage.compute_loss(
        examples._replace(gains=examples.default_gains),
        np.where(examples.is_consumed, EXCLUDED_SCORE, scores),
    )
    return (loss + default_loss) / 2, (gradient + default_gradient) / np.float32(2)


def _compute_curvature(examples: RankingExamples, weights: ScoreWeights) -> Floats:
    """Return the diagonal of the softmax loss's Hessian, in the shape of `weights.table`."""
    _, gradient = compute_softmax_loss(examples, compute_scores(examples, weights.table))
    expected_gains = gradient + examples.gains
    total_gains = np.add.reduceat(examples.gains, examples.indptr[:-1])[:, None, None] + 1e-9
    sums = sum_terms_by_query(examples, expected_gains, ITEM_STATE_COUNT, False)
    square_sums = sum_terms_by_query(examples, expected_gains, ITEM_STATE_COUNT, True)
    variances = np.maximum(square_sums - sums**2 / total_gains, 0)
    return np.tensordot(examples.contexts.T**2, variances, 1)
