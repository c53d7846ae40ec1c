"""The cost of a page of lists, and the accuracy of audiences."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from app.io.exporting.user_batches import UserPages, map_user_batches
from app.serving.audience import estimate_daily_rate, score_audience_entries
from app.serving.list_pipeline import compute_lists
from app.serving.schemas.list_request import ListRequest
from app.settings import Settings
from app.storage import Store
from benchmarks import data, servers, stores
from benchmarks.client import Request
from benchmarks.context import BenchmarkContext, print_comparison, print_result
from benchmarks.stores import Site

ROUND_COUNT = 5  # the two kinds of request alternate, so that a change in load affects both
REQUESTS_PER_ROUND = 200
AUDIENCE_DATASETS = ("gifts", "articles", "ml-100k")
TRAINING_SHARE = 0.9
AUDIENCE_ITEM_COUNT = 200
AUDIENCE_SIZE = 50
METHODS = ("audience", "list score", "recent activity", "event count")


def run_pages(bench: BenchmarkContext) -> None:
    """Five rows of ten in one call, beside a plain top-10, in the server's CPU time."""
    for name, site in stores.iter_sites(bench):
        attribute = site.attribute
        facets = site.server.fetch_json(f"/users/{site.users[0]}/facets/{attribute}?n=4")["values"]
        facet_rows = [{"filter": {attribute: {"in": [facet["value"]]}}} for facet in facets]
        mixed = [{"list": "recent"}, {}, {"source": "recent"}, {"list": "trending"}]
        for work, rows in (
            ("A home page", [*mixed, {"list": "popular"}]),
            ("Five personal rows", [{}, *facet_rows]),
        ):
            make_page_request = partial(_make_page_request, site, rows)
            page_ms, plain_ms = np.median(
                [
                    [
                        _measure_cpu_ms(site, make)
                        for make in (make_page_request, site.make_list_request)
                    ]
                    for _ in range(ROUND_COUNT)
                ],
                axis=0,
            )
            print_comparison(f"{work}, {name}", page_ms, plain_ms, "ms", "under 4x")


def _make_page_request(site: Site, rows: object) -> Request:
    return Request("/pages", {"user_id": random.choice(site.users), "rows": rows})


def _measure_cpu_ms(site: Site, make_request: Callable[[], Request]) -> float:
    requests = (make_request() for _ in range(REQUESTS_PER_ROUND))
    return site.server.measure_cpu_ms(requests) / REQUESTS_PER_ROUND


def run_audience(bench: BenchmarkContext) -> None:
    """Precision of an item's top 50 users, on the last tenth of the events."""
    print_result("", "".join(f"{method:>17}" for method in METHODS))
    for name in filter(bench.is_selected, AUDIENCE_DATASETS):
        directory = bench.get_dataset_directory("events") / name
        events = pl.read_csv(directory / "events.csv.gz", schema_overrides=data.ID_COLUMNS)
        is_training = pl.col("timestamp") <= pl.col("timestamp").quantile(TRAINING_SHARE)
        training, test = events.filter(is_training), events.filter(~is_training)
        path = bench.scratch_directory / f"{name}-events.csv"
        training.with_columns(type=pl.coalesce("^type$", pl.lit(data.EVENT_TYPE))).write_csv(path)
        fill = partial(_import_files, [directory / "items.jsonl.gz", path])
        database = stores.create_trained_database(bench, f"audience-{name}", fill)
        item_ids = training["item_id"].unique().sort()
        item_ids = item_ids.filter(item_ids.is_in(test["item_id"].implode()))
        item_ids = item_ids.sample(min(AUDIENCE_ITEM_COUNT, len(item_ids)), seed=bench.seed)
        # Every method ranks the same users: those with no earlier event for the item.
        choices = test.select(*data.ID_COLUMNS, is_chosen=True).unique()
        pairs = (
            _score_pairs(database, item_ids.to_list())
            .join(training, list(data.ID_COLUMNS), "anti")
            .join(choices, list(data.ID_COLUMNS), "left")
            .sort("item_id", "user_id")
        )
        is_chosen = pl.col("is_chosen").fill_null(False)
        precisions = pairs.group_by("item_id").agg(
            is_chosen.top_k_by(method, AUDIENCE_SIZE).mean().alias(method) for method in METHODS
        )
        means = precisions.select(METHODS).mean().row(0)
        print_result(name, "".join(f"{mean:17.4f}" for mean in means))


def _import_files(paths: list[Path], database: str) -> None:
    for path in paths:
        servers.run_command(database, "import", path)


def _score_pairs(database: str, item_ids: list[str]) -> pl.DataFrame:
    settings = Settings(database_url=database)
    request = ListRequest(candidates=item_ids, n=len(item_ids))
    with Store.open(database, cache_dir=settings.cache_dir) as store:
        return pl.concat(
            map_user_batches(store, settings, request, _score_batch, lambda *_: None, 1)
        )


def _score_batch(_: int, pages: UserPages) -> pl.DataFrame:
    rows = []
    for user_id, page in pages:
        history, now = page[0].inputs.record.history, page[0].inputs.counts.trends.now
        activity = estimate_daily_rate(history, now), len(history.items)
        list_scores = {
            entry["item_id"]: entry["score"] for entry in compute_lists(page)[0]["items"]
        }
        rows += [
            (user_id, entry["item_id"], entry["score"], list_scores[entry["item_id"]], *activity)
            for entry in score_audience_entries(page)
        ]
    return pl.DataFrame(rows, data.ID_COLUMNS | dict.fromkeys(METHODS, pl.Float64), orient="row")
