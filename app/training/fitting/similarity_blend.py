"""Fit the weights of the blended item similarity to the items that users interact with next.

A softmax over a source item's candidates models which one follows it. Log popularity is a term
during fitting and is then dropped, so that the other terms do not absorb its effect.
"""

import numpy as np
import scipy.sparse as sp

from app.model.interaction_log import InteractionLog
from app.model.live_model import LiveModel
from app.model.parameters.item_similarities import FIRST_FIELD_TERM, build_default_blend
from app.model.similarity.measures import SimilarityQuery
from app.model.similarity.search import retrieve_similar_candidates
from app.numerics.optimization.bounded import minimize_bounded
from app.numerics.sparse.csr import ScipyMatrix
from app.numerics.types import Floats, Mask
from app.splitting.user_cap import compute_cap_factors

WINDOW_LENGTH = 5  # the number of earlier interactions that a held-out one is paired with
MAX_SOURCE_ITEMS = 1000
PRIOR_PRECISION = 3.0
PRIOR_POPULARITY_WEIGHT = 0.5


def fit_similarity_blend(
    model: LiveModel, positives: InteractionLog, is_held_out: Mask, seed: int
) -> Floats:
    """Return the blend's weights. `model` was trained without the held-out `positives`."""
    rng, field_weights = np.random.default_rng(seed), model.coupling.field_weights
    default_weights = build_default_blend(field_weights)
    successors = _count_successors(model, positives, is_held_out, rng)
    is_warm, examples = model.interaction_counts > 0, []
    successor_counts = successors.sum(axis=1) * is_warm
    sources = np.argsort(-successor_counts * rng.random(model.item_count))[:MAX_SOURCE_ITEMS]
    for row in sources[successor_counts[sources] > 0].tolist():
        query = SimilarityQuery(model, row, "blend")
        candidates = retrieve_similar_candidates(query, is_warm)
        candidates = candidates[candidates != row]
        entries = slice(*successors.indptr[row : row + 2])
        targets = (candidates[:, None] == successors.indices[entries]) @ successors.data[entries]
        if targets.any():
            log_popularity = np.log(model.interaction_counts[candidates])
            terms = np.column_stack([query.compute_terms(candidates), log_popularity])
            examples.append((terms, targets / WINDOW_LENGTH))
    if not examples:
        return default_weights
    terms, targets = map(np.concatenate, zip(*examples, strict=True))
    lengths = [len(source_targets) for _, source_targets in examples]
    starts = np.cumsum(lengths) - lengths
    target_sums = np.add.reduceat(targets, starts)
    prior_mean = np.append(default_weights, PRIOR_POPULARITY_WEIGHT)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, deviation = np.exp(terms @ weights), weights - prior_mean
        odds_sums = np.add.reduceat(odds, starts)
        loss = target_sums @ np.log(odds_sums) - targets @ np.log(odds)
        gradient = (odds * np.repeat(target_sums / odds_sums, lengths) - targets) @ terms
        penalty = PRIOR_PRECISION * deviation @ deviation / 2
        return loss + penalty, gradient + PRIOR_PRECISION * deviation

    field_bounds = [(0, 8 * bool(weight)) for weight in field_weights]
    bounds = [(0.2, 8)] * FIRST_FIELD_TERM + field_bounds + [(-2, 2)]
    return minimize_bounded(compute_loss, prior_mean, bounds)[:-1].astype(np.float32)


def _count_successors(
    model: LiveModel, positives: InteractionLog, is_held_out: Mask, rng: np.random.Generator
) -> ScipyMatrix:
    """Count how often the column's item was held out within a window after the row's item.

    Interactions with equal timestamps are ordered randomly. Each user's share is capped.
    """
    users = positives.user_indices
    times = positives.histories.times.clip(model.trained.preference_config.ordered_since)
    order = np.lexsort((rng.random(len(users)), times, users))
    items, later = positives.histories.items[order], np.flatnonzero(is_held_out[order])
    earlier = later[:, None] - np.arange(1, WINDOW_LENGTH + 1)
    indices, steps = np.nonzero(earlier >= positives.indptr[users[later], None])
    pairs = items[earlier[indices, steps]], items[later[indices]]
    shape = model.item_count, model.item_count
    weights = compute_cap_factors(users[later[indices]]).astype(np.float32)
    return sp.csr_array((weights, pairs), shape)
