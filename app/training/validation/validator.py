"""Learn the final model's weights and calibration from a model fitted without the holdout."""

import ctypes
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from app.baselines.biases import BiasBaseline
from app.model.daily_counts import mark_daily_firsts
from app.model.history import is_positive
from app.model.live_model import LiveModel
from app.model.model import Calibration, Model
from app.model.parameters.score_weights import ScoreWeights
from app.numerics.types import Floats, Ints
from app.splitting.holdout import Holdout
from app.training.fitting.ranking_weights import shrink_cold_item_weights
from app.training.fitting.similarity_blend import fit_similarity_blend
from app.training.user_sample import UserSample
from app.training.validation.ranking import RankingValidator
from app.training.validation.ratings import HoldoutPredictions, split_ratings
from app.training.validation.report import ReportDict, ReportSection


class ValidationResult(NamedTuple):
    weights: ScoreWeights
    calibration: Calibration
    blend: Floats  # weights of the item similarity measures
    warm: ReportSection
    cold: ReportSection
    repeats: ReportSection | None  # lists with `include_rated`, if users often consume items again
    discover: ReportSection  # lists without any item of the history
    probability_weights: Floats | None
    probability_check: ReportDict | None
    trending_days: float | None


def choose_holdout(sample: UserSample, warm_rows: Ints) -> Holdout:
    return Holdout.from_log(
        sample.log, sample.preference_config, sample.item_count, warm_rows, sample.seed
    )


def validate_model(
    sample: UserSample, holdout: Holdout, validation_model: Model, final_model: Model
) -> ValidationResult:
    """`validation_model` was fitted without the holdout, and `final_model` on all the data."""
    _release_free_memory()
    log, scale, model = sample.log, sample.preference_config.scale, LiveModel(validation_model)
    is_cold, is_target = holdout.is_cold[log.histories.items], holdout.is_target(log)
    cold_item_count = int(holdout.is_cold.sum())
    ranking = RankingValidator(model, sample, holdout)
    report_weights, final_weights = (
        shrink_cold_item_weights(weights, cold_item_count)
        for weights in ranking.fit_score_weights()
    )
    is_warm_positive = is_positive(log.interactions, scale) & ~is_cold & mark_daily_firsts(log)
    blend = fit_similarity_blend(
        model, log.filter_interactions(is_warm_positive), is_target[is_warm_positive], sample.seed
    )

    # Each of these replays the held-out period on its own, so they can run in parallel.
    recommend_lists = partial(ranking.recommend_lists, report_weights)
    replays: dict[str, Callable[[], Any]] = {
        "probabilities": partial(ranking.fit_probabilities, final_weights),
        "warm": partial(recommend_lists, "next"),
        "weights": partial(
            ranking.fit_cold_exposure, replace(final_model, score_weights=final_weights)
        ),
        "cold": partial(recommend_lists, "cold"),
    }
    if not sample.browsing_consumes:  # otherwise default lists exclude the whole history too
        replays["discover"] = partial(recommend_lists, "next", "all")
    if ranking.has_repeats:
        replays["repeats"] = partial(recommend_lists, "next", "none")
    trending_days = ranking.trending_days  # cached here, or each thread would compute it
    results = dict(zip(replays, sample.workers.map(operator.call, replays.values()), strict=True))

    warm, cold = ReportSection(int((is_target & ~is_cold).sum())), ReportSection(int(is_cold.sum()))
    warm_item_count, repeats = int((~holdout.is_cold).sum()), None
    discover = ReportSection(warm.held_out_count)
    warm.add_lists(results["warm"], warm_item_count)
    discover.add_lists(results.get("discover", results["warm"]), warm_item_count)
    cold.add_lists(results["cold"], cold_item_count)
    if "repeats" in results:
        repeats = ReportSection(warm.held_out_count)
        repeats.add_lists(results["repeats"], warm_item_count)

    calibration = validation_model.calibration
    train_log, held_out = split_ratings(sample, holdout)
    if validation_model.has_ratings and held_out:
        predictions = HoldoutPredictions.from_model(model, train_log, held_out)
        calibration = predictions.fit_calibration(len(calibration.shrinkage))
        train_ratings = train_log.interactions[~np.isnan(train_log.histories.ratings)]
        baseline = BiasBaseline.fit(
            train_ratings or held_out, len(train_log.users), model.item_count
        )
        for section in (warm, cold):
            section.add_ratings(predictions, section is cold, calibration, baseline, scale)

    probability_weights, probability_check = results["probabilities"]
    return ValidationResult(
        results["weights"],
        calibration,
        blend,
        warm,
        cold,
        repeats,
        discover,
        probability_weights,
        probability_check,
        trending_days,
    )


def _release_free_memory() -> None:
    """glibc keeps the heap that the fits have freed, but cannot use it for the large examples."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
