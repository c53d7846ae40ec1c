"""Accuracy through HTTP, with default settings and a new server for each table row."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np

from app.evaluation.temporal_evaluation import measure_lists
from app.metrics import LIST_LENGTH
from app.numerics.types import Ints
from app.splitting.dataset import EvaluationDataset
from app.splitting.replay import ReplayCursor
from app.splitting.temporal import TemporalSplit, TemporalSplitKind, build_temporal_split
from benchmarks import data, servers
from benchmarks.client import BATCH_SIZE, Client
from benchmarks.context import BenchmarkContext, print_result
from benchmarks.data import RatingSplit

RATING_DATASETS = ("ml-100k", "ml-1m", "book-crossing")
EVENT_DATASETS: Sequence[tuple[str, TemporalSplitKind]] = (
    ("beauty", "last"),
    ("beauty", "leave-one-out"),
    ("ml-100k", "replay"),
    ("gifts", "replay"),
    ("groceries", "last"),
    ("gifts", "cart"),
    ("gifts", "cold"),
)
MAX_QUERIES = 10_000


def run_ratings(context: BenchmarkContext) -> None:
    """RMSE and NDCG@10 on random splits of ratings."""
    for label, split in iter_rating_splits(context):
        with servers.start_cimf(servers.create_database(context)) as client:
            rmse, ndcg, seconds = evaluate_rating_split(client, split)
        print_result(label, f"RMSE {rmse:.4f}  NDCG {ndcg:.4f}  run {seconds:.1f} s")


def run_timeline(context: BenchmarkContext) -> None:
    """NDCG@10 on temporal splits, with its standard error."""
    for label, split in iter_temporal_splits(context):
        with servers.start_cimf(servers.create_database(context)) as client:
            lists, seconds = replay_temporal_split(client, split)
        ndcg = measure_lists(split, lists)["ndcg"]
        print_result(label, f"NDCG {ndcg.mean:.4f} ±{ndcg.standard_error:.4f}  run {seconds:.1f} s")


def iter_rating_splits(context: BenchmarkContext) -> Iterator[tuple[str, RatingSplit]]:
    for name in RATING_DATASETS:
        for kind in ("warm", "cold"):
            if context.is_selected(label := f"{name} {kind}"):
                dataset = data.load_dataset(context.get_dataset_directory(name))
                if kind == "cold":  # unrated items would also pass the filter for cold items
                    dataset = dataset.select_rated_items()
                yield label, RatingSplit.from_dataset(dataset, kind == "cold", context.seed)


def iter_temporal_splits(context: BenchmarkContext) -> Iterator[tuple[str, TemporalSplit]]:
    for name, kind in EVENT_DATASETS:
        if context.is_selected(label := f"events/{name} {kind}"):
            dataset = data.load_dataset(context.get_dataset_directory(f"events/{name}"))
            yield label, build_temporal_split(dataset, kind, context.seed, MAX_QUERIES)


def evaluate_rating_split(client: Client, split: RatingSplit) -> tuple[float, float, float]:
    """Return RMSE, NDCG@10 and the training time in seconds."""
    train, test = split.train, split.test
    client.fetch_json("/admin/scale", {"min": train.scale.low, "max": train.scale.high}, "PUT")
    seconds = _upload_and_train(client, train, split.cold_items)
    predicted = [
        prediction["predicted_rating"]
        for pairs in batched(_build_pairs(train, test.users, test.items), BATCH_SIZE, strict=False)
        for prediction in client.fetch_json("/predictions", {"pairs": pairs})["predictions"]
    ]
    fetch_list = _build_list_fetcher(client, train, split.cold_items)
    user_ids = train.user_ids[list(split.relevant_items)]
    lists = [fetch_list("/recommendations", user_id=user_id) for user_id in user_ids]
    return split.compute_rmse(np.array(predicted)), split.compute_ndcg(lists), seconds


def replay_temporal_split(client: Client, split: TemporalSplit) -> tuple[list[Ints], float]:
    """Return a list for each query, and the training time in seconds."""
    train, replayed = split.train, _build_bodies(split.replayed)
    seconds = _upload_and_train(client, train, split.cold_items)
    fetch_list = _build_list_fetcher(client, train, split.cold_items)
    cursor, lists = ReplayCursor(lambda span: client.post_all("/events", replayed[span])), []
    for query in split.queries:
        cursor.advance_to(query.replay_offset)
        if len(query.cart):
            rows = fetch_list("/together", items=train.item_ids[query.cart].tolist())
        else:
            rows = fetch_list(
                "/recommendations",
                user_id=train.user_ids[query.user],
                include_rated=split.allows_repeats,
                exclude_events={} if split.allows_repeats else {"browse": "forever"},
            )
        lists.append(rows)
    return lists, seconds


def _upload_and_train(client: Client, train: EvaluationDataset, cold_items: Ints) -> float:
    """Return the training time in seconds. `cold_items` are posted after training."""
    initial_rows = np.delete(np.arange(len(train.items)), cold_items).tolist()
    client.post_all("/items", [train.items[row] for row in initial_rows])
    client.post_all("/ratings" if train.has_ratings else "/events", _build_bodies(train))
    seconds = client.retrain()
    client.post_all("/items", [train.items[row] for row in cold_items])
    return seconds


def _build_list_fetcher(
    client: Client, train: EvaluationDataset, cold_items: Ints
) -> Callable[..., Ints]:
    row_by_id = {item_id: row for row, item_id in enumerate(train.item_ids)}
    controls = {"n": LIST_LENGTH} | ({"max_ratings": 0} if len(cold_items) else {})

    def fetch_list(path: str, **body: object) -> Ints:
        entries = client.fetch_json(path, body | controls)["items"]
        return np.array([row_by_id[entry["item_id"]] for entry in entries], np.int32)

    return fetch_list


def _build_pairs(dataset: EvaluationDataset, users: Ints, items: Ints) -> list[dict[str, Any]]:
    ids = zip(dataset.user_ids[users], dataset.item_ids[items], strict=True)
    return [{"user_id": user_id, "item_id": item_id} for user_id, item_id in ids]


def _build_bodies(dataset: EvaluationDataset) -> list[dict[str, Any]]:
    """Return request bodies. A benchmark data set has either ratings or events, never both."""
    interactions = dataset.interactions
    pairs = _build_pairs(dataset, interactions.users, interactions.items)
    if dataset.has_ratings:
        ratings = interactions.ratings.tolist()
        return [pair | {"rating": rating} for pair, rating in zip(pairs, ratings, strict=True)]
    values, times = interactions.values.tolist(), interactions.times.tolist()
    names = np.array(list(dataset.event_types))[interactions.types].tolist()
    return [
        pair | {"type": name, "value": value, "timestamp": time // 1_000_000}
        for pair, name, value, time in zip(pairs, names, values, times, strict=True)
    ]
