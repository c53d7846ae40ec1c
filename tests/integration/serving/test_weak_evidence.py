"""Lists for unposted items, carts that nobody has chosen, dislikes and declared interests."""

import pytest

from tests.support.sample_store import (
    ATTRIBUTES,
    FULL_LIST_LENGTH,
    LIST_PATHS,
    compute_group_share,
    fetch_item_ids,
    get_item_ids,
    get_json,
    post_json,
)
from tests.support.service import open_client, train_in_process

pytestmark = pytest.mark.slow


def make_events(item_id, user_count, event_type="view"):
    return [
        {"user_id": f"user-{number}", "item_id": item_id, "type": event_type}
        for number in range(user_count)
    ]


def collect_reason_kinds(item_list):
    explanations = [entry["explanation"] for entry in item_list["items"]]
    return {reason["kind"] for explanation in explanations for reason in explanation["reasons"]}


def test_unposted_item_is_not_listed_until_posted(trained_client, trained_url):
    post_json(trained_client, "/events", make_events("undefined", 300, "purchase"))
    pinned = {"pin": [{"item_id": "undefined", "position": 1}], "n": FULL_LIST_LENGTH}
    with open_client(trained_url) as second_client:
        for client in (trained_client, second_client):
            for path in [*LIST_PATHS, "/items/space-1/together", "/users/user-1/again"]:
                assert "undefined" not in fetch_item_ids(client, path, n=FULL_LIST_LENGTH)
            response = post_json(client, "/popular", pinned)
            assert response["unplaced_pins"] == ["undefined"]
            assert response["short"]["left_out"] == {"unposted": 1}
        post_json(trained_client, "/items", {"id": "undefined"})
        assert fetch_item_ids(second_client, "/popular")[0] == "undefined"


def test_unposted_items_are_listed_while_they_have_half_of_all_events(client):
    post_json(client, "/events", make_events("a", 3) + make_events("b", 2) + make_events("c", 1))
    assert fetch_item_ids(client, "/popular") == ["a", "b", "c"]
    post_json(client, "/items", {"id": "a"})
    assert fetch_item_ids(client, "/popular") == ["a", "b", "c"]
    post_json(client, "/events", make_events("a", 1, "click"))
    assert fetch_item_ids(client, "/popular") == ["a"]


def test_repeated_events_do_not_list_unposted_item(client):
    post_json(client, "/items", {"id": "a"})
    reloads = [make_events("undefined", 1)[0] | {"timestamp": second} for second in range(1, 60)]
    post_json(client, "/events", make_events("a", 3) + reloads)
    assert fetch_item_ids(client, "/popular") == ["a"]


def test_together_without_joint_choices_is_labelled_fallback(trained_client, trained_url):
    items = [{"id": "new", "attributes": ATTRIBUTES["love-1"]}, {"id": "bare"}]
    post_json(trained_client, "/items", items)

    def assert_fallbacks():
        for cart, strategy in (
            (["new"], "fallback_coupling"),
            (["new", "bare"], "fallback_coupling"),
            (["bare"], "fallback_unknown_cart"),
        ):
            body = {"items": cart, "explain": True, "n": FULL_LIST_LENGTH}
            response = post_json(trained_client, "/together", body)
            assert response["strategy"] == strategy
            assert not collect_reason_kinds(response) & {"bought_together", "taste"}
            assert not set(cart).intersection(get_item_ids(response))
        response = get_json(trained_client, "/items/new/together", exclude="bare")
        assert compute_group_share("love", response) == 1

    assert_fallbacks()
    assert train_in_process(trained_url).status == "succeeded"
    assert_fallbacks()
    body = {"items": ["new", "love-2"], "explain": True}
    response = post_json(trained_client, "/together", body)
    assert response["strategy"] == "together"
    assert "bought_together" in collect_reason_kinds(response)
    unchosen = get_json(trained_client, "/items/love-2/together", candidates="new", explain=True)
    assert "bought_together" not in collect_reason_kinds(unchosen)


def test_cold_item_needs_live_relation_for_seen_just_now(trained_client):
    def fetch_reason_kinds(viewed_id, candidate_id):
        events = [{"item_id": viewed_id, "type": "view"}]
        body = {"events": events, "candidates": [candidate_id], "explain": True}
        response = post_json(trained_client, "/recommendations", body)
        assert get_item_ids(response) == [candidate_id]
        return collect_reason_kinds(response)

    post_json(trained_client, "/items", {"id": "bare"})
    for warm_id in ("space-1", "love-1"):
        assert "seen_just_now" not in fetch_reason_kinds(warm_id, "bare")
        assert "seen_just_now" not in fetch_reason_kinds("bare", warm_id)
    for item_id in ("space-1", "bare"):
        post_json(trained_client, "/events", make_events(item_id, 5))
    assert "seen_just_now" in fetch_reason_kinds("space-1", "bare")


@pytest.mark.parametrize(
    ("field", "feedback"),
    [("ratings", {"rating": 1}), ("ratings", {"rating": 2}), ("events", {"type": "thumbs_down"})],
)
@pytest.mark.parametrize("item_count", [1, 3, 12])
def test_negative_history_gets_known_items_of_other_group(
    trained_client, field, feedback, item_count
):
    new_items = [{"id": f"new-{key}", "attributes": ATTRIBUTES[f"love-{key}"]} for key in range(12)]
    post_json(trained_client, "/items", new_items)
    rows = [{"item_id": f"space-{number}"} | feedback for number in range(item_count)]
    body = {"events": [], field: rows, "exclude": ["proven"], "explain": True}
    views = [{"item_id": row["item_id"], "type": "view"} for row in rows]
    for events in (body["events"], views + body["events"]):
        response = post_json(trained_client, "/recommendations", body | {"events": events})
        assert compute_group_share("love", response) == 1
        assert "bought_together" not in collect_reason_kinds(response)


@pytest.mark.parametrize(("action_count", "expected"), [(0, 10), (1, 7), (5, 3), (10, 2), (30, 0)])
def test_interest_share_falls_with_history(read_only_client, action_count, expected):
    events = [{"item_id": f"space-{number}", "type": "like"} for number in range(action_count)]
    body = {"events": events, "interests": {"genre": "Romance"}}
    response = post_json(read_only_client, "/recommendations", body)
    assert compute_group_share("love", response) == expected / 10
