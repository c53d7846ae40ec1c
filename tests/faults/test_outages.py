"""The database stops, runs out of disk space or is corrupted under a running server."""

import os
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.faults.traffic import Traffic
from tests.support.postgres import PASSWORD, Postgres
from tests.support.processes import Server, wait_until
from tests.support.service import assert_ok, open_store, train_in_process
from tests.support.sql import execute_sql

ITEM_IDS = [f"item{number}" for number in range(20)]


def test_server_recovers_from_postgresql_restarts_under_load(
    postgres_programs, choose_by_mode, counters
):
    with Postgres() as postgres, Server(url := postgres.create_database()) as server:
        with Traffic(server.url, ITEM_IDS, clients=4) as traffic:
            for mode in ["immediate", "fast"] * choose_by_mode(1, 5):
                traffic.wait_for_writes()
                postgres.stop(mode)
                response = server.client.get("/items")
                assert response.status_code == 503 and response.headers["retry-after"]
                assert PASSWORD not in response.text
                assert server.client.get("/health/ready").status_code == 503
                assert server.client.get("/health/live").status_code == 200
                postgres.start()
                wait_until(server.is_ready)
                counters[f"{mode} stops"] += 1
            traffic.wait_for_writes()
        with open_store(url) as store:
            traffic.assert_consistent(store, counters)
        assert "disconnected" not in traffic.statuses
        assert PASSWORD not in server.log and "Traceback" not in server.log


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory(prefix="cimf-disk-") as directory:
        mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", directory]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("a real full disk needs permission to mount a tmpfs")
        yield Path(directory)
        subprocess.run(["umount", directory], check=True)


@pytest.fixture
def url_on_small_disk(request, small_disk, backend):
    if backend == "sqlite":
        yield f"sqlite:///{small_disk}/cimf.db"
        return
    request.getfixturevalue("postgres_programs")
    with Postgres() as postgres:
        (tables := small_disk / "tables").mkdir()
        os.chown(tables, postgres.directory.stat().st_uid, -1)
        with psycopg.connect(postgres.get_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE small LOCATION '{tables}'")
            connection.execute("CREATE DATABASE small TABLESPACE small")
        yield postgres.get_url("small")


def fill_disk(path):
    with path.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(65536))


def test_full_disk_rejects_writes_serves_reads_and_recovers(
    url_on_small_disk, small_disk, choose_by_mode, counters
):
    large_batch = [
        {"user_id": f"u{index}", "item_id": ITEM_IDS[index % 20], "rating": 3}
        for index in range(10_000)
    ]
    with Server(url_on_small_disk) as server:
        client = server.client
        with Traffic(server.url, ITEM_IDS) as traffic:
            for round_index in range(choose_by_mode(1, 3)):
                traffic.wait_for_writes()
                fill_disk(small_disk / "filler")
                # Space that the database already owns can absorb a few more writes.
                for attempt in range(100):
                    batch = [
                        row | {"user_id": f"{round_index}-{attempt}-{row['user_id']}"}
                        for row in large_batch
                    ]
                    if not (response := client.post("/ratings", json=batch)).is_success:
                        break
                assert response.status_code == 503 and response.headers["retry-after"]
                assert client.get(f"/users/{batch[0]['user_id']}").status_code == 404
                assert assert_ok(client.get("/users/nobody/recommendations"))["items"]
                assert assert_ok(client.get("/health/ready"))["writable"] is False
                (small_disk / "filler").unlink()
                wait_until(lambda: assert_ok(client.get("/health/ready"))["writable"])
                assert assert_ok(client.post("/ratings", json=batch))["created"] == len(batch)
                counters["full disks"] += 1
            traffic.wait_for_writes()
        with open_store(url_on_small_disk) as store:
            traffic.assert_consistent(store, counters)
        assert "Traceback" not in server.log


def test_previous_model_serves_when_newest_is_corrupt(database_url, trained_item_ids):
    run = train_in_process(database_url)
    execute_sql(
        database_url, f"UPDATE model_chunks SET data = substr(data, 9) WHERE run_id = {run.id}"
    )
    with Server(database_url) as server:
        assert assert_ok(server.client.get("/users/nobody/recommendations"))["model_version"] == 1
        assert "model 2 is damaged" in server.log
