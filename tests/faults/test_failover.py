"""The database reverts to an earlier state under a running service, and then diverges."""

import sqlite3
from contextlib import closing

import pytest

from app.io.exporting.exporter import export_store
from tests.support.postgres import Postgres
from tests.support.rows import (
    assert_projections_match,
    fill_with_demo,
    read_ratings,
    write_events,
    write_ratings,
)
from tests.support.service import assert_ok, open_client, open_store, train_in_process


@pytest.fixture
def standby(request, backend, tmp_path):
    """Yield a URL and `copy_database(source, target)`, where the live database is "data"."""
    if backend == "sqlite":

        def copy_database(source, target):
            with closing(sqlite3.connect(tmp_path / source)) as old:  # noqa: SIM117
                with closing(sqlite3.connect(tmp_path / target)) as new:
                    old.backup(new)

        yield f"sqlite:///{tmp_path}/data", copy_database
        return
    request.getfixturevalue("postgres_programs")
    with Postgres() as postgres:

        def copy_database(source, target):
            postgres.stop("fast")
            postgres.copy_data_directory(source, target)
            postgres.start()

        yield postgres.create_database(), copy_database


@pytest.mark.parametrize("unseen_commit_count", [0, 3])
def test_caches_are_invalidated_when_database_reverts(standby, unseen_commit_count, tmp_path):
    """After three unseen commits, every revision and key equals what the service has cached."""
    url, copy_database = standby
    with open_store(url) as store:
        fill_with_demo(store)
    assert train_in_process(url).status == "succeeded"
    copy_database("data", "snapshot")

    def list_item_ids(path):
        return [
            entry["item_id"] for entry in assert_ok(client.get(path, params={"n": 5000}))["items"]
        ]

    with open_client(url) as client, open_store(url) as store:
        assert_ok(client.post("/items", json={"id": "lost"}))
        assert_ok(client.post("/ratings", json={"user_id": "u", "item_id": "lost", "rating": 5}))
        views = [{"user_id": user, "item_id": "lost", "type": "lost"} for user in range(500)]
        assert_ok(client.post("/events", json=views))
        assert list_item_ids("/popular")[0] == "lost" and "lost" not in list_item_ids(
            "/users/u/recommendations"
        )

        copy_database("snapshot", "data")
        diverging_writes = [
            lambda: store.items.upsert_many([{"id": "other"}]),
            lambda: write_ratings(store, [("u", "other", 5)]),
            lambda: write_events(store, [("v", "other", "other")]),
        ]
        for commit in diverging_writes[:unseen_commit_count]:
            commit()
        popular = list_item_ids("/popular")
        assert "lost" not in popular and ("other" in popular[1:]) == bool(unseen_commit_count)
        assert "lost" not in list_item_ids("/users/v/recommendations") + list_item_ids("/trending")
        export_store(store, tmp_path / "export")

        assert_ok(client.post("/items", json={"id": "lost"}))
        assert_ok(client.post("/ratings", json={"user_id": "w", "item_id": "lost", "rating": 2}))
        assert [pair for pair in read_ratings(store) if pair[0] == "w"] == [("w", "lost")]
        assert "lost" in list_item_ids("/popular")[1:] and "lost" not in list_item_ids(
            "/users/w/recommendations"
        )
        assert_projections_match(store)
