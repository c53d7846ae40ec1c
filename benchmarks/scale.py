"""Scalability in items, events, users and text, on generated data."""

import random
import sys
import time
from statistics import fmean
from unittest.mock import patch
from uuid import uuid4

from app.demo import populate_store
from app.model.ranking import ranker
from app.serving.recommender import Recommender
from app.serving.schemas.list_request import ListRequest
from benchmarks import servers, stores
from benchmarks.context import BenchmarkContext, print_comparison, print_result
from benchmarks.generated import Shop
from benchmarks.load import run_load, write_in_background
from benchmarks.servers import Cost
from benchmarks.stores import MARKETPLACE, SHOP, Site

LARGE_SHOP = Shop(events=10_000_000, items=100_000, users=500_000)
CATALOGUES = [MARKETPLACE._replace(items=10_000), MARKETPLACE]
TEXT_SHOP = Shop(events=200_000, items=100_000, users=10_000, description_words=100, tags=40)
RECALL_USER_COUNT = 100
DASK_SHOPS = [Shop(events=20 * users, items=5_000, users=users) for users in (50_000, 500_000)]


def run_catalogue_size(bench: BenchmarkContext) -> None:
    """A list over a million items, beside one over 10,000."""
    queries = {"Top-10": "", "Top-10, filtered": "&filter=price>=20"}

    def measure_ms(site: Site, query: str) -> float:
        path = "/users/{user}/recommendations?n=10" + query
        sequences = [[site.make_request(path)] for _ in range(5000)]
        site.server.measure_median_ms(sequence[0] for sequence in sequences[-20:])
        with write_in_background(site.server, site.make_event_request, bench.writes):
            return 1000 / run_load(site.server, sequences, 1, bench.seconds).rate

    costs = []
    for shop in CATALOGUES:
        with bench.cleanup:
            site = stores.start_shop_site(bench, shop)
            costs.append([measure_ms(site, query) for query in queries.values()])
            memory = site.server.process.memory_info().rss / 2**20
    items = MARKETPLACE.scale_size(bench).items
    for work, small, large in zip(queries, *costs, strict=True):
        print_comparison(f"{work}, of {items:,} items", large, small, "ms", "3x at most")
    print_result("The server's memory", f"{memory:11,.0f} MB")


def run_recall(bench: BenchmarkContext) -> None:
    """Recall of the exact top 10 by candidate retrieval, on a million items."""
    database, users, _ = stores.train_shop(bench, MARKETPLACE)
    with servers.open_store(bench, database) as store:
        recommender, sampled_users = Recommender(store), random.sample(users, RECALL_USER_COUNT)

        def get_top_10(user: str) -> set[str]:
            listed = recommender.build_list(ListRequest(user_id=user))
            return {entry["item_id"] for entry in listed["items"]}

        served = list(map(get_top_10, sampled_users))
        with patch.object(
            ranker, "EXACT_SCORING_MAX_ITEMS", sys.maxsize
        ):  # every item is then scored
            shares = [
                len(approximate & get_top_10(user)) / 10
                for approximate, user in zip(served, sampled_users, strict=True)
            ]
    print_result(f"The share, over {len(sampled_users)} users", f"{fmean(shares):11.1%}  goal: 95%")


def run_batch_recommend(bench: BenchmarkContext) -> None:
    """`cimf recommend` for every user, start-up included, beside the same lists over HTTP."""
    site = stores.start_shop_site(bench)
    sequences = [[site.make_list_request(user)] for user in site.users]
    over_http = max(
        run_load(site.server, sequences, count, bench.seconds).rate for count in (1, 16)
    )
    cost = servers.run_command(
        site.database, "recommend", bench.scratch_directory / f"{uuid4().hex}.parquet"
    )
    print_comparison("cimf recommend", len(site.users) / cost.seconds, over_http, "lists/s", "4x")
    print_result(f"All {len(site.users):,} users", str(cost))


def run_data_size(bench: BenchmarkContext) -> None:
    """Importing and training on ten times the events, users and items."""
    small, large = (_measure_costs(bench, shop) for shop in (SHOP, LARGE_SHOP))
    for name in small:
        work = f"cimf {name}, ten times the data"
        print_comparison(work, large[name].seconds, small[name].seconds, "s", "12x at most")


def run_text_features(bench: BenchmarkContext) -> None:
    """Training on 100,000 items, each with a description of 100 words and 40 tags."""
    _measure_costs(bench, TEXT_SHOP)


def run_dask(bench: BenchmarkContext) -> None:
    """Memory of the process that coordinates a run on Dask, as the data grows tenfold."""
    from distributed import LocalCluster

    peaks = []
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:  # type: ignore[no-untyped-call]
        for shop in DASK_SHOPS:
            database = stores.import_shop(bench, shop)
            cost = servers.run_command(
                database, "train", CIMF_DASK_ADDRESS=cluster.scheduler_address
            )
            print_result(f"cimf train on Dask, {shop.scale_size(bench).users:,} users", str(cost))
            peaks.append(cost.megabytes)
    print_comparison("Its own memory, for ten times the users", peaks[1], peaks[0], "MB", "1x")


def run_startup(bench: BenchmarkContext) -> None:
    """A start and a run with no compiled kernels, as after installing, and then again."""
    database = servers.create_database(bench)
    with servers.open_store(bench, database) as store:
        populate_store(store, viewers=100)

    def make_empty_caches() -> dict[str, str]:
        names = "NUMBA_CACHE_DIR", "CIMF_CACHE_DIR"
        return {name: str(bench.scratch_directory / uuid4().hex) for name in names}

    def start_and_run(caches: dict[str, str]) -> tuple[float, float]:
        started = time.perf_counter()
        with servers.start_cimf(database, **caches) as server:
            return time.perf_counter() - started, server.retrain()

    server_caches, command_caches = make_empty_caches(), make_empty_caches()
    first, later = start_and_run(server_caches), start_and_run(server_caches)
    for work, cold, warm in zip(("start", "run"), first, later, strict=True):
        print_comparison(f"The first {work}, beside a later one", cold, warm, "s")
    cold, warm = (
        servers.run_command(database, "train", **command_caches).seconds for _ in range(2)
    )
    print_comparison("The first cimf train, with no server", cold, warm, "s")


def _measure_costs(bench: BenchmarkContext, shop: Shop) -> dict[str, Cost]:
    database, sized = servers.create_database(bench), shop.scale_size(bench)
    costs = {
        "import": servers.run_command(database, "import", sized.write_files(bench)),
        "train": servers.run_command(database, "train"),
    }
    for name, cost in costs.items():
        print_result(f"cimf {name}, {sized.events:,} events on {sized.items:,} items", str(cost))
    return costs
