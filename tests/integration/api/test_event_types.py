"""Event types over HTTP: roles, deletion and limits; and revenue, order lines and event order."""

from urllib.parse import quote

import pytest

from app.field_types import MAX_EVENT_TYPES
from app.storage.ingestion import user_limit
from tests.support.release import RELEASED_DIRECTORY, restore_database
from tests.support.service import assert_ok, open_client
from tests.support.sql import dump_tables, execute_sql

PATH = "/admin/event-types"


def make_event(event_type, item_id="a", user_id="u", **fields):
    return {"user_id": user_id, "item_id": item_id, "type": event_type, **fields}


def post_events(client, *events):
    return assert_ok(client.post("/events", json=events))


def get_events(client, user_id="u"):
    return assert_ok(client.get(f"/users/{user_id}/events"))["items"][::-1]


def get_history_types(store, user_id="u"):
    revisions, record = store.histories.get_user_record(user_id)
    return [revisions.event_types.names[code] for code in record.history.types]


def test_new_types_are_reported_once_with_their_roles(client):
    roles = {"thumbs_down": "negative", "Order Completed": "conversion", "zap": "engagement"}
    events = [make_event(name) for name in ["view", *roles]]
    assert post_events(client, *events)["new_types"] == roles
    assert post_events(client, *events)["new_types"] == {}


def test_browsing_consumes_until_store_has_conversions(client):
    def get_consuming_types():
        return {name for name, entry in assert_ok(client.get(PATH)).items() if entry["consumes"]}

    post_events(client, *map(make_event, ["view", "impression", "unlike"]))
    always = {"interaction", "like", "play", "purchase"}
    assert get_consuming_types() == always | {"view", "click", "cart"}
    post_events(client, make_event("purchase"))
    assert get_consuming_types() == always


def test_response_can_be_sent_back_with_one_field_edited(client):
    post_events(client, *map(make_event, ["impression", "unlike"]))
    types = assert_ok(client.get(PATH))
    assert assert_ok(client.put(PATH, json=types)) == types
    types["click"]["weight"], types["like"]["role"] = -1, "negative"
    updated = assert_ok(client.put(PATH, json=types))
    assert updated["click"] == {"role": "negative", "weight": -1, "consumes": False}
    assert updated["like"] == {"role": "negative", "weight": -3, "consumes": False}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"role": "conversion", "weight": -2}, "contradicts"), ({"role": "best"}, "conversion")],
)
def test_invalid_change_is_rejected_and_stores_nothing(client, change, message):
    types = assert_ok(client.get(PATH))
    response = client.put(PATH, json={"view": {"weight": 2}, "zap": change})
    assert response.status_code == 422
    assert "body.zap" in response.json()["detail"] and message in response.json()["detail"]
    assert assert_ok(client.get(PATH)) == types


def test_role_change_applies_to_stored_events(client, store):
    post_events(client, make_event("cart"), make_event("zap"))
    assert_ok(client.put(PATH, json={"zap": {"role": "undo"}}))
    assert get_history_types(store) == []
    assert_ok(client.put(PATH, json={"zap": {"role": "browse"}}))
    assert get_history_types(store) == ["cart", "zap"]


@pytest.mark.parametrize("name", ["a/b c", "50%", "閲覧", "view"])
def test_type_can_be_deleted_once_it_has_no_events(client, name):
    path = f"{PATH}/{quote(name, safe='')}"
    post_events(client, make_event(name))
    assert client.delete(path).status_code == 409
    assert_ok(client.delete("/users/u/events/a"))
    assert client.delete(path).status_code == 204
    assert client.delete(path).status_code == 404
    assert name not in assert_ok(client.get(PATH))
    post_events(client, make_event("reuses the code"), make_event(name))
    assert [event["type"] for event in get_events(client)] == ["reuses the code", name]


def test_built_in_type_cannot_be_deleted(client):
    assert client.delete(f"{PATH}/interaction").status_code == 409


def test_junk_types_block_neither_other_rows_nor_real_types(client, database_url):
    default_count = len(assert_ok(client.get(PATH)))
    junk = [make_event(f"view_{number}") for number in range(MAX_EVENT_TYPES)]
    counts = post_events(client, *junk, make_event("purchase"), make_event("Order Refunded"))
    assert (counts["created"], counts["ignored"]) == (len(junk) - default_count + 2, default_count)
    assert "1,000 event types" in counts["limit_errors"][0]

    tables = dump_tables(database_url)
    assert client.post("/events", json=make_event("zap", "new", "new")).status_code == 422
    assert dump_tables(database_url) == tables
    assert post_events(client, make_event("thumbs_down"))["created"] == 1
    types = assert_ok(client.put(PATH, json={"zap": {}}))
    assert post_events(client, make_event("zap"))["created"] == 1
    assert assert_ok(client.put(PATH, json=types)) == types


@pytest.mark.parametrize("row_count", [3, 200], ids=["group commit", "own commit"])
def test_user_at_row_limit_does_not_block_other_users(client, monkeypatch, row_count):
    monkeypatch.setattr(user_limit, "MAX_ROWS_PER_USER", 2)
    stored = make_event("view", user_id="anonymous", timestamp=1)
    post_events(client, stored)
    views = [stored | {"timestamp": 1000 - number} for number in range(row_count)]
    counts = post_events(client, stored, *views, views[-1], make_event("purchase"))
    assert [counts[name] for name in ("created", "updated", "unchanged", "ignored")] == [
        *(2, 0, 1),
        row_count,
    ]
    assert counts["limit_errors"] == ["user 'anonymous' would have over 2 ratings and events"]
    assert len(get_events(client)) == 1
    assert post_events(client, views[0])["unchanged"] == 1
    assert client.post("/events", json=views[1:]).status_code == 422
    assert client.post("/users/anonymous/merge", json={"from": "u"}).status_code == 422
    assert len(get_events(client)) == 1


def test_revenue_is_stored_and_summed(client, database_url):
    lines = [make_event("purchase", timestamp=1, revenue=amount) for amount in (2.5, None, 4)]
    views = [make_event("view", timestamp=2)] * 2
    post_events(client, *lines, *views, make_event("refund", revenue=-1))
    post_events(client, *lines)
    assert [event["revenue"] for event in get_events(client)] == [6.5, None, -1]
    assert execute_sql(database_url, "SELECT sum(revenue) FROM events_by_id") == [(5.5,)]
    for revenue in ("12", True, 1e300):
        assert client.post("/events", json=make_event("view", revenue=revenue)).status_code == 422


def test_order_lines_that_share_an_id_are_each_stored_once(client):
    lines = [make_event("purchase", item_id, id="order-7") for item_id in "abc"]
    assert post_events(client, *lines, lines[0])["created"] == 3
    assert post_events(client, make_event("refund", id="order-7"))["created"] == 1
    assert post_events(client, *lines)["unchanged"] == 3
    assert_ok(client.post("/users/ana/merge", json={"from": "u"}))
    assert post_events(client, *lines, lines[0] | {"user_id": "ana"})["unchanged"] == 4


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        (["cart", "remove_from_cart"], []),
        (["remove_from_cart", "cart"], ["cart"]),
        (["cart", "cart", "remove_from_cart", "view"], ["view"]),
        (["like", "dislike"], ["like", "dislike"]),
        (["dislike", "like"], ["dislike", "like"]),
    ],
)
def test_undated_events_of_one_pair_keep_their_order(client, store, types, expected):
    post_events(client, *map(make_event, types))
    assert [event["type"] for event in get_events(client)] == types
    assert len({event["timestamp"] for event in get_events(client)}) == len(types)
    assert get_history_types(store) == expected


def test_stats_count_unposted_items(client):
    assert_ok(client.post("/items", json={"id": "a"}))
    post_events(client, make_event("view"), make_event("view", "undefined"))
    assert assert_ok(client.get("/admin/stats"))["unposted_items"] == 1


def test_migration_assigns_roles_and_keeps_operator_weights(backend, database_url):
    restore_database(RELEASED_DIRECTORY / "0.2.0", backend, database_url)
    old_weights = {"thumbs_down": 1, "Payment": 1, "Order Completed": 7, "skip": -0.5, "unlike": 1}
    for name, weight in old_weights.items():
        insert = "INSERT INTO event_types SELECT max(code) + 1, :name, :weight FROM event_types"
        execute_sql(database_url, insert, name=name, weight=weight)
    execute_sql(database_url, "UPDATE event_types SET weight = 1 WHERE name = 'like'")
    with open_client(database_url) as client:
        types = assert_ok(client.get(PATH))
    expected = {
        "view": ("browse", 0.5),
        "share": ("engagement", 2.5),
        "like": ("engagement", 1),
        "return": ("negative", -4),
        "thumbs_down": ("negative", -3),
        "Payment": ("conversion", 4),
        "Order Completed": ("conversion", 7),
        "skip": ("negative", -0.5),
        "unlike": ("undo", 0),
    }
    assert {name: (types[name]["role"], types[name]["weight"]) for name in expected} == expected


def test_event_recreates_type_that_was_deleted_after_use(client):
    event = {"user_id": "u", "item_id": "a", "type": "poke"}
    for _ in range(2):
        assert assert_ok(client.post("/events", json=event))["new_types"] == {"poke": "engagement"}
        assert assert_ok(client.post("/events", json=event))["new_types"] == {}
        assert_ok(client.delete("/users/u/events/a"))
        assert_ok(client.delete("/admin/event-types/poke"))
