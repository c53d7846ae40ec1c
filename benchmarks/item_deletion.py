"""The cost of deleting items, on generated data."""

import time
from functools import partial
from itertools import batched

import numpy as np

from app.storage import EventRows
from benchmarks import servers
from benchmarks.context import BenchmarkContext, print_result

EVENTS_PER_ITEM, EVENTS_PER_BATCH = 10, 100_000


def run_item_deletion(bench: BenchmarkContext) -> None:
    """Deleting items of ten events each, as the number of one-event users grows."""
    for user_count in map(bench.scale_count, (100_000, 1_000_000)):
        fill, item_count = partial(_write_events, bench, user_count), user_count // EVENTS_PER_ITEM
        database = servers.copy_cached_database(bench, f"one-event-users-{user_count}", fill)
        with servers.open_store(bench, database) as store:
            for first, count in ((0, 1), (1, 1), (2, min(10_000, item_count - 2))):
                item_ids = [f"i{item}" for item in range(first, first + count)]
                cpu_start, start_time = time.process_time(), time.perf_counter()
                store.items.delete_many(item_ids)
                cpu_ms = 1000 * (time.process_time() - cpu_start)
                elapsed_ms = 1000 * (time.perf_counter() - start_time)
                if first:  # the first deletion compiles the statements
                    print_result(
                        f"Items deleted: {count:,}, among {user_count:,} users",
                        f"{cpu_ms:11,.1f} ms of CPU, {elapsed_ms:,.1f} ms elapsed",
                    )


def _write_events(bench: BenchmarkContext, user_count: int, database: str) -> None:
    with servers.open_store(bench, database) as store:
        for users in batched(range(user_count), EVENTS_PER_BATCH, strict=False):
            rows = EventRows(
                [f"u{user}" for user in users],
                [f"i{user % (user_count // EVENTS_PER_ITEM)}" for user in users],
                ["view"] * len(users),
                np.full(len(users), np.nan),
                np.array(users) + 10**15,
            )
            store.events.write_batch(rows, stamp_undated=False)
