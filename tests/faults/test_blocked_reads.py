"""A read that PostgreSQL blocks, by a lock or by stalling, returns 503 and later recovers."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from app.serving.recommender import Recommender
from app.storage import UnavailableError
from app.storage.engine import postgres as postgres_engine
from tests.support.processes import wait_until
from tests.support.sample_store import assert_problem, get_item_ids
from tests.support.service import assert_ok, open_client, open_store
from tests.support.sql import connect, execute_sql

HANG_SECONDS = 25  # far above the service's read timeouts, and below its write timeout
LIST_PATH = "/users/v/recommendations"
# An async read, a single query on a thread, and two read transactions.
USER_PATHS = (LIST_PATH, "/users/u/predictions/a", "/users/u", "/users")
COUNT_LOCK_WAITERS = (
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@pytest.fixture
def direct_url(postgres):
    return postgres.create_database()


@pytest.fixture(params=["direct", "pgbouncer"])
def client(request, postgres, direct_url, monkeypatch):
    # Without the background refresh, the requests themselves must catch up with a write.
    monkeypatch.setattr(Recommender, "refresh_caches", lambda _: None)
    with ExitStack() as stack:
        url = direct_url
        if request.param == "pgbouncer":
            request.getfixturevalue("pgbouncer_program")
            url = stack.enter_context(postgres.start_pooler(direct_url))
        client = stack.enter_context(open_client(url))
        post_event(client)
        for path in USER_PATHS:
            assert_ok(client.get(path))
        yield client


@pytest.fixture
def pool():
    with ThreadPoolExecutor(32) as executor:
        yield executor


def post_event(client, item_id="a", event_type="view"):
    assert_ok(client.post("/events", json={"user_id": "u", "item_id": item_id, "type": event_type}))


def assert_all_unavailable(pool, client, paths):
    for response in pool.map(client.get, paths, timeout=HANG_SECONDS):
        assert_problem(response, 503)
        assert response.headers["retry-after"] == "1"


@contextmanager
def lock_table(url, table):
    with connect(url) as connection:
        connection.exec_driver_sql(f"LOCK TABLE {table}")
        yield


@contextmanager
def suspend_server(postgres):
    pid = int((postgres.directory / "data/postmaster.pid").read_text().split()[0])
    postmaster = psutil.Process(pid)
    postmaster.suspend()
    backends = postmaster.children()
    try:
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.suspend()
        yield
    finally:
        for process in (*backends, postmaster):
            with suppress(psutil.NoSuchProcess):
                process.resume()


def test_locked_users_table_returns_503_and_fails_readiness(client, direct_url, pool):
    with lock_table(direct_url, "users"):
        assert_all_unavailable(pool, client, [*USER_PATHS * 6, "/health/ready"])
        # No backend is left waiting, where it would count against max_connections.
        wait_until(lambda: execute_sql(direct_url, COUNT_LOCK_WAITERS) == [(0,)], HANG_SECONDS)
        assert get_item_ids(assert_ok(client.get("/popular"))) == ["a"]
    for path in (*USER_PATHS, "/health/ready"):
        assert_ok(client.get(path))


@pytest.mark.parametrize(
    ("table", "item_id", "event_type"),
    [("activity", "a", "new"), ("event_types", "a", "new"), ("items", "b", "view")],
)
def test_blocked_cache_refresh_returns_503_and_fails_readiness(
    client, direct_url, pool, table, item_id, event_type
):
    post_event(client, item_id, event_type)
    with lock_table(direct_url, table):
        assert_all_unavailable(pool, client, [LIST_PATH, "/popular"] * 12)
        assert_all_unavailable(pool, client, ["/health/ready"])
    assert_ok(client.get("/health/ready"))
    assert item_id in get_item_ids(assert_ok(client.get(LIST_PATH)))


def test_blocked_count_update_returns_503_and_fails_readiness(client, direct_url, pool):
    post_event(client)
    with lock_table(direct_url, "activity"):
        assert_all_unavailable(pool, client, [LIST_PATH, "/popular"] * 12)
        assert_all_unavailable(pool, client, ["/health/ready"])
    assert_ok(client.get("/health/ready"))
    assert get_item_ids(assert_ok(client.get(LIST_PATH))) == ["a"]


@pytest.mark.parametrize("table", ["users", "activity", "event_types"])
def test_brief_lock_delays_lists_but_not_the_event_loop(direct_url, pool, monkeypatch, table):
    monkeypatch.setattr(Recommender, "refresh_caches", lambda _: None)
    # The lock must outlast no timeout, however slow the machine is.
    monkeypatch.setattr(postgres_engine, "RESPONSE_TIMEOUT_SECONDS", 120)
    monkeypatch.setattr("app.storage.engine.pipeline.READ_LOCK_TIMEOUT_SECONDS", 120)
    with open_client(direct_url) as client:
        post_event(client)
        assert_ok(client.get("/popular"))
        post_event(client, event_type="new" if table == "event_types" else "view")
        with lock_table(direct_url, table):
            lists = [pool.submit(client.get, LIST_PATH) for _ in range(3)]
            wait_until(lambda: execute_sql(direct_url, COUNT_LOCK_WAITERS) != [(0,)])
            assert_ok(pool.submit(client.get, "/health/live").result(HANG_SECONDS))
        assert [get_item_ids(assert_ok(future.result())) for future in lists] == [["a"]] * 3


def test_stalled_server_returns_503_and_fails_readiness(client, postgres, pool):
    paths = [*USER_PATHS, "/popular", "/health/ready"]
    with suspend_server(postgres):
        assert_all_unavailable(pool, client, paths * 4)
        assert_ok(client.get("/health/live"))
    for path in paths:
        wait_until(lambda: client.get(path).is_success)  # noqa: B023


def test_read_that_waits_for_a_connection_fails_soon_on_a_stalled_server(
    direct_url, postgres, pool
):
    def begin_read():
        with pytest.raises(UnavailableError), store._database.begin_read() as tx:
            tx.flush()

    with open_store(direct_url) as store, suspend_server(postgres):
        reads = [pool.submit(begin_read) for _ in range(12)]  # more than the pool's connections
        for read in as_completed(reads, HANG_SECONDS):
            read.result()
