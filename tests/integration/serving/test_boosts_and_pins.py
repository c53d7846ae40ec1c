"""Boosts and pins on every kind of list, and the diagnostics in a list response."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.serving.reranking import caps, diversity
from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    SPACE_USER,
    SPACE_USER_RATINGS,
    assert_problem,
    get_item_ids,
    get_json,
    post_json,
)
from tests.support.service import assert_ok

BODY_BY_PATH = {
    "/recommendations": {"user_id": SPACE_USER},
    "/popular": {},
    "/trending": {},
    "/items/space-1/similar": {},
    "/items/space-1/together": {},
    "/together": {"items": ["space-1", "space-2"]},
    f"/users/{SPACE_USER}/again": {},
}
UNSEEN_IDS = [item_id for item_id in ATTRIBUTES if item_id not in SPACE_USER_RATINGS]
RECENT_FILTER = {"year": {"gte": 2005}}


def post_list(client, path="/recommendations", **body):
    return post_json(client, path, BODY_BY_PATH[path] | body)


def make_pins(**positions):
    return [
        {"item_id": name.replace("_", "-"), "position": position}
        for name, position in positions.items()
    ]


@pytest.fixture(params=["trained", "untrained"])
def sample_client(request, read_only_client, untrained_client):
    return read_only_client if request.param == "trained" else untrained_client


@pytest.mark.parametrize("path", BODY_BY_PATH)
def test_boost_moves_and_labels_only_matching_items(sample_client, path):
    def get_recent_positions(response):
        return [
            position
            for position, item_id in enumerate(get_item_ids(response))
            if ATTRIBUTES[item_id]["year"] >= 2005
        ]

    def get_boosted_list(*factors):
        return post_list(
            sample_client,
            path,
            n=FULL_LIST_LENGTH,
            boost=[{"filter": RECENT_FILTER, "by": factor} for factor in factors],
        )

    baseline, promoted, demoted = get_boosted_list(), get_boosted_list(4), get_boosted_list(0.25)
    assert (
        sum(get_recent_positions(promoted))
        < sum(get_recent_positions(baseline))
        < sum(get_recent_positions(demoted))
    )
    assert (
        sorted(get_item_ids(promoted))
        == sorted(get_item_ids(baseline))
        == sorted(get_item_ids(demoted))
    )
    for position, entry in enumerate(promoted["items"]):
        expected = ("boost", 4) if position in get_recent_positions(promoted) else (None, None)
        assert (entry.get("rule"), entry.get("boost")) == expected
    others = [entry for entry in promoted["items"] if "rule" not in entry]
    assert [entry for entry in baseline["items"] if entry in others] == others != []
    assert get_boosted_list(2, 2)["items"] == promoted["items"]
    assert get_boosted_list(2, 0.5)["items"] == baseline["items"]


@pytest.mark.parametrize("path", BODY_BY_PATH)
def test_pin_takes_its_position_and_shifts_other_entries(sample_client, path):
    baseline = get_item_ids(post_list(sample_client, path, n=FULL_LIST_LENGTH))
    last, first = baseline[-1], baseline[0]
    pin = [{"item_id": last, "position": 2}, {"item_id": first, "position": 4}]
    response = post_list(sample_client, path, n=6, pin=pin, explain=True)
    assert get_item_ids(response) == [baseline[1], last, baseline[2], first, *baseline[3:5]]
    rules = [entry.get("rule") for entry in response["items"]]
    assert rules == [None, "pin", None, "pin", None, None]
    assert response["unplaced_pins"] == []


def test_colliding_and_out_of_range_pins_appear_once(read_only_client):
    pin = make_pins(love_1=2, love_2=2, love_3=3, love_4=900) + make_pins(love_1=1)
    candidates = [f"love-{number}" for number in range(1, 7)]
    item_ids = get_item_ids(post_list(read_only_client, "/popular", pin=pin, candidates=candidates))
    assert item_ids[1:4] == ["love-1", "love-2", "love-3"]
    assert (len(item_ids), item_ids[-1]) == (6, "love-4")
    response = post_list(
        read_only_client, "/popular", pin=make_pins(love_4=5), candidates=["love-4"]
    )
    assert get_item_ids(response) == ["love-4"]


def test_pins_and_boosts_do_not_override_exclusions(trained_client):
    hidden, excluded, *rest = (item for item in UNSEEN_IDS if item.startswith("space"))
    assert_ok(trained_client.patch(f"/items/{hidden}", json={"hidden": True}))
    rated, filtered = next(iter(SPACE_USER_RATINGS)), UNSEEN_IDS[-3]
    ineligible_ids = [hidden, excluded, rated, filtered, "no-such-item"]
    response = post_list(
        trained_client,
        n=FULL_LIST_LENGTH,
        filter={"genre": {"in": ["SciFi"]}},
        exclude=[excluded],
        pin=[{"item_id": item_id, "position": 1} for item_id in ineligible_ids],
        boost=[{"filter": {}, "by": 1000}],
    )
    assert sorted(get_item_ids(response)) == sorted([*rest, "lucky", "proven"])
    assert response["unplaced_pins"] == ineligible_ids
    assert response["unknown_items"] == ["no-such-item"]
    response = post_list(trained_client, "/together", pin=make_pins(space_2=1))
    assert response["unplaced_pins"] == ["space-2"]


@settings(max_examples=25)
@given(
    path=st.sampled_from(list(BODY_BY_PATH)),
    pinned=st.lists(st.tuples(st.sampled_from(list(ATTRIBUTES)), st.integers(1, 60)), max_size=6),
    by=st.sampled_from([0.1, 1, 3]),
    diversity_weight=st.sampled_from([0, 0.5, 1]),
    max_count=st.sampled_from([1, 4, 100]),
    page_size=st.integers(7, 30),
)
def test_combined_rules_give_consistent_pages(
    read_only_client, path, pinned, by, diversity_weight, max_count, page_size
):
    controls = {
        "pin": [{"item_id": item_id, "position": position} for item_id, position in pinned],
        "boost": [{"filter": RECENT_FILTER, "by": by}],
        "diversity": diversity_weight,
        "max_per": f"director:{max_count}",
        "filter": {"year": {"gt": 1975}},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diversity, "POOL_SIZE", 20)  # so that pages cross the end of the pool
        full_list = post_list(read_only_client, path, n=FULL_LIST_LENGTH, **controls)
        offsets = range(0, len(full_list["items"]) + 1, page_size)
        pages = [
            post_list(read_only_client, path, n=page_size, offset=offset, **controls)
            for offset in offsets
        ]
    assert [entry for page in pages for entry in page["items"]] == full_list["items"]
    scores = [entry["score"] for entry in full_list["items"]]
    assert scores == sorted(scores, reverse=True)
    assert len(set(get_item_ids(full_list))) == len(scores)
    items = [ATTRIBUTES[item_id] for item_id in get_item_ids(full_list)]
    assert all(item["year"] > 1975 for item in items)
    assert (
        max(Counter(item["director"] for item in items if "director" in item).values()) <= max_count
    )
    pinned_ids = {entry["item_id"] for entry in full_list["items"] if entry.get("rule") == "pin"}
    assert pinned_ids == {item_id for item_id, _ in pinned} - set(full_list["unplaced_pins"])
    short = pages[-1]["short"]
    assert min(short["left_out"].values()) > 0
    assert short["left_out"].get("offset", 0) == offsets[-1]


def test_similarity_is_unaffected_by_reranking(sample_client):
    path = "/items/space-1/similar"
    baseline = post_list(sample_client, path, n=FULL_LIST_LENGTH)["items"]
    similarities = {entry["item_id"]: entry["score"] for entry in baseline}
    pin = [{"item_id": baseline[-1]["item_id"], "position": 1}]
    for rule in (
        {},
        {"diversity": 0.8},
        {"boost": [{"filter": RECENT_FILTER, "by": 9}]},
        {"pin": pin},
    ):
        entries = post_list(sample_client, path, **rule)["items"]
        assert [entry["similarity"] for entry in entries] == [
            similarities[entry["item_id"]] for entry in entries
        ]
        assert any(entry["score"] != entry["similarity"] for entry in entries) == bool(rule)


def test_short_list_reports_omission_counts(trained_client, monkeypatch):
    monkeypatch.setattr(caps, "INITIAL_DEPTH", 5)  # so that caps take several rounds
    assert_ok(trained_client.patch("/items/lucky", json={"hidden": True}))
    assert post_list(trained_client)["short"] is None
    seen_count = sum(item_id.startswith("space") for item_id in SPACE_USER_RATINGS)
    controls = {"filter": {"genre": {"in": ["SciFi"]}}, "exclude": ["proven"]}
    response = post_list(trained_client, n=50, offset=2, **controls)
    left_out = {"hidden": 1, "filter": 50, "exclude": 1, "seen": seen_count, "offset": 2}
    assert response["short"] == {"items": 102, "left_out": left_out}

    capped = get_json(trained_client, "/popular", max_per="genre:1")
    assert capped["short"]["left_out"] == {"hidden": 1, "max_per": 101 - len(capped["items"])}
    again = get_json(trained_client, f"/users/{SPACE_USER}/again", n=100)
    assert again["short"]["left_out"] == {"hidden": 1, "unranked": 101 - len(again["items"])}
    capped = get_json(trained_client, f"/users/{SPACE_USER}/again", max_per="genre:1")
    assert capped["short"]["left_out"]["unranked"] == again["short"]["left_out"]["unranked"]


def test_empty_store_reports_no_omissions(client):
    response = get_json(client, "/popular", filter="genre:Drama")
    assert response["short"] == {"items": 0, "left_out": {}}


def test_response_reports_unknown_values(trained_client):
    def get_unknown_values(**body):
        return [
            tuple(value.values()) for value in post_list(trained_client, **body)["unknown_values"]
        ]

    conditions = {
        "genre": {"not_in": ["drama", "Drama", "Comedy ", "Polka"]},
        "year": {"in": ["2000"]},
    }
    expected = [
        ("genre", "drama", "Drama"),
        ("genre", "Comedy ", "Comedy"),
        ("genre", "Polka", None),
    ]
    assert get_unknown_values(filter=conditions) == expected
    assert get_unknown_values(boost=[{"filter": conditions, "by": 2}]) == expected
    for genre, count in (("Polka", 2), ("Waltz", 3)):
        assert_ok(trained_client.patch("/items/lucky", json={"attributes": {"genre": genre}}))
        assert get_unknown_values(filter=conditions) == expected[:count]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"boost": [{"filter": RECENT_FILTER, "by": 0}]}, "body.boost[0].by"),
        ({"boost": [{"by": 2}]}, "body.boost[0].filter"),
        ({"boost": [{"filter": {"year": {"gte": "soon"}}, "by": 2}]}, "filter.year.gte"),
        ({"boost": [{"filter": {}, "by": 2}] * 21}, "body.boost"),
        ({"pin": [{"item_id": "i", "position": 0}]}, "body.pin[0].position"),
        ({"pin": [{"item_id": "i", "position": 1}] * 101}, "body.pin"),
    ],
)
def test_invalid_boost_or_pin_is_identified(rejecting_client, body, field):
    assert field in assert_problem(rejecting_client.post("/popular", json=body), 422)
