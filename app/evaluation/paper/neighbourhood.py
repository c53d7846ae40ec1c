"""Neighbourhood methods: a rating is a baseline plus the weighted mean of residuals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from app.evaluation.predictor import FoldTrainingData, Predictor, TunableMethod
from app.evaluation.similarity.graphs import NeighbourhoodConfig, RatingMeasure, build_rating_graph
from app.numerics.jit.kernels import kernel
from app.numerics.optimization.grid_search import Hyperparameters, build_geometric_grid
from app.numerics.sparse.csr import CsrMatrix, get_row_entries
from app.numerics.types import Floats, Ints, Mask

NEIGHBOURHOOD_GRIDS = {
    "neighbours": [25, 50, 100, 200, 400, 800, 1600],
    "min_common": [2, 3, 5, 8, 12, 20, 30],
}
DAMPING_GRID = build_geometric_grid(1, 1.5)

# Maps users and items, both [pair_count], to ratings [pair_count].
type BaselineFunction = Callable[[Ints, Ints], Floats]


@dataclass(frozen=True)
class Neighbourhood:
    """Two matrices whose product is the sum of similarity times residual for each pair.

    If user-based, `left` holds user similarities and `right` holds residuals. If item-based,
    `left` holds residuals and `right` holds item similarities.
    """

    left: CsrMatrix  # [user_count, link_count]
    right: CsrMatrix  # [link_count, item_count]
    is_user_based: bool
    damping: float = 0  # the weight of the baseline


@dataclass(frozen=True)
class WeightedSumPredictor(Predictor):
    """Predicts from the first neighbourhood that has a rating for the pair, or the baseline."""

    baseline: BaselineFunction
    neighbourhoods: Mapping[str, Neighbourhood]
    item_count: int

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self._predict_with_sources(users, items)[0]

    def classify_predictions(self, users: Ints, items: Ints) -> Mapping[str, Mask]:
        return self._predict_with_sources(users, items)[1]

    def _predict_with_sources(self, users: Ints, items: Ints) -> tuple[Floats, dict[str, Mask]]:
        ratings, sources, is_pending = self.baseline(users, items), {}, np.ones(len(users), bool)
        pairs = users.astype(int), items.astype(int), np.argsort(users, kind="stable")
        for name, neighbourhood in self.neighbourhoods.items():
            total, weight = _sum_neighbours(
                neighbourhood.left,
                neighbourhood.right,
                neighbourhood.is_user_based,
                self.item_count,
                *pairs,
            )
            sources[name] = is_covered = is_pending & (weight > 0)
            ratings[is_covered] += total[is_covered] / (weight[is_covered] + neighbourhood.damping)
            is_pending = is_pending & ~is_covered
        return ratings, {**sources, "mean": is_pending}


def build_item_knn_learner(
    training: FoldTrainingData,
    measure: RatingMeasure,
    config: NeighbourhoodConfig,
    *,
    coupled: bool = False,
) -> TunableMethod:
    """Return item kNN. Without shrinkage it follows Sarwar et al. (2001), around the user's mean.

    With shrinkage it follows Koren (2008): around user and item biases, and damped towards them.
    With `coupled`, an item's coupled neighbours are used if the user rated none of its others.
    """
    baseline = training.biases.predict if config.shrinkage else _build_user_mean_baseline(training)
    residuals = _compute_residuals(training, baseline)
    graphs = {
        "neighbours": build_rating_graph(training.rating_matrix, measure, config, training.workers)
    }
    grids = {"damping": DAMPING_GRID} if config.shrinkage else {}
    if coupled:
        graphs["coupled"] = training.graphs.build_normalized_coupling_graph()
        grids["coupled_damping"] = DAMPING_GRID
    links = {name: CsrMatrix.from_scipy(graph.T) for name, graph in graphs.items()}

    def fit_predictor(settings: Hyperparameters) -> WeightedSumPredictor:
        dampings = settings.get("damping", 0), settings.get("coupled_damping", 0)
        neighbourhoods = {
            name: Neighbourhood(residuals, links[name], False, damping)
            for name, damping in zip(links, dampings, strict=False)
        }
        return WeightedSumPredictor(baseline, neighbourhoods, training.item_count)

    return TunableMethod(fit_predictor, grids)


def build_ibcf_learner(training: FoldTrainingData) -> TunableMethod:
    """Return the CIMF paper's IBCF: unshrunk adjusted cosine, with a tuned neighbourhood."""
    return TunableMethod(
        lambda settings: build_item_knn_learner(
            training, "adjusted_cosine", _build_config(settings)
        ).fit({}),
        NEIGHBOURHOOD_GRIDS,
    )


def build_user_knn_learner(training: FoldTrainingData) -> TunableMethod:
    """Return user kNN: Resnick's formula, on Pearson correlations between users."""
    means, by_item = _build_user_mean_baseline(training), training.rating_matrix.T.tocsr()
    residuals = _compute_residuals(training, means)

    def fit_predictor(settings: Hyperparameters) -> WeightedSumPredictor:
        graph = build_rating_graph(by_item, "pearson", _build_config(settings), training.workers)
        neighbours = Neighbourhood(CsrMatrix.from_scipy(graph), residuals, True)
        return WeightedSumPredictor(means, {"neighbours": neighbours}, training.item_count)

    return TunableMethod(fit_predictor, NEIGHBOURHOOD_GRIDS)


def _build_config(settings: Hyperparameters) -> NeighbourhoodConfig:
    return NeighbourhoodConfig(int(settings["neighbours"]), int(settings["min_common"]))


def _build_user_mean_baseline(training: FoldTrainingData) -> BaselineFunction:
    counts = np.diff(training.rating_matrix.indptr)
    means = np.where(
        counts, training.rating_matrix.sum(axis=1) / np.maximum(counts, 1), training.mean_rating
    )
    return lambda users, _: means[users].astype(np.float32)


def _compute_residuals(training: FoldTrainingData, baseline: BaselineFunction) -> CsrMatrix:
    ratings = CsrMatrix.from_scipy(training.rating_matrix)
    return ratings._replace(data=ratings.data - baseline(ratings.get_entry_rows(), ratings.indices))


@kernel
def _sum_neighbours(
    left: CsrMatrix,
    right: CsrMatrix,
    is_user_based: bool,
    item_count: int,
    users: Ints,
    items: Ints,
    pair_order: Ints,
) -> tuple[Floats, Floats]:
    """Return the sums of similarity times residual, and of similarity, both `[pair_count]`.

    `pair_order` must group the pairs by user, so that each user's sums are computed once.
    """
    totals, weights = np.empty(len(users), np.float32), np.empty(len(users), np.float32)
    sums, last_user = np.zeros((item_count, 2), np.float32), np.full(item_count, -1)
    indptr, columns, values = right
    user = -1
    for pair in pair_order:
        if users[pair] != user:
            user = users[pair]
            links, left_values = get_row_entries(left, user)
            for index, link in enumerate(links):
                for entry in range(indptr[link], indptr[link + 1]):
                    item = np.uint32(columns[entry])
                    if last_user[item] != user:
                        last_user[item], sums[item, 0], sums[item, 1] = user, 0, 0
                    sums[item, 0] += left_values[index] * values[entry]
                    sums[item, 1] += left_values[index] if is_user_based else values[entry]
        is_covered = last_user[items[pair]] == user
        totals[pair], weights[pair] = (
            is_covered * sums[items[pair], 0],
            is_covered * sums[items[pair], 1],
        )
    return totals, weights
