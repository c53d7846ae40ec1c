"""Maximum likelihood estimation of a few bounded parameters."""

from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.optimize import minimize  # slow to import, and only training needs it

MAX_ITERATIONS = 40
LOSS_TOLERANCE = 0.01  # in units of log likelihood


def minimize_bounded(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial: np.ndarray,
    bounds: Sequence[Sequence[float | None] | np.ndarray],
) -> np.ndarray:
    """Minimize `loss`, which returns a negative log likelihood and its gradient.

    This uses SLSQP, because SciPy's default, L-BFGS-B, can stall far from the minimum when it
    reaches a bound.
    """

    def compute_float64_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(point)
        return float(value), np.asarray(gradient, float)

    options = {"maxiter": MAX_ITERATIONS, "ftol": LOSS_TOLERANCE}
    result = minimize(
        compute_float64_loss, initial, jac=True, bounds=bounds, method="SLSQP", options=options
    )
    return np.asarray(result.x)
