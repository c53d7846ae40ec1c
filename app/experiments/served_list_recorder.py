"""Records the lists that scenarios serve, so that later events can be attributed to them."""

import secrets
import time

from app.storage import Store
from app.storage.repositories.served_lists import BatchId, ServedList
from app.storage.write_queue import WriteQueue

FLUSH_INTERVAL_SECONDS = 0.25
PRUNE_INTERVAL_SECONDS = 600
MAX_QUEUE_LENGTH = 200_000
WRITE_BATCH_SIZE = 5_000


class ServedListRecorder(WriteQueue[ServedList]):
    def __init__(self, store: Store) -> None:
        writer_id = secrets.token_hex(16)
        super().__init__(
            "served lists",
            lambda batch, number: store.served_lists.add_many(batch, BatchId(writer_id, number)),
            max_length=MAX_QUEUE_LENGTH,
            batch_size=WRITE_BATCH_SIZE,
            flush_interval_seconds=FLUSH_INTERVAL_SECONDS,
        )
        self._store, self._next_prune_time = store, time.monotonic()

    def enqueue_list(self, list_id_prefix: str, user_id: str | None) -> None:
        self.enqueue_record((list_id_prefix, user_id, time.monotonic()))

    def _run_maintenance(self) -> None:
        if time.monotonic() > self._next_prune_time and self._store.served_lists.prune_batch():
            self._next_prune_time = time.monotonic() + PRUNE_INTERVAL_SECONDS
