"""Many clients on two workers, and two servers on one database."""

import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

from tests.faults.traffic import SECOND, open_http_client
from tests.support.impression_counts import assert_impression_counts_match
from tests.support.processes import Server, wait_until
from tests.support.rows import assert_projections_match, read_events, read_ratings
from tests.support.service import assert_ok, open_store, retrain

CLIENT_COUNT = 32
SHARED_USERS = [f"shared{index}" for index in range(8)]


def run_client(index, url, items, stop_event):
    """All clients rate the same pairs with distinct timestamps, so the final state is unique."""
    rng, expected, statuses = random.Random(index), {}, Counter()
    expected_events = Counter()
    private_item = f"private-item{index}"
    with open_http_client(url) as http:

        def send_request(method, path, body=None):
            response = http.request(method, path, json=body)
            statuses[response.status_code] += 1
            return assert_ok(response)

        for round_index in itertools.count():
            timestamp = round_index * CLIENT_COUNT + index
            private_user = f"private-user{timestamp}"  # a deleted id would ignore past ratings
            pairs = rng.sample(list(itertools.product(SHARED_USERS, items)), 40)
            rated = {pair: rng.randint(1, 5) for pair in pairs}
            expected |= {pair: (rating, timestamp * SECOND) for pair, rating in rated.items()}
            rated |= {
                (private_user, items[0]): 1,
                (private_user, items[1]): 2,
                (pairs[0][0], private_item): 3,
            }
            body = [
                {"user_id": user, "item_id": item, "rating": rating, "timestamp": timestamp}
                for (user, item), rating in rated.items()
            ]
            send_request("POST", "/items", {"id": private_item, "attributes": {"genre": "Crime"}})
            send_request("POST", "/ratings", body)
            for user, item in [pairs[0], (private_user, items[0]), (pairs[1][0], private_item)]:
                send_request("POST", "/events", {"user_id": user, "item_id": item, "type": "view"})
            expected_events[(*pairs[0], "view")] += 1
            guest = {"user_id": f"guest{timestamp}", "item_id": pairs[2][1], "type": "cart"}
            token = send_request("POST", "/tokens", {"user_id": guest["user_id"]})["token"]
            shown = {"item_ids": [guest["item_id"], items[0]]}
            send_request("POST", "/impressions", shown | {"user_id": private_user})
            beacon = {"token": token, "impressions": [shown], "events": [guest]}
            send_request("POST", "/beacon", beacon)
            send_request("POST", f"/users/{pairs[2][0]}/merge", {"from": guest["user_id"]})
            expected_events[(*pairs[2], "cart")] += 1
            send_request("DELETE", f"/users/{private_user}/events/{items[0]}")
            send_request("DELETE", f"/users/{private_user}/ratings/{items[0]}")
            send_request("DELETE", f"/items/{private_item}")
            listed = send_request("GET", f"/users/{private_user}/recommendations?n=1000")["items"]
            listed = {entry["item_id"] for entry in listed}
            assert items[0] in listed and not {items[1], private_item} & listed
            send_request("DELETE", f"/users/{private_user}")
            if stop_event.wait(0.5):
                break
    return expected, expected_events, statuses


def test_concurrent_writes_on_two_workers_are_exact_during_retraining(
    store, database_url, trained_item_ids, choose_by_mode, counters
):
    expected, stop_event = read_ratings(store), threading.Event()
    events = Counter(event[:3] for event in read_events(store))
    with Server(database_url, workers=2) as server, ThreadPoolExecutor(CLIENT_COUNT) as pool:
        futures = [
            pool.submit(run_client, index, server.url, trained_item_ids, stop_event)
            for index in range(CLIENT_COUNT)
        ]
        try:
            for _ in range(choose_by_mode(1, 4)):
                run = retrain(server.client)
                assert run["status"] == "succeeded", run
                counters["retrains"] += 1
        finally:
            stop_event.set()
        for future in futures:
            written, client_events, statuses = future.result()
            events += client_events
            counters.update(statuses)
            for pair, entry in written.items():
                expected[pair] = max(entry, expected.get(pair, entry), key=lambda rating: rating[1])
        assert '"level":"ERROR"' not in server.log
    assert read_ratings(store) == expected
    assert Counter(event[:3] for event in read_events(store)) == events
    assert_projections_match(store)
    assert_impression_counts_match(store)
    guest_count = sum(count for (*_, event_type), count in events.items() if event_type == "cart")
    assert store.statistics.get_totals().shown_lists == guest_count


def test_two_replicas_share_data_model_and_schedule(database_url, choose_by_mode):
    settings = {"train_interval_seconds": 2}
    with ExitStack() as stack:
        servers = [Server(database_url, **settings) for _ in range(2)]
        for server in servers:
            stack.push(server)
        for server in servers:
            wait_until(server.is_ready)
        store = stack.enter_context(open_store(database_url))
        first, second = (server.client for server in servers)

        assert_ok(first.post("/items", json=[{"id": "a"}, {"id": "b"}]))
        assert_ok(second.post("/ratings", json={"user_id": "u", "item_id": "a", "rating": 5}))
        entries = assert_ok(first.get("/users/u/recommendations"))["items"]
        assert [entry["item_id"] for entry in entries] == ["b"]
        assert_ok(first.patch("/items/b", json={"hidden": True}))
        assert assert_ok(second.get("/users/u/recommendations"))["items"] == []

        def list_runs():
            return store.runs.get_page(None, 1000).entries[::-1]

        wait_until(
            lambda: (
                sum("changed" in (run.reason or "") for run in list_runs()) >= choose_by_mode(2, 10)
            )
        )
        version = store.models.get_serving().version
        for client in (first, second):
            assert assert_ok(client.get("/users/u/recommendations"))["model_version"] == version
        for earlier, later in itertools.pairwise(list_runs()):
            assert later.queued_at - earlier.queued_at >= timedelta(seconds=2)
            assert later.queued_at >= earlier.finished_at
        assert store.runs.count_by_outcome()["failed"] == 0
