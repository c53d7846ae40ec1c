"""Rating conflict resolution, compared with a simple reference implementation; and the scale."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.event_roles import Role
from app.model.data import Scale
from app.storage import (
    UNKNOWN_USER,
    ConfirmationRequiredError,
    ConflictError,
    InvalidRecordError,
    LimitExceededError,
    NotFoundError,
    RatingOutOfScaleError,
    to_datetime,
)
from app.storage.ingestion import user_limit
from app.storage.records import INTERACTION_CODE, RATING_CODE
from app.storage.repositories import user_ranges
from tests.support.rows import assert_projections_match, read_ratings, write_ratings

ARRIVAL = "arrival"  # stands for the timestamp that the store assigns
RATINGS = st.tuples(
    st.sampled_from("abc"),  # user
    st.sampled_from("xyz"),  # item
    st.sampled_from([1.0, 2.5, 4.1]),
    st.sampled_from([None, 10, 20, 30]),  # time
)
BATCHES = st.lists(st.tuples(st.lists(RATINGS, max_size=8), st.booleans()), min_size=1, max_size=4)


def get_priority(entry):
    _, time = entry
    return {None: -np.inf, ARRIVAL: np.inf}.get(time, time)


def apply_reference_rules(stored, batch, *, stamp_undated):
    """Update `stored`, {(user, item): (rating, time)}. Returns (created, updated, unchanged)."""
    winners = {}
    for user_id, item_id, rating, time in batch:
        pair = user_id, item_id
        entry = rating, ARRIVAL if stamp_undated and time is None else time
        if pair not in winners or get_priority(entry) >= get_priority(winners[pair]):
            winners[pair] = entry
    created = updated = 0
    for pair, entry in winners.items():
        if pair not in stored:
            stored[pair], created = entry, created + 1
            continue
        stored_rating, _ = stored[pair]
        is_retry = entry in (stored[pair], (stored_rating, ARRIVAL))
        if get_priority(entry) >= get_priority(stored[pair]) and not is_retry:
            stored[pair], updated = entry, updated + 1
    return created, updated, len(batch) - created - updated


def test_random_batches_match_reference_rules_and_retries_change_nothing(store):
    example_numbers = itertools.count()

    @settings(max_examples=120)
    @given(BATCHES)
    def check_batches(batches):
        prefix, expected = f"{next(example_numbers)}-", {}  # all examples share one store
        for batch, stamp_undated in batches:
            rows = [(prefix + user_id, *rest) for user_id, *rest in batch]
            counts = write_ratings(store, rows, stamp_undated=stamp_undated)
            assert counts[:3] == apply_reference_rules(expected, rows, stamp_undated=stamp_undated)
            revision = store.histories.get_revisions().data_revision
            assert write_ratings(store, rows, stamp_undated=stamp_undated).unchanged == len(rows)
            assert store.histories.get_revisions().data_revision == revision
        assert expected == {
            (user_id, item_id): (rating, ARRIVAL if time and time > 30 else time)
            for (user_id, item_id), (rating, time) in read_ratings(store).items()
            if user_id.startswith(prefix)
        }

    check_batches()
    assert_projections_match(store)


def test_projections_match_rows_after_large_batches_and_deletions(store, monkeypatch):
    monkeypatch.setattr(user_ranges, "CHUNK_ROWS", 500)
    random, expected, deleted_users = np.random.default_rng(0), {}, set()
    for step in range(3):
        samples = random.integers([0, 0, 1, 1], [300, 300, 6, 1000], (3000, 4)).tolist()
        rows = [(f"u{user}", f"i{item}", float(value), time) for user, item, value, time in samples]
        write_ratings(store, rows)
        accepted_rows = [row for row in rows if row[0] not in deleted_users]
        apply_reference_rules(expected, accepted_rows, stamp_undated=True)
        assert_projections_match(store)
        pairs = list(expected)
        (deleted_user, _), (_, deleted_item), deleted_pair = pairs[step], pairs[100], pairs[-1]
        store.ratings.delete_pair(*deleted_pair)
        store.users.delete_by_id(deleted_user)
        deleted_users.add(deleted_user)
        store.items.delete_by_id(deleted_item)
        store.items.upsert_many([{"id": deleted_item}])
        del expected[deleted_pair]
        expected = {
            (user_id, item_id): entry
            for (user_id, item_id), entry in expected.items()
            if user_id != deleted_user and item_id != deleted_item
        }
        assert read_ratings(store) == expected
    assert_projections_match(store)


def test_rating_outside_scale_rolls_back_batch(store):
    with pytest.raises(RatingOutOfScaleError) as raised:
        write_ratings(store, [("u", "a", 3), ("u", "b", 5.01)])
    assert (raised.value.position, raised.value.rating) == (1, 5.01)
    assert store.statistics.get_totals()[:6] == (0, 0, 0, 0, 0, 0)


def test_ratings_over_row_limit_are_ignored(store, monkeypatch):
    monkeypatch.setattr(user_limit, "MAX_ROWS_PER_USER", 2)
    write_ratings(store, [("u", "a", 3), ("u", "b", 3), ("v", "a", 3)])
    with pytest.raises(LimitExceededError, match="'u'"):
        write_ratings(store, [("u", "c", 3)])
    totals = store.statistics.get_totals()
    assert (totals.users, totals.items, totals.ratings) == (2, 2, 3)
    rows = [("v", "c", 3), ("u", "c", 3), ("u", "d", None), ("u", "a", 5)]
    assert write_ratings(store, rows)[:4] == (1, 1, 0, 2)
    assert_projections_match(store)


def test_later_rating_wins_after_clock_steps_back(store, clock):
    write_ratings(store, [("u", "a", 1)])
    clock.ahead = -5_000_000
    assert write_ratings(store, [("u", "a", 5)]).updated == 1


def test_user_record_is_read_with_current_revisions(store):
    histories = store.histories
    write_ratings(store, [("u", "a", 4, 20), ("u", "b", None, 10), ("v", "b", 2)])
    store.users.upsert_many(
        [{"id": "idle", "attributes": {"age": 30}, "interests": {"tag": ["x"]}}]
    )
    revisions, record = histories.get_user_record("u")
    assert revisions == histories.get_revisions()
    assert (revisions.data_revision, revisions.catalogue_revision) == (2, 1)
    assert (revisions.model_version, revisions.scale) == (None, (1, 5))
    roles, types = [Role.ENGAGEMENT, Role.RATING], [INTERACTION_CODE, RATING_CODE]
    expected = [[2, 1], [10, 20], [np.nan, 4], [1, 0], [1, 1], roles, types]
    np.testing.assert_array_equal(record.history, expected)
    _, record = histories.get_user_record("idle")
    assert (record.attributes, record.interests) == ({"age": 30}, {"tag": ["x"]})
    _, record = histories.get_user_record("unknown")
    assert record is UNKNOWN_USER
    _, records = histories.get_user_records(["v", "unknown", "v"])
    assert list(records) == ["v"] and records["v"].history.ratings.tolist() == [2]


def test_rating_pages_include_titles_and_null_ratings(store):
    store.items.upsert_many([{"id": name, "title": name.upper()} for name in "abc"])
    write_ratings(store, [("u", "c", 4.1, 7), ("u", "a", None), ("u", "b", 2)], stamp_undated=False)
    first = store.ratings.get_page("u", None, 2)
    last = store.ratings.get_page("u", first.next_cursor, 2)
    assert first.entries == [("a", "A", None, None), ("b", "B", 2, None)]
    assert (last.entries, last.next_cursor) == ([("c", "C", 4.1, to_datetime(7))], None)
    with pytest.raises(NotFoundError):
        store.ratings.get_page("unknown", None, 2)


@pytest.mark.parametrize("bounds", [(0, 1e300), (-1e7, 5), (3, 3.001), (5, 1), (0, float("nan"))])
def test_invalid_scale_is_rejected(store, bounds):
    with pytest.raises(InvalidRecordError, match="scale"):
        store.scale.set_scale(Scale(*bounds))
    assert not store.scale.is_set()


def test_scale_change_needs_confirmation_and_must_contain_stored_ratings(store):
    assert (store.scale.get_scale(), store.scale.is_set()) == ((1, 5), False)
    store.scale.set_scale(Scale(0, 10))
    write_ratings(store, [("u", "a", 0), ("u", "b", 7)])
    store.scale.set_scale(Scale(0, 10))
    with pytest.raises(ConfirmationRequiredError, match="confirm"):
        store.scale.set_scale(Scale(0, 20))
    with pytest.raises(ConflictError, match="from 0 to 7"):
        store.scale.set_scale(Scale(1, 10), confirm=True)
    store.scale.set_scale(Scale(0, 7), confirm=True)
    assert (store.scale.get_scale(), store.scale.is_set()) == ((0, 7), True)
