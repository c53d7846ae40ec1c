"""Incremental runs: what they update, what they report, and when a full run replaces them."""

import shutil
from datetime import timedelta

import numpy as np
import pytest
from distributed import LocalCluster

from app.model.serialization.model_arrays import deserialize_model
from app.serving.recommender import Recommender
from app.training.scheduler import reuse
from app.training.scheduler.trainer import execute_run
from tests.support.rows import start_run, write_events, write_ratings
from tests.support.service import make_settings, open_store, train_in_process
from tests.support.synthetic_shop import generate_shop

pytestmark = pytest.mark.slow

SHOP = generate_shop(user_count=400, item_count=200)


def to_rows(ratings):
    columns = ratings.users.tolist(), ratings.items.tolist(), ratings.ratings.tolist()
    return [(f"u{user}", f"i{item}", rating) for user, item, rating in zip(*columns, strict=True)]


TRAIN_ROWS, TEST_ROWS = to_rows(SHOP.train), to_rows(SHOP.test)
PERCENT = len(TRAIN_ROWS) // 100
NEW_ROWS = to_rows(SHOP.get_test_split(cold=False))[::5]


@pytest.fixture(scope="module")
def trained_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("incremental") / "cimf.db"
    with open_store(f"sqlite:///{path}") as store:
        store.items.upsert_many(
            [{"id": f"i{row}", "attributes": values} for row, values in enumerate(SHOP.attributes)]
        )
        store.users.upsert_many(
            [{"id": f"u{user}", "attributes": {"plan": f"p{user % 3}"}} for user in range(400)]
        )
        write_ratings(store, TRAIN_ROWS, stamp_undated=False)
        write_events(store, [(f"u{user}", "i0", "view") for user in range(40)])
    assert train_in_process(f"sqlite:///{path}").report["incremental"] is False
    return path


@pytest.fixture
def store(trained_path, tmp_path):
    with open_store(f"sqlite:///{shutil.copy(trained_path, tmp_path)}") as opened:
        yield opened


def execute_scheduled_run(store, trigger="schedule", **settings):
    run = start_run(store, trigger)
    execute_run(store, make_settings("sqlite:///unused.db", **settings), run)
    return store.runs.get_by_id(run.id)


def predict_ratings(store, rows):
    response = Recommender(store).predict_ratings([row[:2] for row in rows])
    return np.array([entry["predicted_rating"] for entry in response["predictions"]])


def compute_rmse(store, rows):
    return np.sqrt(np.mean((predict_ratings(store, rows) - [row[2] for row in rows]) ** 2))


def test_successive_runs_keep_accuracy_and_cite_full_run_until_change_limit(store):
    rows = sorted(set(TEST_ROWS) - set(NEW_ROWS))
    full_report, initial_rmse = store.models.get_serving().report, compute_rmse(store, rows)
    for index in range(4):
        write_ratings(store, NEW_ROWS[index * PERCENT : (index + 1) * PERCENT])
        report = execute_scheduled_run(store).report
        assert report["incremental"]
        assert report["changed_share"] == pytest.approx((index + 1) / 100, abs=0.002)
        assert report["validation"] == full_report["validation"]
        assert report["model"] == full_report["model"]
        assert report["data_as_of"] > report["validation"]["data_as_of"]
        assert compute_rmse(store, rows) < 1.005 * initial_rmse

    # Changed ratings leave every count as it is.
    write_ratings(
        store, [(user, item, rating % 5 + 1) for user, item, rating in TRAIN_ROWS[:PERCENT]]
    )
    run = execute_scheduled_run(store)
    assert not run.report["incremental"] and run.report["validation"]["run_id"] == run.id


def test_run_learns_new_item_after_another_is_deleted(store):
    store.items.delete_by_id(f"i{np.flatnonzero(SHOP.is_cold)[0]}")
    write_ratings(store, [(f"u{user}", "new", 1) for user in range(80)])
    pairs = [(f"u{user}", "new") for user in range(100, 150)]
    before = predict_ratings(store, pairs).mean()
    assert execute_scheduled_run(store).report["incremental"]
    assert predict_ratings(store, pairs).mean() < min(before - 0.5, 2)


def load_coupling(store):
    return store.models.load_serving(deserialize_model)[1].coupling


def test_coupling_is_reused_until_catalogue_changes(store):
    initial = load_coupling(store)
    write_ratings(store, NEW_ROWS[:PERCENT])
    assert execute_scheduled_run(store).report["incremental"]
    np.testing.assert_array_equal(load_coupling(store).field_weights, initial.field_weights)

    store.items.upsert_many([{"id": "i0", "attributes": {}}])
    assert execute_scheduled_run(store).report["incremental"]
    assert initial.inverse_norms[0] and not load_coupling(store).inverse_norms[0]


def test_full_run_does_not_depend_on_reused_coupling(store):
    write_ratings(store, [(user, item, 6 - rating) for user, item, rating in TRAIN_ROWS[::10]])
    initial_weights = load_coupling(store).field_weights
    assert not execute_scheduled_run(store).report["incremental"]
    scheduled_weights = load_coupling(store).field_weights
    execute_scheduled_run(store, "manual")
    np.testing.assert_array_equal(scheduled_weights, load_coupling(store).field_weights)
    assert (scheduled_weights != initial_weights).any()


def test_cluster_gives_same_model(store):
    write_ratings(store, NEW_ROWS[:PERCENT])
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **options) as cluster:
        run = execute_scheduled_run(store, dask_address=cluster.scheduler_address)
    distributed = store.models.load_serving(deserialize_model)[1]
    store.models.activate_version(1)
    store.models.clear_pin()
    assert run.report["incremental"] and execute_scheduled_run(store).report["incremental"]
    local = store.models.load_serving(deserialize_model)[1]
    np.testing.assert_allclose(distributed.vectors, local.vectors, atol=1e-4)


@pytest.fixture
def is_full_run(store, monkeypatch):
    """Return a function that executes a run, and stops it once it turns out to be a full one."""

    def raise_error(*_):
        raise RuntimeError("a full run")

    monkeypatch.setattr("app.training.pipeline.fit_training_data", raise_error)
    return lambda *arguments: "a full run" in (execute_scheduled_run(store, *arguments).error or "")


@pytest.mark.parametrize(
    "change_store",
    [
        lambda store: store.users.delete_by_id("u1"),
        lambda store: store.event_types.upsert_many({"view": {"weight": 7}}),
        lambda store: write_events(store, [(f"u{user}", "i1", "view") for user in range(5)]),
        lambda store: store.items.upsert_many(
            [{"id": f"i{row}", "attributes": {"size": f"s{row % 3}"}} for row in range(100)]
        ),
    ],
    ids=["deleted user", "event weight", "event count", "new attribute"],
)
def test_change_requires_full_run(store, is_full_run, change_store):
    change_store(store)
    assert is_full_run()


def test_manual_run_is_full(store, is_full_run):
    write_ratings(store, NEW_ROWS[:1])
    assert is_full_run("manual")


def test_expired_validation_requires_full_run_even_without_changes(store, is_full_run, monkeypatch):
    write_ratings(store, NEW_ROWS[:1])
    assert execute_scheduled_run(store).report["incremental"]
    assert execute_scheduled_run(store).status == "skipped"
    monkeypatch.setattr(reuse, "MAX_VALIDATION_AGE", timedelta(0))
    assert is_full_run()
