"""Lists rank plausibly, and their explanations are accurate."""

import time

import pytest

from app.model.features.text import extract_terms
from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    LIST_PATHS,
    LOVE_USER,
    RATINGS,
    SPACE_USER,
    SPACE_USER_RATINGS,
    compute_group_share,
    fetch_item_ids,
    get_item_ids,
    get_json,
    get_prediction,
    get_recommendations,
    get_scores,
    make_rating,
    populate_store,
    post_json,
)
from tests.support.service import assert_ok, open_client, train_in_process

SECONDS_PER_DAY = 86_400


def test_opposite_preferences_get_disjoint_lists(read_only_client):
    assert compute_group_share("love", get_recommendations(read_only_client, SPACE_USER)) == 0
    assert compute_group_share("love", get_recommendations(read_only_client, LOVE_USER)) == 1


def test_single_top_rating_does_not_outrank_many_high_ratings(read_only_client, untrained_client):
    for client in (read_only_client, untrained_client):
        for path in (LIST_PATHS[0], "/users/new/recommendations", "/popular"):
            item_ids = fetch_item_ids(client, path, candidates=["lucky", "proven"])
            assert item_ids == ["proven", "lucky"]


def test_low_ratings_demote_similar_items(read_only_client):
    def sum_space_positions(value):
        ratings = [{"item_id": f"space-{number}", "rating": value} for number in range(5)]
        body = {"ratings": [*ratings, {"item_id": "love-1", "rating": 4}], "n": FULL_LIST_LENGTH}
        item_ids = get_item_ids(post_json(read_only_client, "/recommendations", body))
        return sum(position for position, item_id in enumerate(item_ids) if "space" in item_id)

    assert sum_space_positions(1) > 1.5 * sum_space_positions(5)


def test_zero_is_valid_rating_when_scale_includes_it(client, database_url):
    assert_ok(client.put("/admin/scale", json={"min": 0, "max": 4}))
    post_json(client, "/ratings", [row | {"rating": row["rating"] - 1} for row in RATINGS])
    assert train_in_process(database_url).status == "succeeded"
    post_json(client, "/ratings", [make_rating("zero", f"space-{n}", 0) for n in range(6)])
    assert get_json(client, "/users/zero").items() >= {"ratings": 6, "interactions": 0}.items()
    assert get_prediction(client, "zero", "space-9")["predicted_rating"] < 1.5
    assert compute_group_share("love", get_recommendations(client, "zero")) >= 0.8


def has_cited_value(entry, attributes, reason):
    if reason["name"] == "title":
        return reason["value"] in extract_terms(entry["title"])
    values = attributes[reason["name"]]
    return reason["value"] == values or reason["value"] in values


def test_explanation_cites_user_ratings_and_item_attributes(trained_client):
    post_json(trained_client, "/items", {"id": "new", "attributes": ATTRIBUTES["space-1"]})
    response = get_recommendations(trained_client, n=FULL_LIST_LENGTH, explain=True)
    assert get_scores(response) == get_scores(
        get_recommendations(trained_client, n=FULL_LIST_LENGTH)
    )
    for entry in response["items"]:
        explanation = entry["explanation"]
        attributes = ATTRIBUTES.get(entry["item_id"], ATTRIBUTES["space-1"])
        for reason in explanation["ratings"]:
            assert reason["rating"] == SPACE_USER_RATINGS[reason["item_id"]]
        for reason in explanation["attributes"]:
            assert has_cited_value(entry, attributes, reason)
        for reasons in (explanation["ratings"], explanation["attributes"]):
            shares = [reason["share"] for reason in reasons]
            assert shares == sorted(shares, reverse=True)
    assert len(response["items"]) == len(ATTRIBUTES) + 1 - len(SPACE_USER_RATINGS)
    assert all(entry["explanation"]["ratings"] for entry in response["items"][:10])
    assert any(entry["explanation"]["attributes"] for entry in response["items"])


def test_rating_with_largest_share_has_largest_effect(read_only_client):
    history = {"space-1": 5, "space-2": 2, "love-1": 5, "love-2": 2}

    def get_entry(item_id, omitted_id=None):
        ratings = [
            {"item_id": item, "rating": rating}
            for item, rating in history.items()
            if item != omitted_id
        ]
        body = {"ratings": ratings, "candidates": [item_id], "explain": True}
        return post_json(read_only_client, "/recommendations", body)["items"][0]

    for item_id in (f"{group}-{number}" for group in ("space", "love") for number in range(10, 15)):
        cited_id = get_entry(item_id)["explanation"]["ratings"][0]["item_id"]
        assert cited_id == min(
            history, key=lambda omitted_id: get_entry(item_id, omitted_id)["score"]
        )


@pytest.mark.parametrize("by", ["blend", "coupling", "factors", "ratings"])
def test_similar_items_belong_to_same_group(read_only_client, by):
    response = get_json(read_only_client, "/items/love-1/similar", by=by, n=5)
    assert (response["strategy"], compute_group_share("love", response)) == (f"similar_{by}", 1)


def test_similar_items_cite_shared_values(read_only_client, untrained_client):
    for client in (read_only_client, untrained_client):
        entries = get_json(client, "/items/love-1/similar", by="coupling", n=5)["items"]
        assert len(entries) == 5
        for entry in entries:
            reasons = entry["explanation"]["attributes"]
            assert 0.7 < sum(reason["share"] for reason in reasons) < 1.001
            attributes = ATTRIBUTES[entry["item_id"]]
            assert all(has_cited_value(entry, attributes, reason) for reason in reasons)


def test_item_with_too_few_raters_falls_back_to_coupling(read_only_client):
    response = get_json(read_only_client, "/items/lucky/similar", by="ratings")
    assert response["strategy"] == "fallback_coupling"
    assert len(response["items"]) == 10
    assert (
        response["items"]
        == get_json(read_only_client, "/items/lucky/similar", by="coupling")["items"]
    )


def test_popular_counts_preference_and_trending_counts_recent_interactions(client):
    def make_ratings(item_id, count, value, days_ago):
        timestamp = time.time() - days_ago * SECONDS_PER_DAY
        return [make_rating(f"u{n}", item_id, value, timestamp=timestamp) for n in range(count)]

    rows = make_ratings("panned", 9, 1, 40) + make_ratings("classic", 6, 5, 40)
    post_json(
        client, "/ratings", rows + make_ratings("hit", 4, None, 3) + make_ratings("today", 2, 4, 0)
    )
    scores = get_scores(get_json(client, "/popular"))
    assert scores == {"classic": 6, "hit": 4, "today": 1.5, "panned": 0}
    assert fetch_item_ids(client, "/trending") == ["hit", "today", "classic", "panned"]
    assert fetch_item_ids(client, "/trending", days=1)[0] == "today"
    assert fetch_item_ids(client, "/trending", days=60) == ["classic", "hit", "today", "panned"]
    assert_ok(client.delete("/users/u0"))
    assert get_scores(get_json(client, "/popular"))["classic"] == 5


def test_tiny_store_with_equal_ratings_gives_finite_scores(client, database_url):
    post_json(client, "/ratings", [make_rating(user, item, 3) for user in "abc" for item in "xyz"])
    assert train_in_process(database_url).status == "succeeded"
    for path in ("/users/a/recommendations", "/users/new/recommendations", "/items/x/similar"):
        response = assert_ok(client.get(f"{path}?include_rated=true&explain=true&diversity=0.5"))
        assert len(response["items"]) >= 2
        for entry in response["items"]:
            assert isinstance(entry["score"], float)
            assert isinstance(entry["explanation"]["baseline"], float)
            assert entry["predicted_rating"] == pytest.approx(3, abs=0.05)


def test_lists_do_not_depend_on_training_thread_count(read_only_client, database_url):
    with open_client(database_url) as client:
        populate_store(client)
        train_in_process(database_url, train_threads=1)
        for user_id in (SPACE_USER, LOVE_USER, "unknown-user"):
            expected_ids = get_item_ids(get_recommendations(read_only_client, user_id))
            assert get_item_ids(get_recommendations(client, user_id)) == expected_ids != []
