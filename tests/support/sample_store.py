"""A small sample store, and helpers that request data from the service.

Items and users belong to one of two groups, `space` and `love`. Each user rates their own group's
items high and the other group's low. The item `lucky` has one top rating, and `proven` has 100
ratings near the top.
"""

import random
from urllib.parse import quote

from tests.support.service import assert_ok

GENRES_BY_GROUP = {"space": ["SciFi", "Action", "Thriller"], "love": ["Romance", "Comedy", "Drama"]}
ITEMS_PER_GROUP = 50
USERS_PER_GROUP = 110


def make_rating(user_id, item_id, value, **fields):
    return {"user_id": user_id, "item_id": item_id, "rating": value, **fields}


def _generate_items(rng):
    for group, (main_genre, *other_genres) in GENRES_BY_GROUP.items():
        for number in range(ITEMS_PER_GROUP):
            genres = [main_genre, rng.choice(other_genres)]
            attributes = {"genre": genres, "year": rng.randrange(1970, 2020)}
            if number % 10:
                attributes["director"] = f"{group} director {number % 4}"
            item_id, title = f"{group}-{number}", f"{group} {number}"
            yield {"id": item_id, "title": title, "attributes": attributes}
    for item_id in ("lucky", "proven"):
        yield {"id": item_id, "title": item_id, "attributes": {"genre": ["SciFi"], "year": 2000}}


def _generate_ratings(rng):
    for group, other_group in (("space", "love"), ("love", "space")):
        for user_number in range(USERS_PER_GROUP):
            user_id = f"{group}-fan-{user_number}"
            for item_group, count, values in ((group, 20, (4, 5, 5)), (other_group, 6, (1, 1, 2))):
                for number in rng.sample(range(ITEMS_PER_GROUP), count):
                    yield make_rating(user_id, f"{item_group}-{number}", rng.choice(values))
    yield make_rating("space-fan-100", "lucky", 5)
    yield from (make_rating(f"space-fan-{number}", "proven", 4.8) for number in range(100))


ITEMS = list(_generate_items(random.Random(0)))
RATINGS = list(_generate_ratings(random.Random(1)))
ATTRIBUTES = {item["id"]: item["attributes"] for item in ITEMS}
SPACE_USER, LOVE_USER = "space-fan-105", "love-fan-0"
SPACE_USER_RATINGS = {
    row["item_id"]: row["rating"] for row in RATINGS if row["user_id"] == SPACE_USER
}
FULL_LIST_LENGTH = 1000  # an `n` that exceeds the catalogue's size

# List routes that take their controls from the query string.
LIST_PATHS = [
    f"/users/{SPACE_USER}/recommendations",
    "/users/stranger/recommendations",
    "/items/space-1/similar",
    "/popular",
    "/trending",
]


def populate_store(client):
    post_json(client, "/items", ITEMS)
    post_json(client, "/ratings", RATINGS)


def encode_path_segment(identifier):
    """Percent-encode an id. Dots are encoded too, or a client would resolve the id `..`."""
    return quote(identifier, safe="").replace(".", "%2E")


def get_json(client, path, **query):
    return assert_ok(client.get(path, params=query))


def post_json(client, path, body):
    return assert_ok(client.post(path, json=body))


def fetch_item_ids(client, path, **query):
    """Request a list, and return its item ids."""
    return get_item_ids(get_json(client, path, **query))


def get_recommendations(client, user_id=SPACE_USER, **query):
    return get_json(client, f"/users/{encode_path_segment(user_id)}/recommendations", **query)


def get_prediction(client, user_id, item_id):
    user, item = encode_path_segment(user_id), encode_path_segment(item_id)
    return get_json(client, f"/users/{user}/predictions/{item}")


def get_item_ids(item_list):
    return [entry["item_id"] for entry in item_list["items"]]


def get_scores(item_list):
    return {entry["item_id"]: entry["score"] for entry in item_list["items"]}


def compute_group_share(group, item_list):
    """Return the fraction of a list's entries that belong to `group`."""
    return sum(group in item_id for item_id in get_item_ids(item_list)) / len(item_list["items"])


def assert_problem(response, status):
    """Assert that the response is a problem document with this status, and return its `detail`."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    document = response.json()
    assert document["status"] == status
    assert document["request_id"] == response.headers["x-request-id"]
    return document["detail"]
