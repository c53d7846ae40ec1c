"""Score offsets that give cold items a share of list positions, so that they can get interactions.

Unless the held-out period has many new items, the weights of cold items are learned on lists of
cold items only, so their level relative to warm items is set here. Cold scores come from the
validation model, which has cold items to score. Warm scores come from the final model, whose scores
are higher.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from app.metrics import LIST_LENGTH
from app.model.live_model import LiveModel
from app.model.model import Model
from app.model.parameters.score_weights import CONTEXT_COUNT, ScoreWeights
from app.model.ranking.query import RankingQuery
from app.model.ranking.ranker import Ranker
from app.model.ranking.scorer import compute_query_context
from app.numerics.types import Floats

EXPOSURE_RATIO = 0.4  # cold items' share of list positions over their share of the catalogue
MAX_EXPOSURE = 0.04
RIDGE_PENALTY = 0.25


def fit_cold_offsets(
    validation_model: LiveModel,
    final_model: Model,
    iter_queries: Callable[[LiveModel], Iterable[RankingQuery]],
    is_level_learned: bool,
) -> ScoreWeights:
    """Return the final model's weights with cold offsets.

    `iter_queries` must yield the same requests, in the same order, for both models. If
    `is_level_learned`, the weights already compare cold items with warm ones, and are only raised.
    """
    weights = final_model.score_weights
    cold_ranker, warm_ranker = Ranker(validation_model.trained, weights), Ranker(final_model)
    cold_scores = [
        _compute_top_scores(cold_ranker, query, is_cold=True)
        for query in iter_queries(validation_model)
    ]
    contexts, gaps = [], []
    for query, cold in zip(iter_queries(LiveModel(final_model)), cold_scores, strict=True):
        warm = _compute_top_scores(warm_ranker, query, is_cold=False)
        if len(warm) and len(cold):
            # The best cold item must outscore the tenth warm item, the second the ninth, and so on.
            gaps.append(warm[::-1][: len(cold)] - cold[: len(warm)])
            contexts.append(compute_query_context(query.kernel_query))
    if not gaps:
        return weights
    cold_share = float(np.mean(validation_model.interaction_counts == 0))
    exposure = min(EXPOSURE_RATIO * cold_share, MAX_EXPOSURE)
    offsets = _solve_offsets(np.array(contexts), gaps, exposure)
    return weights.with_cold_offsets(np.maximum(offsets, 0) if is_level_learned else offsets)


def _compute_top_scores(ranker: Ranker, query: RankingQuery, is_cold: bool) -> Floats:
    eligible = (query.model.interaction_counts == 0) == is_cold
    eligible[query.preferences.rows] = False
    return ranker.rank_items(query, eligible, LIST_LENGTH)[1]


def _solve_offsets(contexts: Floats, gaps: Sequence[Floats], exposure: float) -> Floats:
    """Return offsets `[CONTEXT_COUNT]`, given `contexts` of shape `[query_count, CONTEXT_COUNT]`.

    An offset is the context's typical gap, by ridge regression, plus the constant that closes the
    share `exposure` of all gaps.
    """
    first_gaps = np.array([query_gaps[0] for query_gaps in gaps])
    gram = contexts.T @ contexts + RIDGE_PENALTY * np.eye(CONTEXT_COUNT)
    levels = np.linalg.solve(gram, contexts.T @ (first_gaps - first_gaps.mean()))
    pairs = zip(gaps, contexts @ levels, strict=True)
    residuals = np.sort(np.concatenate([query_gaps - level for query_gaps, level in pairs]))
    index = min(int(exposure * LIST_LENGTH * len(gaps)), len(residuals) - 1)
    return np.asarray(levels + residuals[index], np.float32)
