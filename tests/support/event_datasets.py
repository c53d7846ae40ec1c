"""Small in-memory event logs for the tests of temporal splits and baselines."""

import numpy as np
import polars as pl

from app.event_roles import EventType
from app.model.data import Scale
from app.splitting.dataset import EvaluationDataset

DAY = 86_400_000_000
EVENT_TYPES = {"buy": EventType("conversion", 1), "return": EventType("negative", -1)}


def build_dataset(rows):
    """Each row is (user id, item id, day or None, "buy" or "return")."""
    frame = pl.DataFrame(rows, ["user_id", "item_id", "time", "type"], orient="row")
    frame = frame.with_columns(pl.col("time").cast(pl.Int64) * DAY)
    users = [{"id": user_id} for user_id in frame["user_id"].unique(maintain_order=True)]
    items = [
        {"id": item_id, "title": None, "attributes": {}}
        for item_id in frame["item_id"].unique(maintain_order=True)
    ]
    return EvaluationDataset.from_frame(frame, EVENT_TYPES, users, items, Scale(1, 5))


def generate_rows(seed, item_count=40):
    """Return 60 days of 5 sessions, each with 1 to 4 items."""
    rng = np.random.default_rng(seed)
    return [
        (f"u{user}", f"i{item}", day, "return" if rng.random() < 0.1 else "buy")
        for day in range(60)
        for user in rng.choice(30, 5, replace=False)
        for item in rng.choice(item_count, rng.integers(1, 5), replace=False)
    ]
