"""`Store`: the facade that groups the repositories of one database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import sqlalchemy as sa

from app.database_url import parse_database_url
from app.storage.engine.database import DRY_RUN, Database, LockMode
from app.storage.engine.sqlite import SqliteDatabase
from app.storage.engine.transaction import Transaction
from app.storage.errors import MissingDatabaseError, UnavailableError
from app.storage.impressions.count_log import ImpressionCountLog, append_impression_change
from app.storage.ingestion.item_keys import ItemKeyCache
from app.storage.ingestion.writer import create_interaction_commit
from app.storage.migrate import has_schema, upgrade_schema
from app.storage.model_registry.announcements import AnnouncementRepository
from app.storage.model_registry.model_cache import ModelCache
from app.storage.model_registry.model_upgrade import upgrade_models
from app.storage.model_registry.models import ModelRepository
from app.storage.model_registry.runs import RunRepository
from app.storage.projections import change_log
from app.storage.projections.activity import ActivityReader
from app.storage.projections.erasure import Eraser
from app.storage.projections.statistics import StatisticsReader
from app.storage.rebuild import (
    apply_role_changes,
    rebuild_interaction_projections,
    rebuild_projections,
)
from app.storage.repositories.attribution import AttributionRepository
from app.storage.repositories.default_filter import DefaultFilterRepository
from app.storage.repositories.event_types import EventTypeRepository
from app.storage.repositories.events import EventRepository
from app.storage.repositories.histories import HistoryRepository
from app.storage.repositories.imports import ImportRepository
from app.storage.repositories.items import ItemRepository
from app.storage.repositories.ratings import RatingRepository
from app.storage.repositories.scale import ScaleRepository
from app.storage.repositories.scenarios import ScenarioRepository
from app.storage.repositories.served_lists import ServedListRepository
from app.storage.repositories.shown_lists import ShownListRepository
from app.storage.repositories.snapshot import Snapshot
from app.storage.repositories.token_secrets import TokenSecretRepository
from app.storage.repositories.users import UserRepository
from app.storage.retention import Retention
lazy from app.storage.engine.postgres import PostgresDatabase  # psycopg is slow to import

FAILED_WRITE_SECONDS = 3  # how long a failed write marks the store as not writable


class Store:
    """Thread-safe. Each repository method is one transaction, unless documented otherwise."""

    def __init__(self, database: Database, cache_dir: Path) -> None:
        self._database = database
        self._cache = ModelCache(cache_dir, str(database.url))
        key_cache = ItemKeyCache(database)
        self._group_commit = create_interaction_commit(database, key_cache)
        self.activity = ActivityReader(database)
        self.announcements = AnnouncementRepository(database, self._cache)
        self.attribution = AttributionRepository(database)
        self.default_filter = DefaultFilterRepository(database)
        self.eraser = Eraser(database, rebuild_interaction_projections)
        self.event_types = EventTypeRepository(database, apply_role_changes)
        self.events = EventRepository(database, key_cache, self._group_commit)
        self.histories = HistoryRepository(database)
        self.imports = ImportRepository(database)
        self.impression_counts = ImpressionCountLog(database)
        self.served_lists = ServedListRepository(database)
        self.items = ItemRepository(database)
        self.models = ModelRepository(database, self._cache)
        self.ratings = RatingRepository(database, key_cache, self._group_commit)
        self.retention = Retention(database, self.eraser)
        self.runs = RunRepository(database)
        self.scale = ScaleRepository(database)
        self.scenarios = ScenarioRepository(database)
        self.shown_lists = ShownListRepository(database, key_cache)
        self.statistics = StatisticsReader(database)
        self.token_secrets = TokenSecretRepository(database)
        self.users = UserRepository(database, self.eraser)

    @classmethod
    def open(cls, url: str, *, cache_dir: Path, create: bool = True) -> Self:
        """Connect, and create or upgrade the schema and the stored models.

        Without `create`, a database that has no schema raises `MissingDatabaseError`.
        """
        database = _create_database(parse_database_url(url), create=create)
        try:
            if not (create or has_schema(database)):
                raise MissingDatabaseError(database.url)
            upgrade_schema(database)
            upgrade_models(database)
        except BaseException:
            database.close()
            raise
        return cls(database, cache_dir)

    @contextmanager
    def open_snapshot(self) -> Iterator[Snapshot]:
        with self._database.begin_snapshot() as tx:
            yield Snapshot(tx)

    @contextmanager
    def enable_dry_run(self) -> Iterator[None]:
        """Roll back each write that this thread makes in the block. Its counts are still real."""
        token = DRY_RUN.set(True)
        try:
            yield
        finally:
            DRY_RUN.reset(token)

    def rebuild_projections(self) -> None:
        """Recompute the packed histories, counts and search text. Blocks all other writers."""
        with self._database.begin_write(LockMode.EXCLUSIVE) as tx:
            rebuild_projections(tx)
        self.eraser.request_sweep()  # merges the old counts again
        self.shown_lists.delete_expired()

    def is_writable(self) -> bool:
        """Return whether writes succeed. Raises `UnavailableError` if reads fail too."""
        self.histories.get_revisions()
        if (failed_at := self._database.write_failed_at) is not None:
            # A full disk may accept a write as small as this probe, so it is not tried at once.
            if time.monotonic() < failed_at + FAILED_WRITE_SECONDS:
                return False
            try:
                with self._database.begin_write() as tx:
                    change_log.touch_shards(tx)
            except UnavailableError:
                return False
            self._database.write_failed_at = None
        return True

    def close(self) -> None:
        self._group_commit.close()
        self.shown_lists.close()
        self.eraser.close()
        self._cache.close()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def open_temporary_store() -> Iterator[Store]:
    """Yield an empty SQLite store, which is deleted when the block exits."""
    with (
        TemporaryDirectory(prefix="cimf-store-") as directory,
        Store.open(f"sqlite:///{directory}/cimf.db", cache_dir=Path(directory, "cache")) as store,
    ):
        yield store


def _create_database(url: sa.URL, *, create: bool) -> Database:
    if url.get_backend_name() == "sqlite":
        if not create:
            _require_sqlite_file(url)
        return SqliteDatabase(url, _append_changes)
    return PostgresDatabase(url, _append_changes)


def _append_changes(tx: Transaction) -> None:
    append_impression_change(tx)
    change_log.append_change(tx)


def _require_sqlite_file(url: sa.URL) -> None:
    """Check before connecting, which would create the file, its directory and its lock files."""
    path = Path(url.database or "").resolve()
    try:
        is_missing = path.stat().st_size == 0
    except OSError as error:
        is_missing = not isinstance(error, PermissionError)  # connecting reports that one
    if is_missing:
        raise MissingDatabaseError(url.set(database=str(path)))
