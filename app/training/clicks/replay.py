"""The counts behind each impression's features, from only the impressions that preceded it."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from app.model.clicks import features
from app.model.coupling import ItemCoupling
from app.model.data import HOUR
from app.model.parameters.click_model import ATTRIBUTE_PRIOR_COUNT, DEFAULT_CLICK_MODEL
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Ints, Mask
from app.training.clicks.sample import ImpressionSample

NEIGHBOUR_PERIOD_COUNT = 32  # the neighbours' counts are as of the start of each period
MAX_LABELS_PER_IMPRESSION = 8  # on average; the fields that would exceed it get no weight


class RunningSums(NamedTuple):
    """Sums, for each row, a value over the rows of its group that have an earlier time."""

    order: Ints  # sorts the rows by group and time
    starts: Ints  # for each row, the bounds within `order` of the rows to sum
    stops: Ints

    @classmethod
    def from_groups(cls, groups: Ints, times: Ints) -> Self:
        order = np.lexsort((times, groups))
        is_new_group = np.diff(groups[order], prepend=-1) != 0
        is_new_time = is_new_group | (np.diff(times[order], prepend=0) != 0)
        bounds, indices = np.empty((2, len(order)), np.int32), np.arange(len(order))
        bounds[:, order] = np.maximum.accumulate([is_new_group, is_new_time] * indices, axis=1)
        return cls(order.astype(np.int32), *bounds)

    def compute_sums(self, values: Floats | Mask) -> Floats:
        totals = np.cumulative_sum(values[self.order], dtype=np.float64, include_initial=True)
        return totals[self.stops] - totals[self.starts]


class FieldReplay(NamedTuple):
    """An entry is one label that an impression's item has in the field."""

    field_index: int
    impression_indices: Ints
    shares: Floats  # they sum to 1 over an item's labels
    sums: RunningSums  # grouped by user and label


class ImpressionReplay:
    """The counted impressions of a sample. Its arrays are `[impression_count]`."""

    def __init__(
        self, sample: ImpressionSample, coupling: ItemCoupling, neighbour_weights: CsrMatrix
    ) -> None:
        is_counted = sample.impressions.is_counted
        self.fatigue_columns = _replay_fatigue(sample)[is_counted]
        self.impressions = sample.impressions.select_impressions(is_counted)
        self.user_keys = sample.user_keys[is_counted]
        self.users = np.unique(self.user_keys, return_inverse=True)[1]
        self.clicks = self.impressions.is_clicked.astype(np.float64)
        self.by_item = RunningSums.from_groups(self.impressions.items, self.impressions.times)
        self.by_user = RunningSums.from_groups(self.users, self.impressions.times)
        self.fields = self._build_field_replays(coupling)
        self._neighbour_weights = neighbour_weights.to_scipy(neighbour_weights.row_count)

    def compute_item_columns(self, expected: Floats) -> Floats:
        """Return `[impression_count, 4]`, given each impression's `expected` clicks."""
        click_sums, expected_sums = map(self.by_item.compute_sums, (self.clicks, expected))
        return features.compute_item_columns(
            click_sums, expected_sums, self._sum_neighbour_ratios(expected)
        )

    def compute_attribute_columns(self, expected: Floats) -> Floats:
        """Return `[impression_count, len(fields)]`."""
        columns = np.zeros((len(expected), len(self.fields)))
        for column, (_, indices, shares, by_label) in zip(columns.T, self.fields, strict=True):
            click_sums = by_label.compute_sums(self.clicks[indices])
            expected_sums = by_label.compute_sums(expected[indices])
            ratios = features.compute_log_ratios(click_sums, expected_sums, ATTRIBUTE_PRIOR_COUNT)
            column[:] = np.bincount(indices, shares * ratios, len(expected))
        return columns

    def _sum_neighbour_ratios(self, expected: Floats) -> Floats:
        items, times = self.impressions.items, self.impressions.times
        order, sums = times.argsort(kind="stable"), np.zeros(len(times))
        cutoffs = times[order[:: len(order) // NEIGHBOUR_PERIOD_COUNT + 1]]
        totals = np.zeros((2, self._neighbour_weights.shape[0]))
        for start, stop in pairwise([*times[order].searchsorted(cutoffs), len(order)]):
            period = order[start:stop]
            ratios = features.compute_log_ratios(totals[0], totals[1], 1.0)
            sums[period] = (self._neighbour_weights @ ratios)[items[period]]
            np.add.at(totals[0], items[period], self.clicks[period])
            np.add.at(totals[1], items[period], expected[period])
        return sums

    def _build_field_replays(self, coupling: ItemCoupling) -> list[FieldReplay]:
        schema, items, replays = coupling.features.schema, self.impressions.items, []
        field_indices = np.flatnonzero(
            features.get_attribute_weights(DEFAULT_CLICK_MODEL, coupling)
        )
        matrix, budget = coupling.features.rows.to_csr(), MAX_LABELS_PER_IMPRESSION * len(items)
        for index in sorted(
            field_indices.tolist(), key=lambda index: -coupling.field_weights[index]
        ):
            field_matrix = matrix.filter_entries(schema.column_fields[matrix.indices] == index)
            if 0 < (label_count := np.diff(field_matrix.indptr)[items].sum()) <= budget:
                budget -= label_count
                labels = field_matrix.take_rows(items)
                indices = labels.get_entry_rows().astype(np.int32)
                groups = self.users[indices] * schema.column_count + labels.indices
                sums = RunningSums.from_groups(groups, self.impressions.times[indices])
                replays.append(FieldReplay(index, indices, labels.data**2, sums))
        return replays


def _replay_fatigue(sample: ImpressionSample) -> Floats:
    items, times, _, _, is_clicked, _ = sample.impressions
    pair_keys, pairs = np.unique(
        sample.user_keys.astype(np.int64) << 32 | items, return_inverse=True
    )
    arguments = pairs.astype(np.int32), len(pair_keys), times / HOUR, is_clicked
    return features.compute_fatigue_columns(features.count_earlier_impressions(*arguments))
