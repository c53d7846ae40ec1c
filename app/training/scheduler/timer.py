"""A periodic timer that is not affected by jumps of the wall clock."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from apscheduler.job import Job
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.background import BackgroundScheduler

TICK_INTERVAL = timedelta(seconds=1)


def create_timer(callback: Callable[[], None]) -> BackgroundScheduler:
    """Return a timer that calls `callback` each tick and on `wakeup()`, never concurrently."""
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it logs every tick
    timer = BackgroundScheduler(timezone=UTC, jobstores={"default": _AlwaysDueJobStore()})
    timer.add_job(
        callback, "interval", seconds=TICK_INTERVAL.total_seconds(), misfire_grace_time=None
    )
    return timer


class _AlwaysDueJobStore(MemoryJobStore):  # type: ignore[misc]
    """Makes every job due whenever the scheduler wakes.

    APScheduler otherwise sleeps until a date that it computed earlier. If the clock was a month
    fast at that moment, it would sleep for a month.
    """

    def get_due_jobs(self, now: datetime) -> list[Job]:
        jobs: list[Job] = self.get_all_jobs()
        for job in jobs:
            job.next_run_time = now
        return jobs

    def get_next_run_time(self) -> datetime:
        return datetime.now(UTC) + TICK_INTERVAL
