"""The rating baseline: a global mean with user and item biases."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.model.data import Interactions
from app.numerics.types import Floats, Ints

USER_DAMPING = 5.0
ITEM_DAMPING = 10.0
SWEEP_COUNT = 4


@dataclass(frozen=True)
class BiasBaseline:
    mean_rating: float
    user_biases: Floats  # [user_count]
    item_biases: Floats  # [item_count]

    @classmethod
    def fit(cls, ratings: Interactions, user_count: int, item_count: int) -> Self:
        """Fit by alternating damped means. `ratings` has at least one rating, and no events."""
        users, items = ratings.users, ratings.items
        mean_rating = float(np.mean(ratings.ratings, dtype=np.float64))
        centred = ratings.ratings - mean_rating
        user_biases = np.zeros(user_count, np.float32)
        for _ in range(SWEEP_COUNT):
            residuals = centred - user_biases[users]
            item_biases = _compute_damped_means(items, residuals, item_count, ITEM_DAMPING)
            residuals = centred - item_biases[items]
            user_biases = _compute_damped_means(users, residuals, user_count, USER_DAMPING)
        return cls(mean_rating, user_biases, item_biases)

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.user_biases[users] + self.item_biases[items] + np.float32(self.mean_rating)


def _compute_damped_means(groups: Ints, values: Floats, group_count: int, damping: float) -> Floats:
    counts = np.bincount(groups, minlength=group_count)
    return (np.bincount(groups, values, group_count) / (counts + damping)).astype(np.float32)
