"""The neighbourhood methods compared with direct implementations of their formulae."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from app.evaluation.paper.neighbourhood import build_item_knn_learner, build_user_knn_learner
from app.evaluation.similarity.graphs import NeighbourhoodConfig, build_rating_graph
from app.numerics.sparse import top_k_product
from tests.support.planted_ratings import (
    build_training_data,
    generate_dense_ratings,
    to_sparse_ratings,
)

MEASURES = ["cosine", "pearson", "adjusted_cosine"]
nan = np.nan


def compute_means(dense, axis):
    return np.nansum(dense, axis, float) / np.maximum((~np.isnan(dense)).sum(axis), 1)


def compute_similarities(dense, measure, min_common, shrinkage=0):
    centre = {
        "cosine": 0,
        "pearson": compute_means(dense, 0),
        "adjusted_cosine": compute_means(dense, 1)[:, None],
    }
    values, table = dense - centre[measure], np.zeros((dense.shape[1],) * 2)
    for i, j in np.ndindex(table.shape):
        common = values[~np.isnan(values[:, i] + values[:, j])][:, [i, j]]
        normed = values[:, [i, j]] if shrinkage and measure == "cosine" else common
        product, count = common[:, 0] @ common[:, 1], len(common)
        if i != j and count >= min_common and product > 1e-9:
            cosine = product / np.sqrt(np.nansum(normed**2, axis=0).prod())
            table[i, j] = cosine * count / (count + shrinkage)
    return table


def list_neighbours(graph):
    return [row.tolist() for row in np.split(graph.indices, graph.indptr[1:-1])]


def predict_all_pairs(predictor, dense):
    pairs = np.random.default_rng(0).permutation(np.argwhere(np.ones(dense.shape))).T
    predicted = np.empty(dense.shape)
    predicted[tuple(pairs)] = predictor.predict(*pairs)
    return predicted


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("shrinkage", [0, 7])
@pytest.mark.parametrize("seed", range(5))
def test_graph_holds_most_similar_neighbours(workers, measure, shrinkage, seed):
    dense, min_common = generate_dense_ratings(seed), 1 + seed
    expected = compute_similarities(dense, measure, min_common, shrinkage)
    best = -np.sort(-expected)[:, :4]

    graph = build_rating_graph(
        to_sparse_ratings(dense), measure, NeighbourhoodConfig(4, min_common, shrinkage), workers
    )

    assert graph.data == pytest.approx(best[best > 0], abs=1e-5)
    assert graph.data == pytest.approx(expected[graph.tocoo().coords], abs=1e-5)


def test_similarity_requires_five_common_raters(workers):
    dense = np.tile(np.float32([5] * 60 + [1]), (5, 1))
    dense[0, 1] = nan

    rows = list_neighbours(
        build_rating_graph(
            to_sparse_ratings(dense), "adjusted_cosine", NeighbourhoodConfig(50), workers
        )
    )

    assert rows[:2] == [list(range(2, 52)), []]


def test_graph_is_independent_of_partition_size(workers, monkeypatch):
    arguments = (
        to_sparse_ratings(generate_dense_ratings(1, items=40)),
        "pearson",
        NeighbourhoodConfig(50, 2),
        workers,
    )
    unpartitioned = build_rating_graph(*arguments)
    monkeypatch.setattr(top_k_product, "PRODUCTS_PER_PARTITION", 200)

    assert unpartitioned.nnz and list_neighbours(build_rating_graph(*arguments)) == list_neighbours(
        unpartitioned
    )


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("shape", [(0, 3), (4, 3)])
def test_empty_ratings_give_empty_graph(workers, measure, shape):
    graph = build_rating_graph(
        csr_array(shape, dtype=np.float32), measure, NeighbourhoodConfig(50, 5, 1), workers
    )

    assert list_neighbours(graph) == [[]] * shape[1]


def test_constant_ratings_have_no_adjusted_cosine(workers):
    equal = to_sparse_ratings(np.full((7, 3), 0.1, np.float32))

    assert build_rating_graph(equal, "adjusted_cosine", NeighbourhoodConfig(50), workers).nnz == 0


def test_large_catalogue_allocates_no_dense_item_matrix(workers):
    users, items = np.divmod(np.arange(200_000), 20)
    ratings = csr_array((items.astype(np.float32), (users, users // 5 * 100 + items)))
    build_rating_graph(ratings[:5, :20], "adjusted_cosine", NeighbourhoodConfig(5), workers)
    tracemalloc.start()
    graph = build_rating_graph(ratings, "adjusted_cosine", NeighbourhoodConfig(5), workers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert set() < set(list_neighbours(graph)[199_900]) < set(range(199_901, 199_910))
    assert peak < 100e6


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("seed", range(3))
def test_unshrunk_prediction_is_weighted_mean(workers, measure, seed):
    dense = generate_dense_ratings(seed)
    weights = compute_similarities(dense, measure, 3).T
    totals, sums = np.nan_to_num(dense) @ weights, ~np.isnan(dense) @ weights

    predictor = build_item_knn_learner(
        build_training_data(dense, workers), measure, NeighbourhoodConfig(50, 3)
    ).fit({})

    assert predict_all_pairs(predictor, dense)[sums > 0] == pytest.approx(
        totals[sums > 0] / sums[sums > 0], abs=1e-4
    )


@pytest.mark.parametrize("measure", MEASURES)
def test_shrunk_prediction_is_damped_towards_biases(workers, measure):
    dense = generate_dense_ratings(0)
    training, weights = (
        build_training_data(dense, workers),
        compute_similarities(dense, measure, 3, 10).T,
    )
    biases = predict_all_pairs(training.biases, dense)
    totals, sums = np.nan_to_num(dense - biases) @ weights, ~np.isnan(dense) @ weights

    predictor = build_item_knn_learner(training, measure, NeighbourhoodConfig(50, 3, 10)).fit(
        {"damping": 0.5}
    )

    assert predict_all_pairs(predictor, dense) == pytest.approx(
        biases + totals / (sums + 0.5), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_user_based_prediction_matches_resnick_formula(workers, seed):
    dense = generate_dense_ratings(seed)
    weights, mean = compute_similarities(dense.T, "pearson", 2), compute_means(dense, 1)[:, None]
    totals, sums = weights @ np.nan_to_num(dense - mean), weights @ ~np.isnan(dense)
    expected = mean + totals / np.where(sums > 0, sums, 1)

    predictor = build_user_knn_learner(build_training_data(dense, workers)).fit(
        {"neighbours": 50, "min_common": 2}
    )

    has_ratings = ~np.isnan(dense).all(axis=1)
    assert predict_all_pairs(predictor, dense)[has_ratings] == pytest.approx(
        expected[has_ratings], abs=1e-4
    )


def test_coupled_neighbours_are_fallback_for_unrated_neighbours(workers):
    dense = np.float32([[5, 5, 1, nan, nan, nan]] * 5 + [[5, nan, 1, nan, nan, nan], [nan] * 6])
    genres = ["crime", "crime", "farce", "crime", "farce", "epic"]
    training = build_training_data(dense, workers, [{"genre": genre} for genre in genres])
    learner = build_item_knn_learner(
        training, "adjusted_cosine", NeighbourhoodConfig(50), coupled=True
    )
    users, items = np.array([5, 5, 5, 5, 6]), np.array([1, 3, 4, 5, 0])

    predictor = learner.fit({"coupled_damping": 1})

    sources = {
        name: np.flatnonzero(mask).tolist()
        for name, mask in predictor.classify_predictions(users, items).items()
    }
    assert sources == {"neighbours": [0], "coupled": [1, 2], "mean": [3, 4]}
    assert predictor.predict(users, items) == pytest.approx([5, 4, 2, 3, np.nanmean(dense)])
