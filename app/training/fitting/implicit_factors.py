"""Fitting the ranking head: implicit ALS, with each item's prior set by its coupled neighbours."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.model.coupling.cold_prior import ColdPrior
from app.model.coupling.eq8_neighbour_term import NeighbourTerm
from app.model.coupling.item_content import ItemContent
from app.model.parameters.ranking_head import (
    REGULARIZATION_EXPONENT,
    RankingHead,
    compute_targets_and_confidence,
)
from app.numerics.partitioned.array import (
    PartitionedArray,
    RowArray,
    map_partitions,
    sum_partitions,
)
from app.numerics.partitioned.matrix import MatrixSide, PartitionedMatrix
from app.numerics.types import Floats, Ints
from app.training.fitting.user_prior import fit_user_prior
from app.training.training_data import UserFeatures

RANK = 64
SOLVER_STEPS = 3
# With this many interactions, the direction of an item's vector has a signal-to-noise ratio of 1.
UNIT_SNR_INTERACTION_COUNT = 50
MIN_COLD_NORM_QUANTILE = 0.1  # of the warm items' norms
NOISELESS_PRECISION = 1e9


class FactorSettings(NamedTuple):
    # A multiple of the largest singular value of a random matrix that has the same density.
    regularization: float = 1.7
    coupling: float = 0.4  # the weight of the coupled neighbours' mean in an item's prior


class FittedFactors(NamedTuple):
    head: RankingHead
    columns: Floats  # [warm_item_count, rank + 1]: the factors, then the number of users
    cold_prior: ColdPrior
    user_prior: Floats  # [user_column_count, rank]

    @classmethod
    def create_empty(cls, user_column_count: int) -> Self:
        """Return the head of rank 1 that a model with no interactions has."""
        head = RankingHead(0, np.ones(1, np.float32), 1.0, 1.0)
        user_prior = np.zeros((user_column_count, 1), np.float32)
        return cls(head, np.zeros((0, 2), np.float32), ColdPrior.create_empty(0, 3), user_prior)


@dataclass(frozen=True)
class ImplicitFactorFit:
    """The state of a fit. It is immutable, so tuning can continue it with several settings."""

    preferences: PartitionedMatrix  # [user_count, warm_item_count]
    content: ItemContent
    max_singular_value: float  # of the sparsity pattern of `preferences`
    user_factors: PartitionedArray[Floats]  # [user_count, RANK]
    item_factors: Floats  # [warm_item_count, RANK]

    @classmethod
    def from_svd_sketch(
        cls, preferences: PartitionedMatrix, content: ItemContent, seed: int
    ) -> Self:
        """Initialize the factors by randomized SVD, which saves most of the sweeps."""
        shape = len(preferences.items.entry_counts), RANK
        items: Floats = np.random.default_rng(seed).standard_normal(shape, np.float32)
        for _ in range(2):
            user_sums = preferences.users.sum_linked_rows(items)
            users = user_sums @ _compute_whitening(user_sums)[0]
            item_sums = preferences.items.sum_linked_rows(users)
            whitening, singular_values = _compute_whitening(item_sums)
            items = item_sums @ whitening
        scale = np.sqrt(singular_values)
        return cls(preferences, content, float(singular_values[0]), users * scale, items * scale)

    def run_sweeps(self, settings: FactorSettings, sweep_count: int) -> Self:
        """Return the fit after solving for the users and then the items, `sweep_count` times."""
        users, items = self.user_factors, self.item_factors
        confidence = np.sqrt(self.preferences.items.entry_counts, dtype=np.float32)[:, None]
        for _ in range(sweep_count):
            eigenvalues, rotation = _compute_principal_axes(items)
            users, items = users @ rotation, items @ rotation
            users = self._solve_side(self.preferences.users, users, items, eigenvalues, settings)

            neighbour_term = NeighbourTerm.from_vectors(items, confidence)
            neighbour_means = neighbour_term.compute_neighbour_mean(self.content.neighbour_graph)
            eigenvalues, rotation = _compute_principal_axes(users)
            users, items = users @ rotation, items @ rotation
            items = self._solve_side(
                self.preferences.items,
                items,
                users,
                eigenvalues,
                settings,
                neighbour_means @ rotation,
            )
        return replace(self, user_factors=users, item_factors=items)

    def build_head(
        self, settings: FactorSettings, seed: int, user_features: UserFeatures
    ) -> FittedFactors:
        """Return the item factors, and the priors for cold items and new users."""
        eigenvalues, rotation = _compute_principal_axes(self.item_factors)
        items, counts = self.item_factors @ rotation, self.preferences.items.entry_counts
        norms = np.linalg.norm(items, axis=1)
        min_cold_norm = float(np.quantile(norms[counts > 0], MIN_COLD_NORM_QUANTILE))
        regularization = self._compute_base_regularization(self.preferences.users, settings)
        return FittedFactors(
            head=RankingHead(0, eigenvalues, regularization, min_cold_norm),
            columns=np.column_stack([items, counts.astype(np.float32)]),
            cold_prior=_fit_cold_prior(self.content, items, norms, counts, seed),
            user_prior=fit_user_prior(user_features, self.user_factors @ rotation),
        )

    def _solve_side[Rows: RowArray[Floats]](
        self,
        side: MatrixSide[Rows],
        factors: Rows,
        fixed_factors: RowArray[Floats],
        eigenvalues: Floats,
        settings: FactorSettings,
        neighbour_means: Floats | None = None,
    ) -> Rows:
        """Return new `factors` `[row_count, RANK]`, given the other side's `fixed_factors`.

        All vectors must be in the basis in which the Gram matrix of `fixed_factors` is
        `diag(eigenvalues)`. The unobserved entries then only add a diagonal precision.
        """
        base_regularization = self._compute_base_regularization(side, settings)
        regularization = base_regularization * side.row_lengths**REGULARIZATION_EXPONENT
        precision = eigenvalues + regularization
        prior_means = map_partitions(np.zeros_like, factors)
        if neighbour_means is not None:
            prior_means = neighbour_means * (settings.coupling * regularization / precision)
        no_variance = np.zeros((0, RANK), np.float32)
        means, _, _ = side.solve_rows(
            compute_targets_and_confidence,
            (fixed_factors, no_variance),
            (prior_means, precision, factors),
            SOLVER_STEPS,
        )
        return means

    def _compute_base_regularization(self, side: MatrixSide, settings: FactorSettings) -> float:
        """Return the regularization of a row of `side` that has one entry."""
        # A random matrix of this density has its largest singular value near this sum.
        sides: list[MatrixSide] = [self.preferences.users, self.preferences.items]
        noise_level = sum(np.sqrt(_compute_mean_row_length(rows)) for rows in sides)
        # Above the largest singular value, every factor would shrink to zero.
        regularization = min(settings.regularization * noise_level, self.max_singular_value)
        return float(regularization / _compute_mean_row_length(side) ** REGULARIZATION_EXPONENT)


def _fit_cold_prior(
    content: ItemContent, factors: Floats, norms: Floats, counts: Ints, seed: int
) -> ColdPrior:
    """Regress `sqrt(counts)`, `norms` and the directions of `factors` on the items' content.

    Norm and direction are easier to predict than their product. All warm items have equal weight
    in the two magnitudes, whereas a direction is weighted by the item's number of users.
    """
    magnitudes, is_warm = [np.sqrt(counts, dtype=np.float32), norms], counts > 0
    targets = np.column_stack([*magnitudes, factors / (norms[:, None] + np.float32(1e-12))])
    weights = np.tile(counts[:, None].astype(np.float32), targets.shape[1])
    precision = np.maximum(weights, 1) * (factors.shape[1] / UNIT_SNR_INTERACTION_COUNT)
    weights[:, : len(magnitudes)] = is_warm[:, None]
    precision[:, : len(magnitudes)] = NOISELESS_PRECISION
    return ColdPrior.fit(
        content, is_warm, targets, precision, targets, weights, len(magnitudes), seed
    )


def _compute_mean_row_length(side: MatrixSide) -> float:
    return side.entry_count / side.nonempty_row_count


def _compute_gram(vectors: Floats) -> NDArray[np.float64]:
    return (vectors.T @ vectors).astype(np.float64)


def _compute_principal_axes(vectors: RowArray[Floats]) -> tuple[Floats, Floats]:
    """Return the Gram matrix's eigenvalues `[RANK]`, descending, and eigenvectors (as columns)."""
    eigenvalues, rotation = np.linalg.eigh(sum_partitions(_compute_gram, vectors))
    return np.maximum(eigenvalues[::-1], 0).astype(np.float32), rotation[:, ::-1].astype(np.float32)


def _compute_whitening(vectors: RowArray[Floats]) -> tuple[Floats, Floats]:
    """Return the matrix `[RANK, RANK]` that whitens `vectors`, and their singular values."""
    eigenvalues, rotation = _compute_principal_axes(vectors)
    singular_values = np.sqrt(eigenvalues + np.float32(1e-6) * eigenvalues[0])
    return rotation / singular_values, singular_values
