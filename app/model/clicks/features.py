"""The click model's features, which training and serving share. Times and ages are in hours."""

from typing import Any

import numpy as np

from app.model.coupling import ItemCoupling
from app.model.data import HOUR, UNDATED
from app.model.features import FieldKind
from app.model.impression_log import UNKNOWN_POSITION
from app.model.parameters.click_model import (
    AGE_KNOTS,
    DEFAULT_ATTRIBUTE_WEIGHT,
    FATIGUE_HALF_LIVES,
    ITEM_PRIOR_COUNTS,
    MAX_FATIGUE_COUNT,
    POSITION_KNOTS,
    ClickModel,
)
from app.numerics.jit.kernels import kernel
from app.numerics.types import Floats, Ints, Mask

MAX_USER_IMPRESSIONS = 2000  # only a user's latest impressions are read
MAX_ATTRIBUTE_FIELDS = 6
ASSUMED_POSITION = 4  # of an impression whose position is unknown
PRIOR_CLICK_RATE = 0.02  # with the weight of one click
FATIGUE_DECAY_RATES = np.log(2) / FATIGUE_HALF_LIVES


def compute_segment_columns(values: Floats | Ints, knots: Floats) -> Floats:
    """Return `[len(values), len(knots) - 1]`: the fraction of each segment below a value."""
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def fill_unknown_positions(positions: Ints) -> Ints:
    return np.where(positions == UNKNOWN_POSITION, ASSUMED_POSITION, positions)


def compute_position_terms(model: ClickModel, positions: Ints) -> Floats:
    levels = np.cumulative_sum(model.position_weights, include_initial=True)
    return np.interp(fill_unknown_positions(positions), POSITION_KNOTS, levels)


def compute_age_terms(model: ClickModel, ages: Floats) -> Floats:
    """Return the terms relative to an average impression's."""
    levels = np.cumulative_sum(model.age_weights, include_initial=True)
    terms: Floats = np.interp(ages, AGE_KNOTS, levels - model.mean_age_term)
    return terms


def compute_ages(hours: Floats | float, origin_hours: Floats | float) -> Floats:
    """Return the distance from each origin, or 0 where the origin is NaN."""
    ages: Floats = np.fmax(np.abs(hours - origin_hours), 0)
    return ages


def compute_origin_hours(dates: Ints, default_hours: Floats) -> Floats:
    """Return `[len(dates)]`: an item's date attribute, or else its default, or else NaN."""
    origins = np.full(len(dates), np.nan)
    origins[: len(default_hours)] = default_hours
    return np.where(dates == UNDATED, origins, dates / HOUR)


def compute_exposure(
    model: ClickModel, positions: Ints, repeats: Ints, ages: Floats | None
) -> Floats:
    """Return each impression's relative chance of a click, for an average item and user."""
    terms = compute_position_terms(model, positions) + model.repeat_terms.take(repeats, mode="clip")
    return np.exp(terms if ages is None else terms + compute_age_terms(model, ages))


def estimate_click_rate(click_count: float, exposure: float) -> float:
    """Return the store's clicks for each unit of exposure."""
    return (click_count + 1) / (exposure + 1 / PRIOR_CLICK_RATE)


def compute_log_ratios(clicks: Any, expected: Any, prior_count: float) -> Any:
    """Return the log of clicks over expected clicks: the posterior mean under a gamma prior."""
    return np.log((clicks + prior_count) / (expected + prior_count))


compute_log_ratio = kernel(compute_log_ratios)  # for scalars, in kernels


@kernel
def compute_item_columns(clicks: Floats, expected: Floats, neighbour_ratios: Floats) -> Floats:
    """Return `[item_count, 4]`.

    The columns are the log ratio for each prior count, the share of the estimate that is evidence,
    and the coupled neighbours' log ratio times the share that is not.
    """
    columns = np.empty((len(clicks), 4))
    for index in range(len(clicks)):
        for column, prior_count in enumerate(ITEM_PRIOR_COUNTS):
            columns[index, column] = compute_log_ratio(clicks[index], expected[index], prior_count)
        columns[index, 2] = expected[index] / (1 + expected[index])
        columns[index, 3] = neighbour_ratios[index] / (1 + expected[index])
    return columns


@kernel
def compute_fatigue_columns(decayed_counts: Floats) -> Floats:
    """Return `[entry_count, 4]`, from ignored impressions `[entry_count, len(half-lives)]`."""
    columns = np.empty((len(decayed_counts), len(FATIGUE_DECAY_RATES) + 1))
    for index in range(len(columns)):
        for column in range(len(FATIGUE_DECAY_RATES)):
            columns[index, column] = np.log1p(decayed_counts[index, column])
        columns[index, -1] = min(decayed_counts[index, -1], MAX_FATIGUE_COUNT)
    return columns


@kernel
def count_earlier_impressions(
    pairs: Ints, pair_count: int, hours: Floats, is_clicked: Mask
) -> Floats:
    """Return `[entry_count, len(half-lives)]`: the decayed impressions since the latest click.

    `pairs` numbers each entry's pair of user and item. A pair's entries are sorted by time.
    """
    counts = np.zeros((len(hours), len(FATIGUE_DECAY_RATES)))
    last_ignored = np.full(pair_count, -1, np.int32)
    for index, pair in enumerate(pairs):
        previous, last_ignored[pair] = last_ignored[pair], -1 if is_clicked[index] else index
        if previous >= 0:
            for column, rate in enumerate(FATIGUE_DECAY_RATES):
                decay = np.exp((hours[previous] - hours[index]) * rate)
                counts[index, column] = (counts[previous, column] + 1) * decay
    return counts


@kernel
def multiply_columns(columns: Floats, weights: Floats) -> Floats:
    """Return `columns @ weights`, which numba would pass to BLAS."""
    products = np.zeros(len(columns))
    for index in range(len(columns)):
        for column, weight in enumerate(weights):
            products[index] += columns[index, column] * weight
    return products


def get_attribute_weights(model: ClickModel, coupling: ItemCoupling) -> Floats:
    """Return `[field_count]`. By default, the label fields that matter most share a weight."""
    if len(model.attribute_weights):
        return model.attribute_weights
    fields = coupling.features.schema.fields
    order = np.argsort(-coupling.field_weights, kind="stable").tolist()
    indices = [index for index in order if fields[index].kind == FieldKind.LABELS]
    indices, weights = indices[:MAX_ATTRIBUTE_FIELDS], np.zeros(len(fields))
    weights[indices] = DEFAULT_ATTRIBUTE_WEIGHT / max(len(indices), 1)
    return weights
