"""One `cimf evaluate` process that compares every method: its tables, JSON and HTML report."""

import json
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from app.evaluation.config import FACTORIZATIONS, FOLD_METHODS
from tests.support.evaluate_command import ATTRIBUTES, ROWS, get_metric_mean, write_dataset
from tests.support.processes import run_cimf

MARKUP = "<img src=x onerror=alert(1)>[bold red]"


class EvaluationOutput(NamedTuple):
    directory: Path
    stdout: str
    report: dict


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """The names of the data set and of one attribute contain HTML and terminal markup."""
    directory = tmp_path_factory.mktemp("all_methods")
    attributes = [{**values, MARKUP: "x"} for values in ATTRIBUTES]
    path = write_dataset(directory / MARKUP, attributes=attributes)
    options = "--dims", "8,4", "--folds", 3, "--json", "out.json", "--html", "out.html"
    process = run_cimf("evaluate", path, *options, cwd=directory)
    assert process.returncode == 0, process.stderr
    report = json.loads((directory / "out.json").read_text())
    return EvaluationOutput(directory, process.stdout, report)


def test_every_method_reports_mean_and_standard_deviation(output):
    results = output.report["results"]
    expected = [
        (name, dims)
        for name in FOLD_METHODS
        for dims in ([4, 8] if name in FACTORIZATIONS else [None])
    ]

    assert [(result["method"], result["dims"]) for result in results] == expected
    assert output.report["data"]["ratings"] == len(ROWS)
    for result in results:
        errors = set() if result["method"] == "popular" else {"mae", "rmse"}
        assert set(result["measures"]) == errors | {"ndcg", "recall", "coverage", "fit_seconds"}
        for summary in result["measures"].values():
            assert len(summary["folds"]) == 3
            assert summary["mean"] == pytest.approx(np.mean(summary["folds"]))
            assert summary["sd"] == pytest.approx(np.std(summary["folds"], ddof=1))
        assert f"{get_metric_mean(result, 'ndcg'):.4f}" in output.stdout
    assert {path.name for path in output.directory.iterdir()} == {MARKUP, "out.json", "out.html"}


def test_personalized_methods_outperform_baselines(output):
    results = {result["method"]: result for result in output.report["results"]}
    max_rmse = 0.9 * get_metric_mean(results["biases"])
    min_ndcg = get_metric_mean(results["popular"], "ndcg")

    for name in (*FACTORIZATIONS, "ubcf", "ibcf", "item-adjusted", "item-coupled", "served"):
        assert get_metric_mean(results[name]) < max_rmse, name
        assert get_metric_mean(results[name], "ndcg") > min_ndcg, name


def test_improvement_is_100_times_difference_from_cimf(output):
    results = [result for result in output.report["results"] if result["dims"] == 4]
    rmse = {result["method"]: get_metric_mean(result) for result in results}

    row = next(line for line in output.stdout.splitlines() if "RMSE 4D" in line)

    improvement = 100 * (rmse["pmf"] - rmse["cimf"])
    assert row.split()[2:4] == [f"{rmse['pmf']:.4f}", f"({improvement:+.2f})"]


def test_html_report_is_self_contained_and_escapes_names(output):
    tags, links, texts = [], [], []

    class RecordingParser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            links.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            texts.append(data)

    page = (output.directory / "out.html").read_text("utf-8")
    RecordingParser().feed(page)

    assert tags.count("svg") == 6
    assert not links and not {"script", "img"} & set(tags) and "url(" not in page
    assert f"Evaluation of {MARKUP}" in texts
    assert MARKUP in output.stdout
