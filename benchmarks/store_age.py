"""A worker's start-up on stores of different ages, which have the same daily traffic."""

import time
import tracemalloc

from app.serving.statistics.live_counts import LiveCounts
from app.storage import Store
from benchmarks import servers, stores
from benchmarks.context import BenchmarkContext, print_comparison
from benchmarks.generated import Shop

EVENTS_PER_YEAR = 500_000


def run_store_age(bench: BenchmarkContext) -> None:
    """A worker's live counts after ten years of events, beside those after one year."""
    costs = []
    for years in (10, 1):
        shop = Shop(years * EVENTS_PER_YEAR, items=10_000, users=years * 10_000, days=years * 365)
        with servers.open_store(bench, stores.import_shop(bench, shop)) as store:
            costs.append(_measure_counts(store))
    labels = {"CPU time to load": "s", "Memory": "MB", "Peak memory while loading": "MB"}
    for (label, unit), old, young in zip(labels.items(), *costs, strict=True):
        print_comparison(f"{label}, ten years beside one", old, young, unit, "1x")


def _measure_counts(store: Store) -> tuple[float, float, float]:
    """Return the CPU seconds of loading the counts, and their steady and peak megabytes."""
    revisions, seconds = store.histories.get_revisions(), []
    for _ in range(3):  # the first also loads the kernels
        start = time.process_time()
        LiveCounts(store).load_counts(revisions)
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    live_counts = LiveCounts(store)
    live_counts.load_counts(revisions)
    steady, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(seconds), steady / 2**20, peak / 2**20
