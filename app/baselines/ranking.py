"""Standard top-N baselines for a temporal split, each with its hyperparameter grids."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from app.baselines.counts import DecayedPopularity
from app.baselines.split_data import QueryScorer, SplitData
from app.model.data import Attributes, get_attribute_values
from app.model.features.text import is_prose, split_words
from app.model.parameters.preferences import DAY
from app.numerics.optimization.grid_search import Grids, Hyperparameters, build_geometric_grid
from app.numerics.sparse.top_k_product import compute_top_k_product
from app.numerics.top_k import select_top_k
from app.numerics.types import Floats
from app.splitting.replay import ReplayCursor
from app.splitting.temporal import TestQuery

DECAY_GRID = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 1)  # a session's factor for each later session
ITEM_NEIGHBOUR_COUNT, USER_NEIGHBOUR_COUNT = 100, 300
MAX_EASE_ITEMS = 4000  # the most popular items; the fit inverts a matrix of this order


class TunableBaseline(NamedTuple):
    fit: Callable[[Hyperparameters], QueryScorer]
    grids: Grids


def build_popular(data: SplitData) -> TunableBaseline:
    return TunableBaseline(lambda _: _build_popularity_scorer(data, np.inf), {})


def build_trending(data: SplitData) -> TunableBaseline:
    return TunableBaseline(
        lambda settings: _build_popularity_scorer(data, settings["half_life_days"] * DAY),
        {"half_life_days": build_geometric_grid(4, 2)},
    )


def build_frequency(data: SplitData) -> TunableBaseline:
    """Score by the user's own decayed counts."""
    return _build_profile_baseline(data, lambda profile, _: profile)


def build_item_knn(data: SplitData) -> TunableBaseline:
    """Score by the sum of cosine similarities to the history's items."""
    item_vectors = _normalize_rows(data.positive_matrix.T)
    graph = compute_top_k_product(item_vectors, item_vectors.T, ITEM_NEIGHBOUR_COUNT, data.workers)
    return _build_profile_baseline(data, lambda profile, _: _sum_weighted_rows(graph, profile))


def build_ease(data: SplitData) -> TunableBaseline:
    """EASE, of Steck (2019)."""
    positives = data.positive_matrix
    items = np.argsort(-positives.sum(axis=0), kind="stable")[:MAX_EASE_ITEMS]
    gram = (positives[:, items].T @ positives[:, items]).toarray()

    @cache
    def fit_weights(regularization: float) -> Floats:
        inverse = np.linalg.inv(gram + regularization * np.eye(len(gram), dtype=np.float32))
        return np.asarray(np.eye(len(gram)) - inverse / inverse.diagonal(), np.float32)

    def score_profile(profile: Floats, settings: Hyperparameters) -> Floats:
        scores, nonzero = np.zeros_like(profile), np.flatnonzero(profile[items])
        scores[items] = profile[items[nonzero]] @ fit_weights(settings["regularization"])[nonzero]
        return scores

    return _build_profile_baseline(data, score_profile, regularization=(30, 100, 300, 1000, 3000))


def build_tfidf(data: SplitData) -> TunableBaseline:
    """Score by the cosine to the history's summed TF-IDF vectors of words and attribute values."""
    train = data.split.train
    vocabulary: dict[object, int] = {}
    coordinates = [
        (row, vocabulary.setdefault(term, len(vocabulary)))
        for row, item in enumerate(train.items)
        for term in _extract_terms(item.get("title"), train.attributes[row])
    ]
    rows, columns = np.array(coordinates, int).reshape(-1, 2).T
    incidence = csr_array((np.ones(len(rows)), (rows, columns)), (data.item_count, len(vocabulary)))
    vectors = _normalize_rows(incidence * np.log(data.item_count / incidence.sum(axis=0)))
    postings = vectors.T.tocsr()
    return _build_profile_baseline(
        data, lambda profile, _: _sum_weighted_rows(postings, _sum_weighted_rows(vectors, profile))
    )


def build_tifu_knn(data: SplitData) -> TunableBaseline:
    """TIFU-KNN, of Hu et al. (2020), with one decay instead of two."""
    train = data.split.train
    users, items = train.interactions.users, train.interactions.items
    sessions, weights = data.session_indices[: data.train_count], data.weights[: data.train_count]
    last_sessions = np.zeros(train.user_count, np.int64)
    np.maximum.at(last_sessions, users, sessions)

    def fit_scorer(settings: Hyperparameters) -> QueryScorer:
        decay, own_share = settings["decay"], settings["own_share"]
        decayed = weights * decay ** (last_sessions[users] - sessions)
        shape = train.user_count, data.item_count
        profiles = _normalize_rows(csr_array((decayed, (users, items)), shape))
        postings = profiles.T.tocsr()

        def score_query(query: TestQuery) -> Floats:
            profile = data.build_profile(query, decay)
            profile /= np.linalg.norm(profile) or 1
            cosines = _sum_weighted_rows(postings, profile)
            cosines[query.user] = 0
            neighbours = select_top_k(cosines, cosines > 0, USER_NEIGHBOUR_COUNT)
            neighbour_mean = profiles[neighbours].sum(axis=0) / USER_NEIGHBOUR_COUNT
            return np.asarray(own_share * profile + (1 - own_share) * neighbour_mean)

        return score_query

    grids = {"decay": DECAY_GRID, "own_share": (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)}
    return TunableBaseline(fit_scorer, grids)


def _build_popularity_scorer(data: SplitData, half_life: float) -> QueryScorer:
    popularity = DecayedPopularity(data.item_count, half_life)
    cursor = ReplayCursor(lambda span: popularity.add_deltas(data.count_deltas.select_deltas(span)))

    def score_query(query: TestQuery) -> Floats:
        cursor.advance_to(data.train_count + query.replay_offset)
        return popularity.scores

    return score_query


def _build_profile_baseline(
    data: SplitData,
    score_profile: Callable[[Floats, Hyperparameters], Floats],
    **grids: tuple[float, ...],
) -> TunableBaseline:
    """Wrap a function of the user's profile. Its decay is tuned, except for carts."""

    def fit_scorer(settings: Hyperparameters) -> QueryScorer:
        decay = settings.get("decay", 1)
        return lambda query: score_profile(data.build_profile(query, decay), settings)

    return TunableBaseline(fit_scorer, grids if data.has_carts else {"decay": DECAY_GRID, **grids})


def _extract_terms(title: str | None, attributes: Attributes) -> Iterable[object]:
    """Return the distinct words of an item's text, and its other (attribute, value) pairs."""
    terms: list[object] = [*split_words(title or "")]
    for name, attribute in attributes.items():
        if isinstance(attribute, str) and is_prose([attribute]):
            terms += split_words(attribute)
        else:
            terms += [(name, value) for value in get_attribute_values(attribute)]
    return dict.fromkeys(terms)


def _normalize_rows(matrix: csr_array) -> csr_array:
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    return csr_array(diags_array(1 / np.where(norms > 0, norms, 1)) @ matrix, dtype=np.float32)


def _sum_weighted_rows(matrix: csr_array, weights: Floats) -> Floats:
    """Return `weights @ matrix`, reading only the rows with a non-zero weight."""
    rows = np.flatnonzero(weights)
    return np.asarray(weights[rows] @ matrix[rows], np.float32)
