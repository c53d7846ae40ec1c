"""The format of a `list_id`, which encodes its context so that attribution needs no row per list.

    comparison (9 digits)  day (5)  variant (2)  viewer (16 hex)  x  random (16 hex)

The part before the `x` is the prefix, which is stored in `impressions.stem`. The viewer is a keyed
hash of the user's id. The bounds of an id range are digits, which sort alike in every collation.
"""

import random
from hashlib import blake2b
from typing import NamedTuple, Self

PREFIX_LENGTH = 32
VIEWER_OFFSET = 16
_ANONYMOUS_VIEWER = "0" * 16


class ListIdPrefix(NamedTuple):
    comparison: int
    day: int
    variant: int
    viewer: str | None

    @classmethod
    def from_string(cls, prefix: str) -> Self:
        viewer = None if prefix[VIEWER_OFFSET:] == _ANONYMOUS_VIEWER else prefix[VIEWER_OFFSET:]
        return cls(int(prefix[:9]), int(prefix[9:14]), int(prefix[14:16]), viewer)


def generate_comparison_key() -> int:
    """Return a random key, so that ids from another database or before a restore do not match."""
    return random.SystemRandom().randrange(10**8, 10**9 - 1)


def hash_user_id(secret: bytes, user_id: str) -> str:
    """Return the user's viewer.

    The inner hash is the viewer of release 0.2.0, so the migration converts stored rows without
    knowing their users' ids.
    """
    unkeyed = blake2b(user_id.encode(), digest_size=8).digest()
    return blake2b(unkeyed, digest_size=8, key=secret).hexdigest()


def format_prefix(
    secret: bytes, comparison_key: int, day: int, variant: int, user_id: str | None
) -> str:
    viewer = _ANONYMOUS_VIEWER if user_id is None else hash_user_id(secret, user_id)
    return f"{comparison_key}{day:05}{variant:02}{viewer}"


def generate_list_id(prefix: str | None) -> str:
    """A list without a scenario has no prefix. The `x` stops spreadsheets from parsing a number."""
    return f"{prefix or ''}x{random.getrandbits(64):016x}"


def get_id_range(comparison_key: int, first_day: int, last_day: int) -> dict[str, str]:
    """Return `low` and `high`, the half-open range of these days' prefixes and list ids."""
    return {"low": f"{comparison_key}{first_day:05}", "high": f"{comparison_key}{last_day + 1:05}"}
