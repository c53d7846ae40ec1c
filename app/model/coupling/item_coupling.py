"""Coupled item similarity normalized to the range 0 to 1, and nearest neighbour search with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.model.coupling.eq5_similar_values import fit_similar_values
from app.model.coupling.eq6_item_similarity import CoupledMetric, compute_coupled_item_similarity
from app.model.coupling.neighbour_index import NeighbourIndex, search_neighbour_index
from app.model.data import ItemDescription
from app.model.features import ItemFeatures
from app.model.features.field_weights import fit_field_weights
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.types import Floats, Ints, Mask
from app.numerics.workers import Workers

CANDIDATES_PER_NEIGHBOUR = 2
# The posting list entries to read for a whole catalogue, and the limits for one query.
CATALOGUE_BUDGET = 400_000_000
MIN_QUERY_BUDGET, MAX_QUERY_BUDGET = 2000, 20_000
# The floor on a squared norm, relative to the median. It makes an item with few attributes less
# similar to every other item.
MIN_RELATIVE_SQUARED_NORM = 0.7


class Neighbours(NamedTuple):
    """Both arrays are `[item_count, neighbour_count]`, nearest first."""

    rows: Ints  # padded with -1
    similarity: Floats


@dataclass(frozen=True)
class ItemCoupling:
    features: ItemFeatures
    field_weights: Floats  # [field_count]
    similar_values: CsrMatrix  # [column_count, column_count]
    min_squared_norm: float
    inverse_norms: Floats  # [item_count]; 0 for an item that has no weighted feature

    @classmethod
    def fit(
        cls, features: ItemFeatures, positives: CsrMatrix, workers: Workers, seed: int
    ) -> ItemCoupling:
        """Fit to `positives` `[user_count, item_count]`, the interactions of sampled users."""
        field_weights = fit_field_weights(features, positives, seed)
        similar_values = fit_similar_values(features, field_weights, workers, seed)
        return cls.from_weights(features, field_weights, similar_values)

    @classmethod
    def from_weights(
        cls, features: ItemFeatures, field_weights: Floats, similar_values: CsrMatrix
    ) -> ItemCoupling:
        unnormalized = cls(features, field_weights, similar_values, 0.0, np.zeros(0, np.float32))
        squares = unnormalized._compute_squared_norms(np.arange(len(features), dtype=np.int32))
        floor = 1.0
        if squares.any():
            floor = MIN_RELATIVE_SQUARED_NORM * float(np.median(squares[squares > 0]))
        inverse_norms = _invert_norms(squares, floor)
        return replace(unnormalized, min_squared_norm=floor, inverse_norms=inverse_norms)

    @cached_property
    def metric(self) -> CoupledMetric:
        column_fields = self.features.schema.column_fields
        return CoupledMetric(self.field_weights, column_fields, self.similar_values)

    def with_items(self, rows: Ints, items: Sequence[ItemDescription]) -> ItemCoupling:
        """Return a copy with changed or new items. The value statistics stay as trained."""
        features = self.features.with_items(rows, items)
        inverse_norms = np.pad(self.inverse_norms, (0, len(features) - len(self.inverse_norms)))
        updated = replace(self, features=features, inverse_norms=inverse_norms)
        squares = updated._compute_squared_norms(rows)
        inverse_norms[rows] = _invert_norms(squares, self.min_squared_norm)
        return updated

    def compute_similarity(self, rows: Ints, other_rows: Ints) -> Floats:
        """Compare `rows[i]` with each item of `other_rows[i]`, in which -1 gives 0.

        `other_rows` and the result are `[len(rows), count]`.
        """
        products, inverse_norms = self._compute_products(rows, other_rows), self.inverse_norms
        return (products * inverse_norms[rows, None] * inverse_norms[other_rows]).clip(0, 1)

    def compute_similarity_matrices(self, groups: Ints) -> Floats:
        """Return `[group_count, size, size]` for `groups` `[group_count, size]`, padded with -1."""
        size, inverse_norms = groups.shape[1], self.inverse_norms[groups] * (groups >= 0)
        preceding = np.where(np.tri(size, dtype=np.bool_), groups[:, None], -1).reshape(-1, size)
        lower = self._compute_products(groups.clip(0).ravel(), preceding).reshape(-1, size, size)
        products = np.maximum(lower, lower.swapaxes(1, 2))
        return (products * inverse_norms[:, None] * inverse_norms[..., None]).clip(0, 1)

    def build_neighbour_index(self, rows: Ints, workers: Workers) -> NeighbourIndex:
        """Index `rows`, the items that a search may return."""
        return NeighbourIndex.from_features(
            self.features, self.field_weights, self.inverse_norms, rows, workers
        )

    def retrieve_candidates(
        self, rows: Ints, index: NeighbourIndex, eligible: Mask, count: int
    ) -> Ints:
        """Return likely neighbours `[len(rows), count]`, padded with -1.

        An item can be among its own candidates.
        """
        share = CATALOGUE_BUDGET / (self.features.rows.trained.row_count + 1)
        budget = int(np.clip(share, MIN_QUERY_BUDGET, MAX_QUERY_BUDGET))
        queries = gather_sparse_rows(self.features.rows, _to_int32(rows))
        field_weights, column_fields, _ = self.metric
        return search_neighbour_index(
            index, queries, field_weights, column_fields, eligible, count, budget
        )

    def _compute_products(self, rows: Ints, other_rows: Ints) -> Floats:
        items, embeddings = self.features.rows, self.features.embeddings
        return compute_coupled_item_similarity(
            self.metric, items, embeddings, _to_int32(rows), _to_int32(other_rows)
        )

    def _compute_squared_norms(self, rows: Ints) -> Floats:
        return self._compute_products(rows, rows[:, None])[:, 0]


def find_nearest_neighbours(
    rows: Ints, coupling: ItemCoupling, index: NeighbourIndex, count: int
) -> Neighbours:
    """Retrieve candidates from `index` and rank them by exact similarity, excluding the item."""
    eligible = np.ones(len(coupling.inverse_norms), np.bool_)
    candidate_count = count * CANDIDATES_PER_NEIGHBOUR
    candidates = coupling.retrieve_candidates(rows, index, eligible, candidate_count)
    candidates[candidates == rows[:, None]] = -1
    similarity = coupling.compute_similarity(rows, candidates)
    order = np.argsort(-similarity, axis=1, kind="stable")[:, :count]
    similarity = np.take_along_axis(similarity, order, 1)
    nearest = np.take_along_axis(candidates, order, 1)
    return Neighbours(np.where(similarity > 0, nearest, -1), similarity)


def _invert_norms(squared_norms: Floats, min_squared_norm: float) -> Floats:
    return (squared_norms > 0) / np.sqrt(np.maximum(squared_norms, min_squared_norm))


def _to_int32(rows: Ints) -> Ints:
    return np.ascontiguousarray(rows, np.int32)
