"""Training agrees with serving, with its own gradients, and across thread counts."""

import numpy as np
import pytest

from app.model.parameters.ranking_head import fold_in_preferences
from app.model.ranking.scorer import apply_asinh
from app.model.serialization.model_arrays import serialize_model
from app.numerics.partitioned import array, matrix
from app.numerics.workers import ThreadWorkers
from app.splitting.holdout import Holdout
from app.training import training_data
from app.training.fitting.implicit_factors import FactorSettings, ImplicitFactorFit
from app.training.fitting.ranking_losses import (
    RankingExamples,
    compute_approx_ndcg_loss,
    compute_scores,
    compute_softmax_loss,
)
from app.training.pipeline import fit_model
from app.training.training_data import TrainingData
from app.training.validation.examples import collect_examples
from app.training.validation.queries import ValidationQuery
from tests.support.synthetic_shop import serve_small_shop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop():
    return serve_small_shop()[0]


def test_training_scores_equal_served_scores():
    shop, server = serve_small_shop()
    history, ranker = shop.get_history(3), server.ranker
    query = server.build_query(history)
    rows = ranker.retrieve_candidates(query, ~shop.is_cold)
    eligible = np.isin(np.arange(server.model.item_count), rows)
    rows = ranker.retrieve_candidates(query, eligible)
    validation_query = ValidationQuery("next", 0, 3, history, rows[:1], np.ones(1, np.float32))
    holdout = Holdout(None, 0.2, ~eligible, 0)
    examples = collect_examples(ranker, [(validation_query, query)], holdout, True, False)
    assert len(examples.gains) == len(rows)

    scorer, weights = ranker.get_scorer(query), server.model.trained.score_weights
    columns = [weights.column_names.index(column.name) for column in scorer.columns]
    examples = examples._replace(values=apply_asinh(examples.values, scorer.units))
    actual = compute_scores(examples, weights.table[:, :, columns].copy())
    assert actual == pytest.approx(ranker.score_items(query, rows), abs=1e-3)


@pytest.mark.parametrize("loss", [compute_softmax_loss, compute_approx_ndcg_loss])
def test_loss_gradient_matches_finite_differences(loss):
    rng = np.random.default_rng(0)
    scores, gains = rng.normal(0, 0.3, 60).astype("f"), (rng.random(60) < 0.2).astype("f")
    indptr, unused = np.array([0, 25, 60]), np.zeros((2, 1), "f")
    examples = RankingExamples(
        indptr, np.arange(2), unused, unused, np.zeros(60, "b"), 0 * scores, gains, gains < 0, gains
    )
    expected = [
        100 * (loss(examples, scores + step)[0] - loss(examples, scores - step)[0])
        for step in np.eye(60, dtype="f") / 200
    ]
    assert loss(examples, scores)[1] == pytest.approx(expected, abs=5e-3)


def test_fold_in_reproduces_trained_user_factors(shop, workers):
    data, settings = TrainingData.from_dataset(shop.dataset, workers, 0), FactorSettings()
    preferences, content = data.build_preference_matrix(), data.build_content(data.warm_rows)
    fit = ImplicitFactorFit.from_svd_sketch(preferences, content, 0).run_sweeps(settings, 40)
    head, columns, *_ = fit.build_head(settings, 0, data.user_features)
    [partition], item_factors = preferences.users.matrix.partitions, columns[:, :-1]
    for user in range(0, 300, 30):
        entries = slice(*partition.indptr[user : user + 2])
        history_factors = item_factors[partition.indices[entries]].copy()
        user_factors = fold_in_preferences(head, history_factors, partition.data[entries])
        expected = fit.item_factors @ fit.user_factors.to_numpy()[user]
        assert item_factors @ user_factors == pytest.approx(expected, abs=0.01)


def test_model_from_many_partitions_is_independent_of_thread_count(shop, monkeypatch):
    for module in (matrix, training_data):
        monkeypatch.setattr(module, "ENTRIES_PER_PARTITION", 700)
    models = []
    for thread_count in (1, 3):
        with ThreadWorkers(thread_count) as workers:
            data = TrainingData.from_dataset(shop.dataset, workers, 0)
            assert len(data.logs.partitions) > array.SUM_FAN_IN
            models.append(serialize_model(fit_model(shop.dataset, workers=workers).model))
    assert all(np.array_equal(models[0][name], models[1][name]) for name in models[0])
