"""The parameters of the click model, whose terms add up to the log probability of a click."""

from dataclasses import dataclass, field

import numpy as np

from app.model.impression_log import MAX_COUNTED_REPEATS
from app.numerics.types import Floats

# The position and age terms are linear between these knots. Each segment has one weight, which is
# the change of the term across it.
POSITION_KNOTS = np.array([1, 2, 4, 10, 32.0])
AGE_KNOTS = np.array([0, 1.5, 6, 24, 96, 384, 1536, 6144, 24576])  # in hours
FATIGUE_HALF_LIVES = np.array([1, 24, 336.0])  # in hours
MAX_FATIGUE_COUNT = 8
# Pseudo-counts, added to both clicks and expected clicks. An item has a column for each.
ITEM_PRIOR_COUNTS = np.array([1, 8.0])
ATTRIBUTE_PRIOR_COUNT = 1.0
USER_PRIOR_COUNT = 4.0

# The defaults apply until a run has impressions, and are the prior means of that run's weights.
DEFAULT_POSITION_WEIGHTS = -0.5 * np.diff(np.log(POSITION_KNOTS))
DEFAULT_AGE_WEIGHTS = np.zeros(len(AGE_KNOTS) - 1)
DEFAULT_FATIGUE_WEIGHTS = np.array([-0.7, -0.3, -0.1, -0.15])
DEFAULT_REPEAT_TERMS = -0.3 * np.arange(MAX_COUNTED_REPEATS + 1)
DEFAULT_ITEM_WEIGHTS = np.array([0.7, 0.3, 0.0, 0.5])
DEFAULT_SCORE_GAIN = 0.5
DEFAULT_ATTRIBUTE_WEIGHT = 0.5  # the total over the fields


@dataclass(frozen=True, eq=False)
class ClickModel:
    """See `model/clicks/features.py` for the columns that each array of weights multiplies."""

    position_weights: Floats = field(default_factory=DEFAULT_POSITION_WEIGHTS.copy)
    age_weights: Floats = field(default_factory=DEFAULT_AGE_WEIGHTS.copy)
    mean_age_term: float = 0.0  # over the training impressions
    fatigue_weights: Floats = field(default_factory=DEFAULT_FATIGUE_WEIGHTS.copy)
    # The average fatigue term for each number of repeats. Item statistics know only that number.
    repeat_terms: Floats = field(default_factory=DEFAULT_REPEAT_TERMS.copy)
    item_weights: Floats = field(default_factory=DEFAULT_ITEM_WEIGHTS.copy)
    # [field_count], or empty for the default weights.
    attribute_weights: Floats = field(default_factory=lambda: np.zeros(0))
    user_weight: float = 0.5  # of the user's own log click ratio, which does not affect a ranking
    # [item_count], or empty: the hour since 1970 from which each item's age is measured.
    origin_hours: Floats = field(default_factory=lambda: np.zeros(0))
    # [item_count], or empty: the exposure that each item had in addition, up to training, because
    # it was shown to users who like its attribute values. Live counts do not know their users.
    targeting_exposure: Floats = field(default_factory=lambda: np.zeros(0))
    # From 0 to 1: how far the impressions account for the store's interactions. It scales the
    # terms that also apply to items without impressions.
    coverage: float = 0.0
    # The weight of the score from interactions, beside the other terms.
    score_gain: float = DEFAULT_SCORE_GAIN


DEFAULT_CLICK_MODEL = ClickModel()
