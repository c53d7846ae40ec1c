"""Reads the lists and events of one comparison. `experiments/attribution.py` has the rules.

Every read covers one day or one batch of users, so memory does not grow with a test's duration.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa

from app.storage.engine.database import Database
from app.storage.engine.transaction import Row, Transaction
from app.storage.ingestion.event_type_codes import SELECT_EVENT_TYPES, to_event_types
from app.storage.repositories import list_ids
from app.storage.repositories.served_lists import get_first_retained_day, read_viewer_secret
from app.storage.schema.impression_tables import shown_lists
from app.storage.schema.scenario_tables import impressions
from app.storage.schema.tables import event_types, events, users

USERS_PER_READ = 10_000
_MAX_DAY = 99_998  # the exclusive bound of an id range must also have five digits


def _is_in_id_range(column: sa.Column[str]) -> sa.ColumnElement[bool]:
    return sa.and_(column >= sa.bindparam("low"), column < sa.bindparam("high"))


_PREFIXES = sa.select(impressions.c.stem).where(_is_in_id_range(impressions.c.stem))
_FIRST_PREFIX = _PREFIXES.order_by(impressions.c.stem).limit(1)
# Rows of release 0.2.0 have only a date. Their ties are broken by hash, to favour no variant.
_LIST_COUNTS = _PREFIXES.add_columns(
    *impressions.c["viewer", "variant", "first_time", "lists"]
).order_by(impressions.c.first_time, sa.func.substr(impressions.c.stem, list_ids.VIEWER_OFFSET + 1))
_VIEWER_COUNT = _PREFIXES.with_only_columns(sa.func.count(impressions.c.viewer.distinct()))
_LIST_EVENTS = (
    sa.select(events.c.list_id, users.c.id, *events.c["type", "time", "value", "revenue"])
    .join_from(events, users, users.c.key == events.c.user_key)
    .where(_is_in_id_range(events.c.list_id))
)
_SHOWN_LISTS = (
    sa.select(shown_lists.c.list_id, users.c.id, shown_lists.c.time, shown_lists.c.item_count)
    .outerjoin_from(shown_lists, users, users.c.key == shown_lists.c.user_key)
    .where(_is_in_id_range(shown_lists.c.list_id))
)
_ACTIVE_USERS = (
    sa.select(users.c.key, users.c.id)
    .where(users.c.key > sa.bindparam("after"), users.c.latest >= sa.bindparam("since"))
    .order_by(users.c.key)
    .limit(sa.bindparam("limit", type_=sa.Integer))
)
_OUTCOME_CODES = sa.select(event_types.c.code).where(
    (event_types.c.role == "conversion") | (event_types.c.role == "negative")
)
_OUTCOME_EVENTS = sa.select(*events.c["user_key", "type", "time", "revenue"]).where(
    events.c.time >= sa.bindparam("since"), events.c.type.in_(_OUTCOME_CODES)
)


class ComparisonReader:
    """All of its reads see the same state. Times are microseconds since the epoch."""

    def __init__(self, tx: Transaction, comparison_key: int) -> None:
        self._tx, self._get_id_range = tx, partial(list_ids.get_id_range, comparison_key)
        self.event_types = to_event_types(tx.fetch_rows(SELECT_EVENT_TYPES))
        self.hash_user_id = partial(list_ids.hash_user_id, read_viewer_secret(tx))

    def iter_days(self) -> Iterator[int]:
        """Yield the retained days on which lists were served, in order."""
        day = get_first_retained_day(self._tx)
        while rows := self._tx.fetch_rows(_FIRST_PREFIX, None, **self._get_id_range(day, _MAX_DAY)):
            day = list_ids.ListIdPrefix.from_string(rows[0][0]).day
            yield day
            day += 1

    def count_users(self) -> int:
        """Return the number of users who were served a list on a retained day."""
        id_range = self._get_id_range(get_first_retained_day(self._tx), _MAX_DAY)
        return int(self._tx.fetch_rows(_VIEWER_COUNT, None, **id_range)[0][0])

    def read_list_counts(self, day: int) -> list[Row]:
        """Return `(prefix, viewer, variant, first time, list count)`, earliest first."""
        return self._tx.fetch_rows(_LIST_COUNTS, None, **self._get_id_range(day, day))

    def read_list_events(self, day: int) -> list[Row]:
        """Return `(list id, user id, type code, time, value, revenue)` for the day's list ids."""
        return self._tx.fetch_rows(_LIST_EVENTS, None, **self._get_id_range(day, day))

    def read_shown_lists(self, day: int) -> list[Row]:
        """Return `(list id, user id or None, time, item count)` of the reported impressions."""
        return self._tx.fetch_rows(_SHOWN_LISTS, None, **self._get_id_range(day, day))

    def iter_active_users(self, since: int) -> Iterator[list[Row]]:
        """Yield batches of `(key, id)`. They include every user with an event from `since` on."""
        after = -1
        while rows := self._tx.fetch_rows(
            _ACTIVE_USERS, after=after, since=since, limit=USERS_PER_READ
        ):
            yield rows
            after = rows[-1][0]

    def read_outcome_events(self, user_keys: Sequence[int], since: int) -> list[Row]:
        """Return `(user key, type code, time, revenue)` of conversions and negative events."""
        return self._tx.fetch_rows(_OUTCOME_EVENTS, {events.c.user_key: user_keys}, since=since)


class AttributionRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def open_comparison(self, comparison_key: int) -> Iterator[ComparisonReader]:
        with self._database.begin_read() as tx:
            yield ComparisonReader(tx, comparison_key)
