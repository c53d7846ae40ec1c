"""Decayed popularity, and the clock that is derived from the data."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.model.data import HOUR, UNDATED
from app.model.ranking import hourly_sums
from app.model.ranking.clock import MAX_GAP_HOURS
from app.model.ranking.trends import TOP_ITEM_COUNT, Trends
from app.model.ranking.user_activity import UserActivity

START_HOUR = 400_000  # since 1970
YEAR_HOURS = 365 * 24


def add_events(trends, items, hours, sign=1):
    items, hours = np.broadcast_arrays(np.atleast_1d(items), hours)
    counts = np.full(len(items), sign)
    trends.add_counts(items, (START_HOUR + hours) * HOUR, counts, counts.astype(float))
    return trends


def build_trends():
    """Add 20 events of item 0 in each of 100 hours, and 20 of item 1 in the last hour."""
    return add_events(add_events(Trends(), 0, np.arange(2000) // 20), np.full(20, 1), 99)


def add_rows(trends, rows, sign=1):
    """`rows` is `[4, row_count]`: user, item, hour and popularity."""
    users, items, hours, popularity = rows
    times, counts = (START_HOUR + hours) * HOUR, np.full(len(users), sign)
    activity = UserActivity.from_users(users, times)._replace(counts=counts)
    trends.add_counts(
        items, times, counts, sign * np.sign(popularity) * np.sqrt(abs(popularity)), activity
    )
    return trends


@given(st.integers(0, 10**6), st.sampled_from([3, 200, 4000]))
def test_state_depends_only_on_current_counts(seed, row_count):
    rng = np.random.default_rng(seed)
    hours = rng.choice(rng.integers(rng.choice([5, 300, 5000]), size=40), row_count)
    users, items = rng.integers([[rng.integers(1, 30)], [1500]], size=(2, row_count))
    rows = np.stack([users, items, hours, rng.choice([1, 1, 2, 16, -9], row_count)])
    order = np.argsort(hours * rng.integers(-1, 2), kind="stable")  # by time, reversed or random
    incremental, is_stored = Trends(), np.zeros(row_count, np.bool_)
    with patch.object(hourly_sums, "MAX_PENDING_CHUNKS", 4):
        for batch in np.array_split(order, rng.integers(1, 30)):
            add_rows(incremental, rows[:, batch])
            is_stored[batch] = True
            is_removed = is_stored & (rng.choice([users, hours, items]) == rng.choice(rows.ravel()))
            add_rows(incremental, rows[:, is_removed], -1)
            is_stored &= ~is_removed
            expected = add_rows(Trends(), rows[:, is_stored])
            assert incremental.now == expected.now
            assert incremental.top_items.tolist() == expected.top_items.tolist()
            size = min(len(incremental.table), len(expected.table))
            assert (incremental.table[:size] == expected.table[:size]).all()


def test_top_items_are_each_columns_highest_with_ties_to_lower_index():
    trends = add_events(Trends(), np.arange(2 * TOP_ITEM_COUNT), 0)
    assert trends.top_items.tolist() == [*range(TOP_ITEM_COUNT)]
    add_events(trends, 900, 0)
    assert trends.top_items.tolist() == [*range(TOP_ITEM_COUNT - 1), 900]
    add_events(trends, [0, 900], 0, sign=-1)
    assert trends.top_items.tolist() == [*range(1, TOP_ITEM_COUNT + 1)]


def test_one_user_does_not_move_clock_but_several_do():
    trends, ones = build_trends(), np.ones(500, np.int64)
    before = trends.now
    rows = np.stack([ones, np.arange(500), YEAR_HOURS + np.arange(500), ones])
    assert add_rows(trends, rows).now == before
    rows = np.stack([np.arange(11), ones[:11], YEAR_HOURS * ones[:11], ones[:11]])
    assert add_rows(trends, rows).now == (START_HOUR + YEAR_HOURS) * HOUR
    assert add_rows(trends, rows, -1).now == before


def test_columns_decay_by_their_half_lives():
    trends = add_events(build_trends(), np.full(20, 2), 99 + 72)
    assert trends.table[1] == pytest.approx(20 * np.array([1, 2**-6, 2**-1, 2**-0.15]))


def test_future_outlier_does_not_advance_clock_and_can_be_removed():
    trends, before = add_events(build_trends(), 2, 10 * YEAR_HOURS), build_trends()
    assert trends.now == before.now
    assert trends.table[:2] == pytest.approx(before.table[:2])
    assert list(trends.table[2]) == [1] * 4
    assert not add_events(trends, 2, 10 * YEAR_HOURS, sign=-1).table[2].any()


def test_long_gap_decays_as_max_gap():
    short, long = (
        add_events(build_trends(), np.full(20, 2), 99 + gap) for gap in (MAX_GAP_HOURS, YEAR_HOURS)
    )
    assert long.now > short.now
    assert long.table == pytest.approx(short.table)


def test_undated_interaction_counts_only_in_all_time_popularity():
    trends = build_trends()
    trends.add_counts(np.array([2]), np.array([UNDATED]), np.ones(1), np.ones(1))
    assert list(trends.table[2]) == [1, 0, 0, 0]
