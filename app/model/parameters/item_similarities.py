"""Collaborative item-item similarities, shrunk by the number of common users."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix
from app.numerics.sparse.top_k_product import (
    SimilarityConfig,
    SimilarityKind,
    compute_top_k_product_with_support,
)
from app.numerics.types import Floats, Ints
from app.numerics.workers import Workers

MAX_NEIGHBOURS = 64
MIN_COMMON_USERS = 5
INTERACTION_SIMILARITY = SimilarityConfig(SimilarityKind.PRODUCT, min_support=2, shrinkage=5)
RATING_SIMILARITY = SimilarityConfig(
    SimilarityKind.COSINE, min_support=MIN_COMMON_USERS, shrinkage=100
)
MAX_HISTORY_LENGTH = 2000  # longer histories are sampled, as the cost is quadratic in the length

# The terms of the blended similarity. There is one term for each field, from FIRST_FIELD_TERM on.
INTERACTION_TERM, FACTOR_TERM, FIRST_FIELD_TERM = range(3)
DEFAULT_COLLABORATIVE_WEIGHTS = (2.0, 3.0)  # of the first two terms
DEFAULT_FIELD_MULTIPLIER = 0.5  # times the field's weight in the coupling


class ItemNeighbours(NamedTuple):
    matrix: CsrMatrix  # [item_count, item_count]; each row is in descending order of similarity
    user_counts: Ints  # for each entry of `matrix`, the number of common users

    def get_neighbours(self, row: int) -> tuple[Ints, Floats, Ints]:
        """Return the rows, similarities and common user counts of an item's neighbours."""
        indptr, indices, data = self.matrix
        entries = slice(indptr[row], indptr[row + 1]) if row < len(indptr) - 1 else slice(0)
        return indices[entries], data[entries], self.user_counts[entries]


class ItemSimilarities(NamedTuple):
    by_interactions: ItemNeighbours
    by_ratings: ItemNeighbours
    blend_weights: Floats  # [FIRST_FIELD_TERM + field_count]


EMPTY_NEIGHBOURS = ItemNeighbours(CsrMatrix.from_scipy(sp.csr_array((0, 0))), np.zeros(0, np.int32))


def build_default_blend(field_weights: Floats) -> Floats:
    field_terms = DEFAULT_FIELD_MULTIPLIER * field_weights
    return np.array([*DEFAULT_COLLABORATIVE_WEIGHTS, *field_terms], np.float32)


def compute_interaction_neighbours(
    positives: CsrMatrix, item_count: int, workers: Workers, seed: int
) -> ItemNeighbours:
    """Rank by the cosine between columns of the binary `positives` `[user_count, item_count]`."""
    matrix = positives.sample_entries(MAX_HISTORY_LENGTH, seed).to_scipy(item_count)
    normalized = matrix @ sp.diags_array(np.maximum(matrix.sum(axis=0), 1) ** -0.5)
    return _find_neighbours(normalized, INTERACTION_SIMILARITY, workers)


def compute_rating_neighbours(
    ratings: CsrMatrix, item_count: int, workers: Workers, seed: int
) -> ItemNeighbours:
    """Rank by the adjusted cosine over common raters (Sarwar et al., 2001).

    `ratings` is `[user_count, item_count]`.
    """
    users = ratings.get_entry_rows()
    means = np.bincount(users, ratings.data) / np.maximum(np.bincount(users), 1)
    centred = ratings._replace(data=(ratings.data - means[users]).astype(np.float32))
    # An item with too few raters can have no neighbours, and in a long tail most items are such.
    rater_counts = np.bincount(ratings.indices)[ratings.indices]
    centred = centred.filter_entries(rater_counts >= MIN_COMMON_USERS)
    matrix = centred.sample_entries(MAX_HISTORY_LENGTH, seed).to_scipy(item_count)
    return _find_neighbours(matrix, RATING_SIMILARITY, workers)


def _find_neighbours(
    user_items: ScipyMatrix, config: SimilarityConfig, workers: Workers
) -> ItemNeighbours:
    matrix, user_counts = compute_top_k_product_with_support(
        user_items.T, user_items, MAX_NEIGHBOURS, workers, config
    )
    return ItemNeighbours(CsrMatrix.from_scipy(matrix), user_counts)
