"""A temporal split as the ranking baselines read it: histories that end at each query."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from app.baselines.counts import compute_item_popularity, count_items, select_top_items
from app.model.daily_counts import CountDeltas
from app.model.data import Interactions
from app.model.history import compute_popularity
from app.numerics.types import Floats, Ints
from app.numerics.workers import Workers
from app.splitting.sessions import find_session_starts
from app.splitting.temporal import TemporalSplit, TestQuery

# Returns scores `[item_count]`. It must be called in the order of the split's queries.
type QueryScorer = Callable[[TestQuery], Floats]


class SplitData:
    """`interactions` is the train split followed by the replayed interactions."""

    def __init__(self, split: TemporalSplit, workers: Workers) -> None:
        self.split, self.workers, train = split, workers, split.train
        self.interactions = interactions = Interactions.from_batches(
            [train.interactions, split.replayed.interactions]
        )
        self.train_count, self.item_count = len(train.interactions), len(train.items)
        # A history ignores event values, and negative interactions have no weight.
        without_values = replace(interactions, values=np.ones_like(interactions.values))
        self.weights = compute_popularity(without_values, train.effective_scale).clip(0)

        self.user_order = order = np.argsort(interactions.users, kind="stable")
        users, times = interactions.users[order], interactions.times[order]
        self._user_indptr = np.searchsorted(users, np.arange(train.user_count + 1))
        # [interaction_count]: one user's sessions have consecutive indices.
        self.session_indices = np.empty(len(interactions), np.int64)
        self.session_indices[order] = np.cumsum(find_session_starts(users, times)) - 1

    @property
    def has_carts(self) -> bool:
        return bool(len(self.split.queries[0].cart))

    @cached_property
    def count_deltas(self) -> CountDeltas:
        return CountDeltas.from_interactions(self.interactions, self.split.train.effective_scale)

    @cached_property
    def positive_matrix(self) -> csr_array:
        """Binary `[user, item]` matrix of the train split, or `[session, item]` for carts."""
        indices = np.flatnonzero(self.weights[: self.train_count])
        groups = self.session_indices if self.has_carts else self.interactions.users
        coordinates = groups[indices], self.interactions.items[indices]
        shape = groups.max() + 1, self.item_count
        return csr_array((np.ones(len(indices), np.float32), coordinates), shape).sign()

    def build_profile(self, query: TestQuery, decay: float) -> Floats:
        """Return the history's weights, `[item_count]`, times `decay` for each later session."""
        return count_items(*self._get_history(query, decay), self.item_count).astype(np.float32)

    def get_last_items(self, query: TestQuery) -> Ints:
        """Return the positive items of the history's last session, or the cart."""
        items, weights = self._get_history(query, 0)
        return items[weights > 0]

    def recommend_lists(self, scorer: QueryScorer) -> list[Ints]:
        """Return a list for each query. Popularity breaks ties, and ranks for an empty history."""
        lists = []
        for query in self.split.queries:
            eligible = self.split.candidates.copy()
            if not self.split.allows_repeats:
                eligible[self._get_history(query, 1)[0]] = False
            lists.append(select_top_items(scorer(query), eligible, self._tie_break))
        return lists

    def _get_history(self, query: TestQuery, decay: float) -> tuple[Ints, Floats]:
        if len(query.cart):
            return query.cart, np.ones(len(query.cart), np.float32)
        start, stop = self._user_indptr[query.user : query.user + 2]
        indices = self.user_order[start:stop]
        indices = indices[indices < self.train_count + query.replay_offset]
        sessions = self.session_indices[indices]
        ages = sessions.max(initial=0) - sessions
        return self.interactions.items[indices], self.weights[indices] * decay**ages

    @cached_property
    def _tie_break(self) -> Floats:
        train = self.split.train
        counts = compute_item_popularity(train.interactions, train.effective_scale, self.item_count)
        return np.asarray(1e-6 * counts / (np.abs(counts).max() or 1))
