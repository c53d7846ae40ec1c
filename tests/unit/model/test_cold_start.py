"""How training uses the attributes of items and users, and how much memory they take."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from app.model.data import Dataset, Interactions, ItemDescription, Scale
from app.model.history import History
from app.model.live_model import LiveModel
from app.model.rating.head import fold_in_ratings, predict_moments
from app.model.similarity import search
from app.model.similarity.measures import SimilarityQuery
from app.numerics.linalg.vector_table import VectorTable
from app.training.fitting.rating_factors import RatingFactorFit
from app.training.pipeline import fit_model
from app.training.training_data import TrainingData
from tests.support.synthetic_shop import ModelServer, generate_shop


def generate_small_shop():
    return generate_shop(user_count=400, item_count=240, ratings_per_user=30)


def generate_sparse_ratings(item_count, rating_count=300):
    rng = np.random.default_rng(0)
    users, rows = np.divmod(np.unique(rng.integers(40 * item_count, size=rating_count)), item_count)
    return Interactions.from_ratings(users, rows, rng.integers(1, 6, len(rows)).astype(np.float32))


def test_fold_in_matches_training_predictions(workers):
    shop = generate_small_shop()
    means = np.bincount(shop.train.users, shop.train.ratings) / np.bincount(shop.train.users)
    attributes = {user: {"generous": mean > 3.5} for user, mean in enumerate(means.tolist())}
    data = TrainingData.from_dataset(
        replace(shop.dataset, user_attributes=lambda *_: attributes), workers, 0
    )
    trained = RatingFactorFit(
        data.build_rating_matrix(), data.build_content(data.warm_rows), 0.3, 0, data.user_features
    )
    for _ in range(15):
        trained.run_sweep()
    head, columns, _ = trained.build_head(0)
    vectors, rows = VectorTable.from_trained(columns), np.arange(len(columns), dtype=np.int32)
    [log], [features], differences = data.logs.partitions, data.user_features[0].partitions, []
    for user in range(0, len(means), 10):
        history, user_row = log.get_history(user), features[[user]]
        rated = data.warm_rows.searchsorted(history.items).astype(np.int32)
        state = fold_in_ratings(
            head, vectors, rated, history.ratings, user_row.indices, user_row.data
        )
        biases = np.zeros(len(rows), "f4")
        served = predict_moments(head, vectors, state, rows, biases, shop.scale)[0]
        differences.append(
            served - trained.predict_ratings(0 * rows + user, rows).clip(*shop.scale)
        )
    assert abs(head.attribute_weights).max() > 0.1
    assert np.sqrt(np.mean(np.square(differences))) < 0.03


def test_uninformative_flag_gets_zero_weight_even_as_only_field(workers):
    shop, rng = generate_small_shop(), np.random.default_rng(0)
    flags = [{"in_stock": bool(flag)} for flag in rng.integers(2, size=len(shop.attributes))]
    dataset = replace(shop, attributes=flags).dataset
    coupling = TrainingData.from_dataset(dataset, workers, 0).coupling
    assert not coupling.field_weights.any() and not coupling.inverse_norms.any()


def test_user_schema_drops_rare_identifying_values(workers):
    shop = generate_small_shop()
    attributes = {n: {"surname": f"s{n // 3}", "region": f"r{n % 4}"} for n in range(400)}
    data = TrainingData.from_dataset(
        replace(shop.dataset, user_attributes=lambda *_: attributes), workers, 0
    )
    assert data.user_schema.field_names == ["region"]


def test_item_age_is_weighted_when_users_prefer_new_releases(workers):
    rng, start = np.random.default_rng(0), np.datetime64("2024-01-01")
    items = [
        ItemDescription(None, {"released": str(start + np.timedelta64(day, "D"))})
        for day in range(300)
    ]
    days = np.sort(rng.uniform(20, 300, (500, 10))).ravel()
    rows = (days - rng.exponential(8, len(days))).clip(0).astype(np.int32)
    times = (start.astype("datetime64[us]").astype(int) + days * 86_400e6).astype(np.int64)
    events = Interactions.from_ratings(
        np.arange(5000) // 10, rows, np.full(5000, np.nan, "f4"), times
    )
    model = fit_model(Dataset(np.arange(300), items, Scale(1, 5), [events]), workers=workers).model
    mean_weights = model.score_weights.table[:-1].mean(axis=(0, 1))
    weights = dict(zip(model.score_weights.column_names, mean_weights, strict=True))
    server = ModelServer(model, events, Scale(1, 5))
    assert weights["fresh.month"] > 0.2
    assert server.recommend_items(History.from_interactions(events[:0])).min() > 260


def test_approximate_similar_items_are_near_exact_and_prefix_stable(workers, monkeypatch):
    model = LiveModel(fit_model(generate_small_shop().dataset, workers=workers).model)
    eligible, score_ratios = np.ones(model.item_count, bool), []
    for row in range(0, model.item_count, 8):
        query = SimilarityQuery(model, row, "blend")
        exact = search.find_similar_items(query, eligible, 10)[1]
        with monkeypatch.context() as patch:
            patch.setattr(search, "EXACT_SCORING_MAX_ITEMS", 30)
            patch.setattr(search, "CANDIDATES_PER_SOURCE", 20)
            (rows, scores), (all_rows, all_scores) = (
                search.find_similar_items(query, eligible, count)
                for count in (10, model.item_count)
            )
        score_ratios.append(scores.sum() / exact.sum())
        assert list(all_rows[:10]) == list(rows) and len(set(all_rows) | {row}) == len(all_rows) + 1
        assert list(all_scores) == sorted(all_scores, reverse=True)
        reasons = query.explain_similarities(rows).reasons
        assert sum(reasons.values()) == pytest.approx(scores, abs=1e-5)
    assert np.mean(score_ratios) > 0.98


@pytest.mark.parametrize(
    ("item_count", "field_count", "value_count"), [(10, 63, 50), (2000, 1, 40)]
)
def test_memory_is_bounded_with_many_attribute_values(
    workers, item_count, field_count, value_count
):
    rng = np.random.default_rng(0)
    tags = rng.integers(1000, size=(item_count, field_count, value_count)).astype(str).tolist()
    catalogue = [
        ItemDescription(None, {f"a{index}": labels for index, labels in enumerate(item_tags)})
        for item_tags in tags
    ]
    dataset = Dataset(
        np.arange(item_count), catalogue, Scale(1, 5), [generate_sparse_ratings(item_count)]
    )
    TrainingData.from_dataset(
        generate_small_shop().dataset, workers, 0
    )  # compiles outside the measurement
    tracemalloc.start()
    TrainingData.from_dataset(dataset, workers, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


def test_updating_one_item_shares_other_items_features(workers):
    items = [ItemDescription(f"Item {row % 9}", {"price": row * 1.5}) for row in range(50)]
    dataset = Dataset(np.arange(50), items, Scale(1, 5), [generate_sparse_ratings(50)])
    before = LiveModel(fit_model(dataset, workers=workers).model)
    after = before.with_items(np.array([3]), [ItemDescription("Item 3", {"price": 60.0})])
    assert after.features.trained is before.features.trained
    assert after.features.overlay.row_count == 1
    assert after.feature_postings[0] is before.feature_postings[0]
    assert after.vectors is before.vectors
