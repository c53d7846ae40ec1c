"""What an incremental run takes from the serving model, in place of tuning and validation."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from app.model.coupling import ItemCoupling
from app.model.coupling.item_content import ItemContent
from app.model.features import FeatureSchema
from app.model.interaction_log import InteractionLog
from app.model.model import Model
from app.model.rating.head import FittedRatingHead
from app.numerics.partitioned.matrix import PartitionedMatrix
from app.numerics.types import Floats, Ints, Mask
from app.training.fitting.item_relations import EaseMultipliers
from app.training.fitting.rating_factors import RatingFactorFit
from app.training.training_data import TrainingData
from app.training.validation.report import ReportDict

MAX_CHANGED_SHARE = 0.05  # of the data, since the last full run
# An item's stored rating vector is as inexact as one sweep's estimate once this share has changed.
BREAK_EVEN_SHARE = 0.1


class PreviousRun(NamedTuple):
    model: Model
    report: ReportDict
    changed_share: float  # from the last full run up to this previous one
    time: int  # when it read its data, in microseconds
    coupling: ItemCoupling | None  # the model's, unless the catalogue has changed since


@dataclass(frozen=True)
class IncrementalUpdate:
    """The difference between a previous run's data and the current data."""

    previous: Model
    previous_rows: Ints  # [item_count]; -1 for an item that `previous` does not have
    item_shares: Floats  # [item_count]: the share of each item's interactions that has changed
    changed_share: float  # of all interactions, since the last full run
    ease_multipliers: EaseMultipliers

    @classmethod
    def from_previous_run(cls, run: PreviousRun, data: TrainingData) -> Self | None:
        """Return None if `data` has changed enough to need a full run."""
        model, counts = run.model, data.count_item_interactions()
        is_known = np.isin(data.item_keys, model.item_keys)
        rows = np.where(is_known, model.item_keys.searchsorted(data.item_keys), -1)
        previous_counts = model.interaction_counts[rows] * is_known
        # Counting by time also finds changed ratings, and new events that replace expired ones.
        older = data.exclude_holdout(partial(_mark_later, run.time)).count_item_interactions()
        changes = counts - older + abs(older - previous_counts)
        deleted_count = model.interaction_counts.sum() - previous_counts.sum()
        share = run.changed_share + (changes.sum() + deleted_count) / max(counts.sum(), 1)
        if share > MAX_CHANGED_SHARE or not _is_compatible(model, data):
            return None
        item_shares = (changes / np.maximum(counts, 1)).clip(max=1).astype(np.float32)
        multipliers = cast(EaseMultipliers, run.report.get("ease_regularization", {}))
        return cls(model, rows, item_shares, float(share), multipliers)

    def fit_rating_head(
        self, data: TrainingData, ratings: PartitionedMatrix, content: ItemContent, coupling: float
    ) -> FittedRatingHead:
        """Move each item's vector towards one sweep's estimate, as far as its data has changed.

        The vector of an unchanged item stays as it is, so repeated updates do not drift.
        """
        head = self.previous.heads.rating
        stored = self.previous.vectors[:, : head.column_count]
        columns = np.vstack([stored, stored.mean(axis=0)])[self.previous_rows[data.warm_rows]]
        fit = RatingFactorFit(ratings, content, coupling, data.seed, data.user_features, head.rank)
        estimates = fit.resume_fit(
            FittedRatingHead(head, columns, self.previous.heads.rating_prior)
        )
        shares = self.item_shares[data.warm_rows, None]
        steps = shares * (1 + BREAK_EVEN_SHARE) / (shares + BREAK_EVEN_SHARE)
        columns += steps * (estimates - columns)
        return FittedRatingHead(head, columns, fit.fit_cold_prior(data.seed))

    def copy_validated_parameters(self, model: Model) -> Model:
        """Return `model` with every parameter that a full run learns from held-out data."""
        previous, blend_weights = self.previous, self.previous.similarities.blend_weights
        return replace(
            model,
            score_weights=previous.score_weights,
            calibration=previous.calibration,
            similarities=model.similarities._replace(blend_weights=blend_weights),
            probability_weights=previous.probability_weights,
            trending_days=previous.trending_days,
            click_model=replace(
                previous.click_model,
                origin_hours=model.click_model.origin_hours,
                targeting_exposure=model.click_model.targeting_exposure,
            ),
        )


def _is_compatible(model: Model, data: TrainingData) -> bool:
    """Return whether `model` has the rating scale and the attributes that `data` would give it."""

    def list_fields(*schemas: FeatureSchema) -> list[list[tuple[str, str]]]:
        return [[(field.name, field.kind) for field in schema.fields] for schema in schemas]

    return model.preference_config.scale == data.preference_config.scale and (
        list_fields(model.coupling.features.schema, model.user_schema)
        == list_fields(data.coupling.features.schema, data.user_schema)
    )


def _mark_later(time: int, log: InteractionLog) -> Mask:
    return log.histories.times > time
