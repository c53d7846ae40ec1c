"""Detection of bulk loads, whose timestamps give the time of import and not of the interaction."""

import numpy as np

from app.model.data import HOUR, UNDATED
from app.numerics.types import Ints
from app.splitting.user_cap import compute_cap_factors

MIN_BATCH_SIZE = 50  # interactions with the same arrival time
MIN_BULK_SHARE = 0.1  # of all interactions, within one hour


def find_bulk_load_end(users: Ints, times: Ints) -> int:
    """Return the last timestamp of the last bulk load, or `UNDATED` if there was none.

    A bulk load is an hour in which many interactions were stamped with their batch's arrival time.
    An arrival time has non-zero microseconds, whereas source timestamps that many rows share are
    whole seconds or days. Each user's share is capped, so one user's batches are no bulk load.
    """
    is_arrival_time = (times % 1000 != 0) & (times != UNDATED)
    weights = compute_cap_factors(users)
    distinct_times, indices = np.unique(times[is_arrival_time], return_inverse=True)
    is_batch = np.bincount(indices) >= MIN_BATCH_SIZE
    counts = np.bincount(indices, weights[is_arrival_time])
    batch_times, cumulative = distinct_times[is_batch], np.append(0, np.cumsum(counts[is_batch]))
    hourly_counts = cumulative[1:] - cumulative[batch_times.searchsorted(batch_times - HOUR)]
    bulk_times = batch_times[hourly_counts >= MIN_BULK_SHARE * weights.sum()]
    return int(bulk_times[-1]) if len(bulk_times) else UNDATED
