"""Cold items, cold users and similar items, on a catalogue described by text and embeddings."""

import random

import numpy as np
import pytest

from tests.support.sample_store import (
    fetch_item_ids,
    get_item_ids,
    get_json,
    get_recommendations,
    make_rating,
    post_json,
)
from tests.support.service import open_client, train_in_process

TOPICS = {
    "crime": ("detective murder police alibi witness heist", "刑事 殺人 警察 証人 強盗 捜査"),
    "cartoon": ("puppy rainbow friends magic giggle pony", "子犬 魔法 友達 冒険 妖精 絵本"),
    "cooking": ("chef recipe kitchen baking flavour dinner", "料理 厨房 味覚 晩餐 菓子 食材"),
    "space": ("rocket galaxy alien orbit captain planet", "宇宙 銀河 惑星 船長 軌道 異星"),
}
ITEMS_PER_TOPIC, USER_COUNT = 30, 400
TOPIC_CENTROIDS = dict(
    zip(TOPICS, np.random.default_rng(0).normal(size=(len(TOPICS), 24)), strict=True)
)


def make_english_text(topic, rng):
    return f"A story of the {' and the '.join(rng.sample(TOPICS[topic][0].split(), 3))}"


def make_japanese_text(topic, rng):
    return "と".join(rng.sample(TOPICS[topic][1].split(), 3)) + "の物語です"


def make_embedding(topic, rng):
    return [float(component + rng.gauss(0, 0.5)) for component in TOPIC_CENTROIDS[topic]]


def make_item(topic, number, rng):
    """Each item has one kind of content, so that each kind is tested in isolation."""
    attributes = {
        "in_stock": rng.random() < 0.5,
        "latitude": rng.uniform(-60, 60),
        "sku": f"{topic[:2]}{number}",
        "year": rng.randrange(1990, 2020),
    }
    item = {"id": f"{topic}-{number}", "title": f"{topic[::-1]}{number // 2}x {number % 2 + 1}"}
    if number % 3 == 2:
        return item | {"attributes": attributes, "embedding": make_embedding(topic, rng)}
    text = (
        {"plot": make_japanese_text(topic, rng)}
        if number % 3
        else {"description": make_english_text(topic, rng)}
    )
    return item | {"attributes": attributes | text}


def generate_ratings(rng):
    """Users rate their region's topic high, and usually rate both parts of a series."""
    for user in range(USER_COUNT):
        topic = [*TOPICS][user % len(TOPICS)]
        for pair in rng.sample(range(ITEMS_PER_TOPIC // 2), 4):
            for number in (2 * pair, 2 * pair + 1):
                if rng.random() < 0.8:
                    yield make_rating(f"v{user}", f"{topic}-{number}", rng.choice([4, 5, 5]))
        for other_topic in sorted(TOPICS.keys() - {topic}):
            yield make_rating(
                f"v{user}", f"{other_topic}-{rng.randrange(ITEMS_PER_TOPIC)}", rng.choice([1, 2])
            )
    for user in range(1, 7):  # six users rate `obscure` and `crime-0` identically
        yield from (make_rating(f"v{4 * user}", item, 5) for item in ("obscure", "crime-0"))


RNG = random.Random(0)
ITEMS = [make_item(topic, number, RNG) for topic in TOPICS for number in range(ITEMS_PER_TOPIC)]
RATINGS = list({(row["user_id"], row["item_id"]): row for row in generate_ratings(RNG)}.values())
COLD_ITEMS = {
    "by-words": {"attributes": {"description": make_english_text("crime", RNG)}},
    "by-characters": {"attributes": {"plot": make_japanese_text("crime", RNG)}},
    "by-title": {"title": "emirc3x 3"},
    "by-embedding": {"embedding": make_embedding("crime", RNG)},
}
FEATURELESS_ITEMS = {
    "bare": {},
    "in-stock": {"attributes": {"in_stock": True, "latitude": 1.5, "sku": "z"}},
}


@pytest.fixture(scope="module")
def cold_start_client(new_database):
    with open_client(url := new_database("sqlite")) as client:
        post_json(client, "/items", [*ITEMS, {"id": "obscure"}])
        post_json(client, "/ratings", RATINGS)
        regions = [{"region": n % 4, "name": f"Viewer{n}"} for n in range(USER_COUNT)]
        users = [{"id": f"v{n}", "attributes": region} for n, region in enumerate(regions)]
        post_json(client, "/users", users)
    assert train_in_process(url).status == "succeeded"
    with open_client(url) as client:
        post_json(
            client,
            "/items",
            [{"id": item_id} | item for item_id, item in (COLD_ITEMS | FEATURELESS_ITEMS).items()],
        )
        yield client


def assert_no_noise_reasons(entries):
    """Assert that the entries have attribute reasons, and that none is a random attribute."""
    names = {reason["name"] for entry in entries for reason in entry["explanation"]["attributes"]}
    assert names
    assert not names & {"in_stock", "latitude", "sku", "year"}


def get_topics(response):
    return {item_id.split("-")[0] for item_id in get_item_ids(response)} - {"by", "obscure"}


@pytest.mark.parametrize("item_id", COLD_ITEMS)
def test_cold_item_is_similar_to_items_with_similar_content(cold_start_client, item_id):
    response = get_json(cold_start_client, f"/items/{item_id}/similar", n=2)
    assert (response["strategy"], get_topics(response)) == ("similar_blend", {"crime"})


@pytest.mark.parametrize("item_id", COLD_ITEMS)
def test_cold_item_scores_higher_for_users_of_its_topic(cold_start_client, item_id):
    def compute_mean_scores(topic):
        body = {"candidates": [item_id]}
        user_ids = [f"v{n}" for n in range(topic, 80, len(TOPICS))]
        responses = [
            post_json(cold_start_client, "/recommendations", body | {"user_id": user_id})
            for user_id in user_ids
        ]
        entries = [response["items"][0] for response in responses]
        scores = [[np.log(entry["score"]), entry["predicted_rating"]] for entry in entries]
        return np.mean(scores, axis=0)

    assert np.all(compute_mean_scores(0) > compute_mean_scores(1))


def test_cold_item_appears_in_similar_list_of_warm_item(cold_start_client):
    assert "by-title" in fetch_item_ids(
        cold_start_client, "/items/crime-6/similar", max_ratings=0, n=2
    )


def test_sequel_ranks_first_with_accurate_explanation(cold_start_client):
    def get_positive_users(item_id):
        return {
            row["user_id"] for row in RATINGS if row["item_id"] == item_id and row["rating"] >= 3
        }

    for number in range(0, ITEMS_PER_TOPIC, 2):
        first, *others = get_json(cold_start_client, f"/items/space-{number}/similar")["items"]
        explanation = first["explanation"]
        assert first["item_id"] == f"space-{number + 1}"
        assert explanation["people"] == len(
            get_positive_users(f"space-{number}") & get_positive_users(first["item_id"])
        )
        top_reason = explanation["attributes"][0]
        assert (top_reason["name"], top_reason["value"]) == ("title", f"ecaps{number // 2}x")
        assert_no_noise_reasons(others)


def test_noise_attributes_are_not_reasons(cold_start_client):
    for user in ("v0", "v1", "v2"):
        assert_no_noise_reasons(get_recommendations(cold_start_client, user, explain=True)["items"])


@pytest.mark.parametrize("by", ["blend", "coupling", "factors", "ratings"])
@pytest.mark.parametrize("item_id", FEATURELESS_ITEMS)
def test_item_without_usable_features_falls_back_to_popular(cold_start_client, item_id, by):
    response = get_json(cold_start_client, f"/items/{item_id}/similar", by=by, n=200)
    assert response["strategy"] == "fallback_popular"
    popular_ids = fetch_item_ids(cold_start_client, "/popular", n=200)
    popular_ids.remove(item_id)
    assert get_item_ids(response) == popular_ids


def test_few_agreeing_raters_give_low_similarity(cold_start_client):
    entries = get_json(cold_start_client, "/items/crime-0/similar", by="ratings", n=64)["items"]
    obscure = next(entry for entry in entries if entry["item_id"] == "obscure")
    assert obscure["score"] < 0.1 < entries[0]["score"]
    assert obscure["explanation"]["people"] == 6
    assert obscure["explanation"]["reasons"] == [{"kind": "rated_alike", "share": 1}]
    assert not obscure["explanation"]["attributes"]


def test_similar_by_ratings_uses_events_without_ratings(new_database):
    positive_ratings = [row for row in RATINGS[:1500] if row["rating"] > 3]
    with open_client(url := new_database("sqlite")) as client:
        post_json(client, "/ratings", [row | {"rating": None} for row in positive_ratings])
    train_in_process(url)
    with open_client(url) as client:
        response = get_json(client, "/items/crime-0/similar", by="ratings", n=1)
    assert (response["strategy"], get_item_ids(response)) == ("similar_ratings", ["crime-1"])


@pytest.mark.parametrize(("region", "topic"), [*enumerate(TOPICS)])
def test_cold_user_gets_items_rated_high_by_users_with_same_attributes(
    cold_start_client, region, topic
):
    post_json(cold_start_client, "/users", {"id": topic, "attributes": {"region": region}})
    response = get_recommendations(cold_start_client, topic, n=5, explain=True)
    assert get_topics(response) == {topic}
    assert min(entry["predicted_rating"] for entry in response["items"]) > 4
    reasons = response["items"][0]["explanation"]["reasons"]
    assert "people_like_you" in [reason["kind"] for reason in reasons]
