"""Scenarios: saved controls, variant assignment, and attribution of events to lists."""

import random
import time
from collections import Counter

import pytest

from app.io.exporting.exporter import export_store
from app.io.importing.importer import import_path
from app.io.options import ReadOptions
from tests.support.processes import wait_until
from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    SPACE_USER,
    assert_problem,
    get_item_ids,
    get_json,
    get_recommendations,
    post_json,
)
from tests.support.service import assert_ok, open_client, open_store

EVEN_VARIANTS = {"a": {"share": 0.5}, "b": {"share": 0.5, "list": "popular"}}
SPACE_FILTER = {"genre": {"in": ["SciFi"]}}


def save_scenario(client, variants, name="home"):
    return assert_ok(client.put(f"/admin/scenarios/{name}", json={"variants": variants}))


def get_scenario_list(client, user_id, **query):
    return get_recommendations(client, user_id, scenario="home", **query)


def get_results(client, **query):
    return get_json(client, "/admin/scenarios/home/results", **query)["variants"]


def make_event(user_id, response, event_type="click", position=0, **fields):
    item_id = response["items"][position]["item_id"]
    return {
        "user_id": user_id,
        "item_id": item_id,
        "type": event_type,
        "list_id": response["list_id"],
    } | fields


def test_scenario_round_trips(client):
    variant = {
        "share": 3,
        "list": "trending",
        "days": 2,
        "filter": {"genre": {"in": ["a", 1, True], "not_in": []}, "ends": {"gte": "now", "lt": 9}},
        "max_per": ["a:b:2"],
        "boost": [{"filter": SPACE_FILTER, "by": 2}],
        "pin": [{"item_id": "x", "position": 1}],
    }
    saved = save_scenario(client, {"z": variant, "a": {}})
    assert list(saved["variants"].items()) == [("z", variant), ("a", {"share": 1})]
    assert save_scenario(client, saved["variants"]) == saved
    assert get_json(client, "/admin/scenarios/home") == saved
    assert get_json(client, "/admin/scenarios") == {"items": [saved]}
    assert_ok(client.delete("/admin/scenarios/home"))
    for path in (
        "/admin/scenarios/home",
        "/admin/scenarios/home/results",
        "/popular?scenario=home",
    ):
        assert "'home'" in assert_problem(client.get(path), 404)
    assert_problem(client.delete("/admin/scenarios/home"), 404)


@pytest.mark.parametrize(
    ("variants", "expected_detail"),
    [
        ({}, "body.variants"),
        ({"a": {"share": 0}}, "share above 0"),
        ({"a": {"share": -1}}, "body.variants.a.share"),
        ({"a": {"list": "best"}}, "body.variants.a.list"),
        ({"a": {"user_id": "u"}}, "body.variants.a.user_id"),
        ({"a": {"filter": {"year": {"over": 1}}}}, "body.variants.a.filter.year.over"),
        ({"b": {}, "1": {}}, "digits alone"),
        ({name: {} for name in "abcdefghijk"}, "at most 10"),
    ],
)
def test_invalid_scenario_is_not_saved(rejecting_client, variants, expected_detail):
    assert expected_detail in assert_problem(
        rejecting_client.put("/admin/scenarios/x", json={"variants": variants}), 422
    )
    assert get_json(rejecting_client, "/admin/scenarios") == {"items": []}


def test_variant_matches_direct_request_and_preview(trained_client):
    controls = {
        "n": 5,
        "filter": SPACE_FILTER,
        "diversity": 0.4,
        "max_per": "director:1",
        "explain": True,
    }
    controls["pin"] = [{"item_id": "lucky", "position": 2}]
    routes = {
        None: "/items/space-1/together",
        "recommendations": "/recommendations",
        "again": f"/users/{SPACE_USER}/again",
        "popular": "/popular",
        "trending": "/trending",
        "similar": "/items/space-1/similar",
    }
    for kind, route in routes.items():
        save_scenario(trained_client, {"only": controls | {"list": kind}})
        response = get_json(
            trained_client, "/items/space-1/together", scenario="home", user_id=SPACE_USER
        )
        body = (
            controls
            | {"exclude": ["space-1"]}
            | ({} if kind == "again" else {"user_id": SPACE_USER})
        )
        direct = post_json(trained_client, route, body)
        preview_body = {"variant": controls | {"list": kind or "together"}, "items": ["space-1"]}
        preview = post_json(
            trained_client, "/admin/preview", preview_body | {"user_id": SPACE_USER}
        )
        assert response["items"] == direct["items"] == preview["items"] != []
        assert (response["variant"], direct["variant"]) == ("only", None)
        assert get_results(trained_client)["only"]["lists"] == 1
    assert "needs an item" in assert_problem(trained_client.get("/popular?scenario=home"), 422)


def test_request_can_narrow_but_not_widen_scenario(trained_client):
    allowed = [f"space-{number}" for number in range(20)] + ["love-1"]
    saved = {"filter": SPACE_FILTER, "candidates": allowed, "exclude": ["space-0"], "n": 3}
    save_scenario(trained_client, {"only": saved | {"max_ratings": 10_000}})

    def post_list(**body):
        return set(
            get_item_ids(post_json(trained_client, "/popular", {"scenario": "home", **body}))
        )

    eligible_ids = set(allowed[1:20])
    assert len(post_list()) == 3
    widening_controls = [
        {"filter": {}, "exclude": [], "candidates": None, "max_ratings": None},
        {"filter": {"genre": {"in": ["SciFi", "Romance"]}}, "candidates": list(ATTRIBUTES)},
        {
            "pin": [
                {"item_id": item_id, "position": 1} for item_id in ("love-1", "space-0", "space-30")
            ]
        },
    ]
    for controls in widening_controls:
        assert post_list(n=FULL_LIST_LENGTH, **controls) == eligible_ids
    recent = {item_id for item_id in eligible_ids if ATTRIBUTES[item_id]["year"] > 1990}
    assert post_list(n=FULL_LIST_LENGTH, filter={"year": {"gt": 1990}}) == recent < eligible_ids
    assert post_list(filter={"genre": {"in": ["Romance"]}}) == set()


def test_replicas_assign_same_variants_and_see_changes_immediately(trained_client, trained_url):
    variants = {"off": {"share": 0}, "a": {"share": 70}, "b": {"share": 30, "n": 2}}
    users = [f"user-{number}" for number in range(300)]
    with open_client(trained_url) as replica:
        save_scenario(trained_client, variants)
        assigned = [get_scenario_list(trained_client, user_id)["variant"] for user_id in users]
        assert Counter(assigned).keys() == {"a", "b"}
        assert 65 < assigned.count("b") < 115
        assert get_json(replica, "/popular", scenario="home")["variant"] == "a"

        save_scenario(trained_client, variants | {"b": {"share": 30, "n": 4}})
        responses = [get_scenario_list(replica, user_id) for user_id in users[:60]]
        assert [response["variant"] for response in responses] == assigned[:60]
        lengths = {len(response["items"]) for response in responses if response["variant"] == "b"}
        assert lengths == {4}
        wait_until(
            lambda: sum(variant["lists"] for variant in get_results(trained_client).values()) == 60
        )


def test_events_are_attributed_by_list_id(trained_client):
    save_scenario(trained_client, {"only": {}})
    first, second, _ = (get_scenario_list(trained_client, "ana") for _ in range(3))
    bo = get_scenario_list(trained_client, "bo")
    anonymous = get_json(trained_client, "/popular", scenario="home")
    no_scenario = get_recommendations(trained_client, "ana")
    assert (
        len({response["list_id"] for response in (first, second, bo, anonymous, no_scenario)}) == 5
    )
    events = [
        make_event("ana", first, id="once"),
        make_event("ana", first, position=1),
        make_event("ana", first, "purchase", value=20.5),
        make_event("ana", second, "purchase", position=2, value=4),
        make_event("cy", anonymous),
        make_event("ana", no_scenario, position=3),
        make_event("bo", bo) | {"list_id": bo["list_id"][:9] + "made up"},
    ]
    post_json(trained_client, "/events", events)
    post_json(trained_client, "/events", events[0])

    only = get_results(trained_client)["only"]
    attributed = {"click": {"count": 3, "value": 0}, "purchase": {"count": 2, "value": 24.5}}
    expected = {"lists": 5, "users": 2, "clicks": 3, "click_through": 0.6, "events": attributed}
    assert only.items() >= (expected | {"anonymous_lists": 1, "verdict": "control"}).items()
    assert only["per_user"]["click_through"] == pytest.approx((2 / 3 + 0) / 2)
    assert [day.items() >= expected.items() for day in only["days"]] == [True]


def test_simulated_lift_is_detected_and_change_starts_new_comparison(trained_client):
    save_scenario(trained_client, EVEN_VARIANTS)
    rng, events = random.Random(0), []
    for number in range(200):
        if number == 40:
            early = get_results(trained_client)["b"]
            assert (early["verdict"], early["lift"]) == ("too_early", None)
            assert "too early to tell" in early["summary"]
        response = get_scenario_list(trained_client, f"user-{number}")
        if rng.random() < {"a": 0.25, "b": 0.75}[response["variant"]]:
            events.append(make_event(f"user-{number}", response))
    post_json(trained_client, "/events", events[1:])
    results = get_results(trained_client)
    assert results["b"]["verdict"] == "better"
    assert 0 < results["b"]["lift"]["low"] < 2 < results["b"]["lift"]["high"]
    ratio = results["b"]["click_through"] / results["a"]["click_through"]
    assert results["b"]["lift"]["estimate"] == pytest.approx(ratio - 1)

    assert save_scenario(trained_client, EVEN_VARIANTS)["comparison"] == 1
    assert get_results(trained_client) == results
    assert save_scenario(trained_client, EVEN_VARIANTS | {"c": {"share": 1}})["comparison"] == 2
    post_json(trained_client, "/events", events[0])
    current, previous = get_results(trained_client), get_results(trained_client, comparison=1)
    assert {(variant["lists"], variant["clicks"]) for variant in current.values()} == {(0, 0)}
    assert sum(variant["clicks"] for variant in previous.values()) == len(events)


def test_deleted_user_is_removed_from_results_and_queued_impressions(trained_client, trained_url):
    save_scenario(trained_client, {"only": {}})
    for user_ids in ([SPACE_USER, "ana"], ["guest"]):
        events = [make_event(user, get_scenario_list(trained_client, user)) for user in user_ids]
        post_json(trained_client, "/events", events)
    assert get_results(trained_client)["only"]["users"] == 3
    post_json(trained_client, f"/users/{SPACE_USER}/merge", {"from": "guest"})
    assert (
        get_results(trained_client)["only"].items() >= {"users": 2, "lists": 3, "clicks": 3}.items()
    )

    list_id = get_scenario_list(trained_client, SPACE_USER)["list_id"]
    queued = list_id.partition("x")[0], SPACE_USER, time.monotonic()
    assert_ok(trained_client.delete(f"/users/{SPACE_USER}"))
    with open_store(trained_url) as store:
        store.served_lists.add_many([queued])
    assert (
        get_results(trained_client)["only"].items() >= {"users": 1, "lists": 1, "clicks": 1}.items()
    )

    get_scenario_list(trained_client, "only-looked")
    assert get_results(trained_client)["only"]["users"] == 2
    assert_ok(trained_client.delete("/users/only-looked"))
    get_scenario_list(trained_client, SPACE_USER)  # a deleted user who returns is counted again
    assert get_results(trained_client)["only"].items() >= {"users": 2, "lists": 2}.items()


def test_impressions_are_flushed_on_shutdown_and_do_not_change_stats(trained_url):
    with open_client(trained_url) as client:
        save_scenario(client, {"only": {}})
        before = get_json(client, "/admin/stats")
        get_scenario_list(client, "ana")
    with open_client(trained_url) as client:
        assert get_results(client)["only"]["lists"] == 1
        assert get_json(client, "/admin/stats") == before


def test_export_includes_scenarios(trained_client, trained_url, new_database, tmp_path):
    saved = save_scenario(
        trained_client, {"z": {"filter": SPACE_FILTER, "boost": [{"filter": {}, "by": 2}]}, "a": {}}
    )
    with open_store(trained_url) as store:
        export_store(store, tmp_path / "out")
    url = new_database("sqlite")
    with open_store(url) as store:
        import_path(store, tmp_path / "out", ReadOptions(), max_bytes=2**24)
    with open_client(url) as restored:
        variants = get_json(restored, "/admin/scenarios/home")["variants"]
        assert list(variants.items()) == list(saved["variants"].items())
        for user_id in "abcdefghij":
            assert (
                get_scenario_list(restored, user_id)["variant"]
                == get_scenario_list(trained_client, user_id)["variant"]
            )
