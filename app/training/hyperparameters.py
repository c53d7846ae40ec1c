"""The hyperparameters that are stored with a model, and from which the next run's search starts."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Self, TypeGuard

from app.training.fitting.implicit_factors import FactorSettings
from app.training.tuning import FACTOR_GRIDS, RATING_SWEEP_RANGE

RATING_COUPLING_RANGE = (0.1, 0.5)  # inclusive

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hyperparameters:
    """Field names are stored in the database and returned by the API, so they must not change."""

    rating_coupling: float = 0.3
    rating_sweeps: int = RATING_SWEEP_RANGE[0]
    factor_regularization: float = FactorSettings().regularization
    factor_coupling: float = FactorSettings().coupling

    @classmethod
    def from_stored(cls, stored: object) -> Self:
        """Return the valid hyperparameters that are nearest to a stored JSON value.

        Another release may have written it, with other fields and grids. Unknown fields are
        ignored, a field that is missing or not a finite number gets its default, and any other
        value is moved to the nearest one that the search allows.
        """
        values = stored if isinstance(stored, Mapping) else {}

        def read_number(name: str) -> float:
            value = values.get(name)
            return value if _is_finite_number(value) else float(getattr(cls, name))

        result = cls(
            rating_coupling=_clamp_value(read_number("rating_coupling"), *RATING_COUPLING_RANGE),
            rating_sweeps=round(_clamp_value(read_number("rating_sweeps"), *RATING_SWEEP_RANGE)),
            factor_regularization=_round_to_grid(
                read_number("factor_regularization"), FACTOR_GRIDS["regularization"]
            ),
            factor_coupling=_round_to_grid(
                read_number("factor_coupling"), FACTOR_GRIDS["coupling"]
            ),
        )
        for name, value in asdict(result).items():
            if name in values and values[name] != value:
                logger.warning(
                    "stored hyperparameter %s=%r is not valid; using %r", name, values[name], value
                )
        return result

    @property
    def factor_settings(self) -> FactorSettings:
        return FactorSettings(self.factor_regularization, self.factor_coupling)


def _is_finite_number(value: object) -> TypeGuard[float]:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool)


def _clamp_value(value: float, minimum: float, maximum: float) -> float:
    return min(max(value, minimum), maximum)


def _round_to_grid(value: float, grid: Sequence[float]) -> float:
    # Far outside the grid, every distance would round to the same float.
    clamped = _clamp_value(value, min(grid), max(grid))
    return min(grid, key=lambda point: abs(point - clamped))
