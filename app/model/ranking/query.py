"""The ranking query: a user's history, and the features that signals derive from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from app.event_roles import Role
from app.model.data import Attributes, Scale
from app.model.history import History
from app.model.kernel_model import KernelModel
from app.model.live_model import LiveModel
from app.model.parameters.preferences import Preferences, compute_preferences
from app.model.parameters.ranking_head import fold_in_preferences
from app.model.ranking.added_signal import AddedSignal
from app.model.ranking.feature_profile import RECENT, build_feature_profile
from app.model.ranking.live_neighbours import LiveNeighbours, count_in_entries
from app.model.ranking.recent_log import Table
from app.model.ranking.trends import Trends
from app.model.rating.head import UserPosterior, fold_in_ratings
from app.numerics.jit.kernels import kernel
from app.numerics.jit.structs import Struct
from app.numerics.linalg.vector_table import gather_vectors
from app.numerics.scratch_index import clear_scratch_index, get_scratch_index
from app.numerics.types import Floats, Ints

SUFFICIENT_POSITIVE_ITEMS = 10  # with this many, the learned weights apply despite any dislikes
MAX_SOURCES, MAX_CART_SOURCES = 10, 50  # the latest items, whose live neighbours are counted
USER_BUDGET, MIN_USERS_PER_SOURCE = 400, 10  # the budget is divided by recent preference

_NO_FEATURES = np.zeros(0, np.int32), np.zeros(0, np.float32)


class LiveStatistics(NamedTuple):
    """The state of the store that changes between training runs."""

    scale: Scale  # the effective rating scale, which may differ from the model's
    trends: Trends
    trend_indices: Ints  # for each model row, the item's index in `trends`
    rows: Ints  # for each index in `trends`, the model row or -1; ends with a sentinel -1

    @classmethod
    def from_row_trends(cls, scale: Scale, trends: Trends, item_count: int) -> LiveStatistics:
        """Wrap `trends` that are indexed by model row."""
        rows = np.arange(item_count + 1, dtype=np.int32)
        rows[-1] = -1
        return cls(scale, trends, rows[:-1], rows)


class KernelQuery(Struct):
    """Everything that a signal can read, in a struct that kernels take by reference."""

    model: KernelModel
    is_cart: bool
    now: int
    scratch_index: Ints
    preferences: Preferences
    rows: Ints  # the history's latest distinct items, which signals read
    item_factors: Floats  # [len(preferences.rows), rank]
    user_factors: Floats  # [rank]
    feature_profile: tuple[Floats, Ints]  # see `build_feature_profile`
    neighbours: LiveNeighbours  # of the first of `rows`
    posterior: UserPosterior
    recent_entries: Table  # the visible `RecentLog.entries`
    user_features: Ints  # see `RankingQuery.user_features`
    user_feature_values: Floats
    trends: Floats  # `Trends.table`
    top_items: Ints  # `Trends.top_items`
    minute_trends: Table  # `RecentLog.trend_sums`
    trend_indices: Ints  # `LiveStatistics.trend_indices`
    item_rows: Ints  # `LiveStatistics.rows`


class RankingQuery:
    """The inputs of ranking for one user or cart. It is not thread-safe.

    A cart is a history of one session.
    """

    def __init__(
        self,
        model: LiveModel,
        statistics: LiveStatistics,
        history: History,
        attributes: Attributes | None = None,
        is_cart: bool = False,
        added_signals: Sequence[AddedSignal] = (),
    ) -> None:
        self.model, self.statistics, self.attributes = model, statistics, attributes
        model_scale = model.trained.preference_config.scale
        if statistics.scale != model_scale:
            ratings = rescale_ratings(history.ratings, statistics.scale, model_scale)
            history = history._replace(ratings=ratings)
        self.history, self.is_cart, self.added_signals = history, is_cart, added_signals
        self.ranker_cache: dict[str, Any] = {}  # what the rows of a page reuse
        self.scratch_index = get_scratch_index(max(model.item_count, len(model.feature_rarity)))

    @cached_property
    def kernel_query(self) -> KernelQuery:
        log = self.statistics.trends.recent
        query, self.user_posterior = log.read_optimistically(self._solve_query)
        return query

    @cached_property
    def neighbours(self) -> LiveNeighbours:
        return _get_neighbours(self.kernel_query)

    @cached_property
    def preferences(self) -> Preferences:
        return _get_preferences(self.kernel_query)

    @cached_property
    def horizon_preferences(self) -> Floats:
        """`[len(rows), len(HORIZONS)]`."""
        return self.preferences.by_horizon

    @cached_property
    def rows(self) -> Ints:
        """The distinct items that signals read, latest first: at most `MAX_SIGNAL_ITEMS`."""
        return self.preferences.rows[: len(self.horizon_preferences)]

    @cached_property
    def item_factors(self) -> Floats:
        """`[len(preferences.rows), rank]`, for every distinct item in the history."""
        return self.model.get_factors(self.preferences.rows)

    @cached_property
    def user_features(self) -> tuple[Ints, Floats]:
        """The user's attributes, as indices and values of features in `Model.user_schema`."""
        if not self.attributes:
            return _NO_FEATURES
        return self.model.trained.user_schema.encode_attributes([self.attributes])[1:]

    @cached_property
    def user_posterior(self) -> UserPosterior:
        items, ratings = self.history.items, self.history.ratings
        return _solve_user_posterior(self.model.kernel_model, items, ratings, *self.user_features)

    def _solve_query(self) -> tuple[KernelQuery, UserPosterior]:
        _, trends, trend_indices, item_rows = self.statistics
        log = trends.recent
        # numba dispatches fastest on plain tuples that hold no struct.
        live = trends.table, trends.top_items, log.trend_sums, trend_indices, item_rows
        return _build_kernel_query(
            self.model.kernel_model,
            (*self.history,),
            self.is_cart,
            trends.now,
            self.scratch_index,
            (log.entries, log.last_by_item, log.start, log.stop, log.minute),
            self.user_features + live,
        )


def build_cart_history(items: Ints, weight: float) -> History:
    """Return one session of conversions with `weight`, dated later than any real timestamp."""
    ones = np.ones(len(items), np.float32)
    times = np.full(len(items), np.iinfo(np.int64).max)
    roles, types = np.full(len(items), Role.CONVERSION, np.int8), np.zeros(len(items), np.int16)
    rows = np.asarray(items, np.int32)
    return History(rows, times, np.nan * ones, weight * ones, ones, roles, types)


def rescale_ratings(ratings: Floats, source: Scale, target: Scale) -> Floats:
    ratio = (target.high - target.low) / (source.high - source.low)
    return ((ratings - source.low) * ratio + target.low).astype(np.float32)


@kernel
def _emphasize_low_ratings(history: History, scale: Scale, scratch: Ints) -> History:
    """If the user likes no item, return a copy in which each rated item is a full dislike.

    Beside high ratings, a fairly low one shows what the user watches, and is a weak positive
    preference, as is the view before it. Alone, they would select items like the disliked ones.
    """
    items, times, ratings, weights, values, roles, types = history
    highest, likes_unrated_item = -np.inf, False
    for rating in ratings:
        highest = rating if rating > highest else highest  # an event's rating is NaN
    if not -np.inf < highest < (scale.low + scale.high) / 2:
        return history
    ratings, weights = ratings.copy(), weights.copy()
    for index, row in enumerate(items):
        if not np.isnan(ratings[index]):
            ratings[index], scratch[row] = scale.low, 1
    for index, row in enumerate(items):
        likes_unrated_item |= weights[index] > 0 and not scratch[row]
        weights[index] = min(weights[index], 0)
    clear_scratch_index(scratch, items)
    emphasized = History(items, times, ratings, weights, values, roles, types)
    return history if likes_unrated_item else emphasized


@kernel
def compute_negativity(query: KernelQuery) -> float:
    """Return how far negative preferences dominate the history, from 0 to 1.

    It rises from 0 to 1 as their share of the total magnitude goes from 1/4 to 3/4, and falls to 0
    as the number of positive items reaches `SUFFICIENT_POSITIVE_ITEMS`.
    """
    negative_sum, total, positive_count = 0.0, 1e-9, 0
    for preference in query.preferences.overall:
        negative_sum += max(-preference, 0)
        total += abs(preference)
        positive_count += int(preference > 0)
    dominance = min(max(2 * negative_sum / total - 0.5, 0.0), 1.0)
    return dominance * max(1 - positive_count / SUFFICIENT_POSITIVE_ITEMS, 0.0)


@kernel
def _build_kernel_query(
    model: KernelModel,
    columns: tuple[Any, ...],
    is_cart: bool,
    now: int,
    scratch: Ints,
    log: tuple[Table, Ints, int, int, int],
    arrays: tuple[Any, ...],
) -> tuple[KernelQuery, UserPosterior]:
    """`columns` are those of a `History`. `arrays` are the fields from `user_features` on."""
    head, config, history = model.ranking, model.preference_config, History(*columns)
    user_features, feature_values, _, _, _, trend_indices, item_rows = arrays
    posterior = _solve_user_posterior(
        model, history.items, history.ratings, user_features, feature_values
    )
    history = _emphasize_low_ratings(history, config.scale, scratch)
    preferences = compute_preferences(history, config, now)
    rows, rank = preferences.rows[: len(preferences.by_horizon)], len(head.eigenvalues)
    item_factors = gather_vectors(model.vectors, preferences.rows, head.column_offset, rank)
    user_factors = fold_in_preferences(head, item_factors, preferences.overall)
    profile = build_feature_profile(model, rows, preferences.by_horizon, scratch)
    entries, last_by_item, start, stop, minute = log
    entries, since = entries[:stop], config.ordered_since
    sources, max_users = _select_sources(preferences, is_cart, trend_indices)
    neighbours = count_in_entries(
        entries, last_by_item, start, minute, since, sources, max_users, item_rows, scratch
    )
    features = preferences, rows, item_factors, user_factors, profile, neighbours, posterior
    context = model, is_cart, now, scratch
    fields: tuple[Any, ...] = context + features + (entries[start:],) + arrays
    return KernelQuery(*fields), posterior


@kernel
def _select_sources(
    preferences: Preferences, is_cart: bool, trend_indices: Ints
) -> tuple[Ints, Ints]:
    """Return the items whose live neighbours are counted, and the users to sample for each."""
    by_horizon, total = preferences.by_horizon, 1e-9
    count = min(len(by_horizon), MAX_CART_SOURCES if is_cart else MAX_SOURCES)
    sources, max_users = np.empty(count, np.int64), np.empty(count, np.int64)
    for index in range(count):
        total += abs(by_horizon[index, RECENT])
    for index in range(count):
        share = abs(by_horizon[index, RECENT]) / total
        sources[index] = trend_indices[preferences.rows[index]]
        max_users[index] = max(round(USER_BUDGET * share), MIN_USERS_PER_SOURCE)
    return sources, max_users


@kernel
def _get_preferences(query: KernelQuery) -> Preferences:
    return query.preferences


@kernel
def _get_neighbours(query: KernelQuery) -> LiveNeighbours:
    return query.neighbours


@kernel
def _solve_user_posterior(
    model: KernelModel, items: Ints, ratings: Floats, features: Ints, feature_values: Floats
) -> UserPosterior:
    return fold_in_ratings(model.rating, model.vectors, items, ratings, features, feature_values)
