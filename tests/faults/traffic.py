"""Background clients that write and read continuously, and record what was acknowledged."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import sqlalchemy as sa

from app.storage.schema.impression_tables import shown_lists
from tests.support.impression_counts import assert_impression_counts_match
from tests.support.processes import wait_until
from tests.support.rows import assert_projections_match, read_events, read_ratings
from tests.support.service import assert_ok
from tests.support.tokens import make_bearer

SECOND = 1_000_000
# These keep a client within a token's rate limit and a user's daily limit of shown lists.
ROUNDS_PER_BEACON = 5
MAX_BEACONS = 900
ROUNDS_PER_PAGE = 5
DEFAULT_FILTER = {"$not": {"is_withdrawn": {"exists": True}}}
PAGE_ROWS = [
    {"list": "recent", "n": 1},
    {"source": "recent", "n": 2},
    {"n": 2, "filter": {"$or": [{"size": {"in": {"$top": "size"}}}, {"size": {"exists": False}}]}},
]
PUBLIC_SCENARIO = {"variants": {"only": {"n": 3}}, "public": True}
_client_names = (f"writer{number}" for number in itertools.count())


class TrafficClient:
    """Batch n rates a fixed set of pairs with timestamp n, and creates a marker user for itself.

    A lost batch has no marker, and after a partial write the ratings do not match the last marker.
    Each round also sends a batch of events, and one event that is retried until acknowledged.
    Some rounds read a list and report an impression and its click, with one token for all rounds.
    Others create a group of variants, read two pages and the user's other lists, and delete it.
    """

    def __init__(self, items):
        self.name = next(_client_names)
        self.items = items
        self.pairs = [(f"{self.name}-{user}", item) for user in "abc" for item in items]
        self.batch_count, self.acknowledged, self.statuses = 0, set(), Counter()
        # Both record only acknowledged writes.
        self.acknowledged_baskets, self.view_count = set(), 0
        self.token, self.beacon_count = None, 0

    def get_rating(self, batch, position):
        return 1 + (batch + position) % 5

    def send_round(self, http):
        self.batch_count += 1
        pairs = [*self.pairs, (f"{self.name}-marker-{self.batch_count}", self.items[0])]
        body = [
            {
                "user_id": user,
                "item_id": item,
                "rating": self.get_rating(self.batch_count, position),
                "timestamp": self.batch_count,
            }
            for position, (user, item) in enumerate(pairs)
        ]
        if self._send_request(http.post, "/ratings", json=body):
            self.acknowledged.add(self.batch_count)
        purchase = {"user_id": f"{self.name}-a", "type": "purchase", "timestamp": self.batch_count}
        if self._send_request(
            http.post, "/events", json=[purchase | {"item_id": item} for item in self.items]
        ):
            self.acknowledged_baskets.add(self.batch_count)
        view = {"user_id": f"{self.name}-b", "item_id": self.items[0], "type": "view"}
        view["id"] = self._format_view_id(self.view_count)
        self.view_count += bool(self._send_request(http.post, "/events", json=view))
        if self.batch_count % ROUNDS_PER_BEACON == 1 and self.beacon_count < MAX_BEACONS:
            self._act_as_browser(http)
        self._send_request(http.get, f"/users/{self.name}-a/recommendations")
        if self.batch_count % ROUNDS_PER_PAGE == 2:
            self._read_pages(http)

    def _read_pages(self, http):
        user_id, parent_id = f"{self.name}-a", f"{self.name}-shirt"
        items = [{"id": parent_id}] + [
            {"id": f"{parent_id}-{size}", "parent_id": parent_id, "attributes": {"size": size}}
            for size in "SM"
        ]
        self._send_request(http.post, "/items", json=items)
        self._send_request(http.put, "/admin/default-filter", json=DEFAULT_FILTER)
        body, group_ids = {"user_id": user_id, "rows": PAGE_ROWS}, []
        for _ in range(2):
            if body["rows"] and (response := self._send_request(http.post, "/pages", json=body)):
                rows = response.json()["rows"]
                entries = [entry for row in rows for entry in row["items"]]
                group_ids += [entry.get("parent_id", entry["item_id"]) for entry in entries]
                body["rows"] = [
                    controls | {"cursor": row["next_cursor"]}
                    for controls, row in zip(body["rows"], rows, strict=True)
                    if row["next_cursor"]
                ]
        assert len(set(group_ids)) == len(group_ids), "a page repeated an item"
        self._send_request(http.get, f"/users/{user_id}/recent")
        self._send_request(http.get, f"/users/{user_id}/facets/size")
        self._send_request(http.post, "/items/delete", json={"ids": [item["id"] for item in items]})

    def _act_as_browser(self, http):
        user_id, list_id = f"{self.name}-browser", f"{self.name}-list-{self.beacon_count}"
        scenario_path = f"/admin/scenarios/{self.name}"
        if not self.token and self._send_request(http.put, scenario_path, json=PUBLIC_SCENARIO):
            response = self._send_request(http.post, "/tokens", json={"user_id": user_id})
            self.token = response and response.json()["token"]
        if not (self.token and self.acknowledged):  # a token cannot create the items
            return
        headers, query = make_bearer(self.token), {"scenario": self.name}
        self._send_request(
            http.get, f"/users/{user_id}/recommendations", params=query, headers=headers
        )
        impression = {"item_ids": self.items, "list_id": list_id}
        if self.beacon_count % 2:  # the beacon then repeats a stored impression
            self._send_request(http.post, "/impressions", json=impression, headers=headers)
        click = {"user_id": user_id, "item_id": self.items[0], "type": "click", "id": list_id}
        beacon = {
            "token": self.token,
            "impressions": [impression],
            "events": [click | {"list_id": list_id}],
        }
        self.beacon_count += bool(self._send_request(http.post, "/beacon", json=beacon))

    def _format_view_id(self, number):
        return f"{self.name}-view-{number}"

    def _send_request(self, method, path, **options):
        """Return the response if it succeeded, else None."""
        try:
            response = method(path, **options)
        except httpx.TransportError:
            self.statuses["disconnected"] += 1
            return None
        assert response.is_success or response.status_code == 503, response.text
        assert response.is_success or response.headers["retry-after"]
        self.statuses[200 if response.is_success else 503] += 1
        return response if response.is_success else None

    def assert_beacons_stored_once(self, events, shown_list_ids):
        click_count = sum(event[0] == f"{self.name}-browser" for event in events)
        list_count = sum(list_id.startswith(f"{self.name}-list-") for list_id in shown_list_ids)
        assert self.beacon_count <= click_count <= list_count <= self.beacon_count + 1

    def assert_consistent(self, ratings, events):
        stored_batches = {
            batch
            for batch in range(1, self.batch_count + 1)
            if (f"{self.name}-marker-{batch}", self.items[0]) in ratings
        }
        assert self.acknowledged <= stored_batches, "an acknowledged batch was lost"
        last = max(stored_batches, default=None)
        for position, pair in enumerate(self.pairs):
            expected = last and (self.get_rating(last, position), last * SECOND)
            assert ratings.get(pair) == expected, "a batch was partially stored"
        baskets = Counter(event[4] // SECOND for event in events if event[0] == f"{self.name}-a")
        assert self.acknowledged_baskets <= set(baskets) and set(baskets.values()) <= {
            len(self.items)
        }
        views = [event[5] for event in events if event[0] == f"{self.name}-b"]
        assert len(views) - self.view_count in (0, 1), "an event was lost, or a retry was stored"
        assert set(views) == set(map(self._format_view_id, range(len(views))))


class Traffic:
    """A context manager that runs each client in a thread."""

    def __init__(self, url, items, clients=2):
        self._url, self._stop = url, threading.Event()
        self.clients = [TrafficClient(items) for _ in range(clients)]

    @property
    def statuses(self):
        return sum((client.statuses.copy() for client in self.clients), Counter())

    def wait_for_writes(self):
        """Block until every client has had one more batch acknowledged."""
        initial_counts = [len(client.acknowledged) for client in self.clients]

        def has_every_client_advanced():
            for future in self._futures:
                assert not future.done(), future.result()
            return all(
                len(client.acknowledged) > count
                for client, count in zip(self.clients, initial_counts, strict=True)
            )

        wait_until(has_every_client_advanced)

    def assert_consistent(self, store, counters):
        ratings, events = read_ratings(store), read_events(store)
        shown_list_ids = read_shown_list_ids(store)
        for client in self.clients:
            client.assert_consistent(ratings, events)
            client.assert_beacons_stored_once(events, shown_list_ids)
            counters["beacons acknowledged"] += client.beacon_count
            counters["batches acknowledged"] += len(client.acknowledged) + len(
                client.acknowledged_baskets
            )
            counters["single events acknowledged"] += client.view_count
        assert_projections_match(store)
        assert_impression_counts_match(store)
        counters.update(self.statuses)

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self.clients))
        self._futures = [self._pool.submit(self._run_client, client) for client in self.clients]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for future in self._futures:
            future.result()

    def _run_client(self, client):
        with open_http_client(self._url) as http:
            while not self._stop.wait(0.05):
                client.send_round(http)


def read_shown_list_ids(store):
    with store._database.begin_read() as tx:
        return tx.connection.scalars(sa.select(shown_lists.c.list_id)).all()


def open_http_client(url):
    # The server uses plain HTTP. verify=False only avoids loading the root certificates.
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)


def get_served_version(server):
    """Return the version of the model that generates a list."""
    return assert_ok(server.client.get("/users/nobody/recommendations"))["model_version"]
