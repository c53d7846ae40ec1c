"""The work of a training run: read a snapshot, fit a model, and publish it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from app.model.data import Interactions
from app.model.serialization.model_arrays import deserialize_model, serialize_model
from app.model.smoke_test import run_smoke_test
from app.numerics.jit.precompile import load_kernels
from app.settings import Settings
from app.storage import Provenance, Run, Store
from app.training.pipeline import fit_model
from app.training.scheduler.cluster import WorkerLostError, open_workers
from app.training.scheduler.heartbeat import LeaseHeartbeat
from app.training.scheduler.reuse import describe_validation, load_previous_run

MAX_ATTEMPTS = 3
RECORDED_TOTALS = ("users", "items", "ratings", "interactions", "events")

logger = logging.getLogger(__name__)


def train_and_publish(
    store: Store, settings: Settings, run: Run, heartbeat: LeaseHeartbeat
) -> None:
    """Publish a model, or fail the run if it is rejected. Retries when a Dask worker is lost."""
    load_kernels("training", progress=lambda stage: heartbeat.report_progress(stage, 0.0))
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            _run_attempt(store, settings, run, heartbeat)
            return
        except WorkerLostError as error:
            if attempt == MAX_ATTEMPTS:
                raise
            logger.warning("run %d restarts: %s", run.id, error)


def _run_attempt(store: Store, settings: Settings, run: Run, heartbeat: LeaseHeartbeat) -> None:
    heartbeat.report_progress("reading", 0.0)
    serving_model = store.models.get_serving()
    with (
        open_workers(settings.dask_address, settings.train_threads) as workers,
        ExitStack() as snapshot_scope,
    ):
        snapshot = snapshot_scope.enter_context(store.open_snapshot())
        totals, dataset = snapshot.statistics, snapshot.build_dataset()
        store.runs.record_counts(run.id, {name: getattr(totals, name) for name in RECORDED_TOTALS})
        validation = describe_validation(run, snapshot, settings.train_seed)
        previous = None
        if run.trigger != "manual":
            previous = load_previous_run(store, validation, snapshot.catalogue_revision)

        def iter_chunks() -> Iterator[Interactions]:
            yield from dataset.chunks
            snapshot_scope.close()  # the database cannot reclaim space while a snapshot is open

        result = fit_model(
            replace(dataset, chunks=iter_chunks()),
            workers=workers,
            stored_hyperparameters=serving_model.choices if serving_model else None,
            previous=previous,
            seed=settings.train_seed,
            report_progress=heartbeat.report_progress,
        )
    # An incremental run's report already has the last full run's `validation`.
    report = {"validation": validation} | result.report | {"data_as_of": validation["data_as_of"]}
    if result.rejection_reason:
        store.runs.mark_failed(run.id, result.rejection_reason, report)
        return
    heartbeat.report_progress("publishing", 0.99)
    provenance = Provenance(
        catalogue_revision=snapshot.catalogue_revision,
        data_revision=totals.data_revision,
        events=totals.ratings + totals.events,
        report=report,
        choices=result.hyperparameters,
    )
    store.models.publish_model(
        run.id,
        serialize_model(result.model),
        provenance,
        keep_count=settings.models_kept,
        validate=_validate_stored_model,
    )


def _validate_stored_model(arrays: Mapping[str, np.ndarray]) -> None:
    try:
        run_smoke_test(deserialize_model(arrays))
    except Exception as error:
        raise RuntimeError(f"the stored model failed its smoke test: {error!r}") from error
