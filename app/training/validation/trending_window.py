"""Choose the window of `/trending`: the one whose top items best predict the next choices."""

from collections.abc import Sequence

import numpy as np

from app import metrics
from app.baselines.counts import count_items, select_top_items
from app.model.ranking.recent_log import FULL_WEIGHT, ITEM, TIME, WEIGHT, LogChanges
from app.model.ranking.trends import DAY, TRENDING_WINDOW_DAYS
from app.splitting.user_cap import compute_cap_factors
from app.training.validation.queries import ValidationQuery

MIN_QUERIES = 100
MIN_NDCG_RATIO = 0.98  # the longest window this close to the best wins, since it is the most stable


def choose_trending_days(
    log: LogChanges, queries: Sequence[ValidationQuery], item_count: int
) -> float | None:
    """Return one of TRENDING_WINDOW_DAYS, or None for too few `queries`, given in time order."""
    if len(queries) < MIN_QUERIES:
        return None
    times, items = log.keys[:, TIME].copy(), log.keys[:, ITEM]
    weights, query_times = log.keys[:, WEIGHT] / FULL_WEIGHT, np.array([q.time for q in queries])
    stops, eligible = times.searchsorted(query_times), np.ones(item_count, np.bool_)
    popularity = count_items(items[: stops[0]], weights[: stops[0]], item_count)
    tie_break = 0.05 * popularity / popularity.max(initial=1)
    query_weights = np.array([query.weight for query in queries])
    query_weights *= compute_cap_factors(np.array([query.user for query in queries]), query_weights)
    relevant_items, gains = [q.relevant_items for q in queries], [q.gains for q in queries]

    def compute_ndcg(days: float) -> float:
        # As in serving, the window ends at the latest interaction.
        starts = times.searchsorted(times[np.maximum(stops - 1, 0)].clip(0) - int(days * DAY))
        counts, lists, previous_start, previous_stop = tie_break.copy(), [], starts[0], starts[0]
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            np.add.at(counts, items[previous_stop:stop], weights[previous_stop:stop])
            np.subtract.at(counts, items[previous_start:start], weights[previous_start:start])
            lists.append(select_top_items(counts, eligible))
            previous_start, previous_stop = start, stop
        return float(query_weights @ metrics.compute_ndcg_per_list(lists, relevant_items, gains))

    ndcg = {days: compute_ndcg(days) for days in TRENDING_WINDOW_DAYS}
    return max(days for days in ndcg if ndcg[days] >= MIN_NDCG_RATIO * max(ndcg.values()))
