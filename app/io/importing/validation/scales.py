"""Inference of the rating scale from the distribution of ratings. An ambiguous one is rejected."""

import math
from collections import Counter

import polars as pl

from app.io.report import ImportValidationError
from app.model.data import Scale

DEFAULT_SCALE = Scale(1, 5)
_STANDARD_SCALES = [DEFAULT_SCALE] + [
    Scale(*ends)
    for ends in ((0, 1), (-1, 1), (0.5, 5), (0, 5), (1, 10), (0, 10), (0, 20), (-10, 10), (0, 100))
]
_MAX_OUTLIER_FRACTION = 0.005
_MIN_RATINGS_FOR_OUTLIERS = 8  # enough to identify an outlier
_MIN_RATINGS_FOR_RANGE = 100  # enough to assume that both ends of the scale occur


def format_scale(scale: Scale) -> str:
    return f"{scale.low:g} to {scale.high:g}"


class RatingHistogram:
    """The count, exact range and rounded histogram of the ratings read so far."""

    def __init__(self) -> None:
        self.count = 0
        self.observed_range = Scale(math.inf, -math.inf)
        self._counts: Counter[float] = Counter()

    def add_ratings(self, ratings: pl.Series) -> None:
        if len(values := ratings.drop_nulls().to_numpy()):
            self.count += len(values)
            low, high = self.observed_range
            self.observed_range = Scale(
                min(low, float(values.min())), max(high, float(values.max()))
            )
            rounded = ratings.drop_nulls().clip(-1e9, 1e9).round(3).round_sig_figs(3)
            self._counts.update(dict(rounded.value_counts().iter_rows()))

    def find_sentinel(self) -> float | None:
        """Return an isolated extreme value that probably means "not rated", such as -1 or 99."""
        values, counts = sorted(self._counts), self._counts
        if len(values) < 2:
            return None
        low, high = values[0], values[-1]
        if low.is_integer() and low < 0 <= values[1] and high > 1 and high != -low:
            return low
        if high in (99, 999) and counts[high] > 1 and values[-2] <= 20:
            return high
        adjacent_count = counts[values[1]] + counts[values[min(2, len(values) - 1)]]
        has_spike_at_zero = counts[0] > max(_MIN_RATINGS_FOR_OUTLIERS, 3 * adjacent_count)
        return 0 if low == 0 and high >= 5 and has_spike_at_zero else None

    def infer_scale(self, *, zero_is_rating: bool) -> Scale:
        """Return the first standard scale that fits, ignoring outliers such as 55 typed for 5."""
        if not self.count:
            return DEFAULT_SCALE
        self._reject_non_ratings(zero_is_rating)
        if custom_scale := self._find_custom_scale():
            return custom_scale
        min_outliers = 1 if self.count >= _MIN_RATINGS_FOR_OUTLIERS else 0
        max_outliers = max(self.count * _MAX_OUTLIER_FRACTION, min_outliers)
        candidates = [
            scale for scale in _STANDARD_SCALES if self._count_outside(scale) <= max_outliers
        ]
        if not candidates or self._is_skewed_low(candidates[0]):
            raise ImportValidationError(
                f"The ratings run from {format_scale(self.observed_range)}, which fits no usual "
                "scale. Give it with --scale MIN:MAX, or for counts, name their column with "
                "--value-column."
            )
        preferred, low = candidates[0], self.observed_range.low
        is_low_plausible = low == 0.5 or (low == 0 and self.count < _MIN_RATINGS_FOR_RANGE)
        if self._count_outside(preferred) == 1 and not is_low_plausible:
            return preferred
        max_width = 2 * (preferred.high - preferred.low)
        for scale in candidates:
            if not self._count_outside(scale) and scale.high - scale.low <= max_width:
                return scale
        return preferred

    def _reject_non_ratings(self, zero_is_rating: bool) -> None:
        """Raise if the values include a sentinel, are all 1, or are distributed like counts."""
        sentinel, (low, high) = self.find_sentinel(), self.observed_range
        has_enough_ratings = self.count >= _MIN_RATINGS_FOR_OUTLIERS
        is_outlier = has_enough_ratings and self._counts[sentinel or 0] == 1
        if sentinel is not None and not is_outlier and (sentinel or not zero_is_rating):
            raise ImportValidationError(
                f"The rating {sentinel:g} stands apart from the others. If it means seen but not "
                f"rated, give --unrated={sentinel:g}. If it is a rating, give --scale MIN:MAX."
            )
        if self.count > 2 and low == high == 1:
            raise ImportValidationError(
                "Every rating is 1, which tells no scale. If the rows are views or the like, "
                "give --unrated=1. If they are likes, give --scale 0:1."
            )
        ones, twos, threes = (self._counts[value] for value in (1, 2, 3))
        is_mostly_ones = low == 1 and high > 3 and has_enough_ratings and 2 * ones > self.count
        if is_mostly_ones and twos >= threes >= self._counts[high] and twos:
            raise ImportValidationError(
                "Most ratings are 1 and the rest tail off, as counts do. If they are counts, name "
                "their column with --value-column. If they are ratings, give --scale MIN:MAX."
            )

    def _find_custom_scale(self) -> Scale | None:
        """Return the observed range, such as 0 to 2 or 1 to 7, if every integer in it occurs."""
        low, high = self.observed_range
        if not (high.is_integer() and low in (0, 0.5, 1, -high) and low + 2 <= high <= 10):
            return None
        if not all(self._counts[step] for step in range(math.ceil(low), int(high) + 1)):
            return None
        if self.count < _MIN_RATINGS_FOR_RANGE:
            return self.observed_range if low <= 0 and high <= 3 else None
        max_outliers = max(1, _MAX_OUTLIER_FRACTION * self.count)
        uses_both_ends = min(self._counts[low], self._counts[high]) > max_outliers
        return self.observed_range if uses_both_ends and high not in (8, 9) else None

    def _count_outside(self, scale: Scale) -> int:
        return sum(
            count for value, count in self._counts.items() if not scale.low <= value <= scale.high
        )

    def _is_skewed_low(self, scale: Scale) -> bool:
        """Return whether `scale` is wide only because of a few large values among small ones."""
        return scale.high > 10 and 2 * self._count_outside(Scale(0, scale.high / 4)) < self.count
