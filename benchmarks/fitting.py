"""Fit times against other libraries, on the same split and the same cores."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import numpy as np
import scipy.sparse as sp

from app.evaluation.similarity.graphs import encode_one_hot
from app.model.coupling import ItemCoupling
from app.model.coupling.item_coupling import find_nearest_neighbours
from app.model.coupling.neighbour_index import NeighbourIndex
from app.model.coupling.reconstruction import NEIGHBOUR_COUNT, compute_reconstruction_weights
from app.model.data import Attributes, Dataset, ItemDescription
from app.model.features import ItemFeatures
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.workers import ThreadWorkers, Workers
from app.training.fitting.implicit_factors import FactorSettings, ImplicitFactorFit
from app.training.fitting.rating_factors import RatingFactorFit
from app.training.hyperparameters import Hyperparameters
from app.training.pipeline import FACTOR_SWEEP_COUNT
from app.training.training_data import TrainingData
from app.training.tuning import RATING_SWEEP_RANGE
from benchmarks import data, stores
from benchmarks.context import BenchmarkContext, measure_time, print_comparison, print_result
from benchmarks.data import RatingSplit
from benchmarks.peers import call_peer

REPEATS = 3  # for both sides' short fits; the fastest counts
SAMPLED_BOOKS = 2000

# A fit that yields after each sweep a function that measures its current quality.
type Sweeps = Iterator[Callable[[], float]]


def run_factors(bench: BenchmarkContext) -> None:
    """Peers' fit times on MovieLens 1M, against our time to reach the same accuracy."""
    split = _load_split(bench, "ml-1m")
    ratings, threshold = split.train_matrix, split.train.scale.relevance_threshold
    seconds, scores = _call_fastest("fit_implicit", ratings, threshold, list(split.relevant_items))
    ndcg = split.compute_ndcg_from_scores(scores)
    ours = _measure_time_to_goal(_sweep_ranking, split, ndcg)
    print_comparison(f"implicit, to its NDCG {ndcg:.4f}", seconds, ours, "s")
    seconds, predicted = _call_fastest("fit_cmfrec", ratings, (split.test.users, split.test.items))
    _compare_rating_fit("cmfrec", seconds, predicted, split)


def run_myfm(bench: BenchmarkContext) -> None:
    """myFM's fit time on MovieLens 1M, against ours at equal accuracy and a whole training run."""
    split = _load_split(bench, "ml-1m")
    pairs = split.test.users, split.test.items
    seconds, predicted = call_peer("fit_myfm", split.train_matrix, _encode_attributes(split), pairs)
    _compare_rating_fit("myFM", seconds, predicted, split)
    ours = stores.start_movie_site(bench).server.retrain()
    print_comparison("myFM, beside a whole run on all ratings", seconds, ours, "s")


def run_neighbours(bench: BenchmarkContext) -> None:
    """scikit-learn's cosine neighbours of every book, against our coupled neighbours."""
    split = _load_split(bench, "book-crossing")
    attributes = split.train.attributes
    with ThreadWorkers() as workers:
        _fit_coupling(attributes[:1000], workers)  # loads the kernels
        ours, (coupling, index) = measure_time(lambda: _fit_coupling(attributes, workers))
    sample = np.random.default_rng(0).choice(len(attributes), SAMPLED_BOOKS, replace=False)
    features = _encode_attributes(split)
    seconds, _ = call_peer("find_cosine_neighbours", features, sample, NEIGHBOUR_COUNT)
    extrapolated = seconds * len(attributes) / len(sample)
    print_comparison(f"scikit-learn, on {len(attributes):,} books", extrapolated, ours, "s")
    rows, all_rows = sample[:300], np.arange(len(attributes))
    similarities = (
        coupling.compute_similarity(row, np.delete(all_rows, row)[None])[0] for row in rows[:, None]
    )
    exact = sum(np.sort(row)[-NEIGHBOUR_COUNT:].sum() for row in similarities)
    share = find_nearest_neighbours(rows, coupling, index, NEIGHBOUR_COUNT).similarity.sum() / exact
    print_result("Our share of the exact neighbours' similarity", f"{share:.1%}")


def _load_split(bench: BenchmarkContext, name: str) -> RatingSplit:
    return RatingSplit.from_dataset(data.load_dataset(bench.get_dataset_directory(name)))


def _call_fastest(function_name: str, *arguments: object) -> tuple[float, np.ndarray]:
    fits: list[tuple[float, np.ndarray]] = [
        call_peer(function_name, *arguments) for _ in range(REPEATS)
    ]
    return min(fits, key=itemgetter(0))


def _compare_rating_fit(
    peer: str, seconds: float, predicted: np.ndarray, split: RatingSplit
) -> None:
    rmse = split.compute_rmse(predicted)
    ours = _measure_time_to_goal(_sweep_ratings, split, -rmse)
    print_comparison(f"{peer}, to its RMSE {rmse:.4f}", seconds, ours, "s")


def _encode_attributes(split: RatingSplit) -> list[ScipyMatrix]:
    """Return a one-hot matrix `[item_count, value_count]` for each attribute."""
    items = split.train.attributes
    return [
        encode_one_hot([{name: item[name]} if name in item else {} for item in items])
        for name in split.train.attribute_names
    ]


def _fit_coupling(
    attributes: Sequence[Attributes], workers: Workers
) -> tuple[ItemCoupling, NeighbourIndex]:
    """Find every item's neighbours and their weights, as a training run does."""
    features = ItemFeatures.from_descriptions([ItemDescription(None, item) for item in attributes])
    rows, no_positives = (
        np.arange(len(features)),
        CsrMatrix.from_scipy(sp.csr_array((0, len(features)))),
    )
    coupling = ItemCoupling.fit(features, no_positives, workers, seed=0)
    compute_reconstruction_weights(
        rows, coupling, index := coupling.build_neighbour_index(rows, workers), workers
    )
    return coupling, index


def _measure_time_to_goal(
    fit: Callable[[RatingSplit, Workers], Sweeps], split: RatingSplit, goal: float
) -> float:
    """Return the seconds from arrays in memory, coupling included, until quality reaches `goal`."""

    def time_fit(workers: Workers) -> float:
        sweeps, elapsed = fit(split, workers), 0.0
        while True:
            seconds, measure = measure_time(lambda: next(sweeps, None))
            elapsed += seconds
            if measure is None or measure() >= goal:
                return elapsed if measure else np.inf

    with ThreadWorkers() as workers:
        return min(time_fit(workers) for _ in range(REPEATS))


def _build_training_data(split: RatingSplit, workers: Workers) -> TrainingData:
    training = split.train
    items = [ItemDescription(None, attributes) for attributes in training.attributes]
    by_user = training.interactions[np.argsort(training.interactions.users, kind="stable")]
    dataset = Dataset(np.arange(len(items)), items, training.scale, [by_user])
    return TrainingData.from_dataset(dataset, workers, seed=0)


def _sweep_ratings(split: RatingSplit, workers: Workers) -> Sweeps:
    """Quality is the negated RMSE. An item with no ratings gets the global mean."""
    training = _build_training_data(split, workers)
    rows, test = training.warm_rows, split.test
    coupling = Hyperparameters.rating_coupling
    fit = RatingFactorFit(
        training.build_rating_matrix(),
        training.build_content(rows),
        coupling,
        0,
        training.user_features,
    )

    def measure_quality() -> float:
        users = np.searchsorted(np.unique(split.train.interactions.users), test.users)
        predicted = fit.predict_ratings(
            users, np.searchsorted(rows, test.items).clip(max=len(rows) - 1)
        )
        return -split.compute_rmse(np.where(np.isin(test.items, rows), predicted, fit.centre))

    while fit.sweep_count < RATING_SWEEP_RANGE[1]:
        fit.run_sweep()
        yield measure_quality


def _sweep_ranking(split: RatingSplit, workers: Workers) -> Sweeps:
    """Quality is the NDCG of the implicit factors alone, without the other ranking signals."""
    training = _build_training_data(split, workers)
    rows = training.warm_rows
    fit = ImplicitFactorFit.from_svd_sketch(
        training.build_preference_matrix(), training.build_content(rows), seed=0
    )

    def measure_quality() -> float:
        users = np.searchsorted(
            np.unique(split.train.interactions.users), list(split.relevant_items)
        )
        scores = np.zeros((len(users), len(split.train.items)), np.float32)
        scores[:, rows] = fit.user_factors.take_rows(users) @ fit.item_factors.T
        return split.compute_ndcg_from_scores(scores)

    for _ in range(FACTOR_SWEEP_COUNT):
        fit = fit.run_sweeps(FactorSettings(), 1)
        yield measure_quality
