"""Input that far exceeds each size limit, sent to a server with a memory limit."""

import gzip
import json
import sys

import psutil
import pytest

from app.field_types import MAX_BATCH
from tests.support.processes import Server
from tests.support.service import assert_ok

MEGABYTE = 2**20
HEADROOM = 1024 * MEGABYTE
JSON_HEADERS = {"content-type": "application/json"}


def iter_oversized_bodies():
    rating = {"user_id": "u", "item_id": "i", "rating": 3}
    yield "/ratings", b" " * 65 * MEGABYTE
    yield "/ratings", b"[" + b"{}," * 20 * MEGABYTE + b"{}]"
    yield "/ratings", json.dumps([rating] * (MAX_BATCH + 1))
    yield "/ratings", json.dumps(rating | {"user_id": "u" * 50 * MEGABYTE})
    yield "/items", b'{"id": "i", "attributes": {"a": ' + b"[" * MEGABYTE
    yield "/items", json.dumps({"id": "i", "attributes": {"a": "x" * 50 * MEGABYTE}})
    yield "/items", json.dumps({"id": "i", "attributes": {"a": [0] * MEGABYTE}})
    yield "/items", json.dumps({"id": "i", "attributes": dict.fromkeys(range(MEGABYTE), 0)})
    yield "/items", json.dumps({"id": "i", "embedding": [0] * MEGABYTE})
    yield (
        "/events",
        json.dumps([{"user_id": "u", "item_id": "i", "type": "view"}] * (MAX_BATCH + 1)),
    )
    yield "/users", json.dumps({"id": "u", "interests": {"a": [0] * MEGABYTE}})
    yield "/recommendations", json.dumps({"n": 10**12})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a running process's memory")
def test_oversized_input_is_rejected_within_memory_limit(new_database, counters):
    rows = gzip.compress(b"user,item,rating\n" + b"u,i,3\n" * MEGABYTE)
    compressed_upload = rows * (2 * HEADROOM // (6 * MEGABYTE))
    with Server(new_database("sqlite"), max_unpacked_bytes=100 * MEGABYTE) as server:
        assert_ok(server.client.post("/admin/import", content=b"user,item,rating\nann,tea,3\n"))
        process = psutil.Process(server.process.pid)
        limit = process.memory_info().data + HEADROOM
        process.rlimit(psutil.RLIMIT_DATA, (limit, limit))

        for path, body in iter_oversized_bodies():
            response = server.client.post(path, content=body, headers=JSON_HEADERS)
            assert response.status_code in (413, 422) and len(response.content) < 10_000
            counters["rejected"] += 1
        assert (
            server.client.post(
                "/admin/import?filename=a.csv.gz", content=compressed_upload
            ).status_code
            == 413
        )
        counters["rejected"] += 1
        stats = assert_ok(server.client.get("/admin/stats"))
    assert (stats["users"], stats["items"], stats["ratings"]) == (1, 1, 1)
