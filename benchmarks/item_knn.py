"""Item-based kNN compared with Surprise's: the time to fit and predict, and the similarities."""

import time
from typing import NamedTuple, get_args

import numpy as np
from scipy.sparse import csr_array

from app.evaluation.paper.neighbourhood import build_item_knn_learner
from app.evaluation.predictor import AttributeGraphs, FoldTrainingData
from app.evaluation.similarity.graphs import (
    NeighbourhoodConfig,
    RatingMeasure,
    build_rating_graph,
    center_ratings,
)
from app.metrics import compute_rmse
from app.model.data import Interactions, Scale
from app.numerics.types import Floats
from app.numerics.workers import ThreadWorkers, Workers
from benchmarks import data
from benchmarks.context import BenchmarkContext, print_comparison, print_result
from benchmarks.data import RatingSplit
from benchmarks.peers import call_peer

NEIGHBOUR_COUNT, MIN_COMMON = 50, 5
TOLERANCE = 1e-4  # our sums are in single precision


class TimedFit(NamedTuple):
    seconds: float
    rmse: float


class KnnComparison(NamedTuple):
    pruned: TimedFit  # stores NEIGHBOUR_COUNT neighbours
    unpruned: TimedFit  # stores every neighbour, as Surprise does
    surprise: TimedFit
    max_differences: dict[str, float]  # between our similarities and Surprise's, by measure


def run_knn(context: BenchmarkContext) -> None:
    """Fit and prediction time on MovieLens 1M: Surprise's item kNN, and ours without shrinkage."""
    split = RatingSplit.from_dataset(data.load_dataset(context.get_dataset_directory("ml-1m")))
    pruned, unpruned, surprise, max_differences = _compare_with_surprise(
        split.train.interactions, split.test, split.train.scale
    )
    for name, ours in ((f"{NEIGHBOUR_COUNT} neighbours", pruned), ("every neighbour", unpruned)):
        label = f"Surprise, and ours with {name} (RMSE {surprise.rmse:.3f}, {ours.rmse:.3f})"
        print_comparison(label, surprise.seconds, ours.seconds, "s")
    print_result("Largest difference from Surprise's similarities", str(max_differences))


def _compare_with_surprise(train: Interactions, test: Interactions, scale: Scale) -> KnnComparison:
    """Time plain cosine, and compare every measure. No rating may be 0."""
    user_count = int(max(train.users.max(), test.users.max())) + 1
    item_count = int(max(train.items.max(), test.items.max())) + 1
    with ThreadWorkers() as workers:

        def measure_fit(ratings: Interactions, neighbour_count: int) -> TimedFit:
            start_time = time.perf_counter()
            graphs = AttributeGraphs([{}] * item_count, workers)
            training = FoldTrainingData(ratings, user_count, graphs, scale, seed=0)
            config = NeighbourhoodConfig(neighbour_count, MIN_COMMON)
            predictor = build_item_knn_learner(training, "cosine", config).fit({})
            predicted = predictor.predict(test.users, test.items)
            return TimedFit(time.perf_counter() - start_time, compute_rmse(test.ratings, predicted))

        measure_fit(train[np.arange(1000)], NEIGHBOUR_COUNT)  # loads the compiled kernels
        pruned, unpruned = measure_fit(train, NEIGHBOUR_COUNT), measure_fit(train, item_count)
        surprise = _measure_surprise_fit(train, test, scale)
        matrix = csr_array((train.ratings, (train.users, train.items)), (user_count, item_count))
        differences = {
            measure: _compute_max_difference(matrix, measure, workers)
            for measure in get_args(RatingMeasure)
        }
    if max(differences.values()) > TOLERANCE:
        raise AssertionError(f"similarities differ from Surprise's by > {TOLERANCE}: {differences}")
    return KnnComparison(pruned, unpruned, surprise, differences)


def _measure_surprise_fit(train: Interactions, test: Interactions, scale: Scale) -> TimedFit:
    ratings, pairs = (train.users, train.items, train.ratings), (test.users, test.items)
    seconds, predicted = call_peer("fit_surprise_knn", ratings, pairs, tuple(scale), MIN_COMMON)
    return TimedFit(seconds, compute_rmse(test.ratings, predicted))


def _compute_surprise_similarities(ratings: csr_array, measure: RatingMeasure) -> Floats:
    """Return Surprise's similarities, `[item_count, item_count]`.

    Its `pearson` centres each pair on their common raters, which is a different measure. Its
    `pearson_baseline`, with means as baselines and no shrinkage, is our Pearson or adjusted cosine.
    """
    user_count, item_count = ratings.shape
    table = ratings.tolil()
    by_user = {
        user: list(zip(table.rows[user], table.data[user], strict=True))
        for user in range(user_count)
    }
    arguments = item_count, by_user, MIN_COMMON
    if measure == "cosine":
        return np.asarray(call_peer("call_surprise_similarity", "cosine", *arguments))
    means = [ratings.sum(axis) / np.maximum((ratings != 0).sum(axis), 1) for axis in (0, 1)]
    means[1 if measure == "pearson" else 0][:] = 0
    # Surprise divides by zero where every common rating equals its mean. A tiny global mean avoids
    # that, and those pairs are then set to 0.
    similarities = call_peer(
        "call_surprise_similarity", "pearson_baseline", *arguments, 1e-12, *means, 0
    )
    deviations = abs(center_ratings(ratings, measure).to_scipy(item_count))
    has_variance = (deviations.T @ (ratings != 0)).toarray() > 0
    return np.where(has_variance & has_variance.T, similarities, 0)


def _compute_max_difference(ratings: csr_array, measure: RatingMeasure, workers: Workers) -> float:
    """Compare the stored similarities by pair and by rank, and check that none is missing."""
    expected = np.nan_to_num(_compute_surprise_similarities(ratings, measure)).clip(0)
    np.fill_diagonal(expected, 0)
    config = NeighbourhoodConfig(NEIGHBOUR_COUNT, MIN_COMMON)
    actual = build_rating_graph(ratings, measure, config, workers)
    expected_top = -np.sort(-expected)[:, :NEIGHBOUR_COUNT]
    is_stored = np.arange(NEIGHBOUR_COUNT) < np.diff(actual.indptr)[:, None]
    differences = actual.data - [expected[actual.tocoo().coords], expected_top[is_stored]]
    return float(max(np.abs(differences).max(), expected_top[~is_stored].max(initial=0)))
