"""Temporal splits, which test how well a list predicts a user's next session.

Random choices hash the external ids, so a log gives the same split in any row order or database.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.model.data import UNDATED
from app.model.history import is_relevant
from app.numerics.types import Ints, Mask
from app.splitting.bulk_load import find_bulk_load_end
from app.splitting.dataset import EvaluationDataset
from app.splitting.errors import EvaluationError
from app.splitting.hashing import hash_keys, select_cold_items
from app.splitting.sessions import MIN_REPEAT_SHARE, find_session_starts
from app.splitting.targets import collect_relevant_items

TemporalSplitKind = Literal["last", "leave-one-out", "replay", "discover", "cart", "cold"]

TEST_SESSION_SHARE = 0.05  # the latest sessions, which `replay`, `discover` and `cart` hold out
MIN_TEST_SESSIONS = 10
NO_ITEMS = np.empty(0, np.int32)


class TestQuery(NamedTuple):
    """A list request, with the items that the list should contain."""

    user: int
    relevant_items: Ints
    replay_offset: int = 0  # how many interactions of `TemporalSplit.replayed` precede the request
    cart: Ints = NO_ITEMS  # if not empty, the request is a guest's


@dataclass(frozen=True)
class TemporalSplit:
    train: EvaluationDataset
    replayed: EvaluationDataset  # ingested between the queries, without retraining
    queries: list[TestQuery]  # by ascending `replay_offset`
    allows_repeats: bool  # whether a list may contain items of the user's history
    cold_items: Ints  # added after training; if any, lists contain only items with no history

    @cached_property
    def candidates(self) -> Mask:
        """`[item_count]`: the items that a list may contain."""
        candidates = np.ones(len(self.train.items), bool)
        candidates[self.train.interactions.items] = not len(self.cold_items)
        return candidates


def build_temporal_split(
    dataset: EvaluationDataset, kind: TemporalSplitKind, seed: int, max_queries: int
) -> TemporalSplit:
    """Split `dataset`, and keep a random sample of at most `max_queries` queries."""
    splitter = _SessionSplitter(dataset, seed)
    build_split, unit = {
        "last": (splitter.split_last_sessions, "users with two sessions at different times"),
        "leave-one-out": (splitter.split_leave_one_out, "users with three sessions"),
        "replay": (splitter.split_for_replay, "dated sessions"),
        "discover": (splitter.split_for_discovery, "dated sessions with an item new to the user"),
        "cart": (splitter.split_carts, "baskets of two or more items in the latest dated sessions"),
        "cold": (splitter.split_cold_items, "items that share a user with other items"),
    }[kind]
    split = build_split()
    if not (split.queries and len(split.train.interactions)):
        raise EvaluationError(f"There are too few {unit} for --split {kind}.")
    split.queries.sort(key=splitter.hash_query)
    del split.queries[max_queries:]
    split.queries.sort(key=lambda query: query.replay_offset)
    return split


def has_temporal_order(dataset: EvaluationDataset) -> bool:
    """Return whether enough distinct timestamps follow the last bulk load for a replay."""
    users, times = dataset.interactions.users, dataset.interactions.times
    time_count = len(np.unique(times[times > find_bulk_load_end(users, times)]))
    return time_count * TEST_SESSION_SHARE >= MIN_TEST_SESSIONS


class _SessionSplitter:
    """A data set's sessions, ordered by time and then by user id."""

    def __init__(self, dataset: EvaluationDataset, seed: int) -> None:
        user_ranks = np.argsort(np.argsort(dataset.user_ids))[dataset.interactions.users]
        self._dataset = dataset[np.lexsort((user_ranks, dataset.interactions.times))]
        self._interactions = interactions = self._dataset.interactions
        self._seed, self._scale = seed, dataset.effective_scale
        self._is_relevant = is_relevant(interactions, self._scale)

        is_start = find_session_starts(interactions.users, interactions.times)
        self._session_indices = np.cumsum(is_start) - 1  # [interaction_count]
        self._indptr = np.append(np.flatnonzero(is_start), len(interactions))
        self._session_users = interactions.users[is_start]

        session_count = len(self._session_users)
        dated_count = np.count_nonzero(interactions.times[is_start] != UNDATED)
        first_test_session = session_count - int(TEST_SESSION_SHARE * dated_count)
        self._latest_sessions = np.arange(first_test_session, session_count)
        self._cutoff = int(self._indptr[first_test_session])  # an interaction index

    def split_last_sessions(self) -> TemporalSplit:
        """Hold out the last session of each user who has more than one."""
        dataset, users = self._dataset, self._session_users
        last_sessions = np.zeros(dataset.user_count, np.int64)
        np.maximum.at(last_sessions, users, np.arange(len(users)))
        test_sessions = last_sessions[np.bincount(users, minlength=dataset.user_count) > 1]
        queries = [TestQuery(user, items) for user, items, _ in self._iter_targets(test_sessions)]
        train = dataset[~np.isin(self._session_indices, test_sessions)]
        return TemporalSplit(train, dataset[:0], queries, self._has_repeats, NO_ITEMS)

    def split_leave_one_out(self) -> TemporalSplit:
        """Test on each user's last session. The one before it is known, but not trained on.

        This is the protocol of papers on sequential recommendation, so items have no fields.
        """
        users = self._session_users
        session_counts, order = np.bincount(users), np.argsort(users, kind="stable")
        last_positions = (np.cumsum(session_counts) - 1)[session_counts > 2]
        is_test, is_replayed = (
            np.isin(self._session_indices, order[last_positions - offset]) for offset in (0, 1)
        )
        dataset, replayed_count = self._dataset.select_attributes([]), int(is_replayed.sum())
        queries = [
            TestQuery(user, items, replayed_count)
            for user, items, _ in self._iter_targets(order[last_positions])
        ]
        train = dataset[~(is_test | is_replayed)]
        return TemporalSplit(train, dataset[is_replayed], queries, False, NO_ITEMS)

    def split_for_replay(self) -> TemporalSplit:
        """Hold out the latest sessions for replay, with a query just before each."""
        dataset, cutoff = self._dataset, self._cutoff
        queries = [
            TestQuery(user, items, start - cutoff)
            for user, items, start in self._iter_targets(self._latest_sessions)
        ]
        train, replayed = dataset[:cutoff], dataset[cutoff:]
        return TemporalSplit(train, replayed, queries, self._has_repeats, NO_ITEMS)

    def split_for_discovery(self) -> TemporalSplit:
        """As `split_for_replay`, but only items that are new to the user are listed or relevant."""
        split, interactions = self.split_for_replay(), self._interactions
        pair_keys = interactions.users.astype(np.int64) << 32 | interactions.items
        pairs, first_indices = np.unique(pair_keys, return_index=True)
        queries = []
        for query in split.queries:
            indices = pairs.searchsorted(query.user << 32 | query.relevant_items.astype(np.int64))
            is_new = first_indices[indices] >= self._cutoff + query.replay_offset
            if is_new.any():
                queries.append(query._replace(relevant_items=query.relevant_items[is_new]))
        return replace(split, queries=queries, allows_repeats=False)

    def split_carts(self) -> TemporalSplit:
        """Divide each of the latest baskets into a guest's cart and its relevant items."""
        dataset, queries = self._dataset, []
        for user, basket, _ in self._iter_targets(self._latest_sessions):
            if cart_size := len(basket) // 2:
                user_id, item_ids = dataset.user_ids[user], dataset.item_ids[basket]
                hashes = [hash_keys(self._seed, user_id, item_id) for item_id in item_ids]
                shuffled = basket[np.argsort(np.array(hashes, np.uint64))]
                queries.append(TestQuery(user, shuffled[cart_size:], cart=shuffled[:cart_size]))
        return TemporalSplit(dataset[: self._cutoff], dataset[:0], queries, False, NO_ITEMS)

    def split_cold_items(self) -> TemporalSplit:
        """Hold out every interaction of a fifth of the items."""
        dataset, cold_items = self._dataset, select_cold_items(self._dataset, self._seed)
        is_test = np.isin(self._interactions.items, cold_items)
        train, test = dataset[~is_test], self._interactions[is_test]
        relevant_items = collect_relevant_items(train.interactions, test, self._scale)
        queries = [TestQuery(user, items) for user, items in relevant_items.items()]
        return TemporalSplit(train, dataset[:0], queries, self._has_repeats, cold_items)

    def hash_query(self, query: TestQuery) -> int:
        """Return the sort key by which queries are sampled."""
        sessions, cutoff, offset = self._session_indices, self._cutoff, query.replay_offset
        is_in_latest = 0 < offset < len(sessions) - cutoff  # `leave-one-out` may replay more
        replayed_session_count = sessions[cutoff + offset] - sessions[cutoff] if is_in_latest else 0
        cart_ids = tuple(self._dataset.item_ids[query.cart])
        user_id = None if cart_ids else self._dataset.user_ids[query.user]
        return hash_keys(self._seed, replayed_session_count, user_id, cart_ids)

    @cached_property
    def _has_repeats(self) -> bool:
        """Whether users often return to an item in a later session."""
        items, item_count = self._interactions.items, len(self._dataset.items)
        user_item_count, session_item_count = (
            len(np.unique(groups.astype(np.int64) * item_count + items))
            for groups in (self._interactions.users, self._session_indices)
        )
        return user_item_count < (1 - MIN_REPEAT_SHARE) * session_item_count

    def _iter_targets(self, sessions: Ints) -> Iterator[tuple[int, Ints, int]]:
        """Yield the user, relevant items and start index of each session with a relevant item."""
        for session in sessions.tolist():
            span = slice(self._indptr[session], self._indptr[session + 1])
            if len(items := self._interactions.items[span][self._is_relevant[span]]):
                yield int(self._session_users[session]), np.unique(items), int(span.start)
