"""Non-blocking PostgreSQL reads for the event loop."""

import asyncio
import select
from collections.abc import Callable, Sequence
from typing import Any

from app.storage.engine.batcher import RequestBatcher
from app.storage.engine.pipeline import PipelineConnection, ResponseTimeoutError
from app.storage.engine.transaction import Row

type Parameters = tuple[Any, ...]


class AsyncReader:
    """Runs one query on one connection. Calls that arrive during a round trip share the next."""

    def __init__(self, connect: Callable[[], PipelineConnection], sql: str) -> None:
        self._connect, self._sql = connect, sql
        # Holds at most one connection. `pop` hands it to a single thread without a lock.
        self._idle: list[PipelineConnection] = []
        self.submit = RequestBatcher(self._read_batch).submit

    def close(self) -> None:
        """Close the connection from any thread, or after the round trip if one is in progress."""
        idle, self._idle = self._idle, []
        if connection := _pop_connection(idle):
            connection.close()

    async def _read_batch(self, batch: Sequence[Parameters]) -> list[list[Row]]:
        idle = self._idle
        connection = _pop_connection(idle)
        if connection and connection.is_closed_by_server():
            connection.close()
        if connection is None or connection.closed:
            connection = await asyncio.to_thread(self._connect)
        distinct_parameters = dict.fromkeys(batch)
        results: list[list[Row]] = []
        try:
            connection.ensure_lock_timeout()
            for parameters in distinct_parameters:
                connection.send_statement(self._sql, parameters)
            for events in connection.run_round_trip(results):
                await _wait_for_socket(connection, events)
        except BaseException:
            connection.close()
            raise
        if idle is self._idle:
            idle.append(connection)
        else:
            connection.close()
        # `ensure_lock_timeout` may have added a result at the start.
        query_results = results[-len(distinct_parameters) :]
        rows_by_parameters = dict(zip(distinct_parameters, query_results, strict=True))
        return [rows_by_parameters[parameters] for parameters in batch]


def _pop_connection(idle: list[PipelineConnection]) -> PipelineConnection | None:
    try:
        return idle.pop()
    except IndexError:
        return None


async def _wait_for_socket(connection: PipelineConnection, events: int) -> None:
    loop, socket, ready = asyncio.get_running_loop(), connection.fileno(), asyncio.Event()
    loop.add_reader(socket, ready.set)
    if events & select.POLLOUT:
        loop.add_writer(socket, ready.set)
    try:
        async with asyncio.timeout(connection.response_timeout):
            await ready.wait()
    except TimeoutError:
        if not connection.poll_socket(events, 0):  # otherwise only the event loop was late
            raise ResponseTimeoutError(connection.response_timeout) from None
    finally:
        loop.remove_reader(socket)
        loop.remove_writer(socket)
