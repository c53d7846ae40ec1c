"""A store's event types, and which interactions count under their roles."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from app.event_roles import NEUTRAL_ROLES, ROLES, EventType, Role
from app.numerics.types import Ints, Mask

MAX_EVENTS_PER_CONVERSION = 1000  # with more, as on a news site, browsing is consumption


class EventTypes:
    """Immutable. `names`, `weights` and `roles` are indexed by type code.

    The code of a deleted type has the name "". Both arrays end with an extra element, which
    RATING_CODE (-1) indexes.
    """

    def __init__(self, by_code: Mapping[int, tuple[str, EventType]]) -> None:
        self.by_name = dict(by_code.values())
        self.codes = {name: code for code, (name, _) in by_code.items()}
        self.names = [""] * (max(by_code, default=-1) + 1)
        self.weights = np.zeros(len(self.names) + 1, np.float32)  # 0 for the neutral roles
        self.roles = np.full(len(self.names) + 1, Role.RATING, np.int8)
        for code, (name, (role, weight)) in by_code.items():
            self.names[code], self.roles[code] = name, ROLES[role]
            self.weights[code] = 0 if role in NEUTRAL_ROLES else weight


def mark_effective(pair_keys: Ints, times: Ints, roles: NDArray[np.int8]) -> Mask:
    """Return which interactions count. All arrays are `[interaction_count]`, in any order.

    Impressions and undo events never count. An undo event also cancels the events of its pair up
    to its own time, other than conversions. `pair_keys` identifies the user and item.
    """
    is_undo = roles == Role.UNDO
    is_effective: Mask = ~is_undo & (roles != Role.IMPRESSION)
    if is_undo.any():
        undone_pairs, indices = np.unique(pair_keys[is_undo], return_inverse=True)
        undo_times = np.full(len(undone_pairs), np.iinfo(np.int64).min)
        np.maximum.at(undo_times, indices, times[is_undo])
        nearest = undone_pairs.searchsorted(pair_keys).clip(max=len(undone_pairs) - 1)
        is_cancelled = (undone_pairs[nearest] == pair_keys) & (times <= undo_times[nearest])
        is_effective &= ~is_cancelled | (roles == Role.CONVERSION) | (roles == Role.RATING)
    return is_effective


def is_browsing_consumption(conversion_count: float, event_count: float) -> bool:
    """Return whether a `browse` event consumes its item, given the store's effective events."""
    return conversion_count * MAX_EVENTS_PER_CONVERSION < max(event_count, 1)
