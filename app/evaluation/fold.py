"""One fold of a cross-validation, and a predictor's metrics on its test split."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app import metrics
from app.evaluation.config import EvaluationConfig
from app.evaluation.predictor import AttributeGraphs, FoldTrainingData, Predictor
from app.evaluation.results import RatingErrors
from app.model.history import is_relevant
from app.numerics.types import Floats, Ints, Mask
from app.splitting.dataset import EvaluationDataset
from app.splitting.folds import SplitMasks
from app.splitting.targets import group_items_by_user

# Bands of an item's training rating count: the label, and the inclusive lower bound.
RATING_COUNT_BANDS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100-499": 100, "500+": 500}
USERS_PER_BATCH = 50


class FoldResult(NamedTuple):
    metrics: dict[str, float]
    by_item_ratings: dict[str, RatingErrors]
    by_basis: dict[str, RatingErrors]
    note: str | None


class Fold:
    def __init__(
        self,
        dataset: EvaluationDataset,
        split: SplitMasks,
        graphs: AttributeGraphs,
        config: EvaluationConfig,
    ) -> None:
        interactions, self._config = dataset.interactions, config
        self.train = dataset[split.train]
        self.training = FoldTrainingData(
            self.train.interactions, dataset.user_count, graphs, dataset.scale, config.seed
        )
        self._test_ratings = interactions[split.test & dataset.is_rated]
        is_unseen = ~np.isin(dataset.pair_keys, dataset.pair_keys[split.train])
        is_target = split.test & is_unseen & is_relevant(interactions, dataset.effective_scale)
        self._targets = interactions[is_target]
        self.candidates = np.full(graphs.item_count, config.split != "cold-item")
        self.candidates[interactions.items[split.test]] = True

    def compute_rmse(self, predictor: Predictor) -> float:
        return metrics.compute_rmse(self._test_ratings.ratings, self._predict_ratings(predictor))

    def score_predictor(self, predictor: Predictor) -> FoldResult:
        ranking_metrics, test = self._measure_lists(predictor), self._test_ratings
        if not (predictor.predicts_ratings and len(test)):
            return FoldResult(ranking_metrics, {}, {}, predictor.note)
        actual, predicted = test.ratings, self._predict_ratings(predictor)
        rating_metrics = metrics.compute_rating_metrics(actual, predicted)
        basis_masks = predictor.classify_predictions(test.users, test.items)
        return FoldResult(
            dict(sorted(rating_metrics.items())) | ranking_metrics,  # MAE comes first in `--json`
            _compute_subset_errors(actual, predicted, self._band_masks),
            _compute_subset_errors(actual, predicted, basis_masks),
            predictor.note,
        )

    def _predict_ratings(self, predictor: Predictor) -> Floats:
        test = self._test_ratings
        return predictor.predict(test.users, test.items).clip(*self.training.scale)

    @cached_property
    def _band_masks(self) -> dict[str, Mask]:
        counts = np.bincount(self.training.rated.items, minlength=len(self.candidates))
        bands = np.digitize(counts[self._test_ratings.items], list(RATING_COUNT_BANDS.values())) - 1
        return {label: bands == band for band, label in enumerate(RATING_COUNT_BANDS)}

    @cached_property
    def _ranking_targets(self) -> tuple[Ints, list[Ints]]:
        """A sample of the users who have relevant test items, and those items for each."""
        rng, targets = np.random.default_rng(self._config.seed), self._targets
        users = rng.permutation(np.unique(targets.users))[: self._config.ranked_users]
        items_by_user = group_items_by_user(targets[np.isin(targets.users, users)])
        return users, [items_by_user[user] for user in users.tolist()]

    def _measure_lists(self, predictor: Predictor) -> dict[str, float]:
        users, relevant_items = self._ranking_targets
        if not len(users):
            return {}
        lists = []
        for batch in np.split(users, range(USERS_PER_BATCH, len(users), USERS_PER_BATCH)):
            eligible = np.tile(self.candidates, (len(batch), 1))
            for mask, user in zip(eligible, batch, strict=True):
                mask[self.training.get_seen_items(user)] = False
            lists += predictor.recommend_lists(batch, eligible)
        return metrics.compute_ranking_metrics(lists, relevant_items, int(self.candidates.sum()))


def _compute_subset_errors(
    actual: Floats, predicted: Floats, masks: Mapping[str, Mask]
) -> dict[str, RatingErrors]:
    return {
        label: RatingErrors(
            ratings=int(mask.sum()), **metrics.compute_rating_metrics(actual[mask], predicted[mask])
        )
        for label, mask in masks.items()
        if mask.any()
    }
