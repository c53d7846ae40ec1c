"""Event deduplication, compared with a simple reference implementation."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.model.data import HOUR
from app.storage import LimitExceededError
from app.storage.ingestion import event_type_codes
from app.storage.projections import packed_history
from tests.support.rows import (
    assert_projections_match,
    read_events,
    read_ratings,
    write_events,
    write_ratings,
)
from tests.support.service import open_store

ARRIVAL = "arrival"  # stands for the timestamp that the store assigns
EVENTS = st.tuples(
    st.sampled_from("ab"),  # user
    st.sampled_from("xy"),  # item
    st.sampled_from(["view", "share"]),
    st.sampled_from([None, 0.5, 3.0]),  # value
    st.sampled_from([None, 10, 20]),  # time
    st.sampled_from([None, None, None, "p", "q"]),  # id
)


def apply_reference_rules(stored, batch):
    """Append the batch's new events to `stored`. Returns (created, updated, unchanged)."""
    event_ids = {(event["id"], *event["key"][1:]) for event in stored}
    stored_identities = {(event["key"], event["time"]) for event in stored}
    new_events, counts = {}, Counter()
    for user_id, item_id, event_type, value, time, event_id in batch:
        key = user_id, item_id, event_type
        identity = key, time
        if (event_id, *key[1:]) in event_ids if event_id else identity in stored_identities:
            counts["unchanged"] += 1
        elif not event_id and time and identity in new_events:
            new_events[identity]["value"] = (new_events[identity]["value"] or 1) + (value or 1)
            counts["updated"] += 1
        else:
            event = {"key": key, "value": value, "time": time or ARRIVAL, "id": event_id}
            stored.append(event)
            event_ids.add((event_id, *key[1:]))
            if not event_id:
                new_events[identity] = event
            counts["created"] += 1
    return counts["created"], counts["updated"], counts["unchanged"]


def test_random_batches_match_reference_rules(store):
    example_numbers = itertools.count()

    @settings(max_examples=80)
    @given(st.lists(st.lists(EVENTS, max_size=8), min_size=1, max_size=4))
    def check_batches(batches):
        prefix, expected = f"{next(example_numbers)}-", []  # all examples share one store
        for batch in batches:
            rows = [(prefix + user, *rest, id_ and prefix + id_) for user, *rest, id_ in batch]
            assert write_events(store, rows)[:3] == apply_reference_rules(expected, rows)
        assert Counter(tuple(event.values()) for event in expected) == Counter(
            ((user_id, item_id, event_type), value, ARRIVAL if time > 20 else time, event_id)
            for user_id, item_id, event_type, value, time, event_id in read_events(store)
            if user_id.startswith(prefix)
        )

    check_batches()
    assert_projections_match(store)


def test_undated_import_keeps_repeats_and_is_idempotent(store):
    rows = [("u", "a", "play"), ("u", "a", "play"), ("u", "a", "play", 7), ("u", "b", "play")]
    assert write_events(store, rows, stamp_undated=False).created == 4
    assert write_events(store, rows, stamp_undated=False).unchanged == 4
    assert write_events(store, [*rows, rows[0]], stamp_undated=False)[:3] == (1, 0, 4)
    assert write_ratings(store, [("u", "a", None)] * 2, stamp_undated=False)[:3] == (1, 0, 1)
    assert write_ratings(store, [("u", "a", None)], stamp_undated=False).unchanged == 1


def test_undated_null_rating_is_retry_within_one_hour(store, clock):
    for minutes, created in [(0, 1), (59, 0), (61, 1), (62, 0), (200, 1)]:
        clock.ahead = minutes * HOUR // 60
        assert write_ratings(store, [("u", "a", None)] * 2)[:3] == (created, 0, 2 - created)


def test_retry_of_future_event_is_detected_before_and_after_its_time(store, clock):
    rows = [("u", "a", "view", None, clock.now() + HOUR)]
    assert write_events(store, rows).created == 1
    [(*_, stored_time, _)] = read_events(store)
    assert stored_time <= clock.now()
    for clock.ahead in (0, 2 * HOUR):
        assert write_events(store, rows).unchanged == 1


def test_snapshot_round_trip_preserves_every_event(store, new_database, clock):
    future_events = [("u", "a", "view", 2, clock.now() + HOUR + offset) for offset in (1, 2)]
    write_events(store, [("u", "a", "view")] * 3 + future_events)
    write_events(store, [("v", "a", "cart", None, 5, event_id, "list") for event_id in "pq"])
    write_events(store, [("v", "b", "play")] * 2, stamp_undated=False)
    with open_store(new_database("sqlite")) as copy, store.open_snapshot() as snapshot:
        for batch in snapshot.iter_events():
            copy.events.write_batch(batch, stamp_undated=False)
        assert read_events(copy) == read_events(store) and len(read_events(copy)) == 9


def test_projections_match_rows_after_mixed_writes_and_rebuild(store, monkeypatch):
    monkeypatch.setattr(packed_history, "MAX_RECENT_BYTES", 60)
    monkeypatch.setattr(packed_history, "MIN_SEGMENT_BYTES", 100)
    random, types = np.random.default_rng(0), ["view", "return", "interaction"]
    user_ids = [f"u{number}" for number in range(6)]
    for step in range(120):
        samples = random.integers(1, [6, 9, 6, 5 * HOUR], (random.integers(1, 12), 4)).tolist()
        rows = [(user_ids[user], f"i{item}", value, time) for user, item, value, time in samples]
        write_ratings(store, rows[::2])
        write_events(store, [(*pair, types[value % 3], value, time) for *pair, value, time in rows])
        user_id, item_id, *_ = rows[0]
        if step % 3 == 0:
            (store.ratings if step % 2 else store.events).delete_pair(user_id, item_id)
        elif step % 25 == 1:
            store.users.merge_users(user_ids[step % 4], user_id)
            user_ids[user_ids.index(user_id)] = f"guest{step}"
        elif step % 40 == 2:
            store.items.delete_by_id(item_id)
            store.items.upsert_many([{"id": item_id}])
        if step % 10 == 0:
            assert_projections_match(store)
    cursor = store.activity.read_all().cursor
    original_rows = read_ratings(store), read_events(store)
    store.rebuild_projections()
    assert_projections_match(store)
    assert store.activity.read_since(cursor) is None
    assert (read_ratings(store), read_events(store)) == original_rows


def test_compaction_bounds_long_history_and_keeps_every_item(store, monkeypatch):
    monkeypatch.setattr(packed_history, "EXACT_EVENT_COUNT", 100)
    write_ratings(store, [("u", "rated", 4, 0)])
    write_events(store, [("u", "once", "view", None, 0)])
    for start in range(1, 20_000, 200):
        write_events(store, [("u", f"i{t % 50}", "play", 2, t) for t in range(start, start + 200)])
    _, record = store.histories.get_user_record("u")
    history = record.history
    assert len(history.items) < 1000 and len(set(history.items.tolist())) == 52
    assert history.values.sum() == 2 + 2 * 20_000 and history.ratings[0] == 4
    assert history.times[-100:].tolist() == list(range(19_901, 20_001))
    assert store.users.get_by_id("u").events == 20_001


def test_batch_is_rejected_only_if_every_type_is_over_limit(store, monkeypatch):
    type_count = len(store.event_types.get_all())
    monkeypatch.setattr(event_type_codes, "MAX_EVENT_TYPES", type_count + 1)
    write_events(store, [("u", "a", "first")])
    with pytest.raises(LimitExceededError, match="'second'"):
        write_events(store, [("u", "a", "second")])
    assert write_events(store, [("u", "a", "second")], stamp_undated=False).ignored == 1
    assert write_events(store, [("u", "a", "view"), ("u", "a", "second")])[:4] == (1, 0, 0, 1)
    assert store.statistics.get_totals().events == 2
