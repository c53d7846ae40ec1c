"""Coupled similarity, checked against a literal transcription of the paper's equations 1-6."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evaluation.similarity.coupled_similarity import PaperCoupling
from app.model.coupling import ItemCoupling
from app.model.coupling.item_coupling import find_nearest_neighbours
from app.model.data import ItemDescription
from app.model.features import ItemFeatures
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.workers import InlineWorkers

TABLE_1 = {
    "God Father": {"director": "Scorsese", "actor": "De Niro", "genre": "Crime"},
    "Good Fellas": {"director": "Coppola", "actor": "De Niro", "genre": "Crime"},
    "Vertigo": {"director": "Hitchcock", "actor": "Stewart", "genre": "Thriller"},
    "N by NW": {"director": "Hitchcock", "actor": "Grant", "genre": "Thriller"},
}
LABELS = st.sampled_from("abcd")
SINGLE_VALUED_ITEMS = st.integers(2, 4).flatmap(
    lambda field_count: st.lists(
        st.fixed_dictionaries(dict.fromkeys("pqrs"[:field_count], LABELS)), min_size=1, max_size=12
    )
)
MIXED_TYPE_ITEMS = st.lists(
    st.dictionaries(
        st.sampled_from("pqr"),
        LABELS | st.lists(LABELS, max_size=3) | st.booleans() | st.floats(-1e6, 1e6),
    ),
    min_size=1,
    max_size=30,
)


def compute_reference_similarity(items, first, second):
    def count_items(**values):
        return sum(values.items() <= item.items() for item in items)

    def compute_intra(j, x, y):
        a, b = count_items(**{j: x}), count_items(**{j: y})
        return a * b / (a + b + a * b)

    def compute_relative(j, k, x, y):
        return sum(
            min(count_items(**{j: v, k: w}) / count_items(**{j: v}) for v in (x, y)) for w in "abcd"
        )

    def compute_inter(j, x, y):
        return np.mean([compute_relative(j, k, x, y) for k in first if k != j])

    return sum(
        compute_intra(j, first[j], second[j]) * compute_inter(j, first[j], second[j]) for j in first
    )


def compute_paper_similarity(items):
    rows = np.arange(len(items))
    return PaperCoupling(items).compute_raw_similarity(rows, np.tile(rows, (len(rows), 1)))


def fit_coupling(items):
    features = ItemFeatures.from_descriptions([ItemDescription(None, item) for item in items])
    no_interactions = CsrMatrix.from_scipy(sp.csr_array((0, len(items))))
    return ItemCoupling.fit(features, no_interactions, InlineWorkers(), seed=0)


def compute_served_similarity(coupling, rows=slice(None)):
    all_rows = np.arange(len(coupling.inverse_norms))
    return coupling.compute_similarity(all_rows[rows], np.tile(all_rows, (len(all_rows[rows]), 1)))


def test_similarity_matches_table_1_of_paper():
    similarity = compute_paper_similarity(list(TABLE_1.values()))
    assert similarity[[0, 2, 0], [1, 3, 2]] == pytest.approx([4 / 3, 4 / 3, 0])


@given(SINGLE_VALUED_ITEMS)
@settings(max_examples=40)
def test_single_valued_attributes_match_reference(items):
    expected = [compute_reference_similarity(items, *pair) for pair in product(items, repeat=2)]
    assert compute_paper_similarity(items).ravel() == pytest.approx(expected, abs=1e-5)


@given(SINGLE_VALUED_ITEMS)
@settings(max_examples=20)
def test_single_element_list_equals_scalar(items):
    list_valued = [{name: [label] for name, label in item.items()} for item in items]
    assert np.array_equal(compute_paper_similarity(list_valued), compute_paper_similarity(items))


@given(MIXED_TYPE_ITEMS)
@settings(max_examples=40)
def test_similarity_is_symmetric_and_bounded(items):
    coupling = fit_coupling(items)
    table = compute_served_similarity(coupling)
    assert table == pytest.approx(table.T, abs=1e-5) and np.all((table >= 0) & (table <= 1))
    [matrix] = coupling.compute_similarity_matrices(np.arange(len(items))[None])
    assert matrix == pytest.approx(table, abs=1e-5)


def test_values_with_shared_context_are_similar_without_cooccurring():
    items = [
        {"tag": tag, "shelf": shelf}
        for tag, shelf in [("sofa", "seats"), ("couch", "seats"), ("kettle", "kitchen")] * 5
    ]
    tag_only_items = [{"tag": item["tag"]} for item in items[:3]]
    sofa, couch, kettle = compute_served_similarity(fit_coupling(items + tag_only_items))[-3, -3:]
    assert sofa > couch > kettle == 0


def test_only_attribute_is_its_own_context():
    genres = [["a"], ["a", "b"], ["b"], ["c"]]
    same, overlapping, cooccurring, unrelated = compute_paper_similarity(
        [{"genre": labels} for labels in genres]
    )[0]
    assert same > overlapping > cooccurring > unrelated == 0


def test_similarity_falls_with_numeric_distance():
    similarity = compute_served_similarity(
        fit_coupling([{"price": 1.5 * price} for price in range(200)])
    )[100]
    assert similarity[101] > similarity[108] > similarity[150]


def test_approximate_neighbours_retain_most_of_exact_similarity(workers):
    rng = np.random.default_rng(0)
    authors = (rng.pareto(0.8, 6000) * 100).astype(int)
    publishers = np.where(rng.random(6000) < 0.6, authors % 90, rng.integers(90, size=6000))
    books = [
        {"author": f"a{a}", "publisher": f"p{p}", "year": int(1950 + a % 40 + rng.integers(15))}
        for a, p in zip(authors, publishers, strict=True)
    ]
    coupling, rows = fit_coupling(books), np.arange(0, 6000, 60)
    index = coupling.build_neighbour_index(np.arange(6000), workers)
    neighbours = find_nearest_neighbours(rows, coupling, index, 20)
    exact = np.sort(compute_served_similarity(coupling, rows) * (rows[:, None] != np.arange(6000)))[
        :, -20:
    ]
    assert neighbours.similarity.sum() > 0.95 * exact.sum()
    assert not (neighbours.rows == rows[:, None]).any()
