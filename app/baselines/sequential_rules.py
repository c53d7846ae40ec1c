"""Online sequential rules (Ludewig and Jannach, 2018), whose counts follow every interaction."""

import numpy as np

from app.baselines.counts import count_items
from app.baselines.ranking import TunableBaseline
from app.baselines.split_data import QueryScorer, SplitData
from app.model.parameters.preferences import DAY
from app.numerics.optimization.grid_search import Hyperparameters, build_geometric_grid
from app.numerics.types import Floats, Ints
from app.splitting.temporal import TestQuery

MAX_STEPS = 10


def build_sequential_rules(data: SplitData) -> TunableBaseline:
    """Score by how often an item followed the history's last one: 1 / steps, decayed by age."""
    interactions = data.interactions
    earlier, later, steps = _find_pairs(data)
    sources, targets = interactions.items[earlier], interactions.items[later]
    indptr = sources.searchsorted(np.arange(data.item_count + 1))
    times = np.maximum(interactions.times[later], 0)

    def fit_scorer(settings: Hyperparameters) -> QueryScorer:
        half_life = settings["half_life_days"] * DAY

        def score_query(query: TestQuery) -> Floats:
            scores = np.zeros(data.item_count)
            for item in data.get_last_items(query).tolist():
                start, stop = indptr[item : item + 2]
                count = later[start:stop].searchsorted(data.train_count + query.replay_offset)
                span = slice(start, start + count)
                decays = 0.5 ** ((times[span].max(initial=0) - times[span]) / half_life)
                scores += count_items(targets[span], decays / steps[span], data.item_count)
            return scores

        return score_query

    return TunableBaseline(fit_scorer, {"half_life_days": build_geometric_grid(4, 2)})


def _find_pairs(data: SplitData) -> tuple[Ints, Ints, Ints]:
    """Return the indices of each pair of one user's positive interactions, and its distance.

    The pairs are sorted by the earlier item, and then by the later index.
    """
    users, items = data.interactions.users, data.interactions.items
    order = data.user_order[data.weights[data.user_order] > 0]
    parts = []
    for step in range(1, MAX_STEPS + 1):
        earlier, later = order[:-step], order[step:]
        is_pair = (users[earlier] == users[later]) & (items[earlier] != items[later])
        parts.append((earlier[is_pair], later[is_pair], np.full(is_pair.sum(), step, np.int8)))
    earlier, later, steps = map(np.concatenate, zip(*parts, strict=True))
    by_source = np.lexsort((later, items[earlier]))
    return earlier[by_source], later[by_source], steps[by_source]
