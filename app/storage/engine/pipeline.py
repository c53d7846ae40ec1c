"""A PostgreSQL connection that pipelines statements and prepares each one once.

Round trips, planning and psycopg's cursors each cost more than one of our statements. Frequent
statements therefore go straight to libpq's pipeline, and are buffered until a result is needed.
"""

import itertools
import select
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format, TransactionStatus

from app.storage.engine.transaction import Row

# A plan that suited a small table is very slow once the table has grown. Plans therefore expire,
# and a bulk statement is always planned for the current tables.
PLAN_LIFETIME_SECONDS = 1
BULK_PARAMETER_BYTES = 2**13
# The server must end a blocked read itself. Closing the socket would leave its backend waiting.
READ_LOCK_TIMEOUT_SECONDS = 2

_SET_LOCK_TIMEOUT = "SELECT set_config('lock_timeout', $1, $2)"


class ResponseTimeoutError(psycopg.OperationalError):
    def __init__(self, timeout: float | None) -> None:
        super().__init__(f"no response within {timeout} seconds")


class PipelineConnection(psycopg.Connection[Row]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Seconds to wait for the server before closing the connection. None is unlimited.
        self.response_timeout: float | None = None
        # The last statement was large, so libpq may already have written it to the socket.
        self.has_sent_bulk = False
        self._transformer = Transformer(self)
        self._is_direct = False
        self._prepared_names: dict[str, bytes] = {}
        self._name_counter = itertools.count()
        self._plans_discarded_at = time.monotonic()
        # One element for each outstanding result: the SQL that it prepares, or None.
        self._pending: deque[str | None] = deque()
        self._sync_count = 0  # the synchronization points whose results are outstanding

    def configure_session(self) -> None:
        """Enable prepared statements and the lock timeout, unless a pooler shares the session.

        A pooler is recognised by the invented process id in its handshake.
        """
        self.send_statement("SELECT pg_backend_pid()")
        if self.receive_results() == [[(self.info.backend_pid,)]]:
            self.send_statement(_SET_LOCK_TIMEOUT, [f"{READ_LOCK_TIMEOUT_SECONDS}s", False])
            self.receive_results()
            self._is_direct = True

    def ensure_lock_timeout(self) -> None:
        """Ensure that the lock timeout covers the statements up to the next `receive_results`."""
        if not self._is_direct:
            # The setting is local to the pipeline's implicit transaction.
            self.send_statement(_SET_LOCK_TIMEOUT, [f"{READ_LOCK_TIMEOUT_SECONDS}s", True])

    def send_statement(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Queue a statement. Its error, if any, is raised by `receive_results`.

        A `bytes` parameter must be in PostgreSQL's binary format.
        """
        requested_formats = [
            PyFormat.BINARY if type(value) is bytes else PyFormat.TEXT for value in parameters
        ]
        values = self._transformer.dump_sequence(parameters, requested_formats)
        formats, libpq = self._transformer.formats, self.pgconn
        is_bulk = sum(map(len, filter(None, values))) > BULK_PARAMETER_BYTES
        if is_bulk and self._sync_count:  # or this would wait half-sent, with no idle timeout
            self.receive_results()
        if not self._pending:
            libpq.enter_pipeline_mode()
        # Testing `parameters` keeps this from preceding a BEGIN, which must come first.
        if (
            self._is_direct
            and parameters
            and time.monotonic() > self._plans_discarded_at + PLAN_LIFETIME_SECONDS
        ):
            self._plans_discarded_at = time.monotonic()
            self.send_statement("DISCARD PLANS")
        self.has_sent_bulk = is_bulk
        if is_bulk or not self._is_direct:
            libpq.send_query_params(sql.encode(), values, None, formats, Format.BINARY)
        else:
            if sql not in self._prepared_names:
                self._prepared_names[sql] = b"cimf_%d" % next(self._name_counter)
                libpq.send_prepare(self._prepared_names[sql], sql.encode())
                self._pending.append(sql)
            libpq.send_query_prepared(self._prepared_names[sql], values, formats, Format.BINARY)
        self._pending.append(None)

    def start_statements(self) -> None:
        """Let the server run the queued statements, without waiting for their results."""
        try:
            self._wait_for_steps(self._send_sync())
        except BaseException:
            self.pgconn.finish()
            raise

    def receive_results(self) -> list[list[Row]]:
        """Wait for all queued statements, and return the rows of each query in order."""
        results: list[list[Row]] = []
        self._wait_for_steps(self.run_round_trip(results))
        return results

    def _wait_for_steps(self, steps: Iterator[int]) -> None:
        for events in steps:
            if not self.poll_socket(events, self.response_timeout):
                self.pgconn.finish()
                raise ResponseTimeoutError(self.response_timeout)

    def _send_sync(self) -> Iterator[int]:
        self.pgconn.pipeline_sync()
        self._sync_count += 1
        while self.pgconn.flush():
            yield select.POLLIN | select.POLLOUT
            self.pgconn.consume_input()

    def run_round_trip(self, results: list[list[Row]]) -> Iterator[int]:
        """Append each query's rows to `results`. Yields the poll events for the caller to await."""
        if not self._pending:
            return
        libpq, first_error = self.pgconn, None
        try:
            yield from self._send_sync()
            while self._sync_count:
                while libpq.is_busy():
                    yield select.POLLIN
                    libpq.consume_input()
                if (result := libpq.get_result()) is None:
                    if self.closed:
                        raise psycopg.OperationalError(str(first_error))
                    continue
                if (status := result.status) == ExecStatus.PIPELINE_SYNC:
                    self._sync_count -= 1
                    continue
                prepared_sql = self._pending.popleft() if self._pending else None
                if status == ExecStatus.TUPLES_OK:
                    self._transformer.set_pgresult(result)
                    results.append(self._transformer.load_rows(0, result.ntuples, tuple))
                elif status != ExecStatus.COMMAND_OK:
                    first_error = first_error or error_from_result(result)
                    self._prepared_names.pop(prepared_sql or "", None)
            libpq.exit_pipeline_mode()
        except BaseException:
            libpq.finish()  # the remaining results could not be matched to their statements
            raise
        finally:
            self._pending.clear()
            self._transformer.set_pgresult(None)
        if first_error:
            raise first_error

    def is_closed_by_server(self) -> bool:
        """Check an idle connection without a ping: it is readable only if the server closed it."""
        return self.closed or self.poll_socket(select.POLLIN, 0)

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        self.receive_results()  # queued statements must run first
        return super().cursor(*arguments, **options)

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self.receive_results()
        super().rollback()

    def wait[Result](self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        """Apply `response_timeout` to psycopg's own cursors, which SQLAlchemy uses."""
        try:
            return super().wait(gen, *arguments, **{"timeout": self.response_timeout, **options})
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()  # the statement is still running, so this was the timeout
            raise ResponseTimeoutError(self.response_timeout) from None

    def poll_socket(self, events: int, timeout: float | None) -> bool:
        poll = select.poll()
        poll.register(self.pgconn.socket, events)
        return bool(poll.poll(None if timeout is None else timeout * 1000))
