"""The contents of a release's fixture database. Add each new kind of stored data here."""

import asyncio
from random import Random

from app.api.server.token_signer import Claims, TokenSigner
from app.demo import generate_films_and_ratings
from app.model.data import HOUR, Scale
from app.storage import ReportedList
from tests.support.rows import write_events, write_ratings
from tests.support.service import assert_ok

USER_ID = "日本/007"
GUEST_ID = "merged guest"
DELETED_USER_ID = "deleted user"
TIMESTAMP = 1_700_000_000_000_001
TOKEN_TTL_SECONDS = 50 * 365 * 86_400
SCENARIO = {
    "variants": {"plain": {"share": 0.5}, "popular": {"share": 0.5, "list": "popular"}},
    "goal": "revenue_per_user",
    "control": "popular",
    "public": True,
}


def populate_store(store):
    """Write the records that a model is trained on, and return the id of the deleted item."""
    films, ratings = generate_films_and_ratings(80)
    films = [film | {"embedding": [n % 3, n % 5 / 4]} for n, film in enumerate(films[:40])]
    ids = [film["id"] for film in films]
    store.scale.set_scale(Scale(0.5, 5))
    store.items.upsert_many(films)
    store.items.upsert_many(
        [{"id": form, "parent_id": ids[10], "attributes": {"form": form}} for form in ("dvd", "4k")]
    )
    columns = ratings.user_ids, ratings.item_ids, ratings.ratings, ratings.times
    rows = [(user, item, *rest) for user, item, *rest in zip(*columns, strict=True) if item in ids]
    write_ratings(store, rows)
    rated = [(USER_ID, ids[0], 0.5, TIMESTAMP), (USER_ID, ids[1], 4.1), (USER_ID, ids[2], None)]
    write_ratings(store, rated, stamp_undated=False)
    write_events(store, [(user, item, "view", None, time) for user, item, _, time in rows[::2]])
    write_user_events(store, ids)
    write_impressions(store, sorted({row[0] for row in rows}), ids[5:], int(ratings.times.max()))
    user_id, item_id, *_ = rows[0]
    store.ratings.delete_pair(user_id, item_id)
    profile = {"id": USER_ID, "attributes": {"age": 30}, "interests": {"genre": ["Drama"]}}
    store.users.upsert_many([{"id": "no ratings"}, {"id": DELETED_USER_ID}, profile])
    store.users.delete_by_id(DELETED_USER_ID)
    store.items.patch_many([{"id": ids[3], "hidden": True}])
    store.items.delete_by_id(ids[4])
    store.imports.create_record("upload-1", ["orders.csv"])
    store.imports.update_record("upload-1", "succeeded", {"events": 2}, {"events": 2})
    return ids[4]


def write_user_events(store, ids):
    """Give USER_ID events of every role, with a variant and with an item that is never posted."""
    changes = {"share": {"weight": 2.5}, "view": {"weight": 0.5}, "redeem": {"role": "conversion"}}
    store.event_types.upsert_many(changes)
    plays = [(USER_ID, ids[5 + n % 3], "play", n, TIMESTAMP + n) for n in range(1, 300)]
    pairs = [
        (ids[11], "cart"),
        (ids[11], "remove_from_cart"),
        (ids[12], "thumbs_down"),
        ("4k", "redeem"),
        ("unposted", "view"),
    ]
    others = [(USER_ID, *pair, None, TIMESTAMP + n) for n, pair in enumerate(pairs)]
    write_events(store, plays + others)
    events = [(USER_ID, ids[8], "purchase", 2, TIMESTAMP, "order 1"), (USER_ID, ids[9], "share")]
    write_events(store, events, stamp_undated=False)


def write_impressions(store, user_ids, item_ids, end_time):
    """Write enough lists and clicks for a click model, and one list of each other kind."""
    rng, lists, clicks = Random(0), [], []
    for number in range(400):
        user_id, shown_ids = rng.choice(user_ids), rng.sample(item_ids, 5)
        time, list_id = end_time - (number + 1) * HOUR, f"list-{number}" if number % 2 else None
        lists.append(ReportedList(user_id, shown_ids, list_id, time, None))
        if rng.random() < 0.4:
            [item_id] = rng.choices(shown_ids, [5, 4, 3, 2, 1])
            clicks.append((user_id, item_id, "click", None, time + 1_000_000, None, list_id))
    lists.append(ReportedList(None, ["dvd", item_ids[0]], None, end_time, [3, 7]))
    store.shown_lists.write_batch(lists)
    write_events(store, [*clicks, (USER_ID, item_ids[8], "impression", None, end_time)])


def run_experiment(client):
    """A guest gets a scenario's list, clicks, signs in as USER_ID, and buys."""
    assert_ok(client.put("/admin/default-filter", json={"country": {"not_in": ["Korea"]}}))
    assert_ok(client.put("/admin/scenarios/home", json=SCENARIO))
    query = {"scenario": "home"}
    shown = assert_ok(client.get(f"/users/{GUEST_ID}/recommendations", params=query))
    event = {"user_id": GUEST_ID, "item_id": shown["items"][0]["item_id"]}
    assert_ok(client.post("/events", json=event | {"type": "click", "list_id": shown["list_id"]}))
    assert_ok(client.post("/segment/v1/alias", json={"userId": USER_ID, "previousId": GUEST_ID}))
    assert_ok(client.post("/events", json=event | {"type": "purchase", "revenue": 12.5}))


def sign_lasting_token(store):
    """Return a token of USER_ID that outlasts the fixture."""
    signer = TokenSigner(store.token_secrets, TOKEN_TTL_SECONDS)
    return asyncio.run(signer.sign_token(Claims(USER_ID, is_guest=False)))[0]
