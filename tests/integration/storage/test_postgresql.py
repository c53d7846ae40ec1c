"""PostgreSQL deployments: behind a connection pooler, with several hosts, and in any locale."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.errors import DivisionByZero, UniqueViolation

from app.database_url import parse_database_url
from app.storage import ConflictError
from app.storage.engine.pipeline import ResponseTimeoutError
from app.storage.schema.tables import ratings
from tests.support.postgres import PASSWORD
from tests.support.processes import find_free_port, wait_until
from tests.support.rows import assert_projections_match, fill_with_demo, write_ratings
from tests.support.service import assert_ok, open_client, open_store, train_in_process
from tests.support.sql import dump_tables, execute_sql

pytestmark = pytest.mark.slow


def test_service_works_through_pgbouncer_in_transaction_mode(postgres, pgbouncer_program):
    with postgres.start_pooler(postgres.create_database()) as url, open_store(url) as store:
        items, _ = fill_with_demo(store)
        assert train_in_process(url).status == "succeeded"
        with open_client(url) as client, ThreadPoolExecutor(8) as pool:

            def write_and_recommend(number):
                pair = {"user_id": f"u{number}", "item_id": items[number]["id"]}
                assert_ok(client.post("/events", json=pair | {"type": "view"}))
                assert_ok(client.post("/ratings", json=pair | {"rating": 4}))
                assert_ok(
                    client.patch(f"/items/{pair['item_id']}", json={"attributes": {"n": number}})
                )
                assert assert_ok(client.get(f"/users/u{number}/events"))["items"]
                return assert_ok(client.get(f"/users/u{number}/recommendations"))["strategy"]

            assert set(pool.map(write_and_recommend, range(40))) == {"personal"}
        assert_projections_match(store)


def test_connection_closed_while_idle_fails_no_request(postgres):
    url = postgres.create_database()
    sessions = "FROM pg_stat_activity WHERE application_name = 'cimf'"
    sessions += " AND datname = current_database()"
    with open_store(url) as store:
        operations = (
            lambda: write_ratings(store, [("u", "a", 3)]),
            store.statistics.get_totals,
            store.histories.get_revisions,
        )
        expected = [operation() for operation in operations * 2][3:]
        for operation, result in zip(operations, expected, strict=True):
            execute_sql(url, f"SELECT pg_terminate_backend(pid) {sessions}")
            wait_until(lambda: not execute_sql(url, f"SELECT pid {sessions}"))
            assert operation() == result


def test_latin1_database_is_rejected_and_left_unchanged(postgres):
    url = postgres.create_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(ConflictError, match=r"LATIN1.*UTF8"):
        open_store(url)
    assert dump_tables(url) == {}


def test_search_folds_case_identically_on_every_backend_and_locale(postgres, new_database):
    titles = {"ÉCOLE": "école", "Straße": "STRASSE", "ΟΔΟΣ": "οδος", "İstanbul": "istanbul"}
    c_locale_url = postgres.create_database("LOCALE 'C' TEMPLATE template0")
    for url in (new_database("sqlite"), postgres.create_database(), c_locale_url):
        with open_store(url) as store:
            store.items.upsert_many(
                [{"id": str(n), "title": title} for n, title in enumerate(titles)]
            )
            store.users.upsert_many([{"id": title} for title in titles])
            for title, search in titles.items():
                items = store.items.get_page(None, 9, search).entries
                users = store.users.get_page(None, 9, search).entries
                assert [item.title for item in items] == [user.id for user in users] == [title]


def test_url_with_several_hosts_connects_to_the_reachable_one(postgres):
    url = postgres.create_database().replace("@", f"@127.0.0.1:{find_free_port()},")
    with open_client(url) as client:
        assert assert_ok(client.post("/items", json={"id": "a"}))["created"] == 1


def test_url_with_several_hosts_keeps_its_other_components():
    url = parse_database_url(f"postgres://me:a,{PASSWORD}@one,[::1]:6432/shop?sslmode=require")
    assert (url.username, url.password, url.database) == ("me", f"a,{PASSWORD}", "shop")
    assert url.query == {
        "host": "one,::1",
        "port": "5432,6432",
        "sslmode": "require",
        "target_session_attrs": "read-write",
    }
    assert parse_database_url("postgresql://me:a,b/c@host/shop").password == "a,b/c"


def test_writer_is_idle_between_statements_so_idle_timeout_applies(postgres):
    url = postgres.create_database()
    select_active = (
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'cimf' AND state = 'active'"
    )
    with open_store(url) as store, store._database.begin_write() as tx:
        tx.insert_rows(ratings, {name: [*range(20_000)] for name in ratings.c.keys()})  # noqa: SIM118
        # The insert finishes while the client does nothing, as a frozen one would.
        select_locks = "SELECT 1 FROM pg_locks WHERE relation = 'ratings'::regclass"
        wait_until(lambda: execute_sql(url, select_locks))
        wait_until(
            lambda: not execute_sql(url, f"{select_active} AND datname = current_database()")
        )
        assert execute_sql(url, select_locks)


@pytest.mark.parametrize("item_keys", [(1, 1), (1, 1, 2)], ids=["at commit", "at next insert"])
def test_deferred_error_of_bulk_insert_rolls_back_transaction(postgres, item_keys):
    columns = {name: [*range(2000)] for name in ("user_key", "rating", "time")}
    with open_store(postgres.create_database()) as store:
        with pytest.raises(UniqueViolation), store._database.begin_write() as tx:
            for item_key in item_keys:
                tx.insert_rows(ratings, columns | {"item_key": [item_key] * 2000})
        write_ratings(store, [("u", "a", 3)])
        with store._database.begin_read() as tx:
            assert len(tx.fetch_rows(ratings.select())) == 1


def test_pipeline_prepares_statements_and_recovers_from_an_error(postgres):
    with open_store(postgres.create_database()) as store:
        connection = store._database.connect()
    with connection:
        connection.autocommit = True
        for sql in ("SELECT 1 / $1::int", "SELECT $1::int + 1"):
            connection.send_statement(sql, [0])
        with pytest.raises(DivisionByZero):
            connection.receive_results()
        for sql in ("SELECT 1 / $1::int", "SELECT $1::int + 1"):
            connection.send_statement(sql, [1])
        assert connection.receive_results() == [[(1,)], [(2,)]]
        assert connection.execute("SELECT count(*) FROM pg_prepared_statements").fetchone() == (2,)


def test_response_timeout_closes_the_connection_of_a_psycopg_cursor(postgres):
    with open_store(postgres.create_database()) as store:
        connection = store._database.connect()
    connection.autocommit, connection.response_timeout = True, 0.05
    with pytest.raises(ResponseTimeoutError):
        connection.execute("SELECT pg_sleep(20)")
    assert connection.closed


def test_url_decodes_socket_directory():
    url = parse_database_url("postgresql://me@%2Fvar%2Frun%2Fpostgresql:5433/shop")
    assert (url.host, url.port, url.database) == ("/var/run/postgresql", 5433, "shop")
    assert parse_database_url("postgresql://me@%2Frun,other/shop").query["host"] == "/run,other"
