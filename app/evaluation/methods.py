"""The methods that cross-validation can compare, by name."""

from collections.abc import Callable

from app.evaluation.baseline_predictors import BiasPredictor, MeanPredictor, PopularityPredictor
from app.evaluation.config import EvaluationConfig, MethodName
from app.evaluation.fold import Fold
from app.evaluation.paper.factorization import build_factorization_learner, build_ismf_learner
from app.evaluation.paper.neighbourhood import (
    build_ibcf_learner,
    build_item_knn_learner,
    build_user_knn_learner,
)
from app.evaluation.predictor import TunableMethod
from app.evaluation.served_model import ServedModel
from app.evaluation.similarity.graphs import NeighbourhoodConfig
from app.numerics.sparse.top_k_product import SimilarityKind


def build_method(name: MethodName, fold: Fold, config: EvaluationConfig) -> TunableMethod:
    training, graphs = fold.training, fold.training.graphs
    knn_config = NeighbourhoodConfig(config.neighbours, config.min_common, config.shrinkage)
    builders: dict[MethodName, Callable[[], TunableMethod]] = {
        "cimf": lambda: build_factorization_learner(
            training, item_graph=graphs.build_raw_coupling_graph()
        ),
        "pmf": lambda: build_factorization_learner(training),
        "rsvd": lambda: build_factorization_learner(training, penalty_per_rating=True),
        "ismf": lambda: build_ismf_learner(training),
        "psmf": lambda: build_factorization_learner(
            training, item_graph=graphs.get_overlap_graph(SimilarityKind.PEARSON)
        ),
        "csmf": lambda: build_factorization_learner(
            training, item_graph=graphs.get_overlap_graph(SimilarityKind.COSINE)
        ),
        "jsmf": lambda: build_factorization_learner(
            training, item_graph=graphs.get_overlap_graph(SimilarityKind.JACCARD)
        ),
        "ubcf": lambda: build_user_knn_learner(training),
        "ibcf": lambda: build_ibcf_learner(training),
        "item-cosine": lambda: build_item_knn_learner(training, "cosine", knn_config),
        "item-pearson": lambda: build_item_knn_learner(training, "pearson", knn_config),
        "item-adjusted": lambda: build_item_knn_learner(training, "adjusted_cosine", knn_config),
        "item-coupled": lambda: build_item_knn_learner(
            training, "adjusted_cosine", knn_config, coupled=True
        ),
        "mean": lambda: TunableMethod(lambda _: MeanPredictor(training)),
        "biases": lambda: TunableMethod(lambda _: BiasPredictor(training)),
        "popular": lambda: TunableMethod(lambda _: PopularityPredictor(fold.train)),
        "served": lambda: TunableMethod(
            lambda _: ServedModel(fold.train, config.seed, fold.candidates)
        ),
    }
    return builders[name]()
