"""Retired user ids under group commit, concurrent merges, files and exports."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from app.storage.engine.database import LockMode
from app.storage.ingestion import batches, identity
from app.storage.ingestion.retired_users import read_retired_users
from app.storage.repositories.users import _merge_users
from tests.support.processes import wait_until
from tests.support.rows import (
    assert_projections_match,
    make_event_rows,
    read_events,
    write_events,
    write_ratings,
)
from tests.support.service import open_store
from tests.support.sql import execute_sql

postgresql_only = pytest.mark.parametrize("backend", ["postgresql"], indirect=True)


def submit_group(store, *rows):
    """Submit each row as a batch of its own, so that all share one commit."""

    async def submit_batches():
        return await asyncio.gather(
            *(store.events.submit_batch(make_event_rows([row])) for row in rows)
        )

    return asyncio.run(submit_batches())


def get_user_ids(store):
    return [user_id for user_id, *_ in read_events(store)]


def test_group_commit_treats_guest_and_account_as_one_user(store):
    write_events(store, [("guest", "b", "view", None, 1)])
    store.users.merge_users("ana", "guest")
    retries = [(user_id, "a", "view", None, 5) for user_id in ("guest", "ana")]
    undated = [("ana", "a", "cart"), ("guest", "a", "remove_from_cart"), ("ana", "a", "cart")]
    results = submit_group(store, *retries, *undated)
    assert [counts.created for counts in results] == [1, 0, 1, 1, 1]
    events = read_events(store)[1:]
    assert [event[2:4] for event in events] == [(row[2], None) for row in retries[:1] + undated]
    assert len({event[4] for event in events}) == 4
    assert_projections_match(store)


def test_write_to_stored_users_does_not_query_retired_ids(store, monkeypatch):
    write_events(store, [("u", "a", "view"), ("deleted", "a", "view")])
    store.users.delete_by_id("deleted")
    monkeypatch.setattr("app.storage.ingestion.retired_users._fetch_secrets", None)
    assert write_events(store, [("u", "a", "view")]).created == 1
    assert submit_group(store, ("u", "a", "view"))[0].created == 1


def test_undated_file_rows_of_deleted_user_are_ignored(store):
    write_events(store, [("u", "a", "view")])
    store.users.delete_by_id("u")
    rows = [("u", "a", "view"), ("v", "a", "view")]
    assert write_events(store, rows, stamp_undated=False)[:4] == (1, 0, 0, 1)
    assert write_ratings(store, [("u", "a", 3), ("u", "b", None)], stamp_undated=False).ignored == 2
    assert get_user_ids(store) == ["v"]


@postgresql_only
@pytest.mark.parametrize("write", [submit_group, lambda store, row: write_events(store, [row])])
def test_event_that_waits_for_a_merge_reaches_the_account(store, database_url, write):
    write_events(store, [("guest", "a", "view")])
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as executor:
        with store._database.begin_write(LockMode.ROWS) as tx:
            _merge_users(tx, "ana", "guest")
            result = executor.submit(write, store, ("guest", "a", "cart"))
            wait_until(lambda: execute_sql(database_url, blocked))
        result.result()
    assert get_user_ids(store) == ["ana", "ana"]
    assert_projections_match(store)


@postgresql_only
def test_guest_created_and_merged_during_a_write_is_not_recreated(store, monkeypatch):
    write_events(store, [("ana", "a", "view")])

    def resolve_and_merge(*args, **kwargs):
        resolved = identity.ResolvedUsers(*args, **kwargs)
        monkeypatch.undo()
        write_events(store, [("guest", "a", "view")])
        store.users.merge_users("ana", "guest")
        return resolved

    monkeypatch.setattr(batches, "ResolvedUsers", resolve_and_merge)
    write_events(store, [("guest", "a", "cart")])
    assert get_user_ids(store) == ["ana"] * 3
    assert_projections_match(store)


def test_equal_events_of_merged_users_are_restored_once(store, new_database):
    rows = [
        (user_id, "a", "view", None, time) for user_id in ("guest", "ana") for time in (5, None)
    ]
    write_events(store, rows, stamp_undated=False)
    store.users.merge_users("ana", "guest")
    with open_store(new_database("sqlite")) as copy, store.open_snapshot() as snapshot:
        for batch in [*snapshot.iter_events()] * 2:
            copy.events.write_batch(replace(batch, is_export=True), stamp_undated=False)
        assert read_events(copy) == read_events(store) and len(read_events(copy)) == 4


def test_retired_ids_are_restored_into_store_with_its_own(store, new_database):
    with open_store(new_database("sqlite")) as source:
        write_events(source, [(user_id, "a", "view") for user_id in ("guest", "gone", "back")])
        source.users.merge_users("ana", "guest")
        for user_id in ("gone", "back"):
            source.users.delete_by_id(user_id)
        with source._database.begin_read() as tx:
            exported = read_retired_users(tx)
    store.users.upsert_many([{"id": user_id} for user_id in ("ana", "back", "local")])
    store.users.delete_by_id("local")
    for _ in range(2):
        store.users.restore_retired(exported)
    rows = [(user_id, "a", "view", None, 5) for user_id in ("guest", "gone", "back", "local")]
    assert write_events(store, rows).ignored == 3
    assert get_user_ids(store) == ["ana"]
