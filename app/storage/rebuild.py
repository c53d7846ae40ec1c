"""Recompute every projection from the users, items, ratings, events and reported lists."""

from itertools import batched

import sqlalchemy as sa

from app.event_roles import Role
from app.storage.engine.transaction import Transaction, to_columns
from app.storage.event_types import EventTypes
from app.storage.impressions.annotation import IS_CLICK_ROLE
from app.storage.impressions.count_log import append_impression_change, clear_counts
from app.storage.impressions.event_sync import resync_users
from app.storage.impressions.packing import SELECT_LISTS, ShownList
from app.storage.impressions.retention import read_first_retained_time
from app.storage.ingestion.event_type_codes import SELECT_EVENT_TYPES, to_event_types
from app.storage.ingestion.item_rows import ItemRow, save_item_rows
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.projections import change_log
from app.storage.projections.search_text import fold_text
from app.storage.projections.statistics import EVENT_COUNTS
from app.storage.repositories.items import scan_item_rows
from app.storage.repositories.user_ranges import iter_user_ranges, read_interactions
from app.storage.schema.count_tables import merge_state, merged_counts
from app.storage.schema.impression_tables import ANONYMOUS_KEY, shown_lists
from app.storage.schema.item_user_tables import item_users
from app.storage.schema.tables import (
    activity,
    change_logs,
    event_types,
    events,
    histogram,
    histories,
    ratings,
    users,
)

_USER_KEYS = sa.select(users.c.key).where(
    users.c.key.between(sa.bindparam("first"), sa.bindparam("last"))
)
_USER_SEARCH_ROWS = _USER_KEYS.with_only_columns(*users.c["key", "id", "search"])
_USERS_PER_RESYNC = 200
_ANONYMOUS_TOTALS = sa.select(
    sa.func.count(), change_log.sum_column(shown_lists.c.item_count)
).where(shown_lists.c.user_key == ANONYMOUS_KEY)
_IMPRESSION_CODES = sa.select(event_types.c.code).where(event_types.c.role == "impression")
_SHOWN_USER_KEYS = sa.union(
    sa.select(shown_lists.c.user_key).where(shown_lists.c.user_key != ANONYMOUS_KEY),
    sa.select(events.c.user_key).where(events.c.type.in_(_IMPRESSION_CODES)),
)


def rebuild_projections(tx: Transaction) -> None:
    """The transaction must have been opened with `LockMode.EXCLUSIVE`."""
    rebuild_interaction_projections(tx)
    _rebuild_impressions(tx)
    _refresh_search_columns(tx)


def apply_role_changes(tx: Transaction, previous: EventTypes) -> None:
    """Update the projections if the saved roles and `previous` make different events effective.

    The transaction must have been opened with `LockMode.EXCLUSIVE`.
    """
    current = to_event_types(tx.fetch_rows(SELECT_EVENT_TYPES))
    codes = [current.codes[name] for name, _ in tx.fetch_rows(EVENT_COUNTS)]
    old_roles, new_roles = previous.roles[codes], current.roles[codes]
    roles = [Role.IMPRESSION, Role.UNDO]
    if Role.UNDO in new_roles:
        roles.append(Role.CONVERSION)  # which an undo event does not cancel
    if any(((old_roles == role) != (new_roles == role)).any() for role in roles):
        rebuild_interaction_projections(tx)
    if ((old_roles == Role.IMPRESSION) != (new_roles == Role.IMPRESSION)).any() or (
        IS_CLICK_ROLE[old_roles] != IS_CLICK_ROLE[new_roles]
    ).any():
        _rebuild_impressions(tx)


def rebuild_interaction_projections(tx: Transaction) -> None:
    """The transaction must have been opened with `LockMode.EXCLUSIVE`."""
    execute = tx.connection.execute
    for table in (histories, histogram, activity, merged_counts, merge_state, item_users):
        execute(table.delete())
    # Skipping a revision makes every `ActivityReader` reload its counts.
    next_revision = change_logs.c.revision + 1
    execute(change_logs.update().values(revision=next_revision, users=0, ratings=0, events=0))
    max_serial = sa.func.coalesce(sa.func.max(events.c.serial), 0)
    max_stated_time = sa.func.coalesce(sa.func.max(events.c.stated_time), -1)
    execute(
        users.update().values(
            ratings=_aggregate_by_user(ratings, sa.func.count()),
            events=_aggregate_by_user(events, sa.func.count()),
            serial=_aggregate_by_user(events, max_serial),
            latest=_aggregate_by_user(events, max_stated_time),
        )
    )
    for key_range in iter_user_ranges(tx):
        user_keys = [key for (key,) in key_range.fetch_rows(tx, _USER_KEYS)]
        locked = LockedUsers(tx, {users.c.key: user_keys})
        locked.reset_projections()
        locked.apply_changes(added=read_interactions(tx, key_range))
        tx.mark_data_changed().user_count_delta += len(locked.keys)
        change_log.append_change(tx)


def _rebuild_impressions(tx: Transaction) -> None:
    first_time = read_first_retained_time(tx)
    clear_counts(tx)
    change = tx.mark_impressions_changed()
    [(change.lists, change.impressions)] = tx.fetch_rows(_ANONYMOUS_TOTALS)
    user_keys = sorted(tx.connection.scalars(_SHOWN_USER_KEYS))
    for batch in map(list, batched(user_keys, _USERS_PER_RESYNC, strict=False)):
        rows = tx.delete_returning(SELECT_LISTS, {shown_lists.c.user_key: batch})
        owner_keys = {key: key for key in batch}
        latest_times = resync_users(tx, owner_keys, first_time, [*map(ShownList._make, rows)])
        LockedUsers(tx, {users.c.key: batch}).save_shown_times(latest_times.items())
        append_impression_change(tx)


def _refresh_search_columns(tx: Transaction) -> None:
    for rows in scan_item_rows(tx):
        save_item_rows(tx, map(ItemRow.from_row, rows))
    for key_range in iter_user_ranges(tx):
        stale_rows = [
            (key, folded)
            for key, user_id, search in key_range.fetch_rows(tx, _USER_SEARCH_ROWS)
            if (folded := fold_text(user_id)) != search
        ]
        tx.update_rows(users, to_columns(("key", "search"), stale_rows))


def _aggregate_by_user(table: sa.Table, aggregate: sa.ColumnElement[int]) -> sa.ScalarSelect[int]:
    query = sa.select(aggregate).select_from(table)
    return query.where(table.c.user_key == users.c.key).scalar_subquery()
