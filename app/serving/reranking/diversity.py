"""The `diversity` control: maximal marginal relevance (MMR; Carbonell and Goldstein, 1998)."""

import numpy as np

from app.numerics.types import Floats, Ints
from app.serving.cancellation import raise_if_cancelled
from app.serving.catalogue.attribute_similarity import compute_attribute_similarity
from app.serving.catalogue.view import CatalogueView

POOL_SIZE = 100  # this many top items are reranked; the others follow in order of score


def rerank_for_diversity(
    view: CatalogueView, rows: Ints, scores: Floats, diversity: float, count: int
) -> tuple[Ints, Floats]:
    """Return the first `count` reranked rows, and their new scores.

    The MMR values are scaled to the pool's original score range, so that scores still descend.
    """
    pool = rows[:POOL_SIZE]
    if len(pool) < 2:
        return rows[:count], scores[:count]
    min_score = float(scores[len(pool) - 1])
    score_range = float(scores[0]) - min_score
    # Scores fall so steeply that, on a linear scale, most would look equally irrelevant.
    relevance = (np.log if min_score > 0 else np.arcsinh)(scores[: len(pool)], dtype=np.float64)
    relevance = (relevance - relevance[-1]) / (relevance[0] - relevance[-1] or 1)
    mmr = unpenalized_mmr = (1 - diversity) * relevance + diversity
    new_rows, new_scores = rows[:count].copy(), scores[:count].copy()
    for position in range(min(count, len(pool))):
        if position:
            raise_if_cancelled()
            similarity = compute_attribute_similarity(view, int(new_rows[position - 1]), pool)
            mmr = np.minimum(mmr, unpenalized_mmr - diversity * similarity)
        best_index = mmr.argmax()
        new_rows[position] = pool[best_index]
        new_scores[position] = min_score + score_range * max(mmr[best_index], 0)
        mmr[best_index] = -np.inf
    return new_rows, new_scores
