"""The fit pipeline: tune on a validation split, fit on all the data, then calibrate and report."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace

import numpy as np

from app.model.coupling.item_content import ItemContent
from app.model.data import Dataset
from app.model.model import Model
from app.model.rating.head import ITEM_BIAS, FittedRatingHead
from app.model.serialization.model_arrays import serialize_model
from app.numerics.workers import Workers
from app.splitting.holdout import Holdout
from app.training.assembly import assemble_model, fit_item_statistics
from app.training.clicks.fit import ClickTrainingData, fit_click_model
from app.training.clicks.sample import ImpressionSample
from app.training.fitting.implicit_factors import FittedFactors, ImplicitFactorFit
from app.training.fitting.item_relations import EaseMultipliers
from app.training.fitting.rating_factors import RatingFactorFit
from app.training.hyperparameters import RATING_COUPLING_RANGE, Hyperparameters
from app.training.incremental import IncrementalUpdate, PreviousRun
from app.training.training_data import TrainingData
from app.training.tuning import build_tuning_targets, tune_factor_settings, tune_rating_sweeps
from app.training.validation.report import ReportDict, ReportSection
from app.training.validation.validator import choose_holdout, validate_model

FACTOR_SWEEP_COUNT = 7

# Receives the name of the current stage, and the fraction of the run that is complete.
type ProgressCallback = Callable[[str, float], None]


@dataclass(frozen=True)
class FitResult:
    model: Model
    report: ReportDict
    hyperparameters: dict[str, float]  # where the next run's search starts
    rejection_reason: str | None  # why the model must not be published


def fit_model(
    dataset: Dataset,
    *,
    workers: Workers,
    stored_hyperparameters: Mapping[str, object] | None = None,
    previous: PreviousRun | None = None,
    seed: int = 0,
    report_progress: ProgressCallback = lambda stage, fraction: None,
) -> FitResult:
    """Fit and validate a model. The search starts from `stored_hyperparameters`, if given.

    If the data has changed little since `previous`, the run is incremental: it keeps those
    hyperparameters, and reuses the results of that run's validation.
    """
    report_progress("coupling", 0.05)
    # Read first, because a run closes its snapshot once it has read the interactions.
    impressions = ImpressionSample.from_chunks(dataset.impressions, len(dataset.item_keys), seed)
    coupling = previous.coupling if previous else None
    data = TrainingData.from_dataset(dataset, workers, seed, coupling)
    hyperparameters = Hyperparameters.from_stored(stored_hyperparameters)
    if previous and (update := IncrementalUpdate.from_previous_run(previous, data)):
        model = _fit_incrementally(data, update, hyperparameters, report_progress, impressions)
        if _is_finite(model):
            report = previous.report | {"incremental": True, "changed_share": update.changed_share}
            return FitResult(model, report, _list_choices(hyperparameters, model), None)
    if coupling:
        data = data.refit_coupling()
    return fit_training_data(data, hyperparameters, report_progress, impressions)


def fit_training_data(
    data: TrainingData,
    hyperparameters: Hyperparameters,
    report_progress: ProgressCallback,
    impressions: ImpressionSample | None = None,
) -> FitResult:
    """Fit two models, unless `data` is too small to have a holdout.

    The validation model does not see the holdout. It provides the hyperparameters, the score
    weights, the calibration and the report of the final model, which is fitted on all the data.
    """
    content = data.build_content(data.warm_rows)
    holdout = data.run_on_sample(choose_holdout, data.warm_rows)
    validation_model = None
    if holdout.share:
        validation_model, hyperparameters = fit_validation_model(
            data, content, holdout, hyperparameters, report_progress
        )
    model, ease_multipliers = _fit_final_model(data, content, hyperparameters, report_progress)

    warm_report, cold_report, repeat_report = ReportSection(), ReportSection(), None
    discover_report, probability_check = ReportSection(), None
    if validation_model:
        report_progress("learning the score", 0.75)
        result = data.run_on_sample(validate_model, holdout, validation_model, model)
        warm_report, cold_report, repeat_report = result.warm, result.cold, result.repeats
        discover_report, probability_check = result.discover, result.probability_check
        model = replace(
            model,
            score_weights=result.weights,
            calibration=result.calibration,
            similarities=model.similarities._replace(blend_weights=result.blend),
            probability_weights=result.probability_weights,
            trending_days=result.trending_days,
        )

    scoring_model = validation_model and replace(
        validation_model, score_weights=model.score_weights
    )
    model, click_report = _add_click_model(
        model, data, impressions, report_progress, scoring_model, holdout.cutoff_time
    )

    rejection = warm_report.rejection_reason
    if repeat_report:
        rejection = rejection or repeat_report.rejection_reason
    if not _is_finite(model):
        rejection = "some of its numbers are not finite"
    report = warm_report.summary | {
        "cold": cold_report.summary,
        "repeats": repeat_report and repeat_report.summary,
        "impressions": click_report,
        "discover": discover_report.summary,
        "calibration": probability_check,
        "trending_days": model.trending_days,
        "split": "random" if holdout.cutoff_time is None else "time",
        "split_reason": holdout.reason,
        "attributes": {} if rejection else _compute_attribute_importance(model, content),
        "coupling_weight": hyperparameters.rating_coupling,
        "ease_regularization": ease_multipliers,
        "incremental": False,
        "changed_share": 0.0,
    }
    return FitResult(
        model,
        report,
        hyperparameters=_list_choices(hyperparameters, model),
        rejection_reason=rejection and f"The model was not published: {rejection}.",
    )


def fit_validation_model(
    data: TrainingData,
    content: ItemContent,
    holdout: Holdout,
    initial: Hyperparameters,
    report_progress: ProgressCallback,
) -> tuple[Model, Hyperparameters]:
    """Fit without the holdout, and return the model with the hyperparameters that did best."""
    train = data.exclude_holdout(holdout.is_held_out)
    rating_targets, ranking_targets = data.run_on_sample(
        build_tuning_targets, holdout, train.warm_rows
    )

    report_progress("tuning ratings", 0.15)
    rating_coupling, rating_sweeps = initial.rating_coupling, initial.rating_sweeps
    rating_head, ratings = _create_constant_rating_head(train), train.build_rating_matrix()
    if ratings.entry_count:
        rating_fit = tune_rating_sweeps(train, ratings, content, rating_targets, rating_coupling)
        rating_head, rating_sweeps = rating_fit.build_head(train.seed), rating_fit.sweep_count
        neighbour_weight = rating_head.cold_prior.neighbour_weights[ITEM_BIAS]
        rating_coupling = float(np.clip(neighbour_weight, *RATING_COUPLING_RANGE))

    report_progress("tuning ranking", 0.25)
    factor_fit, settings = tune_factor_settings(
        train, train.build_preference_matrix(), content, ranking_targets, initial.factor_settings
    )
    factors = factor_fit.build_head(settings, train.seed, train.user_features)
    statistics = train.run_on_sample(fit_item_statistics, {}, False)
    return (
        assemble_model(train, rating_head, ratings.items.entry_counts > 0, factors, statistics),
        Hyperparameters(rating_coupling, rating_sweeps, settings.regularization, settings.coupling),
    )


def _fit_incrementally(
    data: TrainingData,
    update: IncrementalUpdate,
    hyperparameters: Hyperparameters,
    report_progress: ProgressCallback,
    impressions: ImpressionSample,
) -> Model:
    # The rating head's attribute weights are indexed by the previous schema's columns.
    data = replace(data, user_schema=update.previous.user_schema)
    content = data.build_content(data.warm_rows)
    # EASE is serial, so the heads use the other cores meanwhile.
    with ThreadPoolExecutor(1) as pool:
        statistics = pool.submit(
            data.run_on_sample, fit_item_statistics, update.ease_multipliers, True
        )
        report_progress("fitting ratings", 0.45)
        rating_head, ratings = _create_constant_rating_head(data), data.build_rating_matrix()
        if ratings.entry_count:
            coupling = hyperparameters.rating_coupling
            rating_head = update.fit_rating_head(data, ratings, content, coupling)
        factors = _fit_factors(data, content, hyperparameters, report_progress)
        report_progress("relating items", 0.65)
    is_rated = ratings.items.entry_counts > 0
    model = assemble_model(data, rating_head, is_rated, factors, statistics.result())
    model, _ = _add_click_model(model, data, impressions, report_progress)
    return update.copy_validated_parameters(model)


def _fit_final_model(
    data: TrainingData,
    content: ItemContent,
    hyperparameters: Hyperparameters,
    report_progress: ProgressCallback,
) -> tuple[Model, EaseMultipliers]:
    rating_head, ratings = _create_constant_rating_head(data), data.build_rating_matrix()
    if ratings.entry_count:
        rating_fit = RatingFactorFit(
            ratings, content, hyperparameters.rating_coupling, data.seed, data.user_features
        )
        for sweep in range(hyperparameters.rating_sweeps):
            report_progress("fitting ratings", 0.45 + 0.1 * sweep / hyperparameters.rating_sweeps)
            rating_fit.run_sweep()
        rating_head = rating_fit.build_head(data.seed)
    factors = _fit_factors(data, content, hyperparameters, report_progress)
    report_progress("relating items", 0.65)
    statistics = data.run_on_sample(fit_item_statistics, {}, True)
    model = assemble_model(data, rating_head, ratings.items.entry_counts > 0, factors, statistics)
    return model, statistics.ease_multipliers


def _fit_factors(
    data: TrainingData,
    content: ItemContent,
    hyperparameters: Hyperparameters,
    report_progress: ProgressCallback,
) -> FittedFactors:
    report_progress("fitting ranking", 0.55)
    if not len(data.warm_rows):
        return FittedFactors.create_empty(data.user_schema.column_count)
    settings = hyperparameters.factor_settings
    fit = ImplicitFactorFit.from_svd_sketch(data.build_preference_matrix(), content, data.seed)
    fit = fit.run_sweeps(settings, FACTOR_SWEEP_COUNT)
    return fit.build_head(settings, data.seed, data.user_features)


def _add_click_model(
    model: Model,
    data: TrainingData,
    impressions: ImpressionSample | None,
    report_progress: ProgressCallback,
    scoring_model: Model | None = None,
    cutoff_time: int | None = None,
) -> tuple[Model, ReportDict | None]:
    """Return `model` with a click model if there are impressions, and that fit's report."""
    if not (impressions and impressions.impressions.is_counted.any()):
        return model, None
    report_progress("learning from impressions", 0.9)
    click_data = ClickTrainingData(
        impressions,
        data.user_keys.to_numpy(),
        int(model.interaction_counts.sum()),
        data.coupling,
        data.reconstruction,
        scoring_model,
        cutoff_time,
    )
    click_model, report = data.run_on_sample(fit_click_model, click_data)
    return replace(model, click_model=click_model), report


def _is_finite(model: Model) -> bool:
    return all(np.isfinite(array).all() for array in serialize_model(model).values())


def _list_choices(hyperparameters: Hyperparameters, model: Model) -> dict[str, float]:
    return asdict(hyperparameters) | {"rating_rank": model.heads.rating.rank}


def _create_constant_rating_head(data: TrainingData) -> FittedRatingHead:
    """Return the rating head of a model that has no ratings to learn from."""
    return FittedRatingHead.create_constant(len(data.warm_rows), data.user_schema.column_count)


def _compute_attribute_importance(model: Model, content: ItemContent) -> dict[str, float]:
    """Return each attribute's share of the explained variance, averaged over the two heads."""
    names = model.coupling.features.schema.field_names
    priors = model.heads.rating_prior, model.heads.ranking_prior
    explained = np.array(
        [prior.compute_explained_variance(content, len(names)) for prior in priors]
    )
    shares = (explained / (explained.sum(axis=1, keepdims=True) + 1e-12)).sum(axis=0)
    return dict(zip(names, (shares / (shares.sum() or 1)).tolist(), strict=True))
