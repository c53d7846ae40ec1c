"""`cimf evaluate` in process: its options, splits and errors."""

import json

import numpy as np
import pytest

from app.evaluation.config import FOLD_METHODS
from app.splitting.dataset import EvaluationDataset
from app.splitting.folds import split_by_group
from tests.support.evaluate_command import ROWS, get_metric_mean, invoke_evaluate, write_dataset
from tests.support.rows import read_ratings, write_events, write_ratings
from tests.support.service import open_store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("evaluate") / "films")


@pytest.fixture
def evaluate(tmp_path):
    """Run the command, and return its JSON report with each result also under its method."""

    def run_command(*arguments, **options):
        path = tmp_path / "out.json"
        outcome = invoke_evaluate("--folds", 2, *arguments, "--json", path, **options)
        assert outcome.exit_code == 0, (outcome.output, outcome.exception)
        report = json.loads(path.read_text())
        return report | {result["method"]: result for result in report["results"]}

    return run_command


def get_rmse_by_method(report):
    return {result["method"]: get_metric_mean(result) for result in report["results"]}


def test_metrics_match_test_ratings_and_store_is_unchanged(evaluate, store, database_url):
    write_ratings(store, [row[:3] for row in ROWS])
    with store.open_snapshot() as snapshot:
        ratings = EvaluationDataset.from_snapshot(snapshot).interactions.ratings
    folds = split_by_group(np.arange(len(ratings)), 2, seed=7).folds
    fold_errors = [ratings[test] - ratings[train].mean() for train, test in folds]
    initial_state = read_ratings(store), store.statistics.get_totals()

    result = evaluate("--methods", "mean", "--seed", 7, database_url=database_url)["mean"]

    expected_maes = [np.abs(errors).mean() for errors in fold_errors]
    expected_rmse = np.mean([np.sqrt(np.mean(errors**2)) for errors in fold_errors])
    assert result["measures"]["mae"]["folds"] == pytest.approx(expected_maes)
    assert get_metric_mean(result) == pytest.approx(expected_rmse)
    bands = result["by_item_ratings"].values()
    assert sum(band["ratings"] for band in bands) == sum(map(len, fold_errors))
    assert (read_ratings(store), store.statistics.get_totals()) == initial_state
    assert store.models.list_versions() == []


def test_coupling_predicts_cold_items_from_selected_attributes(evaluate, dataset_path):
    options = "--methods", "cimf,pmf,item-coupled,mean", "--split", "cold-item", "--folds", 5
    report = evaluate(dataset_path, *options, "--attributes", "genre")
    rmse = get_rmse_by_method(report)
    control_rmse = get_rmse_by_method(evaluate(dataset_path, *options, "--attributes", "shelf"))

    assert list(report["cimf"]["by_item_ratings"]) == ["0"]
    assert rmse["pmf"] == pytest.approx(rmse["mean"])
    assert "neighbours" not in report["item-coupled"]["by_basis"]
    for name in ("cimf", "item-coupled"):
        assert rmse[name] < 0.85 * min(rmse["mean"], control_rmse[name])


def test_cold_user_is_predicted_from_given_ratings_only(evaluate, dataset_path):
    options = dataset_path, "--methods", "rsvd,mean", "--split", "cold-user"
    without_ratings = get_rmse_by_method(evaluate(*options))
    with_ratings = get_rmse_by_method(evaluate(*options, "--given", 8))

    assert without_ratings["rsvd"] == pytest.approx(without_ratings["mean"])
    assert with_ratings["rsvd"] < 0.9 * with_ratings["mean"]


def test_time_split_exposes_drift_that_kfold_hides(evaluate, tmp_path):
    rows = [
        (user, item, 1 + 4 * index // len(ROWS), time)
        for index, (user, item, _, time) in enumerate(ROWS)
    ]
    options = write_dataset(tmp_path / "drift", rows), "--methods", "mean"

    by_time, by_kfold = evaluate(*options, "--split", "time"), evaluate(*options)

    assert get_metric_mean(by_time["mean"], "mae") == pytest.approx(1.75, 0.01)
    assert get_metric_mean(by_kfold["mean"], "mae") == pytest.approx(1, 0.01)


def test_result_depends_on_seed_but_not_on_other_methods(evaluate, dataset_path):
    def measure_cimf_rmse(*options):
        return get_metric_mean(evaluate(dataset_path, *options)["cimf"])

    rmse = measure_cimf_rmse("--methods", "cimf")

    assert measure_cimf_rmse("--methods", "PMF, cimf,pmf") == rmse
    assert measure_cimf_rmse("--methods", "cimf", "--seed", 1) != rmse


def test_zeros_are_scored_only_as_ratings(evaluate, tmp_path, new_database):
    rows = [
        (user, item, 0 if index % 2 else rating, time)
        for index, (user, item, rating, time) in enumerate(ROWS)
    ]
    path, url = write_dataset(tmp_path / "zeros", rows), new_database("sqlite")
    with open_store(url) as store:
        write_ratings(store, [(user, item, rating or None) for user, item, rating, _ in rows])

    as_events = evaluate(path, "--methods", "mean", "--zeros", "interactions")
    from_files = evaluate(path, "--methods", "mean", "--zeros", "ratings")
    from_store = evaluate("--methods", "mean", "--zeros", "ratings", database_url=url)

    assert as_events["data"]["interactions"] == len(ROWS) // 2
    for report in (from_files, from_store):
        assert (report["data"]["ratings"], report["data"]["scale"]) == (len(ROWS), [0, 5])
        assert get_metric_mean(report["mean"]) > get_metric_mean(as_events["mean"]) + 0.3


def test_events_without_ratings_get_ranking_metrics_only(evaluate, tmp_path):
    rows = [(user, item, "", time) for user, item, rating, time in ROWS if rating >= 4]
    path = write_dataset(tmp_path / "views", rows)

    report = evaluate(path, "--interactions", "--html", tmp_path / "out.html")
    rejected = invoke_evaluate(path, "--interactions", "--methods", "pmf", "--folds", 2)

    assert [result["method"] for result in report["results"]] == ["popular", "served"]
    assert "rmse" not in report["served"]["measures"]
    assert get_metric_mean(report["served"], "ndcg") > get_metric_mean(report["popular"], "ndcg")
    assert "pmf needs ratings" in rejected.output


def test_few_constant_ratings_without_attributes_give_zero_error(evaluate, tmp_path):
    rows = [(f"u{index // 3}", f"i{index % 3}", 3, 1_600_000_000) for index in range(9)]

    report = evaluate(write_dataset(tmp_path / "tiny", rows, []), "--html", tmp_path / "out.html")

    results = [result for result in report["results"] if result["method"] != "popular"]
    errors = [get_metric_mean(result) for result in results]
    assert errors == pytest.approx([0] * (len(FOLD_METHODS) - 1), abs=0.05)


@pytest.mark.parametrize(("is_dated", "expected_split"), [(True, "replay"), (False, "kfold")])
def test_default_split_is_replay_for_dated_events(tmp_path, is_dated, expected_split):
    url = f"sqlite:///{tmp_path}/log.db"
    rows = [
        (f"u{index % 23}", f"i{index % 17}", "view", None, index * 10**9 if is_dated else None)
        for index in range(1, 300)
    ]
    with open_store(url) as store:
        write_events(store, rows)

    outcome = invoke_evaluate("--methods", "popular", database_url=url)

    assert f"Split: {expected_split}" in outcome.output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--methods svd", "'svd': Input should be 'cimf', 'pmf'"),
        ("--dims 10,0", "--dims: '0'"),
        ("--dims ten", "--dims: 'ten'"),
        ("--folds 1", "--folds: 1"),
        ("--seed -1", "--seed: -1"),
        ("--split random", "'kfold', 'cold-item', 'cold-user', 'time', 'last'"),
        ("--split last --folds 3", "--split last has no folds"),
        ("--methods ease", "ease needs --split last"),
        ("--split last --methods cimf", "cimf is not offered with --split last"),
        ("--split last --methods frequency", "frequency lists only repeats"),
        ("--split cold --methods ease", "ease cannot rank items that have no history"),
        ("--split cart", "too few baskets"),
        ("--given 3", "--given needs --split cold"),
        ("--attributes colour", "'colour'. They have ['genre', 'shelf']"),
        ("--split cold-item --folds 90", "too few items"),
        ("--split time --ignore timestamp", "too few distinct timestamps"),
        ("--json /dev/null/out.json", "cannot write in the directory"),
        ("--scale 1:3", "Nothing was evaluated"),
    ],
)
def test_error_message_names_cause(dataset_path, options, cause):
    outcome = invoke_evaluate(dataset_path, *options.split())

    assert isinstance(outcome.exception, SystemExit)
    assert cause in outcome.output


def test_empty_store_is_rejected(new_database):
    url = new_database("sqlite")
    open_store(url).close()

    assert "no ratings or events" in invoke_evaluate(database_url=url).output
    assert "needs a path" in invoke_evaluate("--encoding", "utf-8", database_url=url).output
