"""The stored state from which the scheduler decides whether a training run is due."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from app.storage.engine.transaction import Transaction
from app.storage.projections.change_log import read_statistics
from app.storage.records import RunStatus, StoreStatistics
from app.storage.schema.tables import models, runs, state


@dataclass(frozen=True)
class ScheduleState:
    now: datetime
    statistics: StoreStatistics
    last_scheduled_at: datetime | None  # before the first scheduled run, the schedule's start
    last_started_at: datetime | None
    last_status: RunStatus | None
    last_data_revision: int | None  # None if the last run was interrupted
    model_event_count: int | None  # in the serving model's training data; None without a model
    pinned: bool
    early_since: datetime | None  # when an early run started to wait for a pause in the writes


def _select_from_last_run(
    column: sa.Column[Any], *conditions: sa.ColumnElement[bool]
) -> sa.ScalarSelect[Any]:
    query = sa.select(column).where(runs.c.status != "queued", *conditions)
    return query.order_by(runs.c.id.desc()).limit(1).scalar_subquery()


_SCHEDULE_STATE = sa.select(
    sa.func.coalesce(
        _select_from_last_run(runs.c.queued_at, runs.c.trigger == "schedule"),
        state.c.schedule_started_at,
    ).label("last_scheduled_at"),
    _select_from_last_run(runs.c.started_at).label("last_started_at"),
    _select_from_last_run(runs.c.status).label("last_status"),
    _select_from_last_run(runs.c.data_revision).label("last_data_revision"),
    models.c.events.label("model_event_count"),
    state.c.pinned,
    state.c.early_since,
).select_from(state.outerjoin(models, models.c.version == state.c.model_version))


def read_schedule_state(tx: Transaction) -> ScheduleState:
    now, statistics = tx.now, read_statistics(tx)
    return ScheduleState(now, statistics, **tx.connection.execute(_SCHEDULE_STATE).mappings().one())


def start_schedule_timers(tx: Transaction, *, early: bool) -> None:
    """Set `schedule_started_at` if it is null. Do the same for `early_since`, or else clear it."""

    def fill_null(column: sa.Column[datetime]) -> sa.ColumnElement[datetime]:
        return sa.func.coalesce(column, sa.literal(tx.now, column.type))

    tx.connection.execute(
        state.update().values(
            schedule_started_at=fill_null(state.c.schedule_started_at),
            early_since=fill_null(state.c.early_since) if early else None,
        )
    )
