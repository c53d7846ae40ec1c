"""Live clicks and exposure by item: impressions weighted by their position, repeats and age.

An item that the model lacks may get its date, or an earlier first impression, after its counts have
arrived. Its exposure is therefore kept by hour, and weighted by age when a request needs it.
"""

import threading
from collections import Counter, defaultdict
from itertools import compress

import numpy as np

from app.model.clicks import features
from app.model.clicks.item_statistics import EXPOSURE_UNIT, ItemClickStatistics, LiveClickModel
from app.model.data import HOUR, UNDATED
from app.model.impression_log import MAX_COUNTED_REPEATS, ImpressionDeltas
from app.model.parameters.click_model import DEFAULT_CLICK_MODEL
from app.numerics.jit.kernels import kernel
from app.numerics.types import Floats, Ints, Mask
from app.serving.catalogue.view import CatalogueView
from app.serving.statistics.daily_counts import DailyCounts
from app.storage.impressions.packing import MAX_POSITION

AGE_STEPS_PER_HOUR = 4  # the resolution of the clock on which the items' ages are computed
_EXPOSURE_SHAPE = MAX_POSITION + 1, MAX_COUNTED_REPEATS + 1


class ClickCounts:
    """One thread may apply deltas while any number of threads read."""

    def __init__(self, view: CatalogueView) -> None:
        self._trained = trained = view.model.trained if view.model else None
        self._parameters = trained.click_model if trained else DEFAULT_CLICK_MODEL
        positions, repeats = np.indices(_EXPOSURE_SHAPE).reshape(2, -1)
        exposure = features.compute_exposure(self._parameters, positions, repeats, None)
        self._unaged_exposure = exposure.reshape(_EXPOSURE_SHAPE)
        self._has_age_terms = bool(self._parameters.age_weights.any())
        self._lock = threading.Lock()
        self.daily = DailyCounts()  # of impressions, all under the type code 0
        self._clicks, self._impressions, self._exposure = np.zeros((3, 0), np.int64)  # by item key
        self._click_total = self._exposure_total = self._impression_total = 0
        # By item key, with NaN for an item that the model lacks, and always in the last element.
        self._trained_origins = np.full(1, np.nan)
        if trained and len(self._parameters.origin_hours):
            self._trained_origins = np.full(int(trained.item_keys.max()) + 2, np.nan)
            self._trained_origins[trained.item_keys] = self._parameters.origin_hours
            amounts = (self._parameters.targeting_exposure / EXPOSURE_UNIT).astype(np.int64)
            self._ensure_capacity(len(self._trained_origins))
            self._exposure[trained.item_keys], self._exposure_total = amounts, int(amounts.sum())
        self._hourly_exposure: dict[int, Counter[int]] = defaultdict(Counter)  # by key, then hour
        self._stale_keys: set[int] = set()
        self._view: CatalogueView | None = None
        self._dates: Ints = np.zeros(0, np.int64)  # by row of `_view`
        self._origins: Floats = np.zeros(0)
        self._live_model: LiveClickModel | None = None

    def is_valid_for(self, view: CatalogueView) -> bool:
        """Return False if all deltas must be applied again to a new instance."""
        return (view.model.trained if view.model else None) is self._trained

    def apply_deltas(self, deltas: ImpressionDeltas) -> None:
        """Add the deltas. The result does not depend on their order or grouping."""
        keys, hours, positions, repeats, impression_counts, click_counts = deltas
        origins = self._trained_origins.take(keys, mode="clip")
        exposure = (
            self._unaged_exposure[positions, repeats],
            self._compute_age_factors(hours, origins),
        )
        is_deferred = np.isnan(origins) & self._has_age_terms
        self.daily.add_counts(hours // 24, np.zeros_like(hours), impression_counts)
        with self._lock:
            self._ensure_capacity(int(keys.max(initial=0)) + 1)
            sums = self._clicks, self._impressions, self._exposure
            amounts, click_total, impression_total, exposure_total = _accumulate_deltas(
                keys, impression_counts, click_counts, *exposure, is_deferred, *sums
            )
            self._click_total += click_total
            self._impression_total += impression_total
            self._exposure_total += exposure_total
            deferred = zip(keys.tolist(), hours.tolist(), amounts.tolist(), strict=True)
            for key, hour, amount in compress(deferred, is_deferred.tolist()):
                by_hour = self._hourly_exposure[key]
                by_hour[hour] += amount
                if not by_hour[hour]:
                    del by_hour[hour]
                self._stale_keys.add(key)

    def get_statistics(self, view: CatalogueView, now: int) -> ItemClickStatistics | None:
        """Return the statistics of the view's rows, or None if no impression is counted."""
        if not self._impression_total:
            return None
        hour = now * AGE_STEPS_PER_HOUR // HOUR / AGE_STEPS_PER_HOUR
        with self._lock:
            if view is not self._view:
                self._switch_view(view)
            while self._stale_keys:
                self._update_deferred_item(view, self._stale_keys.pop())
            if not self._live_model or self._live_model.hour != hour:
                origins = self._origins.copy()
                self._live_model = LiveClickModel(self._parameters, view.model, hour, origins)
            total_exposure = self._exposure_total * EXPOSURE_UNIT
            click_rate = features.estimate_click_rate(self._click_total, total_exposure)
            counts = self._clicks, self._exposure, view.keys, click_rate
            return ItemClickStatistics(self._live_model, counts)

    def get_item_totals(self, key: int) -> tuple[int, int]:
        """Return the item's unweighted counts of impressions and clicks."""
        with self._lock:
            self._ensure_capacity(key + 1)
            return int(self._impressions[key]), int(self._clicks[key])

    def _switch_view(self, view: CatalogueView) -> None:
        previous, self._view = self._view, view
        if previous and previous.model is view.model and previous.keys is view.keys:
            return
        self._ensure_capacity(len(view.rows))
        model = view.model
        self._dates = model.coupling.features.dates if model else np.full(len(view.keys), UNDATED)
        self._origins = features.compute_origin_hours(self._dates, self._parameters.origin_hours)
        self._stale_keys.update(self._hourly_exposure)
        self._live_model = None

    def _update_deferred_item(self, view: CatalogueView, key: int) -> None:
        """Recompute the origin and the exposure of an item that the model lacks."""
        by_hour, row = self._hourly_exposure[key], view.rows.take(key, mode="clip")
        origin = float(min(by_hour, default=np.nan))
        if row >= 0 and self._dates[row] != UNDATED:
            origin = self._origins[row]
        elif row >= 0 and origin != self._origins[row]:
            self._origins[row], self._live_model = origin, None
        hours, amounts = np.array([*by_hour.items()], np.int64).reshape(-1, 2).T
        exposure = int(np.ceil(amounts * self._compute_age_factors(hours, origin)).sum())
        self._exposure_total += exposure - int(self._exposure[key])
        self._exposure[key] = exposure
        if not by_hour:
            del self._hourly_exposure[key]

    def _compute_age_factors(self, hours: Ints, origin_hours: Floats | float) -> Floats:
        ages = features.compute_ages(hours + 0.5, origin_hours)
        return np.exp(features.compute_age_terms(self._parameters, ages))

    def _ensure_capacity(self, key_count: int) -> None:
        if key_count > len(self._clicks):
            padding = 0, key_count + key_count // 8 - len(self._clicks)
            self._clicks, self._impressions, self._exposure = (
                np.pad(counts, padding)
                for counts in (self._clicks, self._impressions, self._exposure)
            )


@kernel
def _accumulate_deltas(
    keys: Ints,
    impression_counts: Ints,
    click_counts: Ints,
    unaged_exposure: Floats,
    age_factors: Floats,
    is_deferred: Mask,
    item_clicks: Ints,
    item_impressions: Ints,
    item_exposure: Ints,
) -> tuple[Ints, int, int, int]:
    """Add deltas to the sums by item key, except for the exposure of the deferred ones.

    Returns each delta's exposure in EXPOSURE_UNIT, and the total that was added to each sum.
    """
    amounts, click_total, impression_total, exposure_total = np.empty_like(keys), 0, 0, 0
    for index, key in enumerate(keys):
        exposure = unaged_exposure[index] * (1.0 if is_deferred[index] else age_factors[index])
        amounts[index] = int(np.ceil(exposure / EXPOSURE_UNIT)) * impression_counts[index]
        added_exposure = 0 if is_deferred[index] else amounts[index]
        item_clicks[key] += click_counts[index]
        item_impressions[key] += impression_counts[index]
        item_exposure[key] += added_exposure
        click_total += click_counts[index]
        impression_total += impression_counts[index]
        exposure_total += added_exposure
    return amounts, click_total, impression_total, exposure_total
