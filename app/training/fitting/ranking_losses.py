"""The losses that the score weights minimize: softmax cross-entropy and negated ApproxNDCG.

Each loss returns its value, and its gradient `[candidate_count]` with respect to the scores.
"""

from typing import NamedTuple

import numpy as np

from app.numerics.jit.kernels import dot, kernel
from app.numerics.types import Floats, Ints, Mask

SIGMOID_SHARPNESS = 8.0  # of the pairwise comparisons whose sum is an approximate rank
SOFT_CUTOFF_RANK = 12.0  # the rank at which a smooth cutoff halves the discounted gain
MAX_RANK = 60.0  # a relevant item at this rank or below contributes nothing


class RankingExamples(NamedTuple):
    """The candidates of several queries, concatenated.

    A query has two lists: one with `include_rated`, and the default one, without consumed items.
    """

    indptr: Ints  # [query_count + 1]: the offset of each query's candidates
    users: Ints  # [query_count]
    contexts: Floats  # [query_count, CONTEXT_COUNT]
    values: Floats  # [candidate_count, column_count]
    item_states: Ints  # [candidate_count]
    log_weights: Floats  # [candidate_count]: the log of how many items a candidate represents
    gains: Floats  # [candidate_count]: what a candidate would add to NDCG at rank 1
    is_consumed: Mask  # [candidate_count]
    default_gains: Floats  # [candidate_count]: the gains in the default list


@kernel
def compute_scores(examples: RankingExamples, table: Floats) -> Floats:
    """Return scores `[candidate_count]`. `examples` must have been standardized.

    `table` holds the weights `[CONTEXT_COUNT, ITEM_STATE_COUNT, column_count]`.
    """
    indptr, _, contexts, values, states, _, _, _, _ = examples
    scores, weights = np.empty(len(states), np.float32), np.empty(table.shape[1:], np.float32)
    for query in range(len(contexts)):
        weights[:] = 0
        for context, share in enumerate(contexts[query]):
            for state in range(len(weights) if share else 0):
                for column in range(weights.shape[1]):
                    weights[state, column] += share * table[context, state, column]
        for index in range(indptr[query], indptr[query + 1]):
            scores[index] = dot(values[index], weights[states[index]])
    return scores


@kernel
def sum_terms_by_query(
    examples: RankingExamples, coefficients: Floats, state_count: int, squared: bool
) -> Floats:
    """Return `[query_count, state_count, column_count]`: weighted sums of candidates' values.

    `coefficients` `[candidate_count]` are the weights. With `squared`, the values are squared.
    """
    indptr, _, _, values, states, _, _, _, _ = examples
    sums = np.zeros((len(indptr) - 1, state_count, values.shape[1]), np.float32)
    for query in range(len(sums)):
        for index in range(indptr[query], indptr[query + 1]):
            coefficient, state = coefficients[index], states[index]
            for column in range(values.shape[1] if coefficient else 0):
                value = values[index, column]
                sums[query, state, column] += coefficient * (value * value if squared else value)
    return sums


@kernel
def compute_softmax_loss(examples: RankingExamples, scores: Floats) -> tuple[float, Floats]:
    """Return the negative log likelihood of the relevant items under a conditional logit."""
    indptr, log_weights, gains = examples.indptr, examples.log_weights, examples.gains
    loss, gradient = 0.0, np.zeros_like(scores)
    for query in range(len(indptr) - 1):
        start, stop = indptr[query], indptr[query + 1]
        max_logit, normalizer, total_gain = np.float32(-1e30), 0.0, 0.0
        for index in range(start, stop):
            max_logit = max(max_logit, scores[index] + log_weights[index])
        for index in range(start, stop):
            logit = scores[index] + log_weights[index] - max_logit
            gradient[index] = np.exp(logit)
            loss -= gains[index] * logit
            normalizer += gradient[index]
            total_gain += gains[index]
        loss += total_gain * np.log(normalizer)
        for index in range(start, stop):
            gradient[index] = total_gain * gradient[index] / normalizer - gains[index]
    return loss, gradient


@kernel
def compute_approx_ndcg_loss(examples: RankingExamples, scores: Floats) -> tuple[float, Floats]:
    """Return ApproxNDCG (Qin, Liu and Li, 2010), negated."""
    indptr, gains = examples.indptr, examples.gains
    loss, gradient = 0.0, np.zeros_like(scores)
    odds, sigmoids = np.empty_like(scores), np.empty_like(scores)
    for query in range(len(indptr) - 1):
        start, stop = np.uint32(indptr[query]), np.uint32(indptr[query + 1])
        max_score = np.float32(-1e30)
        for index in range(start, stop):
            max_score = max(max_score, scores[index])
        for index in range(start, stop):
            odds[index] = np.exp(
                np.float32(max(SIGMOID_SHARPNESS * (scores[index] - max_score), -60))
            )
        for target in range(start, stop):
            if not gains[target]:
                continue
            # The target's comparison with itself adds the other half of rank 1.
            rank, target_odds = np.float32(0.5), odds[target]
            for index in range(start, stop):
                sigmoids[index] = odds[index] / (odds[index] + target_odds)
                rank += sigmoids[index]
            if rank < MAX_RANK:
                cutoff = (rank / SOFT_CUTOFF_RANK) ** 4
                gain = gains[target] / np.log2(1 + rank) / (1 + cutoff)
                # decay is -d log(gain) / d rank.
                decay = 1 / (np.log(1 + rank) * (1 + rank)) + 4 * cutoff / rank / (1 + cutoff)
                loss -= gain
                scale, slope_sum = np.float32(SIGMOID_SHARPNESS * gain * decay), np.float32(0)
                for index in range(start, stop):
                    slope = scale * sigmoids[index] * (np.float32(1) - sigmoids[index])
                    gradient[index], slope_sum = gradient[index] + slope, slope_sum + slope
                gradient[target] -= slope_sum
    return loss, gradient
