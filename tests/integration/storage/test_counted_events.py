"""The count deltas and packed histories agree with the effective rows after any change."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from app.model.data import HOUR
from app.storage.projections import counted_events, packed_history
from tests.support.rows import (
    assert_projections_match,
    read_events,
    select_effective_rows,
    write_events,
    write_ratings,
)

ROLES = {
    "view": "browse",
    "cart": "browse",
    "purchase": "conversion",
    "dislike": "negative",
    "impression": "impression",
    "remove_from_cart": "undo",
}


def make_random_events(random, max_count, times):
    return [
        (
            f"u{random.randrange(3)}",
            f"i{random.randrange(4)}",
            random.choices([*ROLES], [12, 3, 2, 1, 2, 1])[0],
            random.choice([None, None, 3, 0.5]),
            random.choice(times),
        )
        for _ in range(random.randint(1, max_count))
    ]


@pytest.mark.parametrize("heavy_user_event_count", [1, 10**6])
def test_counts_match_rows_after_random_changes(store, monkeypatch, heavy_user_event_count):
    monkeypatch.setattr(counted_events, "MIN_PREFILTER_ROWS", 4)
    monkeypatch.setattr(counted_events, "HEAVY_USER_EVENT_COUNT", heavy_user_event_count)
    random = Random(heavy_user_event_count)
    times = [None, *range(24 * HOUR, 96 * HOUR, 4 * HOUR), 48 * HOUR - 1, 2**55]
    for step in range(100):
        rows = make_random_events(random, 6, times)
        write_events(store, rows, stamp_undated=random.random() < 0.5)
        user_id, item_id, _, _, time = rows[0]
        if step % 7 == 0:
            write_ratings(store, [(user_id, item_id, random.choice([None, 1, 5]), time)])
        elif step % 11 == 0:
            store.events.delete_pair(user_id, item_id)
        elif step % 19 == 0:
            write_events(
                store, [(f"g{step}", *row[1:]) for row in make_random_events(random, 20, times)]
            )
            store.users.merge_users(user_id, f"g{step}")
        elif step == 50:
            store.items.delete_by_id(item_id)
            store.items.upsert_many([{"id": item_id}])
        elif step == 97:
            store.users.delete_by_id(user_id)
        assert_projections_match(store)


def test_repeat_by_heavy_user_reads_no_stored_events(store, monkeypatch, clock):
    clock.ahead = 12 * HOUR - clock.now() % (24 * HOUR)  # noon, so that the day does not change
    write_events(store, [("bot", "a", "view")] * counted_events.HEAVY_USER_EVENT_COUNT)
    cursor = store.activity.read_all().cursor
    monkeypatch.delattr(counted_events, "_build_related_query")
    write_events(store, [("bot", "a", "view")])
    assert not len(store.activity.read_since(cursor).counts)


def test_undo_by_heavy_user_skips_cancelled_events(store, monkeypatch):
    types = ["cart", "remove_from_cart"] * counted_events.HEAVY_USER_EVENT_COUNT
    write_events(store, [("bot", "a", name, None, n * HOUR // 60) for n, name in enumerate(types)])
    row_counts, select_counted = [], counted_events.select_counted

    def record_row_count(interactions, roles):
        row_counts.append(interactions.row_count)
        return select_counted(interactions, roles)

    monkeypatch.setattr(counted_events, "select_counted", record_row_count)
    for hour, name in enumerate(types[:2], 20):
        write_events(store, [("bot", "a", name, None, hour * HOUR)])
        assert_projections_match(store)
    assert max(row_counts) == 3


def test_compaction_keeps_effective_values_and_latest_times(store, monkeypatch):
    monkeypatch.setattr(packed_history, "EXACT_EVENT_COUNT", 5)
    monkeypatch.setattr(packed_history, "MAX_RECENT_BYTES", 60)
    monkeypatch.setattr(packed_history, "MIN_SEGMENT_BYTES", 100)

    def summarize_rows(rows):
        values, latest_times = Counter(), Counter()
        for item, event_type, value, time in rows:
            values[item, event_type] += 1 if value is None else value
            latest_times[item, event_type] = max(latest_times[item, event_type], time)
        return values, latest_times

    random = Random(0)
    store.items.upsert_many([{"id": f"i{index}"} for index in range(4)])
    for _ in range(60):
        write_events(
            store, [("u", *row[1:]) for row in make_random_events(random, 8, range(10**6))]
        )
        stored = [row[:5] for row in read_events(store)]
        expected = [row[1:] for row in select_effective_rows(stored, ROLES)]
        revisions, record = store.histories.get_user_record("u")
        history, names = record.history, revisions.event_types.names
        packed = [
            (f"i{key - 1}", names[code], value, time)
            for key, code, value, time in zip(
                history.items, history.types, history.values, history.times, strict=True
            )
        ]
        assert summarize_rows(packed) == summarize_rows(expected)
    assert len(packed) < len(expected)
    store.rebuild_projections()
    np.testing.assert_array_equal(store.histories.get_user_record("u")[1].history, history)
