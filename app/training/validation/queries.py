"""The list requests of validation, each with its relevant items."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from app.model.data import UNDATED, Attributes
from app.model.history import EMPTY_HISTORY, History, get_gains, is_relevant
from app.model.interaction_log import InteractionLog
from app.model.parameters.preferences import PreferenceConfig
from app.model.ranking.query import build_cart_history
from app.numerics.types import Floats, Ints, Mask
from app.splitting.holdout import Holdout
from app.splitting.sessions import (
    BASKET_GAP_MICROSECONDS,
    find_session_starts,
    select_ordered_positives,
)
from app.splitting.user_cap import MAX_USER_SHARE, sample_capped_rows
from app.training.user_sample import UserSample

# The target is a user's held-out warm items, the same given a truncated history, the rest of a
# basket, or a user's cold items.
type QueryKind = Literal["next", "new_user", "cart", "cold"]

# Limits for each kind. The second applies to the total over its queries.
MAX_QUERIES = {"next": 8000, "new_user": 1500, "cart": 2000, "cold": 1500}
MAX_RELEVANT_ITEMS = {"next": 40_000, "new_user": 25_000, "cart": 25_000, "cold": 20_000}
MAX_CART_SIZE = 200
NEW_USER_HISTORY_LENGTHS = (0, 0, 0, 1, 2, 3)


class ValidationQuery(NamedTuple):
    kind: QueryKind
    time: int  # only earlier interactions are visible
    user: int
    history: History
    relevant_items: Ints
    gains: Floats  # of each relevant item
    attributes: Attributes | None = None
    ignored_items: Ints = EMPTY_HISTORY.items  # never eligible

    @property
    def weight(self) -> float:
        """The largest gain. NDCG is normalized by query, so only a weight favours a conversion."""
        return float(self.gains.max(initial=0))

    def select_targets(self, selection: Mask) -> ValidationQuery:
        relevant_items, gains = self.relevant_items[selection], self.gains[selection]
        return self._replace(relevant_items=relevant_items, gains=gains)


def build_queries(sample: UserSample, holdout: Holdout) -> list[ValidationQuery]:
    """Return a bounded random sample of each kind of query, in time order."""
    rng, config = np.random.default_rng([sample.seed, 3]), sample.preference_config
    log = sample.log
    is_cold = holdout.is_cold[log.histories.items]
    warm, cold = log.filter_interactions(~is_cold), log.filter_interactions(is_cold)
    is_target = holdout.is_target(log)[~is_cold]
    train = warm.filter_interactions(~is_target)
    targets = warm.filter_interactions(is_target & is_relevant(warm.interactions, config.scale))
    cold_targets = cold.filter_interactions(is_relevant(cold.interactions, config.scale))

    # The generators share `rng`, so their order determines the draws.
    generators = [_iter_user_queries("cold", train, cold_targets, rng)]
    if holdout.cutoff_time is None:
        # A random split has no new users, so they are simulated.
        generators += [
            _iter_user_queries("next", train, targets, rng),
            _iter_new_user_queries(train, targets, rng),
        ]
    else:
        generators += [
            _iter_session_queries(warm, targets, rng),
            _iter_cart_queries(targets, config, rng),
        ]
    queries = [
        query if query.kind == "cart" else query._replace(attributes=log.attributes[query.user])
        for generator in generators
        for query in _truncate_queries(generator)
    ]
    return sorted(queries, key=lambda query: query.time)


def build_eligible_mask(query: ValidationQuery, holdout: Holdout) -> Mask:
    """Return a new mask `[item_count]` of the items that a list with `include_rated` may have."""
    eligible = holdout.is_cold.copy() if query.kind == "cold" else ~holdout.is_cold
    eligible[query.ignored_items] = False
    return eligible


def _collect_targets(targets: History) -> tuple[Ints, Floats]:
    """Return the distinct items, ascending, and the largest gain of each."""
    items, indices = np.unique(targets.items, return_inverse=True)
    gains = np.zeros(len(items), np.float32)
    np.maximum.at(gains, indices, get_gains(targets.roles))
    return items, gains


def _iter_user_queries(
    kind: QueryKind, train: InteractionLog, targets: InteractionLog, rng: np.random.Generator
) -> Iterator[ValidationQuery]:
    """Yield one query for each user who has both a history and targets, in random order."""
    users = np.flatnonzero(targets.history_lengths * train.history_lengths)
    for user in rng.permutation(users).tolist():
        relevant_items, gains = _collect_targets(targets.get_history(user))
        yield ValidationQuery(kind, UNDATED, user, train.get_history(user), relevant_items, gains)


def _iter_new_user_queries(
    train: InteractionLog, targets: InteractionLog, rng: np.random.Generator
) -> Iterator[ValidationQuery]:
    for query in _iter_user_queries("new_user", train, targets, rng):
        items = query.history.items
        indices = np.sort(rng.permutation(len(items))[: rng.choice(NEW_USER_HISTORY_LENGTHS)])
        history = query.history.select_interactions(indices)
        yield query._replace(history=history, ignored_items=items)


def _iter_session_queries(
    log: InteractionLog, targets: InteractionLog, rng: np.random.Generator
) -> Iterator[ValidationQuery]:
    for user, session in _iter_shuffled_sessions(targets, 0, rng):
        history, time = log.get_history(user), int(session.times[0])
        history = history.select_interactions(slice(history.times.searchsorted(time)))
        yield ValidationQuery("next", time, user, history, *_collect_targets(session))


def _iter_cart_queries(
    targets: InteractionLog, config: PreferenceConfig, rng: np.random.Generator
) -> Iterator[ValidationQuery]:
    ordered = select_ordered_positives(targets, config)
    for user, basket in _iter_shuffled_sessions(ordered, BASKET_GAP_MICROSECONDS, rng):
        items, gains = _collect_targets(basket)
        if len(items) > 1:
            order = rng.permutation(len(items))
            cart_size = min(rng.integers(1, len(items)), MAX_CART_SIZE)
            cart = build_cart_history(items[order[:cart_size]], config.event_weight)
            time, rest = int(basket.times[0]), order[cart_size:]
            yield ValidationQuery(
                "cart", time, user, cart, items[rest], gains[rest], None, cart.items
            )


def _iter_shuffled_sessions(
    log: InteractionLog, max_gap: int, rng: np.random.Generator
) -> Iterator[tuple[int, History]]:
    """Yield each session with its user. A user's share of the sessions is capped."""
    users = log.user_indices
    starts = np.flatnonzero(find_session_starts(users, log.histories.times, max_gap))
    indptr = np.append(starts, len(users))
    for session in rng.permutation(np.flatnonzero(sample_capped_rows(users[starts], rng))):
        span = slice(indptr[session], indptr[session + 1])
        yield int(users[span.start]), log.histories.select_interactions(span)


def _truncate_queries(queries: Iterator[ValidationQuery]) -> Iterator[ValidationQuery]:
    relevant_count = 0.0
    for index, query in enumerate(queries):
        max_count = MAX_RELEVANT_ITEMS[query.kind]
        if index == MAX_QUERIES[query.kind] or relevant_count > max_count:
            return
        relevant_count += min(len(query.relevant_items), MAX_USER_SHARE * max_count)
        yield query
