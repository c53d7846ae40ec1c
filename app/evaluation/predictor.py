"""The interface of a cross-validated method: its training data, and the predictor that it fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from app.baselines.biases import BiasBaseline
from app.baselines.counts import select_top_items
from app.evaluation.similarity.coupled_similarity import CoupledNeighbours, PaperCoupling
from app.evaluation.similarity.graphs import build_overlap_graph
from app.model.data import Attributes, Interactions, Scale
from app.numerics.optimization.grid_search import Grids, Hyperparameters
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.top_k_product import SimilarityKind
from app.numerics.types import Floats, Ints, Mask
from app.numerics.workers import Workers

# The grid for the size of N(i) in equation 8, which the paper does not specify. Unnormalized
# weights add up, so small neighbourhoods do best.
NEIGHBOURHOOD_SIZES = (1, 2, 3, 5, 10)
COUPLED_NEIGHBOUR_COUNT = 50


@dataclass(frozen=True)
class AttributeGraphs:
    """Neighbour graphs `[item_count, item_count]`. They use no ratings, so all folds share them."""

    attributes: Sequence[Attributes]
    workers: Workers
    _overlap_graphs: dict[SimilarityKind, csr_array] = field(default_factory=dict)

    @property
    def item_count(self) -> int:
        return len(self.attributes)

    @cached_property
    def _coupled_neighbours(self) -> CoupledNeighbours:
        return PaperCoupling(self.attributes).find_neighbours(COUPLED_NEIGHBOUR_COUNT, self.workers)

    def build_raw_coupling_graph(self) -> csr_array:
        neighbours, count = self._coupled_neighbours, NEIGHBOURHOOD_SIZES[-1]
        return self._build_graph(neighbours.rows[:, :count], neighbours.raw_similarity[:, :count])

    def build_normalized_coupling_graph(self) -> csr_array:
        return self._build_graph(self._coupled_neighbours.rows, self._coupled_neighbours.similarity)

    def get_overlap_graph(self, kind: SimilarityKind) -> csr_array:
        if kind not in self._overlap_graphs:
            self._overlap_graphs[kind] = build_overlap_graph(
                self.attributes, kind, NEIGHBOURHOOD_SIZES[-1], self.workers
            )
        return self._overlap_graphs[kind]

    def _build_graph(self, rows: Ints, weights: Floats) -> csr_array:
        graph = CsrMatrix.from_padded(np.where(weights > 0, rows, -1), weights)
        return graph.to_scipy(self.item_count)


@dataclass(frozen=True)
class FoldTrainingData:
    """One fold's train split. Users are numbered from 0, and some may have no interactions."""

    interactions: Interactions
    user_count: int
    graphs: AttributeGraphs
    scale: Scale
    seed: int

    @property
    def item_count(self) -> int:
        return self.graphs.item_count

    @property
    def workers(self) -> Workers:
        return self.graphs.workers

    @cached_property
    def rated(self) -> Interactions:
        """The interactions that are ratings."""
        return self.interactions[~np.isnan(self.interactions.ratings)]

    @cached_property
    def mean_rating(self) -> np.float32:
        return np.float32(self.rated.ratings.mean(dtype=np.float64))

    @cached_property
    def biases(self) -> BiasBaseline:
        return BiasBaseline.fit(self.rated, self.user_count, self.item_count)

    @cached_property
    def rating_matrix(self) -> csr_array:
        """`[user_count, item_count]`, in which a rating of 0 is a stored entry."""
        return self._build_matrix(self.rated)

    @cached_property
    def _history_matrix(self) -> csr_array:
        return self._build_matrix(self.interactions)

    def get_seen_items(self, user: int) -> Ints:
        indptr, indices = self._history_matrix.indptr, self._history_matrix.indices
        return np.asarray(indices[indptr[user] : indptr[user + 1]])

    def _build_matrix(self, interactions: Interactions) -> csr_array:
        shape = self.user_count, self.item_count
        return csr_array((interactions.ratings, (interactions.users, interactions.items)), shape)


class Predictor(ABC):
    """A fitted method. By default it ranks items by predicted rating."""

    predicts_ratings: ClassVar[bool] = True
    note: str | None = None  # a caveat that the report shows

    @abstractmethod
    def predict(self, users: Ints, items: Ints) -> Floats:
        """Return each pair's rating, `[pair_count]`, or its score if the method only ranks."""

    def classify_predictions(self, users: Ints, items: Ints) -> Mapping[str, Mask]:
        """Return a mask `[pair_count]` for each basis of a method that has fallbacks."""
        return {}

    def recommend_lists(self, users: Ints, eligible: Mask) -> list[Ints]:
        """Return each user's best rows, given `eligible` of shape `[len(users), item_count]`."""
        scores = self.score_items(users, eligible.shape[1])
        return [select_top_items(row, mask) for row, mask in zip(scores, eligible, strict=True)]

    def score_items(self, users: Ints, item_count: int) -> Floats:
        """Return scores `[len(users), item_count]`."""
        items = np.arange(item_count)
        return np.array([self.predict(np.full(item_count, user), items) for user in users])

    def close(self) -> None:  # noqa: B027
        """Release external resources, if any."""


@dataclass(frozen=True)
class TunableMethod:
    """A method bound to its training data, with the grid of each hyperparameter."""

    fit: Callable[[Hyperparameters], Predictor]
    grids: Grids = field(default_factory=dict)
