"""`cimf evaluate` on temporal splits of the demo's planted trends, repeats and baskets."""

import json

import pytest

from app.demo import populate_store
from tests.support.evaluate_command import get_metric_mean, invoke_evaluate
from tests.support.service import open_store


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    """Run the command, and return NDCG by method and the JSON report."""
    directory = tmp_path_factory.mktemp("temporal")
    url = f"sqlite:///{directory}/shop.db"
    with open_store(url) as store:
        populate_store(store, 200)

    def run_command(split, *options):
        options += "--json", directory / "out.json", "--html", directory / "out.html"
        outcome = invoke_evaluate("--split", split, "--lists", 400, *options, database_url=url)
        assert outcome.exit_code == 0, (outcome.output, outcome.exception)
        report = json.loads((directory / "out.json").read_text())
        ndcg = {result["method"]: get_metric_mean(result, "ndcg") for result in report["results"]}
        assert all(f"{value:.4f}" in outcome.output for value in ndcg.values())
        assert not report["notes"]
        return ndcg, report

    return run_command


def test_replay_rewards_trend_and_repeat_baselines_and_served_model_most(evaluate):
    ndcg, report = evaluate("replay")

    assert report["data"]["repeats"] and report["data"]["lists"] > 200
    assert ndcg["trending"] > 1.2 * ndcg["popular"]
    # The latest sessions are trends and repeats. The cart and cold tests cover the other baselines.
    for name in ("frequency", "tifu-knn"):
        assert ndcg[name] > 2 * ndcg["popular"], name
    assert max(ndcg, key=ndcg.get) == "served", ndcg


def test_item_to_item_methods_complete_carts(evaluate):
    ndcg, report = evaluate("cart")

    assert "frequency" not in ndcg and not report["data"]["repeats"]
    assert min(ndcg["item-knn"], ndcg["ease"], ndcg["served"]) > max(0.8, ndcg["popular"])


def test_cold_items_are_ranked_by_attributes(evaluate):
    ndcg, _ = evaluate("cold")
    price_only_ndcg, _ = evaluate("cold", "--attributes", "price")

    assert list(ndcg) == ["tfidf", "served"]
    assert min(ndcg.values()) > 1.3 * max(price_only_ndcg.values())
