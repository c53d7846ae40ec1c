"""The Python client's retry policy, against scripted responses."""

import time
from email.utils import formatdate
from operator import methodcaller

import httpx
import pytest

from cimf_client import ApiError, Client

OK = httpx.Response(200, json={})


@pytest.fixture
def delays(monkeypatch):
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    return delays


def create_client(*outcomes, **options):
    remaining = iter(outcomes)

    def handle_request(_):
        if isinstance(outcome := next(remaining), Exception):
            raise outcome
        return outcome

    return Client("http://localhost", transport=httpx.MockTransport(handle_request), **options)


def create_refusal(status, retry_after):
    return httpx.Response(status, headers={"retry-after": retry_after})


@pytest.mark.parametrize("status", [429, 503])
def test_retry_waits_for_retry_after(delays, status):
    assert create_client(create_refusal(status, "7"), OK).delete_user("u") == {}
    assert delays == [7]


def test_retry_after_may_be_a_date(delays, time_machine):
    time_machine.move_to(1_800_000_000, tick=False)
    create_client(create_refusal(503, formatdate(1_800_000_020, usegmt=True)), OK).recommend("u")
    assert delays == [20]


def test_long_retry_after_is_raised_without_waiting(delays):
    with pytest.raises(ApiError) as raised:
        create_client(create_refusal(429, "3600")).recommend("u")
    assert raised.value.retry_after == 3600 and not delays


def test_retries_back_off_and_stop_at_max_retries(delays):
    gateway_error = httpx.Response(502, html="<h1>Bad Gateway</h1>")
    with pytest.raises(ApiError, match="HTTP 502: Bad Gateway"):
        create_client(*[gateway_error] * 4, OK, max_retries=3).recommend("u")
    assert len(delays) == 3 and 0.25 <= delays[0] <= delays[1] <= delays[2] <= 2


@pytest.mark.parametrize("status", [301, 401, 404, 422, 500])
def test_permanent_error_is_not_retried(delays, status):
    with pytest.raises(ApiError) as raised:
        create_client(httpx.Response(status), OK).recommend("u")
    assert raised.value.status == status and not delays


@pytest.mark.parametrize(
    "operation", [methodcaller("delete_user", "u"), methodcaller("merge_user", "u", guest_id="g")]
)
def test_deletion_or_merge_is_retried_only_if_it_was_never_sent(delays, operation):
    client = create_client(httpx.ConnectError("refused"), httpx.ReadTimeout("lost"), OK)
    with pytest.raises(httpx.ReadTimeout):
        operation(client)
    assert len(delays) == 1
