"""The service finds each pattern in the demo data that the tour describes."""

import pytest

from app.demo import populate_store
from tests.support.service import assert_ok, open_client, open_store, train_in_process

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('demo')}/demo.db"
    with open_store(url) as store:
        examples = populate_store(store)
    assert train_in_process(url).status == "succeeded"
    with open_client(url) as client:
        yield client, examples


def get_top_item_ids(client, path, **query):
    return [
        entry["item_id"] for entry in assert_ok(client.get(path, params={"n": 3, **query}))["items"]
    ]


def test_purchase_of_first_film_recommends_sequel(demo):
    client, examples = demo
    assert examples.sequel not in get_top_item_ids(client, "/users/me/recommendations")

    assert_ok(
        client.post("/events", json={"user_id": "me", "item_id": examples.film, "type": "purchase"})
    )

    assert examples.sequel in get_top_item_ids(client, "/users/me/recommendations")


def test_rising_film_outranks_faded_film(demo):
    client, examples = demo

    assert get_top_item_ids(client, "/trending", days=2)[0] == examples.rising
    for_new_user = get_top_item_ids(client, "/users/new-user/recommendations", n=30)
    assert examples.rising in for_new_user[:3] and examples.faded not in for_new_user


def test_again_lists_repeat_purchases(demo):
    client, examples = demo

    assert {examples.snack, examples.companion} < set(
        get_top_item_ids(client, f"/users/{examples.user}/again")
    )


def test_together_ranks_copurchased_item_first(demo):
    client, examples = demo

    assert get_top_item_ids(client, f"/items/{examples.snack}/together")[0] == examples.companion


def test_guest_interests_select_genre(demo):
    body = {"interests": {"genre": ["Horror"]}, "n": 3, "include_attributes": True}

    entries = assert_ok(demo[0].post("/recommendations", json=body))["items"]

    assert ["Horror" in entry["attributes"]["genre"] for entry in entries] == [True] * 3


def test_again_omits_viewed_returned_and_low_rated_items(demo):
    client, _ = demo
    for user in assert_ok(client.get("/users?limit=30"))["items"]:
        path = f"/users/{user['id']}"
        events = assert_ok(client.get(f"{path}/events?limit=1000"))["items"]
        ratings = assert_ok(client.get(f"{path}/ratings?limit=1000"))["items"]
        purchased = {event["item_id"] for event in events if event["type"] == "purchase"}
        returned = {event["item_id"] for event in events if event["type"] == "return"}
        low_rated = {row["item_id"] for row in ratings if row["rating"] < 3}
        expected = (purchased | {row["item_id"] for row in ratings}) - low_rated

        listed = set(get_top_item_ids(client, f"{path}/again", n=1000))

        assert expected - returned <= listed <= expected
