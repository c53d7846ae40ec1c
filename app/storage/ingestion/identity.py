"""Resolve the user ids of a write: a merged id stands for its account."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from app.numerics.types import Ints
from app.storage.engine.transaction import Transaction
from app.storage.errors import ContentionError
from app.storage.ingestion.locked_users import LockedUsers
from app.storage.ingestion.retired_users import Retirement, fetch_retirements, has_retirements
from app.storage.schema.tables import users

_USER_IDS = sa.select(users.c.id)


class ResolvedUsers:
    """The locked users behind a write's ids. Only unknown ids are looked up among the retired."""

    def __init__(
        self, tx: Transaction, user_ids: Sequence[str], *, lock_first: bool = False
    ) -> None:
        """`lock_first` saves a query, but may lock an account out of key order.

        It is therefore only for `LockMode.ROWS_NOWAIT`, which times out instead of deadlocking.
        """
        self._tx = tx
        self._retirements: dict[str, Retirement] = {}
        if not lock_first and has_retirements(tx):
            stored_ids = {row[0] for row in tx.fetch_rows(_USER_IDS, {users.c.id: user_ids})}
            self._retirements = fetch_retirements(tx, set(user_ids) - stored_ids)
        # A merge or a deletion may commit at any time until the account is locked.
        while True:
            self.account_ids = _select_account_ids(self._retirements, user_ids)
            self.locked = locked = LockedUsers.from_ids(tx, self.resolve_ids(user_ids))
            self._retirements = fetch_retirements(tx, self.account_ids.keys() | locked.unsaved_ids)
            if _select_account_ids(self._retirements, user_ids) == self.account_ids:
                break
        if deleted_ids := [*self._retirements.keys() & locked.unsaved_ids]:
            indices = locked.get_indices(locked.get_keys(deleted_ids))
            locked.deletion_times[indices] = [*map(self.get_deletion_time, deleted_ids)]

    def resolve_ids(self, user_ids: Sequence[str]) -> Sequence[str]:
        """Replace each merged id with its account's."""
        if not self.account_ids:
            return user_ids
        return [self.account_ids.get(user_id, user_id) for user_id in user_ids]

    def get_deletion_time(self, user_id: str) -> int:
        """Return when the user with this very id was last deleted, or UNDATED."""
        if retirement := self._retirements.get(user_id):
            return retirement.deleted_at
        [index] = self.locked.get_indices(self.locked.get_keys([user_id]))
        return int(self.locked.deletion_times[index])

    def get_deletion_times(self, user_ids: Sequence[str], user_keys: Ints) -> Ints:
        """As `get_deletion_time`, for rows whose ids have been resolved to `user_keys`."""
        times: Ints = self.locked.deletion_times[self.locked.get_indices(user_keys)]
        if self.account_ids:
            for index, user_id in enumerate(user_ids):
                if user_id in self.account_ids:
                    times[index] = self._retirements[user_id].deleted_at
        return times

    def validate_created_users(self, created_ids: set[str]) -> None:
        """Raise ContentionError if another writer created and retired one of them meanwhile.

        An unknown id has no row to lock, but once it is inserted any such retirement is visible.
        """
        for user_id, retirement in fetch_retirements(self._tx, created_ids).items():
            if retirement != self._retirements.get(user_id):
                raise ContentionError("a user was merged or deleted during the write")


def _select_account_ids(
    retirements: Mapping[str, Retirement], user_ids: Sequence[str]
) -> dict[str, str]:
    merged_ids = retirements.keys() & user_ids if retirements else ()
    return {
        user_id: account_id
        for user_id in merged_ids
        if (account_id := retirements[user_id].account_id)
    }
