"""A user's bucket in a scenario: the number that selects their variant.

It is a hash of the scenario's name and the user's id, unless the user inherited a guest's bucket
in a merge. `users.buckets` holds the inherited ones. Changing the hash would reassign every user.
"""

import hashlib
from collections.abc import Collection, Mapping

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from app.storage.engine.transaction import Transaction
from app.storage.schema.tables import users

BUCKET_COUNT = 2**48

type Buckets = Mapping[str, int]  # by scenario name

_BUCKETS = sa.select(users.c.id, users.c.buckets).where(users.c.buckets.is_not(None))
_SET_BUCKETS = users.update().values(buckets=sa.bindparam("text"))


def get_bucket(scenario_name: str, user_id: str, inherited: Buckets | None) -> int:
    if inherited and scenario_name in inherited:
        return inherited[scenario_name]
    text = f"{scenario_name}\0{user_id}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest())


def read_inherited_buckets(
    tx: Transaction, user_ids: list[str] | None = None
) -> dict[str, dict[str, int]]:
    """Return the buckets of those `user_ids` that have inherited any, or else of all such users."""
    rows = tx.fetch_rows(_BUCKETS, None if user_ids is None else {users.c.id: user_ids})
    return {user_id: from_json(text) for user_id, text in sorted(rows)}


def save_inherited_buckets(tx: Transaction, user_id: str, buckets: Buckets) -> None:
    tx.execute(_SET_BUCKETS, {users.c.id: [user_id]}, text=to_json(buckets).decode())


def inherit_buckets(
    tx: Transaction, source_id: str, target_id: str, scenario_names: Collection[str]
) -> None:
    """Give the locked user `target_id` the buckets of `source_id` in these scenarios."""
    stored = read_inherited_buckets(tx, [source_id, target_id])
    added = {name: get_bucket(name, source_id, stored.get(source_id)) for name in scenario_names}
    save_inherited_buckets(tx, target_id, stored.get(target_id, {}) | added)
