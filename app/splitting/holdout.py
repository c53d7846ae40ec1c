"""A training run's validation split: the latest or random interactions, plus some cold items."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.model.interaction_log import InteractionLog
from app.model.parameters.preferences import PreferenceConfig
from app.numerics.types import Ints, Mask
from app.splitting.sessions import find_session_starts, select_ordered_positives
from app.splitting.user_cap import compute_cap_factors, count_capped_rows

MIN_INTERACTIONS = 50  # below this, nothing is held out
# The held-out share is MAX_SHARE until it reaches the target count, and then falls to the minimum
# share. A time-based split has a lower target: a validation model that is far out of date would
# teach the ranker to distrust the model's signals.
MAX_SHARE = 0.2
TARGET_INTERACTIONS, MIN_INTERACTION_SHARE = 20_000, 0.1
TARGET_SESSIONS, MIN_SESSION_SHARE = 1500, 0.07
# Upper limits of a time-based split, in which bulk-loaded interactions raise the share.
MAX_SESSION_SHARE, MAX_INTERACTION_SHARE = 0.5, 0.6
COLD_SHARE = 0.1
# A time-based split needs this many held-out sessions of returning users. The minimum is higher
# when most of the log is a bulk load, because a random split then has more to learn from.
MIN_SESSIONS, MIN_SESSIONS_AFTER_BULK_LOAD = 100, 1000
SPLITMIX_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


@dataclass(frozen=True)
class Holdout:
    """The split as a rule, so that each worker can apply it to its own partition of the log."""

    cutoff_time: int | None  # None for a random split
    share: float  # of the interactions, in a random split; 0 disables validation
    is_cold: Mask  # [item_count]: items whose interactions are all held out
    seed: int

    @classmethod
    def from_log(
        cls,
        log: InteractionLog,
        config: PreferenceConfig,
        item_count: int,
        warm_rows: Ints,
        seed: int,
    ) -> Self:
        """Split by time if `log` allows it. Cold items are drawn from `warm_rows`."""
        is_cold = np.zeros(item_count, bool)
        if len(log.histories.items) < MIN_INTERACTIONS:
            return cls(None, 0.0, is_cold, seed)
        shuffled_rows = np.random.default_rng([seed, 1]).permutation(warm_rows)
        is_cold[shuffled_rows[: int(COLD_SHARE * len(warm_rows))]] = True
        interaction_count = count_capped_rows(log.user_indices)
        share = _clip_share(TARGET_INTERACTIONS / interaction_count, MIN_INTERACTION_SHARE)
        return cls(_choose_cutoff_time(log, config), share, is_cold, seed)

    @property
    def reason(self) -> str:
        """The report's `split_reason`."""
        if self.cutoff_time is not None:
            return "The latest visits were held out."
        return "Too few times tell an order, as after a bulk load: entries were held out at random."

    def is_target(self, log: InteractionLog) -> Mask:
        """Return a mask of the interactions that the time-based or random rule holds out."""
        if self.cutoff_time is None:
            return self.draw_random_mask(log)
        return log.histories.times >= self.cutoff_time

    def is_held_out(self, log: InteractionLog) -> Mask:
        """Return a mask of the targets and of every interaction with a cold item."""
        return self.is_target(log) | self.is_cold[log.histories.items]

    def draw_random_mask(self, log: InteractionLog) -> Mask:
        """Select `share` of the interactions by hash, so that partitioning does not affect them."""
        user_indices = log.user_indices
        positions = np.arange(len(user_indices)) - log.indptr[user_indices]
        keys = log.users[user_indices] << 24 ^ positions
        hashes = keys.astype(np.uint64) + np.uint64(self.seed)
        for multiplier in SPLITMIX_MULTIPLIERS:
            hashes = (hashes ^ hashes >> np.uint64(31)) * np.uint64(multiplier)
        return hashes < self.share * 2.0**64


def _choose_cutoff_time(log: InteractionLog, config: PreferenceConfig) -> int | None:
    """Return the start of the held-out period, or None if too few sessions have a known order.

    Every count caps each user's share, so that one user's burst of activity cannot fill the period.
    """
    ordered, times = select_ordered_positives(log, config), log.histories.times
    is_start = find_session_starts(ordered.user_indices, ordered.histories.times)
    session_times, session_users = ordered.histories.times[is_start], ordered.user_indices[is_start]
    if not len(session_times):
        return None

    # The share is one of sessions, because a list is requested once per session.
    session_count, weights = count_capped_rows(session_users), compute_cap_factors(log.user_indices)
    bulk_count = weights[times <= config.ordered_since].sum()
    share = _clip_share(TARGET_SESSIONS / session_count, MIN_SESSION_SHARE)
    share *= 1 + bulk_count / count_capped_rows(ordered.user_indices)
    target_count = 1 + int(min(share, MAX_SESSION_SHARE) * (session_count - 1))
    latest_first = np.argsort(session_times)[::-1]
    last_index = bisect_left(
        range(len(latest_first) - 1),
        target_count,
        key=lambda index: count_capped_rows(session_users[latest_first[: index + 1]]),
    )
    cutoff_time = int(session_times[latest_first[last_index]])

    first_times = np.maximum(times[log.indptr[:-1]], config.ordered_since)
    is_returning = (session_times >= cutoff_time) & (session_times > first_times[session_users])
    is_bulk_load = bulk_count > weights.sum() / 2
    min_sessions = MIN_SESSIONS_AFTER_BULK_LOAD if is_bulk_load else MIN_SESSIONS
    if count_capped_rows(session_users[is_returning]) < min_sessions:
        return None
    held_out_share = np.average(times >= cutoff_time, weights=weights)
    return cutoff_time if held_out_share <= MAX_INTERACTION_SHARE else None


def _clip_share(share: float, min_share: float) -> float:
    return float(np.clip(share, min_share, MAX_SHARE))
