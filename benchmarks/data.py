"""Readers for the prepared data sets, and the fixed split of their ratings."""

import gzip
import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from app import metrics
from app.baselines.counts import select_top_items
from app.event_roles import infer_event_type
from app.model.data import Interactions, Scale
from app.numerics.types import Floats, Ints
from app.splitting.dataset import EvaluationDataset
from app.splitting.hashing import hash_keys, select_cold_items, select_test_pairs
from app.splitting.targets import collect_relevant_items
from app.splitting.temporal import NO_ITEMS
from app.storage import UserChange

MAX_RANKED_USERS = 1000
EVENT_TYPE = "purchase"
ID_COLUMNS = {"user_id": pl.String, "item_id": pl.String}


def read_items(directory: Path) -> list[Any]:
    """Return request bodies for `POST /items`."""
    return _read_records(directory / "items.jsonl.gz")


def _read_records(path: Path) -> list[Any]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [{"attributes": {}} | json.loads(line) for line in lines]


def read_ratings(directory: Path) -> pl.DataFrame:
    """Return the ratings without their timestamps."""
    schema = ID_COLUMNS | {"rating": pl.Float64}
    return pl.read_csv(directory / "ratings.csv.gz", schema_overrides=schema).select(*schema)


def read_events(directory: Path) -> pl.DataFrame:
    """Return the events, by default purchases. An order's lines for one item are summed."""
    schema = ID_COLUMNS | {"value": pl.Float64}
    frame = pl.read_csv(directory / "events.csv.gz", schema_overrides=schema)
    if "type" not in frame:
        frame = frame.with_columns(type=pl.lit(EVENT_TYPE))
    time = pl.col("timestamp") * 1_000_000
    return frame.group_by(*ID_COLUMNS, "type", time=time, maintain_order=True).agg(pl.sum("value"))


@cache
def load_dataset(directory: Path) -> EvaluationDataset:
    if (directory / "ratings.csv.gz").exists():
        frame = read_ratings(directory)
        scale = Scale(*np.quantile(frame["rating"], [0, 1]).tolist())
    else:
        frame, scale = read_events(directory), Scale(1, 5)
    users = [UserChange(id=user_id) for user_id in frame["user_id"].unique(maintain_order=True)]
    if (users_path := directory / "users.jsonl.gz").exists():
        users = _read_records(users_path)
    type_names: list[str] = sorted(frame["type"].unique()) if "type" in frame else []
    event_types = {name: infer_event_type(name, {}) for name in type_names}
    return EvaluationDataset.from_frame(frame, event_types, users, read_items(directory), scale)


@dataclass(frozen=True)
class RatingSplit:
    train: EvaluationDataset
    test: Interactions
    cold_items: Ints  # added after training; if any, lists contain only these

    @classmethod
    def from_dataset(cls, dataset: EvaluationDataset, cold: bool = False, seed: int = 0) -> Self:
        """Hold out a fifth of the ratings or, if `cold`, all ratings of a fifth of the items."""
        if cold:
            cold_items = select_cold_items(dataset, seed)
            is_test = np.isin(dataset.interactions.items, cold_items)
        else:
            cold_items, is_test = NO_ITEMS, select_test_pairs(dataset, seed)
        return cls(dataset[~is_test], dataset.interactions[is_test], cold_items)

    @cached_property
    def relevant_items(self) -> dict[int, Ints]:
        """The relevant test items of a fixed sample of users."""
        by_user = collect_relevant_items(self.train.interactions, self.test, self.train.scale)
        users = sorted(by_user, key=lambda user: hash_keys(self.train.user_ids[user]))
        return {user: by_user[user] for user in users[:MAX_RANKED_USERS]}

    @cached_property
    def train_matrix(self) -> csr_array:
        """The training ratings, `[user_count, item_count]`."""
        train, shape = self.train.interactions, (self.train.user_count, len(self.train.items))
        return csr_array((train.ratings, (train.users, train.items)), shape)

    def compute_ndcg_from_scores(self, scores: Floats) -> float:
        """Rank the unrated items by `scores`, of shape `[len(relevant_items), item_count]`."""
        is_unrated = self.train_matrix[list(self.relevant_items)].toarray() == 0
        return self.compute_ndcg(list(map(select_top_items, scores, is_unrated, strict=True)))

    def compute_rmse(self, predicted: Floats) -> float:
        return metrics.compute_rmse(self.test.ratings, predicted.clip(*self.train.scale))

    def compute_ndcg(self, lists: list[Ints]) -> float:
        """`lists` has one list for each user of `relevant_items`."""
        return metrics.compute_ndcg(lists, list(self.relevant_items.values()))
