"""Top-k ranking: rounds of candidate retrieval and scoring. A score is a log odds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.model.model import Model
from app.model.parameters.score_weights import CART_CONTEXT, ScoreWeights
from app.model.ranking.query import RankingQuery
from app.model.ranking.scorer import Scorer
from app.numerics.level_sets import iter_level_sets
from app.numerics.top_k import find_true_indices, select_top_k_rows
from app.numerics.types import Floats, Ints, Mask

# A round's depth multiplies these two limits. The first round has depth 1.
EXACT_SCORING_MAX_ITEMS = 1000  # up to this many eligible items are all scored, with no retrieval
RESULTS_PER_ROUND = 100  # the list length for which one round of retrieval is accurate
DEPTH_MULTIPLIER = 8  # from one round to the next
MAX_BATCH_CANDIDATES = 50_000
# A filter that passes this share of the unfiltered candidates needs no retrieval of its own.
MIN_PASSING_SHARE = 0.9

_NO_ROWS, _NO_MASK = np.zeros(0, np.int32), np.zeros(0, np.bool_)


class FirstRound(NamedTuple):
    """The scored candidates of a list, together with those of the unfiltered list."""

    rows: Ints  # ascending
    scores: Floats  # without offsets
    unfiltered_rows: Ints

    def select_unfiltered(self) -> FirstRound:
        rows = self.unfiltered_rows
        if len(rows) == len(self.rows):
            return self
        return FirstRound(rows, self.scores[self.rows.searchsorted(rows)], rows)


class Ranker:
    """Ranks items for queries. It is immutable, so threads can share it."""

    def __init__(self, model: Model, weights: ScoreWeights | None = None) -> None:
        weights = weights or model.score_weights
        self._user_scorer = Scorer(model, weights, slice(CART_CONTEXT))
        self._cart_scorer = Scorer(model, weights, slice(CART_CONTEXT, None))

    def get_scorer(self, query: RankingQuery) -> Scorer:
        return self._cart_scorer if query.is_cart else self._user_scorer

    def retrieve_candidates(self, query: RankingQuery, eligible: Mask, depth: int = 1) -> Ints:
        """Return the union of the signals' candidate rows, ascending."""
        added_rows = _retrieve_added_rows(query, eligible, depth)
        return self.get_scorer(query).retrieve_candidates(query, eligible, depth, added_rows)

    def score_items(self, query: RankingQuery, rows: Ints) -> Floats:
        if len(rows) > MAX_BATCH_CANDIDATES:
            halves = np.array_split(rows, 2)
            return np.concatenate([self.score_items(query, half) for half in halves])
        return _add_scores(query, rows, self.get_scorer(query).score_rows(query, rows))

    def score_items_once(self, query: RankingQuery, rows: Ints) -> Floats:
        """As `score_items`, but reuse the scores of the query's first round."""
        _, earlier = _get_cached_round(query)
        if not earlier:
            return self.score_items(query, rows)
        indices = earlier.rows.searchsorted(rows)
        scores: Floats = earlier.scores.take(indices, mode="clip")
        if (is_new := earlier.rows.take(indices, mode="clip") != rows).any():
            scores[is_new] = self.score_items(query, rows[is_new])
        return scores

    def score_first_round(
        self,
        query: RankingQuery,
        unfiltered: Mask,
        eligible: Mask,
        offsets: Floats | None,
        multipliers: Floats | None,
    ) -> FirstRound:
        """Score what a list and its probabilities need. `unfiltered` must include `eligible`.

        The rows of a page share a query, and reuse the round of the first that it ranks.
        """
        earlier_mask, earlier = _get_cached_round(query)
        if earlier and (earlier_mask is unfiltered or np.array_equal(earlier_mask, unfiltered)):
            if eligible is unfiltered:
                return earlier.select_unfiltered()
            unfiltered_rows = earlier.unfiltered_rows
        elif eligible is unfiltered and not earlier:
            rows, scores = self._score_round(query, eligible, offsets, 1)
            return _cache_round(query, unfiltered, FirstRound(rows, scores, rows))
        else:
            unfiltered_rows = self._select_candidates(query, unfiltered, offsets, 1)
        parts = [unfiltered_rows]
        if eligible is not unfiltered and not _is_exact(unfiltered, 1):
            passing_count = np.count_nonzero(eligible[unfiltered_rows])
            is_exact = _is_exact(eligible, 1)
            if is_exact or passing_count < MIN_PASSING_SHARE * len(unfiltered_rows):
                parts.append(self._select_candidates(query, eligible, offsets, 1))
            if multipliers is not None and not is_exact:
                parts += self._iter_raised_candidates(query, eligible, multipliers, 1)
        rows = _unite_rows(parts)
        scores = self.score_items_once(query, rows)
        return _cache_round(query, unfiltered, FirstRound(rows, scores, unfiltered_rows))

    def rank_items(
        self,
        query: RankingQuery,
        eligible: Mask,
        count: int,
        score_offsets: Floats | None = None,
        first_round: FirstRound | None = None,
    ) -> tuple[Ints, Floats]:
        """Return the top `count` rows and their scores, including `score_offsets` `[item_count]`.

        The rounds do not depend on `count`, so a shorter list is a prefix of a longer one.
        """
        return self._run_rounds(query, eligible, count, score_offsets, 1, first_round)

    def _run_rounds(
        self,
        query: RankingQuery,
        eligible: Mask,
        count: int,
        offsets: Floats | None,
        depth: int,
        first_round: FirstRound | None = None,
    ) -> tuple[Ints, Floats]:
        if first_round:
            rows, scores, _ = first_round
        else:
            rows, scores = self._score_round(query, eligible, offsets, depth)
        if offsets is not None:
            scores = np.add(scores, offsets[rows], dtype=np.float32)
        limit = RESULTS_PER_ROUND * depth
        limit = count if count <= limit or _is_exact(eligible, depth) else limit
        rows, scores = select_top_k_rows(rows, scores, eligible, limit)
        if len(rows) == count or _is_exact(eligible, depth):
            return rows, scores
        eligible = eligible.copy()
        eligible[rows] = False
        next_rows, next_scores = self._run_rounds(
            query, eligible, count - len(rows), offsets, depth * DEPTH_MULTIPLIER
        )
        # Clipping keeps the scores in descending order across rounds.
        next_scores = np.minimum(next_scores, scores.min(initial=np.inf))
        return np.append(rows, next_rows), np.append(scores, next_scores)

    def _score_round(
        self, query: RankingQuery, eligible: Mask, offsets: Floats | None, depth: int
    ) -> tuple[Ints, Floats]:
        """Return the candidate rows, ascending, and their scores without `offsets`."""
        if depth > 1 or offsets is not None or _is_exact(eligible, depth):
            rows = self._select_candidates(query, eligible, offsets, depth)
            return rows, self.score_items(query, rows)
        added_rows = _retrieve_added_rows(query, eligible, depth)
        rows, scores = self.get_scorer(query).score_candidates(query, eligible, added_rows)
        return rows, _add_scores(query, rows, scores)

    def _select_candidates(
        self, query: RankingQuery, eligible: Mask, offsets: Floats | None, depth: int
    ) -> Ints:
        if _is_exact(eligible, depth):
            return find_true_indices(eligible)
        parts = [self.retrieve_candidates(query, eligible, depth)]
        if offsets is not None:
            parts += self._iter_raised_candidates(query, eligible, offsets, depth)
        return _unite_rows(parts)

    def _iter_raised_candidates(
        self, query: RankingQuery, eligible: Mask, levels: Floats, depth: int
    ) -> Iterator[Ints]:
        for subset in iter_level_sets(levels, eligible):
            yield self._select_candidates(query, subset, None, depth)


def _retrieve_added_rows(query: RankingQuery, eligible: Mask, depth: int) -> Ints:
    rows: Ints = _NO_ROWS
    for signal in query.added_signals:
        rows = signal.retrieve_candidates(eligible, depth, rows)
    return rows


def _add_scores(query: RankingQuery, rows: Ints, scores: Floats) -> Floats:
    for signal in query.added_signals:
        scores += signal.score_rows(rows)
    return scores


def _get_cached_round(query: RankingQuery) -> tuple[Mask, FirstRound | None]:
    """Return the query's earliest first round, with its mask of unfiltered items."""
    return query.ranker_cache.get("first_round") or (_NO_MASK, None)


def _cache_round(query: RankingQuery, unfiltered: Mask, first_round: FirstRound) -> FirstRound:
    if len(first_round.rows):
        query.ranker_cache.setdefault("first_round", (unfiltered, first_round))
    return first_round


def _is_exact(eligible: Mask, depth: int) -> bool:
    return bool(np.count_nonzero(eligible) <= EXACT_SCORING_MAX_ITEMS * depth)


def _unite_rows(parts: list[Ints]) -> Ints:
    return parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
