"""Synthetic ratings for the evaluation tests."""

import numpy as np
from scipy.sparse import csr_array

from app.evaluation.predictor import AttributeGraphs, FoldTrainingData
from app.model.data import Interactions, Scale

GENRE_COUNT = 4


def generate_planted_ratings(user_count=120, item_count=80, density=0.35, seed=0):
    """Return shuffled ratings and item attributes. Ratings depend on `genre`, not on `shelf`."""
    rng = np.random.default_rng(seed)
    users, items = rng.permutation(np.argwhere(rng.random((user_count, item_count)) < density)).T
    affinities = rng.normal(0, 1.1, (user_count, GENRE_COUNT))
    ratings = 3 + affinities[users, items % GENRE_COUNT] + rng.normal(0, 0.4, len(users))
    ratings = ratings.round().clip(1, 5).astype(np.float32)
    attributes = [
        {"genre": f"g{row % GENRE_COUNT}", "shelf": f"s{row % 7}"} for row in range(item_count)
    ]
    return Interactions.from_ratings(users, items, ratings), attributes


def generate_dense_ratings(seed, users=30, items=12):
    """Return random ratings from 0 to 5, `[users, items]`, with NaN for the missing ones."""
    rng = np.random.default_rng(seed)
    ratings = rng.integers(0, 6, (users, items)).astype(np.float32)
    return np.where(rng.random(ratings.shape) < rng.uniform(0.15, 0.8), ratings, np.nan)


def to_sparse_ratings(dense):
    coordinates = np.nonzero(~np.isnan(dense))
    return csr_array((dense[coordinates], coordinates), dense.shape)


def build_training_data(dense, workers, attributes=None):
    coordinates = np.nonzero(~np.isnan(dense))
    ratings = Interactions.from_ratings(*coordinates, dense[coordinates])
    graphs = AttributeGraphs(attributes or [{}] * dense.shape[1], workers)
    return FoldTrainingData(ratings, len(dense), graphs, Scale(0, 5), seed=0)
