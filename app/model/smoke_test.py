"""Check a model by running one request of each kind against it."""

from typing import get_args

import numpy as np

from app.model.data import Interactions, ItemDescription
from app.model.history import History
from app.model.live_model import LiveModel
from app.model.model import Model
from app.model.prediction import predict_with_intervals
from app.model.ranking.explanation import explain_scores
from app.model.ranking.query import LiveStatistics, RankingQuery
from app.model.ranking.ranker import Ranker
from app.model.ranking.trends import Trends
from app.model.similarity.measures import SimilarityMeasure, SimilarityQuery
from app.model.similarity.search import retrieve_similar_candidates
from app.numerics.scratch_index import find_positions
from app.numerics.types import Floats


def run_smoke_test(model: Model) -> None:
    """Raise if `model` cannot answer each kind of request with finite values."""
    if not np.isfinite(compute_sample_outputs(model)).all():
        raise ValueError("model returned NaN or infinite values in its smoke test")


def compute_sample_outputs(trained: Model) -> Floats:
    """Return the concatenated outputs of a list, predictions, similarities and explanations.

    This calls every kernel that a request can use.
    """
    new_rows = np.array([len(trained.item_keys)], np.int32)
    model = LiveModel(trained).with_items(new_rows, [ItemDescription(None, {})])
    scale, rows = trained.preference_config.scale, np.array([0, model.item_count - 1], np.int32)
    ratings = Interactions.from_ratings(rows, rows, np.full(2, scale.high))
    statistics = LiveStatistics.from_row_trends(scale, Trends(), model.item_count)
    query = RankingQuery(model, statistics, History.from_interactions(ratings))
    ranker, eligible = Ranker(trained), np.ones(model.item_count, np.bool_)
    top_rows, scores = ranker.rank_items(query, eligible, 10)
    ranker.retrieve_candidates(query, eligible)
    find_positions(rows, top_rows, query.scratch_index)  # only some explanations call it
    outputs = [scores, *predict_with_intervals(query, rows)]
    for measure in get_args(SimilarityMeasure):
        similarity_query = SimilarityQuery(model, 0, measure)
        retrieve_similar_candidates(similarity_query, eligible)
        outputs += similarity_query.explain_similarities(rows).reasons.values()
    return np.concatenate([*outputs, explain_scores(ranker, query, top_rows).reasons.ravel()])
