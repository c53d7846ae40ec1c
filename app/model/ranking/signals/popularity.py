"""Non-personalised signals: live popularity, and the item's audience at training time."""

import numpy as np

from app.model.model import Model
from app.model.ranking.query import KernelQuery, RankingQuery, compute_negativity
from app.model.ranking.recent_log import ITEM, MINUTE_HALF_LIVES, TREND_UNIT
from app.model.ranking.signals.base import ANY_SIGN, Candidates, Signal, SignalColumn
from app.model.ranking.trends import HALF_LIVES
from app.numerics.jit.kernels import kernel
from app.numerics.linalg.vector_table import gather_vectors
from app.numerics.scratch_index import clear_scratch_index
from app.numerics.top_k import select_top_k_unordered
from app.numerics.types import Floats, Mask

CANDIDATE_COUNT = 40
# A larger catalogue has more popular items that can reach a list, so beyond this size the count
# grows as the square root of the item count.
LARGE_CATALOGUE_SIZE = 100_000
# Retrieval by minute trends chooses among the items of the recent log's latest entries.
MINUTE_CANDIDATE_COUNT, SCANNED_ENTRY_COUNT = 20, 400
MINUTE_TREND_UNIT = 0.5  # in interactions
# Each trend has a second column with a larger unit, so that training can fit the response curve.
LARGE_UNIT_MULTIPLIER = 8
MIN_TREND_WEIGHT = 0.08  # lets an item trend even if none did in the training data
# In typical events. It gives an item without interactions the recent share of a new item, 1.
SHARE_SMOOTHING = 0.01
SHARE_UNIT = 0.5
_TREND_COUNT = len(HALF_LIVES)
_FIRST_MINUTE_COLUMN = 1 + 2 * _TREND_COUNT
_FIRST_SHARE_COLUMN = _FIRST_MINUTE_COLUMN + len(MINUTE_HALF_LIVES)


class Popularity(Signal):
    """The item's all-time and decayed popularity, from the live statistics.

    A *recent share* is a trend over the all-time popularity. It measures the item's age without a
    date: it is 1 for a new item, and falls as the item's interactions grow old.
    """

    measures_popularity = True

    def get_columns(self, model: Model) -> list[SignalColumn]:
        unit = model.preference_config.event_weight
        names = [f"trend.{half_life}" for half_life in HALF_LIVES]
        return [
            SignalColumn("popularity", "popular", 0.2, unit, ANY_SIGN),
            *(SignalColumn(name, "trending", 0.15, unit, MIN_TREND_WEIGHT) for name in names),
            *(
                SignalColumn(
                    f"{name}.large", "trending", 0.0, unit_multiplier=LARGE_UNIT_MULTIPLIER
                )
                for name in names
            ),
            *(
                SignalColumn(f"trend.{half_life}", "trending", 0.0, MINUTE_TREND_UNIT)
                for half_life in MINUTE_HALF_LIVES
            ),
            *(
                SignalColumn(f"recent_share.{half_life}", "trending", 0.0, SHARE_UNIT)
                for half_life in HALF_LIVES
            ),
        ]

    @staticmethod
    @kernel
    def fill_values(query: KernelQuery, candidates: Candidates, values: Floats, _: int) -> None:
        table, trend_indices, sums = query.trends, query.trend_indices, query.minute_trends
        smoothing = SHARE_SMOOTHING * query.model.preference_config.event_weight
        for index, row in enumerate(candidates.rows):
            item = trend_indices[row]
            if item < len(table):
                for column in range(1 + _TREND_COUNT):
                    # Additions and removals leave rounding errors, which must not break ties.
                    values[column, index] = np.rint(table[item, column] * 1024) / 1024
                for column in range(1, 1 + _TREND_COUNT):
                    values[_TREND_COUNT + column, index] = values[column, index]
            for column in range(sums.shape[1] if item < len(sums) else 0):
                values[_FIRST_MINUTE_COLUMN + column, index] = sums[item, column] / TREND_UNIT
            total = values[0, index]
            for trend in range(_TREND_COUNT if total >= 0 else 0):
                share = (max(values[1 + trend, index], 0) + smoothing) / (total + smoothing)
                values[_FIRST_SHARE_COLUMN + trend, index] = min(share, 1)

    @staticmethod
    @kernel
    def retrieve_candidates(
        query: KernelQuery, eligible: Mask, depth: int, retrieved: Mask, _: int
    ) -> None:
        _retrieve_trending(query, eligible, depth, retrieved)
        _retrieve_latest(query, eligible, depth, retrieved)

    def compute_steady_values(self, query: RankingQuery, values: Floats) -> Floats:
        """Scale all-time popularity by each column's ratio to it in a sample of the top items."""
        trends = query.statistics.trends
        items = trends.top_items[:: len(trends.top_items) // 200 + 1]
        totals = trends.table[items].sum(axis=0)
        if totals[0] <= 0:
            return values * (np.arange(values.shape[1]) >= _FIRST_SHARE_COLUMN)
        with trends.recent.lock:
            sums = trends.recent.trend_sums
            minute_totals = sums[items[items < len(sums)]].sum(axis=0) / TREND_UNIT
        ratios = np.concatenate([totals, totals[1:], minute_totals]) / totals[0]
        # An item without popularity has no trend, so its shares are steady as they are.
        shares = np.where(values[:, :1] > 0, ratios[1 : len(totals)], values[:, -_TREND_COUNT:])
        return np.concatenate([values[:, :1] * ratios, shares], axis=1, dtype=np.float32)


class Audience(Signal):
    """The item's user count at training time (predicted for a cold item), and a cold indicator."""

    measures_popularity = True

    def get_columns(self, model: Model) -> list[SignalColumn]:
        return [
            SignalColumn("audience", "popular", 0.1, 1.0, ANY_SIGN),
            SignalColumn("new", "new", 0.0, 1.0, ANY_SIGN),
        ]

    @staticmethod
    @kernel
    def fill_values(query: KernelQuery, candidates: Candidates, values: Floats, _: int) -> None:
        model, rows = query.model, candidates.rows
        head, counts = model.ranking, model.interaction_counts
        column = head.column_offset + len(head.eigenvalues)
        audiences = gather_vectors(model.vectors, rows, column, 1)
        for index, row in enumerate(rows):
            values[0, index], values[1, index] = audiences[index, 0], counts[row] == 0


@kernel
def _retrieve_trending(query: KernelQuery, eligible: Mask, depth: int, retrieved: Mask) -> None:
    top_items, item_rows = query.top_items, query.item_rows
    has_other_candidates = len(query.rows) > 2 and compute_negativity(query) == 0
    size_multiplier = np.sqrt(len(eligible) / LARGE_CATALOGUE_SIZE)
    multiplier = max(size_multiplier, 1 if has_other_candidates else 3)
    table, limit = query.trends, int(CANDIDATE_COUNT * depth * multiplier)
    rows, scores = np.empty(len(top_items), np.int32), np.empty(len(top_items), np.float32)
    count = 0
    for item in top_items:
        row = item_rows[min(item, len(item_rows) - 1)]
        if row >= 0 and eligible[row] and item < len(table):
            recent = 4 * table[item, 1] + table[item, 2] + table[item, 3] / 4
            rows[count], scores[count] = row, recent + table[item, 0] / 100
            count += 1
    for index in select_top_k_unordered(scores[:count], limit):
        retrieved[rows[index]] = True


@kernel
def _retrieve_latest(query: KernelQuery, eligible: Mask, depth: int, retrieved: Mask) -> None:
    entries, sums = query.recent_entries[-SCANNED_ENTRY_COUNT * depth :], query.minute_trends
    item_rows, scratch, limit = query.item_rows, query.scratch_index, MINUTE_CANDIDATE_COUNT * depth
    rows, scores, count = np.empty(len(entries), np.int32), np.empty(len(entries), np.float32), 0
    for index in range(len(entries) - 1, -1, -1):
        item = entries[index, ITEM]
        row = item_rows[min(item, len(item_rows) - 1)]
        if row >= 0 and eligible[row] and item < len(sums) and not scratch[row]:
            rows[count], scores[count] = row, 4 * sums[item, 0] + sums[item, 1] + sums[item, 2] / 4
            scratch[row], count = 1, count + 1
    clear_scratch_index(scratch, rows[:count])
    for index in select_top_k_unordered(scores[:count], limit):
        retrieved[rows[index]] = True
