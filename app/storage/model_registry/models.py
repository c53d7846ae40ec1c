"""Publish, activate and load model versions."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import fields
from functools import partial

import numpy as np
import sqlalchemy as sa

from app.model.serialization.array_tree import FORMAT_VERSION
from app.storage.engine.database import Database
from app.storage.engine.transaction import Transaction
from app.storage.errors import ConflictError, NotFoundError, StoreError
from app.storage.model_registry import model_blobs, runs
from app.storage.model_registry.announcements import Announcement, AnnouncementRepository
from app.storage.model_registry.array_file import Arrays, decode_arrays
from app.storage.model_registry.model_cache import ModelCache
from app.storage.records import ModelInfo, Provenance
from app.storage.schema.tables import model_chunks, models, state

logger = logging.getLogger(__name__)

_IS_SERVING = models.c.version.is_not_distinct_from(state.c.model_version)
_MODEL_INFOS = (
    sa.select(models, _IS_SERVING.label("serving"), (_IS_SERVING & state.c.pinned).label("pinned"))
    .join(state, sa.true())
    .order_by(models.c.version.desc())
)


class ModelRepository:
    def __init__(self, database: Database, cache: ModelCache) -> None:
        self._database = database
        self._cache = cache
        self._announcements = AnnouncementRepository(database, cache)

    def list_versions(self) -> list[ModelInfo]:
        """Return every stored model, newest first."""
        with self._database.begin_read() as tx:
            return [*_read_infos(tx)]

    def get_serving(self) -> ModelInfo | None:
        with self._database.begin_read() as tx:
            return next(_read_infos(tx, _IS_SERVING), None)

    def load_serving[Model](
        self, build: Callable[[Arrays], Model]
    ) -> tuple[ModelInfo, Model] | None:
        """Load the serving model or, if `build` rejects it, another version that it accepts.

        Only a checksum mismatch marks a model as corrupt for every process. A model that `build`
        rejects may have a newer format, which other replicas can serve.
        """
        rejected_versions: list[int] = []
        while True:
            with self._database.begin_read() as tx:
                if (info := _choose_model(tx, rejected_versions)) is None:
                    return None
                download = partial(model_blobs.read_chunks, tx, info.run_id, info.checksum)
                try:
                    arrays = self._cache.load_arrays(info.checksum, download)
                except model_blobs.CorruptModelError:
                    arrays = None
            if arrays is None:
                mark_model_corrupt(self._database, info.version, model_blobs.CHECKSUM_MISMATCH)
                continue
            try:
                return info, build(arrays)
            except StoreError:
                raise
            except Exception as error:
                logger.error(
                    "model %d is skipped: this process cannot use it (%r)", info.version, error
                )
                rejected_versions.append(info.version)

    def publish_model(
        self,
        run_id: int,
        arrays: Mapping[str, np.ndarray],
        provenance: Provenance,
        *,
        keep_count: int,
        validate: Callable[[Arrays], object] = dict,
    ) -> int:
        """Store a run's model, finish the run, and return the model's version.

        Each chunk has its own transaction, so that other writers are not blocked for long. The
        chunks are then read back and passed to `validate`, which raises to reject them. Nothing
        refers to them until the last transaction. Every write checks that the run has the lease.
        """
        checksum, size = model_blobs.compute_checksum_and_size(arrays)
        for chunk_row in model_blobs.iter_chunk_rows(run_id, arrays):
            with self._database.begin_write() as tx:
                runs.update_leased_run(tx, run_id)
                tx.connection.execute(model_chunks.insert(), chunk_row)
        with self._database.begin_read() as tx:
            stored_arrays = decode_arrays(model_blobs.read_chunks(tx, run_id, checksum))
        validate(stored_arrays)

        announcement = Announcement(run_id, checksum, provenance.catalogue_revision)
        with self._announcements.announce_model(announcement), self._database.begin_write() as tx:
            execute = tx.connection.execute
            version: int = (execute(sa.select(sa.func.max(models.c.version))).scalar() or 0) + 1
            row = {field.name: getattr(provenance, field.name) for field in fields(provenance)}
            row |= {"version": version, "run_id": run_id, "created_at": tx.now}
            row |= {"format": FORMAT_VERSION, "size_bytes": size, "checksum": checksum}
            execute(models.insert(), row)
            if runs.should_clear_pin(tx, run_id) or not execute(sa.select(state.c.pinned)).scalar():
                _set_serving_version(tx, version, pinned=False)
            inactive_versions = [info.version for info in _read_infos(tx) if not info.serving]
            is_expired = models.c.version.in_(inactive_versions[keep_count - 1 :])
            execute(models.delete().where(is_expired, models.c.version < version))
            outcome = {"model_version": version, "report": provenance.report}
            runs.finish_run(tx, run_id, "succeeded", stage=None, progress=1.0, **outcome)
        return version

    def activate_version(self, version: int) -> ModelInfo:
        """Serve `version`. Unless it is the newest, it is pinned until the next manual run."""
        with self._database.begin_read() as tx:
            info = _get_intact_model(tx, version)
        announcement = Announcement(info.run_id, info.checksum, info.catalogue_revision)
        with self._announcements.announce_model(announcement), self._database.begin_write() as tx:
            _get_intact_model(tx, version)  # a run may have deleted it in the meantime
            _set_serving_version(tx, version, pinned=version != _find_latest_intact_version(tx))
            runs.cancel_pin_clearing(tx)
            return next(_read_infos(tx, _IS_SERVING))

    def clear_pin(self) -> None:
        """Unpin the serving model. It keeps serving until the next run replaces it."""
        with self._database.begin_write() as tx:
            tx.connection.execute(state.update().values(pinned=False))


def mark_model_corrupt(database: Database, version: int, reason: str) -> None:
    """If the model is serving, the preceding intact version replaces it, or else the newest."""
    with database.begin_write() as tx:
        execute = tx.connection.execute
        execute(models.update().where(models.c.version == version).values(damaged=True))
        serving_version = execute(sa.select(state.c.model_version)).scalar()
        if serving_version == version:
            previous_version = _find_latest_intact_version(tx, models.c.version < version)
            serving_version = previous_version or _find_latest_intact_version(tx)
            _set_serving_version(tx, serving_version, pinned=False)
    successor = (
        f"model {serving_version}" if serving_version else "the fallback, until the next run,"
    )
    logger.error("model %d is damaged (%s); %s serves instead", version, reason, successor)


def _read_infos(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> Iterator[ModelInfo]:
    rows = tx.connection.execute(_MODEL_INFOS.where(*conditions)).mappings().all()
    return (ModelInfo(**row) for row in rows)


def _get_intact_model(tx: Transaction, version: int) -> ModelInfo:
    info = next(_read_infos(tx, models.c.version == version), None)
    if info is None:
        raise NotFoundError(f"no stored model has the version {version}")
    if info.damaged:
        raise ConflictError(f"model {version} is damaged and cannot serve")
    return info


def _find_latest_intact_version(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> int | None:
    query = sa.select(sa.func.max(models.c.version)).where(~models.c.damaged, *conditions)
    return tx.connection.execute(query).scalar()


def _set_serving_version(tx: Transaction, version: int | None, *, pinned: bool) -> None:
    tx.connection.execute(state.update().values(model_version=version, pinned=pinned))


def _choose_model(tx: Transaction, rejected_versions: Collection[int]) -> ModelInfo | None:
    """Prefer the serving version, then older ones, then newer ones, each in descending order."""
    infos = [*_read_infos(tx, ~models.c.damaged)]
    serving_version = next((info.version for info in infos if info.serving), None)
    if serving_version is None:
        return None
    infos.sort(key=lambda info: info.version > serving_version)
    return next((info for info in infos if info.version not in rejected_versions), None)
