"""The inputs that all users' click terms share: the weights, and each item's counts and age."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from app.model.clicks import features
from app.model.live_model import LiveModel
from app.model.parameters.click_model import ClickModel
from app.numerics.jit.kernels import kernel
from app.numerics.jit.structs import Struct
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.sparse.overlay import OverlayCsrMatrix
from app.numerics.types import Floats, Ints

EXPOSURE_UNIT = 2.0**-20  # exposure is summed as integers, so that the order cannot matter
MAX_NEW_AGE_HOURS = 24

# Clicks and exposure (in multiples of EXPOSURE_UNIT) by item index, each model row's item index,
# and the store's clicks for each unit of exposure.
type ItemCounts = tuple[Ints, Ints, Ints, float]


class KernelClickModel(Struct):
    """`ClickModel` and `LiveModel` describe the fields that have no comment."""

    item_weights: Floats
    fatigue_weights: Floats
    age_weights: Floats
    mean_age_term: float
    user_weight: float
    coverage: float
    score_gain: float
    position_terms: Floats  # by stored position
    origin_hours: Floats  # [row_count]
    age_terms: Floats  # [row_count]
    age_factors: Floats  # [row_count]: the exponentials of `age_terms`
    new_rows: Ints  # cold, and under a day old or added after every warm item
    features: OverlayCsrMatrix
    reconstruction: OverlayCsrMatrix
    column_fields: Ints
    field_weights: Floats  # see `get_attribute_weights`


class LiveClickModel:
    """The click model with the items' ages at one `hour`. `model` is None before training."""

    def __init__(
        self, parameters: ClickModel, model: LiveModel | None, hour: float, origin_hours: Floats
    ) -> None:
        """`origin_hours` `[row_count]` is NaN for an undated item that has never been shown."""
        self.parameters, self.hour = parameters, hour
        self._model, self._origin_hours = model, origin_hours
        self.scratch_size = max(len(origin_hours), model.schema.column_count if model else 0)

    @cached_property
    def kernel_model(self) -> KernelClickModel:
        parameters = self.parameters
        ages = features.compute_ages(self.hour, self._origin_hours)
        age_terms = parameters.coverage * features.compute_age_terms(parameters, ages)
        fields = (
            parameters.item_weights,
            parameters.fatigue_weights,
            parameters.age_weights,
            parameters.mean_age_term,
            parameters.user_weight,
            parameters.coverage,
            parameters.score_gain,
            features.compute_position_terms(parameters, np.arange(2**8)),
            self._origin_hours,
            age_terms,
            np.exp(age_terms, dtype=np.float32),
        )
        return _build_kernel_click_model(fields + self._get_content_fields())

    def _get_content_fields(self) -> tuple[Any, ...]:
        """Return the fields from `new_rows` on. Without a model, no item is new or has features."""
        if not (model := self._model):
            indptr = np.zeros(len(self._origin_hours) + 1, np.int32)
            empty = OverlayCsrMatrix.from_trained(CsrMatrix(indptr, indptr[:0], np.zeros(0, "f4")))
            return indptr[:0], empty, empty, indptr[:0], np.zeros(0)
        is_new = abs(self.hour - self._origin_hours) < MAX_NEW_AGE_HOURS
        is_new[np.flatnonzero(model.interaction_counts).max(initial=-1) + 1 :] = True
        return (
            np.flatnonzero(is_new & (model.interaction_counts == 0)).astype(np.int32),
            model.features,
            model.reconstruction,
            model.schema.column_fields,
            features.get_attribute_weights(self.parameters, model.coupling),
        )


class ItemClickStatistics(NamedTuple):
    model: LiveClickModel
    counts: ItemCounts


@kernel
def gather_counts(counts: ItemCounts, rows: Ints) -> tuple[Floats, Floats]:
    """Return the clicks and the expected clicks of `rows`."""
    all_clicks, exposure, indices, click_rate = counts
    clicks, expected, rate = np.empty(len(rows)), np.empty(len(rows)), EXPOSURE_UNIT * click_rate
    for index, row in enumerate(rows):
        clicks[index], expected[index] = all_clicks[indices[row]], exposure[indices[row]] * rate
    return clicks, expected


@kernel
def _build_kernel_click_model(fields: tuple[Any, ...]) -> KernelClickModel:
    return KernelClickModel(*fields)
