"""Lists that arrive together run their kernels on another thread, with the same results."""

import asyncio
import threading

import pytest

from app.api.list_runner import generate_lists
from app.api.server.kernel_thread import KernelThread
from app.model.ranking import ranker
from app.serving.schemas.list_request import ListRequest
from tests.support.sample_store import get_item_ids, get_json, get_scores, post_json

CONTROLS = [{}, {"n": 3, "offset": 2}, {"include_rated": True}, {"exclude": ["unknown"]}]


@pytest.mark.parametrize("exact_item_count", [10, 1000])  # with and without retrieval
@pytest.mark.parametrize("has_impressions", [False, True])
def test_concurrent_lists_equal_sequential_lists(
    trained_client, monkeypatch, exact_item_count, has_impressions
):
    client, thread_names = trained_client, set()
    monkeypatch.setattr(ranker, "EXACT_SCORING_MAX_ITEMS", exact_item_count)
    user_ids = [user["id"] for user in get_json(client, "/users")["items"][:20]]
    for user_id in user_ids if has_impressions else ():
        item_ids = get_item_ids(post_json(client, "/recommendations", {"user_id": user_id}))
        post_json(client, "/impressions", {"user_id": user_id, "item_ids": item_ids})
    bodies = [{"user_id": user_id} | controls for user_id in user_ids for controls in CONTROLS]
    expected_lists = [post_json(client, "/recommendations", body) for body in bodies]

    def record_thread(*arguments, score=ranker.Ranker.score_first_round):
        thread_names.add(threading.current_thread().name)
        return score(*arguments)

    async def fetch_concurrently():
        service = client.app_state["service"]
        calls = [generate_lists(service, [ListRequest(**body)], "body") for body in bodies]
        return await asyncio.gather(*calls)

    monkeypatch.setattr(ranker.Ranker, "score_first_round", record_thread)
    actual_lists = client.portal.call(fetch_concurrently)
    assert "kernels" in thread_names
    for [actual], expected in zip(actual_lists, expected_lists, strict=True):
        assert get_item_ids(actual) == get_item_ids(expected)
        assert get_scores(actual) == pytest.approx(get_scores(expected))


def test_error_or_cancellation_affects_only_its_own_request():
    kernel_thread, is_released = KernelThread(), threading.Event()

    async def run_requests():
        tasks = [
            asyncio.create_task(kernel_thread.run_if_busy(lambda work=work: work))
            for work in (None, is_released.wait, lambda: 1 / 0, int)
        ]
        await asyncio.sleep(0)
        tasks[1].cancel()
        is_released.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    result_types = [type(result) for result in asyncio.run(run_requests())]
    kernel_thread.close()
    assert result_types == [type(None), asyncio.CancelledError, ZeroDivisionError, type(None)]
