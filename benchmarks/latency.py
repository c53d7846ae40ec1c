"""Latency of requests that could be slow or could delay others, relative to a plain list."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from statistics import median
from typing import Any

import numpy as np
import psycopg

from benchmarks import stores
from benchmarks.client import Client, Request
from benchmarks.context import BenchmarkContext, print_comparison, print_result
from benchmarks.generated import Shop
from benchmarks.load import run_load, write_in_background
from benchmarks.stores import Site

REQUEST_COUNT = 200
CHANGE_COUNT = 30
HEAVY_USER_EVENT_COUNT = 200_000
HEAVY_WRITES = 2_000  # enough to span several SQLite checkpoints
WIDE_SHOP = Shop(events=100_000, items=100_000, users=5_000)
PLAIN = "/users/{user}/recommendations?n=10"
LIST_OPTIONS = {
    "Similar items": "/items/{item}/similar?n=10",
    "Top-10 with diversity": PLAIN + "&diversity=0.5",
    "Top-10 with explanations": PLAIN + "&explain=true",
}


def run_list_options(bench: BenchmarkContext) -> None:
    """Similar items, diversity and explanations. Timed by wrk, which has the least overhead."""

    def measure_ms(site: Site, path: str) -> float:
        return (
            1000
            / run_load(site.server, ([site.make_request(path)] for _ in range(5000)), 1, 1).rate
        )

    for name, site in stores.iter_sites(bench):
        with write_in_background(site.server, site.make_event_request, bench.writes):
            plain = measure_ms(site, PLAIN)
            for work, path in LIST_OPTIONS.items():
                print_comparison(f"{work}, {name}", measure_ms(site, path), plain, "ms", "under 3x")


def run_trending(bench: BenchmarkContext) -> None:
    """/trending after each write, at a million recent events."""
    site, request = stores.start_shop_site(bench), Request("/trending?n=10")
    plain = site.server.measure_median_ms(site.make_list_request() for _ in range(REQUEST_COUNT))
    after = median(
        _measure_read_after_write(site, site.make_event_request(), request)
        for _ in range(REQUEST_COUNT)
    )
    print_comparison("/trending after a write, beside a plain list", after, plain, "ms", "under 3x")
    sequences = [[site.make_event_request(), request] for _ in range(1200)]
    with ThreadPoolExecutor(1) as pool:
        latencies, _ = _measure_lists_until(
            site, pool.submit(run_load, site.server, sequences, 12, bench.seconds)
        )
    print_result(
        "A list, while 12 callers write and ask for /trending", _format_latencies(latencies)
    )


def run_long_history(bench: BenchmarkContext) -> None:
    """A write by a user with 200,000 events, beside one by any user."""
    site, count = stores.start_shop_site(bench), bench.scale_count(HEAVY_USER_EVENT_COUNT)
    start = int(time.time()) - 60 * count
    history = [
        site.make_event_request("heavy").body | {"timestamp": start + 60 * index}
        for index in range(count)
    ]
    site.server.post_all("/events", history)
    writes = bench.scale_count(HEAVY_WRITES)

    def measure_costs(user: str | None) -> dict[str, tuple[float, str]]:
        before = _get_bytes_written(bench, site)
        write = site.server.measure_median_ms(site.make_event_request(user) for _ in range(writes))
        written = _get_bytes_written(bench, site)
        listed = median(
            _measure_read_after_write(
                site, site.make_event_request(user), site.make_list_request(user)
            )
            for _ in range(20)
        )
        sizes = {name: ((written[name] - before[name]) / writes / 1000, "kB") for name in before}
        return {"a write": (write, "ms"), **sizes, "a list after a write": (listed, "ms")}

    baseline = measure_costs(None)
    for work, (figure, unit) in measure_costs("heavy").items():
        print_comparison(
            f"With {count:,} events: {work}", figure, max(baseline[work][0], 0.01), unit
        )


def run_model_swap(bench: BenchmarkContext) -> None:
    """Lists through a retrain and the change of model, on 100,000 items."""
    site = stores.start_shop_site(bench, WIDE_SHOP)
    with write_in_background(site.server, site.make_event_request, bench.writes):
        idle = [site.server.measure_ms(site.make_list_request()) for _ in range(5 * REQUEST_COUNT)]

        def retrain() -> float:
            client, before = Client(site.server.port), _get_model_version(site.server.port)
            client.retrain()
            published = time.perf_counter()
            while _get_model_version(site.server.port) == before:
                time.sleep(0.05)
            time.sleep(1)
            return published

        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(retrain)
            latencies, end_times = _measure_lists_until(site, run)
    changing = end_times > run.result() - 0.5
    print_result("A list, with no run", _format_latencies(np.array(idle)))
    print_result("A list, during a run", _format_latencies(latencies[~changing]))
    print_result("A list, while the model changes", _format_latencies(latencies[changing]))


def run_cancellation(bench: BenchmarkContext) -> None:
    """Similar items, after eight callers asked for 10,000 explained entries and disconnected."""
    site = stores.start_shop_site(bench)
    similar = site.make_request(LIST_OPTIONS["Similar items"])
    idle = site.server.measure_median_ms([similar] * 20)
    clients = [Client(site.server.port) for _ in range(8)]
    for client in clients:
        client.send_request(site.make_request("/users/{user}/recommendations?n=10000&explain=true"))
    time.sleep(0.05)
    contended = site.server.measure_ms(similar)
    for client in clients:
        client.connection.close()
    worst = max(site.server.measure_ms(similar) for _ in range(REQUEST_COUNT))
    print_comparison("Similar items, while they wait", contended, idle, "ms")
    print_comparison("Similar items, at worst after they disconnected", worst, idle, "ms")


def run_recount(bench: BenchmarkContext) -> None:
    """The server's CPU time for a change of settings and the next list, at a million events."""
    site = stores.start_shop_site(bench)
    site.server.measure_median_ms(site.make_list_request() for _ in range(REQUEST_COUNT))

    def measure_ms(make_write: Callable[[int], Request]) -> float:
        pairs = [(make_write(index), site.make_list_request()) for index in range(CHANGE_COUNT)]
        return site.server.measure_cpu_ms(chain.from_iterable(pairs)) / CHANGE_COUNT

    changes: dict[str, Callable[[int], Request]] = {
        "A saved scenario": lambda index: Request(
            "/admin/scenarios/home", {"variants": {"default": {"n": index + 1}}}, "PUT"
        ),
        "A new event type": lambda index: Request(
            "/events", site.draw_pair() | {"type": f"type_{index}"}
        ),
        "An event type's new weight, which needs a recount": lambda index: Request(
            "/admin/event-types", {"view": {"weight": index + 2}}, "PUT"
        ),
    }
    plain_ms = measure_ms(lambda _: site.make_event_request())
    for label, make_write in changes.items():
        print_comparison(f"{label}, beside an event", measure_ms(make_write), plain_ms, "ms")


def _measure_read_after_write(site: Site, write: Request, read: Request) -> float:
    site.server.fetch_bytes(write)
    return site.server.measure_ms(read)


def _get_model_version(port: int) -> Any:
    return Client(port).fetch_json("/popular?n=1")["model_version"]


def _measure_lists_until(site: Site, work: Future[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Request lists until `work` is done. Return their latencies in ms, and their end times."""
    latencies, end_times = [], []
    while not work.done():
        latencies.append(site.server.measure_ms(site.make_list_request()))
        end_times.append(time.perf_counter())
        time.sleep(0.005)
    work.result()
    return np.array(latencies), np.array(end_times)


def _format_latencies(latencies: np.ndarray) -> str:
    return "median {:.1f} ms, p99 {:.1f}, worst {:.1f}".format(
        *np.quantile(latencies, [0.5, 0.99, 1])
    )


def _get_bytes_written(bench: BenchmarkContext, site: Site) -> dict[str, float]:
    if not bench.postgres:
        return {"written to files": site.server.process.io_counters().write_chars}
    sizes = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
    with psycopg.connect(site.database) as connection:
        ((log, tables),) = connection.execute(sizes)
    return {"log": float(log), "tables": tables}
