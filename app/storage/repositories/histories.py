"""Reads a user's history together with the store's revisions: the input of every list."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa
from pydantic_core import from_json

from app.event_roles import Role
from app.model.history import History
from app.model.impression_log import RECENT_LIST_COUNT
from app.storage.engine.database import Database
from app.storage.engine.transaction import Row, get_scale_or_default
from app.storage.event_types import EventTypes, mark_effective
from app.storage.impressions.count_log import IMPRESSION_REVISION
from app.storage.impressions.packing import decode_recent_lists
from app.storage.ingestion.event_type_codes import SELECT_EVENT_TYPES, to_event_types
from app.storage.projections.change_log import DATA_REVISION
from app.storage.projections.history_decoding import decode_history
from app.storage.projections.packed_history import RECORD_DTYPE
from app.storage.records import UNKNOWN_USER, Revisions, UserRecord
from app.storage.repositories.default_filter import SELECT_DEFAULT_FILTER
from app.storage.schema.impression_tables import shown_lists
from app.storage.schema.tables import histories, state, users

# A longer history takes too long to fetch and decode on the event loop.
MAX_ASYNC_INTERACTIONS = 2_500


class DeferredRead(NamedTuple):
    """The result of an async read that is too slow for the event loop, and needs a thread."""

    interaction_count: int


class _RevisionRow(NamedTuple):
    epoch: str | int
    settings_revision: int
    catalogue_revision: int
    model_version: int | None
    data_revision: int
    impression_revision: int
    scale_low: float | None
    scale_high: float | None
    default_filter_revision: int

    @property
    def settings_version(self) -> tuple[str | int, int, int]:
        return self.epoch, self.settings_revision, self.default_filter_revision


class _SegmentRow(NamedTuple):
    """A user, with one segment of their packed history. A user with no segment has one row."""

    user_id: str | None  # None if there is no such user
    attributes: str
    interests: str
    buckets: str | None
    recent: bytes | None
    position: int | None
    segment_bytes: int | None
    segment: bytes | None
    shown_lists: str | None  # hexadecimal; only in the row of the first segment


_SEGMENT_BYTES = sa.func.length(histories.c.entries)
_SEGMENT_COLUMNS = {
    "user_id": users.c.id,
    "attributes": users.c.attributes,
    "interests": users.c.interests,
    "buckets": users.c.buckets,
    "recent": users.c.recent,
    "position": histories.c.position,
    "segment_bytes": _SEGMENT_BYTES,
    "segment": histories.c.entries,
}
# Both databases find a blob's length without reading it, so a long segment costs nothing here.
_SHORT_SEGMENT = sa.case(
    (
        sa.literal_column(str(MAX_ASYNC_INTERACTIONS * RECORD_DTYPE.itemsize)) >= _SEGMENT_BYTES,
        histories.c.entries,
    )
)
_SEGMENT_JOIN = histories, histories.c.user_key == users.c.key
_RECENT_LISTS = (
    sa.select(shown_lists.c.entries)
    .where(shown_lists.c.user_key == users.c.key)
    .order_by(shown_lists.c.time.desc(), shown_lists.c.digest.desc())
    .limit(sa.literal_column(str(RECENT_LIST_COUNT)))
    .correlate(users)
    .subquery()
)
_NEEDS_LISTS = sa.and_(
    users.c.shown_at >= sa.literal_column("0"),
    sa.func.coalesce(histories.c.position, sa.literal_column("0")) == sa.literal_column("0"),
)


class HistoryRepository:
    """Every record is returned with the revisions of the same instant."""

    def __init__(self, database: Database) -> None:
        self._database = database
        recent_lists = sa.select(database.aggregate_as_hex(_RECENT_LISTS.c.entries))
        columns = {
            **dict(state.c.items()),
            **_SEGMENT_COLUMNS,
            "epoch": database.epoch,
            "data_revision": DATA_REVISION,
            "impression_revision": IMPRESSION_REVISION,
            "shown_lists": sa.case((_NEEDS_LISTS, recent_lists.scalar_subquery())),
        }
        self._select_users = sa.select(
            *(columns[name] for name in _SegmentRow._fields)
        ).select_from(users.outerjoin(*_SEGMENT_JOIN))
        self._select_revisions = sa.select(*(columns[name] for name in _RevisionRow._fields))
        source = state.outerjoin(users, users.c.id == sa.bindparam("user_id"))
        self._select_user, self._select_user_if_short = (
            self._select_revisions.add_columns(
                *(variant[name] for name in _SegmentRow._fields)
            ).select_from(source.outerjoin(*_SEGMENT_JOIN))
            for variant in (columns, columns | {"segment": _SHORT_SEGMENT})
        )
        self._cached: tuple[_RevisionRow, Revisions] | None = None

    def get_revisions(self) -> Revisions:
        [row] = self._database.fetch_rows(self._select_revisions)
        return self._load_revisions(_RevisionRow._make(row))

    def get_user_record(self, user_id: str | None) -> tuple[Revisions, UserRecord]:
        """The record is UNKNOWN_USER if `user_id` is None or is not stored."""
        if user_id is None:
            return self.get_revisions(), UNKNOWN_USER
        rows = self._database.fetch_rows(self._select_user, user_id=user_id)
        revision_row, segments = _parse_user_rows(rows)
        revisions = self._load_revisions(revision_row)
        return revisions, _decode_record(segments, revisions.event_types)

    async def get_user_record_async(
        self, user_id: str | None
    ) -> tuple[Revisions, UserRecord] | DeferredRead:
        """As `get_user_record`, unless the history is long or the event types must be reloaded."""
        if user_id is None:
            [row] = await self._database.fetch_rows_async(self._select_revisions)
            revisions = self._build_revisions_from_cache(_RevisionRow._make(row))
            return (revisions, UNKNOWN_USER) if revisions else DeferredRead(0)
        rows = await self._database.fetch_rows_async(self._select_user_if_short, user_id=user_id)
        revision_row, segments = _parse_user_rows(rows)
        revisions = self._build_revisions_from_cache(revision_row)
        count = sum([row.segment_bytes or 0 for row in segments]) // RECORD_DTYPE.itemsize
        if revisions is None or count > MAX_ASYNC_INTERACTIONS:
            return DeferredRead(count)
        return revisions, _decode_record(segments, revisions.event_types)

    def get_user_records(self, user_ids: Sequence[str]) -> tuple[Revisions, dict[str, UserRecord]]:
        """Unknown users are omitted."""
        with self._database.begin_read() as tx:
            [revision_row] = tx.fetch_rows(self._select_revisions)
            rows = tx.fetch_rows(self._select_users, {users.c.id: [*{*user_ids}]})
        revisions = self._load_revisions(_RevisionRow._make(revision_row))
        segments_by_user: dict[str, list[_SegmentRow]] = defaultdict(list)
        for segment in map(_SegmentRow._make, rows):
            assert segment.user_id is not None
            segments_by_user[segment.user_id].append(segment)
        return revisions, {
            user_id: _decode_record(segments, revisions.event_types)
            for user_id, segments in segments_by_user.items()
        }

    def _load_revisions(self, row: _RevisionRow) -> Revisions:
        if revisions := self._build_revisions_from_cache(row):
            return revisions
        event_types = to_event_types(self._database.fetch_rows(SELECT_EVENT_TYPES))
        [(default_filter,)] = self._database.fetch_rows(SELECT_DEFAULT_FILTER)
        return self._cache_revisions(row, event_types, default_filter)

    def _build_revisions_from_cache(self, row: _RevisionRow) -> Revisions | None:
        """Return None if the cached event types or default filter may be out of date."""
        if (cached := self._cached) is None:
            return None
        cached_row, revisions = cached
        if cached_row == row:
            return revisions
        if cached_row.settings_version == row.settings_version:
            return self._cache_revisions(row, revisions.event_types, revisions.default_filter)
        return None

    def _cache_revisions(
        self, row: _RevisionRow, event_types: EventTypes, default_filter: str | None
    ) -> Revisions:
        revisions = Revisions(
            data_revision=row.data_revision,
            catalogue_revision=row.catalogue_revision,
            model_version=row.model_version,
            scale=get_scale_or_default(row.scale_low, row.scale_high),
            epoch=str(row.epoch),
            settings_revision=row.settings_revision,
            event_types=event_types,
            impression_revision=row.impression_revision,
            default_filter=default_filter,
        )
        self._cached = row, revisions
        return revisions


def select_effective(history: History) -> History:
    """Drop impressions, undo events and the events that those cancel."""
    roles = history.roles.tobytes()  # searching bytes is several times faster than a NumPy call
    if Role.IMPRESSION not in roles and Role.UNDO not in roles:
        return history
    return history.select_interactions(mark_effective(history.items, history.times, history.roles))


def _parse_user_rows(rows: list[Row]) -> tuple[_RevisionRow, list[_SegmentRow]]:
    """Each row holds the fields of _RevisionRow, followed by those of _SegmentRow."""
    width = len(_RevisionRow._fields)
    return _RevisionRow._make(rows[0][:width]), [_SegmentRow._make(row[width:]) for row in rows]


def _decode_record(rows: list[_SegmentRow], event_types: EventTypes) -> UserRecord:
    rows = sorted(rows, key=attrgetter("position"))
    user = rows[0]
    if user.user_id is None:
        return UNKNOWN_USER
    segments = [row.segment or b"" for row in rows]
    packed = b"".join([*segments, user.recent or b""])
    history = select_effective(decode_history(packed, event_types))
    attributes, interests = from_json(user.attributes), from_json(user.interests)
    impressions = decode_recent_lists(user.shown_lists)
    buckets = from_json(user.buckets) if user.buckets else None
    return UserRecord(history, history.types, attributes, interests, impressions, buckets)
