"""Request batching: the busier the event loop is, the less each request costs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

# Event loop iterations between batches, in which responses are sent and the same clients' next
# requests are read. Without them, batches are half the size. They take microseconds when idle.
ITERATIONS_BETWEEN_BATCHES = 3


class RequestBatcher[Request, Result]:
    """Requests that arrive while a batch is processed form the next. A batch fails as a whole."""

    def __init__(
        self, process_batch: Callable[[Sequence[Request]], Awaitable[Sequence[Result]]]
    ) -> None:
        self._process_batch = process_batch
        self._queue: list[tuple[Request, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, request: Request) -> asyncio.Future[Result]:
        future = asyncio.get_running_loop().create_future()
        self._queue.append((request, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain_queue())
        return future

    async def _drain_queue(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            try:
                results = await self._process_batch([request for request, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.cancelled():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.cancelled():
                        future.set_result(result)
            for _ in range(ITERATIONS_BETWEEN_BATCHES):
                await asyncio.sleep(0)
