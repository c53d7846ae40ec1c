"""Accuracy thresholds on synthetic ratings, unusual data, and the rejection of bad models."""

from dataclasses import replace

import numpy as np
import pytest

from app import metrics
from app.baselines.biases import BiasBaseline
from app.model.prediction import predict_with_intervals
from app.model.ranking.ranker import Ranker
from app.training.fitting.rating_factors import RatingFactorFit
from tests.support.synthetic_shop import (
    fit_shop,
    generate_shop,
    measure_ndcg,
    measure_rmse,
    predict_shop_ratings,
    serve_shop,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop():
    return generate_shop()


@pytest.fixture(scope="module")
def fitted(shop):
    return fit_shop(shop)


def measure_baseline_rmse(shop, cold):
    test = shop.get_test_split(cold)
    biases = BiasBaseline.fit(shop.train, test.users.max() + 1000, len(shop.attributes))
    return metrics.compute_rmse(
        test.ratings, biases.predict(test.users, test.items).clip(*shop.scale)
    )


@pytest.mark.parametrize(
    ("cold", "max_rmse", "min_ndcg"), [(False, 0.635, 0.25), (True, 0.695, 0.32)]
)
def test_rmse_and_ndcg_meet_thresholds(shop, fitted, cold, max_rmse, min_ndcg):
    """RMSE is 0.6 from noise alone, and 0.77 or 0.83 for biases. Popularity's NDCG is under 0.1."""
    assert fitted.rejection_reason is None
    assert measure_rmse(shop, fitted.model, cold) < max_rmse
    assert measure_ndcg(shop, fitted.model, cold)[0] > min_ndcg


@pytest.mark.parametrize("cold", [False, True])
def test_prediction_intervals_cover_80_percent(shop, fitted, cold):
    test = shop.get_test_split(cold)
    _, low, high = predict_shop_ratings(shop, fitted.model, test)
    assert 0.77 <= np.mean((low <= test.ratings) & (test.ratings <= high)) <= 0.83


def test_intervals_are_wider_for_cold_users_and_items(shop, fitted):
    build_query, rows = serve_shop(shop, fitted.model).build_query, np.arange(len(shop.attributes))
    active_user, new_user = np.bincount(shop.train.users).argmax(), -1
    for_active, for_new = (
        predict_with_intervals(build_query(shop.get_history(user)), rows)
        for user in (active_user, new_user)
    )
    width = for_active.high - for_active.low
    assert width[shop.is_cold].mean() > width[~shop.is_cold].mean()
    assert (for_new.high - for_new.low).mean() > 1.2 * width.mean()


def test_cold_item_exposure_is_within_bounds(shop, fitted):
    recommend = serve_shop(shop, fitted.model).recommend_items
    recommended = np.concatenate([recommend(shop.get_history(user)) for user in range(300)])
    assert 0.05 < shop.is_cold[recommended].mean() / shop.is_cold.mean() < 2


def test_uninformative_attributes_change_rmse_by_under_one_percent(shop, fitted):
    rng = np.random.default_rng(1)
    noisy = [
        item | {"shelf": f"s{rng.integers(20)}", "code": f"sku{row}"}
        for row, item in enumerate(shop.attributes)
    ]
    noisy_fit = fit_shop(replace(shop, attributes=noisy))
    for cold in (False, True):
        assert measure_rmse(shop, noisy_fit.model, cold) == pytest.approx(
            measure_rmse(shop, fitted.model, cold), rel=0.01
        )
    importance = noisy_fit.report["attributes"]
    assert importance["shelf"] < 0.2 * importance["brand"] and "code" not in importance


def test_attribute_biases_capture_brand_preference(shop):
    rng, brands = np.random.default_rng(2), [int(item["brand"][1:]) for item in shop.attributes]
    affinities = rng.normal(0, 1, (1000, max(brands) + 1))

    def rate_by_brand(events):
        stars = 3 + affinities[events.users, np.take(brands, events.items)]
        stars += rng.normal(0, 0.3, len(events))
        return replace(events, ratings=stars.clip(1, 5).astype(np.float32))

    brand_shop = replace(shop, train=rate_by_brand(shop.train), test=rate_by_brand(shop.test))
    model = fit_shop(brand_shop).model
    assert measure_rmse(brand_shop, model, cold=True) < 0.8 * measure_baseline_rmse(
        brand_shop, cold=True
    )


def test_accuracy_is_invariant_to_rating_scale(shop, fitted):
    percent = shop.rescale_ratings(lambda stars: 25 * (stars - 1))
    model = fit_shop(percent).model
    assert measure_rmse(percent, model, False) / 25 == pytest.approx(
        measure_rmse(shop, fitted.model, False), 2e-3
    )
    assert measure_ndcg(percent, model, False)[0] == pytest.approx(
        measure_ndcg(shop, fitted.model, False)[0], 0.02
    )


def test_events_without_ratings_beat_popularity(shop):
    clicks = replace(shop.rescale_ratings(lambda stars: stars * np.nan), scale=shop.scale)
    fitted = fit_shop(clicks)
    model_ndcg, popularity_ndcg = measure_ndcg(clicks, fitted.model, cold=False)
    assert fitted.rejection_reason is None and not fitted.model.has_ratings
    assert model_ndcg > 1.3 * popularity_ndcg


@pytest.mark.parametrize("seed", range(3))
def test_thousand_ratings_beat_bias_baseline(seed):
    small = generate_shop(user_count=90, item_count=96, ratings_per_user=15, seed=seed)
    fitted = fit_shop(small)
    assert fitted.rejection_reason is None
    assert measure_rmse(small, fitted.model, cold=False) < measure_baseline_rmse(small, cold=False)


def test_catalogue_without_attributes_beats_bias_baseline(shop):
    featureless = replace(shop, attributes=[{}] * len(shop.attributes))
    assert measure_rmse(
        featureless, fit_shop(featureless).model, cold=False
    ) < 0.9 * measure_baseline_rmse(featureless, cold=False)


def test_constant_minimum_ratings_rank_as_well_as_events(shop):
    clicks, likes = (
        replace(
            shop.rescale_ratings(lambda stars, value=value: 0 * stars + value), scale=shop.scale
        )
        for value in (np.nan, 1)
    )
    likes_on_effective_scale = replace(
        likes, scale=shop.scale.get_effective_scale(1, 100, has_events=False)
    )
    model_ndcg = measure_ndcg(likes_on_effective_scale, fit_shop(likes).model, cold=False)[0]
    assert model_ndcg > 0.95 * measure_ndcg(clicks, fit_shop(clicks).model, cold=False)[0]


def test_model_with_low_ndcg_is_rejected(shop, monkeypatch):
    score_items = Ranker.score_items
    monkeypatch.setattr(Ranker, "score_items", lambda *arguments: -score_items(*arguments))
    assert "NDCG" in fit_shop(shop).rejection_reason


@pytest.mark.parametrize(("factor", "reason"), [(-1.0, "plain biases"), (np.nan, "not finite")])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_model_with_corrupt_item_biases_is_rejected_with_reason(shop, monkeypatch, factor, reason):
    build_head = RatingFactorFit.build_head

    def build_corrupt_head(self, seed):
        fitted = build_head(self, seed)
        fitted.columns[:, 1] = 3 * factor * fitted.columns[:, 1]
        return fitted

    monkeypatch.setattr(RatingFactorFit, "build_head", build_corrupt_head)
    assert reason in fit_shop(shop).rejection_reason
