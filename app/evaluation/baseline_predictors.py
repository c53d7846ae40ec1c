"""The baselines of `app.baselines` as predictors for cross-validation."""

from dataclasses import dataclass

import numpy as np

from app.baselines.counts import compute_item_popularity
from app.evaluation.predictor import FoldTrainingData, Predictor
from app.numerics.types import Floats, Ints
from app.splitting.dataset import EvaluationDataset


@dataclass(frozen=True)
class MeanPredictor(Predictor):
    training: FoldTrainingData

    def predict(self, users: Ints, items: Ints) -> Floats:
        return np.full(len(users), self.training.mean_rating)


class BiasPredictor(Predictor):
    def __init__(self, training: FoldTrainingData) -> None:
        self._baseline = training.biases

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self._baseline.predict(users, items)


class PopularityPredictor(Predictor):
    predicts_ratings = False

    def __init__(self, train: EvaluationDataset) -> None:
        self._popularity = compute_item_popularity(
            train.interactions, train.effective_scale, len(train.items)
        )

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self._popularity[items].astype(np.float32)
