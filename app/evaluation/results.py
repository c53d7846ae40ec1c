"""An evaluation's results. `--json` writes an `EvaluationReport`, so field names are public."""

import statistics
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from app.evaluation.config import EvaluationConfig, MethodName
from app.splitting.dataset import EvaluationDataset

METRIC_LABELS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "ndcg": "NDCG@10",
    "recall": "Recall@10",
    "coverage": "Coverage",
    "fit_seconds": "Fit (s)",
}


class MetricSummary(BaseModel):
    mean: float
    sd: float  # the sample standard deviation over the folds
    folds: list[float]
    standard_error: float | None = None  # clustered by user; only for a temporal split

    @classmethod
    def from_folds(cls, values: list[float]) -> Self:
        sd = statistics.stdev(values) if len(values) > 1 else 0
        return cls(mean=statistics.fmean(values), sd=sd, folds=values)


class RatingErrors(BaseModel):
    """The errors on a subset of the test ratings."""

    ratings: int
    mae: float
    rmse: float

    @classmethod
    def from_parts(cls, parts: Sequence[RatingErrors]) -> Self:
        """Pool the errors of disjoint subsets."""
        counts = [part.ratings for part in parts]
        mae = statistics.fmean([part.mae for part in parts], counts)
        mean_squared_error = statistics.fmean([part.rmse**2 for part in parts], counts)
        return cls(ratings=sum(counts), mae=mae, rmse=mean_squared_error**0.5)


class MethodResult(BaseModel):
    method: MethodName
    dims: int | None
    settings: dict[str, float]
    measures: dict[str, MetricSummary]  # only the metrics that the method and the data support
    by_item_ratings: dict[str, RatingErrors] = {}
    by_basis: dict[str, RatingErrors] = {}

    @property
    def label(self) -> str:
        return f"{self.method} {self.dims}D" if self.dims else self.method


class DatasetSummary(BaseModel):
    source: str
    users: int
    items: int
    ratings: int
    interactions: int  # events only
    scale: tuple[float, float]
    attributes: list[str]
    lists: int | None = None  # the query count of a temporal split
    repeats: bool = False  # whether lists could contain items of the user's history

    @classmethod
    def from_dataset(cls, dataset: EvaluationDataset, source: str) -> Self:
        rating_count = int(dataset.is_rated.sum())
        return cls(
            source=source,
            users=len(np.unique(dataset.interactions.users)),
            items=len(dataset.items),
            ratings=rating_count,
            interactions=len(dataset.interactions) - rating_count,
            scale=dataset.scale,
            attributes=dataset.attribute_names,
        )


class EvaluationReport(BaseModel):
    data: DatasetSummary
    plan: EvaluationConfig
    results: list[MethodResult]
    notes: list[str] = []

    @property
    def summary(self) -> str:
        data, config = self.data, self.plan
        scale = f" from {data.scale[0]:g} to {data.scale[1]:g}" if data.ratings else ""
        split_size = f"{config.folds} folds"
        if config.is_temporal:
            split_size = f"{data.lists:,} lists {'with' if data.repeats else 'without'} repeats"
        sentences = [
            f"{data.ratings:,} ratings{scale} and {data.interactions:,} events, "
            f"by {data.users:,} users on {data.items:,} items.",
            f"Attributes: {', '.join(data.attributes) or 'none'}.",
            f"Split: {config.split}, {split_size}, seed {config.seed}.",
        ]
        return " ".join(sentences + self.notes)
