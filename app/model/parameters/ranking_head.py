"""The implicit-feedback factorisation, and its iALS fold-in (Hu, Koren and Volinsky, 2008)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import sposv

from app.model.coupling.cold_prior import ColdPrior
from app.model.coupling.item_content import ItemContent
from app.numerics.jit.kernels import kernel
from app.numerics.linalg.solver import CONVERGENCE_STEPS, solve_ridge_row
from app.numerics.types import Floats

MIN_CONFIDENCE = 0.5
REGULARIZATION_EXPONENT = 0.25  # a row's regularization grows as this power of its entry count


class RankingHead(NamedTuple):
    """The global parameters of the implicit factorisation.

    Its item parameters are the columns of `Model.vectors` from `column_offset` on: the factors,
    then the item's audience (the number of its users).
    """

    column_offset: int
    # Every unobserved pair has the target 0, which contributes the items' Gram matrix to each
    # solve. The factors are rotated so that this matrix is diagonal.
    eigenvalues: Floats  # [rank]
    regularization: float
    min_cold_norm: float  # the lower bound on the norm of a cold item's factors

    def predict_cold_columns(self, prior: ColdPrior, content: ItemContent) -> Floats:
        """Return item parameters `[cold_item_count, rank + 1]`."""
        sqrt_audience, norm, direction = np.split(prior.predict_vectors(content), [1, 2], axis=1)
        factors = direction * np.maximum(norm, self.min_cold_norm)
        return np.column_stack([factors, np.maximum(sqrt_audience, 1) ** 2])


@kernel
def compute_targets_and_confidence(preferences: Floats) -> tuple[Floats, Floats]:
    """Return regression targets and weights for the observed pairs.

    The Gram matrix already counts every pair once with the target 0. The confidence is additional
    to that weight, and the target is inflated to compensate for it.
    """
    targets, confidence = np.empty_like(preferences), np.empty_like(preferences)
    for index in range(len(preferences)):
        confidence[index] = max(abs(preferences[index]), MIN_CONFIDENCE)
        clipped = min(max(preferences[index], -0.5), 1.0)
        targets[index] = clipped * (1 + confidence[index]) / confidence[index]
    return targets, confidence


@kernel
def fold_in_preferences(head: RankingHead, item_factors: Floats, preferences: Floats) -> Floats:
    """Solve a user's factors `[rank]` from `item_factors` `[item_count, rank]`, as in training."""
    targets, confidence = compute_targets_and_confidence(preferences)
    precision = _compute_prior_precision(head, len(preferences))
    buffer = np.zeros((3, len(precision)), np.float32)
    prior, means, data_precision = buffer[0], buffer[1], buffer[2]
    solve_ridge_row(
        item_factors,
        targets,
        confidence,
        prior,
        precision,
        means,
        data_precision,
        CONVERGENCE_STEPS,
    )
    return means  # type: ignore[no-any-return]


def compute_contributions(
    head: RankingHead, item_factors: Floats, preferences: Floats, candidate_factors: Floats
) -> Floats:
    """Split each candidate's product with the user's factors among the items of the history.

    Returns `[history_item_count, candidate_count]`.
    """
    targets, confidence = compute_targets_and_confidence(preferences)
    gram = (item_factors.T * confidence) @ item_factors
    gram.flat[:: len(gram) + 1] += _compute_prior_precision(head, len(preferences))
    # A Cholesky solve. The transposes are in Fortran order, so LAPACK does not copy them.
    _, solution, _ = sposv(gram.T, candidate_factors.T, overwrite_a=True)
    contributions: Floats = (targets * confidence)[:, None] * (item_factors @ solution)
    return contributions


@kernel
def _compute_prior_precision(head: RankingHead, item_count: int) -> Floats:
    precision = np.empty(len(head.eigenvalues), np.float32)
    regularization = head.regularization * max(item_count, 1) ** REGULARIZATION_EXPONENT
    for k, eigenvalue in enumerate(head.eigenvalues):
        precision[k] = eigenvalue + regularization
    return precision
