"""Assembling a `Model` from fitted heads and item-to-item relations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.model.daily_counts import deduplicate_log
from app.model.model import Heads, Model
from app.model.parameters.item_similarities import (
    EMPTY_NEIGHBOURS,
    ItemNeighbours,
    ItemSimilarities,
    build_default_blend,
    compute_interaction_neighbours,
    compute_rating_neighbours,
)
from app.model.ranking.scorer import build_default_weights, list_signal_columns
from app.model.rating.head import FittedRatingHead
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Mask
from app.training.fitting.implicit_factors import FittedFactors
from app.training.fitting.item_relations import EaseMultipliers, fit_relations
from app.training.fitting.sessions import compute_repeat_statistics
from app.training.training_data import TrainingData
from app.training.user_sample import UserSample
from app.training.validation.ratings import build_default_calibration


class ItemStatistics(NamedTuple):
    """The parts of a model that depend on neither head."""

    relations: dict[str, CsrMatrix]
    ease_multipliers: EaseMultipliers
    by_interactions: ItemNeighbours
    by_ratings: ItemNeighbours
    repeats: Floats


def fit_item_statistics(
    sample: UserSample, ease_multipliers: EaseMultipliers, is_final: bool
) -> ItemStatistics:
    """Only the final model has neighbours by ratings, which validation does not need."""
    log, config = deduplicate_log(sample.log), sample.preference_config
    shared = sample.item_count, sample.workers, sample.seed
    return ItemStatistics(
        *fit_relations(log, config, *shared, ease_multipliers),
        compute_interaction_neighbours(sample.build_positive_matrix(), *shared),
        compute_rating_neighbours(sample.log.ratings, *shared) if is_final else EMPTY_NEIGHBOURS,
        compute_repeat_statistics(log, config, sample.item_count),
    )


def assemble_model(
    data: TrainingData,
    rating_head: FittedRatingHead,
    is_rated: Mask,
    factors: FittedFactors,
    statistics: ItemStatistics,
) -> Model:
    """Return a model with default score weights and calibration, which validation replaces.

    `is_rated` `[warm_item_count]` marks the items that `rating_head` was fitted on. Wherever a head
    has no data for an item, the item's columns are predicted from its attributes.
    """
    item_count, ranking_offset = len(data.item_keys), rating_head.head.column_count
    interaction_counts = data.count_item_interactions()
    heads = Heads(
        rating_head.head,
        rating_head.cold_prior,
        factors.head._replace(column_offset=ranking_offset),
        factors.cold_prior,
    )
    vectors = heads.embed_cold_items(data.build_content(np.arange(item_count)))
    omitted_counts = data.count_omitted_guests()
    is_fitted = (interaction_counts > omitted_counts)[data.warm_rows]
    vectors[data.warm_rows[is_rated], :ranking_offset] = rating_head.columns[is_rated]
    vectors[data.warm_rows[is_fitted], ranking_offset:] = factors.columns[is_fitted]
    vectors[:, -1] += omitted_counts  # the audience

    is_cold_entry = interaction_counts[data.reconstruction.get_entry_rows()] == 0
    field_weights = data.coupling.field_weights
    model = Model(
        item_keys=data.item_keys,
        interaction_counts=interaction_counts,
        preference_config=data.preference_config,
        has_ratings=bool(is_rated.any()),
        coupling=data.coupling,
        fitted_rows=data.warm_rows,
        pool=data.candidate_pool,
        reconstruction=data.reconstruction.filter_entries(is_cold_entry),
        user_schema=data.user_schema,
        user_prior=factors.user_prior,
        heads=heads,
        vectors=vectors,
        relations=statistics.relations,
        similarities=ItemSimilarities(
            statistics.by_interactions, statistics.by_ratings, build_default_blend(field_weights)
        ),
        repeat_statistics=statistics.repeats,
        score_weights=build_default_weights([]),
        calibration=build_default_calibration(len(field_weights)),
    )
    return replace(model, score_weights=build_default_weights(list_signal_columns(model)))
