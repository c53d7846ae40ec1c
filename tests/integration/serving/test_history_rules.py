"""Event roles decide which history items each list contains, for stored users and guests."""

import csv
import time

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    assert_problem,
    fetch_item_ids,
    get_item_ids,
    get_json,
    make_rating,
    populate_store,
    post_json,
)
from tests.support.service import assert_ok, open_client

HOUR, DAY = 3600, 86_400
# For each item, the user's events as (type, age in seconds).
EVENTS_BY_ITEM = {
    "space-2": [("view", 60)],
    "space-3": [("view", 2 * HOUR), ("add_to_cart", HOUR + 60)],
    "space-4": [("purchase", 40 * DAY)],
    "space-5": [("Order Completed", DAY)],
    "space-6": [("like", DAY)],
    "space-7": [("thumbs_down", DAY)],
    "space-8": [("purchase", 3 * DAY), ("Order Refunded", 2 * DAY)],
    "space-9": [("not_interested", 3 * DAY), ("purchase", 2 * DAY)],
    "space-10": [("impression", 60)],
    "space-11": [("like", 2 * DAY), ("unlike", DAY)],
    "space-12": [("purchase", 3 * DAY)],
    "space-14": [("purchase", 3 * DAY), ("return", 2 * DAY), ("view", DAY)],
    "space-15": [("purchase", DAY), ("return", DAY)],
}
RATINGS_BY_ITEM = {"space-12": 1, "space-13": 5, "space-15": 4}
LIST_PATHS = [
    "/recommendations",
    "/popular",
    "/trending",
    "/items/space-1/similar",
    "/items/space-1/together",
]


def make_ids(*numbers):
    return {f"space-{number}" for number in numbers}


HISTORY_IDS = make_ids(*range(2, 16))
ELIGIBLE_IDS = make_ids(2, 3, 10, 11)
REJECTED_IDS = make_ids(7, 8, 15)


def build_guest_fields():
    now = int(time.time())
    return {
        "events": [
            {"item_id": item_id, "type": event_type, "timestamp": now - age}
            for item_id, events in EVENTS_BY_ITEM.items()
            for event_type, age in events
        ],
        "ratings": [{"item_id": key, "rating": value} for key, value in RATINGS_BY_ITEM.items()],
    }


def store_history(client):
    for name, rows in build_guest_fields().items():
        post_json(client, f"/{name}", [row | {"user_id": "shopper"} for row in rows])


@pytest.fixture(scope="module", params=["with_model", "without_model"])
def shop_url(request, copy_trained_database, new_database, backend):
    has_model = request.param == "with_model"
    url = copy_trained_database() if has_model else new_database(backend)
    with open_client(url) as client:
        if not has_model:
            populate_store(client)
        store_history(client)
    return url


@pytest.fixture(scope="module")
def shop(shop_url):
    with open_client(shop_url) as client:
        yield client


@pytest.fixture(params=["stored", "guest"])
def user_fields(request):
    return {"user_id": "shopper"} if request.param == "stored" else build_guest_fields()


def fetch_history_ids(client, path="/recommendations", **body):
    response = post_json(client, path, body | {"n": FULL_LIST_LENGTH})
    return HISTORY_IDS.intersection(get_item_ids(response))


@pytest.mark.parametrize("path", LIST_PATHS)
def test_lists_exclude_by_role(shop, user_fields, path):
    assert fetch_history_ids(shop, path, **user_fields) == ELIGIBLE_IDS
    with_rated = fetch_history_ids(shop, path, include_rated=True, **user_fields)
    assert with_rated == HISTORY_IDS - REJECTED_IDS


def test_pins_candidates_and_shortfall_follow_roles(shop, user_fields):
    body = user_fields | {"candidates": sorted(HISTORY_IDS), "n": 20}
    body["pin"] = [{"item_id": "space-7", "position": 1}, {"item_id": "space-2", "position": 2}]
    other_count = len(ATTRIBUTES) - len(HISTORY_IDS)
    for include_rated, expected in ((False, {"negative": 5, "seen": 5}), (True, {"negative": 3})):
        response = post_json(shop, "/recommendations", body | {"include_rated": include_rated})
        assert response["unplaced_pins"] == ["space-7"]
        assert get_item_ids(response)[1] == "space-2"
        assert response["short"]["left_out"] == {"candidates": other_count} | expected


def test_reranking_returns_every_browsed_candidate(shop):
    candidates = [f"love-{number}" for number in range(23)]
    events = [{"item_id": item_id, "type": "view"} for item_id in candidates[:14]]
    body = {"candidates": candidates, "events": events, "n": 23}
    assert set(get_item_ids(post_json(shop, "/recommendations", body))) == set(candidates)


def test_guest_types_need_not_be_stored(shop):
    types = {"love-1": "Product Viewed", "love-2": "downvoted", "love-3": "promo_shown"}
    events = [{"item_id": item_id, "type": name} for item_id, name in types.items()]
    events.append({"item_id": "space-6", "type": "remove_from_wishlist"})
    body = {"user_id": "shopper", "events": events, "candidates": [*types, "space-6"]}
    assert set(get_item_ids(post_json(shop, "/popular", body))) == {"love-1", "love-3", "space-6"}
    body["exclude_events"] = {"Product Viewed": "1m"}
    assert set(get_item_ids(post_json(shop, "/popular", body))) == {"love-3", "space-6"}


def test_views_exclude_until_store_has_conversions(client):
    views = [{"user_id": "reader", "item_id": item_id, "type": "view"} for item_id in "ab"]
    post_json(client, "/events", views)
    assert fetch_item_ids(client, "/users/reader/recommendations") == []
    assert set(fetch_item_ids(client, "/users/reader/again")) == {"a", "b"}
    post_json(client, "/events", {"user_id": "buyer", "item_id": "a", "type": "purchase"})
    assert fetch_item_ids(client, "/users/reader/recommendations") == ["a", "b"]
    assert fetch_item_ids(client, "/users/reader/again") == []


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        ({"exclude_events": {"view": "1h"}}, make_ids(3, 10, 11)),
        ({"exclude_events": {"browse": "forever"}}, make_ids(10, 11)),
        ({"exclude_events": {"view": "never", "browse": "forever"}}, make_ids(2, 10, 11)),
        ({"exclude_events": {"purchase": "30d", "like": "never"}}, ELIGIBLE_IDS | make_ids(4, 6)),
        ({"exclude_events": {"conversion": "12h"}}, ELIGIBLE_IDS | make_ids(4, 5)),
        ({"exclude_events": {"negative": "1h"}}, ELIGIBLE_IDS | make_ids(7)),
        ({"exclude_events": {"impression": "forever"}}, ELIGIBLE_IDS),
        (
            {"exclude_events": {"conversion": "1w"}, "include_rated": True},
            ELIGIBLE_IDS | make_ids(4, 6, 13),
        ),
    ],
)
def test_exclude_events_overrides_defaults(shop, user_fields, controls, expected):
    assert fetch_history_ids(shop, **user_fields, **controls) == expected


def test_exclude_events_in_query_and_scenario(shop):
    def fetch_ids(**query):
        path = "/users/shopper/recommendations"
        return HISTORY_IDS.intersection(fetch_item_ids(shop, path, n=FULL_LIST_LENGTH, **query))

    expected = make_ids(3, 6, 10, 11)
    assert fetch_ids(exclude_events=["view:1h", "like:never"]) == expected
    assert fetch_ids(exclude_events='{"view": "1h", "like": "never"}') == expected
    variant = {"exclude_events": {"view": "forever", "like": "never"}}
    assert_ok(shop.put("/admin/scenarios/home", json={"variants": {"only": variant}}))
    assert get_json(shop, "/admin/scenarios/home")["variants"]["only"] == {"share": 1} | variant
    assert fetch_ids(scenario="home") == make_ids(6, 10, 11)
    assert fetch_ids(scenario="home", exclude_events="view:1h") == expected


def test_exclude_events_in_recommend_command(shop_url, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # the command sets a SIGTERM handler

    def run_command(*options):
        arguments = ["recommend", str(tmp_path / "lists.csv"), "--workers", "1", *options]
        return CliRunner().invoke(cli, arguments, env={"CIMF_DATABASE_URL": shop_url})

    candidates = [f"--candidates={item_id}" for item_id in make_ids(2, 3, 6)]
    exclusions = [f"--exclude-events={text}" for text in ("view:1h", "like:never", "veiw:1h")]
    result = run_command(*candidates, *exclusions)
    assert result.exit_code == 0, result.output
    assert "No event type or role has the name 'veiw'" in result.output
    rows = csv.DictReader((tmp_path / "lists.csv").read_text().splitlines())
    assert {row["item_id"] for row in rows if row["user_id"] == "shopper"} == make_ids(3, 6)
    result = run_command("--exclude-events", "view:soon")
    assert result.exit_code == 2 and "--exclude-events" in result.output


@pytest.mark.parametrize("period", ["soon", "1", "-1h", "1.5h", "1y", "1h\n1h", "", 3600, None])
def test_invalid_period_is_rejected(rejecting_client, period):
    for response in (
        rejecting_client.post("/popular", json={"exclude_events": {"view": period}}),
        rejecting_client.get("/popular", params={"exclude_events": f"view:{period}"}),
    ):
        detail = assert_problem(response, 422)
        assert "exclude_events.view" in detail and "`forever`" in detail


def test_missing_period_and_unknown_type_are_reported(rejecting_client):
    response = rejecting_client.get("/popular?exclude_events=view")
    assert "`view:1h`" in assert_problem(response, 422)
    response = get_json(rejecting_client, "/popular", exclude_events=["veiw:1h", "browse:1h"])
    assert response["unknown_event_types"] == ["veiw"]


def test_again_lists_consumed_and_well_rated_items(shop):
    assert fetch_history_ids(shop, "/users/shopper/again") == make_ids(4, 5, 6, 9, 13)
    as_guest = fetch_history_ids(shop, "/users/stranger/again", **build_guest_fields())
    assert as_guest == make_ids(4, 5, 6, 9, 13)
    not_recent = fetch_item_ids(shop, "/users/shopper/again", exclude_events="conversion:1w")
    assert set(not_recent) == make_ids(4, 6, 13)


def test_only_conversions_are_explained_as_bought(shop):
    ids_by_kind = {"bought_before": set(), "seen_before": set()}
    for path in ("/users/shopper/again", "/users/shopper/recommendations"):
        for entry in get_json(shop, path, n=FULL_LIST_LENGTH, explain=True)["items"]:
            for reason in entry["explanation"]["reasons"]:
                ids_by_kind.get(reason["kind"], set()).add(entry["item_id"])
    assert set() < ids_by_kind["bought_before"] <= make_ids(4, 5, 9)
    assert set() < ids_by_kind["seen_before"] <= make_ids(2, 3, 6, 13)


def test_rating_scale_sets_upper_half_for_again(client):
    assert_ok(client.put("/admin/scale", json={"min": 0, "max": 10}))
    post_json(client, "/ratings", [make_rating("u", f"i{value}", value) for value in (0, 4, 5, 9)])
    assert set(fetch_item_ids(client, "/users/u/again")) == {"i5", "i9"}
