"""Connection pools and transactions, common to both backends. Readers never wait for writers."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, ClassVar

import sqlalchemy as sa

from app.storage.engine.transaction import Row, Transaction
from app.storage.errors import ContentionError, UnavailableError

LOCK_TIMEOUT_SECONDS = 30
# Short, because the pool wakes no waiter when another thread fails to connect.
READ_POOL_TIMEOUT_SECONDS = 10
# While this is true, write transactions are rolled back instead of committed.
DRY_RUN = ContextVar("dry_run", default=False)

type CommitHook = Callable[[Transaction], None]
type Query = sa.Select[*Row] | sa.TextClause


class LockMode(Enum):
    """What a transaction locks. On SQLite, every write mode locks out all other writers."""

    READ = auto()
    SNAPSHOT = auto()  # as READ, with the longer timeouts that a batch job can afford
    ROWS = auto()  # the rows that it selects for update
    ROWS_NOWAIT = auto()  # as ROWS, but it raises ContentionError instead of waiting
    STATE = auto()  # the catalogue, settings, runs and models
    EXCLUSIVE = auto()  # all of the above
    MIGRATION = auto()  # as EXCLUSIVE, with no timeout: another replica may be migrating


READ_MODES = (LockMode.READ, LockMode.SNAPSHOT)


class Database(ABC):
    transaction_class: ClassVar[type[Transaction]]
    begin_statements: ClassVar[Mapping[LockMode, Sequence[str]]]
    # Identifies this copy of the data. It changes after a restore or a failover, when the same
    # revisions and keys may refer to different data.
    epoch: ClassVar[sa.ColumnElement[Any]]

    def __init__(self, url: sa.URL, before_commit: CommitHook) -> None:
        """`before_commit` runs as the last step of every write transaction."""
        self.url, self._before_commit = url, before_commit
        self.write_failed_at: float | None = None
        # Separate pools, so that reads never queue behind writers that are waiting for a lock.
        self._read_engine = self._create_engine(
            READ_POOL_TIMEOUT_SECONDS, pool_size=2, max_overflow=6
        )
        self._write_engine = self._create_engine(pool_size=2, max_overflow=6)

    def _create_engine(
        self, pool_timeout: float = LOCK_TIMEOUT_SECONDS, **pool_options: Any
    ) -> sa.Engine:
        # AUTOCOMMIT, because each lock mode sends its own BEGIN.
        return sa.create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",
            creator=self.connect,
            poolclass=sa.QueuePool,
            pool_use_lifo=True,
            pool_timeout=pool_timeout,
            hide_parameters=True,
            **pool_options,
        )

    @staticmethod
    @abstractmethod
    def aggregate_as_hex(column: sa.ColumnElement[bytes]) -> sa.ColumnElement[str]:
        """Return an aggregate that concatenates binary values as hexadecimal text."""

    @abstractmethod
    def connect(self) -> Any:
        """Open a new driver connection."""

    @abstractmethod
    def run_query(self, sql: str, parameters: list[Any]) -> list[Row]:
        """Run one statement on a dedicated pool, so that it never queues behind a scan."""

    @abstractmethod
    async def run_query_async(self, sql: str, parameters: list[Any]) -> list[Row]:
        """Run one short statement from the event loop."""

    @abstractmethod
    def initialize(self) -> None:
        """Configure or reject the database, once it is known to belong to this program."""

    @abstractmethod
    def acquire_write_lock(self, mode: LockMode) -> AbstractContextManager[object]:
        """Wait until this thread may begin a write transaction in `mode`."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Return whether a driver error is due to the database's state, and not to a bug."""

    def is_contention(self, error: BaseException, mode: LockMode) -> bool:
        """Return whether a driver error reports a conflict with another writer."""
        return False

    def is_disconnected(self, driver: Any) -> bool:
        return False

    @abstractmethod
    def reset_after_outage(self, error: BaseException) -> None:
        """Discard whatever `error` may have left unusable."""

    def fetch_rows(self, query: Query, **parameters: Any) -> list[Row]:
        """Run one short, constant query. It sees a consistent state without a transaction."""
        compiled = self.transaction_class.compile_statement(query)
        try:
            return self.run_query(compiled.sql, compiled.bind_parameters(parameters))
        except Exception as error:
            self._translate_error(error)
            raise

    async def fetch_rows_async(self, query: Query, **parameters: Any) -> list[Row]:
        """As `fetch_rows`, for the event loop. The result must be small, and must not be mutated.

        Concurrent calls with equal arguments may share one result.
        """
        compiled = self.transaction_class.compile_statement(query)
        try:
            return await self.run_query_async(compiled.sql, compiled.bind_parameters(parameters))
        except Exception as error:
            self._translate_error(error)
            raise

    def begin_read(self) -> AbstractContextManager[Transaction]:
        """Begin a read transaction, in which every statement sees the same state."""
        return self._open_transaction(self._read_engine, LockMode.READ)

    def begin_snapshot(self) -> AbstractContextManager[Transaction]:
        """Begin a read transaction for training or export, which may wait longer than a request."""
        return self._open_transaction(self._read_engine, LockMode.SNAPSHOT)

    @contextmanager
    def begin_write(self, mode: LockMode = LockMode.STATE) -> Iterator[Transaction]:
        try:
            with (
                self.acquire_write_lock(mode),
                self._open_transaction(self._write_engine, mode) as tx,
            ):
                yield tx
                self._before_commit(tx)
        except ContentionError:
            raise
        except UnavailableError:
            self.write_failed_at = time.monotonic()
            raise

    def run_row_transaction[Result](self, function: Callable[[Transaction], Result]) -> Result:
        """Run `function` concurrently with other writers.

        It is retried if another writer inserts the same new id first, and finally runs exclusively.
        """
        for _ in range(2):
            with suppress(ContentionError), self.begin_write(LockMode.ROWS) as tx:
                return function(tx)
        with self.begin_write(LockMode.EXCLUSIVE) as tx:
            return function(tx)

    def _send_begin(self, tx: Transaction, mode: LockMode) -> None:
        for sql in self.begin_statements[mode]:
            tx.send_sql(sql)
        if mode in (LockMode.STATE, LockMode.EXCLUSIVE, LockMode.MIGRATION):
            tx.flush()  # the caller relies on holding the lock from here on

    @contextmanager
    def _open_transaction(self, engine: sa.Engine, mode: LockMode) -> Iterator[Transaction]:
        try:
            # The pool rolls back whatever is left uncommitted.
            with closing(self.transaction_class(engine)) as tx:
                try:
                    self._send_begin(tx, mode)
                    yield tx
                    if not DRY_RUN.get():
                        tx.commit()
                except BaseException as error:
                    if self.is_disconnected(tx.driver):  # or the pool would attempt a rollback
                        tx.connection.invalidate(error)
                    raise
        except Exception as error:
            self._translate_error(error, mode)
            raise

    def _translate_error(self, error: Exception, mode: LockMode = LockMode.READ) -> None:
        """Raise the storage error that corresponds to a pool or driver error, if there is one."""
        cause = error.orig if isinstance(error, sa.exc.DBAPIError) and error.orig else error
        if isinstance(cause, sa.exc.TimeoutError):
            raise UnavailableError("every database connection is busy") from None
        if self.is_contention(cause, mode):
            raise ContentionError("the database is busy with another writer") from None
        if self.is_outage(cause):
            self.reset_after_outage(cause)
            detail = str(cause).partition("\n")[0]
            if self.url.password:
                detail = detail.replace(self.url.password, "***")
            raise UnavailableError(f"the database is unavailable: {detail}") from None

    def close(self) -> None:
        for engine in (self._read_engine, self._write_engine):
            engine.dispose()
