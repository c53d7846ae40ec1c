"""The PostgreSQL backend.

It works through a connection pooler in transaction mode: no lock outlives a transaction, and
session state is used only on direct connections.
"""

import struct
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, cast

import numpy as np
import psycopg
import sqlalchemy as sa
from psycopg import errors
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql

from app.storage.engine.async_reader import AsyncReader
from app.storage.engine.database import (
    LOCK_TIMEOUT_SECONDS,
    READ_MODES,
    CommitHook,
    Database,
    LockMode,
)
from app.storage.engine.pipeline import READ_LOCK_TIMEOUT_SECONDS, PipelineConnection
from app.storage.engine.transaction import KeyFilter, Row, RowWrite, Transaction
from app.storage.engine.write_lock import BUSY_MESSAGE
from app.storage.errors import ConflictError, StoreError, UnavailableError
from app.storage.schema.tables import user_keys

# A stalled server enforces no timeout of its own, so the client limits how long it may be silent.
RESPONSE_TIMEOUT_SECONDS = 5  # for a short query, or the BEGIN of a read transaction
SCAN_TIMEOUT_SECONDS = 60  # for the later statements of a read transaction
CONNECTION_DEFAULTS = {
    "application_name": "cimf",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    # These detect a server that vanished without closing the connection.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
SUPPORTED_ENCODINGS = ("UTF8", "SQL_ASCII")  # SQL_ASCII stores any bytes unchanged

# Lock order: the rows lock, the state lock, users by key, the impression totals, a change log.
_STATE_LOCK_ID = int.from_bytes(b"cimf")
_LOCK_STATE = f"pg_advisory_xact_lock({_STATE_LOCK_ID})"
_LOCK_ROWS_EXCLUSIVE = f"pg_advisory_xact_lock({_STATE_LOCK_ID + 1})"
_LOCK_ROWS_SHARED = f"pg_advisory_xact_lock_shared({_STATE_LOCK_ID + 1})"
# Otherwise a crash could lose acknowledged writes, and revisions that workers have cached.
_FLUSH_COMMIT = (
    "CASE current_setting('synchronous_commit') WHEN 'off' "
    "THEN set_config('synchronous_commit', 'local', true) END"
)
_NEXT_USER_KEYS = sa.select(user_keys.next_value()).select_from(
    sa.func.generate_series(1, sa.bindparam("count", type_=sa.Integer))
)
_CLOCK = sa.select((sa.extract("epoch", sa.func.clock_timestamp()) * 10**6).cast(sa.BigInteger))
_ENCODING = sa.select(sa.func.current_setting("server_encoding"))
_TEXT_OID, _BYTEA_OID, _BIGINT_OID = (
    psycopg.postgres.types[name].oid for name in ("text", "bytea", "int8")
)
_BIGINT_ELEMENT = np.dtype([("length", ">i4"), ("value", ">i8")])
MIN_BINARY_INTEGERS = 100  # fewer are faster to encode as text
_pack_length = struct.Struct(">i").pack


def _build_read_begin(lock_timeout: float) -> tuple[str, ...]:
    return (
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        f"SET LOCAL lock_timeout = '{lock_timeout}s'",
    )


def _build_write_begin(*locks: str, lock_timeout: float = LOCK_TIMEOUT_SECONDS) -> tuple[str, ...]:
    settings = {
        "lock_timeout": f"{lock_timeout}s",
        # Disconnects a writer that freezes while it holds a lock.
        "idle_in_transaction_session_timeout": f"{LOCK_TIMEOUT_SECONDS}s",
        # Every row that a writer needs has an index, which the planner would ignore while its
        # statistics lag behind a bulk load.
        "enable_hashjoin": "off",
        "enable_mergejoin": "off",
        "plan_cache_mode": "force_generic_plan",
        "jit": "off",
    }
    calls = [f"set_config('{name}', '{value}', true)" for name, value in settings.items()]
    return (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        f"SELECT {', '.join([*calls, _FLUSH_COMMIT, *locks])}",
    )


class PostgresTransaction(Transaction):
    dialect = postgresql.psycopg.dialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
    insert_into = staticmethod(postgresql.insert)
    driver: PipelineConnection

    def send_sql(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.driver.send_statement(sql, parameters)
        # The server's idle timeout does not apply to a writer that freezes during a round trip.
        if self.driver.has_sent_bulk:
            self.driver.start_statements()

    def flush(self) -> None:
        self.driver.receive_results()

    def query_sql(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        self.driver.send_statement(sql, parameters)
        return self.driver.receive_results()[-1]

    @staticmethod
    def build_values_query(columns: Sequence[sa.Column[Any]]) -> sa.Select[*Row]:
        arrays = [
            sa.bindparam(f"{column.name}_array", type_=postgresql.ARRAY(column.type))
            for column in columns
        ]
        # In the select list, because in FROM the server first copies the rows to a tuple store.
        return sa.select(
            *(
                sa.func.unnest(array, type_=column.type).label(column.name)
                for array, column in zip(arrays, columns, strict=True)
            )
        )

    @staticmethod
    def encode_values(columns: KeyFilter) -> dict[str, Any]:
        return {
            f"{column.name}_array": _encode_array(column, values)
            for column, values in columns.items()
        }

    def write_rows(self, write: RowWrite, columns: Mapping[str, Sequence[Any]]) -> None:
        is_multi_row = len(next(iter(columns.values()))) > 1
        if is_multi_row:
            parameters = self.encode_values(
                {write.table.c[name]: values for name, values in columns.items()}
            )
        else:
            parameters = {name: values[0] for name, values in columns.items()}
        compiled = self.compile_write(write, is_multi_row=is_multi_row)
        self.send_sql(compiled.sql, compiled.bind_parameters(parameters))

    def allocate_user_keys(self, count: int) -> Sequence[int]:
        return [key for (key,) in self.fetch_rows(_NEXT_USER_KEYS, count=count)]

    def read_clock(self) -> int:
        [(microseconds,)] = self.fetch_rows(_CLOCK)
        return int(microseconds)

    def lock_state(self) -> None:
        self.query_sql(f"SELECT {_LOCK_STATE}", ())
        if not self._changed_scopes:
            self._state = None  # it may have changed while this writer waited


class PostgresDatabase(Database):
    transaction_class = PostgresTransaction
    begin_statements = {  # noqa: RUF012
        LockMode.READ: _build_read_begin(READ_LOCK_TIMEOUT_SECONDS),
        LockMode.SNAPSHOT: _build_read_begin(LOCK_TIMEOUT_SECONDS),
        LockMode.ROWS: _build_write_begin(_LOCK_ROWS_SHARED),
        LockMode.ROWS_NOWAIT: _build_write_begin(_LOCK_ROWS_SHARED, lock_timeout=0.05),
        LockMode.STATE: _build_write_begin(_LOCK_STATE),
        LockMode.EXCLUSIVE: _build_write_begin(_LOCK_ROWS_EXCLUSIVE, _LOCK_STATE),
        LockMode.MIGRATION: (
            *_build_write_begin(lock_timeout=0),
            "SET LOCAL statement_timeout = 0",
            f"SELECT {_LOCK_ROWS_EXCLUSIVE}, {_LOCK_STATE}",
        ),
    }
    # A failover changes the server's start time, and a restore changes the table's file.
    epoch = sa.func.concat(
        sa.extract("epoch", sa.func.pg_postmaster_start_time()),
        sa.func.pg_relation_filepath(sa.literal_column("'state'")),
    )

    def __init__(self, url: sa.URL, before_commit: CommitHook) -> None:
        super().__init__(url.set(drivername="postgresql+psycopg"), before_commit)
        self._state_writer_lock = threading.Lock()
        self._query_engine = self._create_engine(
            RESPONSE_TIMEOUT_SECONDS, pool_size=3, max_overflow=4, pool_reset_on_return=None
        )
        # One reader for each statement, so that a locked table delays only the queries that use it.
        self._async_readers: dict[str, AsyncReader] = {}
        for engine in (self._query_engine, self._read_engine, self._write_engine):
            sa.event.listen(engine, "checkout", _reject_closed_connection)

    @staticmethod
    def aggregate_as_hex(column: sa.ColumnElement[bytes]) -> sa.ColumnElement[str]:
        text = sa.func.encode(column, sa.literal_column("'hex'"))
        return sa.func.string_agg(text, sa.literal_column("''"))

    def connect(self) -> PipelineConnection:
        _, url_options = self._query_engine.dialect.create_connect_args(self.url)
        options = {**CONNECTION_DEFAULTS, **url_options, "prepare_threshold": None}
        try:
            connection = PipelineConnection.connect(**options)
        except psycopg.ProgrammingError as error:
            raise StoreError(f"CIMF_DATABASE_URL: {str(error).strip()}") from None
        connection.response_timeout = RESPONSE_TIMEOUT_SECONDS
        connection.configure_session()
        return connection

    def run_query(self, sql: str, parameters: list[Any]) -> list[Row]:
        with closing(self._query_engine.raw_connection()) as connection:
            driver = cast(PipelineConnection, connection.driver_connection)
            driver.ensure_lock_timeout()
            driver.send_statement(sql, parameters)
            return driver.receive_results()[-1]

    async def run_query_async(self, sql: str, parameters: list[Any]) -> list[Row]:
        if sql not in self._async_readers:
            self._async_readers[sql] = AsyncReader(self.connect, sql)
        return await self._async_readers[sql].submit(tuple(parameters))

    def _send_begin(self, tx: Transaction, mode: LockMode) -> None:
        is_read = mode in READ_MODES
        tx.driver.response_timeout = RESPONSE_TIMEOUT_SECONDS if is_read else None
        super()._send_begin(tx, mode)
        if is_read:
            tx.flush()  # BEGIN is always fast, so it detects a stalled server early
            tx.driver.response_timeout = SCAN_TIMEOUT_SECONDS if mode == LockMode.READ else None

    def initialize(self) -> None:
        [(encoding,)] = self.fetch_rows(_ENCODING)
        if encoding not in SUPPORTED_ENCODINGS:
            raise ConflictError(
                f"the database's encoding is {encoding}, which cannot hold every id and title; "
                "create one with ENCODING 'UTF8' TEMPLATE template0, and restore any data into it"
            )

    @contextmanager
    def acquire_write_lock(self, mode: LockMode) -> Iterator[None]:
        if mode in (LockMode.ROWS, LockMode.ROWS_NOWAIT):
            yield
            return
        # The other modes queue in this process, to leave the pool's connections to row writers.
        if not self._state_writer_lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise UnavailableError(BUSY_MESSAGE)
        try:
            yield
        finally:
            self._state_writer_lock.release()

    def is_outage(self, error: BaseException) -> bool:
        return isinstance(
            error,
            psycopg.OperationalError
            | psycopg.InterfaceError
            | errors.IdleInTransactionSessionTimeout
            | errors.InsufficientPrivilege
            | errors.ReadOnlySqlTransaction,
        )

    def is_contention(self, error: BaseException, mode: LockMode) -> bool:
        if mode == LockMode.ROWS_NOWAIT and isinstance(error, errors.LockNotAvailable):
            return True
        is_race = isinstance(error, errors.UniqueViolation | errors.DeadlockDetected)
        return is_race and mode in (LockMode.ROWS, LockMode.ROWS_NOWAIT)

    def is_disconnected(self, driver: Any) -> bool:
        return bool(driver.closed)

    def reset_after_outage(self, error: BaseException) -> None:
        if not isinstance(error, errors.LockNotAvailable):
            self.close()  # idle connections are probably dead too; the pools refill on demand

    def close(self) -> None:
        super().close()
        self._query_engine.dispose()
        for reader in list(self._async_readers.values()):
            reader.close()


def _reject_closed_connection(driver: PipelineConnection, *_: object) -> None:
    if driver.is_closed_by_server():
        raise sa.exc.DisconnectionError


def _encode_array(column: sa.Column[Any], values: Sequence[Any]) -> str | bytes:
    """Encode an array parameter. psycopg's encoder is far slower, as it inspects every element."""
    if isinstance(column.type, sa.Text):
        oid = _TEXT_OID
        elements = _join_elements([None if text is None else text.encode() for text in values])
    elif isinstance(column.type, sa.LargeBinary):
        oid, elements = _BYTEA_OID, _join_elements(values)
    elif (
        isinstance(column.type, sa.BigInteger)
        and len(values) >= MIN_BINARY_INTEGERS
        and not column.nullable
    ):
        records = np.empty(len(values), _BIGINT_ELEMENT)
        records["length"], records["value"] = 8, np.fromiter(values, np.int64, len(values))
        oid, elements = _BIGINT_OID, records.tobytes()
    else:  # a JSON list of numbers differs from an array literal only in its brackets
        return f"{{{to_json(values)[1:-1].decode()}}}"
    return struct.pack(">5i", 1, True, oid, len(values), 1) + elements  # one dimension, nullable


def _join_elements(values: Sequence[bytes | None]) -> bytes:
    return b"".join(
        [
            _pack_length(-1) if value is None else _pack_length(len(value)) + value
            for value in values
        ]
    )
