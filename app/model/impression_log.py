"""Impressions as arrays: which items a user was shown, at which positions, and which they clicked.

Storage derives `repeats`, `is_clicked` and `is_counted` by the rules in
`storage/impressions/annotation.py`, so serving and training see the same values.
"""

from typing import NamedTuple

import numpy as np

from app.numerics.types import Ints, Mask

UNKNOWN_POSITION = 0  # of an impression that arrived as an event; known positions start at 1
RECENT_LIST_COUNT = 100  # the lists of a user that a request reads, and that `repeats` covers
MAX_COUNTED_REPEATS = 7


class Impressions(NamedTuple):
    """Parallel arrays `[impression_count]`. A user's are sorted by time."""

    items: Ints
    times: Ints  # microseconds since the epoch
    positions: Ints
    repeats: Ints  # the item's impressions in the user's previous RECENT_LIST_COUNT lists
    is_clicked: Mask
    is_counted: Mask  # whether it is in the item statistics, which bound each user's influence

    def select_impressions(self, selection: Mask | Ints | slice) -> Impressions:
        return Impressions._make(column[selection] for column in self)


class ImpressionChunk(NamedTuple):
    """All impressions of some users, sorted by user."""

    users: Ints  # `[impression_count]`: user keys, as in `Interactions`
    impressions: Impressions


class ImpressionDeltas(NamedTuple):
    """Signed counts of the counted impressions, as parallel arrays `[delta_count]`.

    A combination of item, hour, position and repeats may occur more than once.
    """

    item_keys: Ints
    hours: Ints  # since the epoch; a click has the hour of its impression
    positions: Ints  # exact up to 12, and then the middle of a range
    repeats: Ints  # up to MAX_COUNTED_REPEATS
    impression_counts: Ints
    click_counts: Ints


NO_IMPRESSIONS = Impressions._make(
    np.empty(0, dtype) for dtype in (np.int32, np.int64, np.uint8, np.uint8, np.bool_, np.bool_)
)
