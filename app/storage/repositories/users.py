"""Users: their profiles, deletion and merging."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import sqlalchemy as sa
from pydantic_core import from_json

from app.field_types import MAX_VALUES
from app.model.data import UNDATED, Attributes, get_attribute_values
from app.storage.engine.database import Database, LockMode
from app.storage.engine.transaction import Row, Transaction
from app.storage.errors import LimitExceededError, NotFoundError
from app.storage.ingestion.attributes import apply_attribute_changes
from app.storage.ingestion.deletion import delete_interactions, delete_user_rows, delete_users
from app.storage.ingestion.identity import ResolvedUsers
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.ingestion.rating_rules import write_ratings
from app.storage.ingestion.retired_users import (
    Retirement,
    delete_merged_ids,
    fetch_retirements,
    redirect_merged_ids,
    restore_retired_users,
    save_retirement,
)
from app.storage.ingestion.user_limit import OVER_LIMIT, count_free_rows, describe_user_limit
from app.storage.ingestion.user_rows import make_user_not_found_error
from app.storage.interaction_columns import EVENT_COLUMNS, InteractionColumns
from app.storage.projections.erasure import Eraser
from app.storage.records import Page, RetiredUsers, UpsertCounts, User, UserChange
from app.storage.repositories.search import search_page
from app.storage.repositories.served_lists import (
    delete_served_lists,
    has_served_lists,
    move_served_lists,
)
from app.storage.schema.tables import events, ratings, users

SELECT_USERS = sa.select(*users.c[*User._fields])
_USER_KEYS = sa.select(users.c.key)
_JSON_COLUMNS = "attributes", "interests"
# The first three are required by the INSERT of an upsert.
_PROFILE_COLUMNS = "id", "key", *_JSON_COLUMNS
_PROFILES = sa.select(*users.c[*_PROFILE_COLUMNS])
_EVENTS = sa.select(*EVENT_COLUMNS)
_MOVE_EVENTS = (
    events.update()
    .where(events.c.user_key == sa.bindparam("source"))
    .values(user_key=sa.bindparam("target"), serial=events.c.serial + sa.bindparam("offset"))
)


class UserRepository:
    def __init__(self, database: Database, eraser: Eraser) -> None:
        self._database, self._eraser = database, eraser

    def upsert_many(self, changes: Sequence[UserChange], merge: bool = False) -> UpsertCounts:
        """With `merge`, attributes and interests that a change omits keep their stored values.

        A change to a merged id is added to its account, as if it had preceded the merge.
        """
        upsert = partial(_upsert_users, changes=changes, merge=merge)
        return self._database.run_row_transaction(upsert)

    def apply_patch(self, change: UserChange) -> User:
        """Merge the change into an existing user, and return the result."""
        user_id = change["id"]
        with self._database.begin_write(LockMode.ROWS) as tx:
            if not LockedUsers.from_ids(tx, [user_id]).is_stored(user_id):
                raise make_user_not_found_error(user_id)
            _update_profiles(tx, [change], merge=True)
            return _get_user(tx, user_id)

    def get_by_id(self, user_id: str) -> User:
        with self._database.begin_read() as tx:
            return _get_user(tx, user_id)

    def delete_by_id(self, user_id: str) -> User:
        """Delete a user with their ratings, events and impressions. Returns the deleted user."""
        with self._database.begin_write(LockMode.ROWS) as tx:
            tx.lock_state()  # for the impressions; it precedes the user in the lock order
            locked = LockedUsers.from_ids(tx, [user_id])
            if not delete_served_lists(tx, user_id) and not locked.is_stored(user_id):
                raise make_user_not_found_error(user_id)
            save_retirement(tx, user_id, None, tx.timestamp)
            if not locked.is_stored(user_id):
                return User(user_id, 0, 0, 0, {}, {})
            user_key, user = locked.get_existing_key(user_id), _get_user(tx, user_id)
            delete_merged_ids(tx, user_key)
            delete_users(tx, locked, [user_key])
        self._eraser.request_sweep()
        return user

    def merge_users(self, user_id: str, source_id: str) -> User:
        """Move all data of `source_id` to `user_id`, which is created if it does not exist.

        Later writes under `source_id` go to the account. If that id was merged into another
        account before, only those later writes are redirected.
        """
        merge = partial(_merge_users, target_id=user_id, source_id=source_id)
        return self._database.run_row_transaction(merge)

    def ensure_merged(self, user_id: str, source_id: str) -> None:
        """As `merge_users`, but idempotent, and `source_id` need not have any data yet."""
        retirement = self.get_retirements([source_id]).get(source_id)
        if not (retirement and retirement.account_id == user_id):
            merge = partial(_merge_users, target_id=user_id, source_id=source_id, missing_ok=True)
            self._database.run_row_transaction(merge)

    def get_retirements(self, user_ids: Collection[str]) -> dict[str, Retirement]:
        """Return the ones of `user_ids` that were merged or deleted."""
        with self._database.begin_read() as tx:
            return fetch_retirements(tx, user_ids)

    def restore_retired(self, exported: RetiredUsers) -> None:
        """Add an export's retired ids. Its users and interactions must be stored first."""
        if exported.entries:
            with self._database.begin_write(LockMode.EXCLUSIVE) as tx:
                restore_retired_users(tx, exported)

    def get_page(self, cursor: int | None, limit: int, search: str | None = None) -> Page[User]:
        return search_page(self._database, SELECT_USERS, users, search, cursor, limit, to_user)


def get_user_key(tx: Transaction, user_id: str) -> int:
    for (key,) in tx.fetch_rows(_USER_KEYS, {users.c.id: [user_id]}):
        return int(key)
    raise make_user_not_found_error(user_id)


def to_user(row: Row) -> User:
    """Convert a row of SELECT_USERS."""
    user_id, rating_count, null_rating_count, event_count, attributes, interests = row
    counts = rating_count, null_rating_count, event_count
    return User(user_id, *counts, from_json(attributes), from_json(interests))


def _get_user(tx: Transaction, user_id: str) -> User:
    for row in tx.fetch_rows(SELECT_USERS, {users.c.id: [user_id]}):
        return to_user(row)
    raise make_user_not_found_error(user_id)


def _upsert_users(tx: Transaction, changes: Sequence[UserChange], merge: bool) -> UpsertCounts:
    resolved = ResolvedUsers(tx, [change["id"] for change in changes])
    locked, account_ids = resolved.locked, resolved.account_ids
    locked.save_new_users()
    resolved.validate_created_users(locked.created_ids)
    # A placeholder without fields keeps each change's position, which errors report.
    direct_changes = [
        {"id": change["id"]} if change["id"] in account_ids else change for change in changes
    ]
    updated_ids = _update_profiles(tx, cast(list[UserChange], direct_changes), merge=merge)
    for change in changes:
        if account_id := account_ids.get(change["id"]):
            attributes, interests = (_omit_nulls(change.get(field)) for field in _JSON_COLUMNS)
            updated_ids |= _add_profile(tx, account_id, attributes, interests)
    created_count, updated_count = len(locked.created_ids), len(updated_ids - locked.created_ids)
    return UpsertCounts(created_count, updated_count, len(changes) - created_count - updated_count)


def _omit_nulls(changes: Any) -> Attributes:
    return {name: value for name, value in (changes or {}).items() if value is not None}


def _add_profile(
    tx: Transaction, account_id: str, attributes: Attributes, interests: Attributes
) -> set[str]:
    """Add a guest's profile to a locked account's. Returns the account's id if that changed it."""
    account = _get_user(tx, account_id)
    change: UserChange = {
        "id": account_id,
        "attributes": {**attributes, **account.attributes},
        "interests": _merge_interests(account.interests, interests),
    }
    if (change["attributes"], change["interests"]) == (account.attributes, account.interests):
        return set()
    return _update_profiles(tx, [change], merge=False)


def _update_profiles(tx: Transaction, changes: Sequence[UserChange], *, merge: bool) -> set[str]:
    """Set the attributes and interests of locked users. Returns the ids of those that changed."""
    user_ids = list({change["id"] for change in changes if len(change) > 1})
    rows = tx.fetch_rows(_PROFILES, {users.c.id: user_ids})
    old_profiles = [dict(zip(_PROFILE_COLUMNS, row, strict=True)) for row in rows]
    profiles = {profile["id"]: profile.copy() for profile in old_profiles}
    for position, change in enumerate(changes):
        for field in filter(change.__contains__, _JSON_COLUMNS):
            profile, values = profiles[change["id"]], change[field]  # type: ignore[literal-required]
            profile[field] = apply_attribute_changes(
                profile[field], values, position, field, merge=merge
            )
    changed = [new for old in old_profiles if (new := profiles[old["id"]]) != old]
    if changed:
        columns = {name: [profile[name] for profile in changed] for name in ("key", *_JSON_COLUMNS)}
        tx.update_rows(users, columns)
        tx.mark_data_changed()
    return {profile["id"] for profile in changed}


def _merge_users(tx: Transaction, target_id: str, source_id: str, missing_ok: bool = False) -> User:
    tx.lock_state()  # for the impressions; it precedes the users in the lock order
    resolved = ResolvedUsers(tx, [target_id, source_id])
    locked, source_deleted_at = resolved.locked, resolved.get_deletion_time(source_id)
    account_id, source_account_id = resolved.resolve_ids([target_id, source_id])
    if not (missing_ok or locked.is_stored(source_account_id) or has_served_lists(tx, source_id)):
        raise make_user_not_found_error(source_id)
    if source_id == target_id:
        return _get_user(tx, account_id)
    if account_id == source_id:  # this reverses an earlier merge, so the target is a user again
        account_id, deleted_at = target_id, resolved.get_deletion_time(target_id)
        save_retirement(tx, target_id, None, deleted_at)
        locked = ResolvedUsers(tx, [target_id, source_id]).locked
    elif account_id == source_account_id:
        if missing_ok:
            return _get_user(tx, account_id)
        raise NotFoundError(f"user {source_id!r} has already been merged into {account_id!r}")
    locked.save_new_users()  # including a source that has only seen lists
    account_key = locked.get_existing_key(account_id)
    save_retirement(tx, source_id, account_key, source_deleted_at)
    if source_account_id == source_id:  # otherwise its data belongs to another account
        source_key = locked.get_existing_key(source_id)
        _move_interactions(tx, locked, source_key, account_key, account_id)
        if locked.shown_times.max() != UNDATED:
            locked.resync_impressions({source_key: account_key, account_key: account_key})
        source = _get_user(tx, source_id)
        _add_profile(tx, account_id, source.attributes, source.interests)
        redirect_merged_ids(tx, source_key, account_key)
        move_served_lists(tx, source_id, account_id)
        delete_user_rows(tx, [source_key])
    return _get_user(tx, account_id)


def _move_interactions(
    tx: Transaction, locked: LockedUsers, source_key: int, target_key: int, target_id: str
) -> None:
    """Reassign the source's events, and write its ratings again to resolve any conflicts."""
    moved_ratings = delete_interactions(tx, ratings, user_key=source_key)
    event_rows = tx.fetch_rows(_EVENTS, {events.c.user_key: [source_key]})
    moved_events = InteractionColumns.from_rows(event_rows)
    locked.subtract_from_totals(InteractionColumns.concatenate(moved_ratings, moved_events))
    moved_ratings.user_keys[:] = moved_events.user_keys[:] = target_key

    target_index, _ = indices = locked.get_indices(np.array([target_key, source_key]))
    has_capacity = moved_events.row_count <= count_free_rows(locked)[target_index]
    serial_offset = int(locked.max_serials[target_index])
    tx.execute(_MOVE_EVENTS, source=source_key, target=target_key, offset=serial_offset)
    locked.max_stated_times[target_index] = locked.max_stated_times[indices].max()
    locked.max_serials[target_index] = locked.max_serials[indices].sum()
    locked.apply_changes(added=moved_events)
    outcomes = write_ratings(tx, locked, moved_ratings, stamp_undated=False)
    if not has_capacity or OVER_LIMIT in outcomes:
        raise LimitExceededError(describe_user_limit(target_id))


def _merge_interests(target: Attributes, source: Attributes) -> Attributes:
    """Return the union of each attribute's values, the target's first, up to MAX_VALUES."""
    merged = {**source, **target}
    for name in target.keys() & source.keys():
        values = [*get_attribute_values(target[name]), *get_attribute_values(source[name])]
        merged[name] = [*dict.fromkeys(values)][:MAX_VALUES]
    return merged
