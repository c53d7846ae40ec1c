"""One kernel that derives a user's fatigue and attribute terms from their impressions."""

from typing import Any

import numpy as np

from app.model.clicks import features
from app.model.clicks.features import compute_log_ratio, multiply_columns
from app.model.clicks.item_statistics import ItemCounts, KernelClickModel, gather_counts
from app.model.data import HOUR
from app.model.impression_log import Impressions
from app.model.parameters.click_model import AGE_KNOTS, ATTRIBUTE_PRIOR_COUNT, USER_PRIOR_COUNT
from app.numerics.jit.kernels import kernel
from app.numerics.jit.structs import Struct
from app.numerics.scratch_index import clear_scratch_index
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.types import Floats, Ints

type Terms = tuple[Ints, Floats]  # distinct rows or features, and a term for each


class KernelClickQuery(Struct):
    model: KernelClickModel
    counts: ItemCounts
    scratch_index: Ints
    fatigue: Terms  # of the rows that the user was shown
    feature_terms: Terms  # the weighted log click ratios of those rows' features


@kernel
def build_kernel_click_query(
    model: KernelClickModel, counts: ItemCounts, columns: tuple[Any, ...], now: float, scratch: Ints
) -> KernelClickQuery:
    """`columns` are those of the user's `Impressions`, and `now` is in hours."""
    impressions = Impressions(*columns)
    rows, slots = _find_distinct(impressions.items, scratch)
    earlier_terms, current_terms = _compute_fatigue(model, impressions, slots, len(rows), now)
    clicks, expected = _sum_by_row(model, counts, impressions, rows, slots, earlier_terms)
    feature_terms = _sum_by_feature(model, rows, clicks, expected, scratch)
    return KernelClickQuery(model, counts, scratch, (rows, current_terms), feature_terms)


@kernel
def _find_distinct(keys: Ints, scratch: Ints) -> tuple[Ints, Ints]:
    """Return the distinct `keys`, and each key's index among them."""
    distinct, slots, count = np.empty_like(keys), np.empty_like(keys), 0
    for index, key in enumerate(keys):
        if not scratch[key]:
            distinct[count], scratch[key], count = key, count + 1, count + 1
        slots[index] = scratch[key] - 1
    clear_scratch_index(scratch, distinct[:count])
    return distinct[:count], slots


@kernel
def _compute_fatigue(
    model: KernelClickModel, impressions: Impressions, slots: Ints, row_count: int, now: float
) -> tuple[Floats, Floats]:
    """Return each impression's term, and each row's if it were shown again at the hour `now`."""
    count, total = len(slots), len(slots) + row_count
    pairs, hours, is_clicked = np.empty(total, np.int32), np.empty(total), np.zeros(total, np.bool_)
    for index in range(count):
        pairs[index], hours[index] = slots[index], impressions.times[index] / HOUR
        is_clicked[index], now = impressions.is_clicked[index], max(now, hours[index])
    for slot in range(row_count):
        pairs[count + slot], hours[count + slot] = slot, now
    decayed_counts = features.count_earlier_impressions(pairs, row_count, hours, is_clicked)
    columns = features.compute_fatigue_columns(decayed_counts)
    terms = multiply_columns(columns, model.fatigue_weights)
    return terms[:count], terms[count:]


@kernel
def _sum_by_row(
    model: KernelClickModel,
    counts: ItemCounts,
    impressions: Impressions,
    rows: Ints,
    slots: Ints,
    fatigue_terms: Floats,
) -> tuple[Floats, Floats]:
    """Return the user's counted and expected clicks for each of `rows`."""
    _, times, positions, _, is_clicked, is_counted = impressions
    origin_hours, age_weights = model.origin_hours, model.age_weights
    position_terms, clicks, expected = (
        model.position_terms,
        np.zeros(len(rows)),
        np.zeros(len(rows)),
    )
    for index, slot in enumerate(slots):
        if is_counted[index]:
            term = fatigue_terms[index] + position_terms[positions[index]] - model.mean_age_term
            age = abs(times[index] / HOUR - origin_hours[rows[slot]])
            for segment, weight in enumerate(age_weights):  # as in `compute_age_terms`
                start, stop = AGE_KNOTS[segment], AGE_KNOTS[segment + 1]
                if age > start:  # false if the age is NaN
                    term += weight * min((age - start) / (stop - start), 1.0)
            clicks[slot] += is_clicked[index]
            expected[slot] += np.exp(term)
    item_clicks, item_expected = gather_counts(counts, rows)
    for slot in range(len(rows)):
        expected[slot] *= counts[3] * (item_clicks[slot] + 1) / (item_expected[slot] + 1)
    return clicks, expected


@kernel
def _sum_by_feature(
    model: KernelClickModel, rows: Ints, clicks: Floats, expected: Floats, scratch: Ints
) -> Terms:
    """Return the features of `rows` whose field has a weight, and their terms."""
    user_ratio = compute_log_ratio(clicks.sum(), expected.sum(), USER_PRIOR_COUNT)
    user_factor = np.exp(model.user_weight * user_ratio)
    field_weights, column_fields = model.field_weights, model.column_fields
    indptr, indices, _ = gather_sparse_rows(model.features, rows)
    owners, count = np.empty_like(indices), 0
    for index in range(len(rows)):
        for feature in indices[indptr[index] : indptr[index + 1]]:
            indices[count], owners[count] = feature, index
            count += field_weights[column_fields[feature]] > 0
    shown, slots = _find_distinct(indices[:count], scratch)
    sums, terms = np.zeros((len(shown), 2)), np.empty(len(shown))
    for entry, slot in enumerate(slots):
        sums[slot, 0] += clicks[owners[entry]]
        sums[slot, 1] += expected[owners[entry]] * user_factor
    for slot, feature in enumerate(shown):
        ratio = compute_log_ratio(sums[slot, 0], sums[slot, 1], ATTRIBUTE_PRIOR_COUNT)
        terms[slot] = ratio * field_weights[column_fields[feature]]
    return shown, terms
