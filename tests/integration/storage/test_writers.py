"""Group commit, concurrent writers and write amplification."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.storage import RatingOutOfScaleError
from app.storage.engine.database import LockMode
from app.storage.ingestion.batches import write_batches
from app.storage.projections import change_log
from app.storage.projections.counted_events import DAY
from tests.support.rows import (
    assert_projections_match,
    make_event_rows,
    make_rating_rows,
    read_ratings,
    write_events,
    write_ratings,
)
from tests.support.service import open_store
from tests.support.sql import execute_sql


def submit_concurrently(writes):
    """Submit each `(repository, rows)` in one event loop iteration. Returns results or errors."""

    async def gather_results():
        submissions = (repository.submit_batch(rows) for repository, rows in writes)
        return await asyncio.gather(*submissions, return_exceptions=True)

    return asyncio.run(gather_results())


def test_concurrent_batches_share_one_commit_with_sequential_results(store):
    dated = make_event_rows([("u", "a", "view", 2, 10)])
    same_id = [make_event_rows([(user_id, "a", "cart", None, None, "id")]) for user_id in "vw"]
    results = submit_concurrently(
        [
            *[(store.events, make_event_rows([(f"u{n}", "a", "view")])) for n in range(3)],
            *[(store.events, rows) for rows in (dated, dated, *same_id)],
            *[(store.ratings, make_rating_rows([("u", "b", rating)])) for rating in (1, 5)],
        ],
    )
    assert [counts[:6] for counts in results] == [
        (1, 0, 0, 0, 1, 1),
        *[(1, 0, 0, 0, 1, 0)] * 3,
        (0, 0, 1, 0, 0, 0),
        (1, 0, 0, 0, 1, 0),
        (0, 0, 1, 0, 0, 0),
        (1, 0, 0, 0, 0, 1),
        (0, 1, 0, 0, 0, 0),
    ]
    rating, _ = read_ratings(store)["u", "b"]
    assert rating == 5 and store.statistics.get_totals().data_revision == 1
    assert_projections_match(store)


def test_invalid_batch_does_not_fail_others_in_its_group(store):
    batches = [make_rating_rows([(f"u{n}", "a", 1), (f"u{n}", "b", n)]) for n in (1, 9, 2)]
    first, error, last = submit_concurrently([(store.ratings, rows) for rows in batches])
    assert first.created == last.created == 2
    assert isinstance(error, RatingOutOfScaleError) and error.position == 1
    assert store.statistics.get_totals().ratings == 4


def test_writers_for_different_users_do_not_block_each_other_on_postgresql(postgres):
    async def write_beside_stalled_transaction(store):
        with store._database.begin_write(LockMode.ROWS) as tx:  # stalled just before its commit
            write_batches(tx, [make_rating_rows([("slow", "a", 4)])], stamp_undated=True)
            change_log.append_change(tx)
            blocked, *others = [
                asyncio.create_task(store.ratings.submit_batch(make_rating_rows([row])))
                for row in [("slow", "a", 5), ("fast", "a", 4), ("new", "b", 4)]
            ]
            results = [await asyncio.wait_for(task, 20) for task in others]
            assert [counts.created + counts.updated for counts in results] == [1, 1]
            assert not blocked.done()
        assert (await blocked).updated == 1

    with open_store(postgres.create_database()) as store:
        write_ratings(store, [("slow", "a", 3), ("fast", "a", 3)])
        asyncio.run(write_beside_stalled_transaction(store))
        assert_projections_match(store)


def test_activity_reader_sees_each_concurrent_commit_once(store, monkeypatch):
    monkeypatch.setattr(change_log, "UNMERGED_REVISIONS", 16)
    monkeypatch.setattr(change_log, "MERGE_INTERVAL", 4)
    initial_cursor = cursor = store.activity.read_all().cursor

    def run_writer(number):
        for step in range(40):  # the writers race to create the same users, items and types
            event = f"i{step}", f"t{step}", None, number * DAY  # a user counts once a day
            rows = [(f"u{step}-{(number + n) % 3}", *event) for n in range(3)]
            write_events(store, rows)

    item_counts, finished = Counter(), False
    with ThreadPoolExecutor() as executor:
        writers = [executor.submit(run_writer, number) for number in range(4)]
        while not finished:
            finished = all(writer.done() for writer in writers)
            if (changes := store.activity.read_since(cursor)) is None:
                changes, item_counts = store.activity.read_all(), Counter()
            cursor = changes.cursor
            for key, count in zip(changes.item_keys.tolist(), changes.counts.tolist(), strict=True):
                item_counts[key] += count
    assert [writer.exception() for writer in writers] == [None] * 4
    assert list(item_counts.values()) == [12] * 40
    assert store.activity.read_since(initial_cursor) is None
    assert store.activity.read_since(cursor).cursor == cursor
    assert_projections_match(store)


def test_wal_bytes_per_write_do_not_grow_with_history_length(store, database_url, backend):
    write_events(store, [("heavy", f"i{n % 20_000}", "view", None, n) for n in range(60_000)])
    write_events(store, [("light", "i0", "view")])

    def get_wal_offset():
        if backend == "sqlite":
            return Path(database_url.removeprefix("sqlite:///") + "-wal").stat().st_size
        [(offset,)] = execute_sql(database_url, "SELECT pg_current_wal_insert_lsn() - '0/0'")
        return offset

    def measure_wal_bytes(user_id):
        if backend == "sqlite":
            execute_sql(database_url, "PRAGMA wal_checkpoint(TRUNCATE)")
        start = get_wal_offset()
        for n in range(25):
            write_events(store, [(user_id, f"i{n}", "view"), (user_id, f"i{n}", "cart", None, n)])
            write_ratings(store, [(user_id, f"i{n}", 4), (user_id, f"i{n}", None)])
        return get_wal_offset() - start

    assert 0 < measure_wal_bytes("heavy") < 2 * measure_wal_bytes("light")
