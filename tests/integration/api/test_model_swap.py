"""Workers preload a model before it serves, and keep responding in the meantime."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.serving.catalogue import live_view
from app.storage.model_registry import announcements
from tests.support.sample_store import get_item_ids, get_recommendations
from tests.support.service import assert_ok, open_client, train_in_process

pytestmark = pytest.mark.slow


@pytest.fixture
def loads(trained_client, monkeypatch):
    """Record the thread name of each model load, and block the load until `proceed` is set."""

    class Loads(list):
        started, proceed = threading.Event(), threading.Event()

    def load_when_released(arrays, load=live_view._load_model):
        recorded.append(threading.current_thread().name)
        recorded.started.set()
        assert recorded.proceed.wait(60)
        return load(arrays)

    recorded = Loads()
    monkeypatch.setattr(live_view, "_load_model", load_when_released)
    monkeypatch.setattr(announcements, "NOTICE_SECONDS", 2)  # the machine may be busy
    yield recorded
    recorded.proceed.set()


def test_lists_do_not_wait_for_a_new_model_or_a_rollback(trained_client, trained_url, loads):
    def roll_back():
        assert_ok(trained_client.post("/admin/models/1/activate"))

    for old_version, new_version, change in (
        (1, 2, lambda: train_in_process(trained_url)),
        (2, 1, roll_back),
    ):
        loads.started.clear()
        loads.proceed.clear()
        with ThreadPoolExecutor() as pool:
            change_future = pool.submit(change)
            assert loads.started.wait(120)
            assert_ok(
                trained_client.post(
                    "/items", json={"id": f"during-{new_version}", "attributes": {"year": 1}}
                )
            )
            with pytest.raises(TimeoutError):
                change_future.result(announcements.NOTICE_SECONDS + 0.5)
            assert get_recommendations(trained_client)["model_version"] == old_version
            loads.proceed.set()
        assert_ok(
            trained_client.patch(
                "/items/lucky", json={"attributes": {"genre": "Drama", "year": new_version}}
            )
        )
        response = get_recommendations(trained_client, n=1000)
        assert response["model_version"] == new_version
        assert f"during-{new_version}" in get_item_ids(response)
    assert loads == ["models", "models"]
    with open_client(trained_url) as restarted:
        assert get_item_ids(get_recommendations(restarted, n=1000)) == get_item_ids(response)


def test_worker_that_missed_the_announcement_serves_the_new_model(
    trained_client, trained_url, monkeypatch
):
    monkeypatch.setattr(live_view.LiveView, "refresh", lambda _: None)
    train_in_process(trained_url)
    assert get_recommendations(trained_client)["model_version"] == 2
