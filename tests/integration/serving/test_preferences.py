"""How ratings, events and declared interests affect a user's lists."""

import pytest

from tests.support.sample_store import (
    FULL_LIST_LENGTH,
    ITEMS,
    LIST_PATHS,
    LOVE_USER,
    RATINGS,
    SPACE_USER,
    compute_group_share,
    fetch_item_ids,
    get_item_ids,
    get_json,
    get_prediction,
    get_recommendations,
    make_rating,
    populate_store,
    post_json,
)
from tests.support.service import assert_ok, train_in_process


def recommend_for_guest(client, **body):
    return post_json(client, "/recommendations", body)


def make_events(group, event_type, count=3, **fields):
    return [
        {"item_id": f"{group}-{number}", "type": event_type, **fields} for number in range(count)
    ]


def get_reason_kinds(explanation):
    return [reason["kind"] for reason in explanation["reasons"]]


def test_uniform_minimum_ratings_count_as_positive(client, database_url):
    post_json(client, "/items", ITEMS)
    post_json(client, "/ratings", [row | {"rating": 1} for row in RATINGS if row["rating"] > 3])
    assert get_json(client, "/popular")["items"][0]["score"] == 100
    assert train_in_process(database_url).status == "succeeded"
    assert compute_group_share("love", get_recommendations(client, SPACE_USER)) == 0
    assert compute_group_share("love", get_recommendations(client, LOVE_USER)) == 1
    prediction = get_prediction(client, SPACE_USER, "space-1")
    assert prediction["predicted_rating"] == pytest.approx(1, abs=0.05)


def test_model_trained_before_scale_change_uses_new_scale(client, database_url):
    post_json(client, "/items", ITEMS)
    assert train_in_process(database_url).status == "succeeded"
    assert_ok(client.put("/admin/scale", json={"min": 0, "max": 1}))
    post_json(client, "/ratings", [make_rating("new", f"love-{number}", 1) for number in range(5)])
    assert compute_group_share("love", get_recommendations(client, "new")) == 1


def test_rollback_across_scale_change_uses_new_scale(client, database_url):
    populate_store(client)
    assert train_in_process(database_url).status == "succeeded"
    assert_ok(client.put("/admin/scale?confirm=true", json={"min": 1, "max": 100}))
    assert train_in_process(database_url).status == "succeeded"
    assert_ok(client.post("/admin/models/1/activate"))
    ratings = [
        make_rating("new", f"{group}-{number}", value)
        for group, value in (("love", 95), ("space", 8))
        for number in range(4)
    ]
    post_json(client, "/ratings", ratings)
    assert compute_group_share("love", get_recommendations(client, "new", exclude="proven")) == 1
    assert get_prediction(client, "new", "love-9")["predicted_rating"] > 70
    assert get_prediction(client, "new", "space-9")["predicted_rating"] < 35


@pytest.mark.parametrize(("strong_group", "weak_group"), [("space", "love"), ("love", "space")])
def test_event_type_and_value_set_preference_strength(read_only_client, strong_group, weak_group):
    for strong_type, strong_fields, weak_type, weak_fields in (
        ("purchase", {}, "view", {}),
        ("play", {"value": 100}, "play", {"value": 1}),
        ("view", {}, "dislike", {}),
    ):
        events = make_events(strong_group, strong_type, timestamp="2024-01-01", **strong_fields)
        events += make_events(weak_group, weak_type, timestamp="2024-01-01", **weak_fields)
        response = recommend_for_guest(read_only_client, events=events, exclude=["proven"])
        assert compute_group_share(strong_group, response) >= 0.7


def test_guest_list_favours_latest_events(read_only_client):
    space, love = make_events("space", "view", 5), make_events("love", "view", 5)
    love_last = recommend_for_guest(read_only_client, events=space + love)
    space_last = recommend_for_guest(read_only_client, events=love + space)
    assert compute_group_share("love", love_last) > compute_group_share("love", space_last)


def test_explanation_separates_negative_reasons(read_only_client):
    low_rated_ids = [f"space-{number}" for number in range(3)]
    ratings = [{"item_id": item_id, "rating": 1} for item_id in low_rated_ids]
    ratings.append({"item_id": "love-1", "rating": 5})

    def get_explanations(**controls):
        response = recommend_for_guest(read_only_client, ratings=ratings, explain=True, **controls)
        return [entry["explanation"] for entry in response["items"]]

    [space_explanation] = get_explanations(candidates=["space-9"])
    negative = space_explanation["against"]
    assert {reason["item_id"] for reason in negative["ratings"]} >= set(low_rated_ids)
    assert "predicted_rating" in get_reason_kinds(negative)
    assert all(reason["share"] > 0 for reason in negative["ratings"])

    top_explanations = get_explanations()
    assert len(top_explanations) == 10
    for explanation in top_explanations:
        assert sum(reason["share"] for reason in explanation["reasons"]) == pytest.approx(
            1, abs=1e-5
        )
        assert 0 <= explanation["baseline"] <= 1 + 1e-5

    # No entry has a low rating as a positive reason, and some have the high rating.
    positive_reasons = [
        reason
        for explanation in get_explanations(n=FULL_LIST_LENGTH)
        for reason in explanation["ratings"]
    ]
    assert {(reason["item_id"], reason["rating"]) for reason in positive_reasons} == {("love-1", 5)}
    assert all(reason["share"] > 0 for reason in positive_reasons)


def test_first_page_covers_every_interest(read_only_client, untrained_client):
    interests = {"genre": ["Thriller", "Drama"], "director": "love director 2", "absent": "x"}
    for client in (read_only_client, untrained_client):
        response = recommend_for_guest(client, interests=interests, include_attributes=True)
        items = [entry["attributes"] for entry in response["items"]]
        for value in ("Thriller", "Drama", "love director 2"):
            assert sum(value in (*item["genre"], item.get("director")) for item in items) >= 3


def test_interests_are_explained_and_decay_with_history(read_only_client):
    interests = {"genre": "Romance"}
    response = recommend_for_guest(read_only_client, interests=interests, explain=True)
    assert (response["strategy"], compute_group_share("love", response)) == ("personal", 1)
    explanation = response["items"][0]["explanation"]
    assert "interests" in get_reason_kinds(explanation)
    assert explanation["attributes"][0].items() >= {"name": "genre", "value": "Romance"}.items()
    with_history = recommend_for_guest(read_only_client, interests=interests, user_id=SPACE_USER)
    assert get_item_ids(with_history) == fetch_item_ids(read_only_client, LIST_PATHS[0]) != []
