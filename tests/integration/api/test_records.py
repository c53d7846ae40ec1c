"""Writing and reading items, users and ratings, and the store's scale and statistics."""

import time

from tests.support.sample_store import (
    assert_problem,
    encode_path_segment,
    fetch_item_ids,
    get_item_ids,
    get_json,
    get_prediction,
    get_recommendations,
    make_rating,
    post_json,
)
from tests.support.service import assert_ok

SPECIAL_IDS = [
    *("a+b", "x & [y]", "50%", "日本", "AC/DC", "007", "7", "a b", "A+B", "%2F", "/", "?#", "a\n"),
    *("a/similar", "a/ratings", ".", "..", "../admin/stats", " ", "😀" * 256, "'; --", "\\"),
]


def get_user_ratings(client, user_id="u"):
    page = get_json(client, f"/users/{encode_path_segment(user_id)}/ratings")
    return {row["item_id"]: row["rating"] for row in page["items"]}


def test_special_character_ids_work_on_every_route(client):
    post_json(
        client, "/items", [{"id": identifier, "title": identifier} for identifier in SPECIAL_IDS]
    )
    post_json(
        client, "/ratings", [make_rating(identifier, identifier, 4) for identifier in SPECIAL_IDS]
    )
    for identifier in SPECIAL_IDS:
        segment = encode_path_segment(identifier)
        item, user = f"/items/{segment}", f"/users/{segment}"
        assert get_json(client, item)["title"] == get_json(client, user)["id"] == identifier
        assert get_user_ratings(client, identifier) == {identifier: 4}
        assert get_prediction(client, identifier, identifier)["item_id"] == identifier
        response = get_recommendations(
            client, identifier, candidates=identifier, include_rated=True
        )
        assert get_item_ids(response) == [identifier]
        assert identifier not in fetch_item_ids(client, f"{item}/similar")
        assert client.delete(f"{user}/ratings/{segment}").status_code == 204
        assert assert_ok(client.delete(item))["id"] == identifier
        assert assert_ok(client.delete(user))["id"] == identifier
        assert_problem(client.get(item), 404)
        assert_problem(client.get(user), 404)
    stats = get_json(client, "/admin/stats")
    assert (stats["users"], stats["items"], stats["ratings"]) == (0, 0, 0)


def test_integer_id_equals_its_decimal_string(client):
    post_json(client, "/ratings", [make_rating(1, 7, 5), make_rating("1", "007", 1)])
    assert get_user_ratings(client, "1") == {"7": 5, "007": 1}


def test_post_and_patch_keep_omitted_fields_and_put_clears_them(client):
    item = {"id": "i", "title": "T", "attributes": {"a": [1, "x", True], "b": 0.5}, "hidden": True}
    assert post_json(client, "/items", item) == {"created": 1, "updated": 0, "unchanged": 0}
    assert post_json(client, "/items", {"id": "i"})["unchanged"] == 1
    assert assert_ok(client.put("/items/i", json=get_json(client, "/items/i"))) == item
    assert assert_ok(client.patch("/items/i", json={"title": None})) == item | {"title": None}
    replaced = {"id": "i", "title": "U", "attributes": {}, "hidden": False}
    assert assert_ok(client.put("/items/i", json={"title": "U"})) == replaced
    assert get_json(client, "/items/i") == replaced
    assert_problem(client.patch("/items/absent", json={}), 404)


def test_last_rating_in_batch_wins_and_retry_changes_nothing(client):
    batch = [make_rating("u", "i", 1), make_rating("u", "j", 2), make_rating("u", "i", 5)]
    counts = post_json(client, "/ratings", batch)
    assert (counts["created"], counts["users_created"], counts["items_created"]) == (2, 1, 2)
    assert get_user_ratings(client) == {"i": 5, "j": 2}
    before = get_json(client, "/users/u/ratings"), get_json(client, "/admin/stats")
    assert post_json(client, "/ratings", batch)["unchanged"] == 3
    assert (get_json(client, "/users/u/ratings"), get_json(client, "/admin/stats")) == before


def test_null_rating_does_not_replace_rating(client):
    post_json(client, "/ratings", [make_rating("u", "rated", 4), make_rating("u", "seen", None)])
    post_json(client, "/ratings", make_rating("u", "rated", None))
    assert get_user_ratings(client) == {"rated": 4, "seen": None}


def test_timestamp_formats_agree_and_newest_rating_wins(client):
    timestamps = ["2024-03-01T10:00+02:00", "2024-03-01T08:00Z", "2024-03-01 08:00:00", 1709280000]
    post_json(
        client,
        "/ratings",
        [make_rating("u", str(timestamp), 3, timestamp=timestamp) for timestamp in timestamps],
    )
    stored = {row["timestamp"] for row in get_json(client, "/users/u/ratings")["items"]}
    assert stored == {"2024-03-01T08:00:00Z"}
    for value, timestamp, expected in [(2, 1000, 2), (5, 999.5, 2), (4, 1000, 4), (1, None, 1)]:
        post_json(client, "/ratings", make_rating("v", "i", value, timestamp=timestamp))
        assert get_user_ratings(client, "v") == {"i": expected}


def test_large_batch_is_atomic(client):
    batch = [
        make_rating(number % 100, number // 100, 3, timestamp=time.time())
        for number in range(10_000)
    ]
    detail = assert_problem(client.post("/ratings", json=[*batch, make_rating("u", "i", 5.5)]), 422)
    assert "body[10000].rating" in detail
    assert "1 to 5" in detail
    assert get_json(client, "/items")["items"] == get_json(client, "/users")["items"] == []
    assert post_json(client, "/ratings", batch)["created"] == 10_000


def test_search_treats_wildcards_literally(client):
    post_json(client, "/items", [{"id": "1", "title": "100% Heat"}, {"id": "heat_2"}])
    post_json(client, "/users", [{"id": "Ann"}, {"id": "Bo"}])
    for path, text, expected_ids in [
        ("/items", "HEAT", ["1", "heat_2"]),
        ("/items", "%", ["1"]),
        ("/items", "_", ["heat_2"]),
        ("/users", "an", ["Ann"]),
    ]:
        assert [row["id"] for row in get_json(client, path, search=text)["items"]] == expected_ids


def test_scale_change_requires_confirmation_and_must_cover_stored_ratings(trained_client):
    assert get_json(trained_client, "/admin/scale") == {"min": 1, "max": 5}
    wider, narrower = {"min": 0, "max": 10}, {"min": 2, "max": 5}
    assert "confirm=true" in assert_problem(trained_client.put("/admin/scale", json=wider), 409)
    assert "outside" in assert_problem(
        trained_client.put("/admin/scale?confirm=true", json=narrower), 409
    )
    assert assert_ok(trained_client.put("/admin/scale?confirm=true", json=wider)) == wider
    post_json(trained_client, "/ratings", make_rating("u", "space-1", 10))
    assert 0 <= get_prediction(trained_client, "u", "space-2")["predicted_rating"] <= 10


def test_stats_count_records_and_bin_fine_grained_ratings(client):
    post_json(
        client,
        "/ratings",
        [make_rating("u", "a", 5), make_rating("v", "a", 5), make_rating("v", 1, None)],
    )
    stats = get_json(client, "/admin/stats")
    assert [stats[name] for name in ("users", "items", "ratings", "interactions")] == [2, 2, 2, 1]
    assert (stats["histogram"], stats["model"]) == ([{"rating": 5, "count": 2}], None)
    post_json(
        client, "/ratings", [make_rating("w", number, 1 + number / 100) for number in range(400)]
    )
    bars = get_json(client, "/admin/stats")["histogram"]
    assert (len(bars), sum(bar["count"] for bar in bars)) == (21, 402)
