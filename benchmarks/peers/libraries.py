"""The other libraries' fits, with the settings that did best for them on MovieLens 1M.

This script runs in the peers' environment, and imports nothing from the project. Each fit returns
its duration in seconds, which excludes start-up and data transfer, and then its output.
"""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import surprise
from cmfrec import CMF
from implicit.als import AlternatingLeastSquares
from myfm import MyFMRegressor, RelationBlock
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

type Pairs = tuple[np.ndarray, np.ndarray]  # users and items
type Ratings = tuple[np.ndarray, np.ndarray, np.ndarray]  # users, items and ratings


def fit_cmfrec(ratings: sp.csr_array, test: Pairs) -> tuple[float, np.ndarray]:
    """Return predicted ratings for `test`."""
    penalties = np.array([4.0, 6, 15, 15, 15, 15])  # the biases, then the factors
    model = CMF(k=40, lambda_=penalties, use_float=True, precompute_for_predictions=False)
    entries, started = sp.coo_matrix(ratings), time.perf_counter()
    model.fit(entries)
    return time.perf_counter() - started, model.predict(*test)


def fit_implicit(
    ratings: sp.csr_array, relevance_threshold: float, users: list[int]
) -> tuple[float, np.ndarray]:
    """Return scores `[len(users), item_count]`."""
    confidence = sp.csr_matrix(ratings, copy=True)
    confidence.data = 1 + (confidence.data >= relevance_threshold).astype(np.float32)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, regularization=60, alpha=3, random_state=0)
        started = time.perf_counter()
        model.fit(confidence, show_progress=False)
        seconds = time.perf_counter() - started
    return seconds, model.user_factors[users] @ model.item_factors.T


def fit_myfm(
    ratings: sp.csr_array, attributes: list[sp.csr_array], test: Pairs
) -> tuple[float, np.ndarray]:
    """Return predicted ratings, using implicit feedback and one-hot `attributes` as features."""
    rated = normalize((ratings != 0).astype(float))
    raters = normalize((ratings.T != 0).astype(float))
    sides = [
        [sp.eye_array(rated.shape[0]), rated],
        [sp.eye_array(raters.shape[0]), raters, *map(normalize, attributes)],
    ]
    user_features, item_features = (sp.csr_matrix(sp.hstack(side), dtype=float) for side in sides)

    def build_blocks(users: np.ndarray, items: np.ndarray) -> list[RelationBlock]:
        return [RelationBlock(users, user_features), RelationBlock(items, item_features)]

    model, train = MyFMRegressor(rank=24), ratings.tocoo()
    groups = [part.shape[1] for side in sides for part in side]
    started = time.perf_counter()
    blocks = build_blocks(*train.coords)
    model.fit(None, train.data, blocks, n_iter=200, n_kept_samples=195, group_shapes=groups)
    return time.perf_counter() - started, model.predict(None, build_blocks(*test))


def find_cosine_neighbours(
    attributes: list[sp.csr_array], rows: np.ndarray, count: int
) -> tuple[float, np.ndarray]:
    """Return the `count` nearest items of each of `rows`, by scikit-learn's exact search."""
    features = sp.hstack([normalize(matrix) for matrix in attributes], format="csr")
    search = NearestNeighbors(n_neighbors=count, metric="cosine", algorithm="brute", n_jobs=-1)
    started = time.perf_counter()
    _, neighbours = search.fit(features).kneighbors(features[rows])
    return time.perf_counter() - started, neighbours


def fit_surprise_knn(
    train: Ratings, test: Pairs, scale: tuple[float, float], min_support: int
) -> tuple[float, np.ndarray]:
    """Return predicted ratings for `test`. The duration includes predicting them."""
    rows = zip(*(column.tolist() for column in train), strict=True)
    dataset = surprise.Dataset(surprise.Reader(rating_scale=scale))
    trainset = dataset.construct_trainset([(*row, None) for row in rows])
    pairs = list(zip(*(column.tolist() for column in test), strict=True))
    options = {"name": "cosine", "user_based": False, "min_support": min_support}
    started = time.perf_counter()
    model = surprise.KNNBasic(sim_options=options, verbose=False).fit(trainset)
    predicted = np.array([model.predict(user, item).est for user, item in pairs], np.float32)
    return time.perf_counter() - started, predicted


def call_surprise_similarity(name: str, *arguments: Any) -> np.ndarray:
    return np.asarray(getattr(surprise.similarities, name)(*arguments))


if __name__ == "__main__":
    function_name, result_path = sys.argv[1:]
    result = globals()[function_name](*pickle.load(sys.stdin.buffer))
    Path(result_path).write_bytes(pickle.dumps(result))
