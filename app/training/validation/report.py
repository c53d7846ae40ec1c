"""A run's validation metrics beside the baselines', and the decision to reject its model."""

from dataclasses import dataclass, field

import numpy as np

from app import metrics
from app.baselines.biases import BiasBaseline
from app.model.data import Scale
from app.model.model import Calibration
from app.numerics.types import Floats, Ints
from app.splitting.user_cap import compute_cap_factors
from app.training.validation.ranking import ReportedLists
from app.training.validation.ratings import HoldoutPredictions

# A model is rejected only if it is worse than a baseline by these ratios, and significantly so.
MAX_RMSE_RATIO, MIN_NDCG_RATIO, MIN_T_STATISTIC = 1.03, 0.8, 3.0
RMSE_TOLERANCE = 1e-3
METHODS = ("model", "biases", "popularity", "trending", "frequency", "sequential_rules")

type ReportDict = dict[str, object]  # serializable as JSON


@dataclass
class ReportSection:
    """The metrics of the warm or the cold items, or of lists with another exclusion rule."""

    held_out_count: int = 0
    by_method: dict[str, dict[str, float]] = field(
        default_factory=lambda: {method: {} for method in METHODS}
    )
    rejection_reason: str | None = None

    @property
    def summary(self) -> ReportDict:
        return {"held_out": self.held_out_count, **self.by_method}

    def add_lists(self, lists: ReportedLists, item_count: int) -> None:
        """Record the ranking metrics, and reject a model that is much worse than popularity."""
        if not (queries := lists.queries):
            return
        relevant_items = [query.relevant_items for query in queries]
        gains = [query.gains for query in queries]
        users = np.array([query.user for query in queries])
        weights = np.array([query.weight for query in queries])
        weights *= compute_cap_factors(users, weights)
        weights /= weights.sum()
        ndcg_terms = {}
        for method, rows in lists.by_method.items():
            ndcg_terms[method] = weights * metrics.compute_ndcg_per_list(
                rows, relevant_items, gains
            )
            self.by_method[method] |= {
                "ndcg": float(ndcg_terms[method].sum()),
                "recall": float(weights @ metrics.compute_recall_per_list(rows, relevant_items)),
                "coverage": metrics.compute_coverage(rows, item_count),
            }
        if "popularity" not in ndcg_terms:
            return
        model, baseline = ndcg_terms["model"], ndcg_terms["popularity"]
        is_worse = model.sum() < MIN_NDCG_RATIO * baseline.sum()
        if is_worse and _is_significantly_greater(baseline, model, users):
            self.rejection_reason = (
                f"its held-out NDCG is {model.sum():.3f}, and popularity's {baseline.sum():.3f}"
            )

    def add_ratings(
        self,
        predictions: HoldoutPredictions,
        is_cold: bool,
        calibration: Calibration,
        baseline: BiasBaseline,
        scale: Scale,
    ) -> None:
        """Record the rating metrics, and reject a model that is worse than `baseline`."""
        in_section = predictions.is_cold == is_cold
        if not (held_out := predictions.held_out[in_section]):
            return
        actual = held_out.ratings
        predicted = predictions.predict_ratings(calibration.shrinkage)[in_section].clip(*scale)
        baseline_predicted = baseline.predict(held_out.users, held_out.items).clip(*scale)
        self.by_method["model"] |= metrics.compute_rating_metrics(actual, predicted)
        self.by_method["biases"] |= metrics.compute_rating_metrics(actual, baseline_predicted)

        half_width = calibration.cold_half_width if is_cold else calibration.warm_half_width
        margins = predictions.standard_deviations[in_section] * half_width
        is_covered = abs(actual - predicted) <= margins
        self.by_method["model"]["interval_coverage"] = float(np.mean(is_covered))

        rmse, baseline_rmse = self.by_method["model"]["rmse"], self.by_method["biases"]["rmse"]
        is_worse = rmse > MAX_RMSE_RATIO * baseline_rmse + RMSE_TOLERANCE
        squared_errors = (actual - predicted) ** 2, (actual - baseline_predicted) ** 2
        if is_worse and _is_significantly_greater(*squared_errors, held_out.users):
            self.rejection_reason = (
                f"its held-out RMSE is {rmse:.3f}, and that of plain biases {baseline_rmse:.3f}"
            )


def _is_significantly_greater(first: Floats, second: Floats, users: Ints) -> bool:
    """Test the sums by user, because the values of one user are not independent."""
    indices = np.unique(users, return_inverse=True)[1]
    sums = np.bincount(indices, first), np.bincount(indices, second)
    return metrics.compute_paired_t_statistic(*sums) > MIN_T_STATISTIC
