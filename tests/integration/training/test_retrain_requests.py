"""Overlapping retrain requests and rollbacks. Each test acts as the trainer."""

import pytest

from tests.support.rows import publish_model, start_run, write_ratings
from tests.support.service import assert_ok, open_client


@pytest.fixture
def client(store, database_url):
    write_ratings(store, [("u", "a", 3)])
    publish_model(store), publish_model(store)
    with open_client(database_url, train_in_server=False) as opened:
        yield opened


def request_retrain(client):
    return assert_ok(client.post("/admin/retrain"))["id"]


def get_serving_version_and_pin(client):
    models = assert_ok(client.get("/admin/models"))["items"]
    return next((model["version"], model["pinned"]) for model in models if model["serving"])


@pytest.mark.parametrize("has_started", [False, True])
def test_run_does_not_undo_later_rollback(client, store, has_started):
    request_retrain(client)
    run = start_run(store, None) if has_started else None
    assert_ok(client.post("/admin/models/1/activate"))
    assert publish_model(store, run=run) == 3
    assert get_serving_version_and_pin(client) == (1, True)
    request_retrain(client)
    assert publish_model(store) == 4
    assert get_serving_version_and_pin(client) == (4, False)


def test_retrain_request_after_rollback_clears_pin(client, store):
    request_retrain(client)
    run = start_run(store, None)
    assert_ok(client.post("/admin/models/1/activate"))
    assert request_retrain(client) == run.id
    publish_model(store, run=run)
    assert get_serving_version_and_pin(client) == (3, False)


def test_requests_without_intervening_write_share_run(client, store):
    run_id = request_retrain(client)
    assert request_retrain(client) == run_id == start_run(store, None).id
    assert request_retrain(client) == run_id
    assert_ok(client.post("/ratings", json={"user_id": "u", "item_id": "b", "rating": 4}))
    assert request_retrain(client) == request_retrain(client) == run_id + 1


def test_run_requested_before_restart_is_not_shared(client, store, database_url):
    request_retrain(client)
    orphan = start_run(store, None)
    with open_client(database_url, train_in_server=False) as restarted:
        assert request_retrain(restarted) == orphan.id + 1
