"""Training in real processes: the server's trainer, `cimf worker` and `cimf train`."""

import pytest

from tests.support.processes import Command, run_cimf, wait_until
from tests.support.rows import fill_with_demo
from tests.support.service import assert_ok, open_client, open_store, wait_for_run


@pytest.fixture
def demo_url(new_database):
    url = new_database("sqlite")
    with open_store(url) as store:
        fill_with_demo(store)
    return url


def test_first_run_starts_automatically_and_reports_progress(database_url):
    settings = {"train_early": True, "train_quiet_seconds": 0.5, "train_interval_seconds": 3600}
    with open_store(database_url) as store:
        films, ratings = fill_with_demo(store)
    observed_runs = []

    def get_finished_run():
        observed_runs.extend(assert_ok(client.get("/admin/runs"))["items"])
        return observed_runs and observed_runs[-1]["finished_at"] and observed_runs[-1]

    with open_client(database_url, **settings) as client:
        run = wait_until(get_finished_run, 300)
        stats = assert_ok(client.get("/admin/stats"))
    assert (run["id"], run["trigger"]) == (1, "early")
    assert (run["status"], run["progress"]) == ("succeeded", 1)
    assert run["counts"] == {
        "users": 60,
        "items": len(films),
        "ratings": len(ratings),
        "interactions": 0,
        "events": 0,
    }
    assert run["report"]["model"]["rmse"] > 0
    assert all(observed["stage"] for observed in observed_runs if observed["status"] == "running")
    assert stats["model"]["version"] == 1 and stats["next_run_at"] > run["finished_at"]


def test_worker_command_executes_requested_run(demo_url):
    with open_client(demo_url, train_in_server=False) as client:
        run_id = assert_ok(client.post("/admin/retrain"))["id"]
        with Command("worker", database_url=demo_url) as worker:
            assert wait_for_run(client, run_id)["status"] == "succeeded"
            assert assert_ok(client.get("/users/nobody/recommendations"))["model_version"] == 1
            assert worker.terminate() == 0 and not worker.list_processes()
            assert f"run {run_id} started" in worker.log


def test_train_command_prints_report(demo_url, new_database):
    result = run_cimf("train", database_url=demo_url)
    assert result.returncode == 0 and "succeeded: model 1" in result.stdout
    assert all(word in result.stdout for word in ("RMSE", "trending", "popularity", "held out"))
    open_store(empty_url := new_database("sqlite")).close()
    empty = run_cimf("train", database_url=empty_url)
    assert empty.returncode == 0 and "skipped: the store is empty" in empty.stdout
