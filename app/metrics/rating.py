"""Errors of predicted ratings. `actual` and `predicted` have shape `[rating_count]`."""

import numpy as np

from app.numerics.types import Floats


def compute_rating_metrics(actual: Floats, predicted: Floats) -> dict[str, float]:
    """Return RMSE and MAE, under the keys that reports use."""
    return {"rmse": compute_rmse(actual, predicted), "mae": compute_mae(actual, predicted)}


def compute_rmse(actual: Floats, predicted: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(actual - predicted), dtype=np.float64)))


def compute_mae(actual: Floats, predicted: Floats) -> float:
    return float(np.mean(np.abs(actual - predicted), dtype=np.float64))
