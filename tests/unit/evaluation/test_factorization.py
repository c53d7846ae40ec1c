"""Equations 7-10 of the CIMF paper, and the neighbour graphs of its hybrid methods."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array

from app.evaluation.paper import gradient_descent
from app.evaluation.paper.factorization import build_factorization_learner
from app.evaluation.paper.gradient_descent import (
    LossTerms,
    compute_coupling_residuals,
    compute_gradient,
    run_sweep,
)
from app.evaluation.predictor import AttributeGraphs
from app.evaluation.similarity.graphs import build_overlap_graph
from app.numerics.sparse.top_k_product import SimilarityKind
from tests.support.planted_ratings import (
    build_training_data,
    generate_dense_ratings,
    to_sparse_ratings,
)

PENALTY, ALPHA, RANK = 0.7, 0.4, 3


def compute_equation_8(dense, p, q, cis, penalties=(PENALTY, PENALTY)):
    p, q = p.astype(float), q.astype(float)
    errors = np.nansum((dense - np.nanmean(dense) - p @ q.T) ** 2)
    norms = np.sum(penalties[0] * p**2) + np.sum(penalties[1] * q**2)
    return (errors + norms + ALPHA * np.sum((q - cis @ q) ** 2)) / 2


def estimate_gradients(loss, p, q):
    """Return the finite-difference gradients of `loss` with respect to P and Q."""
    by_p = approx_fprime(p.ravel().astype(float), lambda x: loss(x.reshape(p.shape), q), 1e-6)
    by_q = approx_fprime(q.ravel().astype(float), lambda x: loss(p, x.reshape(q.shape)), 1e-6)
    return by_p.reshape(p.shape), by_q.reshape(q.shape)


def generate_problem(seed, max_similarity=2):
    rng, dense = np.random.default_rng(seed), generate_dense_ratings(seed)
    users, items = dense.shape
    cis = max_similarity * rng.random((items, items)) * (rng.random((items, items)) < 0.3)
    np.fill_diagonal(cis, 0)
    centered = to_sparse_ratings(dense - np.nanmean(dense))
    sides = (
        LossTerms.from_matrices(
            centered, np.full(users, PENALTY, np.float32), 0, csr_array((users, users))
        ),
        LossTerms.from_matrices(
            centered.T, np.full(items, PENALTY, np.float32), ALPHA, csr_array(cis)
        ),
    )
    p, q = (rng.standard_normal((size, RANK), np.float32) for size in dense.shape)
    return dense, cis, sides, p, q


@pytest.mark.parametrize("seed", range(4))
def test_equations_9_and_10_are_gradients_of_equation_8(seed):
    dense, cis, sides, p, q = generate_problem(seed)
    numerical = estimate_gradients(lambda p, q: compute_equation_8(dense, p, q, cis), p, q)

    for side, vectors, other_vectors, expected in zip(
        sides, (p, q), (q, p), numerical, strict=True
    ):
        actual = np.empty_like(vectors)
        for row in range(len(vectors)):
            compute_gradient(
                side,
                row,
                vectors,
                other_vectors,
                compute_coupling_residuals(side, vectors),
                actual[row],
            )
        assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("max_similarity", [0.1, 2, 100])
def test_sweep_returns_its_decrease_in_loss(max_similarity):
    dense, cis, (users, items), p, q = generate_problem(0, max_similarity)
    sweeps = (
        (users, p, q, compute_coupling_residuals(users, p)),
        (items, q, p, compute_coupling_residuals(items, q)),
    )

    for arguments in sweeps * 5:
        before = compute_equation_8(dense, p, q, cis)
        decrease = run_sweep(*arguments)
        assert decrease > 0
        assert before - compute_equation_8(dense, p, q, cis) == pytest.approx(
            decrease, abs=1e-5 * before
        )


@pytest.fixture
def full_convergence(monkeypatch):
    monkeypatch.setattr(gradient_descent, "TOLERANCE", 0)
    monkeypatch.setattr(gradient_descent, "MAX_SWEEPS", 3000)


def test_cimf_converges_with_raw_neighbour_weights(workers, full_convergence):
    dense = generate_dense_ratings(2)
    attributes = [{"genre": f"g{row % 3}", "maker": f"m{row % 6}"} for row in range(12)]
    training = build_training_data(dense, workers, attributes)
    graph = training.graphs.build_raw_coupling_graph()
    cis = np.zeros(graph.shape)
    for row, start in enumerate(graph.indptr[:-1]):
        cis[row, graph.indices[start : start + 2]] = graph.data[start : start + 2]
    settings = {"lambda": PENALTY, "alpha": ALPHA, "neighbours": 2, "dims": RANK}

    fitted = build_factorization_learner(training, item_graph=graph).fit(settings)

    for gradient in estimate_gradients(
        lambda p, q: compute_equation_8(dense, p, q, cis), fitted.user_factors, fitted.item_factors
    ):
        assert np.abs(gradient).max() < 0.01
    assert np.abs(fitted.item_factors).max() > 0.1
    equation_7 = np.nanmean(dense) + fitted.user_factors[4] @ fitted.item_factors.T
    assert fitted.predict(np.full(12, 4), np.arange(12)) == pytest.approx(equation_7, abs=1e-5)


def test_rsvd_scales_penalty_by_rating_count(workers, full_convergence):
    dense = generate_dense_ratings(2)
    penalties = [0.1 * (~np.isnan(dense)).sum(axis)[:, None] for axis in (1, 0)]
    learner = build_factorization_learner(
        build_training_data(dense, workers), penalty_per_rating=True
    )

    fitted = learner.fit({"lambda": 0.1, "dims": RANK})

    p, q = fitted.user_factors, fitted.item_factors
    for gradient in estimate_gradients(
        lambda p, q: compute_equation_8(dense, p, q, np.eye(12), penalties), p, q
    ):
        assert np.abs(gradient).max() < 0.01


def test_raw_similarities_match_paper_table_1(workers):
    films = [
        ("Scorsese", "De Niro", "Crime"),
        ("Coppola", "De Niro", "Crime"),
        ("Hitchcock", "Stewart", "Thriller"),
        ("Hitchcock", "Grant", "Thriller"),
    ]
    attributes = [dict(zip(("director", "actor", "genre"), film, strict=True)) for film in films]

    graph = AttributeGraphs(attributes, workers).build_raw_coupling_graph()

    assert graph.toarray() == pytest.approx(4 / 3 * np.eye(4)[[1, 0, 3, 2]])


@pytest.mark.parametrize(
    ("measure", "formula"),
    [
        (SimilarityKind.PEARSON, lambda x, y: np.corrcoef(x, y)[0, 1]),
        (SimilarityKind.COSINE, lambda x, y: (x & y).sum() / np.sqrt(x.sum() * y.sum())),
        (SimilarityKind.JACCARD, lambda x, y: (x & y).sum() / (x | y).sum()),
    ],
)
def test_overlap_graph_matches_set_similarity_formula(workers, measure, formula):
    one_hot = np.random.default_rng(0).random((25, 12)) < 0.3
    one_hot[:, :2] = np.eye(2)[np.arange(25) % 2]
    attributes = [
        {"year": int(row[1]), "tags": np.flatnonzero(row[2:]).tolist()} for row in one_hot
    ]
    expected = np.array([[formula(x, y) for y in one_hot] for x in one_hot]) - np.eye(25)

    graph = build_overlap_graph(attributes, measure, 3, workers)

    assert graph.data.reshape(25, 3) == pytest.approx(-np.sort(-expected)[:, :3], abs=1e-5)
    assert graph.data == pytest.approx(expected[graph.tocoo().coords], abs=1e-5)
