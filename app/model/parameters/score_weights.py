"""The weights of the ranking score: one vector for each query context and item state."""

from dataclasses import dataclass, replace
from math import exp, log1p

import numpy as np

from app.numerics.jit.kernels import kernel
from app.numerics.types import Floats

# An item is unseen or seen by the query's user, or cold: it has no interactions from any user.
STATE_UNSEEN, STATE_SEEN, STATE_COLD = range(3)
ITEM_STATE_COUNT = 3

# Each history length has an idle context and an active one, and a user's weights are interpolated
# between them. The last context is for carts.
HISTORY_LENGTH_KNOTS = (0, 3, 20, 150)
ACTIVITY_DECAY_DAYS = 0.1
CART_CONTEXT = 2 * len(HISTORY_LENGTH_KNOTS)
CONTEXT_COUNT = CART_CONTEXT + 1

_LOG_KNOTS = np.log1p(HISTORY_LENGTH_KNOTS)


@dataclass(frozen=True)
class ScoreWeights:
    column_names: list[str]
    units: Floats  # [column_count]
    table: Floats  # [CONTEXT_COUNT, ITEM_STATE_COUNT, column_count]

    def with_cold_offsets(self, offsets: Floats) -> ScoreWeights:
        """Add `offsets` `[CONTEXT_COUNT]` to cold items' scores, through their indicator column."""
        table = self.table.copy()
        if "new" in self.column_names:
            column = self.column_names.index("new")
            table[:, STATE_COLD, column] += offsets / np.arcsinh(1 / self.units[column])
        return replace(self, table=table)


@kernel
def compute_context_mixture(item_count: int, idle_days: float, is_cart: bool) -> Floats:
    """Return interpolation weights `[CONTEXT_COUNT]` that sum to 1."""
    mixture = np.zeros(CONTEXT_COUNT, np.float32)
    if is_cart:
        mixture[CART_CONTEXT] = 1
        return mixture
    log_length, upper = min(log1p(item_count), _LOG_KNOTS[-1]), 1
    while log_length > _LOG_KNOTS[upper]:
        upper += 1
    fraction = (log_length - _LOG_KNOTS[upper - 1]) / (_LOG_KNOTS[upper] - _LOG_KNOTS[upper - 1])
    activity = exp(-idle_days / ACTIVITY_DECAY_DAYS)
    for knot, share in ((upper - 1, 1 - fraction), (upper, fraction)):
        mixture[2 * knot], mixture[2 * knot + 1] = share * (1 - activity), share * activity
    return mixture


def build_context_adjacency() -> Floats:
    """Return `[CONTEXT_COUNT, CONTEXT_COUNT]`: 1 where only activity or one length step differs."""
    knot_count = len(HISTORY_LENGTH_KNOTS)
    by_length = np.kron(np.eye(knot_count, k=1) + np.eye(knot_count, k=-1), np.eye(2))
    by_activity = np.kron(np.eye(knot_count), 1 - np.eye(2))
    return np.pad(by_length + by_activity, (0, 1))
