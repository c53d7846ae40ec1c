"""The ranking of each kind of list, with its fallbacks. Similar items have their own module."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from app.model.clicks.query import ClickQuery
from app.model.parameters.score_weights import CONTEXT_COUNT
from app.model.ranking.probability import TOP_SCORE_COUNT, ProbabilityScale
from app.model.ranking.query import RankingQuery, build_cart_history
from app.model.ranking.signals.item_relations import has_related_items
from app.model.ranking.signals.live_relations import find_live_related_rows
from app.model.ranking.trends import DAY
from app.numerics.top_k import select_top_k
from app.numerics.types import Floats, Ints, Mask
from app.serving.context import UserContext
from app.serving.explanations.score_explanations import (
    build_single_reason_explanations,
    explain_fallback_scores,
    explain_repeats,
    explain_scores,
)
from app.serving.filtering.eligibility import get_unfiltered_items
from app.serving.filtering.history_rules import find_repeatable_rows
from app.serving.ranking.exploration import Explorer
from app.serving.ranking.interests import compute_interest_offsets
from app.serving.ranking.shopper_score import ShopperScore
from app.serving.schemas.responses import Explanation, Strategy

MAX_TIE_BREAKER = 0.05  # less than one step of a rating adds to a trending count

type SelectTop = Callable[[Mask, int, Floats | None], tuple[Ints, Floats]]
type ExplainRows = Callable[[Ints], Iterable[Explanation]]

_explain_popular = partial(build_single_reason_explanations, "popular")


class Ranking(NamedTuple):
    """An ordering of the catalogue, evaluated on demand.

    `select_top(eligible, count, multipliers)` returns at most `count` rows in descending order of
    score, and their boosted scores. `eligible` and the boost `multipliers` are `[row_count]`. The
    result for a smaller `count` is a prefix of the result for a larger one.
    """

    strategy: Strategy
    select_top: SelectTop
    explain_rows: ExplainRows
    is_history_only: bool = False


def rank_personal(context: UserContext) -> Ranking:
    if not (query := context.query):
        return _rank_without_model(context)
    has_profile = len(context.history_rows) or context.interests
    return _rank_with_model("personal" if has_profile else "fallback_no_history", context, query)


def prepare_first_round(context: UserContext) -> Callable[[], object] | None:
    """Return a function that does most of the work of `rank_personal`, and caches it in `context`.

    It runs almost wholly in kernels, which release the GIL.
    """
    if context.interests or not (query := context.query):
        return None
    rows = get_unfiltered_items(context).rows
    return partial(context.view.ranker.score_first_round, query, rows, rows, None, None)


def rank_again(context: UserContext) -> Ranking:
    """Rank only the items that the user consumed or rated well, and has not rejected since."""
    row_count, history = len(context.view.keys), context.history
    if query := context.query:
        ranking = _rank_with_model("again", context, query)
    else:
        weights = np.where(history.weights, history.weights, 1)
        totals = np.bincount(history.items, weights, row_count)
        explain_rows = partial(explain_repeats, context)
        ranking = rank_by_scores("fallback_no_model", totals.astype(np.float32), explain_rows)
    return _apply_row_mask(ranking, find_repeatable_rows(context))._replace(is_history_only=True)


def rank_together(context: UserContext, item_ids: Sequence[str]) -> Ranking:
    """Rank the items that complement a cart. Unknown ids in `item_ids` are ignored."""
    view, user_query = context.view, context.query
    cart_rows = np.unique(view.get_rows_by_id(item_ids))
    cart_rows = cart_rows[cart_rows >= 0]
    not_in_cart = np.ones(len(view.keys), np.bool_)
    not_in_cart[cart_rows] = False
    if not user_query:
        return _apply_row_mask(_rank_without_model(context), not_in_cart)
    model = user_query.model
    cart = build_cart_history(cart_rows, model.trained.preference_config.event_weight)
    added_signals = []
    if len(context.history_rows):
        shopper_query = user_query
        if user_query.added_signals:  # fatigue and click ratios do not apply to a cart
            shopper_query = RankingQuery(
                model, context.live_statistics, context.history, context.attributes
            )
        added_signals.append(ShopperScore(view.ranker, shopper_query))
    query = RankingQuery(model, context.live_statistics, cart, None, True, added_signals)
    strategy: Strategy = "together"
    if not (has_related_items(model.trained, cart_rows) or len(find_live_related_rows(query))):
        if not model.coupling.inverse_norms[cart_rows].any():
            fallback = rank_personal(context)._replace(strategy="fallback_unknown_cart")
            return _apply_row_mask(fallback, not_in_cart)
        strategy = "fallback_coupling"
    return _apply_row_mask(_rank_with_model(strategy, context, query), not_in_cart)


def rank_popular(context: UserContext) -> Ranking:
    scores = context.counts.get_popularity(context.view.keys)
    return rank_by_scores("popular", scores, _explain_popular)


def rank_trending(context: UserContext, days: float | None) -> Ranking:
    """Rank by recent interaction count. Popularity breaks ties."""
    keys, counts, model = context.view.keys, context.counts, context.view.model
    if days is None:
        days = (model and model.trained.trending_days) or counts.trends.choose_default_window_days()
        scores = counts.count_window(keys, int(days * DAY), counts.trends.now)
    else:
        scores = counts.count_recent_interactions(keys, days)
    popularity = np.maximum(counts.get_popularity(keys), 0)
    tie_breaker = popularity * (MAX_TIE_BREAKER / popularity.max(initial=1))
    scores += tie_breaker
    explain_rows = partial(build_single_reason_explanations, "trending")
    return rank_by_scores("trending", scores.astype(np.float32), explain_rows)


def rank_by_scores(strategy: Strategy, scores: Floats, explain_rows: ExplainRows) -> Ranking:
    """Rank by precomputed `scores` `[row_count]`. A boost divides a negative score, to raise it."""

    def select_top(eligible: Mask, count: int, multipliers: Floats | None) -> tuple[Ints, Floats]:
        boosted = scores
        if multipliers is not None:
            boosted = np.where(scores > 0, scores * multipliers, scores / multipliers)
        rows = select_top_k(boosted, eligible, count)
        return rows, boosted[rows]

    return Ranking(strategy, select_top, explain_rows)


def _rank_with_model(strategy: Strategy, context: UserContext, query: RankingQuery) -> Ranking:
    ranker = context.view.ranker
    interest_offsets = None
    if context.interests and not query.is_cart:
        interest_offsets = compute_interest_offsets(context, partial(ranker.rank_items, query))
    clicks = context.click_query if context.clicks and not query.is_cart else None
    explorer = clicks and Explorer(clicks, partial(ranker.score_items_once, query))
    # Set by the first call, and before boosts, so that it is the same for every page and round.
    scale: ProbabilityScale | None = None

    def select_top(eligible: Mask, count: int, multipliers: Floats | None) -> tuple[Ints, Floats]:
        nonlocal scale
        offsets, first_round, ranked = interest_offsets, None, None
        if scale is None:
            # Probabilities are among the items of an unfiltered list, so no filter changes them.
            choices = get_unfiltered_items(context).rows
            if eligible is not choices:
                choices = choices | eligible
                if query.is_cart:
                    choices[query.history.items] = False
            choice_count = int(np.count_nonzero(choices))
            is_plain = multipliers is None and (
                eligible is choices or choice_count == np.count_nonzero(eligible)
            )
            first_round = ranker.score_first_round(
                query, choices, choices if is_plain else eligible, offsets, multipliers
            )
            length = max(count if is_plain else 0, TOP_SCORE_COUNT)
            top = ranker.rank_items(
                query, choices, length, offsets, first_round.select_unfiltered()
            )
            ranked = top if is_plain else None
            weights = _get_probability_weights(query, clicks)
            scale = ProbabilityScale.from_top_scores(weights, query, top[1], choice_count)
        if multipliers is not None:
            offsets = np.log(multipliers) / scale.sharpness + (0 if offsets is None else offsets)
        rows, scores = ranked or ranker.rank_items(query, eligible, count, offsets, first_round)
        rows, scores = rows[:count], scores[:count]
        if explorer:
            rows, scores = explorer.promote_new_item(rows, scores, eligible, offsets)
        return rows, scale.to_probabilities(scores)

    def explain_rows(rows: Ints) -> list[Explanation]:
        promotion = explorer.promotion if explorer else None
        return explain_scores(context, query, rows, interest_offsets, promotion)

    return Ranking(strategy, select_top, explain_rows)


def _get_probability_weights(query: RankingQuery, clicks: ClickQuery | None) -> Floats | None:
    """Where impressions cover the store, the score times its gain is already a log probability."""
    weights = query.model.trained.probability_weights
    if weights is None or not clicks:
        return weights
    coverage, gain = clicks.parameters.coverage, clicks.parameters.score_gain
    weights = weights.copy()
    weights[0] *= 1 - coverage
    weights[0, CONTEXT_COUNT] += coverage * np.log(gain)  # the constant feature
    return weights


def _rank_without_model(context: UserContext) -> Ranking:
    """Rank by popularity, adjusted for impressions and for the user's declared interests."""
    scores = context.counts.get_popularity(context.view.keys)
    explain_rows: ExplainRows = _explain_popular
    log_odds = np.log1p(np.maximum(scores, 0))
    if clicks := context.click_query:
        explain_rows = partial(explain_fallback_scores, clicks, log_odds.copy())
        log_odds += clicks.score_rows(np.arange(len(scores), dtype=np.int32))
        scores = np.exp(log_odds)
    if context.interests:

        def select_top(eligible: Mask, count: int) -> tuple[Ints, Floats]:
            rows = select_top_k(log_odds, eligible, count)
            return rows, log_odds[rows]

        offsets = compute_interest_offsets(context, select_top)
        if offsets is not None:
            scores = np.exp(log_odds + offsets)
    return rank_by_scores("fallback_no_model", scores, explain_rows)


def _apply_row_mask(ranking: Ranking, mask: Mask) -> Ranking:
    """Return a ranking that is restricted to `mask` `[row_count]`."""

    def select_top(eligible: Mask, count: int, multipliers: Floats | None) -> tuple[Ints, Floats]:
        return ranking.select_top(eligible & mask, count, multipliers)

    return ranking._replace(select_top=select_top)
