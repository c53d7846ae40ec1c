"""The daily counting rule, the cap on a user's share, and their use in training and validation."""

from dataclasses import replace

import numpy as np
import pytest

from app import metrics
from app.event_roles import Role
from app.model.daily_counts import CountDeltas, deduplicate_log, mark_daily_firsts
from app.model.data import HOUR, UNDATED, Dataset, Interactions, ItemDescription
from app.model.interaction_log import InteractionLog
from app.splitting.user_cap import compute_cap_factors, compute_user_cap
from app.training.training_data import TrainingData
from app.training.validation.queries import build_queries
from app.training.validation.validator import choose_holdout
from tests.support import event_logs
from tests.support.event_logs import DAY, ITEM_COUNT, SCALE, START_TIME, build_events
from tests.support.synthetic_shop import fit_shop, generate_shop

END_TIME = START_TIME + event_logs.DAY_COUNT * DAY


def test_user_counts_once_per_item_type_and_day():
    rows = [
        (0, 5, UNDATED, Role.BROWSE, 1),
        (0, 5, UNDATED, Role.BROWSE, 1),
        (0, 5, DAY, Role.BROWSE, 3),
        (0, 5, DAY + HOUR, Role.CONVERSION, 1),
        (0, 6, DAY + HOUR, Role.BROWSE, 1),
        (0, 5, DAY + 2 * HOUR, Role.BROWSE, 15),
        (0, 5, 2 * DAY - 1, Role.BROWSE, 7),
        (0, 5, 2 * DAY, Role.BROWSE, 1),
        (1, 5, 2 * DAY, Role.BROWSE, 1),
    ]
    users, items, times, roles, values = np.array(rows).T
    events = build_events(users, items, times, values=values, roles=roles)
    log = InteractionLog.from_interactions(events, 0, {})
    assert np.flatnonzero(~mark_daily_firsts(log)).tolist() == [1, 5, 6]
    assert deduplicate_log(log).histories.values.tolist() == [1, 15, 1, 1, 1, 1]

    # The largest value counts only from its arrival on, so a replay does not see it early.
    deltas = CountDeltas.from_interactions(events, SCALE)
    assert deltas.popularity.tolist() == [1, 0, 2, 1, 1, 2, 0, 1, 1]
    assert deltas.counts.tolist() == mark_daily_firsts(log).tolist()
    assert deltas.times[[2, 5, 6]].tolist() == [DAY] * 3
    reversed_deltas = CountDeltas.from_interactions(events[::-1], SCALE)
    assert reversed_deltas.popularity[::-1][2:].tolist() == deltas.popularity[2:].tolist()


@pytest.mark.parametrize(("user_count", "share"), [(10, 0.2), (100, 0.02), (5000, 0.01)])
def test_cap_limits_share_of_heavy_user(user_count, share):
    totals = np.append(np.full(user_count - 1, 3), 10**6)
    cap = compute_user_cap(totals)
    assert cap / np.minimum(totals, cap).sum() == pytest.approx(share)


@pytest.mark.parametrize("users", [[], [4] * 9, [0, 1, 1, 1], [*range(300), 7]])
def test_cap_leaves_balanced_or_tiny_inputs_unchanged(users):
    assert (compute_cap_factors(np.array(users, int)) == 1).all()


def test_graded_ndcg_prefers_larger_gain_first():
    lists, relevant = [np.array([1, 2]), np.array([2, 1])], [np.array([1, 2])] * 2
    worse, best = metrics.compute_ndcg_per_list(lists, relevant, [np.array([1.0, 4.0])] * 2)
    assert best == pytest.approx(1)
    assert worse == pytest.approx((1 + 4 / np.log2(3)) / (4 + 1 / np.log2(3)))


def prepare_training(workers, *batches):
    items = [ItemDescription(None, {})] * ITEM_COUNT
    dataset = Dataset(np.arange(ITEM_COUNT), items, SCALE, [Interactions.from_batches(batches)])
    data = TrainingData.from_dataset(dataset, workers, 0)
    return data, data.run_on_sample(choose_holdout, data.warm_rows)


def test_bot_moves_neither_cutoff_nor_constants(workers):
    log = event_logs.generate_log(event_logs.sample_sequential_session)
    log = replace(log, roles=np.full(len(log), Role.BROWSE, np.int8))
    steps, bot_user = np.arange(20_000), event_logs.USER_COUNT
    times = END_TIME - 10 * DAY + steps * 40 * 10**6
    bot = build_events(bot_user, steps % ITEM_COUNT, times, weights=4)
    clean, clean_holdout = prepare_training(workers, log)
    data, holdout = prepare_training(workers, log, bot)
    assert abs(holdout.cutoff_time - clean_holdout.cutoff_time) < DAY / 2
    assert clean.preference_config.event_weight == 1
    assert data.preference_config.event_weight == pytest.approx(1.03)
    queries = data.run_on_sample(build_queries, holdout)
    assert np.mean([query.user == bot_user for query in queries]) < 0.02


def test_reloads_add_no_confidence_to_factors(workers):
    log = event_logs.generate_log(event_logs.sample_sequential_session)
    bot = build_events(event_logs.USER_COUNT, 7, END_TIME + np.arange(5000) * 10**6)
    data, _ = prepare_training(workers, log, bot)
    [matrix] = data.build_preference_matrix().users.matrix.partitions
    assert matrix.data[matrix.indptr[-2] :].tolist() == [1]
    assert data.count_item_interactions()[7] < 50


def test_rating_bot_barely_changes_reported_rmse():
    shop = generate_shop(user_count=300, item_count=1000, ratings_per_user=12)
    ratings = np.random.default_rng(0).choice(np.float32([1, 5]), 1000)
    bot = Interactions.from_ratings(np.full(1000, 300), np.arange(1000), ratings)
    bot = bot[~shop.is_cold]
    clean = fit_shop(shop)
    fitted = fit_shop(replace(shop, train=Interactions.from_batches([shop.train, bot])))
    assert fitted.rejection_reason is None
    assert fitted.report["model"]["rmse"] == pytest.approx(clean.report["model"]["rmse"], rel=0.1)
