"""Trained stores, and servers on them. Each run of a suite gets its own copy of a store."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from benchmarks import data, servers
from benchmarks.client import Request
from benchmarks.context import BenchmarkContext
from benchmarks.generated import Shop
from benchmarks.servers import Server

SHOP = Shop(events=1_000_000, items=10_000, users=50_000)
MARKETPLACE = Shop(events=300_000, items=1_000_000, users=10_000, sellers=5_000)


@dataclass(frozen=True)
class Site:
    """A server, and a factory of requests for random users and items."""

    server: Server
    users: Sequence[str]
    items: Sequence[str]
    database: str = ""
    attribute: str = "category"  # a categorical one
    condition: str = "price>=20"  # a filter that about half of the items pass

    def make_request(self, path: str, user: str | None = None) -> Request:
        user, item = user or random.choice(self.users), random.choice(self.items)
        return Request(path.format(user=user, item=item))

    def make_list_request(self, user: str | None = None) -> Request:
        return self.make_request("/users/{user}/recommendations?n=10", user)

    def make_rating_request(self, user: str | None = None) -> Request:
        return Request("/ratings", self.draw_pair(user) | {"rating": random.randint(1, 5)})

    def make_event_request(self, user: str | None = None) -> Request:
        return Request("/events", self.draw_pair(user) | {"type": "view"})

    def make_impression_request(self) -> Request:
        item_ids = random.sample(self.items, 10)
        return Request("/impressions", {"user_id": random.choice(self.users), "item_ids": item_ids})

    def draw_pair(self, user: str | None = None) -> dict[str, Any]:
        return {"user_id": user or random.choice(self.users), "item_id": random.choice(self.items)}


@cache
def read_movie_ratings(bench: BenchmarkContext) -> pl.DataFrame:
    ratings = data.read_ratings(bench.get_dataset_directory("ml-1m"))
    return ratings.head(bench.scale_count(len(ratings)))


def start_movie_site(bench: BenchmarkContext) -> Site:
    """cimf on MovieLens 1M."""

    def fill(database: str) -> None:
        with servers.start_cimf(database) as server:
            server.post_all("/items", data.read_items(bench.get_dataset_directory("ml-1m")))
            server.post_all("/ratings", read_movie_ratings(bench).to_dicts())

    database = create_trained_database(bench, f"movies-{bench.size:g}", fill)
    return Site(
        bench.cleanup.enter_context(servers.start_cimf(database)),
        *_list_ids(read_movie_ratings(bench)),
        database,
        "genre",
        "year>=1995",
    )


@cache
def get_baseline_site(bench: BenchmarkContext) -> Site:
    """The baseline on MovieLens 1M. All suites share it."""
    server = bench.final_cleanup.enter_context(servers.start_baseline(bench))
    server.post_all("/ratings", read_movie_ratings(bench).to_dicts())
    server.retrain()
    return Site(server, *_list_ids(read_movie_ratings(bench)))


def start_shop_site(bench: BenchmarkContext, shop: Shop = SHOP) -> Site:
    database, users, items = train_shop(bench, shop)
    return Site(bench.cleanup.enter_context(servers.start_cimf(database)), users, items, database)


def iter_sites(bench: BenchmarkContext) -> Iterator[tuple[str, Site]]:
    """Yield the sites that `--only` selects. Each is stopped before the next one starts."""
    for name, start_site in (("films", start_movie_site), ("shop", start_shop_site)):
        if bench.is_selected(name):
            with bench.cleanup:
                yield name, start_site(bench)


def import_shop(bench: BenchmarkContext, shop: Shop) -> str:
    """Return the URL of an untrained database that the caller may modify."""
    sized = shop.scale_size(bench)
    return servers.copy_cached_database(
        bench,
        f"{sized.name}-untrained",
        lambda url: servers.run_command(url, "import", sized.write_files(bench)),
    )


def train_shop(bench: BenchmarkContext, shop: Shop) -> tuple[str, list[str], list[str]]:
    """Return the database URL, and the ids of the users and items that have events."""
    sized = shop.scale_size(bench)
    files = sized.write_files(bench)
    database = create_trained_database(
        bench, sized.name, lambda url: servers.run_command(url, "import", files)
    )
    return database, *_list_ids(pl.read_csv(files / "events.csv"))


def _list_ids(rows: pl.DataFrame) -> tuple[list[str], list[str]]:
    return rows["user_id"].unique().sort().to_list(), rows["item_id"].unique().sort().to_list()


def create_trained_database(
    bench: BenchmarkContext, name: str, fill: Callable[[str], object]
) -> str:
    """Return the URL of a trained database that the caller may modify."""

    def fill_and_train(database: str) -> None:
        fill(database)
        servers.run_command(database, "train")

    return servers.copy_cached_database(bench, name, fill_and_train)
