"""Equation 7 of the CIMF paper, and the options that distinguish its seven factorizations."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from app.evaluation.paper.gradient_descent import LossTerms, minimize_loss
from app.evaluation.predictor import NEIGHBOURHOOD_SIZES, FoldTrainingData, Predictor, TunableMethod
from app.evaluation.similarity.graphs import NeighbourhoodConfig, build_rating_graph
from app.numerics.jit.kernels import dot, kernel
from app.numerics.optimization.grid_search import Grids, Hyperparameters, build_geometric_grid
from app.numerics.sparse.csr import CsrMatrix
from app.numerics.types import Floats, Ints


@dataclass(frozen=True)
class FactorPredictor(Predictor):
    """Equation 7: the mean rating plus a dot product."""

    mean: np.float32
    user_factors: Floats  # P: [user_count, rank]
    item_factors: Floats  # Q: [item_count, rank]

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.mean + _compute_pair_dots(
            self.user_factors, self.item_factors, users.astype(int), items.astype(int)
        )

    def score_items(self, users: Ints, item_count: int) -> Floats:
        return self.user_factors[users] @ self.item_factors.T


def build_factorization_learner(
    training: FoldTrainingData,
    *,
    item_graph: csr_array | None = None,
    user_graph: csr_array | None = None,
    normalize: bool = False,
    penalty_per_rating: bool = False,
) -> TunableMethod:
    """Return the method that minimizes equation 8.

    Each graph holds one side's similarities, with the nearest neighbour first in each row.
    `normalize` makes a row's neighbour weights sum to 1. `penalty_per_rating` multiplies lambda by
    the row's number of ratings, as RSVD does.
    """
    by_user = training.rating_matrix.copy()
    by_user.data -= training.mean_rating
    by_item = by_user.T.tocsr()

    def build_loss_terms(
        residuals: csr_array, graph: csr_array | None, settings: Hyperparameters
    ) -> LossTerms:
        counts = np.diff(residuals.indptr)
        multipliers = np.maximum(counts, 1) if penalty_per_rating else np.ones_like(counts)
        penalties = (settings["lambda"] * multipliers).astype(np.float32)
        if graph is None:
            return LossTerms.from_matrices(
                residuals, penalties, 0, csr_array((len(counts), len(counts)))
            )
        weights = _compute_neighbour_weights(graph, settings["neighbours"], normalize)
        return LossTerms.from_matrices(residuals, penalties, settings["alpha"], weights)

    def fit_predictor(settings: Hyperparameters) -> FactorPredictor:
        sides = (
            build_loss_terms(by_user, user_graph, settings),
            build_loss_terms(by_item, item_graph, settings),
        )
        return FactorPredictor(
            training.mean_rating, *minimize_loss(*sides, int(settings["dims"]), training.seed)
        )

    # Lambda removes weak factors, so the grid is centred near the singular values of pure noise.
    counts = [np.diff(residuals.indptr) for residuals in (by_user, by_item)]
    noise_level = np.mean([np.sqrt(np.average(count, weights=count)) for count in counts])
    penalty = float((by_user.data.std() or 1) * noise_level / 2)
    if penalty_per_rating:
        penalty *= sum(map(np.count_nonzero, counts)) / (2 * by_user.nnz)
    grids: Grids = {"lambda": build_geometric_grid(penalty, 1.3)}
    if item_graph is not None:
        grids = {
            "neighbours": NEIGHBOURHOOD_SIZES,
            **grids,
            "alpha": build_geometric_grid(penalty / 2, 2),
        }
    return TunableMethod(fit_predictor, grids)


def build_ismf_learner(training: FoldTrainingData) -> TunableMethod:
    """Return ISMF, which regularizes users and items towards their best correlated neighbours."""
    items, users = (
        build_rating_graph(
            ratings, "pearson", NeighbourhoodConfig(NEIGHBOURHOOD_SIZES[-1]), training.workers
        )
        for ratings in (training.rating_matrix, training.rating_matrix.T.tocsr())
    )
    return build_factorization_learner(training, item_graph=items, user_graph=users, normalize=True)


def _compute_neighbour_weights(graph: csr_array, count: float, normalize: bool) -> csr_array:
    """Return the first `count` entries of each row of `graph`."""
    neighbours = CsrMatrix.from_scipy(graph)
    ranks = np.arange(graph.nnz) - neighbours.indptr[neighbours.get_entry_rows()]
    nearest = neighbours.filter_entries(ranks < count).to_scipy(graph.shape[1])
    if not normalize:
        return nearest
    row_sums = nearest.sum(axis=1)
    return diags_array(1 / np.where(row_sums > 0, row_sums, 1)) @ nearest


@kernel
def _compute_pair_dots(p: Floats, q: Floats, users: Ints, items: Ints) -> Floats:
    products = np.empty(len(users), np.float32)
    for index in range(len(users)):
        products[index] = dot(p[users[index]], q[items[index]])
    return products
