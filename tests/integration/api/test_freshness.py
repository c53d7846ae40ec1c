"""New users, cold items and guests are served immediately, and responses state their basis."""

import pytest

from tests.support.sample_store import (
    FULL_LIST_LENGTH,
    LIST_PATHS,
    LOVE_USER,
    SPACE_USER,
    SPACE_USER_RATINGS,
    assert_problem,
    compute_group_share,
    get_item_ids,
    get_json,
    get_prediction,
    get_recommendations,
    get_scores,
    make_rating,
)
from tests.support.service import assert_ok, retrain, train_in_process

NEW_ITEM = {
    "id": "space-new",
    "attributes": {"genre": ["SciFi", "Action"], "director": "space director 1", "year": 2019},
}


def make_ratings(liked, disliked):
    return {f"{liked}-{n}": 5 for n in (1, 2, 3)} | {f"{disliked}-{n}": 1 for n in (1, 2, 3)}


def to_guest_ratings(ratings):
    return [{"item_id": item_id, "rating": value} for item_id, value in ratings.items()]


@pytest.mark.parametrize(("liked", "disliked"), [("space", "love"), ("love", "space")])
def test_new_users_next_list_reflects_their_ratings(trained_client, liked, disliked):
    rows = [make_rating("newcomer", *pair) for pair in make_ratings(liked, disliked).items()]
    assert_ok(trained_client.post("/ratings", json=rows))
    response = get_recommendations(trained_client, "newcomer", exclude="proven")
    assert response["strategy"] == "personal"
    assert compute_group_share(liked, response) >= 0.9


def test_outlier_rating_has_small_effect_and_deleting_it_restores_scores(trained_client):
    before = get_recommendations(trained_client, n=FULL_LIST_LENGTH)
    outlier = next(item_id for item_id in reversed(get_item_ids(before)) if "love" in item_id)
    assert_ok(trained_client.post("/ratings", json=make_rating(SPACE_USER, outlier, 5)))
    after = get_recommendations(trained_client)
    assert len(set(get_item_ids(after)) & set(get_item_ids(before)[:15])) >= 7
    assert after["items"] != before["items"][:10]
    assert_ok(trained_client.delete(f"/users/{SPACE_USER}/ratings/{outlier}"))
    assert get_recommendations(trained_client, n=FULL_LIST_LENGTH)["items"] == before["items"]


def test_cold_item_is_served_from_its_attributes(trained_client):
    assert_ok(trained_client.post("/items", json=NEW_ITEM))
    assert (
        compute_group_share("space", get_json(trained_client, "/items/space-new/similar", n=5)) == 1
    )
    for_fan, for_other = (
        get_prediction(trained_client, user, "space-new") for user in (SPACE_USER, LOVE_USER)
    )
    assert for_fan["basis"] == "user_and_attributes"
    assert for_fan["predicted_rating"] > for_other["predicted_rating"] + 1
    fans = [f"space-fan-{number}" for number in range(30)]
    assert any(
        "space-new" in get_item_ids(get_recommendations(trained_client, fan, n=20)) for fan in fans
    )
    assert "space-new" not in get_item_ids(get_recommendations(trained_client, LOVE_USER, n=20))
    assert get_item_ids(get_recommendations(trained_client, max_ratings=0)) == ["space-new"]


def test_unseen_attributes_and_values_give_finite_scores(trained_client):
    outlier = {"genre": ["Polka"], "director": 7, "year": "unknown", "colour": True, "cast": []}
    huge = {"year": 1e308}
    items = [
        {"id": "odd", "attributes": outlier},
        {"id": "huge", "attributes": huge},
        {"id": "bare"},
    ]
    assert_ok(trained_client.post("/items", json=items))
    for item_id in ("odd", "huge", "bare"):
        assert 1 <= get_prediction(trained_client, SPACE_USER, item_id)["predicted_rating"] <= 5
        assert len(get_item_ids(get_json(trained_client, f"/items/{item_id}/similar"))) == 10
    cold_list = get_recommendations(trained_client, max_ratings=0, explain=True, diversity=0.5)
    assert len(cold_list["items"]) == 3
    assert None not in get_scores(cold_list).values()
    assert get_prediction(trained_client, SPACE_USER, "bare")["basis"] == "user_only"


def test_guest_list_equals_stored_users_list_and_stores_nothing(trained_client):
    ratings = make_ratings("love", "space")
    before = get_json(trained_client, "/admin/stats")
    body = {"ratings": to_guest_ratings(ratings | {"no-such-item": 5})}
    response = assert_ok(trained_client.post("/recommendations", json=body))
    assert response["unknown_items"] == ["no-such-item"]
    assert get_json(trained_client, "/admin/stats") == before
    assert_ok(
        trained_client.post(
            "/ratings", json=[make_rating("member", *pair) for pair in ratings.items()]
        )
    )
    assert response["items"] == get_recommendations(trained_client, "member")["items"]


def test_posted_ratings_combine_with_stored_ratings_as_if_stored(trained_client):
    changed, unrated = list(SPACE_USER_RATINGS)[:2]
    posted = {changed: 1, unrated: None}
    response = assert_ok(
        trained_client.post(
            "/recommendations", json={"user_id": SPACE_USER, "ratings": to_guest_ratings(posted)}
        )
    )
    assert response["items"] != get_recommendations(trained_client)["items"]
    assert_ok(
        trained_client.post(
            "/ratings", json=[make_rating(SPACE_USER, *pair) for pair in posted.items()]
        )
    )
    assert get_scores(response) == pytest.approx(
        get_scores(get_recommendations(trained_client)), rel=1e-3
    )


def test_guest_rating_outside_the_scale_is_rejected(read_only_client):
    body = {"ratings": to_guest_ratings({"space-1": 5, "space-2": 6})}
    assert "ratings[1].rating" in assert_problem(
        read_only_client.post("/recommendations", json=body), 422
    )


def test_predictions_keep_request_order_and_have_basis_and_interval(read_only_client):
    pairs = [
        (SPACE_USER, "space-1"),
        ("stranger", "love-1"),
        (SPACE_USER, "nothing"),
        (SPACE_USER, "love-1"),
    ]
    body = {"pairs": [{"user_id": user, "item_id": item} for user, item in pairs]}
    predictions = assert_ok(read_only_client.post("/predictions", json=body))["predictions"]
    assert [(prediction["user_id"], prediction["item_id"]) for prediction in predictions] == pairs
    bases = ["user_and_item", "item_only", "unknown_item", "user_and_item"]
    assert [prediction["basis"] for prediction in predictions] == bases
    assert predictions.pop(2)["predicted_rating"] is None
    for prediction in predictions:
        assert prediction == get_prediction(
            read_only_client, prediction["user_id"], prediction["item_id"]
        )
        low, high = prediction["interval"]["low"], prediction["interval"]["high"]
        assert 1 <= low <= prediction["predicted_rating"] <= high <= 5
    widths = [
        prediction["interval"]["high"] - prediction["interval"]["low"] for prediction in predictions
    ]
    assert widths[1] > widths[2]
    assert "nothing" in assert_problem(
        read_only_client.get(f"/users/{SPACE_USER}/predictions/nothing"), 404
    )


def test_list_entries_match_single_predictions(read_only_client):
    for entry in get_recommendations(read_only_client, n=3)["items"]:
        single = get_prediction(read_only_client, SPACE_USER, entry["item_id"])
        assert entry["predicted_rating"] == single["predicted_rating"]


def test_every_list_has_a_strategy_and_finite_descending_scores(read_only_client, untrained_client):
    with_model = ["personal", "fallback_no_history", "similar_blend"]
    without_model = ["fallback_no_model", "fallback_no_model", "fallback_shared_attributes"]
    for client, version, labels in (
        (read_only_client, 1, with_model),
        (untrained_client, None, without_model),
    ):
        for path, label in zip(LIST_PATHS, [*labels, "popular", "trending"], strict=True):
            response = get_json(client, path, n=FULL_LIST_LENGTH, explain=True)
            assert (response["strategy"], response["model_version"]) == (label, version)
            values = list(get_scores(response).values())
            assert values == sorted(values, reverse=True)
            assert len(set(values)) > 1
            assert all(1 <= entry["predicted_rating"] <= 5 for entry in response["items"])


def test_empty_store_returns_empty_lists_and_skips_training(client):
    for path in ("/users/anyone/recommendations", "/popular", "/trending"):
        assert get_json(client, path, diversity=1, max_per="a:1", filter="a>1")["items"] == []
    run = retrain(client)
    assert run["status"] == "skipped"
    assert run["reason"]


def test_predictions_without_a_model_are_labelled_averages(client):
    assert_ok(client.post("/items", json=[{"id": "good"}, {"id": "bad"}, {"id": "unrated"}]))
    assert get_prediction(client, "u", "good")["basis"] == "no_ratings"
    assert_ok(
        client.post("/ratings", json=[make_rating("u", "good", 5), make_rating("u", "bad", 1)])
    )
    good, unrated, bad = (get_prediction(client, "v", item) for item in ("good", "unrated", "bad"))
    assert (good["basis"], unrated["basis"]) == ("item_average", "overall_average")
    assert good["predicted_rating"] > unrated["predicted_rating"] == 3 > bad["predicted_rating"]
    assert get_item_ids(get_recommendations(client, "v", max_ratings=0)) == ["unrated"]


def test_implicit_store_ranks_but_predicts_nothing_until_its_first_rating(client, database_url):
    views = [
        make_rating(f"u{u}", f"{u % 2}-{(u + n) % 7}", None) for u in range(28) for n in range(4)
    ]
    assert_ok(client.post("/ratings", json=views))
    assert train_in_process(database_url).status == "succeeded"
    response = get_recommendations(client, "u0", n=3)
    assert (response["strategy"], compute_group_share("0-", response)) == ("personal", 1)
    assert {entry["predicted_rating"] for entry in response["items"]} == {None}
    assert get_prediction(client, "u0", "1-1")["basis"] == "no_ratings"
    assert_ok(client.post("/ratings", json=make_rating("u1", "1-1", 4)))
    assert {entry["predicted_rating"] for entry in get_recommendations(client, "u0")["items"]} == {
        4
    }
