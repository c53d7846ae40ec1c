"""The top-N baselines."""

from types import SimpleNamespace

import numpy as np
import pytest

from app.baselines.counts import recommend_from_statistics
from app.baselines.split_data import SplitData
from app.evaluation.temporal_evaluation import BASELINE_BUILDERS
from app.model.data import Scale
from app.model.ranking.query import LiveStatistics
from app.model.ranking.recent_log import LogChanges
from app.model.ranking.trends import Trends
from app.splitting.temporal import build_temporal_split
from tests.support.event_datasets import DAY, build_dataset, generate_rows


def build_replay_split(rows):
    return build_temporal_split(build_dataset(rows), "replay", 0, 1000)


def recommend_lists(split, name, workers, **settings):
    data = SplitData(split, workers)
    baseline = BASELINE_BUILDERS[name](data)
    defaults = {key: grid[len(grid) // 2] for key, grid in baseline.grids.items()}
    return data.recommend_lists(baseline.fit(defaults | settings))


@pytest.mark.parametrize("name", BASELINE_BUILDERS)
def test_baseline_does_not_see_target_session(name, workers):
    rows = generate_rows(1)
    changed_rows = [
        (user, "i0" if day == 59 else item, day, kind) for user, item, day, kind in rows
    ]
    splits = build_replay_split(rows), build_replay_split(changed_rows)
    change_offset = int(np.searchsorted(splits[0].replayed.interactions.times, 59 * DAY))
    query_count = sum(query.replay_offset <= change_offset for query in splits[0].queries)

    original, changed = (recommend_lists(split, name, workers)[:query_count] for split in splits)

    assert query_count > 5 and np.array_equal(original, changed)


def test_trending_follows_replayed_sessions_and_popular_all_time_counts(workers):
    rows = [(f"u{day}", "old" if day < 190 else "new", day, "buy") for day in range(200)]
    split = build_replay_split(rows)

    trending = recommend_lists(split, "trending", workers, half_life_days=2)
    popular = recommend_lists(split, "popular", workers)

    item_ids = split.train.item_ids
    assert [item_ids[top[0]] for top in trending[:2] + trending[3:]] == ["old"] * 2 + ["new"] * 7
    assert {item_ids[top[0]] for top in popular} == {"old"}


def test_sequential_rules_learn_from_replayed_interactions(workers):
    rows = [
        (f"u{n}", item, 10 * n + step, "buy")
        for n in range(200)
        for step, item in enumerate("ab" if n < 190 else "cd")
    ]
    split = build_replay_split(rows)

    lists = recommend_lists(split, "sequential-rules", workers)

    first_ids = [split.train.item_ids[top[0]] for top in lists[1::2]]
    assert first_ids == ["a"] + ["d"] * 9


def test_training_baselines_rank_by_total_recent_and_own_counts():
    # Item 0 has 9 old interactions, item 1 has 6 old ones, and item 2 has 3 in the last days.
    items, days = np.repeat([0, 1, 2], [9, 6, 3]), np.repeat([1, 1, 4, 7, 10], [9, 6, 1, 1, 1])
    trends = Trends()
    trends.add_counts(items, days * DAY, np.ones(18, np.int64), np.ones(18, np.float32))
    # One user chose item 1 and then item 2.
    users, ones = np.minimum(np.arange(18), 14), np.ones(18, np.int64)
    trends.add_recent(LogChanges.from_columns(days * DAY, users, items, ones, ones))
    history_rows = np.array([1], np.int32)
    query = SimpleNamespace(
        statistics=LiveStatistics.from_row_trends(Scale(1, 5), trends, 3),
        history=SimpleNamespace(items=history_rows),
        rows=history_rows,
        scratch_index=np.zeros(3, np.int32),
    )

    lists = recommend_from_statistics(query, np.ones(3, np.bool_), trending_days=6)

    expected = {"popularity": [0, 1, 2], "trending": [2, 0, 1], "frequency": [1, 0, 2]}
    expected["sequential_rules"] = [2, 0, 1]
    assert {name: rows.tolist() for name, rows in lists.items()} == expected


@pytest.mark.parametrize("name", BASELINE_BUILDERS)
def test_baseline_ranks_items_without_fields_on_leave_one_out(name, workers):
    split = build_temporal_split(build_dataset(generate_rows(1)), "leave-one-out", 0, 20)
    lists = recommend_lists(split, name, workers)
    assert len(lists) == len(split.queries) and any(map(len, lists))
