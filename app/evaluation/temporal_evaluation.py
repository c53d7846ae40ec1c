"""Compare methods on a temporal split. Baselines are tuned on the same split of its train data."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import cast

import numpy as np

from app import metrics
from app.baselines import ranking
from app.baselines.sequential_rules import build_sequential_rules
from app.baselines.split_data import SplitData
from app.evaluation.config import EvaluationConfig, MethodName
from app.evaluation.cross_validation import ProgressCallback
from app.evaluation.results import DatasetSummary, EvaluationReport, MethodResult, MetricSummary
from app.evaluation.served_model import ServedModel
from app.numerics.optimization.grid_search import Hyperparameters, search_grids
from app.numerics.types import Floats, Ints
from app.numerics.workers import Workers
from app.splitting.dataset import EvaluationDataset
from app.splitting.errors import EvaluationError
from app.splitting.temporal import TemporalSplit, TemporalSplitKind, build_temporal_split

MAX_VALIDATION_QUERIES = 1000
BASELINE_BUILDERS: dict[MethodName, Callable[[SplitData], ranking.TunableBaseline]] = {
    "popular": ranking.build_popular,
    "trending": ranking.build_trending,
    "sequential-rules": build_sequential_rules,
    "frequency": ranking.build_frequency,
    "item-knn": ranking.build_item_knn,
    "ease": ranking.build_ease,
    "tfidf": ranking.build_tfidf,
    "tifu-knn": ranking.build_tifu_knn,
}


def evaluate_temporal_split(
    dataset: EvaluationDataset,
    config: EvaluationConfig,
    source: str,
    workers: Workers,
    report_progress: ProgressCallback,
) -> EvaluationReport:
    """Compare the methods of `config`. `source` names the data in the report."""
    kind = cast(TemporalSplitKind, config.split)
    test = build_temporal_split(dataset, kind, config.seed, config.lists)
    names, validation = _select_methods(test, config), None
    with suppress(EvaluationError):  # with too little data, baselines keep their default settings
        validation = build_temporal_split(test.train, kind, config.seed + 1, MAX_VALIDATION_QUERIES)
    results, notes = [], []
    for index, name in enumerate(names):
        report_progress(f"Scoring {name}", index / len(names))
        start_time, settings = time.perf_counter(), {}
        if name == "served":
            with closing(ServedModel(test.train, config.seed, cold_items=test.cold_items)) as model:
                fit_seconds = time.perf_counter() - start_time
                lists = list(model.replay_split(test))
            if model.note:
                notes.append(model.note)
        else:
            data = SplitData(test, workers)
            settings = dict(_tune_baseline(name, data, validation))
            scorer = BASELINE_BUILDERS[name](data).fit(settings)
            fit_seconds = time.perf_counter() - start_time
            lists = data.recommend_lists(scorer)
        measures = measure_lists(test, lists)
        measures["fit_seconds"] = MetricSummary.from_folds([fit_seconds])
        results.append(MethodResult(method=name, dims=None, settings=settings, measures=measures))
    summary = DatasetSummary.from_dataset(dataset, source)
    summary.lists, summary.repeats = len(test.queries), test.allows_repeats
    return EvaluationReport(data=summary, plan=config, results=results, notes=notes)


def measure_lists(split: TemporalSplit, lists: Sequence[Ints]) -> dict[str, MetricSummary]:
    """Score one list per query. A user's lists are correlated, so errors are clustered by user."""
    relevant_items = [query.relevant_items for query in split.queries]
    users = np.array([query.user for query in split.queries])

    def summarize_values(values: Floats) -> MetricSummary:
        summary = MetricSummary.from_folds([float(values.mean())])
        summary.standard_error = metrics.compute_clustered_standard_error(values, users)
        return summary

    coverage = metrics.compute_coverage(lists, int(split.candidates.sum()))
    return {
        "ndcg": summarize_values(metrics.compute_ndcg_per_list(lists, relevant_items)),
        "recall": summarize_values(metrics.compute_recall_per_list(lists, relevant_items)),
        "coverage": MetricSummary.from_folds([coverage]),
    }


def _select_methods(split: TemporalSplit, config: EvaluationConfig) -> Sequence[MethodName]:
    if len(split.cold_items):
        return config.select_methods(("tfidf", "served"), "cannot rank items that have no history")
    supported: list[MethodName] = [*BASELINE_BUILDERS, "served"]
    names = config.select_methods(supported, f"is not offered with --split {config.split}")
    if split.allows_repeats:
        return names
    supported.remove("frequency")
    return config.select_methods(supported, "lists only repeats, and this split has none")


def _tune_baseline(
    name: MethodName, test_data: SplitData, validation: TemporalSplit | None
) -> Hyperparameters:
    """Maximize NDCG on `validation`. Without one, return the middle of each grid."""
    if validation is None:
        return search_grids(BASELINE_BUILDERS[name](test_data).grids, lambda _: 1)
    data = SplitData(validation, test_data.workers)
    baseline = BASELINE_BUILDERS[name](data)
    relevant_items = [query.relevant_items for query in validation.queries]

    def compute_error(settings: Hyperparameters) -> float:
        lists = data.recommend_lists(baseline.fit(settings))
        return 1 - metrics.compute_ndcg(lists, relevant_items)

    return search_grids(baseline.grids, compute_error)
