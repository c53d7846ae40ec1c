"""Session-by-item matrices and repeat statistics, computed from an interaction log."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from app.model.history import get_gains
from app.model.interaction_log import InteractionLog
from app.model.parameters.preferences import DAY, PreferenceConfig
from app.numerics.sparse.csr import ScipyMatrix
from app.numerics.types import Floats, Ints, Mask
from app.splitting.sessions import (
    BASKET_GAP_MICROSECONDS,
    find_session_starts,
    select_ordered_positives,
)

REPEAT_PRIOR_COUNT = 5  # the pseudo-count that shrinks an item's statistics to the overall mean


def build_step_matrix(
    log: InteractionLog, config: PreferenceConfig, item_count: int
) -> tuple[ScipyMatrix, Ints]:
    """Return `[step_count, item_count]`, and each step's user `[step_count]`.

    A step is all of one user's positive interactions that have the same time.
    """
    log = select_ordered_positives(log, config)
    is_start = find_session_starts(log.user_indices, log.histories.times)
    return _build_session_matrix(log, is_start, item_count), log.user_indices[is_start]


def build_basket_matrix(
    log: InteractionLog, config: PreferenceConfig, item_count: int
) -> tuple[ScipyMatrix, Ints]:
    """Return `[basket_count, item_count]`, and each basket's start time in microseconds."""
    log = select_ordered_positives(log, config)
    is_start = find_session_starts(log.user_indices, log.histories.times, BASKET_GAP_MICROSECONDS)
    return _build_session_matrix(log, is_start, item_count), log.histories.times[is_start]


def compute_repeat_statistics(
    log: InteractionLog, config: PreferenceConfig, item_count: int
) -> Floats:
    """Return `[item_count, 3]`: the repeat rate, the typical repeat interval and the log gain.

    The rate is the fraction of an item's positive events that are not their user's first. The
    interval is the geometric mean of `1 + days`. The gain is the mean over the item's positive
    events, relative to that of all items, so its log is positive if the item converts well.
    """
    log = log.filter_interactions(log.histories.weights > 0)
    order = np.lexsort((log.histories.items, log.user_indices))
    items = log.histories.items[order]
    times = np.maximum(log.histories.times[order], config.ordered_since).astype(np.float64)
    is_repeat = (np.diff(items, prepend=-1) == 0) & (np.diff(log.user_indices, prepend=-1) == 0)
    interval_days = np.minimum(np.diff(times, prepend=0)[is_repeat] / DAY, 1e4)
    event_counts = np.bincount(items, minlength=item_count)
    repeat_counts = np.bincount(items[is_repeat], minlength=item_count)
    log_interval_sums = np.bincount(items[is_repeat], np.log1p(interval_days), item_count)
    repeat_rates = _compute_shrunk_means(repeat_counts, event_counts)
    intervals = np.exp(_compute_shrunk_means(log_interval_sums, repeat_counts))
    gains = get_gains(log.histories.roles[order])
    relative_gains = gains / gains.mean(dtype=np.float64) if len(gains) else gains
    mean_gains = _compute_shrunk_means(
        np.bincount(items, relative_gains - 1, item_count), event_counts
    )
    return np.column_stack([repeat_rates, intervals, np.log1p(mean_gains)]).astype(np.float32)


def _compute_shrunk_means(sums: np.ndarray, counts: Ints) -> NDArray[np.float64]:
    overall_mean = sums.sum() / max(counts.sum(), 1)
    return np.asarray((sums + REPEAT_PRIOR_COUNT * overall_mean) / (counts + REPEAT_PRIOR_COUNT))


def _build_session_matrix(log: InteractionLog, is_start: Mask, item_count: int) -> ScipyMatrix:
    coordinates = np.cumsum(is_start) - 1, log.histories.items
    shape = int(is_start.sum()), item_count
    return sp.csr_array((np.ones(len(is_start)), coordinates), shape).sign()
