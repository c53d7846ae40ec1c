"""The ranking of similar items, and its fallbacks."""

from functools import partial

import numpy as np

from app.model.similarity.live_similarity import find_live_neighbours
from app.model.similarity.measures import SimilarityMeasure, SimilarityQuery
from app.model.similarity.search import find_similar_items
from app.numerics.types import Floats, Ints, Mask
from app.serving.catalogue.attribute_similarity import find_shared_attributes
from app.serving.catalogue.view import CatalogueView
from app.serving.context import UserContext
from app.serving.explanations.similarity_explanations import (
    explain_shared_attributes,
    explain_similarities,
)
from app.serving.ranking.strategies import Ranking, rank_by_scores, rank_popular
from app.serving.schemas.responses import Strategy

_STRATEGY_BY_MEASURE: dict[SimilarityMeasure, Strategy] = {
    "blend": "similar_blend",
    "coupling": "similar_coupling",
    "factors": "similar_factors",
    "ratings": "similar_ratings",
}


def rank_similar(context: UserContext, item_id: str, by: SimilarityMeasure) -> Ranking:
    """Rank by the measure `by`. Without evidence, fall back to attributes and then popularity."""
    view, row = context.view, context.view.require_row(item_id)
    if view.model is None:
        if ranking := _rank_by_shared_attributes(view, row):
            return ranking
    else:
        attempts: dict[Strategy, SimilarityMeasure] = {
            _STRATEGY_BY_MEASURE[by]: by,
            "fallback_coupling": "coupling",
        }
        for strategy, measure in attempts.items():
            live = None
            if measure == "blend":
                get_counts = context.counts.get_interaction_counts
                live = find_live_neighbours(view.model, context.live_statistics, row, get_counts)
            if (query := SimilarityQuery(view.model, row, measure, live)).has_evidence:
                explain_rows = partial(explain_similarities, view, query)
                return Ranking(strategy, partial(find_similar_items, query), explain_rows)
    popular = rank_popular(context)

    def select_top(eligible: Mask, count: int, multipliers: Floats | None) -> tuple[Ints, Floats]:
        return popular.select_top(eligible & (np.arange(len(eligible)) != row), count, multipliers)

    return Ranking("fallback_popular", select_top, popular.explain_rows)


def _rank_by_shared_attributes(view: CatalogueView, row: int) -> Ranking | None:
    """Rank by the fraction of attributes shared, or return None if no other item shares any."""
    matches = find_shared_attributes(view, row, np.arange(len(view.keys)))
    match_counts = sum(matches.values(), np.zeros(len(view.keys), np.float32))
    match_counts[row] = 0
    if not match_counts.any():
        return None
    scores = np.where(match_counts > 0, match_counts / len(matches), -np.inf).astype(np.float32)
    explain_rows = partial(explain_shared_attributes, view, row, matches)
    return rank_by_scores("fallback_shared_attributes", scores, explain_rows)
