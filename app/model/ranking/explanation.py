"""Decompose scores into contributions by reason, by history item and by feature."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.event_roles import Role
from app.model.history import History
from app.model.parameters.score_weights import STATE_COLD, STATE_UNSEEN
from app.model.ranking.added_signal import AddedSignal
from app.model.ranking.query import RankingQuery
from app.model.ranking.ranker import Ranker
from app.model.ranking.scorer import (
    Scorer,
    apply_asinh,
    compute_item_states,
    drop_lower_cold_states,
)
from app.model.ranking.signals.base import REASONS, Candidates, Reason, gather_candidates
from app.model.ranking.signals.item_relations import mark_related
from app.model.ranking.signals.live_relations import find_live_related_rows
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.overlay import gather_sparse_rows
from app.numerics.types import Floats, Ints, Mask

MAX_RECENT_DAYS = 1.0  # the age up to which the last session is reported as `seen_just_now`
REFERENCE_ITEM_COUNT = 32  # the warm items sampled to estimate an average item's popularity terms
_POPULAR, _TRENDING, _NEW = map(REASONS.index, ("popular", "trending", "new"))


class ScoreExplanation(NamedTuple):
    """Contributions to the log odds. A negative one lowers the item's score."""

    # [len(rows), len(REASONS)]. A row sums to the score, less an average item's popularity terms.
    reasons: Floats
    history: Floats  # [len(rows), len(query.rows)]: the contribution of each history item
    features: CsrMatrix  # [len(rows), feature_count]: the contribution of each item's features


def explain_scores(ranker: Ranker, query: RankingQuery, rows: Ints) -> ScoreExplanation:
    """Divide each term among its sources, in proportion to their share of the column's value."""
    scorer, candidates = (
        ranker.get_scorer(query),
        gather_candidates(query.kernel_query, rows.astype(np.int32)),
    )
    values = scorer.compute_values(query, candidates).T
    states = compute_item_states(query, candidates)
    terms, weights = apply_asinh(values.copy(), scorer.units), scorer.compute_weights(query)
    drop_lower_cold_states(states, terms @ weights.T)
    terms *= states @ weights
    gains = np.divide(terms, values, out=np.zeros_like(terms), where=values != 0)

    reasons = terms @ scorer.reason_matrix
    _subtract_popularity_baselines(scorer, query, values, states, reasons)
    for source, target, entries in _iter_reason_overrides(query, candidates):
        reasons[entries, REASONS.index(target)] += reasons[entries, REASONS.index(source)]
        reasons[entries, REASONS.index(source)] = 0

    history = np.zeros((len(query.rows), len(rows)), np.float32)
    features, is_used = gather_sparse_rows(query.model.features, rows), gains.any(axis=0).tolist()
    features.data[:] = 0
    for signal, columns in zip(scorer.signals, scorer.column_slices, strict=True):
        if any(is_used[columns]):
            signal_gains = np.ascontiguousarray(gains[:, columns])
            for total, explain in (
                (history, signal.explain_by_history),
                (features.data, signal.explain_by_feature),
            ):
                if (contributions := explain(query, candidates, signal_gains)) is not None:
                    total += contributions
    for added_signal in query.added_signals:
        add_reason_terms(reasons, added_signal, rows)
        features.data[:] += added_signal.explain_by_feature(rows)
    return ScoreExplanation(reasons, history.T.copy(), features)


def add_reason_terms(reasons: Floats, signal: AddedSignal, rows: Ints) -> None:
    """Add the signal's terms to `reasons` `[len(rows), len(REASONS)]`."""
    for reason, terms in signal.explain_by_reason(rows).items():
        reasons[:, REASONS.index(reason)] += terms


def _subtract_popularity_baselines(
    scorer: Scorer, query: RankingQuery, values: Floats, states: Floats, reasons: Floats
) -> None:
    """Make the popular, trending and new columns of `reasons` relative, in place.

    Only a trend beyond what the item's popularity implies is reported as trending. Every item has
    some popularity, so only the excess over an average item is reported as popular or new.
    """
    warm_rows, weights = query.model.factor_indexes[0].rows, scorer.compute_weights(query)
    reference_rows = warm_rows[:: len(warm_rows) // REFERENCE_ITEM_COUNT + 1].copy()
    reference = gather_candidates(query.kernel_query, reference_rows)
    coldness = states[:, STATE_COLD]
    popularity = reasons[:, _POPULAR] + coldness * reasons[:, _NEW]
    reasons[:, _NEW] *= 1 - coldness
    for signal, columns in zip(scorer.signals, scorer.column_slices, strict=True):
        if not signal.measures_popularity:
            continue
        units = scorer.units[columns]
        if (steady_values := signal.compute_steady_values(query, values[:, columns])) is not None:
            steady_terms = apply_asinh(steady_values, units) * (states @ weights[:, columns])
            implied_trend = steady_terms @ scorer.reason_matrix[columns, _TRENDING]
            reasons[:, _TRENDING] -= implied_trend
            popularity += implied_trend
        if len(warm_rows):
            reference_values = np.zeros((len(units), len(reference.rows)), np.float32)
            arguments = query.kernel_query, reference, reference_values, signal.kernel_argument
            query.statistics.trends.recent.read_optimistically(signal.fill_values, *arguments)
            mean_values = apply_asinh(reference_values.T, units).mean(axis=0)
            popularity -= mean_values @ weights[STATE_UNSEEN, columns]
    reasons[:, _POPULAR] = (1 - coldness) * popularity
    reasons[:, _NEW] += coldness * popularity


def mark_converted(history: History, rows: Ints) -> Mask:
    """Mark the `rows` for which `history` has a conversion."""
    return np.isin(rows, history.items[history.roles == Role.CONVERSION.value])


def _iter_reason_overrides(
    query: RankingQuery, candidates: Candidates
) -> Iterator[tuple[Reason, Reason, Mask | slice]]:
    """Yield `(source, target, entries)` wherever the reason `source` would be untrue."""
    rows, everywhere, counts = candidates.rows, slice(None), query.model.interaction_counts
    # Factors relate any two items, and those of a cold item are predicted from its attributes.
    is_predicted = (counts[rows] == 0) | ~counts[query.rows].any()
    if query.is_cart:
        yield "seen_just_now", "taste", everywhere
        is_related = mark_related(query, rows) | np.isin(rows, find_live_related_rows(query))
        yield "taste", "bought_together", is_related
        yield "taste", "attributes", is_predicted
        return
    if is_predicted.any():
        yield "seen_just_now", "taste", is_predicted & ~np.isin(rows, find_live_related_rows(query))
    if (candidates.history_positions >= 0).any():
        yield "bought_before", "seen_before", ~mark_converted(query.history, rows)
    if not (query.preferences.overall > 0).any():
        yield "bought_together", "taste", everywhere
    # A last session that is old, or part of a bulk load, is not recent.
    ordered_since = query.model.trained.preference_config.ordered_since
    is_ordered = (query.history.times[-1:] > ordered_since).any()
    if not (is_ordered and query.preferences.idle_days < MAX_RECENT_DAYS):
        yield "seen_just_now", "taste", everywhere
