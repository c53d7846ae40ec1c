"""The neighbour term of equation 8, which shrinks an item's vector towards its neighbours'."""

from typing import NamedTuple

import numpy as np

from app.numerics.sparse.csr import CsrMatrix, multiply_dense
from app.numerics.types import Floats

# The weight of an extra neighbour at the mean, so that weak neighbours have little effect.
NEIGHBOUR_SHRINKAGE = 0.2


class NeighbourTerm(NamedTuple):
    weighted_vectors: Floats  # [warm_item_count, rank]: centred vectors times their precision
    precision: Floats  # [warm_item_count, rank]
    shrinkage: Floats  # [rank]

    @classmethod
    def from_vectors(cls, vectors: Floats, precision: Floats) -> NeighbourTerm:
        total_precision = precision.sum(axis=0) + np.float32(1e-12)
        mean = (precision * vectors).sum(axis=0) / total_precision
        shrinkage = total_precision * np.float32(NEIGHBOUR_SHRINKAGE / max(len(vectors), 1))
        return cls(precision * (vectors - mean), precision, shrinkage)

    def compute_neighbour_mean(self, graph: CsrMatrix) -> Floats:
        """Return equation 8's sum over neighbours, with weights normalized to sum to 1.

        `graph` is `[item_count, warm_item_count]`, and the result is `[item_count, rank]`.
        """
        total_weight = multiply_dense(graph, self.precision) + self.shrinkage
        return multiply_dense(graph, self.weighted_vectors) / total_weight
