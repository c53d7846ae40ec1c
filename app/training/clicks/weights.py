"""The click model's weights, by Poisson regression on the replayed impressions.

Expected clicks depend on the position, age and fatigue terms, and those terms are only unbiased
given the items' click ratios. The two are therefore estimated in alternation.
"""

from dataclasses import replace

import numpy as np

from app.model.clicks import features
from app.model.data import HOUR
from app.model.parameters import click_model
from app.model.parameters.click_model import AGE_KNOTS, POSITION_KNOTS, ClickModel
from app.numerics.types import Floats, Ints
from app.splitting.user_cap import compute_cap_factors
from app.training.clicks.regression import WeightPrior, build_prior, concatenate_priors, fit_poisson
from app.training.clicks.replay import ImpressionReplay

ROUND_COUNT = 4
MAX_UNCLICKED_ROWS = 200_000
REPEAT_PRIOR_COUNT = 20  # impressions' worth of the default term, for each number of repeats

# The bounds keep a list responsive even if the logged impressions show no effect: an ignored item
# always loses some score, and a clicked one always gains some.
_POSITION_PRIOR = build_prior(click_model.DEFAULT_POSITION_WEIGHTS, 0.3, upper_bound=0.0)
_AGE_PRIOR = build_prior(click_model.DEFAULT_AGE_WEIGHTS, [0.2, 0.3, *[1.5] * 6], upper_bound=0.0)
_FATIGUE_PRIOR = build_prior(
    click_model.DEFAULT_FATIGUE_WEIGHTS, 0.3, upper_bound=[-0.3, 0.0, 0.0, -0.05]
)
_ITEM_PRIOR = build_prior(click_model.DEFAULT_ITEM_WEIGHTS, 0.3, [0.2, 0.0, -1.0, 0.0], 1.5)
_USER_PRIOR = build_prior([0.5], 0.5, 0.0, 1.5)


def fit_click_weights(
    replay: ImpressionReplay, origin_hours: Floats, field_count: int, seed: int
) -> tuple[ClickModel, Floats]:
    """Return the model, and its terms for each impression.

    The terms are `[impression_count, 5]`: position, age, fatigue, item and attributes.
    """
    items, times, positions, repeats, _, _ = replay.impressions
    ages = features.compute_ages(times / HOUR, origin_hours[items])
    static_blocks = [
        features.compute_segment_columns(
            features.fill_unknown_positions(positions), POSITION_KNOTS
        ),
        features.compute_segment_columns(ages, AGE_KNOTS),
        replay.fatigue_columns,
    ]
    rows, row_weights = _sample_rows(replay, seed)
    model = ClickModel(origin_hours=origin_hours)
    for _ in range(ROUND_COUNT):
        blocks = [*static_blocks, *_compute_count_columns(replay, model, ages)]
        priors = _build_priors(replay)
        columns = np.column_stack([*(block[rows] for block in blocks), np.ones(len(rows))])
        prior = concatenate_priors(*priors)
        fitted = fit_poisson(columns, replay.clicks[rows], row_weights, prior)
        weights = np.split(fitted, np.cumsum([block.shape[1] for block in blocks]))
        terms = np.column_stack([*map(np.matmul, blocks[:-1], weights[:-2], strict=True)])
        attribute_weights = np.zeros(field_count)
        attribute_weights[[field.field_index for field in replay.fields]] = weights[4]
        model = replace(
            model,
            position_weights=weights[0],
            age_weights=weights[1],
            mean_age_term=float(terms[:, 1].mean()),
            fatigue_weights=weights[2],
            repeat_terms=_average_by_repeats(terms[:, 2], repeats),
            item_weights=weights[3],
            attribute_weights=attribute_weights,
            user_weight=float(weights[5][0]),
        )
    exposure = features.compute_exposure(model, positions, repeats, ages)
    targeting = np.bincount(items, exposure * np.expm1(terms[:, 4]), len(origin_hours))
    return replace(model, targeting_exposure=np.maximum(targeting, 0)), terms


def _compute_count_columns(
    replay: ImpressionReplay, model: ClickModel, ages: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the item, attribute and user columns, with the expected clicks that `model` gives."""
    _, _, positions, repeats, _, _ = replay.impressions
    exposure = features.compute_exposure(model, positions, repeats, ages)
    expected = exposure * features.estimate_click_rate(replay.clicks.sum(), float(exposure.sum()))
    item_columns = replay.compute_item_columns(expected)
    # A user's expected clicks allow for the item's ratio, and for their own exact fatigue.
    fatigue_terms = replay.fatigue_columns @ model.fatigue_weights
    expected *= np.exp(item_columns[:, 0] + fatigue_terms - model.repeat_terms[repeats])
    click_sums, expected_sums = map(replay.by_user.compute_sums, (replay.clicks, expected))
    user_ratios = features.compute_log_ratios(
        click_sums, expected_sums, click_model.USER_PRIOR_COUNT
    )
    expected *= np.exp(model.user_weight * user_ratios)
    return item_columns, replay.compute_attribute_columns(expected), user_ratios[:, None]


def _build_priors(replay: ImpressionReplay) -> list[WeightPrior]:
    """Return a prior for each block of columns, and one for the intercept."""
    mean = click_model.DEFAULT_ATTRIBUTE_WEIGHT / max(len(replay.fields), 1)
    attribute_prior = build_prior([mean] * len(replay.fields), 0.5, 0.0, 2.0)
    click_rate = features.estimate_click_rate(replay.clicks.sum(), len(replay.clicks))
    intercept_prior = build_prior([np.log(click_rate)], 5.0)
    shared_priors = _POSITION_PRIOR, _AGE_PRIOR, _FATIGUE_PRIOR, _ITEM_PRIOR
    return [*shared_priors, attribute_prior, _USER_PRIOR, intercept_prior]


def _sample_rows(replay: ImpressionReplay, seed: int) -> tuple[Ints, Floats]:
    """Return every clicked impression and a sample of the others, with their weights."""
    is_clicked = replay.impressions.is_clicked
    shares = np.where(is_clicked, 1, min(MAX_UNCLICKED_ROWS / max(int((~is_clicked).sum()), 1), 1))
    rows = np.flatnonzero(np.random.default_rng([seed, 6]).random(len(shares)) < shares)
    return rows, (compute_cap_factors(replay.users) / shares)[rows]


def _average_by_repeats(fatigue_terms: Floats, repeats: Ints) -> Floats:
    defaults = np.exp(click_model.DEFAULT_REPEAT_TERMS)
    totals = np.bincount(repeats, np.exp(fatigue_terms), len(defaults))
    counts = np.bincount(repeats, minlength=len(defaults))
    terms: Floats = np.log((totals + REPEAT_PRIOR_COUNT * defaults) / (counts + REPEAT_PRIOR_COUNT))
    return terms
