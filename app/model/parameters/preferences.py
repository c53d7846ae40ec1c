"""Summarise a history as a preference for each distinct item, over several time horizons."""

from typing import NamedTuple

import numpy as np

from app.model.data import Scale
from app.model.history import History, compute_log_amounts
from app.numerics.jit.kernels import kernel
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Ints

DAY = 86_400e6  # in microseconds
MAX_AGE_DAYS = 1000.0
# The preference at 0, 1/4, 1/2, 3/4 and all of the rating scale. A typical event's is about 1.
RATING_PREFERENCE = (-0.25, 0.2, 1.0, 2.0, 2.0)
# No decay, slow decay, fast decay, and the last session only. The names are in stored column names.
HORIZONS = ("overall", "lately", "just_now", "last_visit")
SESSION_DECAYS = (0.85, 0.5, 0.0)  # the factor per session, for each horizon after the first
# Signals read only this many of a history's latest items. Older ones still count as seen.
MAX_SIGNAL_ITEMS = 500

# The columns of `Preferences.item_statistics`. Counts are weighted, and ignore negative feedback.
TOTAL_COUNT = 0
SLOW_DECAY_COUNT = 1  # decays by 0.95 per session
FAST_DECAY_COUNT = 2  # decays by 0.5 per session
SEASON_COUNT = 3  # has a half-life of 60 days
FORTNIGHT_COUNT = 4  # has a half-life of 10 days
DAYS_SINCE_LAST = 5
DAYS_SINCE_FIRST = 6
STATISTIC_COUNT = 7

_compute_log_amounts = kernel(compute_log_amounts)


class PreferenceConfig(NamedTuple):
    """The constants with which a model converts interactions to preferences."""

    scale: Scale
    event_weight: float  # the typical event weight, which maps to a preference of 1
    ordered_since: int  # timestamps up to this one carry no order, as after a bulk load


class Preferences(NamedTuple):
    """Arrays by distinct item, latest first. A session is the interactions of one timestamp."""

    rows: Ints
    overall: Floats
    by_horizon: Floats  # [at most MAX_SIGNAL_ITEMS, len(HORIZONS)]; column norms are about 1
    item_statistics: Floats  # [len(rows), STATISTIC_COUNT]
    session_count: int
    idle_days: float  # the age of the last session


@kernel
def compute_rating_preference(rating: float, scale: Scale) -> float:
    """Interpolate `RATING_PREFERENCE` linearly."""
    quarters = min(max(4 * (rating - scale.low) / (scale.high - scale.low), 0.0), 4.0)
    knot = min(int(quarters), 3)
    slope = RATING_PREFERENCE[knot + 1] - RATING_PREFERENCE[knot]
    return RATING_PREFERENCE[knot] + (quarters - knot) * slope


@kernel
def compute_preferences(history: History, config: PreferenceConfig, now: int) -> Preferences:
    """Accumulate the history in one pass, from the latest session to the earliest."""
    items, times, ratings, weights, values, _, _ = history
    length, capacity = len(items), 4
    while capacity < 2 * length:
        capacity *= 2
    # An open-addressing hash table from an item's row to its index in `rows`.
    hash_table, rows, item_count = np.full(capacity, -1, np.int32), np.empty(length, np.int32), 0
    by_horizon = np.zeros((length, len(HORIZONS)), np.float32)
    statistics = np.zeros((length, STATISTIC_COUNT), np.float32)
    event_sums, has_negative = np.zeros(length, np.float32), np.zeros(length, np.bool_)
    slow_decay, fast_decay, last_session, count_decay = 1.0, 1.0, 1.0, 1.0
    session_count, stop, idle_days = 0, length, 0.0
    while stop:
        time, start = max(times[stop - 1], config.ordered_since), stop - 1
        while start and max(times[start - 1], config.ordered_since) == time:
            start -= 1
        days = min(max((float(now) - float(time)) / DAY, 0.0), MAX_AGE_DAYS)
        idle_days = idle_days if session_count else days
        share = (stop - start) ** -0.5  # a large session is weaker evidence for each item
        season_decay, fortnight_decay = 0.5 ** (days / 60), 0.5 ** (days / 10)
        for index in range(stop - 1, start - 1, -1):
            slot = (items[index] * 40503) & (capacity - 1)
            while hash_table[slot] >= 0 and rows[hash_table[slot]] != items[index]:
                slot = (slot + 1) & (capacity - 1)
            if hash_table[slot] < 0:
                hash_table[slot], rows[item_count] = item_count, items[index]
                statistics[item_count, DAYS_SINCE_LAST] = days
                item_count += 1
            item = hash_table[slot]
            if not np.isnan(ratings[index]):
                preference = compute_rating_preference(ratings[index], config.scale)
                by_horizon[item, 0] += preference
            elif has_negative[item] and weights[index] > 0:
                continue  # a return or a dislike cancels the earlier positive events
            else:
                amount = 1.0 if values[index] == 1 else _compute_log_amounts(values[index])
                preference = weights[index] / config.event_weight * np.sqrt(amount)
                has_negative[item] |= preference < 0
                event_sums[item] += preference
            by_horizon[item, 1] += preference * share * slow_decay
            by_horizon[item, 2] += preference * share * fast_decay
            by_horizon[item, 3] += preference * share * last_session
            weight = weights[index]
            count = max(weight / config.event_weight if weight else preference / 2, 0)
            statistics[item, TOTAL_COUNT] += count
            statistics[item, SLOW_DECAY_COUNT] += count * count_decay
            statistics[item, FAST_DECAY_COUNT] += count * fast_decay
            statistics[item, SEASON_COUNT] += count * season_decay
            statistics[item, FORTNIGHT_COUNT] += count * fortnight_decay
            statistics[item, DAYS_SINCE_FIRST] = days
        slow_decay, fast_decay = slow_decay * SESSION_DECAYS[0], fast_decay * SESSION_DECAYS[1]
        fast_decay, slow_decay = fast_decay * (fast_decay > 1e-3), slow_decay * (slow_decay > 1e-3)
        last_session, count_decay = SESSION_DECAYS[2], count_decay * 0.95
        session_count, stop = session_count + 1, start

    overall = np.empty(item_count, np.float32)
    for item in range(item_count):
        magnitude = max(abs(event_sums[item]), 1.0)
        event_sums[item] *= (1 + np.log(magnitude)) / magnitude  # logarithmic above 1
        overall[item] = by_horizon[item, 0] = by_horizon[item, 0] + event_sums[item]
    latest = by_horizon[: min(item_count, MAX_SIGNAL_ITEMS)]
    for horizon in range(len(HORIZONS)):
        squared_norm = np.float32(0.5)  # the offset stops weak preferences from being scaled up
        for item in range(len(latest)):
            squared_norm += latest[item, horizon] ** 2
        for item in range(len(latest)):
            latest[item, horizon] /= np.sqrt(squared_norm)
    return Preferences(
        rows[:item_count], overall, latest, statistics[:item_count], session_count, idle_days
    )


@kernel
def build_preference_matrix(
    indptr: Ints, histories: History, config: PreferenceConfig
) -> CsrMatrix:
    """Return the overall preferences `[user_count, item_count]`, on which the ranker is trained."""
    items, times, ratings, weights, values, roles, types = histories
    output_indptr, entry_count = np.zeros_like(indptr), 0
    rows, overall = np.empty_like(items), np.empty_like(ratings)
    for user in range(len(indptr) - 1):
        span = slice(indptr[user], indptr[user + 1])
        history = History(
            items[span],
            times[span],
            ratings[span],
            weights[span],
            values[span],
            roles[span],
            types[span],
        )
        preferences = compute_preferences(history, config, config.ordered_since)
        for index in range(len(preferences.rows)):
            rows[entry_count] = preferences.rows[index]
            overall[entry_count] = preferences.overall[index]
            entry_count += 1
        output_indptr[user + 1] = entry_count
    return CsrMatrix(output_indptr, rows[:entry_count].copy(), overall[:entry_count].copy())
