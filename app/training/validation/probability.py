"""Fit the conversion of scores to probabilities, and check it on users that the fit did not see."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from app.metrics import LIST_LENGTH
from app.model.parameters.score_weights import CONTEXT_COUNT
from app.model.ranking.probability import (
    FEATURE_COUNT,
    MAX_SHARPNESS,
    MIN_SHARPNESS,
    TOP_SCORE_COUNT,
    ProbabilityScale,
    compute_scale_features,
    compute_tail_size,
)
from app.model.ranking.query import RankingQuery
from app.model.ranking.ranker import Ranker
from app.numerics.optimization.bounded import minimize_bounded
from app.numerics.types import Floats, Mask
from app.splitting.user_cap import compute_cap_factors
from app.training.validation.queries import ValidationQuery

# Of Gaussian priors on the weights of the contexts, the constant and the spread.
PRIOR_PRECISIONS = np.array([20.0] * CONTEXT_COUNT + [1.0, 4.0])
BIN_EDGES = (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


class ScoredList(NamedTuple):
    user: int
    features: Floats  # [FEATURE_COUNT]
    scores: Floats  # at most TOP_SCORE_COUNT, descending
    targets: Floats  # each entry's share of the user's choices
    eligible_count: int
    probabilities: Floats

    @classmethod
    def from_query(
        cls,
        ranker: Ranker,
        query: ValidationQuery,
        ranking_query: RankingQuery,
        eligible: Mask,
        weights: Floats | None,
    ) -> Self | None:
        """Return None if the scores are not finite. `eligible` must include the relevant items."""
        rows, scores = ranker.rank_items(ranking_query, eligible, TOP_SCORE_COUNT)
        if not (len(scores) and np.isfinite(scores).all()):
            return None
        count = int(np.count_nonzero(eligible))
        scale = ProbabilityScale.from_top_scores(weights, ranking_query, scores, count)
        targets = (rows[:, None] == query.relevant_items).mean(axis=1)
        features = compute_scale_features(ranking_query.kernel_query, scores)
        return cls(query.user, features, scores, targets, count, scale.to_probabilities(scores))


def fit_probability_weights(lists: Sequence[ScoredList]) -> Floats | None:
    """Maximize the likelihood of each choice being a particular top entry, or none of them."""
    if not lists:
        return None
    gaps, targets = np.zeros((2, len(lists), TOP_SCORE_COUNT + 1))
    sizes = np.zeros_like(gaps)  # the last column is the tail
    for index, scored in enumerate(lists):
        length = len(scored.scores)
        gaps[index] = scored.scores[-1] - scored.scores[0]
        gaps[index, :length], sizes[index, :length] = scored.scores - scored.scores[0], 1
        targets[index, :length], targets[index, -1] = scored.targets, 1 - scored.targets.sum()
        sizes[index, -1] = compute_tail_size(scored.eligible_count)
    features = np.array([scored.features for scored in lists], np.float64)
    list_weights = compute_cap_factors(np.array([scored.user for scored in lists]))[:, None]
    targets *= list_weights

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters.reshape(2, FEATURE_COUNT)
        log_sharpness, log_tail = weights @ features.T
        clipped = log_sharpness.clip(np.log(MIN_SHARPNESS), np.log(MAX_SHARPNESS))
        scaled_gaps = np.exp(clipped)[:, None] * gaps
        logits = scaled_gaps.copy()
        logits[:, -1] += log_tail
        odds = sizes * np.exp(logits)
        totals = odds.sum(axis=1, keepdims=True)
        loss = (list_weights * np.log(totals)).sum() - (targets * logits).sum()
        residuals = list_weights * odds / totals - targets
        by_sharpness = (residuals * scaled_gaps).sum(axis=1) * (clipped == log_sharpness)
        gradient = np.array([by_sharpness, residuals[:, -1]]) @ features
        penalty_gradient = PRIOR_PRECISIONS * weights
        return loss + (penalty_gradient * weights).sum() / 2, (gradient + penalty_gradient).ravel()

    initial = np.zeros(2 * FEATURE_COUNT)
    parameters = minimize_bounded(compute_loss, initial, [(-3, 3)] * len(initial))
    return parameters.reshape(2, FEATURE_COUNT).astype(np.float32)


def summarize_calibration(lists: Sequence[ScoredList]) -> dict[str, object] | None:
    """Compare the probabilities of the top entries with their observed shares of the choices."""
    if not lists:
        return None
    predicted = np.concatenate([scored.probabilities[:LIST_LENGTH] for scored in lists])
    observed = np.concatenate([scored.targets[:LIST_LENGTH] for scored in lists])
    list_weights = compute_cap_factors(np.array([scored.user for scored in lists]))
    weights = np.repeat(list_weights, [len(scored.scores[:LIST_LENGTH]) for scored in lists])
    bin_indices = np.searchsorted(BIN_EDGES[1:-1], predicted, "right")
    bins = [
        {
            "min_score": low,
            "max_score": high,
            "entries": int(in_bin.sum()),
            "predicted": float(np.average(predicted[in_bin], weights=weights[in_bin])),
            "observed": float(np.average(observed[in_bin], weights=weights[in_bin])),
        }
        for index, (low, high) in enumerate(pairwise(BIN_EDGES))
        if (in_bin := bin_indices == index).any()
    ]
    return {
        "lists": len(lists),
        "predicted": float(weights @ predicted / list_weights.sum()),
        "observed": float(weights @ observed / list_weights.sum()),
        "bins": bins,
    }
