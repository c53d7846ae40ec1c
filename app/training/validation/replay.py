"""Replays the validation queries in time order, each with the live statistics of its moment."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from app.model.daily_counts import CountDeltas
from app.model.data import HOUR, Interactions, Scale
from app.model.history import compute_rating_popularity
from app.model.live_model import LiveModel
from app.model.ranking.query import LiveStatistics, RankingQuery
from app.model.ranking.recent_log import MAX_VISIBLE_ENTRIES, TIME, LogChanges
from app.model.ranking.trends import Trends
from app.model.ranking.user_activity import UserActivity
from app.splitting.replay import ReplayCursor
from app.training.validation.queries import ValidationQuery

MAX_PENDING_INTERACTIONS = 20  # how far the replayed hourly trends may lag behind a query


class QueryReplay:
    """The `interactions` from `cutoff_time` on arrive between queries. If it is None, none do."""

    def __init__(self, interactions: Interactions, scale: Scale, cutoff_time: int | None) -> None:
        self._scale, times = scale, interactions.times
        deltas = CountDeltas.from_interactions(interactions, scale)
        has_effect = (deltas.counts != 0) | (deltas.popularity != 0)
        is_replayed = np.zeros_like(has_effect) if cutoff_time is None else times >= cutoff_time
        indices = np.flatnonzero(has_effect & is_replayed)
        indices = indices[np.argsort(times[indices], kind="stable")]
        self._initial = deltas.select_deltas(has_effect & ~is_replayed)
        self._replayed, self._arrival_times = deltas.select_deltas(indices), times[indices]
        self.log_changes = changes = build_log_changes(interactions[deltas.counts > 0], scale)
        self._log_times = changes.keys[:, TIME].copy()
        self._initial_log_count = len(self._log_times)
        if cutoff_time is not None:
            self._initial_log_count = int(self._log_times.searchsorted(cutoff_time))

    def iter_queries(
        self, model: LiveModel, queries: Sequence[ValidationQuery]
    ) -> Iterator[tuple[ValidationQuery, RankingQuery]]:
        """Yield each of `queries`, which are in time order, with its ranking query."""
        times, statistics = (query.time for query in queries), None
        for query, trends in zip(queries, self.iter_trends(times), strict=False):
            if statistics is None:
                statistics = LiveStatistics.from_row_trends(self._scale, trends, model.item_count)
            is_cart = query.kind == "cart"
            yield query, RankingQuery(model, statistics, query.history, query.attributes, is_cart)

    def iter_trends(self, times: Iterable[int]) -> Iterator[Trends]:
        """Yield the same object for each of the ascending `times`, after updating it."""
        trends = Trends()
        _add_deltas(trends, self._initial)
        cursor = ReplayCursor(lambda span: _add_deltas(trends, self._replayed.select_deltas(span)))
        keys, counts = self.log_changes
        log_cursor = ReplayCursor(
            lambda span: trends.add_recent(LogChanges(keys[span], counts[span]))
        )
        log_cursor.offset = max(self._initial_log_count - MAX_VISIBLE_ENTRIES, 0)
        for time in times:
            # An update of the hourly trends costs more than a query, so those are batched.
            offset = int(self._arrival_times.searchsorted(time))
            pending = self._arrival_times[cursor.offset : offset]
            if len(pending) > MAX_PENDING_INTERACTIONS or (time - pending[:1] > HOUR).any():
                cursor.advance_to(offset)
            log_offset = int(self._log_times.searchsorted(time))
            log_cursor.advance_to(max(log_offset, self._initial_log_count))
            yield trends


def build_log_changes(counted: Interactions, scale: Scale) -> LogChanges:
    """Return the changes that add the `counted` interactions to a recent log."""
    from_ratings = compute_rating_popularity(1, counted.ratings, scale)
    positive_counts = np.where(np.isnan(from_ratings), counted.weights > 0, from_ratings)
    counts = np.ones(len(counted), np.int64)
    return LogChanges.from_columns(
        counted.times, counted.users, counted.items, positive_counts, counts
    )


def _add_deltas(trends: Trends, deltas: CountDeltas) -> None:
    activity = UserActivity.from_users(deltas.users, deltas.times)._replace(counts=deltas.counts)
    trends.add_counts(deltas.items, deltas.times, deltas.counts, deltas.popularity, activity)
