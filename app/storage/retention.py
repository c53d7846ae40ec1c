"""Expiry of old events and idle users, in short transactions. Any number of workers may run it."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from app.model.data import UNDATED
from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Row, Transaction, to_columns
from app.storage.errors import UnavailableError
from app.storage.impressions.retention import read_first_retained_time
from app.storage.impressions.user_lists import has_role
from app.storage.ingestion.deletion import delete_users
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.interaction_columns import EVENT_COLUMNS, InteractionColumns
from app.storage.projections.counted_events import DAY
from app.storage.projections.erasure import Eraser
from app.storage.schema.tables import events, ratings, retired_users, users

USERS_PER_STEP, EVENTS_PER_STEP = 100, 1000
STEP_PAUSE_FACTOR = 3  # the pause after a step, as a multiple of its duration
POLL_SECONDS = 60

log = logging.getLogger(__name__)

_CUTOFF = sa.bindparam("cutoff", type_=sa.BigInteger)
_NEXT_USER_KEYS = (
    sa.select(users.c.key)
    .where(users.c.key > sa.bindparam("after"))
    .order_by(users.c.key)
    .limit(sa.literal_column(str(USERS_PER_STEP)))
)
_PAIR = events.c.user_key, events.c.item_key
_IS_EXPIRED = (events.c.time < _CUTOFF) & (events.c.time != UNDATED)
_ACTIVITY_TIMES = sa.select(
    *users.c["key", "latest", "shown_at"],
    sa.select(sa.func.coalesce(sa.func.max(ratings.c.time), UNDATED))
    .where(ratings.c.user_key == users.c.key)
    .scalar_subquery(),
)
_DELETE_RETIRED = retired_users.delete()


class ExpiryQueries(NamedTuple):
    pairs: sa.Select[int, int]  # of user and item, for one step
    events: sa.Select[*Row]

    @classmethod
    def from_condition(cls, condition: sa.ColumnElement[bool]) -> ExpiryQueries:
        pairs = sa.select(*_PAIR).where(condition).limit(sa.literal_column(str(EVENTS_PER_STEP)))
        return cls(pairs, sa.select(*EVENT_COLUMNS).where(condition))


_ALL_EVENTS = ExpiryQueries.from_condition(_IS_EXPIRED)
_IMPRESSION_EVENTS = ExpiryQueries.from_condition(_IS_EXPIRED & has_role(["impression"]))


class RetentionPolicy(NamedTuple):
    """The ages, in whole UTC days, at which data expires. None keeps it."""

    event_days: int | None
    user_days: int | None  # since the user's latest rating, event or impression
    expire_impression_events: bool = False  # together with their shown lists, by the data's clock


class Retention:
    """Ratings expire only with their user. Undated data has no age, so it does not expire."""

    def __init__(self, database: Database, eraser: Eraser) -> None:
        self._database, self._eraser = database, eraser

    def run_daily(self, policy: RetentionPolicy, stopped: threading.Event) -> None:
        """Make one pass over the users now and on each new UTC day, until `stopped` is set."""
        finished_day, pause = None, 0
        while any(policy) and not stopped.wait(pause):
            pause = POLL_SECONDS
            try:
                with self._database.begin_read() as tx:
                    day = tx.timestamp // DAY
                start = time.monotonic()
                for _ in self.iter_steps(policy, day) if day != finished_day else ():
                    if stopped.wait(STEP_PAUSE_FACTOR * (time.monotonic() - start)):
                        return
                    start = time.monotonic()
                finished_day = day
            except UnavailableError:
                continue  # requests and the readiness probe report the outage
            except Exception:
                log.exception("failed to expire old events and idle users")

    def iter_steps(self, policy: RetentionPolicy, day: int) -> Iterator[None]:
        """Delete what has expired by `day`, in days since 1970. Yields after each transaction."""
        with self._database.begin_read() as tx:
            after, impression_cutoff = -1, read_first_retained_time(tx)
        while keys := [key for (key,) in self._database.fetch_rows(_NEXT_USER_KEYS, after=after)]:
            if policy.user_days:
                yield from self._expire_users(keys, (day - policy.user_days) * DAY)
            if policy.event_days:
                yield from self._expire_events(keys, (day - policy.event_days) * DAY, _ALL_EVENTS)
            if policy.expire_impression_events:
                yield from self._expire_events(keys, impression_cutoff, _IMPRESSION_EVENTS)
            after = keys[-1]
            yield
        self._eraser.request_sweep()

    def _expire_users(self, keys: Sequence[int], cutoff: int) -> Iterator[None]:
        with self._database.begin_read() as tx:
            idle_keys = _select_idle_keys(tx, keys, cutoff)
        if idle_keys:
            # A long history takes several steps.
            yield from self._expire_events(idle_keys, cutoff, _ALL_EVENTS)
            self._database.run_row_transaction(
                partial(_delete_idle_users, keys=idle_keys, cutoff=cutoff)
            )

    def _expire_events(
        self, keys: Sequence[int], cutoff: int, queries: ExpiryQueries
    ) -> Iterator[None]:
        while True:
            with self._database.begin_read() as tx:
                pairs = set(tx.fetch_rows(queries.pairs, {events.c.user_key: keys}, cutoff=cutoff))
            if not pairs:
                return
            with self._database.begin_write(LockMode.ROWS) as tx:
                locked = LockedUsers(tx, {users.c.key: list({key for key, _ in pairs})})
                key_filter = to_columns(_PAIR, list(pairs))
                if rows := tx.delete_returning(queries.events, key_filter, cutoff=cutoff):
                    locked.apply_changes(
                        removed=InteractionColumns.from_rows(rows), is_partial=True
                    )
            yield


def _select_idle_keys(tx: Transaction, keys: Sequence[int], cutoff: int) -> list[int]:
    rows = tx.fetch_rows(_ACTIVITY_TIMES, {users.c.key: keys})
    return [key for key, *times in rows if UNDATED < max(times) < cutoff]


def _delete_idle_users(tx: Transaction, keys: Sequence[int], cutoff: int) -> None:
    """Unlike a deletion on request, this keeps no record of the ids, which may be used again."""
    locked = LockedUsers(tx, {users.c.key: keys})
    if idle_keys := _select_idle_keys(tx, keys, cutoff):  # one may have returned before the lock
        tx.execute(_DELETE_RETIRED, {retired_users.c.merged_into: idle_keys})
        delete_users(tx, locked, idle_keys)
