"""Runs the service in the test's own process, with helpers that many tests share."""

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from app.settings import Settings
from app.storage import Store
from tests.support.processes import NO_AUTOMATIC_TRAINING, wait_until
lazy from app.main import create_app
lazy from app.training.scheduler.trainer import run_training


def make_settings(database_url, **settings):
    return Settings(database_url=database_url, **(NO_AUTOMATIC_TRAINING | settings))


def open_store(database_url):
    return Store.open(database_url, cache_dir=Settings().cache_dir)


def open_client(database_url, **settings):
    """Return a local client of the whole application, for use in a `with` block."""
    application = create_app(make_settings(database_url, **{"access_log": False} | settings))
    return TestClient(application, base_url="http://localhost", client=("127.0.0.1", 50000))


def assert_ok(response):
    """Assert that the response succeeded, and return its JSON body."""
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json() if response.content else None


def wait_for_run(client, run_id):
    def get_finished_run():
        run = assert_ok(client.get(f"/admin/runs/{run_id}"))
        return run if run["status"] not in ("queued", "running") else None

    return wait_until(get_finished_run, 300)


def retrain(client):
    """Retrain over HTTP, in a trainer process; returns the finished run."""
    return wait_for_run(client, assert_ok(client.post("/admin/retrain"))["id"])


def train_in_process(database_url, **settings):
    """Train without the start-up cost of a trainer process, and return the Run."""
    with open_store(database_url) as store:
        return run_training(store, make_settings(database_url, **settings))


def read_metric(client, name, **labels):
    """Return the sum of the samples of `name` that have these labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
