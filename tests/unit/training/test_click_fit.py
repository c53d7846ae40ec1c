"""The click model's fit, on impressions that are generated with known effects."""

from dataclasses import replace

import numpy as np
import pytest

from app.model.clicks import features
from app.model.data import HOUR, Dataset, Interactions, ItemDescription, Scale
from app.model.impression_log import ImpressionChunk, Impressions
from app.numerics.workers import InlineWorkers
from app.training.clicks import sample as sample_module
from app.training.clicks.replay import ImpressionReplay, RunningSums
from app.training.clicks.sample import ImpressionSample
from app.training.clicks.weights import fit_click_weights
from app.training.pipeline import fit_model
from app.training.training_data import TrainingData

ITEM_COUNT, USER_COUNT, LISTS_PER_USER, LIST_LENGTH = 120, 1500, 6, 10
GENRES = np.arange(ITEM_COUNT) % 6
ITEMS = [ItemDescription(None, {"genre": f"g{genre}"}) for genre in GENRES]


def generate_impressions(genre_appeal):
    """Better items tend to be shown higher, so raw click-through overstates the position bias."""
    rng, list_count = np.random.default_rng(0), USER_COUNT * LISTS_PER_USER
    appeal = rng.lognormal(0, 0.5, ITEM_COUNT) * np.asarray(genre_appeal)[GENRES]
    items = rng.random((list_count, ITEM_COUNT)).argsort(axis=1)[:, :LIST_LENGTH]
    order = (rng.gumbel(size=items.shape) - np.log(appeal[items])).argsort(axis=1)
    items = np.take_along_axis(items, order, axis=1).ravel().astype(np.int32)
    times = np.sort(rng.integers(HOUR, 500 * HOUR, (USER_COUNT, LISTS_PER_USER))).ravel()
    users = np.arange(USER_COUNT).repeat(LISTS_PER_USER * LIST_LENGTH)
    positions = np.tile(np.arange(1, LIST_LENGTH + 1, dtype=np.uint8), list_count)
    taste = np.where(GENRES[items] == users % 6, 4, 0.4)
    is_clicked = rng.random(len(items)) < 0.08 * appeal[items] * taste * positions**-0.7
    repeats, is_counted = np.zeros_like(positions), np.ones_like(is_clicked)
    columns = items, times.repeat(LIST_LENGTH), positions, repeats, is_clicked, is_counted
    return ImpressionChunk(users, Impressions(*columns))


def build_dataset(chunk):
    items, times, _, _, is_clicked, _ = chunk.impressions
    no_ratings = np.full(len(items), np.nan, np.float32)
    clicks = Interactions.from_ratings(chunk.users, items, no_ratings, times + 1)[is_clicked]
    return Dataset(np.arange(ITEM_COUNT), ITEMS, Scale(1, 5), [clicks], impressions=[chunk])


def replay_impressions(chunk):
    data = TrainingData.from_dataset(build_dataset(chunk), InlineWorkers(), 0)
    sample = ImpressionSample.from_chunks([chunk], ITEM_COUNT, 0)
    return ImpressionReplay(sample, data.coupling, data.reconstruction)


@pytest.fixture(scope="module")
def chunk():
    return generate_impressions([0.3, 0.5, 1, 1, 2, 3])


def test_fit_separates_position_bias_from_appeal(chunk):
    model, _ = fit_click_weights(replay_impressions(chunk), np.zeros(ITEM_COUNT), 1, 0)
    positions, is_clicked = chunk.impressions.positions, chunk.impressions.is_clicked
    true_term = -0.7 * np.log(10)
    raw_term = np.log(is_clicked[positions == 10].mean() / is_clicked[positions == 1].mean())
    [fitted_term] = features.compute_position_terms(model, np.array([10]))
    # Some bias remains, because these lists knew each item's appeal before its counts showed it.
    assert abs(fitted_term - true_term) < abs(raw_term - true_term) / 3


def test_features_do_not_depend_on_later_clicks(chunk):
    def compute_columns(impressions):
        replay = replay_impressions(chunk._replace(impressions=impressions))
        expected = np.full(len(replay.clicks), 0.05)
        columns = replay.compute_item_columns(expected), replay.compute_attribute_columns(expected)
        return np.hstack([*columns, replay.fatigue_columns])

    times = chunk.impressions.times
    cutoff_time = np.sort(times)[len(times) // 2]
    is_clicked = chunk.impressions.is_clicked ^ ((times >= cutoff_time) & (times % 7 == 0))
    is_clicked[times == cutoff_time] = True
    original = compute_columns(chunk.impressions)
    changed = compute_columns(chunk.impressions._replace(is_clicked=is_clicked))
    # The neighbours' weights, in column 3, come from a coupling that is fitted on all the clicks.
    difference = abs(np.delete(original - changed, 3, axis=1)).max(axis=1)
    assert difference[times <= cutoff_time].max() < 1e-3 < difference[times > cutoff_time].max()


def test_running_sums_exclude_equal_times():
    sums = RunningSums.from_groups(np.array([1, 0, 1, 1, 0]), np.array([5, 9, 3, 5, 2]))
    assert sums.compute_sums(np.array([1.0, 2, 4, 8, 16])).tolist() == [4, 16, 0, 4, 0]


def test_fatigue_decays_and_restarts_after_click():
    pairs, is_clicked = np.array([0, 1, 1, 0, 0, 0], np.int32), np.arange(6) == 4
    hours = np.array([0, 10, 10, 24, 48, 49.0])
    daily_counts = features.count_earlier_impressions(pairs, 2, hours, is_clicked)[:, 1]
    assert daily_counts == pytest.approx([0, 0, 1, 0.5, 0.75, 0], abs=1e-9)


def test_sample_is_bounded_and_keeps_whole_users(chunk, monkeypatch):
    monkeypatch.setattr(sample_module, "MAX_IMPRESSIONS", 20_000)
    halves = [slice(45_000), slice(45_000, None)]
    chunks = [
        ImpressionChunk(chunk.users[half], chunk.impressions.select_impressions(half))
        for half in halves
    ]
    sample = ImpressionSample.from_chunks(chunks, ITEM_COUNT, 0)
    assert 14_000 < len(sample.user_keys) <= 20_000
    assert len(sample.user_keys) / len(chunk.users) == pytest.approx(sample.user_share, rel=0.2)
    assert set(np.unique(sample.user_keys, return_counts=True)[1]) == {60}


@pytest.mark.parametrize("is_clicked", [False, True])
def test_single_impression_has_no_coverage(chunk, is_clicked):
    single = chunk.impressions.select_impressions(slice(1))
    single = single._replace(is_clicked=np.array([is_clicked]))
    small_chunk = ImpressionChunk(chunk.users[:1], single)
    result = fit_model(build_dataset(small_chunk), workers=InlineWorkers())
    assert not result.rejection_reason
    assert result.report["impressions"]["coverage"] < 0.01


def test_impressions_change_only_click_model(chunk):
    is_kept = chunk.users < 300
    dataset = build_dataset(
        ImpressionChunk(chunk.users[is_kept], chunk.impressions.select_impressions(is_kept))
    )
    model, plain_model = (
        fit_model(data, workers=InlineWorkers()).model
        for data in (dataset, replace(dataset, impressions=()))
    )
    assert np.array_equal(model.score_weights.table, plain_model.score_weights.table)
    assert (model.click_model.coverage, plain_model.click_model.coverage) == (1, 0)


@pytest.mark.parametrize(
    ("genre_appeal", "min_gain", "max_gain"),
    [([0.3, 0.5, 1, 1, 2, 3], 0.1, 0.4), ([1] * 6, -0.02, 0.02)],
)
def test_neighbours_predict_new_item_if_attributes_explain_appeal(genre_appeal, min_gain, max_gain):
    """The gain is in log likelihood per click, on impressions of items that are still untested."""
    users, impressions = generate_impressions(genre_appeal)
    is_published = impressions.times > (impressions.items.astype(np.int64) - 20) * 4 * HOUR
    published = ImpressionChunk(users[is_published], impressions.select_impressions(is_published))
    replay = replay_impressions(published)
    model, terms = fit_click_weights(replay, np.zeros(ITEM_COUNT), 1, 0)
    columns = replay.compute_item_columns(np.full(len(terms), replay.clicks.mean()))
    is_untested = (columns[:, 2] < 0.5) & (replay.impressions.items >= 20)
    clicks, log_rates = replay.clicks[is_untested], terms[is_untested].sum(axis=1)
    neighbour_terms = model.item_weights[3] * columns[is_untested, 3]
    with_prior, without_prior = (
        np.average(logits - np.logaddexp.reduce(logits), weights=clicks)
        for logits in (log_rates, log_rates - neighbour_terms)
    )
    print(f"gain {with_prior - without_prior:.3f} on {clicks.sum():.0f} clicks")
    assert min_gain < with_prior - without_prior < max_gain
