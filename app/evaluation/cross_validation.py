"""Tune each method on a validation split, then fit and score it on every fold."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import cast

from app.evaluation.config import FACTORIZATIONS, FOLD_METHODS, EvaluationConfig, MethodName
from app.evaluation.fold import Fold, FoldResult
from app.evaluation.methods import build_method
from app.evaluation.predictor import AttributeGraphs
from app.evaluation.results import (
    DatasetSummary,
    EvaluationReport,
    MethodResult,
    MetricSummary,
    RatingErrors,
)
from app.numerics.optimization.grid_search import Hyperparameters, search_grids
from app.numerics.workers import Workers
from app.splitting.dataset import EvaluationDataset
from app.splitting.folds import FoldSplitKind, build_folds

type ProgressCallback = Callable[[str, float], None]  # the stage, and the completed fraction


def cross_validate(
    dataset: EvaluationDataset,
    config: EvaluationConfig,
    source: str,
    workers: Workers,
    report_progress: ProgressCallback,
) -> EvaluationReport:
    """Compare the methods of `config`. `source` names the data in the report."""
    dataset, kind = dataset.select_rated_items(), cast(FoldSplitKind, config.split)
    names = _select_methods(dataset, config)
    splits = build_folds(dataset, kind, config.folds, config.seed, config.given)
    graphs = AttributeGraphs(dataset.attributes, workers)

    # Tuning fits each method several times, and takes about half of the total time.
    validation, tuned = Fold(dataset, splits.validation, graphs, config), {}
    for index, name in enumerate(names):
        report_progress(f"Tuning {name}", index / len(names) / 2)
        tuned[name] = _tune_method(name, validation, config)

    # The key is the method, and the index of its settings in `tuned`.
    fold_results: dict[tuple[MethodName, int], list[FoldResult]] = defaultdict(list)
    for fold_index, split in enumerate(splits.folds):
        fold = Fold(dataset, split, graphs, config)
        for index, name in enumerate(names):
            fraction = (fold_index + index / len(names)) / config.folds
            report_progress(f"Fold {fold_index + 1}: {name}", (1 + fraction) / 2)
            for variant, result in enumerate(_score_method(name, tuned[name], fold, config)):
                fold_results[name, variant].append(result)

    results = [
        _summarize_folds(name, tuned[name][variant], folds)
        for (name, variant), folds in fold_results.items()
    ]
    notes = dict.fromkeys(result.note for folds in fold_results.values() for result in folds)
    return EvaluationReport(
        data=DatasetSummary.from_dataset(dataset, source),
        plan=config,
        results=results,
        notes=[note for note in notes if note],
    )


def _select_methods(dataset: EvaluationDataset, config: EvaluationConfig) -> Sequence[MethodName]:
    names = config.select_methods(FOLD_METHODS, "needs --split last, replay, cart or cold")
    if dataset.has_ratings:
        return names
    reason = "needs ratings, and the data holds only events"
    return config.select_methods(("popular", "served"), reason)


def _tune_method(
    name: MethodName, validation: Fold, config: EvaluationConfig
) -> list[Hyperparameters]:
    """Return the best settings: for a factorization, one for each of `config.dims`.

    The search for each dimension starts from the result of the previous one.
    """
    method = build_method(name, validation, config)
    tuned: list[Hyperparameters] = []

    def search_settings(fixed: Hyperparameters) -> Hyperparameters:
        def compute_error(settings: Hyperparameters) -> float:
            return validation.compute_rmse(method.fit({**settings, **fixed}))

        return {**search_grids(method.grids, compute_error, tuned[-1] if tuned else None), **fixed}

    for fixed in [{"dims": dims} for dims in config.dims] if name in FACTORIZATIONS else [{}]:
        tuned.append(search_settings(fixed))
    return tuned


def _score_method(
    name: MethodName, variants: list[Hyperparameters], fold: Fold, config: EvaluationConfig
) -> Iterator[FoldResult]:
    start_time = time.perf_counter()
    method = build_method(name, fold, config)
    setup_seconds = time.perf_counter() - start_time
    for settings in variants:
        start_time = time.perf_counter()
        with closing(method.fit(settings)) as predictor:
            fit_seconds = setup_seconds + time.perf_counter() - start_time
            result = fold.score_predictor(predictor)
        result.metrics["fit_seconds"] = fit_seconds
        yield result


def _summarize_folds(
    name: MethodName, settings: Hyperparameters, folds: list[FoldResult]
) -> MethodResult:
    metrics, by_item_ratings, by_basis, _ = zip(*folds, strict=True)
    return MethodResult(
        method=name,
        dims=int(settings["dims"]) if "dims" in settings else None,
        settings={key: value for key, value in settings.items() if key != "dims"},
        measures=_merge_by_key(metrics, MetricSummary.from_folds),
        by_item_ratings=_merge_by_key(by_item_ratings, RatingErrors.from_parts),
        by_basis=_merge_by_key(by_basis, RatingErrors.from_parts),
    )


def _merge_by_key[T, R](
    mappings: Iterable[Mapping[str, T]], merge: Callable[[list[T]], R]
) -> dict[str, R]:
    groups = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            groups[key].append(value)
    return {key: merge(values) for key, values in groups.items()}
