"""List counts with two workers, across days, after an outage, and at expiry."""

import time
from types import SimpleNamespace

import pytest

from app.storage import UnavailableError
from app.storage.repositories import served_lists
from app.storage.repositories.served_lists import MICROSECONDS_PER_DAY, ServedListRepository
from tests.support.experiments import PATH, VARIANTS, Experiment
from tests.support.processes import wait_until
from tests.support.sample_store import assert_problem
from tests.support.service import open_client


@pytest.fixture
def advance_days(clock, monkeypatch):
    """Start at noon UTC, and return a function that advances the worker's and database's clocks."""
    clock.ahead = (MICROSECONDS_PER_DAY // 2 - clock.now()) % MICROSECONDS_PER_DAY
    worker_clock = SimpleNamespace(time=lambda: clock.now() / 1e6)
    monkeypatch.setattr("app.serving.scenarios.time", worker_clock)

    def advance_clock(day_count):
        clock.ahead += day_count * MICROSECONDS_PER_DAY

    return advance_clock


def get_daily_counts(experiment, field):
    return [day[field] for day in experiment.get_results()["variants"]["only"]["days"]]


def test_user_counts_once_across_workers_and_days(advance_days, experiment, database_url):
    experiment.save_scenario({"only": {}})
    with open_client(database_url) as client:
        replica = Experiment(client)
        first = experiment.request_list("ana")
        replica.post_events([first], "purchase", with_list_id=False, revenue=5)
        replica.request_list("ana")
        for worker in (replica, experiment):  # each flushes its own queue
            worker.get_results()
        advance_days(1)
        replica.post_events([first], "click")
        replica.post_events([first], "purchase", with_list_id=False, revenue=2)
        replica.request_list("ana")
        experiment.request_list("bo")
        wait_until(lambda: experiment.get_totals("lists") == (4,))
        assert replica.get_results() == experiment.get_results()
    assert experiment.get_totals("users", "clicks", "conversions", "revenue") == (2, 1, 2, 7)
    assert get_daily_counts(experiment, "users") == [1, 2]
    assert get_daily_counts(experiment, "clicks") == [1, 0]


def test_earliest_list_starts_period_in_any_order_of_writes(experiment, store):
    earlier_time = time.monotonic()
    experiment.post_events([{"user_id": "ana"}], "purchase", with_list_id=False)
    prefix = experiment.request_list("ana")["list_id"].partition("x")[0]
    assert experiment.get_totals("conversions") == (0,)
    store.served_lists.add_many([(prefix, "ana", earlier_time)])
    experiment.request_list("ana")
    assert experiment.get_totals("lists", "conversions") == (3, 1)


def test_lists_expire_after_retention_period(advance_days, experiment, store, monkeypatch):
    experiment.save_scenario({"only": {}})
    for list_count, day_count in ((1, 1), (2, 88), (3, 1)):
        for _ in range(list_count):
            shown = experiment.request_list("ana")
        experiment.post_events([shown], "purchase", revenue=list_count)
        experiment.get_results()
        advance_days(day_count)
    assert get_daily_counts(experiment, "lists") == [1, 2, 3]
    advance_days(1)
    assert get_daily_counts(experiment, "lists") == [2, 3]
    assert experiment.get_totals("clicks", "revenue") == (2, 5)

    wait_until(store.served_lists.prune_batch)
    monkeypatch.setattr(served_lists, "RETENTION_DAYS", 1000)
    assert get_daily_counts(experiment, "lists") == [2, 3]
    monkeypatch.setattr(served_lists, "MAX_ROWS", 1)
    wait_until(store.served_lists.prune_batch)
    assert get_daily_counts(experiment, "lists") == [3]


def test_comparison_is_kept_for_retention_period_however_often_saved(
    advance_days, experiment, store, monkeypatch
):
    experiment.post_events([experiment.request_list("ana")], "click")
    for length in range(1, 26):
        experiment.save_scenario(VARIANTS | {"a": {"n": length}})
    assert experiment.get_totals("lists", "clicks", comparison=1) == (1, 1)
    advance_days(90)
    wait_until(store.served_lists.prune_batch)
    assert experiment.get_totals("lists", "clicks", comparison=1) == (1, 1)
    assert len(experiment.get_results()["comparisons"]) == 26

    advance_days(1)
    response = experiment.client.get(f"{PATH}/results?comparison=1")
    assert "no comparison 1" in assert_problem(response, 404)
    wait_until(store.served_lists.prune_batch)
    monkeypatch.setattr(served_lists, "RETENTION_DAYS", 1000)
    assert [period["comparison"] for period in experiment.get_results()["comparisons"]] == [26]


@pytest.mark.parametrize("is_committed", [True, False])
def test_batch_retried_after_outage_counts_once(experiment, monkeypatch, is_committed):
    add_many = ServedListRepository.add_many

    def fail_write(*arguments):
        if is_committed:
            add_many(*arguments)
        raise UnavailableError("the connection was lost")

    with monkeypatch.context() as patch:
        patch.setattr(ServedListRepository, "add_many", fail_write)
        for _ in range(3):
            experiment.enrol_users(5)
            experiment.get_results()
    assert experiment.get_totals("users", "lists") == (5, 15)
