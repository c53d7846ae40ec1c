"""Vectors for cold items: a regression on features, blended with the coupled neighbours' mean."""

from dataclasses import dataclass

import numpy as np

from app.model.coupling.eq8_neighbour_term import NeighbourTerm
from app.model.coupling.item_content import ItemContent
from app.numerics.partitioned.array import to_numpy
from app.numerics.partitioned.regression import GroupedRidgeRegression, SparseDesign
from app.numerics.sparse.csr import CsrMatrix, ScipyMatrix, multiply_dense
from app.numerics.types import Floats, Ints, Mask

FOLD_COUNT = 4
SUFFICIENT_HOLDOUT_ITEMS = 4000  # beyond this, more folds would not change the blend
TUNING_ROUNDS = 7
FITTING_ROUNDS = 3
DEFAULT_BLEND = np.array([0.8, 0.3])  # the weights of the regression and of the neighbours
DEFAULT_BLEND_PSEUDOCOUNT = 30  # the strength of that default, in items


@dataclass(frozen=True)
class ColdPrior:
    columns: Ints  # the feature columns that have weights
    weights: Floats  # [len(columns), rank]
    neighbour_term: NeighbourTerm
    neighbour_weights: Floats  # [rank]
    constant: Floats  # [rank]
    variance: Floats  # [rank]: the variance of the prediction error

    @classmethod
    def fit(
        cls,
        content: ItemContent,
        is_warm: Mask,
        targets: Floats,
        data_precision: Floats,
        posterior_means: Floats,
        importance: Floats,
        separate_column_count: int,
        seed: int,
    ) -> ColdPrior:
        """Learn to predict `targets` `[item_count, rank]`, whose precision is `data_precision`.

        `posterior_means` are the targets after shrinkage. The blend is fitted on items that were
        held out of the regression, weighted by `importance`: users mostly see frequently rated
        items, which are better than the average item. The first `separate_column_count` columns
        each get their own penalties and blend.
        """
        columns = content.find_shared_columns(is_warm)
        design = SparseDesign(*content.select_columns(columns))
        signal_variance = np.maximum(posterior_means[is_warm].var(axis=0), 1e-5)
        regression = GroupedRidgeRegression(design, signal_variance, separate_column_count)

        def fit_regression(rows: Mask, rounds: int) -> Floats:
            """Return the fitted values of all items, without the intercept."""
            for _ in range(rounds):
                precision = rows[:, None] / (1 / data_precision + regression.variance)
                regression.refine_weights(targets, precision, retune=rounds == TUNING_ROUNDS)
            return np.asarray(to_numpy(regression.fitted) - to_numpy(regression.weights)[0])

        folds = np.random.default_rng(seed).permutation(len(is_warm)) % FOLD_COUNT
        predictions, holdout = np.zeros_like(targets), np.zeros_like(is_warm)
        for fold in range(FOLD_COUNT):
            if holdout.sum() < SUFFICIENT_HOLDOUT_ITEMS:
                in_fold = is_warm & (folds == fold)
                to_numpy(regression.weights).fill(0)
                rounds = FITTING_ROUNDS if fold else TUNING_ROUNDS
                fitted = fit_regression(is_warm & ~in_fold, rounds)
                predictions[in_fold] = fitted[in_fold]
                predictions[in_fold] -= fitted[is_warm].mean(axis=0)
                holdout |= in_fold
        offset = fit_regression(is_warm, FITTING_ROUNDS)[is_warm].mean(axis=0)

        target_precision = is_warm[:, None] / (1 / data_precision + signal_variance)
        neighbour_term = NeighbourTerm.from_vectors(targets, target_precision)
        neighbour_mean = neighbour_term.compute_neighbour_mean(content.neighbour_graph)
        sources = np.stack([predictions[holdout], neighbour_mean[holdout]])
        noise = 1 / data_precision[holdout]
        sample_weights = importance[holdout] / (1 + noise / signal_variance)
        sample_weights /= sample_weights.sum(axis=0)
        blend = _fit_blend(sources, targets[holdout], sample_weights, separate_column_count)
        errors = targets[holdout] - np.einsum("ak,aik->ik", blend, sources)
        constant = (importance[holdout] * errors).sum(axis=0) / importance[holdout].sum(axis=0)
        variance = (sample_weights * ((errors - constant) ** 2 - noise)).sum(axis=0)
        variance = np.clip(variance, regression.variance / 2, 4 * signal_variance)
        return cls(
            columns,
            to_numpy(regression.weights)[1:] * blend[0],
            neighbour_term,
            blend[1],
            (constant - blend[0] * offset).astype(np.float32),
            variance.astype(np.float32),
        )

    @classmethod
    def create_empty(cls, item_count: int, rank: int) -> ColdPrior:
        """Return a prior that predicts zero for every item."""
        zeros, vectors = np.zeros(rank, np.float32), np.zeros((item_count, rank), np.float32)
        neighbour_term = NeighbourTerm.from_vectors(vectors, vectors)
        return cls(np.zeros(0, np.int64), vectors[:0], neighbour_term, zeros, zeros, zeros)

    def predict_vectors(self, content: ItemContent) -> Floats:
        """Return `[item_count, rank]`."""
        features, _ = content.select_columns(self.columns)
        regressed = multiply_dense(CsrMatrix.from_scipy(features), self.weights)
        neighbour_mean = self.neighbour_term.compute_neighbour_mean(content.neighbour_graph)
        return self.constant + regressed + self.neighbour_weights * neighbour_mean

    def compute_explained_variance(self, content: ItemContent, field_count: int) -> np.ndarray:
        """Return `[field_count]`: the variance of the vectors that each field accounts for."""
        features, fields = content.select_columns(self.columns)
        variances = (
            _compute_total_variance(features[:, fields == field], self.weights[fields == field])
            for field in range(field_count)
        )
        return np.fromiter(variances, float)


def _compute_total_variance(features: ScipyMatrix, weights: Floats) -> float:
    if not len(weights):
        return 0.0
    return float(multiply_dense(CsrMatrix.from_scipy(features), weights).var(axis=0).sum())


def _fit_blend(
    sources: Floats, targets: Floats, sample_weights: np.ndarray, separate_column_count: int
) -> Floats:
    """Regress `targets` on `sources` `[2, item_count, rank]`, and return weights `[2, rank]`."""
    centred = sources - (sample_weights * sources).sum(axis=1, keepdims=True)
    gram = np.einsum("ik,aik,bik->kab", sample_weights, centred, centred)
    moments = np.einsum("ik,aik,ik->ka", sample_weights, centred, targets)
    for sums in (gram, moments):
        sums[separate_column_count:] = sums[separate_column_count:].sum(axis=0)
    relative_strength = DEFAULT_BLEND_PSEUDOCOUNT * (sample_weights**2).sum(axis=0)
    shrinkage = relative_strength * np.trace(gram, axis1=1, axis2=2) / 2 + 1e-12
    gram += shrinkage[:, None, None] * np.eye(2)
    moments += shrinkage[:, None] * DEFAULT_BLEND
    blend = np.clip(np.linalg.solve(gram, moments[..., None])[..., 0].T, 0, 1.5)
    return np.asarray(blend, np.float32)
