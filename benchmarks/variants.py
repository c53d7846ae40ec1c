"""The cost of variant groups, on generated data."""

import time
from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from app.api.schemas.list_requests import ListBody
from app.serving.recommender import Recommender
from app.serving.schemas.list_request import ListRequest
from app.storage import EventRows, ItemChange, Store
from benchmarks import servers
from benchmarks.context import BenchmarkContext, print_result

GROUP_SIZE, REPEAT_COUNT = 5, 30
CONTROLS: dict[str, dict[str, Any]] = {
    "Top-10": {},
    "Top-10, filtered": {"filter": {"size": {"in": [2]}, "category": {"in": ["c3", "c4"]}}},
    "Top-10, boosted": {"boost": [{"filter": {"size": {"in": [2]}}, "by": 2}]},
}
CHANGES: dict[str, ItemChange] = {
    "A variant's new size": {"id": "v7", "attributes": {"size": 9}},
    "A new variant": {"id": "new", "parent_id": "p3"},
    "A new parent for a variant with events": {"id": "v0", "parent_id": "p3"},
}


def run_variants(bench: BenchmarkContext) -> None:
    """CPU time of `/popular` on a million variants in groups of five, with 200,000 events."""
    variant_count = bench.scale_count(1_000_000)

    def fill(database: str) -> None:
        with servers.open_store(bench, database) as store:
            _fill_store(store, variant_count)

    database = servers.copy_cached_database(bench, f"variants-{variant_count}", fill)
    with servers.open_store(bench, database) as store:
        recommender = Recommender(store)
        _print_cpu_time("Loading the catalogue", recommender.warm_up)
        for name, controls in CONTROLS.items():
            request = ListRequest.from_validated(ListBody(**controls), kind="popular")
            recommender.build_list(request)
            _print_cpu_time(name, partial(recommender.build_list, request), REPEAT_COUNT)
        build_list = partial(recommender.build_list, ListRequest(kind="popular"))
        for name, change in CHANGES.items():
            store.items.upsert_many([change])
            _print_cpu_time(f"{name}: the next list", build_list)


def _fill_store(store: Store, variant_count: int) -> None:
    for numbers in batched(range(variant_count), 50_000, strict=False):
        variants: list[ItemChange] = [
            {
                "id": f"v{number}",
                "parent_id": f"p{number // GROUP_SIZE}",
                "attributes": {"size": number % GROUP_SIZE},
            }
            for number in numbers
        ]
        parents: list[ItemChange] = [
            {"id": f"p{number // GROUP_SIZE}", "attributes": {"category": f"c{number % 49}"}}
            for number in numbers[::GROUP_SIZE]
        ]
        store.items.upsert_many(parents + variants)
    event_count = variant_count // GROUP_SIZE
    item_numbers = (variant_count * np.random.default_rng(0).random(event_count) ** 4).astype(int)
    events = EventRows(
        [f"u{index // 20}" for index in range(event_count)],
        [f"v{number}" for number in item_numbers],
        ["purchase"] * event_count,
        np.full(event_count, np.nan),
        10**15 + 10**6 * np.arange(event_count),
    )
    store.events.write_batch(events, stamp_undated=False)


def _print_cpu_time(name: str, work: Callable[[], object], repeat_count: int = 1) -> None:
    start_time = time.process_time()
    for _ in range(repeat_count):
        work()
    print_result(name, f"{1000 * (time.process_time() - start_time) / repeat_count:11,.1f} ms")
