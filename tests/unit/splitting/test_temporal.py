"""The temporal splits."""

import numpy as np
import pytest

from app.model.data import UNDATED
from app.splitting.errors import EvaluationError
from app.splitting.temporal import build_temporal_split, has_temporal_order
from tests.support.event_datasets import DAY, build_dataset, generate_rows


def split_rows(rows, kind, max_queries=1000):
    return build_temporal_split(build_dataset(rows), kind, 0, max_queries)


def describe_interactions(dataset):
    """Return a set of (user id, item id, day)."""
    interactions = dataset.interactions
    user_ids, item_ids = dataset.user_ids[interactions.users], dataset.item_ids[interactions.items]
    return set(zip(user_ids, item_ids, interactions.times // DAY, strict=True))


def describe_queries(split):
    """Return the queries with external ids, sorted."""
    user_ids, item_ids = split.train.user_ids, split.train.item_ids
    return sorted(
        (user_ids[user], sorted(item_ids[relevant_items]), offset, list(item_ids[cart]))
        for user, relevant_items, offset, cart in split.queries
    )


@pytest.mark.parametrize("kind", ["last", "leave-one-out", "replay", "discover", "cart", "cold"])
def test_split_is_independent_of_row_order(kind):
    rows = generate_rows(0)
    forward, backward = split_rows(rows, kind, 10), split_rows(rows[::-1], kind, 10)

    assert 0 < len(forward.queries) <= 10
    assert describe_queries(forward) == describe_queries(backward)
    assert describe_interactions(forward.train) == describe_interactions(backward.train)


@pytest.mark.parametrize("seed", range(3))
def test_last_holds_out_last_session_of_each_returning_user(seed):
    rows = [*generate_rows(seed), ("once", "i1", 59, "buy")]
    last_days = {user: day for user, _, day, _ in rows if user != "once"}
    test_rows = [row for row in rows if row[2] == last_days.get(row[0])]

    split = split_rows(rows, "last")

    assert describe_interactions(split.train) == {row[:3] for row in rows if row not in test_rows}
    targets = {(user, item) for user, items, _, _ in describe_queries(split) for item in items}
    assert targets == {(user, item) for user, item, _, kind in test_rows if kind == "buy"}


@pytest.mark.parametrize("seed", range(3))
def test_replay_queries_immediately_before_each_latest_session(seed):
    split = split_rows(generate_rows(seed), "replay")
    replayed = split.replayed.interactions

    assert len({(user, day) for user, _, day in describe_interactions(split.replayed)}) == 15
    assert split.train.interactions.times.max() < replayed.times.min()
    for user, relevant_items, offset, _ in split.queries:
        in_session = (replayed.users == user) & (replayed.times == replayed.times[offset])
        assert np.flatnonzero(in_session)[0] == offset
        assert set(relevant_items) == set(replayed.items[in_session & (replayed.weights > 0)])


def test_cart_is_half_of_a_latest_basket():
    rows, baskets = generate_rows(0), {}
    for user, item, day, kind in rows:
        if day >= 57 and kind == "buy":
            baskets.setdefault((user, day), set()).add(item)

    split = split_rows(rows, "cart")

    actual = sorted(sorted(relevant + cart) for _, relevant, _, cart in describe_queries(split))
    assert actual == sorted(sorted(basket) for basket in baskets.values() if len(basket) > 1)
    assert all(len(query.relevant_items) - len(query.cart) in (0, 1) for query in split.queries)
    assert not split.allows_repeats


def test_cold_items_have_no_history_and_are_the_only_candidates():
    split = split_rows(generate_rows(0, item_count=200), "cold")

    assert 0.1 < len(split.cold_items) / len(split.train.items) < 0.3
    assert np.array_equal(np.flatnonzero(split.candidates), split.cold_items)
    assert all(split.candidates[query.relevant_items].all() for query in split.queries)


def test_repeats_are_allowed_only_if_log_has_repeats():
    assert split_rows(generate_rows(0, item_count=10), "last").allows_repeats
    assert not split_rows(generate_rows(0, item_count=5000), "last").allows_repeats


@pytest.mark.parametrize("kind", ["last", "replay", "cart"])
def test_undated_log_is_rejected(kind):
    dataset = build_dataset([(user, item, None, "buy") for user, item, _, _ in generate_rows(0)])

    assert (dataset.interactions.times == UNDATED).all() and not has_temporal_order(dataset)
    with pytest.raises(EvaluationError, match="too few"):
        build_temporal_split(dataset, kind, 0, 10)


def test_discover_keeps_only_items_that_are_new_to_the_user():
    rows = generate_rows(0)
    replay, discover = split_rows(rows, "replay"), split_rows(rows, "discover")
    first_days = {(user_id, item_id): day for user_id, item_id, day, _ in reversed(rows)}

    expected = []
    for user_id, item_ids, offset, cart in describe_queries(replay):
        day = replay.replayed.interactions.times[offset] // DAY
        if new_ids := [item_id for item_id in item_ids if first_days[user_id, item_id] == day]:
            expected.append((user_id, new_ids, offset, cart))
    assert describe_queries(discover) == sorted(expected) != describe_queries(replay)
    assert replay.allows_repeats and not discover.allows_repeats


def test_leave_one_out_replays_second_last_session():
    rows = [("long", item_id, day, "buy") for day, item_id in enumerate("abcd")]
    split = split_rows([*rows, ("short", "a", 0, "buy"), ("short", "b", 9, "buy")], "leave-one-out")

    assert describe_queries(split) == [("long", ["d"], 1, [])]
    assert describe_interactions(split.replayed) == {("long", "c", 2)}
    assert len(split.train.interactions) == 4
    assert all(item == {"id": item["id"], "attributes": {}} for item in split.train.items)
