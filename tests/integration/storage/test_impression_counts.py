"""Impression counts are a function of the stored rows, which a direct computation confirms."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from random import Random
from types import SimpleNamespace

import pytest

from app.io.exporting.exporter import export_store
from app.io.importing.importer import import_path
from app.io.options import ReadOptions
from app.serving.statistics.live_clicks import LiveClicks
from app.storage import open_temporary_store
from tests.support.impression_counts import DeltaSums, key_by_item_id, read_counts
from tests.support.service import assert_ok

DAY = 86_400
START = 19_000 * DAY
ITEM_IDS = [f"i{index}" for index in range(60)]
USER_IDS = ["heavy", "guest", "deleted", "light"]


@pytest.fixture
def live_clicks(store, monkeypatch):
    monkeypatch.setattr("app.serving.statistics.live_clicks.ClickCounts", DeltaSums)
    return LiveClicks(store)


def generate_traffic(random):
    """Return lists at distinct times in bursts over four days, and events near those times."""
    times = random.sample([START + 40_000 * n + s for n in range(8) for s in range(6_000)], 700)
    lists, events = [], []
    for timestamp in times:
        [user_id] = random.choices(USER_IDS, [10, 3, 2, 1])
        fields = {"user_id": user_id, "timestamp": timestamp}
        fields["list_id"] = random.choice([None, f"list{timestamp}"])
        item_ids = random.sample(ITEM_IDS, 4)
        if random.random() < 0.2:
            events += [fields | {"item_id": item, "type": "impression"} for item in item_ids]
        else:
            lists.append(fields | {"item_ids": item_ids})
        if random.random() < 0.4:
            events.append(
                fields
                | {
                    "item_id": item_ids[0],
                    "type": random.choice(["click", "purchase", "dislike"]),
                    "timestamp": timestamp + random.choice([-9, 0, 30, 1_500, 5_000, 90_000]) + 0.5,
                    "list_id": random.choice([None, fields["list_id"], "other"]),
                }
            )
    return lists, events


def is_clicked(shown, next_time, clicks):
    for click in clicks:
        delay = click["timestamp"] - shown.time
        if shown.list_id and click["list_id"]:
            if shown.list_id == click["list_id"] and abs(delay) < DAY:
                return True
        elif 0 <= delay < 1_800 and click["timestamp"] < next_time:
            return True
    return False


def compute_expected_counts(lists, events):
    rows = {
        (row["user_id"], row["timestamp"], row["list_id"]): {
            item_id: position for position, item_id in enumerate(row["item_ids"], 1)
        }
        for row in lists
    }
    clicks = {}
    for event in events:
        if event["type"] == "impression":
            key = event["user_id"], event["timestamp"], event["list_id"]
            rows.setdefault(key, {})[event["item_id"]] = 0
        elif event["type"] != "dislike":
            clicks.setdefault((event["user_id"], event["item_id"]), []).append(event)
    counts = Counter()
    for user_id in USER_IDS:
        user_lists = [
            SimpleNamespace(time=time, list_id=list_id, positions=positions, clicked=set())
            for (owner, time, list_id), positions in sorted(rows.items())
            if owner == user_id
        ]
        for index, shown in enumerate(user_lists):
            recent, later = user_lists[max(index - 100, 0) : index], user_lists[index + 1 :]
            daily_count = sum(other.time // DAY == shown.time // DAY for other in recent)
            for item_id, position in shown.positions.items():
                next_time = next((o.time for o in later if item_id in o.positions), 2 * START)
                if is_clicked(shown, next_time, clicks.get((user_id, item_id), [])):
                    shown.clicked.add(item_id)
                repeats = sum(item_id in other.positions for other in recent)
                was_clicked = any(item_id in other.clicked for other in recent)
                if repeats <= 7 and daily_count < 100 and not was_clicked:
                    key = item_id, shown.time // 3_600, position, repeats
                    counts[*key, "impressions"] += 1
                    counts[*key, "clicks"] += item_id in shown.clicked
    return dict(+counts)


def test_counts_follow_every_change(client, store, live_clicks, tmp_path, monkeypatch):
    def assert_counts_match():
        expected = compute_expected_counts(lists, events)
        followed = live_clicks.load_counts(store.histories.get_revisions(), None)
        assert key_by_item_id(store, followed) == read_counts(store) == expected
        return expected

    monkeypatch.setattr("app.storage.impressions.count_log.STEP_BYTES", 2_000)
    monkeypatch.setattr("app.storage.impressions.scanning.LISTS_PER_READ", 50)
    random = Random(0)
    lists, events = generate_traffic(random)
    assert_ok(client.post("/items", json=[{"id": item_id} for item_id in ITEM_IDS]))
    requests = [("/impressions", batch) for batch in batched(lists, 7, strict=False)]
    random.shuffle(events)
    requests += [("/events", batch) for batch in batched(events, 9, strict=False)]
    random.shuffle(requests)
    for path, batch in requests:
        assert_ok(client.post(path, json=batch))
        live_clicks.load_counts(store.histories.get_revisions(), None)
    assert_counts_match()

    while store.impression_counts.compact_deltas(store.impression_counts.get_revision()):
        pass
    assert_ok(client.delete("/users/deleted"))
    assert_ok(client.post("/users/heavy/merge", json={"from": "guest"}))
    lists, events = (
        [
            row | {"user_id": row["user_id"].replace("guest", "heavy")}
            for row in rows
            if row["user_id"] != "deleted"
        ]
        for rows in (lists, events)
    )
    assert_ok(client.delete("/users/heavy/events/i0"))
    events = [row for row in events if (row["user_id"], row["item_id"]) != ("heavy", "i0")]
    assert_counts_match()

    assert_ok(client.post("/impressions", json=[{"item_ids": ["i1"], "timestamp": START}]))
    totals = store.statistics.get_totals()[-3:]
    store.rebuild_projections()
    expected = assert_counts_match()
    assert store.statistics.get_totals()[-3:] == totals

    with store.open_snapshot() as snapshot:
        chunks = [chunk.impressions for chunk in snapshot.build_dataset().impressions]
    assert sum(len(chunk.items) for chunk in chunks) == totals[1] - 1
    assert sum(chunk.is_clicked.sum() for chunk in chunks) == totals[2]

    export_store(store, tmp_path)
    with open_temporary_store() as copy:
        for target in (copy, copy, store):
            import_path(target, tmp_path, ReadOptions(), max_bytes=2**30)
            assert read_counts(target) == expected
            assert target.statistics.get_totals()[-3:] == totals


def test_each_model_has_its_own_counts_during_swap(client, store, live_clicks):
    def load_counts(model):
        return live_clicks.load_counts(store.histories.get_revisions(), model)

    assert load_counts("old") is None
    assert_ok(client.post("/items", json={"id": "a"}))
    assert_ok(client.post("/impressions", json={"user_id": "u", "item_ids": ["a"]}))
    old = load_counts("old")
    new = live_clicks.preload_counts(store.histories.get_revisions(), "new")
    assert_ok(client.post("/impressions", json={"user_id": "v", "item_ids": ["a"]}))
    live_clicks.refresh_counts(store.histories.get_revisions(), "old")
    assert (load_counts("old"), load_counts("new")) == (old, new)
    assert old.sums.total() == new.sums.total() == 2
    live_clicks.refresh_counts(store.histories.get_revisions(), "new")
    assert load_counts("old") is not old


def test_concurrent_writers_give_same_counts(client, store):
    lists, events = generate_traffic(Random(1))
    assert_ok(client.post("/items", json=[{"id": item_id} for item_id in ITEM_IDS]))
    requests = [("/impressions", batch) for batch in batched(lists, 5, strict=False)] * 2
    requests += [("/events", batch) for batch in batched(events, 5, strict=False)]
    Random(1).shuffle(requests)

    def send_request(path, batch):
        assert_ok(client.post(path, json=batch))
        store.impression_counts.compact_deltas(store.impression_counts.get_revision() - 20)

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(send_request, *zip(*requests, strict=True)))
    assert read_counts(store) == compute_expected_counts(lists, events)
