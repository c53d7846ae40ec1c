"""The benchmark scripts, which reproduce the documented accuracy from published data sets."""

import json
from datetime import datetime

import numpy as np
import openpyxl
import pytest

from app.evaluation.temporal_evaluation import measure_lists
from app.splitting.temporal import build_temporal_split
from benchmarks import accuracy, data
from benchmarks.client import Client
from benchmarks.prepare import prepare_datasets
from tests.support.evaluate_command import get_metric_mean, invoke_evaluate
from tests.support.processes import Server

RETAIL_HEADER = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID"


def test_http_benchmark_and_evaluate_command_agree_on_ndcg(tmp_path, new_database):
    rng = np.random.default_rng(0)
    sequences = [(start + np.arange(6)) % 60 + 1 for start in rng.integers(60, size=150)]
    lines = (" ".join(map(str, [user, *items])) for user, items in enumerate(sequences, 1))
    (tmp_path / "Beauty.txt").write_text("\n".join(lines))
    attributes = {str(item): [item % 7] for item in range(1, 61)}
    (tmp_path / "Beauty_item2attributes.json").write_text(json.dumps(attributes))
    prepare_datasets(tmp_path, tmp_path / "data")
    directory, report_path = tmp_path / "data/events/beauty", tmp_path / "out.json"
    split = build_temporal_split(data.load_dataset(directory), "last", 0, accuracy.MAX_QUERIES)

    with Server(new_database("sqlite")) as server:
        lists, _ = accuracy.replay_temporal_split(Client(server.port), split)
    invoke_evaluate(directory, "--split", "last", "--methods", "served", "--json", report_path)

    (result,) = json.loads(report_path.read_text())["results"]
    command_ndcg = get_metric_mean(result, "ndcg")
    assert len(lists) == 150 and command_ndcg > 0.7
    assert measure_lists(split, lists)["ndcg"].mean == pytest.approx(command_ndcg, abs=0.02)


def test_retail_workbook_keeps_only_product_orders_of_known_customers(tmp_path):
    workbook, noon = openpyxl.Workbook(), datetime(2011, 1, 1, 12)
    for row in (
        RETAIL_HEADER.split(","),
        [1, 71053, "LANTERN ", 6, noon, 3, 17850],
        [1, 71053, "LANTERN", 2, noon, 4.5, 17850],
        [1, "85123A", "HEART", 1, noon, 2.55, 17850],
        [1, "POST", "POSTAGE", 1, noon, 18, 17850],
        ["C2", 71053, "LANTERN", -1, noon, 3, 17850],
        [3, 71053, 20713, 1, noon, 3, None],
    ):
        workbook.active.append(row)
    workbook.save(tmp_path / "Online Retail.xlsx")

    prepare_datasets(tmp_path, tmp_path)

    events = data.read_events(tmp_path / "events/gifts").drop("type").rows()
    time = 1_293_883_200_000_000
    assert events == [("17850", "71053", time, 8), ("17850", "85123A", time, 1)]
    lantern = {"id": "71053", "title": "LANTERN", "attributes": {"price": 3.75}}
    assert data.read_items(tmp_path / "events/gifts")[0] == lantern
