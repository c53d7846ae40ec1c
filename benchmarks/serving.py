"""Lists and writes over HTTP, beside the baseline server, on MovieLens 1M."""

import random
import time
import uuid
from collections.abc import Callable

import numpy as np
import polars as pl

from benchmarks import servers, stores
from benchmarks.client import Request
from benchmarks.context import BenchmarkContext, print_comparison
from benchmarks.load import MAX_WRITES_PER_SECOND, LoadResult, run_load, write_in_background
from benchmarks.stores import Site

CLIENTS = (1, 16)
TRACKED_SECONDS = 5 * 86_400  # the period that the tracked rows cover


def run_lists(bench: BenchmarkContext) -> None:
    """Top-10 lists a second, and their p99."""

    def measure_site(site: Site, writes: float) -> list[LoadResult]:
        sequences = [
            [site.make_list_request(user)] for user in random.sample(site.users, len(site.users))
        ]
        site.server.measure_median_ms(sequence[0] for sequence in sequences[:300])  # warm-up
        with write_in_background(site.server, site.make_rating_request, writes):
            return [run_load(site.server, sequences, count, bench.seconds) for count in CLIENTS]

    sites = stores.start_movie_site(bench), stores.get_baseline_site(bench)
    for writes in sorted({0, bench.writes}):
        ours, theirs = (measure_site(site, writes) for site in sites)
        work = f"Top-10, {writes:g} writes a second"
        for count, result, other in zip(CLIENTS, ours, theirs, strict=True):
            label = f"{work}, {count} at once"
            print_comparison(label, result.rate, other.rate, "lists/s", "2x" if count == 1 else "")
        print_comparison(
            f"{work}, the best of each", max(ours).rate, max(theirs).rate, "lists/s", "3x"
        )
        print_comparison(
            f"{work}, p99 of 16 at once", ours[-1].p99, theirs[-1].p99, "ms", "0.2x at most"
        )


def run_write_read(bench: BenchmarkContext) -> None:
    """A user rates, and then asks for a list."""

    def measure_best_rate(site: Site) -> float:
        def make_requests() -> list[Request]:
            user = random.choice(site.users)
            return [site.make_rating_request(user), site.make_list_request(user)]

        return max(_measure_rate(bench, site, make_requests, count) for count in CLIENTS)

    ours, theirs = map(
        measure_best_rate, (stores.start_movie_site(bench), stores.get_baseline_site(bench))
    )
    print_comparison("A rating and then a top-10, the best of each", ours, theirs, "pairs/s", "2x")


def run_single_writes(bench: BenchmarkContext) -> None:
    """Single durable writes from 16 clients."""
    site, baseline = stores.start_movie_site(bench), stores.get_baseline_site(bench)
    theirs = _measure_rate(bench, baseline, lambda: [baseline.make_rating_request()], 16)
    ours = _measure_rate(bench, site, lambda: [site.make_event_request()], 16)
    print_comparison("Single events, beside the baseline's ratings", ours, theirs, "writes/s", "3x")
    print_comparison(
        "Single ratings",
        _measure_rate(bench, site, lambda: [site.make_rating_request()], 16),
        theirs,
        "writes/s",
    )


def run_batch_writes(bench: BenchmarkContext) -> None:
    """Batches of 10,000 into an empty store, sorted by user or in time order."""
    by_user = stores.read_movie_ratings(bench)
    times = time.time() - np.linspace(TRACKED_SECONDS, 0, len(by_user))
    by_time = by_user.sample(fraction=1, shuffle=True, seed=0).with_columns(
        timestamp=times.round(3)
    )
    events = by_time.drop("rating").with_columns(type=pl.lit("view"))
    for order, goal, batches in (
        ("sorted by user", "1.5x", {"ratings": by_user}),
        ("in time order", "2x", {"ratings": by_time, "events": events}),
    ):
        with servers.start_baseline(bench) as server:
            theirs = server.post_all("/ratings", batches["ratings"].to_dicts())
        for name, rows in batches.items():
            with servers.start_cimf(servers.create_database(bench)) as server:
                ours = server.post_all(f"/{name}", rows.to_dicts())
            label = f"{name.title()} {order}, beside the baseline's ratings"
            print_comparison(label, ours, theirs, "rows/s", goal)


def run_impressions(bench: BenchmarkContext) -> None:
    """The cost of a list with its impression and a click, beside that of a plain list."""
    site = stores.start_movie_site(bench)
    top_items = {
        user: [entry["item_id"] for entry in site.server.fetch_json(request.path)["items"]]
        for user in site.users
        for request in [site.make_list_request(user)]
    }

    def make_plain_requests() -> list[Request]:
        return [site.make_list_request()]

    def make_reported_requests() -> list[Request]:
        user = random.choice(site.users)
        fields = {"user_id": user, "list_id": uuid.uuid4().hex}
        return [
            site.make_list_request(user),
            Request("/impressions", fields | {"item_ids": top_items[user]}),
            Request(
                "/events", fields | {"item_id": random.choice(top_items[user]), "type": "view"}
            ),
        ]

    def make_recorded_requests() -> list[Request]:
        user = random.choice(site.users)
        click = {"user_id": user, "item_id": random.choice(top_items[user]), "type": "view"}
        path = site.make_list_request(user).path
        return [Request(f"{path}&record_impressions=true"), Request("/events", click)]

    # Plain lists are measured first, because impressions add the click model to every list.
    plain_ms, reported_ms, recorded_ms = (
        [1000 / _measure_rate(bench, site, make_requests, count) for count in CLIENTS]
        for make_requests in (make_plain_requests, make_reported_requests, make_recorded_requests)
    )
    for work, times in (("three requests", reported_ms), ("record_impressions", recorded_ms)):
        for count, ours, plain in zip(CLIENTS, times, plain_ms, strict=True):
            label = f"List, impression and click, {work}, {count} at once"
            print_comparison(label, ours, plain, "ms", "2x at most")


def _measure_rate(
    bench: BenchmarkContext, site: Site, make_requests: Callable[[], list[Request]], clients: int
) -> float:
    sequences = (
        make_requests()
        for _ in range(bench.seconds * MAX_WRITES_PER_SECOND // len(make_requests()))
    )
    return run_load(site.server, sequences, clients, bench.seconds).rate
