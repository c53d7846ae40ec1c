"""Validation of lists: the score's weights, the exposure of cold items, and the reported lists."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.baselines.counts import recommend_from_statistics
from app.metrics import LIST_LENGTH
from app.model.history import find_consumed_items
from app.model.live_model import LiveModel
from app.model.model import Model
from app.model.parameters.score_weights import STATE_SEEN, STATE_UNSEEN, ScoreWeights
from app.model.ranking.query import RankingQuery
from app.model.ranking.ranker import Ranker
from app.model.ranking.scorer import Scorer
from app.numerics.types import Floats, Ints
from app.splitting.holdout import Holdout
from app.splitting.sessions import MIN_REPEAT_SHARE
from app.splitting.temporal import NO_ITEMS
from app.splitting.user_cap import compute_cap_factors
from app.training.fitting.ranking_weights import (
    LIKELIHOOD_STAGE,
    NDCG_STAGE,
    calibrate_temperature,
    fit_weights,
    prune_weak_signals,
    standardize_examples,
)
from app.training.user_sample import UserSample
from app.training.validation.cold_exposure import fit_cold_offsets
from app.training.validation.examples import collect_examples
from app.training.validation.probability import (
    ScoredList,
    fit_probability_weights,
    summarize_calibration,
)
from app.training.validation.queries import (
    QueryKind,
    ValidationQuery,
    build_eligible_mask,
    build_queries,
)
from app.training.validation.replay import QueryReplay
from app.training.validation.trending_window import choose_trending_days

REPORTED_ONE_IN = 4  # one user in this many is reported, with weights learned from the others
MAX_REPORTED_QUERIES = 1500
MAX_EXPOSURE_QUERIES = 400
MIN_NEW_ITEMS = 50
MAX_CALIBRATION_QUERIES = 2500
MAX_WINDOW_QUERIES = 1000
# Baselines score every item, so a large catalogue has fewer queries. These bound their product.
MAX_REPORTED_SCORES, MAX_WINDOW_SCORES = 400_000_000, 50_000_000
MIN_QUERIES = 250
BASELINE_TRENDING_DAYS = 7.0  # if no window was chosen

# The items of its history that a list leaves out.
type Exclusion = Literal["none", "consumed", "all"]


class ReportedLists(NamedTuple):
    queries: list[ValidationQuery]
    by_method: dict[str, list[Ints]]  # one list for each query


class RankingValidator:
    """Runs the validation queries against a model that was fitted without the holdout."""

    def __init__(self, model: LiveModel, sample: UserSample, holdout: Holdout) -> None:
        self.model, self.holdout = model, holdout
        self._scale = sample.preference_config.scale
        self._browsing_consumes = sample.browsing_consumes
        self.queries = build_queries(sample, holdout)
        self._log = log = sample.log
        self._is_warm = ~holdout.is_cold[log.histories.items]
        is_counted = ~holdout.is_held_out(log) if holdout.cutoff_time is None else self._is_warm
        self.replay = QueryReplay(log.interactions[is_counted], self._scale, holdout.cutoff_time)

    @cached_property
    def has_new_items(self) -> bool:
        """Whether the held-out period has enough new items to learn their level of score."""
        if self.holdout.cutoff_time is None:
            return False
        targets = [query.relevant_items for query in self.queries if query.kind == "next"]
        rows = np.unique(np.concatenate([NO_ITEMS, *targets]))
        return int(np.count_nonzero(self.model.interaction_counts[rows] == 0)) >= MIN_NEW_ITEMS

    def fit_score_weights(self) -> tuple[ScoreWeights, ScoreWeights]:
        """Return weights learned without the reported users, and weights learned from all users."""
        model = self.model.trained
        queries = self.replay.iter_queries(self.model, self.queries)
        examples = collect_examples(
            Ranker(model), queries, self.holdout, self._browsing_consumes, self.has_new_items
        )
        if examples is None:
            return model.score_weights, model.score_weights
        scorer = Scorer(model, model.score_weights, slice(None))
        columns = scorer.columns
        is_unreported = np.repeat(examples.users % REPORTED_ONE_IN > 0, np.diff(examples.indptr))
        unreported = examples._replace(
            gains=examples.gains * is_unreported,
            default_gains=examples.default_gains * is_unreported,
        )
        initial_weights = standardize_examples(examples, columns)
        report_weights = fit_weights(unreported, columns, initial_weights, LIKELIHOOD_STAGE)
        weights = fit_weights(examples, columns, report_weights, NDCG_STAGE)
        weights = calibrate_temperature(examples, weights)
        signal_slices = zip(scorer.signals, scorer.column_slices, strict=True)
        prunable = [column_slice for signal, column_slice in signal_slices if signal.is_prunable]
        return report_weights, prune_weak_signals(examples, weights, prunable)

    def fit_cold_exposure(self, final_model: Model) -> ScoreWeights:
        """Return the final model's weights with score offsets for cold items."""
        if self.has_new_items and not final_model.coupling.field_weights.any():
            return final_model.score_weights  # the same arbitrary items would get all the exposure
        replay = self.replay
        queries = [query for query in self.queries if query.kind != "cold"]
        queries = _sample_evenly(queries, MAX_EXPOSURE_QUERIES)
        if self.holdout.cutoff_time is None:
            # In production, histories and trends also include the held-out interactions.
            log = self._log.filter_interactions(self._is_warm)
            replay = QueryReplay(log.interactions, self._scale, None)
            for index, query in enumerate(queries):
                if query.kind == "next":
                    queries[index] = query._replace(history=log.get_history(query.user))

        def iter_queries(model: LiveModel) -> Iterator[RankingQuery]:
            return (query for _, query in replay.iter_queries(model, queries))

        return fit_cold_offsets(self.model, final_model, iter_queries, self.has_new_items)

    @cached_property
    def trending_days(self) -> float | None:
        """The best window of `/trending`, or None if the holdout has no order in time."""
        if self.holdout.cutoff_time is None:
            return None
        max_count = self._get_query_limit(MAX_WINDOW_QUERIES, MAX_WINDOW_SCORES)
        queries = _sample_evenly([q for q in self.queries if q.kind == "next"], max_count)
        return choose_trending_days(self.replay.log_changes, queries, self.model.item_count)

    def _get_query_limit(self, max_queries: int, max_scores: int) -> int:
        return int(np.clip(max_scores // self.model.item_count, MIN_QUERIES, max_queries))

    def fit_probabilities(
        self, weights: ScoreWeights
    ) -> tuple[Floats | None, dict[str, object] | None]:
        """Return `Model.probability_weights`, and their check on the reported users."""
        ranker = Ranker(self.model.trained, self._prepare_weights(weights))
        exclusions: tuple[Exclusion, Exclusion] = (
            "consumed",
            "none" if self.has_repeats else "consumed",
        )
        queries = [query for query in self.queries if query.kind != "cold"]
        queries = [
            self._exclude_history(query, exclusions[index % 2])
            for index, query in enumerate(_sample_evenly(queries, MAX_CALIBRATION_QUERIES))
        ]

        def score_lists(
            queries: Sequence[ValidationQuery], fitted: Floats | None
        ) -> list[ScoredList]:
            lists = []
            for query, ranking_query in self.replay.iter_queries(self.model, queries):
                eligible = build_eligible_mask(query, self.holdout)
                if (query := query.select_targets(eligible[query.relevant_items])).weight:
                    lists.append(
                        ScoredList.from_query(ranker, query, ranking_query, eligible, fitted)
                    )
            return [scored for scored in lists if scored]

        unreported = [query for query in queries if query.user % REPORTED_ONE_IN]
        reported = [query for query in queries if query.user % REPORTED_ONE_IN == 0]
        fitted = fit_probability_weights(score_lists(unreported, None))
        return fitted, summarize_calibration(score_lists(reported, fitted))

    def recommend_lists(
        self, weights: ScoreWeights, kind: QueryKind, exclusion: Exclusion = "consumed"
    ) -> ReportedLists:
        """Return the model's and the baselines' lists for the reported users' queries of `kind`.

        An excluded item is no target either.
        """
        weights = weights if kind == "cold" else self._prepare_weights(weights)
        ranker, days = Ranker(self.model.trained, weights), self.trending_days
        queries = [
            self._exclude_history(query, exclusion)
            for query in self.queries
            if query.kind == kind and query.user % REPORTED_ONE_IN == 0
        ]
        max_count = self._get_query_limit(MAX_REPORTED_QUERIES, MAX_REPORTED_SCORES)
        queries = _sample_evenly([query for query in queries if query.weight], max_count)
        by_method: dict[str, list[Ints]] = {}
        for query, ranking_query in self.replay.iter_queries(self.model, queries):
            eligible = build_eligible_mask(query, self.holdout)
            lists = {"model": ranker.rank_items(ranking_query, eligible, LIST_LENGTH)[0]}
            if kind != "cold":  # the baselines score all cold items equally
                days = days or BASELINE_TRENDING_DAYS
                lists |= recommend_from_statistics(ranking_query, eligible, days)
            for method, rows in lists.items():
                by_method.setdefault(method, []).append(rows)
        return ReportedLists(queries, by_method)

    @cached_property
    def has_repeats(self) -> bool:
        """Whether many targets are items that their user had already consumed."""
        queries = [query for query in self.queries if query.kind == "next"]
        users = np.array([query.user for query in queries], np.int64)
        totals = np.array([len(query.gains) for query in queries], np.float64)
        repeats = totals - [
            len(self._exclude_history(query, "consumed").gains) for query in queries
        ]
        factors = compute_cap_factors(users, totals)
        return bool(factors @ repeats > MIN_REPEAT_SHARE * factors @ totals)

    def _prepare_weights(self, weights: ScoreWeights) -> ScoreWeights:
        """Replace cold weights that were not learned beside warm items: they lack an offset."""
        if self.has_new_items:
            return weights
        return replace(weights, table=weights.table[:, [STATE_UNSEEN, STATE_SEEN, STATE_UNSEEN]])

    def _exclude_history(self, query: ValidationQuery, exclusion: Exclusion) -> ValidationQuery:
        if exclusion == "none":
            return query
        consumed = find_consumed_items(query.history, self._browsing_consumes or exclusion == "all")
        query = query.select_targets(~np.isin(query.relevant_items, consumed))
        return query._replace(ignored_items=np.append(query.ignored_items, consumed))


def _sample_evenly(queries: list[ValidationQuery], max_count: int) -> list[ValidationQuery]:
    return queries[:: len(queries) // max_count + 1]
