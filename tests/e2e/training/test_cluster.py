"""Training on a real Dask cluster of processes."""

import threading

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

from app.model.parameters.click_model import DEFAULT_SCORE_GAIN
from app.model.serialization.model_arrays import deserialize_model
from tests.support.click_simulation import store_oracle_log
from tests.support.processes import wait_until
from tests.support.rows import fill_with_demo
from tests.support.service import open_store, train_in_process


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture
def train_new_store(new_database, monkeypatch):
    """Train a new store in several partitions, while a thread runs `background_task(store)`."""
    for module in ("numerics.partitioned.matrix", "training.training_data"):
        monkeypatch.setattr(f"app.{module}.ENTRIES_PER_PARTITION", 800)
    monkeypatch.setattr("app.training.tuning.RATING_SWEEP_RANGE", (3, 3))
    monkeypatch.setattr("app.training.pipeline.FACTOR_SWEEP_COUNT", 2)
    monkeypatch.setattr("app.training.fitting.user_prior.ITERATION_COUNT", 2)

    def train_store(background_task=lambda store: None, **settings):
        with open_store(url := new_database("sqlite")) as store:
            users = sorted(set(fill_with_demo(store)[1].user_ids))
            store.users.upsert_many(
                [{"id": user, "attributes": {"odd": index % 2}} for index, user in enumerate(users)]
            )
            thread = threading.Thread(target=background_task, args=[store])
            thread.start()
            run = train_in_process(url, **settings)
            thread.join()
            assert run.status == "succeeded", run
            model = store.models.load_serving(deserialize_model)[1]
            return np.array(model.vectors), np.array(model.user_prior)

    return train_store


def test_cluster_fit_matches_local_fit_after_worker_is_killed(cluster, train_new_store):
    workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]

    def kill_worker_during_tuning(store):
        wait_until(
            lambda: any(
                "tuning" in (run.stage or "") for run in store.runs.get_page(None, 1).entries
            )
        )
        workers[0].kill()

    distributed = train_new_store(kill_worker_during_tuning, dask_address=cluster.scheduler_address)
    assert not workers[0].is_running() and len(cluster.scheduler.workers) == 2
    for actual, expected in zip(distributed, train_new_store(), strict=True):
        assert expected.any()
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_cluster_fits_same_click_model(cluster, new_database):
    def fit_click_model(**settings):
        store_oracle_log(url := new_database("sqlite"), seed=0)
        run = train_in_process(url, **settings)
        assert run.status == "succeeded", run
        with open_store(url) as store:
            return store.models.load_serving(deserialize_model)[1].click_model

    distributed, local = fit_click_model(dask_address=cluster.scheduler_address), fit_click_model()
    assert local.coverage == 1 and local.score_gain != DEFAULT_SCORE_GAIN
    for name, expected in vars(local).items():
        np.testing.assert_allclose(getattr(distributed, name), expected, atol=1e-2, err_msg=name)
