"""The limit on one user's ratings and events, which is checked before any row is written."""

import numpy as np

from app.numerics.types import Ints, Mask
from app.storage.ingestion.user_rows import UserRows
from app.storage.interaction_columns import IGNORED, mark_run_starts

MAX_ROWS_PER_USER = 1_000_000
OVER_LIMIT = IGNORED + 1  # the outcome of a row that does not fit; it is reported as ignored


def count_free_rows(locked: UserRows) -> Ints:
    """Return how many more ratings and events each user may store: `[user_count]`."""
    row_counts: Ints = locked.rating_counts + locked.event_counts
    return MAX_ROWS_PER_USER - row_counts


def mark_over_limit(locked: UserRows, user_keys: Ints) -> Mask:
    """Return which new rows do not fit. Each user's rows are admitted in the order given."""
    capacities = count_free_rows(locked)
    is_over_limit = np.zeros(len(user_keys), np.bool_)
    if len(user_keys) and len(user_keys) > capacities.min():
        order = user_keys.argsort(kind="stable")
        sorted_keys = user_keys[order]
        ranks = count_preceding_repeats(sorted_keys)
        is_over_limit[order] = ranks >= capacities[locked.get_indices(sorted_keys)]
    return is_over_limit


def describe_user_limit(user_id: str) -> str:
    return f"user {user_id!r} would have over {MAX_ROWS_PER_USER:,} ratings and events"


def count_preceding_repeats(keys: Ints) -> Ints:
    """Return, for each element of the sorted `keys`, the number of earlier equal elements."""
    indices = np.arange(len(keys))
    return indices - np.maximum.accumulate(indices * mark_run_starts(keys))
