"""The counting baselines, and every baseline's top-10 rule."""

import numpy as np

from app.metrics import LIST_LENGTH
from app.model.daily_counts import CountDeltas
from app.model.data import UNDATED, Interactions, Scale
from app.model.ranking.live_neighbours import TRANSITIONS, count_neighbours
from app.model.ranking.query import RankingQuery
from app.numerics.top_k import select_top_k
from app.numerics.types import Floats, Ints, Mask

MAX_RULE_USERS = 500  # the latest users of the history's last item, whose next items are counted


def select_top_items(scores: Floats, eligible: Mask, tie_break: Floats | float = 0.0) -> Ints:
    """Return the best eligible rows by `scores + tie_break`, which are `[item_count]`."""
    return select_top_k((scores + tie_break).astype(np.float32), eligible, LIST_LENGTH)


def count_items(items: Ints, weights: Floats | None, item_count: int) -> Floats:
    """Return the weighted count of each item, `[item_count]`."""
    return np.bincount(items, weights, item_count).astype(np.float64, copy=False)


def compute_item_popularity(interactions: Interactions, scale: Scale, item_count: int) -> Floats:
    deltas = CountDeltas.from_interactions(interactions, scale)
    return count_items(deltas.items, deltas.popularity, item_count)


class DecayedPopularity:
    """Item popularity with exponential decay. `half_life` is in microseconds, and may be inf."""

    def __init__(self, item_count: int, half_life: float) -> None:
        self.scores = np.zeros(item_count)
        self._half_life, self._now = half_life, 0

    def add_deltas(self, deltas: CountDeltas) -> None:
        """Add a non-empty batch, and decay all scores to the latest timestamp so far."""
        times = np.where(deltas.times == UNDATED, 0, deltas.times)
        previous_time, self._now = self._now, max(self._now, times.max())
        decay = 0.5 ** ((self._now - times) / self._half_life)
        weights = deltas.popularity * decay
        self.scores *= 0.5 ** ((self._now - previous_time) / self._half_life)
        self.scores += count_items(deltas.items, weights, len(self.scores))


def recommend_from_statistics(
    query: RankingQuery, eligible: Mask, trending_days: float
) -> dict[str, Ints]:
    """Return each counting baseline's list, by name. The statistics must be indexed by row.

    A training run compares its model with what the service could answer without one, so these read
    the service's own live counts. `cimf evaluate` has separate, tuned implementations.
    """
    trends, item_count = query.statistics.trends, len(eligible)
    popularity = _resize_scores(trends.table[:, 0], item_count)
    half_life_minutes = trending_days * 24 * 60 / 2
    trending = _resize_scores(trends.get_decayed_popularity(half_life_minutes), item_count)
    trending += popularity / 1e6
    frequency = count_items(query.history.items, None, item_count)
    sources = query.rows[:1].astype(np.int64)
    max_users, rows = np.full(len(sources), MAX_RULE_USERS), query.statistics.rows
    rules = count_neighbours(trends.recent, UNDATED, sources, max_users, rows, query.scratch_index)
    transitions = count_items(rules.rows, rules.counts[:, TRANSITIONS], item_count)
    return {
        "popularity": select_top_items(popularity, eligible),
        "trending": select_top_items(trending, eligible),
        "frequency": select_top_items(frequency, eligible, popularity / (1 + popularity.max())),
        "sequential_rules": select_top_items(
            transitions, eligible, trending / (100 * trending.max(initial=1))
        ),
    }


def _resize_scores(scores: Floats, item_count: int) -> Floats:
    resized = np.zeros(item_count, np.float32)
    resized[: len(scores)] = scores[:item_count]
    return resized
