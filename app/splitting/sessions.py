"""Session boundaries, for training, validation and evaluation.

A session is a run of one user's interactions in which no gap exceeds a limit. The default limit
is 0, so a session has one timestamp: an order, or a single click. A basket allows 30 minutes.
"""

import numpy as np

from app.model.interaction_log import InteractionLog
from app.model.parameters.preferences import RATING_PREFERENCE, PreferenceConfig
from app.numerics.types import Ints, Mask

BASKET_GAP_MICROSECONDS = 30 * 60 * 10**6
# Test lists may contain items of the history if more than this share of the targets are repeats.
MIN_REPEAT_SHARE = 0.05


def find_session_starts(users: Ints, times: Ints, max_gap: int = 0) -> Mask:
    """Return a mask `[interaction_count]` of the first interaction of each session.

    A session's interactions must be consecutive and in time order. `max_gap` is in microseconds.
    """
    is_start = np.ones(len(users), np.bool_)
    # Subtracting the times would overflow where one is `UNDATED`.
    is_start[1:] = (users[1:] != users[:-1]) | (times[1:] > times[:-1] + max_gap)
    return is_start


def select_ordered_positives(log: InteractionLog, config: PreferenceConfig) -> InteractionLog:
    """Return the positive interactions after the last bulk load, whose order is therefore known."""
    times, ratings, weights = log.histories.times, log.histories.ratings, log.histories.weights
    low, high = config.scale
    min_rating = low + (high - low) * RATING_PREFERENCE.index(1.0) / 4
    return log.filter_interactions(
        (times > config.ordered_since) & ((weights > 0) | (ratings >= min_rating))
    )
