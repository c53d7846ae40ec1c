"""Rating predictions from the model, or from item averages when the model has no ratings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.model.data import Scale
from app.model.prediction import predict_ratings, predict_with_intervals
from app.numerics.types import Ints
from app.serving.context import UserContext
from app.serving.schemas.responses import Prediction, PredictionBasis

DECIMALS = 4


def predict_entry_ratings(context: UserContext, rows: Ints) -> Sequence[float | None]:
    """Return a rating for each row, or None for each if the store has no ratings."""
    query, scale = context.query, context.revisions.scale
    if query and query.model.trained.has_ratings:
        return _round_to_scale(predict_ratings(query, rows), scale)
    if averages := context.counts.compute_average_ratings(context.view.keys[rows]):
        return _round_to_scale(averages[0], scale)
    return [None] * len(rows)


def build_predictions(
    context: UserContext, user_id: str, item_ids: Sequence[str]
) -> list[Prediction]:
    """Return one user's predictions, with intervals and bases, in the order of `item_ids`."""
    predictions: list[Prediction] = [
        {
            "user_id": user_id,
            "item_id": item_id,
            "predicted_rating": None,
            "interval": None,
            "basis": "unknown_item",
        }
        for item_id in item_ids
    ]
    rows = context.view.get_rows_by_id(item_ids)
    known = np.flatnonzero(rows >= 0)
    _fill_predictions([predictions[index] for index in known.tolist()], context, rows[known])
    return predictions


def _fill_predictions(predictions: list[Prediction], context: UserContext, rows: Ints) -> None:
    view, scale = context.view, context.revisions.scale
    query, keys = context.query, view.keys[rows]
    if query and query.model.trained.has_ratings:
        columns = (_round_to_scale(column, scale) for column in predict_with_intervals(query, rows))
        has_history = len(context.history_rows) > 0
        interaction_counts = query.model.interaction_counts[rows].tolist()
        for prediction, key, interaction_count, rating, low, high in zip(
            predictions, keys.tolist(), interaction_counts, *columns, strict=True
        ):
            basis: PredictionBasis
            if interaction_count:
                basis = "user_and_item" if has_history else "item_only"
            elif view.catalogue.has_attributes(key):
                basis = "user_and_attributes" if has_history else "attributes_only"
            else:
                basis = "user_only" if has_history else "overall_average"
            prediction["predicted_rating"] = rating
            prediction["interval"] = {"low": low, "high": high}
            prediction["basis"] = basis
    elif averages := context.counts.compute_average_ratings(keys):
        ratings, rating_counts = _round_to_scale(averages[0], scale), averages[1]
        for prediction, rating, count in zip(predictions, ratings, rating_counts, strict=True):
            prediction["predicted_rating"] = rating
            prediction["basis"] = "item_average" if count else "overall_average"
    else:
        for prediction in predictions:
            prediction["basis"] = "no_ratings"


def _round_to_scale(ratings: NDArray[np.floating], scale: Scale) -> list[float]:
    """Round to `DECIMALS` digits, then clip to the scale."""
    (low, high), factor = scale, 10**DECIMALS
    rounded = [round(rating * factor) / factor for rating in ratings.tolist()]
    return [low if rating < low else high if rating > high else rating for rating in rounded]
