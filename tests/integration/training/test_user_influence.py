"""Training runs on posted events: one user's bounded influence, and the effect of event roles."""

import numpy as np
import pytest

from app.model.data import Interactions
from app.serving.statistics.live_counts import LiveCounts
from app.training.validation.replay import QueryReplay
from tests.support.service import assert_ok, open_client, train_in_process

pytestmark = pytest.mark.slow

ITEM_COUNT, USER_COUNT = 200, 400
START, DAY, DAY_COUNT = 1_600_041_600, 86_400, 30  # in seconds; START is a UTC midnight
END = START + DAY_COUNT * DAY


def build_event(user, item, seconds, event_type="view", **fields):
    event = {"user_id": f"u{user}", "item_id": f"i{item}", "type": event_type} | fields
    return event if seconds is None else event | {"timestamp": float(seconds)}


def generate_shop_events():
    """Each user views items of one category of 20, and buys a tenth of them a minute later."""
    rng, events = np.random.default_rng(0), []
    for user in range(USER_COUNT):
        for seconds in rng.integers(START, END, 12):
            item = user % 10 * 20 + rng.integers(20)
            events.append(build_event(user, item, seconds))
            if rng.random() < 0.1:
                events.append(build_event(user, item, seconds + 60, "purchase"))
    return events


def post_events(client, events):
    for start in range(0, len(events), 1000):
        assert_ok(client.post("/events", json=events[start : start + 1000]))


def train_on_events(database_url, events):
    """Return the published model's report."""
    with open_client(database_url) as client:
        post_events(client, events)
        run = train_in_process(database_url)
        assert run.status == "succeeded", run.error
        return assert_ok(client.get("/admin/models"))["items"][0]["report"]


def fetch_item_ids(client, path, **parameters):
    response = assert_ok(client.get(path, params=parameters))
    return [entry["item_id"] for entry in response["items"]]


@pytest.fixture(scope="module")
def clean_report(new_database):
    return train_on_events(new_database("sqlite"), generate_shop_events())


def generate_bot_events(user, kind):
    """Return more events than all other users have together."""
    steps, rng = range(6000), np.random.default_rng(1)
    match kind:
        case "reloads":
            return [build_event(user, 7, END - DAY + 14 * step) for step in steps]
        case "crawls":
            items = rng.integers(ITEM_COUNT, size=len(steps))
            return [build_event(user, items[step], END - DAY + 14 * step) for step in steps]
        case "posts undated batches":
            return [build_event(user, step % ITEM_COUNT, None, id=f"e{step}") for step in steps]


@pytest.mark.parametrize("kind", ["reloads", "crawls", "posts undated batches"])
def test_bot_barely_changes_report_or_lists(new_database, clean_report, kind):
    # The bot is user 400 of the run, so it is among the reported users.
    url, events = new_database("sqlite"), generate_shop_events()
    report = train_on_events(url, events + generate_bot_events("bot", kind))
    assert report["split"] == clean_report["split"] == "time"
    for method in ("model", "popularity"):
        assert report[method]["ndcg"] == pytest.approx(clean_report[method]["ndcg"], abs=0.04)
    with open_client(url) as client:
        for user in range(1, 10):
            item_ids = fetch_item_ids(client, f"/users/u{user}/recommendations", n=5)
            assert {int(item_id[1:]) // 20 for item_id in item_ids} == {user}


def test_alternating_bot_does_not_relate_items(new_database):
    url = new_database("sqlite")
    bot = [build_event("bot", (7, 150)[step % 2], START + DAY + 60 * step) for step in range(1000)]
    train_on_events(url, generate_shop_events() + bot)
    with open_client(url) as client:
        guest = {"events": [{"item_id": "i7", "type": "view"}], "n": 10}
        for path, body in (("/recommendations", guest), ("/together", {"items": ["i7"], "n": 10})):
            entries = assert_ok(client.post(path, json=body))["items"]
            assert "i150" not in [entry["item_id"] for entry in entries]


def test_score_favours_played_items_over_viewed_items(new_database):
    """All items have equal weighted popularity, but only items 0 to 19 are played."""
    rng, url = np.random.default_rng(0), new_database("sqlite")
    events = [
        build_event(user, item, rng.integers(START, END), "play" if item < 20 else "view")
        for user in range(USER_COUNT)
        for item in rng.choice(100, 8, replace=False)
    ]
    train_on_events(url, events)
    with open_client(url) as client:
        for user in ("u1", "u2", "unknown"):
            item_ids = fetch_item_ids(client, f"/users/{user}/recommendations", n=10)
            assert sum(int(item_id[1:]) < 20 for item_id in item_ids) >= 9


@pytest.mark.parametrize(("first_type", "is_consumed"), [("view", False), ("like", True)])
def test_report_excludes_only_consumed_items(new_database, first_type, is_consumed):
    """Each user meets an item and buys it an hour later, which only their history predicts."""
    rng, events = np.random.default_rng(0), []
    for user in range(USER_COUNT):
        for item in rng.choice(ITEM_COUNT, 4, replace=False):
            seconds = rng.integers(START, END)
            events.append(build_event(user, item, seconds, first_type))
            events.append(build_event(user, item, seconds + 3600, "purchase"))
    report = train_on_events(new_database("sqlite"), events)
    if is_consumed:
        assert report["model"]["ndcg"] < 0.1 and report["repeats"]["model"]["ndcg"] > 0.6
    else:
        # Half of the queries are for a purchase, and they have four fifths of the weight.
        assert report["model"]["ndcg"] > 0.7 and report["repeats"] is None


def test_replayed_trends_equal_live_trends(client, store):
    rng = np.random.default_rng(0)
    types = ["view", "purchase", "dislike", "impression", "remove_from_cart"]
    columns = (
        rng.integers(30, size=2000),
        rng.integers(10, size=2000),
        rng.integers(START, START + 3 * DAY, 2000),
        rng.choice(types, 2000, p=[0.6, 0.25, 0.1, 0.04, 0.01]).tolist(),
    )
    rows = zip(*columns, strict=True)
    post_events(client, [build_event(*row, value=int(rng.integers(1, 9))) for row in rows])
    with store.open_snapshot() as snapshot:
        dataset = snapshot.build_dataset()
        interactions = Interactions.from_batches(list(dataset.chunks))
    replay = QueryReplay(interactions, dataset.scale, (START + DAY + DAY // 2) * 10**6)
    *_, trends = replay.iter_trends(range((START + 2 * DAY) * 10**6, END * 10**6, DAY * 10**6))
    live = LiveCounts(store).load_counts(store.histories.get_revisions()).trends
    assert trends.now == live.now
    assert trends.table[:10] == pytest.approx(live.table[dataset.item_keys], abs=0.01)
