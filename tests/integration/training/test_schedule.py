"""Claiming and skipping scheduled runs in the database."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from app.settings import Settings
from app.training.scheduler.schedule import TrainingSchedule
from app.training.scheduler.trainer import get_skip_reason
from tests.support.rows import LEASE, publish_model, start_run, write_ratings

FAR_FUTURE = datetime(2098, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def test_scheduled_run_is_claimed_by_one_replica(store):
    replicas = [TrainingSchedule(Settings(train_early=False)) for _ in range(2)]

    def make_policy(schedule):  # the first run is overdue, and the next one is not
        return lambda state: schedule.get_due_trigger(
            state if state.last_status else replace(state, now=FAR_FUTURE)
        )

    store.runs.start_schedule_timers(early=False)
    run = store.runs.claim_run(LEASE, make_policy(replicas[0]))
    store.runs.mark_skipped(run.id, "nothing to do")
    assert store.runs.claim_run(LEASE, make_policy(replicas[1])) is None
    assert (
        replicas[1].get_next_run_time(store.runs.get_schedule_state())
        == run.queued_at + 60 * MINUTE
    )


def test_run_is_skipped_for_empty_unchanged_or_pinned_store(store):
    def get_reason(trigger):
        run = start_run(store, trigger)
        store.runs.mark_skipped(run.id, "skipped by the test")
        return get_skip_reason(store, run) or ""

    assert "empty" in get_reason("manual")
    write_ratings(store, [("u", "a", 3)])
    assert not get_reason("schedule")
    publish_model(store), publish_model(store)
    assert "nothing has changed" in get_reason("schedule") and not get_reason("manual")
    store.models.activate_version(1)
    assert "pinned" in get_reason("schedule") and not get_reason("manual")
    store.models.clear_pin()
    assert not get_reason("schedule")
