"""Scenario results while servers are killed and the database rejects writes."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from app.experiments.served_list_recorder import FLUSH_INTERVAL_SECONDS
from app.storage.engine.database import LockMode
from tests.faults.traffic import open_http_client
from tests.support.postgres import Postgres
from tests.support.processes import Server, wait_until
from tests.support.service import assert_ok

VARIANTS = {"variants": {"a": {"share": 1}, "b": {"share": 1, "list": "popular"}}}


def create_scenario(client):
    assert_ok(client.post("/items", json=[{"id": f"item{index}"} for index in range(20)]))
    assert_ok(client.put("/admin/scenarios/home", json=VARIANTS))


def request_list(client, user_id):
    return assert_ok(client.get(f"/users/{user_id}/recommendations?scenario=home"))


def sum_result(client, metric):
    variants = assert_ok(client.get("/admin/scenarios/home/results"))["variants"]
    return sum(variant[metric] for variant in variants.values())


def test_replicas_count_exactly_and_sigkill_loses_only_unflushed_impressions(
    database_url, choose_by_mode, counters
):
    def request_and_click(url, users):
        with open_http_client(url) as http:
            for user in users:
                click = {"user_id": user, "item_id": "item0", "type": "click"}
                assert_ok(
                    http.post(
                        "/events", json=click | {"list_id": request_list(http, user)["list_id"]}
                    )
                )

    def edit_until_killed(url, acknowledged, has_started):
        with open_http_client(url) as http, suppress(httpx.TransportError):
            for n in itertools.count(1):
                request_list(http, f"late-{n}")
                assert_ok(http.put("/admin/scenarios/edited", json={"variants": {"a": {"n": n}}}))
                acknowledged.append(n)
                if n > 10:
                    has_started.set()

    users = [f"user{index % 25}" for index in range(100)]
    with Server(database_url) as survivor, ThreadPoolExecutor(4) as pool:
        client = survivor.client
        create_scenario(client)
        for round_index in range(1, choose_by_mode(1, 5) + 1):
            initial_count, acknowledged, has_started = (
                sum_result(client, "lists"),
                [],
                threading.Event(),
            )
            with Server(database_url) as victim:
                list(pool.map(request_and_click, [survivor.url, victim.url] * 2, [users] * 4))
                wait_until(lambda: sum_result(client, "lists") == initial_count + 400)  # noqa: B023
                editing = pool.submit(edit_until_killed, victim.url, acknowledged, has_started)
                assert has_started.wait(120)
                victim.kill()
                editing.result()
            assert 400 <= sum_result(client, "lists") - initial_count <= 400 + len(acknowledged) + 1
            assert sum_result(client, "clicks") == 400 * round_index
            saved = assert_ok(client.get("/admin/scenarios/edited"))
            assert saved["variants"]["a"]["n"] == saved["comparison"] >= acknowledged[-1]
            assert_ok(client.delete("/admin/scenarios/edited"))
            counters["kills"] += 1
        assert "Traceback" not in survivor.log


def test_lists_do_not_block_on_impression_writes(client, store):
    create_scenario(client)
    with store._database.begin_write(LockMode.EXCLUSIVE):  # as a long import would
        for index in range(20):
            assert request_list(client, f"user{index}")["items"]
            time.sleep(FLUSH_INTERVAL_SECONDS / 10)
    assert sum_result(client, "lists") == 20


def test_impression_counts_survive_postgresql_outage(postgres_programs, choose_by_mode, counters):
    with Postgres() as postgres, Server(postgres.create_database()) as server:
        client = server.client
        create_scenario(client)
        for round_index in range(1, choose_by_mode(1, 5) + 1):
            for index in range(30):
                request_list(client, f"user{index}")
            postgres.stop("fast")
            for response in (
                client.get("/popular?scenario=home"),
                client.get("/admin/scenarios/home/results"),
                client.put("/admin/scenarios/home", json={"variants": {"other": {}}}),
                client.post("/admin/preview", json={"variant": {}}),
                client.post("/together", json={"items": ["item0"]}),
            ):
                assert response.status_code == 503 and response.headers["retry-after"]
            postgres.start()
            wait_until(server.is_ready)
            wait_until(lambda: sum_result(client, "lists") >= 30 * round_index)  # noqa: B023
            assert sum_result(client, "users") == 30
            assert sum_result(client, "lists") == 30 * round_index
            counters["outages"] += 1
        assert "Traceback" not in server.log
