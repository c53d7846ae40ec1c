"""Nearest-neighbour graphs of items, by their ratings and by their sets of attribute values."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from app.model.data import Attributes
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.top_k_product import (
    SimilarityConfig,
    SimilarityKind,
    compute_top_k_product,
)
from app.numerics.workers import Workers

RatingMeasure = Literal["cosine", "pearson", "adjusted_cosine"]


class NeighbourhoodConfig(NamedTuple):
    """How many neighbours are stored, and how a similarity depends on its n common raters."""

    neighbour_count: int
    min_common: int = 5  # the similarity is 0 if n is smaller
    shrinkage: float = 0  # the similarity is multiplied by n / (n + shrinkage)


def build_rating_graph(
    ratings: csr_array, measure: RatingMeasure, config: NeighbourhoodConfig, workers: Workers
) -> csr_array:
    """Return `[item_count, item_count]`: each item's nearest neighbours, most similar first.

    `ratings` is `[user_count, item_count]`, and a stored zero is a rating. Sums run over the users
    who rated both items. Only positive similarities are kept.
    """
    item_count, kind = ratings.shape[1], SimilarityKind.COSINE
    values = center_ratings(ratings, measure)
    if measure == "cosine" and config.shrinkage:
        # Over common raters alone, any two highly rated items have a plain cosine of almost 1.
        norms = np.sqrt(np.bincount(values.indices, values.data**2, item_count)) + 1e-9
        values = values._replace(data=values.data / norms[values.indices])
        kind = SimilarityKind.PRODUCT
    # An item with too few raters has no neighbours, and on a long tail that is most items.
    rater_counts = np.bincount(values.indices, minlength=item_count)
    by_user = values.filter_entries(rater_counts[values.indices] >= config.min_common).to_scipy(
        item_count
    )
    similarity = SimilarityConfig(kind, config.min_common, config.shrinkage)
    return compute_top_k_product(
        by_user.T, by_user, min(config.neighbour_count, item_count), workers, similarity
    )


def center_ratings(ratings: csr_array, measure: RatingMeasure) -> CsrMatrix:
    """Subtract nothing (cosine), the item's mean (Pearson) or the user's (adjusted cosine)."""
    values = CsrMatrix.from_scipy(ratings)
    if measure == "cosine":
        return values
    groups = values.indices if measure == "pearson" else values.get_entry_rows()
    means = np.bincount(groups, values.data) / np.maximum(np.bincount(groups), 1)
    return values._replace(data=values.data - means.astype(np.float32)[groups])


def build_overlap_graph(
    attributes: Sequence[Attributes], kind: SimilarityKind, neighbour_count: int, workers: Workers
) -> csr_array:
    """Return `[item_count, item_count]`: the nearest neighbours by sets of values, best first."""
    one_hot = encode_one_hot(attributes)
    if kind == SimilarityKind.COSINE:  # normalize by the whole sets, not by their intersection
        one_hot.data /= np.sqrt(np.repeat(np.diff(one_hot.indptr), np.diff(one_hot.indptr)))
        kind = SimilarityKind.PRODUCT
    return compute_top_k_product(
        one_hot, one_hot.T, neighbour_count, workers, SimilarityConfig(kind)
    )


def encode_one_hot(attributes: Sequence[Attributes]) -> csr_array:
    """Return `[item_count, value_count]`, with a column for each distinct (attribute, value)."""
    columns: dict[object, int] = {}
    indptr, indices = [0], []
    for item in attributes:
        for name, raw in item.items():
            for value in dict.fromkeys(raw if isinstance(raw, list | tuple) else [raw]):
                indices.append(columns.setdefault((name, value), len(columns)))
        indptr.append(len(indices))
    return csr_array((np.ones(len(indices)), indices, indptr), (len(attributes), len(columns)))
