"""Training runs in the test's process: retries, validation, stored hyperparameters and erasure."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from app.storage.model_registry import model_blobs
from app.training.pipeline import fit_model
from app.training.scheduler.cluster import WorkerLostError
from tests.support.rows import fill_with_demo, write_ratings
from tests.support.service import open_store, train_in_process
from tests.support.sql import dump_tables, execute_sql

pytestmark = pytest.mark.slow


@pytest.fixture
def demo_url(new_database):
    url = new_database("sqlite")
    with open_store(url) as store:
        fill_with_demo(store)
    return url


@pytest.mark.parametrize(("loss_count", "status"), [(2, "succeeded"), (3, "failed")])
def test_lost_dask_worker_is_retried_up_to_limit(demo_url, monkeypatch, loss_count, status):
    errors = [WorkerLostError("a worker died")] * loss_count

    def fit_or_raise(dataset, **options):
        if errors:
            next(iter(dataset.chunks))
            raise errors.pop()
        return fit_model(dataset, **options)

    monkeypatch.setattr("app.training.scheduler.job.fit_model", fit_or_raise)
    run = train_in_process(demo_url)
    assert run.status == status and (run.model_version == 1 or "a worker died" in run.error)


@pytest.mark.parametrize("corruption", ["missing arrays", "NaN values"])
def test_model_that_fails_smoke_test_is_not_published(demo_url, monkeypatch, corruption):
    assert train_in_process(demo_url).model_version == 1
    encode = model_blobs.encode_arrays

    def corrupt_arrays(arrays):
        if corruption == "missing arrays":
            return {name: array for name, array in arrays.items() if array.dtype.kind != "f"}
        return {
            name: array * np.nan if array.dtype.kind == "f" else array
            for name, array in arrays.items()
        }

    monkeypatch.setattr(model_blobs, "encode_arrays", lambda arrays: encode(corrupt_arrays(arrays)))
    run = train_in_process(demo_url)
    assert run.status == "failed" and "the stored model failed its smoke test" in run.error
    with open_store(demo_url) as store:
        models = store.models.list_versions()
    assert [(model.version, model.serving) for model in models] == [(1, True)]
    assert execute_sql(demo_url, "SELECT DISTINCT run_id FROM model_chunks") == [(1,)]


def test_deleted_user_leaves_no_trace_in_database(database_url, backend):
    user, rating = "user-to-delete", 4.123456789
    with open_store(database_url) as store:
        films, _ = fill_with_demo(store)
        write_ratings(store, [(user, film["id"], rating) for film in films])
        train_in_process(database_url)
        store.users.delete_by_id(user)

    def find_traces(*traces):
        tables = dump_tables(database_url).values()
        values = [value for rows in tables for row in rows for value in row]
        stored = [value if isinstance(value, bytes) else str(value).encode() for value in values]
        if backend == "sqlite":
            directory = Path(database_url.removeprefix("sqlite:///")).parent
            stored += [file.read_bytes() for file in directory.iterdir()]
        return [trace for trace in traces if any(trace in value for value in stored)]

    encoded_ratings = str(rating).encode(), struct.pack("<d", rating)
    assert not find_traces(user.encode(), *encoded_ratings)


def test_retraining_succeeds_with_invalid_stored_hyperparameters(demo_url):
    assert train_in_process(demo_url).model_version == 1
    stored = {"factor_regularization": 1.6, "factor_coupling": None, "rating_coupling": "high"}
    execute_sql(demo_url, "UPDATE models SET choices = :choices", choices=json.dumps(stored))

    run = train_in_process(demo_url)

    assert (run.status, run.error, run.model_version) == ("succeeded", None, 2)
