"""Retrieval against exact scoring, and explanations against the served scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.model.prediction import predict_with_intervals
from app.model.ranking import ranker
from app.model.ranking.explanation import explain_scores
from app.model.ranking.signals import popularity
from app.model.ranking.signals.base import REASONS
from tests.support.event_logs import build_history
from tests.support.synthetic_shop import sample_history, serve_small_shop

seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def server():
    return serve_small_shop()[1]


@given(seed=seeds)
@settings(max_examples=20)
def test_retrieval_recalls_exact_top_items_and_short_list_is_prefix_of_long_list(server, seed):
    item_count, rank_items = server.model.item_count, server.ranker.rank_items
    query = server.build_query(sample_history(seed, item_count))
    eligible = np.ones(item_count, bool)
    exact_rows, _ = rank_items(query, eligible, item_count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranker, "EXACT_SCORING_MAX_ITEMS", 20)
        top_rows, _ = rank_items(query, eligible, 10)
        all_rows, scores = rank_items(query, eligible, item_count)
    assert len(set(top_rows) & set(exact_rows[:10])) >= 7
    assert list(all_rows[:10]) == list(top_rows)
    assert sorted(all_rows) == list(range(item_count))
    assert list(scores) == sorted(scores, reverse=True)


@pytest.mark.parametrize(("item_count", "expected"), [(1_000, 40), (100_000, 40), (400_000, 80)])
def test_popular_candidates_grow_with_large_catalogue(server, item_count, expected):
    query = server.build_query(build_history([0, 1, 2]))
    eligible, retrieved = np.ones(item_count, bool), np.zeros(item_count, bool)
    popularity._retrieve_trending(query.kernel_query, eligible, 1, retrieved)
    assert retrieved.sum() == expected


@given(seed=seeds)
@settings(max_examples=20)
def test_explanation_sums_to_served_score_minus_constant(server, seed):
    item_count = server.model.item_count
    query = server.build_query(sample_history(seed, item_count))
    rows = np.setdiff1d(np.arange(seed % 7, item_count, 7), query.rows).astype(np.int32)
    reasons, history, features = explain_scores(server.ranker, query, rows)
    assert np.ptp(server.ranker.score_items(query, rows) - reasons.sum(axis=1)) < 1e-3

    history_reasons = ("taste", "seen_just_now", "bought_together", "attributes")
    expected = reasons[:, [*map(REASONS.index, history_reasons)]].sum(axis=1)
    assert history.sum(axis=1) == pytest.approx(expected, abs=0.03)
    feature_sums = np.bincount(features.get_entry_rows(), features.data, len(rows))
    assert feature_sums == pytest.approx(reasons[:, REASONS.index("attributes")], abs=1e-3)


@given(seed=seeds)
@settings(max_examples=10)
def test_retrieval_explanation_and_prediction_clear_scratch_index(server, seed):
    query = server.build_query(sample_history(seed, server.model.item_count))
    rows = server.ranker.retrieve_candidates(query, np.ones(server.model.item_count, bool))
    explain_scores(server.ranker, query, rows)
    predict_with_intervals(query, rows)
    assert not query.scratch_index.any()
