"""Every write path takes its locks in one order: the state, users by key, change log shards."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.storage import store as store_module
from app.storage.engine.database import LockMode
from app.storage.ingestion.batches import write_batches
from app.storage.ingestion.locked_users import LockedUsers
from tests.support.processes import wait_until
from tests.support.rows import (
    assert_projections_match,
    make_event_rows,
    make_rating_rows,
    read_events,
    write_events,
    write_ratings,
)
from tests.support.service import open_store
from tests.support.sql import connect, execute_sql


@pytest.fixture
def postgres_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


def wait_for_blocked_transaction(url):
    blocked = (
        "SELECT 1 FROM pg_stat_activity "
        "WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )
    wait_until(lambda: execute_sql(url, blocked))


@pytest.mark.parametrize(
    ("remove_user", "expected_events"),
    [
        (lambda users: users.delete_by_id("u"), []),
        (lambda users: users.merge_users("target", "u"), [("target", "old"), ("target", "new")]),
    ],
    ids=["delete", "merge"],
)
def test_removing_user_does_not_deadlock_with_their_event_for_new_item(
    postgres_url, remove_user, expected_events
):
    with open_store(postgres_url) as store, ThreadPoolExecutor(1) as executor:
        write_events(store, [("u", "old", "view", None, 1)])
        # This mode raises if the user is already locked, where another would deadlock.
        with store._database.begin_write(LockMode.ROWS_NOWAIT) as tx:
            tx.lock_state()  # the first lock that creating the item takes
            removal = executor.submit(remove_user, store.users)
            wait_for_blocked_transaction(postgres_url)
            rows = make_event_rows([("u", "new", "view", None, 2)])
            [counts] = write_batches(tx, [rows], stamp_undated=True)
        assert (counts.created, counts.items_created) == (1, 1)
        assert removal.result().events == 2
        assert [
            (user_id, item_id) for user_id, item_id, *_ in read_events(store)
        ] == expected_events
        assert_projections_match(store)


def test_write_probe_locks_change_log_shards_in_id_order(postgres_url, monkeypatch):
    monkeypatch.setattr(store_module, "FAILED_WRITE_SECONDS", 0)
    with open_store(postgres_url) as store, ThreadPoolExecutor(1) as executor:
        # An updated row moves to the end of the table, so a scan finds shard 1 before shard 0.
        for shard in (1, 0):
            execute_sql(postgres_url, "UPDATE ledgers SET written_at = 1 WHERE id = :id", id=shard)
        store._database.write_failed_at = 0.0
        with connect(postgres_url) as sweep:  # an erasure sweep locks shard 0 and then another
            sweep.exec_driver_sql("SELECT id FROM ledgers WHERE id = 0 FOR UPDATE")
            probe = executor.submit(store.is_writable)
            wait_for_blocked_transaction(postgres_url)
            sweep.exec_driver_sql("SELECT id FROM ledgers WHERE id = 1 FOR UPDATE NOWAIT")
        assert probe.result()


@pytest.fixture
def lock_sequences(store, monkeypatch):
    """The locks that each transaction requests after it begins, in order."""
    sequences, transaction_class = defaultdict(list), store._database.transaction_class
    lock_state, lock_users = transaction_class.lock_state, LockedUsers.__init__

    def record_state_lock(tx):
        sequences[tx].append("state")
        lock_state(tx)

    def record_user_locks(locked, tx, key_filter):
        sequences[tx].append("users")
        lock_users(locked, tx, key_filter)

    monkeypatch.setattr(transaction_class, "lock_state", record_state_lock)
    monkeypatch.setattr(LockedUsers, "__init__", record_user_locks)
    return sequences


def commit_group(store):
    """The later batches need passes of their own, and add an item, a type and another user."""

    async def submit_batches():
        await asyncio.gather(
            store.events.submit_batch(make_event_rows([("v", "a", "view")])),
            store.events.submit_batch(make_event_rows([("v", "new item", "new type")])),
            store.ratings.submit_batch(make_rating_rows([("u", "other new item", 3)])),
        )

    asyncio.run(submit_batches())


USER_WRITES = {
    "write ratings": lambda store: write_ratings(store, [("u", "x", 3), ("w", "y", None)]),
    "write events": lambda store: write_events(store, [("u", "x", "new type"), ("w", "y", "view")]),
    "group commit": commit_group,
    "delete rating": lambda store: store.ratings.delete_pair("u", "a"),
    "delete events": lambda store: store.events.delete_pair("v", "a"),
    "delete item": lambda store: store.items.delete_by_id("a"),
    "upsert users": lambda store: store.users.upsert_many([{"id": "u"}, {"id": "w"}]),
    "patch user": lambda store: store.users.apply_patch({"id": "u", "attributes": {"age": 30}}),
    "delete user": lambda store: store.users.delete_by_id("u"),
    "merge users": lambda store: store.users.merge_users("v", "u"),
}


@pytest.mark.parametrize("write", USER_WRITES.values(), ids=USER_WRITES)
def test_write_locks_its_users_once_and_after_the_state(store, lock_sequences, write):
    write_ratings(store, [("u", "a", 4)])
    write_events(store, [("v", "a", "view")])
    lock_sequences.clear()
    write(store)
    [(*earlier_locks, last_lock)] = lock_sequences.values()
    assert last_lock == "users" and "users" not in earlier_locks
    assert_projections_match(store)
