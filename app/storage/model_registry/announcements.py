"""Announce a model before it is activated, so that workers preload it while the old one serves.

This only reduces latency. A worker that misses an announcement loads the model on demand.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from app.storage.engine.database import Database, LockMode
from app.storage.errors import UnavailableError
from app.storage.model_registry.array_file import Arrays
from app.storage.model_registry.model_blobs import read_chunks
from app.storage.model_registry.model_cache import ModelCache
from app.storage.schema.tables import announcements

POLL_SECONDS = 0.1  # the interval at which workers poll for an announcement
NOTICE_SECONDS = 3 * POLL_SECONDS  # the time that workers have to start preloading
PRELOAD_TIMEOUT_SECONDS = 30  # a worker may die while it is preloading


class Announcement(NamedTuple):
    run_id: int
    checksum: str
    catalogue_revision: int


_LATEST = sa.select(*announcements.c[*Announcement._fields])
_ACTIVE_PRELOADS = sa.select(announcements.c.loading).where(announcements.c.loading > 0)


class AnnouncementRepository:
    def __init__(self, database: Database, cache: ModelCache) -> None:
        self._database, self._cache = database, cache

    @contextmanager
    def announce_model(self, announcement: Announcement) -> Iterator[None]:
        """Publish the announcement and wait for the workers' preloads. Withdraws it on exit."""
        with self._database.begin_write() as tx:
            tx.connection.execute(announcements.delete())
            tx.connection.execute(announcements.insert(), {**announcement._asdict(), "loading": 0})
        try:
            deadline = time.monotonic() + PRELOAD_TIMEOUT_SECONDS
            time.sleep(NOTICE_SECONDS)
            while self._database.fetch_rows(_ACTIVE_PRELOADS) and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 2)
            yield
        finally:
            self._execute_best_effort(announcements.delete(), announcement.run_id)

    def get_latest(self) -> Announcement | None:
        return next(map(Announcement._make, self._database.fetch_rows(_LATEST)), None)

    @contextmanager
    def preload_model(self, announcement: Announcement) -> Iterator[Arrays]:
        """Yield the announced model's arrays, and delay its activation until the block exits."""
        run_id, checksum = announcement.run_id, announcement.checksum
        worker_count = announcements.c.loading
        self._execute_best_effort(announcements.update().values(loading=worker_count + 1), run_id)
        try:
            with self._database.begin_read() as tx:
                download = partial(read_chunks, tx, run_id, checksum)
                arrays = self._cache.load_arrays(checksum, download)
            yield arrays
        finally:
            decrement = announcements.update().values(loading=worker_count - 1)
            self._execute_best_effort(decrement, run_id)

    def _execute_best_effort(self, statement: sa.Update | sa.Delete, run_id: int) -> None:
        """A failure here only adds latency, so it must not fail a training run or a rollback."""
        with suppress(UnavailableError), self._database.begin_write(LockMode.ROWS) as tx:
            tx.connection.execute(statement.where(announcements.c.run_id == run_id))
