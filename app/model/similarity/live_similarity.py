"""Collaborative similarity for the pairs that training cannot have seen: those with a cold item."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.model.live_model import LiveModel
from app.model.parameters.item_similarities import INTERACTION_SIMILARITY, MAX_NEIGHBOURS
from app.model.ranking.live_neighbours import USER_COUNT, count_neighbours
from app.model.ranking.query import LiveStatistics
from app.numerics.scratch_index import get_scratch_index
from app.numerics.types import Floats, Ints

MAX_SAMPLED_USERS = 300


class Neighbours(NamedTuple):
    """One item's neighbours, as arrays `[neighbour_count]`."""

    rows: Ints
    similarities: Floats
    user_counts: Ints  # of common users


def find_live_neighbours(
    model: LiveModel, statistics: LiveStatistics, row: int, get_counts: Callable[[Ints], Floats]
) -> Neighbours:
    """Estimate the shrunk cosine that training computes, from the item's latest users.

    `get_counts` returns the live interaction counts of items, given their trend indices.
    """
    sources = statistics.trend_indices[row : row + 1].astype(np.int64)
    _, rows, counts, [sample_size] = count_neighbours(
        statistics.trends.recent,
        model.trained.preference_config.ordered_since,
        sources,
        np.array([MAX_SAMPLED_USERS]),
        statistics.rows,
        get_scratch_index(model.item_count),
    )
    is_selected = counts[:, USER_COUNT] >= INTERACTION_SIMILARITY.min_support
    if model.interaction_counts[row]:
        is_selected &= model.interaction_counts[rows] == 0
    rows, user_counts = rows[is_selected], counts[is_selected, USER_COUNT]
    if not len(rows):
        return Neighbours(rows, user_counts, rows)
    count_ratios = get_counts(sources) / np.maximum(get_counts(statistics.trend_indices[rows]), 1)
    cosines = np.minimum(user_counts / sample_size * np.sqrt(count_ratios), 1)
    similarities = cosines * user_counts / (user_counts + INTERACTION_SIMILARITY.shrinkage)
    top = np.lexsort((rows, -similarities))[:MAX_NEIGHBOURS]
    return Neighbours(
        rows[top], similarities[top].astype(np.float32), user_counts[top].astype(np.int32)
    )
