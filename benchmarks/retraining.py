"""The time and accuracy of incremental training runs, and training memory with many guests."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np

from app.evaluation.served_model import ServedModel
from app.evaluation.temporal_evaluation import measure_lists
from app.settings import Settings
from app.splitting.dataset import EvaluationDataset
from app.splitting.temporal import NO_ITEMS, build_temporal_split
from app.training.scheduler.trainer import execute_run
from benchmarks import data, servers, stores
from benchmarks.context import BenchmarkContext, print_comparison, print_result
from benchmarks.data import RatingSplit
from benchmarks.generated import Shop
from benchmarks.peers import call_peer

GUEST_SHOP = Shop(events=1_200_000, items=10_000, users=10_000, guests=1_000_000)
INCREMENT_COUNT = 4  # each adds a hundredth of the training data
MAX_QUERIES = 3000


def run_retrain(bench: BenchmarkContext) -> None:
    """A scheduled run after 1,000 new ratings, process start-up included, beside implicit's fit."""
    site, count = stores.start_movie_site(bench), bench.scale_count(1000)
    site.server.post_all("/ratings", [site.make_rating_request().body for _ in range(count)])
    with servers.start_cimf(site.database, CIMF_TRAIN_INTERVAL_SECONDS="1") as server:
        query = "/admin/runs?limit=1000"
        while not (runs := [
            run for run in server.fetch_json(query)["items"]
            if run["trigger"] == "schedule" and run["finished_at"] and run["status"] != "skipped"
        ]):  # fmt: skip
            time.sleep(0.5)
    if not (runs[0]["report"] or {}).get("incremental"):
        raise RuntimeError(f"the run was not incremental: {runs[0]}")
    started, finished = (
        datetime.fromisoformat(runs[0][key]) for key in ("started_at", "finished_at")
    )
    dataset = data.load_dataset(bench.get_dataset_directory("ml-1m"))
    ratings = RatingSplit(dataset, dataset.interactions[:0], NO_ITEMS).train_matrix
    seconds, _ = call_peer("fit_implicit", ratings, dataset.scale.relevance_threshold, [0])
    ours = (finished - started).total_seconds()
    print_comparison("An incremental run, beside implicit's fit", ours, seconds, "s", "3x at most")


def run_incremental(bench: BenchmarkContext) -> None:
    """Test accuracy after four incremental runs, beside that of a full run on the same data."""
    for name in filter(bench.is_selected, ("ml-100k", "ml-1m")):
        split = RatingSplit.from_dataset(data.load_dataset(bench.get_dataset_directory(name)))
        users = np.array(list(split.relevant_items))
        order = np.random.default_rng(bench.seed).permutation(len(split.train.interactions))
        for label, model in _iter_models(split.train[order], bench.seed):
            rmse = split.compute_rmse(model.predict(split.test.users, split.test.items))
            ndcg = split.compute_ndcg(model.recommend_lists(users, NO_ITEMS > 0))
            print_result(f"{name}, {label}", f"RMSE {rmse:.4f}  NDCG {ndcg:.4f}")
    for name in filter(bench.is_selected, ("events/gifts", "events/articles")):
        dataset = data.load_dataset(bench.get_dataset_directory(name))
        replay = build_temporal_split(dataset, "replay", bench.seed, MAX_QUERIES)
        order = replay.train.interactions.times.argsort(kind="stable")
        for label, model in _iter_models(replay.train[order], bench.seed):
            summary = measure_lists(replay, list(model.replay_split(replay)))["ndcg"]
            print_result(
                f"{name}, {label}", f"NDCG {summary.mean:.4f} ±{summary.standard_error:.4f}"
            )


def run_guests(bench: BenchmarkContext) -> None:
    """Training on a million one-event guests, and 200,000 events of other users."""
    database = stores.import_shop(bench, GUEST_SHOP)
    print_result("cimf train", f"{servers.run_command(database, 'train')}  goal: 1,000 MB")


class _IncrementalModel(ServedModel):
    def add_increment(self, increment: EvaluationDataset, seed: int) -> None:
        """Write `increment`, and execute a scheduled run."""
        self._write_interactions(increment)
        run = self._store.runs.claim_run(timedelta(minutes=1), lambda _: "schedule")
        assert run
        execute_run(self._store, Settings(train_seed=seed), run)
        run = self._store.runs.get_by_id(run.id)
        if not (run.report or {}).get("incremental"):
            raise RuntimeError(f"the run was not incremental: {run}")


def _iter_models(train: EvaluationDataset, seed: int) -> Iterator[tuple[str, ServedModel]]:
    """`train` is in order of arrival."""
    size = len(train.interactions) // 100
    starts = len(train.interactions) - size * np.arange(INCREMENT_COUNT, 0, -1)
    with closing(_IncrementalModel(train[: starts[0]], seed)) as model:
        for start in starts:
            model.add_increment(train[start : start + size], seed)
        yield "incremental runs", model
    with closing(ServedModel(train, seed)) as full_model:
        yield "a full run", full_model
