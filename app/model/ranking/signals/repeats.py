"""A signal for repeat consumption: the user's frequency and recency for each seen item."""

import numpy as np

from app.model.model import Model
from app.model.parameters.preferences import (
    DAYS_SINCE_FIRST,
    DAYS_SINCE_LAST,
    FAST_DECAY_COUNT,
    FORTNIGHT_COUNT,
    SEASON_COUNT,
    SLOW_DECAY_COUNT,
    TOTAL_COUNT,
)
from app.model.ranking.query import KernelQuery
from app.model.ranking.signals.base import ANY_SIGN, Candidates, Signal, SignalColumn
from app.numerics.jit.kernels import kernel
from app.numerics.top_k import select_top_k_unordered
from app.numerics.types import Floats, Mask

CANDIDATE_COUNT = 80
DEFAULT_INTERVAL_DAYS = 30  # for an item that was added after training
# `fill_values` writes these by index.
COLUMNS = [
    SignalColumn("own.seen", "bought_before", 0.0, 1.0, ANY_SIGN),
    SignalColumn("own.times", "bought_before", 0.5, 1.0),
    SignalColumn("own.lately", "bought_before", 0.3, 0.3),
    SignalColumn("own.just_now", "bought_before", 0.1, 0.3, ANY_SIGN),
    SignalColumn("own.this_season", "bought_before", 0.3, 0.3),
    SignalColumn("own.this_fortnight", "bought_before", 0.1, 0.3, ANY_SIGN),
    SignalColumn("own.share_of_visits", "bought_before", 0.3, 0.05),
    SignalColumn("own.overdue", "bought_before", 0.0, 1.0, ANY_SIGN),
    SignalColumn("own.too_soon", "bought_before", 0.0, 0.5, ANY_SIGN),
    SignalColumn("own.against", "bought_before", 2.0, 1.0, 1.0),
    SignalColumn("conversion_rate", "popular", 0.5, 1.0),
    SignalColumn("repeat_rate", "popular", 0.0, 0.3, ANY_SIGN),
]


class Repeats(Signal):
    def get_columns(self, model: Model) -> list[SignalColumn]:
        return COLUMNS

    @staticmethod
    @kernel
    def fill_values(query: KernelQuery, candidates: Candidates, values: Floats, _: int) -> None:
        preferences, repeats = query.preferences, query.model.repeat_statistics
        for index, row in enumerate(candidates.rows):
            if row < len(repeats):
                values[-1, index] = repeats[row, 0]
                values[-2, index] = repeats[row, 2] if repeats.shape[1] > 2 else 0
            position = candidates.history_positions[index]
            if position < 0:
                continue
            statistics, output = preferences.item_statistics[position], values[:, index]
            count, days_since = statistics[TOTAL_COUNT], statistics[DAYS_SINCE_LAST]
            # The user's mean interval between repeats, shrunk towards the item's.
            item_interval = repeats[row, 1] if row < len(repeats) else DEFAULT_INTERVAL_DAYS
            interval = (statistics[DAYS_SINCE_FIRST] - days_since + item_interval) / max(count, 1)
            output[0], output[1] = 1, count
            output[2], output[3] = statistics[SLOW_DECAY_COUNT], statistics[FAST_DECAY_COUNT]
            output[4], output[5] = statistics[SEASON_COUNT], statistics[FORTNIGHT_COUNT]
            output[6] = count / (preferences.session_count + 1)
            output[7], output[8] = days_since / interval, np.exp(-4 * days_since / interval)
            output[9] = min(preferences.overall[position], 0)

    @staticmethod
    @kernel
    def retrieve_candidates(
        query: KernelQuery, eligible: Mask, depth: int, retrieved: Mask, _: int
    ) -> None:
        seen_rows, statistics, count = query.preferences.rows, query.preferences.item_statistics, 0
        rows, scores = np.empty(len(seen_rows), np.int32), np.empty(len(seen_rows), np.float32)
        for index, row in enumerate(seen_rows):
            if eligible[row]:
                recent = statistics[index, SLOW_DECAY_COUNT] + statistics[index, SEASON_COUNT]
                rows[count], scores[count] = row, statistics[index, TOTAL_COUNT] / 10 + recent
                count += 1
        for index in select_top_k_unordered(scores[:count], CANDIDATE_COUNT * depth):
            retrieved[rows[index]] = True
