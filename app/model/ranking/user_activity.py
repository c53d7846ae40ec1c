"""Hourly interaction counts by user group, which keep one user from moving the data's clock."""

from typing import NamedTuple, Self
from zlib import crc32

import numpy as np

from app.numerics.types import Ints

USER_GROUP_COUNT = 32
UNKNOWN_GROUP = USER_GROUP_COUNT  # each of its interactions counts as a different user's


class UserActivity(NamedTuple):
    """Signed interaction counts, as parallel arrays `[delta_count]`."""

    groups: Ints
    times: Ints
    counts: Ints

    @classmethod
    def from_users(cls, users: Ints, times: Ints) -> Self:
        """Count one interaction for each element. `users` are arbitrary integer keys."""
        return cls(users % USER_GROUP_COUNT, times, np.ones(len(users), np.int64))


def hash_user_id(user_id: str) -> int:
    """Hash the id and not the key, which differs between copies of the same data."""
    return crc32(user_id.encode())
