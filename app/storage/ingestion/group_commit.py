"""Group commit for small batches.

A commit waits for the disk. The batches that are submitted during that wait share the next
transaction, so the cost of each write falls as the load rises.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from app.storage.engine.batcher import RequestBatcher
from app.storage.errors import ContentionError, UnavailableError

FALLBACK_THREAD_COUNT = 6


class GroupCommit[Rows, Counts]:
    def __init__(
        self,
        commit_group: Callable[[Sequence[Rows]], Sequence[Counts]],
        commit_batch: Callable[[Rows], Counts],
    ) -> None:
        """If `commit_group` fails, `commit_batch` is called with each of its batches."""
        self._commit_group, self._commit_batch = commit_group, commit_batch
        self._batcher = RequestBatcher(self._submit_group)
        self._group_executor = ThreadPoolExecutor(1, "group-commit")
        self._fallback_executor = ThreadPoolExecutor(FALLBACK_THREAD_COUNT, "fallback-commit")

    async def submit_batch(self, rows: Rows) -> Counts:
        try:
            return await self._batcher.submit(rows)
        except Exception as error:
            # After an outage the commit may have succeeded, so only the client may retry.
            if isinstance(error, UnavailableError) and not isinstance(error, ContentionError):
                raise
        # Each batch is retried separately, so that an invalid or blocked one affects no other.
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._fallback_executor, self._commit_batch, rows)

    def close(self) -> None:
        self._group_executor.shutdown()
        self._fallback_executor.shutdown()

    def _submit_group(self, batches: Sequence[Rows]) -> asyncio.Future[Sequence[Counts]]:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._group_executor, self._commit_group, batches)
