"""A generated ratings data set with a known structure, and helpers that evaluate a model on it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from app import metrics
from app.event_roles import Role
from app.model.data import Dataset, Interactions, ItemDescription, Scale
from app.model.history import History, compute_popularity
from app.model.live_model import LiveModel
from app.model.prediction import predict_with_intervals
from app.model.ranking.query import LiveStatistics, RankingQuery
from app.model.ranking.ranker import Ranker
from app.model.ranking.trends import Trends
from app.numerics.workers import ThreadWorkers
from app.training.pipeline import fit_model
from app.training.validation.replay import build_log_changes

RATING_NOISE = 0.55  # standard deviation in stars, before rounding


@dataclass(frozen=True)
class SyntheticShop:
    attributes: list
    train: Interactions
    test: Interactions
    scale: Scale

    @property
    def dataset(self):
        items = [ItemDescription(None, attributes) for attributes in self.attributes]
        return Dataset(np.arange(len(items)), items, self.scale, [self.train])

    @property
    def is_cold(self):
        return np.bincount(self.train.items, minlength=len(self.attributes)) == 0

    def get_test_split(self, cold):
        """Return the test interactions with cold items if `cold`, and otherwise with warm items."""
        return self.test[self.is_cold[self.test.items] == cold]

    def get_history(self, user):
        user_slice = slice(*np.searchsorted(self.train.users, [user, user + 1]))
        return History.from_interactions(self.train[user_slice])

    def rescale_ratings(self, transform):
        train, test = (
            Interactions.from_ratings(split.users, split.items, transform(split.ratings))
            for split in (self.train, self.test)
        )
        return replace(self, train=train, test=test, scale=Scale(*transform(np.array(self.scale))))


@cache
def generate_shop(user_count=900, item_count=500, ratings_per_user=40, seed=0):
    """Generate ratings whose item factors depend on category and brand.

    The test split has 20% of the ratings, plus every rating of 20% of the items.
    """
    rng, brand_count = np.random.default_rng(seed), item_count // 12
    brands = rng.integers(brand_count, size=item_count)
    follows_brand = rng.random(item_count) < 0.8
    categories = np.where(follows_brand, brands % 8, rng.integers(8, size=item_count))
    factors = rng.normal(0, 0.3, (8, 4))[categories] + rng.normal(0, 0.12, (item_count, 4))
    factors += rng.normal(0, 0.2, (brand_count, 4))[brands]
    quality = rng.normal(0, 0.3, brand_count)[brands] + rng.normal(0, 0.2, item_count)
    affinity = rng.normal(0, 1, (user_count, 4)) @ factors.T
    stars = 3.2 + rng.normal(0, 0.35, (user_count, 1)) + quality + affinity
    stars = (stars + rng.normal(0, RATING_NOISE, stars.shape)).round().clip(1, 5)
    logits = 1.5 * affinity + quality + rng.normal(0, 0.6, item_count)
    ranks = np.argsort(np.argsort(-logits - rng.gumbel(size=stars.shape)))
    rated_pairs = np.nonzero(ranks < rng.lognormal(np.log(ratings_per_user), 0.6, (user_count, 1)))
    ratings = Interactions.from_ratings(*rated_pairs, stars[rated_pairs].astype(np.float32))
    is_test = (rng.random(len(ratings)) < 0.2) | (rng.random(item_count) < 0.2)[ratings.items]
    prices = np.exp(3 + (quality + rng.normal(0, 0.5, item_count)))
    attributes = [
        {"brand": f"b{brand}", "category": f"c{category}", "price": round(float(price), 2)}
        for brand, category, price in zip(brands, categories, prices, strict=True)
    ]
    return SyntheticShop(attributes, ratings[~is_test], ratings[is_test], Scale(1, 5))


def fit_shop(shop, **options):
    with ThreadWorkers(1) as workers:
        return fit_model(shop.dataset, workers=workers, **options)


class ModelServer:
    """A live model and its ranker, with live statistics built from `interactions`."""

    def __init__(self, model, interactions, scale):
        self.model, self.ranker, self.trends = LiveModel(model), Ranker(model), Trends()
        self.scale = scale
        self.statistics = LiveStatistics.from_row_trends(scale, self.trends, self.model.item_count)
        self.record_interactions(interactions)

    def record_interactions(self, interactions):
        counts = np.ones(len(interactions), int)
        popularity = compute_popularity(interactions, self.scale)
        self.trends.add_counts(interactions.items, interactions.times, counts, popularity)
        self.trends.add_recent(build_log_changes(interactions, self.scale))

    def build_query(self, history, **options):
        return RankingQuery(self.model, self.statistics, history, **options)

    def recommend_items(self, history, among=None, count=10, repeats=False, **options):
        """Return the top rows within the mask `among`. `repeats` allows items of the history."""
        eligible = np.ones(self.model.item_count, bool) if among is None else among.copy()
        eligible[history.items] &= repeats
        return self.ranker.rank_items(self.build_query(history, **options), eligible, count)[0]


def serve_shop(shop, model):
    return ModelServer(model, shop.train, shop.scale)


def predict_shop_ratings(shop, model, interactions):
    """Return `[3, interaction_count]`: the predicted rating and its interval's bounds."""
    server, predictions = serve_shop(shop, model), []
    for user in np.unique(interactions.users):
        query = server.build_query(shop.get_history(user))
        rows = interactions.items[interactions.users == user]
        predictions.append(predict_with_intervals(query, rows))
    return np.hstack(predictions)


def measure_rmse(shop, model, cold):
    test = shop.get_test_split(cold)
    return metrics.compute_rmse(test.ratings, predict_shop_ratings(shop, model, test)[0])


def measure_ndcg(shop, model, cold):
    """Return the NDCG@10 of the model and of the most-rated baseline."""
    test, server, eligible = (
        shop.get_test_split(cold),
        serve_shop(shop, model),
        shop.is_cold == cold,
    )
    test = test[~(test.ratings < shop.scale.relevance_threshold)]
    users = np.unique(test.users)
    relevant = [test.items[test.users == user] for user in users]
    histories = [shop.get_history(user) for user in users]
    order = np.argsort(-model.interaction_counts[eligible], kind="stable")
    most_rated = np.flatnonzero(eligible)[order]
    baseline = [most_rated[~np.isin(most_rated, history.items)] for history in histories]
    lists = [server.recommend_items(history, eligible) for history in histories]
    return metrics.compute_ndcg(lists, relevant), metrics.compute_ndcg(baseline, relevant)


@cache
def serve_small_shop():
    """Return a small shop and its server. Tests share them, and must not modify them."""
    shop = generate_shop(user_count=300, item_count=240, ratings_per_user=25)
    return shop, serve_shop(shop, fit_shop(shop).model)


def sample_history(seed, item_count):
    """Return a history with ratings, positive events and negative events, in up to 4 sessions."""
    rng = np.random.default_rng(seed)
    items = rng.choice(item_count, rng.integers(1, 30), replace=False)
    ratings = rng.choice([1, 3, 5, np.nan, np.nan], len(items))
    times = np.sort(rng.integers(4, size=len(items)))
    interactions = Interactions.from_ratings(0 * items, items, ratings, times)
    weights = interactions.weights * np.float32(rng.choice([-1, 1, 3], len(items)))
    roles = np.where(weights < 0, np.int8(Role.NEGATIVE), interactions.roles)
    return History.from_interactions(interactions)._replace(weights=weights, roles=roles)
