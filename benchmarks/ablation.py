"""The accuracy that each signal adds, and the list time that it costs, on validation data.

A data set is fitted once, as a run fits its validation model. A variant then refits only the score
weights, which is all that depends on the choice of signals.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from app import metrics
from app.model.data import Dataset, ItemDescription
from app.model.live_model import LiveModel
from app.model.ranking.query import RankingQuery
from app.model.ranking.ranker import Ranker
from app.model.ranking.scorer import Scorer
from app.model.ranking.signals import SIGNALS
from app.model.ranking.signals.base import Candidates
from app.numerics.types import Floats, Ints, Mask
from app.numerics.workers import ThreadWorkers
from app.splitting.dataset import EvaluationDataset
from app.splitting.temporal import build_temporal_split
from app.training.fitting import ranking_weights
from app.training.fitting.ranking_losses import RankingExamples, compute_scores
from app.training.hyperparameters import Hyperparameters
from app.training.pipeline import fit_validation_model
from app.training.training_data import TrainingData
from app.training.validation.examples import collect_examples
from app.training.validation.queries import QueryKind, build_eligible_mask
from app.training.validation.ranking import RankingValidator
from app.training.validation.validator import choose_holdout
from benchmarks import data
from benchmarks.context import BenchmarkContext, print_result

# A data set that `--data` lacks is skipped.
TASKS: dict[str, Sequence[QueryKind]] = {
    "events/news": ["next"],
    "events/shop": ["next"],
    "events/gifts": ["next", "cart", "cold"],
    "events/groceries": ["next", "cart"],
    "events/beauty": ["next"],
    "events/ml-100k": ["next"],
    "events/articles": ["next"],
    "ml-100k": ["next", "cold"],
    "book-crossing": ["next", "cold"],
    "events/ml-100k-profiles": ["next"],
    "ml-100k-profiles": ["new_user"],
}
REFIT_ITERATIONS = 8  # from the weights of all signals
MAX_TIMED_QUERIES = 200


class Fold(NamedTuple):
    examples: RankingExamples  # of half of the users
    sources: np.ndarray  # [candidate_count]: see `SourceScorer`


class SourceScorer(Scorer):
    """Appends a column whose bit `i` says whether `SIGNALS[i]` retrieved the candidate."""

    def retrieve_candidates(
        self, query: RankingQuery, eligible: Mask, depth: int, added_rows: Ints
    ) -> Ints:
        self._masks = np.zeros((len(SIGNALS), len(eligible)), np.bool_)
        for signal, mask in zip(SIGNALS, self._masks, strict=True):
            arguments = query.kernel_query, eligible, depth, mask, signal.kernel_argument
            signal.retrieve_candidates(*arguments)
        return super().retrieve_candidates(query, eligible, depth, added_rows)

    def compute_values(self, query: RankingQuery, candidates: Candidates) -> Floats:
        sources = 2 ** np.arange(len(SIGNALS)) @ self._masks[:, candidates.rows]
        return np.vstack([super().compute_values(query, candidates), sources], dtype=np.float32)


def run_ablation(context: BenchmarkContext) -> None:
    """The change in NDCG@10 without each signal, or without what `--without` names."""
    variants = [*map(str.lower, context.without)] or [signal.name for signal in SIGNALS]
    for name, kinds in TASKS.items():
        kinds = [kind for kind in kinds if context.is_selected(f"{name} {kind}")]
        if not (kinds and context.data_directory and (context.data_directory / name).is_dir()):
            continue
        dataset = data.load_dataset(context.get_dataset_directory(name))
        if dataset.has_ratings:
            train = data.RatingSplit.from_dataset(dataset, seed=context.seed).train
        else:
            train = build_temporal_split(dataset, "replay", context.seed, 1).train
        with ThreadWorkers(1) as workers:
            validator = _fit_validator(train, workers, context.seed)
            for kind in kinds:
                for label, figures in _iter_results(validator, kind, variants):
                    print_result(f"{name} {kind}{label}", figures)


def _fit_validator(train: EvaluationDataset, workers: ThreadWorkers, seed: int) -> RankingValidator:
    titles = (item.get("title") for item in train.items)
    items = [*map(ItemDescription, titles, train.attributes, strict=True)]
    interactions = train.interactions
    chunks = [interactions[np.lexsort((interactions.times, interactions.users))]]
    attributes: dict[int, Any] = {
        key: user["attributes"] for key, user in enumerate(train.users) if user.get("attributes")
    }
    dataset = Dataset(np.arange(len(items)), items, train.scale, chunks, lambda *_: attributes)
    training_data = TrainingData.from_dataset(dataset, workers, seed)
    rows, [sample] = training_data.warm_rows, workers.fetch([training_data.sample])
    holdout, content = choose_holdout(sample, rows), training_data.build_content(rows)
    model, _ = fit_validation_model(
        training_data, content, holdout, Hyperparameters.from_stored(None), lambda *_: None
    )
    return RankingValidator(LiveModel(model), sample, holdout)


def _iter_results(
    validator: RankingValidator, kind: QueryKind, variants: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """A variant joins names of signals, or glob patterns of columns, with `+`."""
    model = validator.model.trained
    columns = [column for signal in SIGNALS for column in signal.get_columns(model)]
    owners = np.array([i for i, signal in enumerate(SIGNALS) for _ in signal.get_columns(model)])
    examples = _collect_examples(validator, kind)
    sources = examples.values[:, -1].astype(np.int32)
    examples = examples._replace(values=examples.values[:, :-1].copy())
    defaults = ranking_weights.standardize_examples(examples, columns)
    folds = [_select_fold(examples, sources, parity) for parity in (0, 1)]
    stage = ranking_weights.LIKELIHOOD_STAGE
    fitted = [ranking_weights.fit_weights(f.examples, columns, defaults, stage) for f in folds]

    def measure_variant(is_used: Mask) -> Floats:
        """Return each query's NDCG in both lists, with weights from the other fold."""
        used_columns = [columns[index] for index in np.flatnonzero(is_used)]
        source_bits, parts = (2 ** np.unique(owners[is_used])).sum(), []
        for train, test, weights in zip(folds, folds[::-1], fitted, strict=True):
            subset = train.examples._replace(values=train.examples.values.compress(is_used, 1))
            initial = replace(weights, table=weights.table.compress(is_used, 2))
            with patch.object(ranking_weights, "MAX_ITERATIONS", REFIT_ITERATIONS):
                refitted = ranking_weights.fit_weights(subset, used_columns, initial, stage)
            table = np.zeros_like(weights.table)
            table[:, :, is_used] = refitted.table
            parts.append(_compute_ndcg(test.examples, table, test.sources & source_bits > 0))
        return np.concatenate(parts)

    masks = {}
    for variant in variants:
        is_removed = [
            any(
                part == SIGNALS[owner].name or fnmatchcase(column.name.lower(), part)
                for part in parts
            )
            for column, owner in zip(columns, owners, strict=True)
            for parts in [variant.split("+")]
        ]
        if examples.values[::20, is_removed].any():
            masks[variant] = ~np.array(is_removed)
        else:
            yield f", without {variant}", "matches no column that has values"
    baseline = measure_variant(np.ones(len(columns), bool))
    users = np.concatenate([fold.examples.users for fold in folds[::-1]])
    seconds = _measure_list_times(validator, kind, [np.True_, *masks.values()])
    yield "", f"{len(baseline)} queries, {np.median(seconds[:, 0]) * 1e6:.0f} µs for each list"
    time_ratios = np.median(seconds[:, 1:] / seconds[:, :1], axis=0)
    for (variant, is_used), time_ratio in zip(masks.items(), time_ratios, strict=True):
        changes = 100 * (measure_variant(is_used) - baseline) / baseline.mean(axis=0)
        default, repeats = (
            f"{column.mean():+5.1f}% ±{metrics.compute_clustered_standard_error(column, users):.1f}"
            for column in changes.T
        )
        figures = f"new items {default}  with repeats {repeats}"
        yield f", without {variant}", f"{figures}  time {time_ratio - 1:+.0%}"


def _collect_examples(validator: RankingValidator, kind: QueryKind) -> RankingExamples:
    """The last column is that of `SourceScorer`. Default lists exclude the whole history."""
    with patch("app.model.ranking.ranker.Scorer", SourceScorer):
        ranker = Ranker(validator.model.trained)
    queries = validator.replay.iter_queries(
        validator.model, [query for query in validator.queries if query.kind == kind]
    )
    examples = collect_examples(ranker, queries, validator.holdout, True, validator.has_new_items)
    if examples is None:
        raise SystemExit(f"the validation split has no queries of the kind {kind!r}")
    return examples


def _select_fold(examples: RankingExamples, sources: np.ndarray, parity: int) -> Fold:
    indptr, users, contexts, *by_candidate = examples
    is_member, counts = users % 2 == parity, np.diff(indptr)
    indptr = np.cumulative_sum(counts[is_member], include_initial=True)
    selection = np.repeat(is_member, counts)
    columns = (column[selection] for column in by_candidate)
    subset = RankingExamples(indptr, users[is_member], contexts[is_member], *columns)
    return Fold(subset, sources[selection])


def _compute_ndcg(examples: RankingExamples, table: Floats, is_retrieved: Mask) -> Floats:
    """Return `[query_count, 2]`: weighted NDCG without the history's items, and with them."""
    scores, counts = compute_scores(examples, table), np.diff(examples.indptr)
    is_filled = np.arange(counts.max()) < counts[:, None]
    results = []
    for gains, is_listed in (
        (examples.default_gains, is_retrieved & ~examples.is_consumed),
        (examples.gains, is_retrieved),
    ):
        padded_scores, padded_gains = np.full(is_filled.shape, -np.inf), np.zeros(is_filled.shape)
        padded_scores[is_filled] = np.where(is_listed, scores, -np.inf)
        padded_gains[is_filled] = gains * is_listed
        top = np.argsort(-padded_scores)[:, : metrics.LIST_LENGTH]
        results.append(np.take_along_axis(padded_gains, top, 1) @ metrics.ranking.DISCOUNTS)
    return np.column_stack(results)


def _measure_list_times(
    validator: RankingValidator, kind: QueryKind, column_masks: Sequence[Mask | np.bool_]
) -> Floats:
    """Return `[query_count, len(column_masks)]`: the CPU seconds to build a query and rank it."""
    model, weights = validator.model, validator.model.trained.score_weights
    rankers = [
        Ranker(model.trained, replace(weights, table=weights.table * mask)) for mask in column_masks
    ]
    queries = [query for query in validator.queries if query.kind == kind]
    queries = queries[:: len(queries) // MAX_TIMED_QUERIES + 1]
    seconds, rng = np.zeros((len(queries), len(rankers))), np.random.default_rng(0)
    for row, (query, replayed) in enumerate(validator.replay.iter_queries(model, queries)):
        eligible = build_eligible_mask(query, validator.holdout)
        inputs = model, replayed.statistics, query.history, query.attributes, replayed.is_cart
        for index in [0, *rng.permutation(len(rankers))]:  # the first call warms the CPU's caches
            start = time.thread_time()
            rankers[index].rank_items(RankingQuery(*inputs), eligible, metrics.LIST_LENGTH)
            seconds[row, index] = time.thread_time() - start
    return seconds
