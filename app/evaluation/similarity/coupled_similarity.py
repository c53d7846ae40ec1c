"""Equation 6 exactly as in the CIMF paper, with equal weights for all attributes and contexts.

Raw coupled item similarity (CIS) favours items with common values. Centring it on the mean item
and dividing by the self-similarities gives a correlation, by which neighbours are selected.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from app.model.coupling import ItemCoupling
from app.model.coupling.eq1_to_5_value_similarity import (
    ValueStatistics,
    compute_coupled_value_similarity,
    compute_value_statistics,
)
from app.model.data import Attributes, ItemDescription
from app.model.features import ItemFeatures
from app.numerics.jit.kernels import kernel
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.types import Floats, Ints
from app.numerics.workers import Workers, split_by_cost

MAX_MEAN_ITEM_VALUES = 64  # sampled from each attribute to represent the mean item
CANDIDATES_PER_NEIGHBOUR = 3
VALUES_PER_PARTITION = 60_000


class CoupledNeighbours(NamedTuple):
    """Arrays are `[item_count, neighbour_count]`, with the nearest neighbour first."""

    rows: Ints  # padded with -1
    similarity: Floats
    raw_similarity: Floats


class PaperCoupling:
    """Computes CIS, where an item is a uniform distribution over its values of each attribute."""

    def __init__(self, attributes: Sequence[Attributes]) -> None:
        self._features = ItemFeatures.from_descriptions(
            [ItemDescription(None, item) for item in attributes]
        )
        schema, items = self._features.schema, self._features.matrix.power(2)
        self._values = compute_value_statistics(
            items, schema.column_fields, np.ones(len(schema.fields))
        )
        self._items = sp.vstack([items, _compute_mean_item(items, schema.offsets)], format="csr")

    def compute_raw_similarity(self, rows: Ints, others: Ints) -> Floats:
        """Return the CIS `[query_count, k]` between each of `rows` and its row of `others`.

        The row `item_count` is the mean item.
        """
        postings = CsrMatrix.from_scipy(self._items[rows].T)
        items = CsrMatrix.from_scipy(self._items)
        column_fields = self._features.schema.column_fields
        return _compute_similarities(
            self._values, column_fields, postings, items, others.astype(np.int32)
        )

    def find_neighbours(self, count: int, workers: Workers) -> CoupledNeighbours:
        """Return up to `count` neighbours of each item, from candidates that share its values."""
        schema, item_count = self._features.schema, len(self._features)
        no_similar_values = CsrMatrix.from_scipy(
            sp.csr_array((schema.column_count, schema.column_count))
        )
        overlap = ItemCoupling.from_weights(
            self._features, np.ones(len(schema.fields), np.float32), no_similar_values
        )
        rows, is_eligible = np.arange(item_count), np.ones(item_count, np.bool_)
        index = overlap.build_neighbour_index(rows, workers)
        others = overlap.retrieve_candidates(
            rows, index, is_eligible, count * CANDIDATES_PER_NEIGHBOUR
        )
        others[others == rows[:, None]] = -1
        # Each item is compared with itself, with the mean item, and with its candidates.
        compared = np.column_stack([rows, np.full(item_count, item_count), others])
        partitions = split_by_cost(np.diff(self._items.indptr[:-1]), VALUES_PER_PARTITION)
        jobs = [(rows[partition], compared[partition]) for partition in partitions]
        table = np.concatenate(workers.map(_compute_partition, jobs, workers.scatter(self)))
        to_self, to_mean, raw = np.split(table, [1, 2], axis=1)

        mean_to_mean = self.compute_raw_similarity(np.array([item_count]), np.array([[item_count]]))
        variance = to_self - 2 * to_mean + mean_to_mean
        inverse_norms = ((to_self > 0) & (variance > 1e-5)) / np.sqrt(np.maximum(variance, 1e-5))
        covariance = raw - to_mean - to_mean[others, 0] + mean_to_mean
        similarity = covariance * inverse_norms * inverse_norms[others, 0]
        similarity = similarity.clip(0, 1) * (others >= 0)
        order = np.argsort(-similarity, axis=1, kind="stable")[:, :count]
        nearest = rows[:, None], order
        others, similarity, raw = others[nearest], similarity[nearest], raw[nearest]
        return CoupledNeighbours(
            np.where(similarity > 0, others, -1), similarity, raw * (similarity > 0)
        )


def _compute_partition(job: tuple[Ints, Ints], coupling: PaperCoupling) -> Floats:
    return coupling.compute_raw_similarity(*job)


def _compute_mean_item(items: ScipyMatrix, offsets: Ints) -> ScipyMatrix:
    """Return the mean row `[1, column_count]`, systematically subsampled in large fields."""
    mean = np.bincount(items.indices, items.data, items.shape[1]) / max(items.shape[0], 1)
    for field_values in np.split(mean.astype(float, copy=False), offsets[1:-1]):
        if len(field_values) > MAX_MEAN_ITEM_VALUES:
            step = field_values.sum() / MAX_MEAN_ITEM_VALUES
            field_values[:] = step * np.diff(np.round(np.cumsum(field_values) / step), prepend=0)
    return sp.csr_array(mean[None].astype(np.float32))


@kernel
def _compute_similarities(
    values: ValueStatistics,
    column_fields: Ints,
    postings: CsrMatrix,
    items: CsrMatrix,
    others: Ints,
) -> Floats:
    """Return CIS in the shape of `others` `[query_count, k]`, where -1 gives 0.

    `postings` `[column_count, query_count]` lists the queries that have each value. Iterating by
    value computes each pair of values once, however many pairs of items have it. The first pass
    collects those pairs, and the second sums them.
    """
    column_count = len(column_fields)
    totals, scratch = np.zeros(others.shape, np.float32), np.zeros(column_count, np.float32)
    computed_for, coupled = np.full(column_count, -1, np.int32), np.empty(column_count, np.float32)
    pending = np.empty(column_count, np.int32)
    indptr, indices, data = items
    for x in range(column_count):
        count = 0
        for is_summing in (False, True):
            for posting in range(postings.indptr[x], postings.indptr[x + 1]):
                query, weight = postings.indices[posting], postings.data[posting]
                for position in range(others.shape[1]):
                    other = others[query, position]
                    for entry in range(indptr[other], indptr[other + 1] if other >= 0 else 0):
                        y = indices[entry]
                        if column_fields[y] == column_fields[x] and is_summing:
                            totals[query, position] += weight * data[entry] * coupled[y]
                        elif column_fields[y] == column_fields[x] and computed_for[y] != x:
                            pending[count], computed_for[y] = y, x
                            count += 1
            if count and not is_summing:
                results = compute_coupled_value_similarity(values, x, pending[:count], scratch)
                for position, similarity in enumerate(results):
                    coupled[pending[position]] = similarity
    return totals
