"""Accuracy thresholds on logs with sequential, trending, repeat and basket patterns."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app import metrics
from app.model.data import UNDATED
from app.model.ranking.explanation import explain_scores
from app.model.ranking.query import build_cart_history
from app.model.ranking.signals.base import REASONS
from tests.support import event_logs
from tests.support.event_logs import (
    DAY,
    DAY_COUNT,
    ITEM_COUNT,
    START_TIME,
    build_events,
    build_history,
    sample_basket_session,
    sample_repeat_session,
    sample_sequential_session,
    sample_trending_session,
)
from tests.support.synthetic_shop import ModelServer

pytestmark = pytest.mark.slow

CUTOFF_TIME = START_TIME + (DAY_COUNT - 7) * DAY


@cache
def fit_pattern(pattern):
    log = event_logs.generate_log(pattern)
    return log, event_logs.fit_and_serve(log[log.times < CUTOFF_TIME])[0]


def create_server(pattern):
    log, fitted = fit_pattern(pattern)
    return ModelServer(fitted.model, log[log.times < CUTOFF_TIME], event_logs.SCALE)


def get_main_reason(server, query, row):
    explanation = explain_scores(server.ranker, query, np.array([row], np.int32))
    return REASONS[explanation.reasons[0].argmax()]


@pytest.mark.parametrize(
    ("pattern", "min_ndcg"),
    [
        (sample_sequential_session, 0.6),
        (sample_trending_session, 0.27),
        (sample_repeat_session, 0.74),
    ],
)
def test_next_week_ndcg_meets_threshold_without_retraining(pattern, min_ndcg):
    """An oracle that knows the generating process would reach about 0.65, 0.36 and 0.8."""
    log, fitted = fit_pattern(pattern)
    assert fitted.report["split"] == "time"
    server = create_server(pattern)
    lists, relevant_items = event_logs.replay_sessions(server, log, CUTOFF_TIME, repeats=True)
    assert metrics.compute_ndcg(lists, relevant_items) > min_ndcg


@pytest.mark.parametrize(
    ("pattern", "baseline"),
    [
        (sample_trending_session, "trending"),
        (sample_repeat_session, "frequency"),
    ],
)
def test_report_includes_baseline_that_matches_pattern(pattern, baseline):
    report = fit_pattern(pattern)[1].report
    report = report["repeats"] if baseline == "frequency" else report
    assert report[baseline]["ndcg"] > 1.5 * report["popularity"]["ndcg"]
    assert report["model"]["ndcg"] > 0.9 * report[baseline]["ndcg"]


def test_latest_interaction_determines_list_and_reason():
    server = create_server(sample_sequential_session)
    for items in ([3, 50, 11], [11, 3, 50]):
        history = build_history(items, CUTOFF_TIME + np.arange(3) * 60_000_000)
        ranked = server.recommend_items(history)
        assert set(ranked[:2]) == {(7 * items[-1] + step) % ITEM_COUNT for step in (1, 2)}
        assert get_main_reason(server, server.build_query(history), ranked[0]) == "seen_just_now"


def test_trending_item_enters_and_leaves_list_without_retraining():
    server, empty_history = create_server(sample_trending_session), build_history(np.zeros(0, int))
    assert 199 not in server.recommend_items(empty_history)
    server.record_interactions(build_events(np.arange(80), 199, CUTOFF_TIME + DAY))
    assert server.recommend_items(empty_history)[0] == 199
    assert get_main_reason(server, server.build_query(empty_history), 199) == "trending"
    for day in range(2, 16):
        server.record_interactions(
            build_events(0, np.tile(np.arange(180, 195), 5), CUTOFF_TIME + day * DAY)
        )
    assert 199 not in server.recommend_items(empty_history)


def test_cart_query_ranks_rest_of_basket_first():
    server = create_server(sample_basket_session)
    for first in range(0, ITEM_COUNT, 20):
        cart = build_cart_history([first, first + 1], 1)
        ranked = server.recommend_items(cart, is_cart=True)
        assert set(ranked[:2]) == {first + 2, first + 3}


def test_event_weight_value_and_sign_affect_score():
    """Item 1 follows item 0, and item 81 follows item 40."""
    server = create_server(sample_sequential_session)

    def compute_score_margin(**columns):
        query = server.build_query(build_history([0, 40], **columns))
        first, second = server.ranker.score_items(query, np.array([1, 81], np.int32))
        return first - second

    base_margin = compute_score_margin()
    assert compute_score_margin(weights=[4, 1]) > base_margin > compute_score_margin(weights=[1, 4])
    assert (
        compute_score_margin(values=[100, 1]) > base_margin > compute_score_margin(values=[1, 100])
    )
    assert (
        compute_score_margin(weights=[-1, 1]) < compute_score_margin(weights=[0, 1]) < base_margin
    )


def test_negative_event_cancels_earlier_purchases():
    server, times = create_server(sample_repeat_session), CUTOFF_TIME + np.arange(4) * DAY
    purchased = build_history([5, 5, 5, 9], times)
    returned = build_history([5, 5, 5, 5], times, weights=[1, 1, 1, -1])
    assert server.recommend_items(purchased, repeats=True)[0] == 5
    assert 5 not in server.recommend_items(returned, repeats=True)


@pytest.mark.parametrize("timestamps", ["undated", "bulk_load", "constant"])
def test_uninformative_timestamps_select_random_split(timestamps):
    log = fit_pattern(sample_basket_session)[0][:6000]
    batches = np.random.default_rng(0).integers(8, size=len(log))
    times = {
        "undated": UNDATED + 0 * batches,
        "bulk_load": START_TIME + 123 + 50_001 * batches,
        "constant": START_TIME + 0 * batches,
    }
    log = replace(log, times=times[timestamps])
    report = event_logs.fit_and_serve(log[np.lexsort((log.times, log.users))])[0].report
    assert (report["split"], "random" in report["split_reason"]) == ("random", True)
