"""The rule of all counts: a user counts once for each item, event type and UTC day.

That one event has the day's earliest time and its largest value. All undated events have the same
day. Storage applies the same rule to the live statistics.
"""

from typing import NamedTuple, Self

import numpy as np

from app.model.data import HOUR, Interactions, Scale
from app.model.history import compute_popularity
from app.model.interaction_log import InteractionLog
from app.numerics.types import Floats, Ints, Mask


class CountDeltas(NamedTuple):
    """What each interaction adds to its item's statistics, given all earlier interactions.

    A repeat adds no count. It adds popularity only if it has the day's largest value so far.
    """

    users: Ints
    items: Ints
    times: Ints  # of the day's earliest event
    counts: Ints  # 1 or 0
    popularity: Floats

    @classmethod
    def from_interactions(cls, interactions: Interactions, scale: Scale) -> Self:
        """The arrays are `[interaction_count]`, in the order of `interactions`."""
        order, is_first = _group_by_day(interactions)
        groups = np.cumsum(is_first) - 1
        # The events of a group have one weight, so popularity grows in magnitude with the value.
        popularity = compute_popularity(interactions, scale)[order]
        # The bits of a non-negative float32 sort as it does. The group index resets the maximum.
        keys = np.maximum.accumulate(groups << 32 | np.abs(popularity).view(np.int32))
        totals = np.copysign(keys.astype(np.int32).view(np.float32), popularity)
        increases = np.where(is_first, totals, totals - np.roll(totals, 1))
        times = interactions.times[order[is_first]][groups]
        inverse = np.empty_like(order)
        inverse[order] = np.arange(len(order))
        counts = is_first[inverse].astype(np.int64)
        return cls(
            interactions.users, interactions.items, times[inverse], counts, increases[inverse]
        )

    def select_deltas(self, selection: Mask | Ints | slice) -> CountDeltas:
        return CountDeltas._make(column[selection] for column in self)


def mark_daily_firsts(log: InteractionLog) -> Mask:
    """Return a mask `[interaction_count]` of the interactions that count."""
    order, is_first = _group_by_day(log.interactions)
    mask = np.zeros(len(order), np.bool_)
    mask[order[is_first]] = True
    return mask


def deduplicate_log(log: InteractionLog) -> InteractionLog:
    """Return the interactions that count, each with its day's largest value."""
    order, is_first = _group_by_day(log.interactions)
    if is_first.all():
        return log
    firsts, values = order[is_first], log.histories.values.copy()
    values[firsts] = np.maximum.reduceat(values[order], np.flatnonzero(is_first))
    mask = np.zeros(len(order), np.bool_)
    mask[firsts] = True
    return log._replace(histories=log.histories._replace(values=values)).filter_interactions(mask)


def _group_by_day(interactions: Interactions) -> tuple[Ints, Mask]:
    """Return indices that sort by user, day, item, type and time, and a mask of the group starts.

    The mask is in that sorted order.
    """
    users, times = interactions.users, interactions.times
    order = np.arange(len(users))
    if ((users[1:] < users[:-1]) | (users[1:] == users[:-1]) & (times[1:] < times[:-1])).any():
        order = np.lexsort((times, users))
    users, days = users[order], times[order] // (24 * HOUR)
    is_start = np.ones(len(order), np.bool_)
    is_start[1:] = (users[1:] != users[:-1]) | (days[1:] != days[:-1])
    # One nearly sorted key is many times faster to sort than four columns.
    items, types = interactions.items[order], interactions.types[order] + 1
    keys: Ints = np.cumsum(is_start) * (int(items.max(initial=0)) + 1) + items
    keys = keys * (int(types.max(initial=0)) + 1) + types
    by_key = np.argsort(keys, kind="stable")
    is_start[1:] = np.diff(keys[by_key]) != 0
    return order[by_key], is_start
