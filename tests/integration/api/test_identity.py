"""Writes under the id of a user who was merged into an account, or deleted."""

import time

from tests.support.rows import assert_projections_match
from tests.support.service import assert_ok
from tests.support.sql import dump_tables


def post_event(client, user_id, item_id="a", **fields):
    event = {"user_id": user_id, "item_id": item_id, "type": "view", **fields}
    return assert_ok(client.post("/events", json=event))


def merge_user(client, source_id, target_id):
    return client.post(f"/users/{target_id}/merge", json={"from": source_id})


def get_row_counts(client):
    users = assert_ok(client.get("/users"))["items"]
    return {user["id"]: user["ratings"] + user["events"] for user in users}


def test_writes_under_merged_ids_reach_the_account(client, store):
    post_event(client, "guest", timestamp=5)
    assert_ok(merge_user(client, "guest", "phone"))
    assert_ok(merge_user(client, "phone", "ana"))
    assert post_event(client, "guest", timestamp=5)["unchanged"] == 1
    assert post_event(client, "guest")["users_created"] == 0
    ratings = [{"user_id": "phone", "item_id": number, "rating": 4} for number in range(200)]
    assert_ok(client.post("/ratings", json=ratings))
    assert get_row_counts(client) == {"ana": 202}
    assert_projections_match(store)


def test_profile_under_merged_id_is_added_to_the_account(client):
    account = {"id": "ana", "attributes": {"age": 30}, "interests": {"genre": ["Jazz"]}}
    assert_ok(client.post("/users", json=[account, {"id": "guest"}]))
    assert_ok(merge_user(client, "guest", "ana"))
    guest = {"id": "guest", "attributes": {"age": 1, "city": "Oslo"}, "interests": {"genre": "Pop"}}
    assert assert_ok(client.post("/users", json=guest))["updated"] == 1
    assert assert_ok(client.post("/users", json=guest))["unchanged"] == 1
    [user] = assert_ok(client.get("/users"))["items"]
    assert user["attributes"] == {"age": 30, "city": "Oslo"}
    assert user["interests"] == {"genre": ["Jazz", "Pop"]}


def test_merge_into_merged_id_reaches_its_account(client):
    for user_id in ("guest", "other"):
        post_event(client, user_id)
    assert_ok(merge_user(client, "guest", "ana"))
    assert assert_ok(merge_user(client, "other", "guest"))["id"] == "ana"
    assert merge_user(client, "guest", "ana").status_code == 404
    assert get_row_counts(client) == {"ana": 2}


def test_second_account_on_shared_device_gets_only_later_events(client):
    post_event(client, "device")
    assert_ok(merge_user(client, "device", "ana"))
    assert assert_ok(merge_user(client, "device", "ben"))["events"] == 0
    post_event(client, "device")
    assert get_row_counts(client) == {"ana": 1, "ben": 1}


def test_merge_can_be_reversed(client):
    post_event(client, "ana")
    assert_ok(merge_user(client, "ana", "guest"))
    assert assert_ok(merge_user(client, "guest", "ana"))["id"] == "ana"
    for user_id in ("ana", "guest"):
        post_event(client, user_id)
    assert get_row_counts(client) == {"ana": 3}


def test_rows_from_before_deletion_are_ignored(client, store, database_url):
    user_ids = "ana@example.org", "visitor-81"
    post_event(client, user_ids[1])
    assert_ok(merge_user(client, user_ids[1], user_ids[0]))
    before = time.time()
    assert_ok(client.delete(f"/users/{user_ids[0]}"))
    for user_id in user_ids:
        assert post_event(client, user_id, timestamp=before)["ignored"] == 1
        rating = {"user_id": user_id, "item_id": "a", "rating": 5, "timestamp": before}
        assert assert_ok(client.post("/ratings", json=rating))["ignored"] == 1
        assert user_id not in str(dump_tables(database_url))

    assert post_event(client, user_ids[0])["users_created"] == 1
    assert_ok(client.post("/users", json={"id": user_ids[1]}))
    for user_id in user_ids:
        assert post_event(client, user_id, timestamp=before)["ignored"] == 1
        assert post_event(client, user_id, timestamp=time.time())["created"] == 1
    assert get_row_counts(client) == dict(zip(user_ids, (2, 1), strict=True))
    assert_projections_match(store)


def test_deletion_time_stays_with_its_id_through_merges(client):
    for user_id in ("ana", "guest", "old"):
        post_event(client, user_id)
    for user_id in ("ana", "old"):
        assert_ok(client.delete(f"/users/{user_id}"))
    assert merge_user(client, "old", "ana").status_code == 404
    post_event(client, "old")
    for user_id in ("guest", "old"):
        assert_ok(merge_user(client, user_id, "ana"))
    ignored_counts = [
        post_event(client, id_, timestamp=5)["ignored"] for id_ in ("ana", "old", "guest")
    ]
    assert ignored_counts == [1, 1, 0]
