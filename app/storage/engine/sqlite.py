"""The SQLite backend."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import sqlite

from app.storage.engine.database import (
    LOCK_TIMEOUT_SECONDS,
    READ_MODES,
    CommitHook,
    Database,
    LockMode,
)
from app.storage.engine.transaction import KeyFilter, Row, RowWrite, Transaction
from app.storage.engine.write_lock import WriteLock
from app.storage.errors import UnavailableError
from app.storage.schema.tables import users

PRAGMAS = """
PRAGMA synchronous = FULL;             -- an acknowledged write survives a power failure
PRAGMA fullfsync = ON;                 -- on macOS too
PRAGMA secure_delete = ON;             -- a deleted user's bytes are overwritten
PRAGMA cache_size = -16000;            -- KiB
PRAGMA wal_autocheckpoint = 32000;     -- pages; frequently written ones are copied less often
PRAGMA journal_size_limit = 201326592; -- above the size at a checkpoint, since regrowing is slow
"""
# A large batch changes pages all over the tables. Only one connection writes at a time.
WRITER_PRAGMA = "PRAGMA cache_size = -64000"
OUTAGE_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}
MAX_PARAMETERS = 999  # the limit that every build of SQLite supports
_JOURNAL_MODE = sa.text("PRAGMA journal_mode")
_ENABLE_WAL = sa.text("PRAGMA journal_mode = WAL")
_MAX_USER_KEY = sa.select(sa.func.max(users.c.key))


class SqliteTransaction(Transaction):
    dialect = sqlite.dialect(paramstyle="qmark")
    insert_into = staticmethod(sqlite.insert)

    def send_sql(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.driver.execute(sql, parameters)

    def flush(self) -> None:
        """Do nothing: SQLite runs each statement immediately."""

    def query_sql(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        rows: list[Row] = self.driver.execute(sql, parameters).fetchall()
        return rows

    @staticmethod
    def build_values_query(columns: Sequence[sa.Column[Any]]) -> sa.Select[*Row]:
        # A single JSON parameter, because the parameter limit differs between builds.
        row = sa.func.json_each(sa.bindparam("json_rows")).table_valued("value").c.value
        if len(columns) == 1:
            return sa.select(row)
        # Without the casts, only the first column of an index would be used.
        values = [
            sa.func.json_extract(row, f"$[{index}]").cast(column.type).label(column.name)
            for index, column in enumerate(columns)
        ]
        return sa.select(*values)

    @staticmethod
    def encode_values(columns: KeyFilter) -> dict[str, Any]:
        first, *others = columns.values()
        rows = [*zip(first, *others, strict=True)] if others else first
        return {"json_rows": to_json(rows).decode()}

    def write_rows(self, write: RowWrite, columns: Mapping[str, Sequence[Any]]) -> None:
        """Insert many rows per statement where possible, since a statement costs as much as a row.

        For a multi-row statement SQLite journals each changed page, so that it can undo that
        statement alone. OR FAIL avoids this, but does not apply to an upsert's update.
        """
        compiled = self.compile_write(write, is_multi_row=False)
        values = compiled.bind_parameters(columns)
        rows_per_statement = MAX_PARAMETERS // len(columns)
        batched_count = len(values[0]) // rows_per_statement * rows_per_statement
        if batched_count and not (write.replace or write.add):
            target, placeholders = compiled.sql.removeprefix("INSERT ").split(" VALUES ")
            sql = f"INSERT OR FAIL {target} VALUES {', '.join([placeholders] * rows_per_statement)}"
            iterators = [*map(iter, values)] * rows_per_statement
            self.driver.executemany(sql, zip(*iterators, strict=False))
            values = [column[batched_count:] for column in values]
        self.driver.executemany(compiled.sql, zip(*values, strict=True))

    def allocate_user_keys(self, count: int) -> Sequence[int]:
        [(max_key,)] = self.fetch_rows(_MAX_USER_KEY)
        first_key = (max_key or 0) + 1
        return range(first_key, first_key + count)

    def read_clock(self) -> int:
        return time.time_ns() // 1000

    def lock_state(self) -> None:
        """Do nothing: a writer already locks the whole file."""


class SqliteDatabase(Database):
    transaction_class = SqliteTransaction
    begin_statements = dict.fromkeys(LockMode, ("BEGIN IMMEDIATE",)) | dict.fromkeys(
        READ_MODES, ("BEGIN",)
    )
    # Restoring a backup into an open database increments the schema version.
    epoch = (
        sa.select(sa.column("schema_version"))
        .select_from(sa.table("pragma_schema_version"))
        .scalar_subquery()
    )

    def __init__(self, url: sa.URL, before_commit: CommitHook) -> None:
        self._path = Path(url.database or "").resolve()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):  # SQLite gives the WAL file the same permissions
                self._path.touch(0o600, exist_ok=False)
            self._write_lock = WriteLock(self._path)
        except OSError as error:
            raise UnavailableError(f"cannot open {self._path}: {error.strerror}") from None
        # SQLAlchemy's pool costs more than reading a history, and these need none of its checks.
        self._idle_connections: list[sqlite3.Connection] = []
        super().__init__(url.set(database=str(self._path)), before_commit)
        sa.event.listen(
            self._write_engine, "connect", lambda driver, _: driver.execute(WRITER_PRAGMA)
        )

    @staticmethod
    def aggregate_as_hex(column: sa.ColumnElement[bytes]) -> sa.ColumnElement[str]:
        return sa.func.group_concat(sa.func.hex(column), sa.literal_column("''"))

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False
        )
        connection.executescript(PRAGMAS)
        return connection

    def run_query(self, sql: str, parameters: list[Any]) -> list[Row]:
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = self.connect()
        try:
            return connection.execute(sql, parameters).fetchall()
        finally:
            self._idle_connections.append(connection)

    async def run_query_async(self, sql: str, parameters: list[Any]) -> list[Row]:
        """Run the query inline, which costs less than a thread. In WAL mode no writer blocks it."""
        return self.run_query(sql, parameters)

    def initialize(self) -> None:
        if self.fetch_rows(_JOURNAL_MODE) != [("wal",)]:
            with self._write_lock.acquire():
                self.fetch_rows(_ENABLE_WAL)

    def acquire_write_lock(self, mode: LockMode) -> AbstractContextManager[object]:
        if mode == LockMode.MIGRATION:
            return self._write_lock.acquire()
        return self._write_lock.acquire(LOCK_TIMEOUT_SECONDS)

    def is_outage(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in OUTAGE_CODES

    def reset_after_outage(self, error: BaseException) -> None:
        """Keep the connections: on a full disk they still read, while a new one may not open."""

    def close(self) -> None:
        super().close()
        while self._idle_connections:
            self._idle_connections.pop().close()
        self._write_lock.close()
