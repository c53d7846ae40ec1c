"""Log-linear regression with a Gaussian prior and bounds on each weight, by Newton's method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import lsq_linear  # slow to import, and only training needs it

from app.numerics.types import Floats, Ints

MAX_ITERATIONS = 20
MAX_HALVINGS = 20
LOSS_TOLERANCE = 0.01  # in units of log likelihood
MAX_LOG_RATE = 30.0

# Returns a negative log likelihood, its gradient and its Hessian.
type Objective = Callable[[Floats], tuple[float, Floats, Floats]]


class WeightPrior(NamedTuple):
    """Each field is `[column_count]`."""

    means: Floats
    deviations: Floats
    lower_bounds: Floats
    upper_bounds: Floats


def build_prior(
    means: Floats | list[float],
    deviation: float | list[float],
    lower_bound: float | list[float] = -np.inf,
    upper_bound: float | list[float] = np.inf,
) -> WeightPrior:
    return WeightPrior(*np.broadcast_arrays(means, deviation, lower_bound, upper_bound))


def concatenate_priors(*priors: WeightPrior) -> WeightPrior:
    return WeightPrior(*map(np.concatenate, zip(*priors, strict=True)))


def fit_poisson(columns: Floats, clicks: Floats, row_weights: Floats, prior: WeightPrior) -> Floats:
    """Return the weights for which `exp(columns @ weights)` best predicts `clicks`."""

    def compute_loss(weights: Floats) -> tuple[float, Floats, Floats]:
        log_rates = np.minimum(columns @ weights, MAX_LOG_RATE)
        rates = row_weights * np.exp(log_rates)
        loss = float(rates.sum() - (row_weights * clicks) @ log_rates)
        return loss, (rates - row_weights * clicks) @ columns, (columns.T * rates) @ columns

    return _minimize_with_prior(compute_loss, prior)


def fit_softmax(columns: Floats, clicks: Floats, indptr: Ints, prior: WeightPrior) -> Floats:
    """As `fit_poisson`, but given each list's total of `clicks`. `indptr` delimits the lists."""
    starts, lengths = indptr[:-1], np.diff(indptr)
    totals = np.add.reduceat(clicks, starts)

    def compute_loss(weights: Floats) -> tuple[float, Floats, Floats]:
        logits = columns @ weights
        logits -= np.maximum.reduceat(logits, starts).repeat(lengths)
        logits -= np.log(np.add.reduceat(np.exp(logits), starts)).repeat(lengths)
        shares = np.exp(logits)
        means = np.add.reduceat(columns * shares[:, None], starts).repeat(lengths, axis=0)
        centred, rates = columns - means, shares * totals.repeat(lengths)
        return float(-clicks @ logits), -clicks @ centred, (centred.T * rates) @ centred

    return _minimize_with_prior(compute_loss, prior)


def _minimize_with_prior(objective: Objective, prior: WeightPrior) -> Floats:
    precision = prior.deviations**-2.0

    def compute_posterior(weights: Floats) -> tuple[float, Floats, Floats]:
        (loss, gradient, hessian), shift = objective(weights), weights - prior.means
        penalty = float(precision @ shift**2) / 2
        return loss + penalty, gradient + precision * shift, hessian + np.diag(precision)

    weights = np.clip(prior.means, prior.lower_bounds, prior.upper_bounds)
    loss, gradient, hessian = compute_posterior(weights)
    for _ in range(MAX_ITERATIONS):
        # The bounded Newton step is a least-squares problem in the Hessian's Cholesky factor.
        factor = np.linalg.cholesky(hessian)
        bounds = prior.lower_bounds - weights, prior.upper_bounds - weights
        step = lsq_linear(factor.T, -np.linalg.solve(factor, gradient), bounds, "bvls").x
        if -gradient @ step < LOSS_TOLERANCE:
            break
        for _ in range(MAX_HALVINGS):
            if (result := compute_posterior(weights + step))[0] < loss:
                break
            step /= 2
        weights, (loss, gradient, hessian) = weights + step, result
    return np.clip(weights, prior.lower_bounds, prior.upper_bounds)
