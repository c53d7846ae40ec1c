"""No client can starve the others: work is queued by kind, shed at a limit, and cancelled."""

import asyncio
import gc
import socket
import threading
from collections import Counter
from contextlib import asynccontextmanager

import httpx
import pytest
import uvicorn
from fastapi import APIRouter, Response
from uvicorn.server import ServerState

from app.api.routes import health
from app.api.server import http_protocol
from app.api.server.executors import THREAD_COUNTS, ExecutorName
from app.api.server.routing import ParsedRequest, Route
from app.api.server.service import Reader
from app.serving.cancellation import raise_if_cancelled
from app.storage import UnavailableError
from tests.support.processes import wait_until
from tests.support.sample_store import assert_problem
from tests.support.service import assert_ok, open_client


class BlockingService:
    """The service with an extra route, which blocks a thread of an executor until released."""

    def __init__(self, database_url, **settings):
        self._client = open_client(database_url, **settings)
        self.received, self.started, self.watched = [], [], []
        self.released, self.disconnected = threading.Event(), asyncio.Event()
        self.error = None  # raised on release
        router = APIRouter(route_class=Route)

        @router.get("/block/{executor}")
        async def block_executor(service: Reader, executor: ExecutorName) -> None:
            self.received.append(executor)
            await service.executors.run(executor, self._wait_for_release)

        self._client.app.include_router(router)

    def _wait_for_release(self):
        self.started.append(1)
        while not self.released.wait(0.005):
            raise_if_cancelled()
        if self.error:
            raise self.error

    @asynccontextmanager
    async def connect(self):
        """Yield an async client whose requests disconnect when `disconnected` is set."""

        async def call_application(scope, _, send):
            async def receive():
                self.watched.append(1)
                await self.disconnected.wait()
                return {"type": "http.disconnect"}

            await self._client.app(scope | {"state": self._client.app_state}, receive, send)

        transport = httpx.ASGITransport(call_application)
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
        with self._client:
            try:
                async with client:
                    yield client
            finally:
                self.released.set()

    async def saturate_executor(self, client, executor, request_count):
        responses = asyncio.gather(
            *(client.get(f"/block/{executor}") for _ in range(request_count))
        )
        expected = request_count, THREAD_COUNTS[executor]
        await wait_until_async(lambda: (len(self.received), len(self.started)) == expected)
        return responses


async def wait_until_async(condition):
    await asyncio.to_thread(wait_until, condition)


def count_statuses(responses):
    return Counter(response.status_code for response in responses)


@pytest.mark.parametrize("executor", ["bulk", "reading", "writing"])
def test_saturated_executor_blocks_no_list_and_no_probe(new_database, executor):
    async def run_test(service):
        async with service.connect() as client:
            blocked = await service.saturate_executor(client, executor, 40)
            for path in ("/popular", "/users/u/recommendations", "/health/ready", "/metrics"):
                assert (await client.get(path)).status_code == 200
            service.released.set()
            assert count_statuses(await blocked) == {200: 40}

    asyncio.run(run_test(BlockingService(new_database("sqlite"))))


def test_bulk_reads_use_only_a_fraction_of_the_pending_limit(new_database):
    async def run_test(service):
        async with service.connect() as client:
            blocked = await service.saturate_executor(client, "bulk", 40)
            assert_ok(await client.get("/popular"))
            service.released.set()
            assert count_statuses(await blocked) == {200: 4, 503: 36}

    asyncio.run(run_test(BlockingService(new_database("sqlite"), max_pending_requests=32)))


def test_client_disconnect_cancels_reads(new_database):
    async def run_test(service):
        async with service.connect() as client:
            blocked = await service.saturate_executor(client, "bulk", 40)
            await wait_until_async(lambda: len(service.watched) == 40)
            service.disconnected.set()
            assert count_statuses(await blocked) == {499: 40}

    service = BlockingService(new_database("sqlite"))
    asyncio.run(run_test(service))
    assert len(service.started) == THREAD_COUNTS["bulk"]


def test_client_disconnect_does_not_cancel_writes(new_database):
    async def run_test(service):
        async with service.connect() as client:
            blocked = await service.saturate_executor(client, "writing", 40)
            service.disconnected.set()
            await asyncio.sleep(0.2)  # time for a wrong cancellation; passing does not need it
            service.released.set()
            assert (count_statuses(await blocked), len(service.started)) == ({200: 40}, 40)

    asyncio.run(run_test(BlockingService(new_database("sqlite"))))


def test_reads_queued_behind_a_database_timeout_fail_without_running(new_database):
    async def run_test(service):
        async with service.connect() as client:
            blocked = await service.saturate_executor(client, "reading", 40)
            service.error = UnavailableError("lock timeout")
            service.released.set()
            assert count_statuses(await blocked) == {503: 40}
            assert len(service.started) == THREAD_COUNTS["reading"]
            service.error = None
            assert_ok(await client.get("/block/reading"))

    asyncio.run(run_test(BlockingService(new_database("sqlite"))))


def test_readiness_fails_while_the_ranking_executor_is_stalled(new_database, monkeypatch):
    async def run_test(service):
        async with service.connect() as client:
            blocked = await service.saturate_executor(client, "ranking", 8)
            with monkeypatch.context() as patch:
                patch.setattr(health, "READINESS_TIMEOUT_SECONDS", 0.2)
                assert "would wait" in assert_problem(await client.get("/health/ready"), 503)
            assert_ok(await client.get("/health/live"))
            service.released.set()
            await blocked
            assert_ok(await client.get("/health/ready"))

    asyncio.run(run_test(BlockingService(new_database("sqlite"))))


def test_requests_above_the_pending_limit_are_shed(database_url):
    async def run_test(service):
        async with service.connect() as client:
            # The requests block, because a fast one would free its slot before the rest arrive.
            burst = [asyncio.create_task(client.get("/block/ranking")) for _ in range(9)]
            await wait_until_async(lambda: sum(task.done() for task in burst) >= 5)
            service.released.set()
            assert count_statuses(await asyncio.gather(*burst)) == {200: 4, 503: 5}
            assert_ok(await client.get("/popular"))

    asyncio.run(run_test(BlockingService(database_url, max_pending_requests=4)))


def test_connection_is_closed_when_the_client_never_reads_the_response(monkeypatch):
    async def run_test():
        config = uvicorn.Config(Response(bytes(2**26)), lifespan="off", log_config=None)
        state, loop = ServerState(), asyncio.get_running_loop()
        server_socket, client_socket = socket.socketpair()
        with client_socket:
            await loop.connect_accepted_socket(
                lambda: http_protocol.HttpProtocol(config, state, {}), server_socket
            )
            client_socket.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            await asyncio.to_thread(wait_until, lambda: not state.connections, 30)
            assert client_socket.recv(12) == b"HTTP/1.1 200"

    monkeypatch.setattr(http_protocol, "BODY_TIMEOUT_SECONDS", 0.1)
    asyncio.run(run_test())


def test_rejected_body_is_freed_without_the_garbage_collector(rejecting_client):
    gc.collect()
    gc.disable()
    try:
        for path in ("/recommendations", "/items"):
            assert_problem(rejecting_client.post(path, json={"unknown": "x" * 100_000}), 422)
        wait_until(lambda: ParsedRequest not in map(type, gc.get_objects()), 10)
    finally:
        gc.enable()
