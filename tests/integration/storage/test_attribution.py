"""The cost of results. `pytest -s --long` on this file prints the timings of docs/scenarios.md."""

import itertools
import sqlite3
import time
import tracemalloc

import numpy as np

from app.experiments.results import compute_results
from app.storage import EventRows
from app.storage.repositories import list_ids
from tests.support.service import open_store

USER_COUNT = 4_000
DAY_COUNT, ACTIVE_DAYS_PER_USER = 28, 3


def record_comparison(store, user_count):
    """Each user has 3 lists and 8 views. Half of them click once, and a tenth purchase once."""
    variants = {"a": {"share": 1}, "b": {"share": 1}}
    key = store.scenarios.save_definition("home", {"variants": variants}).key
    secret, today = store.served_lists.get_viewer_secret(), int(time.time()) // 86_400
    for start in range(0, user_count, USER_COUNT):
        impressions, events = [], []
        for number in range(start, start + USER_COUNT):
            user_id = f"user-{number}"
            for visit in range(ACTIVE_DAYS_PER_USER):
                age = (number + 9 * visit) % DAY_COUNT
                prefix = list_ids.format_prefix(secret, key, today - age, number % 2, user_id)
                impressions.append((prefix, user_id, time.monotonic() - age * 86_400))
            events += [(user_id, f"item-{index}", "view", None, np.nan) for index in range(8)]
            if number % 4 < 2:
                events.append((user_id, "tea", "click", list_ids.generate_list_id(prefix), np.nan))
            if number % 20 < 2:
                events.append((user_id, "tea", "purchase", None, 25))
        store.served_lists.add_many(impressions)
        user_ids, item_ids, types, ids, revenues = zip(*events, strict=True)
        values, times = np.ones(len(events)), np.full(len(events), time.time_ns() // 1000)
        rows = EventRows(user_ids, item_ids, types, values, times, None, ids, np.array(revenues))
        store.events.write_batch(rows, stamp_undated=True)


def test_results_count_generated_users(store, backend, request):
    user_count = 100_000 if request.config.getoption("--long") else 3 * USER_COUNT
    record_comparison(store, user_count)
    durations = []
    for _ in range(3):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        results = compute_results(store, "home", None)
        durations.append((time.perf_counter() - start_time, time.process_time() - start_cpu_time))
    tracemalloc.start()
    compute_results(store, "home", None)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    seconds, cpu_seconds = min(durations)
    figures = f"{seconds:.2f} s, {cpu_seconds:.2f} CPU s, {peak_bytes / 1e6:.0f} MB"
    print(f"\n{backend}, {user_count:,} users: {figures}")

    for variant in results["variants"].values():
        assert variant["users"] == user_count / 2
        assert variant["lists"] == variant["users"] * ACTIVE_DAYS_PER_USER
        assert (variant["clicks"], variant["revenue_per_user"]) == (user_count / 4, 2.5)
    assert peak_bytes < 1000 * user_count


def test_results_cost_is_linear_in_user_count_on_sqlite(new_database, monkeypatch):
    """A join of every list with every click would execute over 2,000 instructions for each user."""
    kilo_instructions, connect = itertools.count(), sqlite3.connect

    def count_instructions():
        next(kilo_instructions)

    def connect_with_counter(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(count_instructions, 1000)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_counter)
    with open_store(new_database("sqlite")) as store:
        record_comparison(store, USER_COUNT)
        start = next(kilo_instructions)
        compute_results(store, "home", None)
        instructions_per_user = 1000 * (next(kilo_instructions) - start) / USER_COUNT
    assert 10 < instructions_per_user < 1000
