"""Bounds one user's share of a sum or a sample, so that a bot cannot decide a run's validation."""

import numpy as np
from numpy.typing import NDArray

from app.numerics.types import Floats, Ints, Mask

MAX_USER_SHARE = 0.01
# With few users, whose mean share is near or above MAX_USER_SHARE, this limit applies instead.
MAX_MULTIPLE_OF_MEAN = 2


def compute_user_cap(totals: Ints | Floats) -> float:
    """Return the largest cap at which no user exceeds their share of `minimum(totals, cap).sum()`.

    `totals` is `[user_count]`. The cap does not depend on how far a total exceeds it.
    """
    descending = np.sort(totals[totals > 0])[::-1].astype(np.float64)
    if not len(descending):
        return np.inf
    share = max(MAX_USER_SHARE, MAX_MULTIPLE_OF_MEAN / len(descending))
    # If the first k users are capped, then cap = share * (k * cap + the sum of the other totals).
    numerators = share * np.cumsum(descending[::-1])[::-1]
    denominators = 1 - share * np.arange(len(descending))
    capped_count = np.argmax(descending * denominators <= numerators)
    return float(numerators[capped_count] / denominators[capped_count])


def compute_cap_factors(users: Ints, weights: Floats | None = None) -> NDArray[np.float64]:
    """Return a factor in (0, 1] for each row, which scales its user's `weights` down to the cap.

    `users` holds a non-negative index for each row. `weights` defaults to 1.
    """
    totals = np.bincount(users, weights)
    with np.errstate(divide="ignore"):
        return np.minimum(compute_user_cap(totals) / totals, 1)[users]


def count_capped_rows(users: Ints) -> int:
    """Return the number of rows, counting no user's beyond the cap."""
    counts = np.bincount(users)
    return round(float(np.minimum(counts, compute_user_cap(counts)).sum()))


def sample_capped_rows(users: Ints, rng: np.random.Generator) -> Mask:
    """Select each row of a user within the cap, and about a cap's worth of any other user's."""
    factors = compute_cap_factors(users)
    is_selected: Mask = factors == 1
    is_selected[~is_selected] = rng.random((~is_selected).sum()) < factors[~is_selected]
    return is_selected
