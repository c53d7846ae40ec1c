"""The latency of every route, command and client, while events and impressions arrive."""

import random
import re
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any
from uuid import uuid4

from pydantic_core import from_json, to_json

from benchmarks import servers, stores
from benchmarks.client import BATCH_SIZE, Request
from benchmarks.context import BenchmarkContext, measure_time, print_result
from benchmarks.load import write_in_background
from benchmarks.stores import Site
from cimf_client import Client

REQUEST_COUNT = 9  # of each route, each with another user and item
CLIENT_REQUEST_COUNT = 200
LIST = "/users/{user_id}/recommendations"
PAIR = {"user_id": "{user_id}", "item_id": "{item_id}"}
EVENT = PAIR | {"type": "view"}
IMPRESSION = {"user_id": "{user_id}", "item_ids": ["{item_id}"]}
ITEM = {"attributes": {"note": "{new_id}"}}
SCENARIO = {"public": True, "variants": {"personal": {}, "popular": {"list": "popular"}}}
PAGE = {"user_id": "{user_id}", "rows": [{}, {"list": "recent"}, {"list": "trending"}]}
SEGMENT_MESSAGE = {
    "userId": "{user_id}",
    "event": "Product Viewed",
    "properties": {"product_id": "{item_id}"},
}

# Each route's body. They run in this order, so a route may use what an earlier one created.
ROUTES: dict[str, Any] = {
    "PUT /admin/scenarios/{name}": SCENARIO,
    f"GET {LIST}": None,
    f"GET {LIST}?filter={{condition}}": None,
    f"GET {LIST}?max_per={{attribute}}:2": None,
    f"GET {LIST}?n=1000": None,
    f"GET {LIST}?scenario={{name}}&record_impressions=true": None,
    f"GET {LIST}?scenario={{name}} with a token": None,
    "POST /recommendations": {"events": [{"item_id": "{item_id}", "type": "view"}]},
    "GET /users/{user_id}/again": None,
    "GET /users/{user_id}/recent": None,
    "GET /users/{user_id}/facets/{attribute}": None,
    "GET /items/{item_id}/similar": None,
    "GET /items/{item_id}/together": None,
    "POST /together": {"items": ["{item_id}"]},
    "GET /popular": None,
    "GET /trending": None,
    "POST /pages": PAGE,
    "GET /users/{user_id}/predictions/{item_id}": None,
    "POST /predictions": {"pairs": [PAIR]},
    "GET /users": None,
    "GET /users/{user_id}": None,
    "GET /users/{user_id}/ratings": None,
    "GET /users/{user_id}/events": None,
    "GET /items?search=star": None,
    "GET /items/{item_id}": None,
    "GET /attributes": None,
    "POST /ratings": PAIR | {"rating": 4},
    "POST /events": EVENT,
    "POST /events with a token": EVENT,
    "POST /impressions": IMPRESSION,
    "POST /tokens": {"user_id": "{user_id}"},
    "POST /beacon": {"token": "{token}", "events": [EVENT], "impressions": [IMPRESSION]},
    "POST /segment/v1/track": SEGMENT_MESSAGE,
    "POST /segment/v1/batch": {"batch": [SEGMENT_MESSAGE | {"type": "track"}] * 100},
    "POST /segment/v1/identify": {"userId": "{user_id}", "traits": {"plan": "free"}},
    "POST /users": {"id": "{new_id}"},
    "PATCH /users/{user_id}": {"attributes": {"plan": "paid"}},
    "POST /users/{user_id}/merge": {"from": "{new_id}"},
    "POST /items": ITEM | {"id": "{new_id}"},
    "PATCH /items/{item_id}": ITEM,
    "GET /admin/scenarios": None,
    "GET /admin/scenarios/{name}/results": None,
    "GET /admin/scenarios/{name}/users": None,
    "POST /admin/scenarios/{name}/assignment": {"shares": [9, 1], "user_id": "{user_id}"},
    "POST /admin/preview": {"variant": {}, "user_id": "{user_id}"},
    "GET /admin/stats": None,
    "GET /admin/traffic": None,
    "GET /admin/items/{item_id}/traffic": None,
    "GET /admin/event-types": None,
    "PUT /admin/default-filter": {},
    "GET /admin/scale": None,
    "GET /admin/runs": None,
    "GET /admin/models": None,
    "GET /metrics": None,
    "GET /health/ready": None,
    "DELETE /users/{user_id}/ratings/{item_id}": None,
    "DELETE /users/{user_id}/events/{item_id}": None,
    "POST /items/delete": {"ids": ["{new_id}"]},
    "DELETE /items/{item_id}": None,
    "DELETE /users/{user_id}": None,
}

type Timings = Iterator[tuple[str, float]]  # labels and milliseconds


def run_routes(bench: BenchmarkContext) -> None:
    """Milliseconds, including the client's time. A route's figure is a median."""
    columns = {}
    for name, site in stores.iter_sites(bench):
        make_requests = cycle([site.make_event_request, site.make_impression_request])
        with write_in_background(site.server, lambda: next(make_requests)(), bench.writes):  # noqa: B023
            timings = dict(_measure_routes(site))
            timings.update(_measure_bulk_requests(bench, site))
            timings.update(_measure_clients(bench, site))
            timings.update(_measure_commands(bench, site))
        columns[name] = timings
    print_result("", "".join(f"{name:>11}" for name in columns))
    for label in timings:
        print_result(label, "".join(f"{column[label]:11,.1f}" for column in columns.values()))


def _measure_routes(site: Site) -> Timings:
    server = site.server
    server.fetch_json("/events", site.make_event_request().body)  # a token cannot create its type
    user_ids, item_ids = (random.sample(ids[1:], REQUEST_COUNT) for ids in (site.users, site.items))
    variable_sets = [
        {
            "user_id": user_id,
            "item_id": item_id,
            "new_id": uuid4().hex,
            "token": server.fetch_json("/tokens", {"user_id": user_id})["token"],
            "name": "home",
            "attribute": site.attribute,
            "condition": site.condition,
        }
        for user_id, item_id in zip(user_ids, item_ids, strict=True)
    ]
    for route, body in ROUTES.items():
        requests = [_build_request(route, body, variables) for variables in variable_sets]
        yield route, server.measure_median_ms(requests)

    def measure_list_after_new_item() -> float:
        server.fetch_json("/items", {"id": uuid4().hex, "attributes": {site.attribute: "new"}})
        return server.measure_ms(site.make_list_request())

    yield "Top-10, after a new item", median(measure_list_after_new_item() for _ in user_ids)


def _build_request(route: str, body: Any, variables: dict[str, str]) -> Request:
    substitute = partial(re.sub, r"\{(\w+)\}", lambda match: variables[match[1]])
    method, path, *with_token = substitute(route).split()
    content = None if body is None else substitute(to_json(body).decode()).encode()
    headers = {"authorization": f"Bearer {variables['token']}"} if with_token else None
    return Request(path, content, method, headers)


def _measure_bulk_requests(bench: BenchmarkContext, site: Site) -> Timings:
    count = bench.scale_count(BATCH_SIZE)
    pairs = [site.draw_pair() for _ in range(count)]
    request = Request("/predictions", {"pairs": pairs})
    yield f"POST /predictions, {count:,} pairs", site.server.measure_ms(request)
    lines = ["user_id,item_id,type", *("{user_id},{item_id},view".format(**pair) for pair in pairs)]
    headers = {"content-type": "application/octet-stream"}
    request = Request("/admin/import?filename=events.csv", "\n".join(lines).encode(), None, headers)
    yield f"POST /admin/import, {count:,} events", site.server.measure_ms(request)


def _measure_clients(bench: BenchmarkContext, site: Site) -> Timings:
    url, count = f"http://127.0.0.1:{site.server.port}", bench.scale_count(BATCH_SIZE)
    user_ids = random.choices(site.users, k=CLIENT_REQUEST_COUNT)
    python_events, events = ([site.make_event_request().body for _ in range(count)] for _ in "ab")
    with Client(url) as client:
        seconds = median(
            measure_time(partial(client.recommend, user_id=id_))[0] for id_ in user_ids
        )
        python_ms = 1000 * seconds, 1000 * measure_time(lambda: client.add_events(python_events))[0]
    output = subprocess.check_output(
        ["node", Path(__file__).with_name("javascript_client.js")],
        input=to_json({"url": url, "userIds": user_ids, "events": events}),
    )
    for name, (list_ms, write_ms) in {"Python": python_ms, "JavaScript": from_json(output)}.items():
        yield f"{name} client, top-10", list_ms
        yield f"{name} client, {count:,} events", write_ms


def _measure_commands(bench: BenchmarkContext, site: Site) -> Timings:
    def start_server() -> None:
        with servers.start_cimf(site.database) as server:
            server.fetch_bytes(site.make_list_request())

    yield "cimf serve: start-up, one list and shutdown", 1000 * measure_time(start_server)[0]
    path, copy = bench.scratch_directory / uuid4().hex, servers.create_database(bench)
    for database, name, *arguments in (
        (site.database, "recommend", f"{path}.parquet"),
        (site.database, "audience", site.items[0], f"{path}.csv"),
        (site.database, "evaluate", "--methods=popular", "--folds=2", "--lists=1000"),
        (site.database, "export", path),
        (copy, "import", path),
        (copy, "rebuild"),
    ):
        yield f"cimf {name}", 1000 * servers.run_command(database, name, *arguments).seconds
