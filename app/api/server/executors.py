"""Thread pools for request work. Each kind of work has its own, so none can starve another."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Literal

from starlette.types import Receive

from app.api.problems import make_overload_problem
from app.api.server.kernel_thread import KernelThread
from app.serving.cancellation import CANCELLATION_EVENT, raise_if_cancelled
from app.storage import UnavailableError

ExecutorName = Literal["ranking", "bulk", "parsing", "reading", "writing", "probing"]
THREAD_COUNTS: dict[ExecutorName, int] = {
    "ranking": 8,
    "bulk": 2,  # long reads: more threads would only take the GIL from the short ones
    "parsing": 1,
    "reading": 8,
    "writing": 32,  # most of them are waiting for a shared commit
    "probing": 4,
}
# Most work finishes sooner than this, and so never pays for a task that watches the client.
DISCONNECT_WATCH_DELAY_SECONDS = 0.02

# The ASGI `receive` function of the current request.
CLIENT_RECEIVE: ContextVar[Receive] = ContextVar("client_receive")


class Executors:
    def __init__(self, max_pending: int) -> None:
        self._pools = {name: ThreadPoolExecutor(size, name) for name, size in THREAD_COUNTS.items()}
        # Long reads may use only a fraction of the pending request limit.
        self._bulk_slots = asyncio.Semaphore(max(1, max_pending // 8))
        self._outage_counts: Counter[ExecutorName] = Counter()
        self.kernel_thread = KernelThread()

    async def run[Result](self, name: ExecutorName, function: Callable[[], Result]) -> Result:
        """Run `function` on the named executor.

        A write always runs to completion. Other work on a thread stops at its next
        `raise_if_cancelled` if the client disconnects.
        """
        if name == "writing":
            return await asyncio.get_running_loop().run_in_executor(self._pools[name], function)
        if name != "bulk":
            return await self._run_cancellable(name, function)
        if self._bulk_slots.locked():
            raise make_overload_problem()
        async with self._bulk_slots:
            return await self._run_cancellable(name, function)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown()
        self.kernel_thread.close()

    async def _run_cancellable[Result](
        self, name: ExecutorName, function: Callable[[], Result]
    ) -> Result:
        cancelled, outage_count = threading.Event(), self._outage_counts[name]

        def run_unless_cancelled() -> Result:
            CANCELLATION_EVENT.set(cancelled)
            raise_if_cancelled()
            # Work that queued behind a database timeout fails too, or the timeouts would add up.
            if self._outage_counts[name] != outage_count:
                raise UnavailableError("the database is unavailable: an earlier read failed")
            try:
                return function()
            except UnavailableError:
                self._outage_counts[name] += 1
                raise

        def start_watcher() -> None:
            watcher = asyncio.create_task(_cancel_on_disconnect(CLIENT_RECEIVE.get(), cancelled))
            future.add_done_callback(lambda _: watcher.cancel())

        loop = asyncio.get_running_loop()
        future = loop.run_in_executor(self._pools[name], copy_context().run, run_unless_cancelled)
        timer = loop.call_later(DISCONNECT_WATCH_DELAY_SECONDS, start_watcher)
        try:
            return await future
        finally:
            timer.cancel()
            cancelled.set()  # in case this task was itself cancelled


async def _cancel_on_disconnect(receive: Receive, cancelled: threading.Event) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    cancelled.set()
