"""Expiry of old events and idle users."""

import random
import time

import pytest

from app.storage import retention
from app.storage.retention import RetentionPolicy
from tests.support.processes import wait_until
from tests.support.rows import assert_projections_match
from tests.support.service import assert_ok, open_client, open_store
from tests.support.sql import execute_sql

DAY_SECONDS = 86_400
EVENT_TYPES = ["view", "view", "purchase", "add_to_cart", "remove_from_cart", "impression"]
SELECT_EVENTS = (
    "SELECT users.id, item_key, type, time FROM events JOIN users ON users.key = user_key"
)


def to_timestamp(age_days):
    return round(time.time() - age_days * DAY_SECONDS)


def post_view(client, user_id, age_days, item_id="a"):
    event = {"user_id": user_id, "item_id": item_id, "type": "view"}
    return assert_ok(client.post("/events", json=event | {"timestamp": to_timestamp(age_days)}))


def list_user_ids(client):
    return {user["id"] for user in assert_ok(client.get("/users"))["items"]}


@pytest.mark.parametrize("seed", range(3))
def test_expiry_deletes_exactly_the_old_rows(database_url, seed, monkeypatch):
    queries = retention._ALL_EVENTS
    monkeypatch.setattr(retention, "_ALL_EVENTS", queries._replace(pairs=queries.pairs.limit(7)))
    rng, today = random.Random(seed), int(time.time() // DAY_SECONDS)
    min_ages = {f"user{index}": rng.choice([0, 20, 70]) for index in range(120)}
    events = [
        {
            "user_id": user_id,
            "item_id": f"item{rng.randrange(4)}",
            "type": rng.choice(EVENT_TYPES),
            "timestamp": to_timestamp(rng.uniform(min_age, 100)),
        }
        for user_id, min_age in min_ages.items()
        for _ in range(rng.choice([1, 3, 12]))
    ]
    with open_client(database_url) as client, open_store(database_url) as store:
        assert_ok(client.post("/events", json=events))
        stored = execute_sql(database_url, SELECT_EVENTS)
        for _ in store.retention.iter_steps(RetentionPolicy(event_days=30, user_days=60), today):
            pass

        def select_since(age_days):
            return [row for row in stored if row.time >= (today - age_days) * DAY_SECONDS * 10**6]

        assert sorted(execute_sql(database_url, SELECT_EVENTS)) == sorted(select_since(30))
        user_ids = {row.id for row in execute_sql(database_url, "SELECT id FROM users")}
        assert user_ids == {row.id for row in select_since(60)} != set(min_ages)
        assert_projections_match(store)


def test_impression_events_expire_by_data_clock_only_if_enabled(database_url):
    def count_events(client):
        return assert_ok(client.get("/admin/stats"))["events"]

    events = [
        {"user_id": user_id, "item_id": "a", "type": name, "timestamp": to_timestamp(age_days)}
        for user_id in "xyz"
        for name in ("impression", "view")
        for age_days in (440, 420, 400)
    ]
    with open_client(database_url) as client, open_store(database_url) as store:
        assert_ok(client.post("/events", json=events))
        for _ in store.retention.iter_steps(
            RetentionPolicy(500, 500), int(time.time() // DAY_SECONDS)
        ):
            pass
        assert count_events(client) == 18
    with open_client(database_url, expire_impression_events=True) as client:
        wait_until(lambda: count_events(client) == 15, 30)
        remaining = assert_ok(client.get("/users/x/events"))["items"]
        assert sorted(event["type"] for event in remaining) == ["impression"] * 2 + ["view"] * 3
    with open_store(database_url) as store:
        assert_projections_match(store)


def test_server_expires_only_idle_users_and_accepts_their_return(database_url):
    with open_client(database_url) as client:
        for user_id in ("idle", "guest", "rater", "viewer", "active"):
            post_view(client, user_id, 100)
        post_view(client, "active", 1)
        assert_ok(client.post("/users/idle/merge", json={"from": "guest"}))
        assert_ok(client.post("/users", json={"id": "profile", "attributes": {"city": "Oslo"}}))
        assert_ok(client.post("/ratings", json={"user_id": "rater", "item_id": "a", "rating": 4}))
        assert_ok(client.post("/impressions", json={"user_id": "viewer", "item_ids": ["a"]}))
    with open_client(database_url) as client:
        assert "idle" in list_user_ids(client)
    with open_client(database_url, user_retention_days=90) as client:
        wait_until(lambda: "idle" not in list_user_ids(client), 30)
        assert list_user_ids(client) == {"rater", "viewer", "active", "profile"}
        assert assert_ok(client.get("/users/active"))["events"] == 2
        assert post_view(client, "guest", 2)["created"] == 1
        assert assert_ok(client.get("/users/guest"))["events"] == 1
