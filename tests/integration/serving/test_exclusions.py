"""Rated, hidden and deleted items are excluded from lists, whichever model is serving."""

import pytest

from app.training.scheduler import job
from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    LIST_PATHS,
    SPACE_USER,
    assert_problem,
    fetch_item_ids,
    get_item_ids,
    get_json,
    get_prediction,
    get_recommendations,
    get_scores,
    make_rating,
    post_json,
)
from tests.support.service import assert_ok, open_client, train_in_process

SIMILAR_PATHS = [f"/items/space-1/similar?by={by}" for by in ("coupling", "factors", "ratings")]


def collect_listed_ids(client):
    paths = [f"{path}?" for path in LIST_PATHS] + SIMILAR_PATHS
    responses = [
        assert_ok(client.get(f"{path}&n={FULL_LIST_LENGTH}&include_rated=true")) for path in paths
    ]
    guest = {"ratings": [{"item_id": "love-1", "rating": 5}], "candidates": list(ATTRIBUTES)}
    responses.append(post_json(client, "/recommendations", guest | {"n": FULL_LIST_LENGTH}))
    return {item_id for response in responses for item_id in get_item_ids(response)}


@pytest.mark.parametrize("value", [4, None])
def test_rated_item_is_excluded_immediately(trained_client, value):
    top_id = get_item_ids(get_recommendations(trained_client))[0]
    post_json(trained_client, "/ratings", make_rating(SPACE_USER, top_id, value))
    assert top_id not in get_item_ids(get_recommendations(trained_client, n=FULL_LIST_LENGTH))
    assert top_id in get_item_ids(
        get_recommendations(trained_client, n=FULL_LIST_LENGTH, include_rated=True)
    )
    assert top_id not in fetch_item_ids(
        trained_client, "/popular", n=FULL_LIST_LENGTH, user_id=SPACE_USER
    )


def test_hidden_and_deleted_items_stay_excluded_across_training_rollback_and_restart(
    trained_client, trained_url, monkeypatch
):
    remaining_ids = set(ATTRIBUTES) - {"space-2", "space-3"}
    assert collect_listed_ids(trained_client) == set(ATTRIBUTES)
    fit_model = job.fit_model

    def fit_and_remove_items(*arguments, **options):
        fitted = fit_model(*arguments, **options)
        assert_ok(trained_client.patch("/items/space-2", json={"hidden": True}))
        assert_ok(trained_client.delete("/items/space-3"))
        assert collect_listed_ids(trained_client) == remaining_ids
        return fitted

    monkeypatch.setattr(job, "fit_model", fit_and_remove_items)
    assert train_in_process(trained_url).model_version == 2
    assert get_recommendations(trained_client)["model_version"] == 2
    assert collect_listed_ids(trained_client) == remaining_ids

    assert_ok(trained_client.post("/admin/models/1/activate"))
    assert get_recommendations(trained_client)["model_version"] == 1
    assert collect_listed_ids(trained_client) == remaining_ids
    with open_client(trained_url) as restarted:
        assert collect_listed_ids(restarted) == remaining_ids
        assert (
            get_recommendations(restarted)["items"] == get_recommendations(trained_client)["items"]
        )


def test_hiding_is_reversible_and_keeps_ratings(trained_client):
    before = get_recommendations(trained_client)
    rating_count = get_json(trained_client, "/admin/stats")["ratings"]
    top_id = get_item_ids(before)[0]
    assert_ok(trained_client.patch(f"/items/{top_id}", json={"hidden": True}))
    assert get_item_ids(get_recommendations(trained_client))[:9] == get_item_ids(before)[1:]
    assert_ok(trained_client.patch(f"/items/{top_id}", json={"hidden": False}))
    assert get_recommendations(trained_client)["items"] == before["items"]
    assert get_json(trained_client, "/admin/stats")["ratings"] == rating_count


def test_late_rating_does_not_restore_deleted_item(trained_client):
    assert_ok(trained_client.delete("/items/proven"))
    assert post_json(trained_client, "/ratings", make_rating("late", "proven", 5))["ignored"] == 1
    assert "proven" not in collect_listed_ids(trained_client)
    for path in (
        "/items/proven",
        "/items/proven/similar",
        f"/users/{SPACE_USER}/predictions/proven",
    ):
        assert_problem(trained_client.get(path), 404)
    post_json(trained_client, "/items", {"id": "proven"})
    assert "proven" in collect_listed_ids(trained_client)


def test_recreated_item_inherits_nothing_from_deleted_item(trained_client):
    romance = ATTRIBUTES["love-1"]
    post_json(trained_client, "/items", {"id": "twin", "attributes": romance})
    assert_ok(trained_client.delete("/items/proven"))
    post_json(
        trained_client,
        "/items",
        [{"id": item_id, "attributes": romance} for item_id in ("proven", "next")],
    )
    cold_scores = get_scores(get_recommendations(trained_client, max_ratings=0))
    assert cold_scores == pytest.approx(
        dict.fromkeys(("twin", "proven", "next"), cold_scores["twin"])
    )
    assert get_prediction(trained_client, SPACE_USER, "proven")["basis"] == "user_and_attributes"


def test_incrementally_updated_worker_matches_freshly_started_worker(trained_client, trained_url):
    for method, path, body in [
        ("PUT", "/items/new", {"attributes": {"genre": ["SciFi"], "price": 1}}),
        ("PATCH", "/items/space-1", {"attributes": ATTRIBUTES["love-1"]}),
        ("POST", "/ratings", make_rating(SPACE_USER, "named-by-a-rating", 5)),
        ("PATCH", "/items/new", {"attributes": {"genre": ["Drama"]}}),
        ("PATCH", "/items/space-2", {"attributes": {"genre": ["Polka"]}}),
        ("PATCH", "/items/space-2", {"attributes": ATTRIBUTES["space-2"]}),
        ("PUT", "/items/short-lived", {"attributes": ATTRIBUTES["love-2"]}),
        ("DELETE", "/items/short-lived", None),
        ("DELETE", "/items/love-2", None),
    ]:
        assert_ok(trained_client.request(method, path, json=body))
        get_recommendations(trained_client)
    with open_client(trained_url) as fresh_client:
        for path in LIST_PATHS:
            updated, fresh = (
                get_json(client, path, n=FULL_LIST_LENGTH)
                for client in (trained_client, fresh_client)
            )
            assert len(updated["items"]) > 10
            assert get_scores(updated) == pytest.approx(get_scores(fresh), abs=1e-5)
