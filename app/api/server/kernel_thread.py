"""Overlaps the kernels of light lists with the event loop's work on other requests.

A light list runs on the event loop, because passing all of it to a thread costs as much as its
Python code. Its kernels release the GIL, so under load they can run on a second core.
"""

import asyncio
import threading
from collections.abc import Callable
from itertools import count
from queue import SimpleQueue

from app.numerics.scratch_index import lend_scratch_index

YIELD_INTERVAL = 4  # in requests: how often an idle server looks for waiting ones

type Work = Callable[[], object]


class KernelThread:
    """A plain queue, because `run_in_executor` costs the event loop several times as much."""

    def __init__(self) -> None:
        self._request_count, self._calls = 0, count()
        self._queue = SimpleQueue[tuple[Work, asyncio.Future[None]] | None]()
        self._thread = threading.Thread(target=self._run_queue, name="kernels", daemon=True)
        self._thread.start()

    async def run_if_busy(self, prepare_work: Callable[[], Work | None]) -> None:
        """If other requests are waiting, run the optional work that `prepare_work` returns."""
        self._request_count += 1
        try:
            if self._request_count == 1 and next(self._calls) % YIELD_INTERVAL == 0:
                await asyncio.sleep(0)  # lets the requests behind this one be counted, and shed
            if self._request_count == 1:
                return
            if work := prepare_work():
                future = asyncio.get_running_loop().create_future()
                with lend_scratch_index():
                    self._queue.put((work, future))
                    await future
            else:
                await asyncio.sleep(0)
        finally:
            self._request_count -= 1

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _run_queue(self) -> None:
        while job := self._queue.get():
            _run_work(*job)
            del job  # it refers to a model, which may be replaced while the queue is empty


def _run_work(work: Work, future: asyncio.Future[None]) -> None:
    try:
        work()
    except Exception as error:
        future.get_loop().call_soon_threadsafe(_complete_future, future, error)
    else:
        future.get_loop().call_soon_threadsafe(_complete_future, future, None)


def _complete_future(future: asyncio.Future[None], error: Exception | None) -> None:
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(None)
