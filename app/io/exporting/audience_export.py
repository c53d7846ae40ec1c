"""Writes the users who are likeliest to choose one item."""

import heapq
from contextlib import closing
from itertools import chain
from pathlib import Path

import polars as pl

from app.io.exporting.list_files import validate_output_path, write_rows
from app.io.exporting.output_file import create_scratch_directory
from app.io.exporting.user_batches import UserPages, map_user_batches
from app.io.report import ImportValidationError, ProgressCallback
from app.serving.audience import score_audience_entries
from app.serving.schemas.list_request import ListRequest
from app.settings import Settings
from app.storage import Store

_SCHEMA = {"user_id": pl.String, "score": pl.Float64, "predicted_rating": pl.Float64}

type _Member = tuple[str, float, float | None]  # the columns of `_SCHEMA`


def write_audience(
    store: Store,
    settings: Settings,
    item_id: str,
    controls: ListRequest,
    path: Path,
    progress: ProgressCallback,
    *,
    size: int,
    workers: int,
) -> int:
    """Write the best `size` users whose lists may hold the item, and return their count."""
    validate_output_path(path)
    if store.items.get_by_id(item_id).hidden:
        raise ImportValidationError(f"The item {item_id!r} is hidden, so no user can choose it.")
    request = controls.model_copy(update={"candidates": [item_id], "n": 1})
    with (
        create_scratch_directory(path) as directory,
        closing(
            map_user_batches(store, settings, request, _score_batch, progress, workers)
        ) as runs,
    ):
        members = heapq.nsmallest(size, chain.from_iterable(runs), lambda row: (-row[1], row[0]))
        frame = pl.LazyFrame(members, _SCHEMA, orient="row").with_row_index("position", 1)
        write_rows(frame.select("user_id", pl.exclude("user_id")), Path(directory), path)
    return len(members)


def _score_batch(_: int, pages: UserPages) -> list[_Member]:
    return [
        (user_id, entry["score"], entry["predicted_rating"])
        for user_id, page in pages
        for entry in score_audience_entries(page)
    ]
