"""Killing, suspending and terminating processes at critical stages."""

import itertools
import json
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from app.io.importing.chunks import ROWS_PER_CHUNK
from app.model.serialization.model_arrays import deserialize_model
from app.storage.model_registry import runs
from tests.faults.traffic import Traffic, get_served_version, open_http_client
from tests.faults.trainers import find_trainer_process, pause_before_publish, suspend_between_writes
from tests.support.processes import Command, Server, wait_until
from tests.support.rows import fill_with_demo, read_ratings
from tests.support.service import assert_ok, open_store, retrain, train_in_process, wait_for_run
from tests.support.sql import execute_sql

CSV_USER_COUNT, CSV_ITEM_COUNT = 1500, 100


def upload_csv(url, user_prefix="file"):
    content = "user,item,rating\n" + "".join(
        f"{user_prefix}{user},file{item},{1 + (user + item) % 5}\n"
        for user, item in itertools.product(range(CSV_USER_COUNT), range(CSV_ITEM_COUNT))
    )
    with open_http_client(url) as http:
        return http.post("/admin/import", content=content)


def count_imported_rows(store):
    """Return how many rows of `upload_csv` are stored."""
    return sum(user.startswith("file") for user, _ in read_ratings(store))


def test_sigkill_loses_no_acknowledged_write(
    store, database_url, trained_item_ids, choose_by_mode, counters
):
    rng = random.Random(0)
    stages = itertools.cycle(["publishing", "import", "training", "writes"])
    for rounds_left, stage in zip(reversed(range(choose_by_mode(2, 12))), stages, strict=False):
        with Server(database_url, train_lease_seconds=3) as server, ThreadPoolExecutor() as pool:
            serving_version = store.models.get_serving().version
            assert get_served_version(server) == serving_version
            with Traffic(server.url, trained_item_ids) as traffic:
                traffic.wait_for_writes()
                pause = nullcontext(True)
                if stage == "import":
                    # An import ignores the rows of an earlier round's users, who were deleted.
                    prefix = f"file{rounds_left}-"
                    pool.submit(upload_csv, server.url, prefix)
                    user_ids = [f"{prefix}0", f"{prefix}999"]
                    wait_until(lambda: store.histories.get_user_records(user_ids)[1])  # noqa: B023
                    time.sleep(rng.uniform(0, 0.1))
                elif stage == "publishing":
                    pause = pause_before_publish(store, store.runs.request_run().id)
                elif stage == "training":
                    run_id = store.runs.request_run().id
                    wait_until(lambda: store.runs.get_by_id(run_id).counts)  # noqa: B023
                    time.sleep(rng.uniform(0, 1))
                else:
                    time.sleep(rng.uniform(0, 1))
                with pause as was_paused:
                    server.kill()
        stage = stage if was_paused else "training"
        counters[f"kills during {stage}"] += 1
        traffic.assert_consistent(store, counters)
        info, _ = store.models.load_serving(deserialize_model)
        assert info.version == serving_version or stage == "training"
        if stage == "import":
            row_count = count_imported_rows(store)
            assert row_count in (ROWS_PER_CHUNK, CSV_USER_COUNT * CSV_ITEM_COUNT)
            counters["imports interrupted"] += row_count < CSV_USER_COUNT * CSV_ITEM_COUNT
            for user in (
                store.users.get_page(None, CSV_USER_COUNT, "file").entries if rounds_left else ()
            ):
                store.users.delete_by_id(user.id)

    assert train_in_process(database_url).status == "succeeded"
    assert not any(model.damaged for model in store.models.list_versions())
    chunk_run_ids = execute_sql(database_url, "SELECT DISTINCT run_id FROM model_chunks")
    assert {run_id for (run_id,) in chunk_run_ids} == {
        model.run_id for model in store.models.list_versions()
    }


def test_writes_succeed_during_import(store, server, trained_item_ids, counters):
    with Traffic(server.url, trained_item_ids) as traffic:
        traffic.wait_for_writes()
        assert_ok(upload_csv(server.url))
    traffic.assert_consistent(store, counters)
    assert set(traffic.statuses) == {200}
    assert count_imported_rows(store) == CSV_USER_COUNT * CSV_ITEM_COUNT


def test_killed_or_suspended_trainer_fails_only_its_run(
    store, database_url, trained_item_ids, choose_by_mode, counters
):
    # A short lease would also fail a healthy trainer that is slow to start on a busy machine.
    with Server(database_url) as server:
        for fault in ["killed"] * choose_by_mode(1, 3) + ["suspended"] * choose_by_mode(1, 2):
            run_id = assert_ok(server.client.post("/admin/retrain"))["id"]
            trainer = find_trainer_process(server)
            if fault == "killed":
                trainer.kill()
            else:
                with store._database.begin_write() as tx:  # so the trainer cannot hold the lock
                    trainer.suspend()
                    runs.update_leased_run(tx, run_id, lease_until=tx.now)
            run = wait_for_run(server.client, run_id)
            assert run["status"] == "failed"
            assert {"killed": "killed", "suspended": "stalled"}[fault] in run["error"]
            assert not trainer.is_running()
            assert get_served_version(server) == 1
            counters[f"trainers {fault}"] += 1
        run = retrain(server.client)
        assert run["model_version"] == 2, run


def test_trainer_resumed_after_lease_expiry_cannot_publish(store, database_url, trained_item_ids):
    with Command("train", database_url=database_url, train_lease_seconds=2) as stalled:
        wait_until(lambda: [run for run in store.runs.get_page(None, 1).entries if run.stage])
        suspend_between_writes(stalled, store)
        successor = train_in_process(database_url)
        stalled.process.send_signal(signal.SIGCONT)
        assert stalled.process.wait(120) == 1 and "lease" in stalled.log
    assert [(model.version, model.run_id) for model in store.models.list_versions()] == [
        (2, successor.id),
        (1, 1),
    ]


def test_sigterm_drains_requests_and_stops_all_processes(
    store, database_url, trained_item_ids, choose_by_mode
):
    body = json.dumps({"user_id": "slow", "item_id": "late", "rating": 4}).encode()
    headers = (
        "POST /ratings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with (
        Server(database_url, workers=choose_by_mode(1, 2)) as server,
        socket.create_connection(("127.0.0.1", server.port), timeout=120) as slow_socket,
    ):
        slow_socket.sendall(headers.encode())
        assert b"100 Continue" in slow_socket.recv(1000)
        run_id = assert_ok(server.client.post("/admin/retrain"))["id"]
        find_trainer_process(server).suspend()
        server.process.terminate()
        wait_until(lambda: "Waiting for connections to close" in server.log)
        slow_socket.sendall(body)
        assert b"200 OK" in slow_socket.recv(1000)
        assert server.process.wait(120) == 0
        wait_until(lambda: not server.list_processes())
    assert ("slow", "late") in read_ratings(store)
    assert "shut down" in store.runs.get_by_id(run_id).error


def test_child_processes_exit_when_parent_is_killed(new_database, choose_by_mode):
    database_url = new_database("sqlite")
    with open_store(database_url) as store:
        fill_with_demo(store)
        for workers in choose_by_mode([1], [1, 2]):
            with Server(database_url, workers=workers) as server:
                run_id = assert_ok(server.client.post("/admin/retrain"))["id"]
                wait_until(lambda: store.runs.get_by_id(run_id).counts)  # noqa: B023
                server.process.kill()
                wait_until(lambda: not server.list_processes())
            assert store.runs.get_by_id(run_id).finished
